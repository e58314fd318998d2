package roster

import (
	"bytes"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
)

var (
	someID   = `"` + anchor.ID{0xab}.String() + `"`
	someRoot = `"` + strings.Repeat("A", 43) + `="`

	goodEntries = []string{
		`{"entry":"fleet","format":"anchorlog/fleet/v1","id":` + someID + `}`,
		`{"entry":"fleet","format":"anchorlog/fleet/v1","id":` + someID + `,"last":3,"succeeds":` + someID + `}`,
		`{"entry":"enrol","id":` + someID + `,"machine":"<b>\"Ana\\s\" & ` + "\u2028é" + `"}`,
		`{"did":"did:web:a","entry":"enrol","id":` + someID + `,"job":true,"machine":"m","newChain":true,"with":"did:web:b"}`,
		`{"entry":"retire","id":` + someID + `,"reason":"sold"}`,
		`{"after":0,"entry":"lost","id":` + someID + `,"reason":"r","statements":[{"records":9007199254740991,"root":` + someRoot + `}]}`,
	}
)

func TestAnEntryHasOneSpelling(t *testing.T) {
	for _, line := range goodEntries {
		if _, err := ParseEntry([]byte(line)); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	// Each change is made to every good entry that has the old text.
	for _, change := range [][2]string{
		{`{"entry"`, `{ "entry"`}, {`"ab`, `"AB`}, {`"id"`, `"ID"`}, {`/v1`, `/v2`}, {`"enrol"`, `"erased"`},
		{`"machine":"m"`, `"machine":"m","machine":"m"`}, {`"machine":"m"`, `"machine":"\u006d"`}, {`"machine":"m"`, `"machine":"\n"`},
		{`"machine":"m"`, `"machine":""`}, {`"machine":"m"`, `"machine":"` + strings.Repeat("m", 201) + `"`}, {`"m"`, "\"\xff\""},
		{`"job":true`, `"job":false`}, {`"did":"did:web:a",`, ``}, {`"reason":"sold"`, `"machine":"m","reason":"sold"`},
		{`"last":3,`, ``}, {`"last":3`, `"last":3.0`}, {`"after":0,`, ``}, {`"after":0`, `"after":9007199254740991`},
		{`991,`, `992,`}, {`A="`, `B="`}, {`AAAA="`, `="`}, {`"sold"}`, `"sold","x":1}`}, {`"sold"}`, "\"sold\"}\r"},
	} {
		tried := 0
		for _, line := range goodEntries {
			changed := strings.Replace(line, change[0], change[1], 1)
			if changed == line {
				continue
			}
			tried++
			if _, err := ParseEntry([]byte(changed)); err == nil {
				t.Errorf("understood: %s", changed)
			}
		}
		if tried == 0 {
			t.Errorf("no entry has %s", change[0])
		}
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, line := range goodEntries {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		e, err := ParseEntry(line)
		if err != nil {
			return
		}
		again, err := e.Bytes()
		if err != nil || !bytes.Equal(again, line) {
			t.Errorf("%q is written back as %q, %v", line, again, err)
		}
		var fleet Fleet
		fleet.Apply(Entry{Kind: KindEnrol, ID: e.ID, Machine: "m"}, Place{})
		fleet.Apply(e, Place{})
	})
}
