package roster

import (
	"bytes"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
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
		`{"entry":"erased","id":` + someID + `,"reason":"r","records":"7,12-40","statement":{"records":52,"root":` + someRoot + `}}`,
		`{"entry":"retain","reason":"r","seconds":3153600000}`,
		`{"entry":"retire","id":"` + anchor.ID{}.String() + `","reason":"r"}`,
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
		{`7,12`, `7,8`}, {`7,12`, `7-7,12`}, {`7,12-40`, `12,7`}, {`7,12`, `7, 12`}, {`7,12`, `0,12`}, {`-40`, `-53`}, {`7,12-40`, ``},
		{`3153600000`, `3153600001`}, {`3153600000`, `0`}, {`"retain",`, `"retain","id":` + someID + `,`},
		{`"erased","id":` + someID, `"erased"`},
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

func TestALongErasureIsSplit(t *testing.T) {
	var records recordset.Set
	for number := uint64(1); number < 100_000; number += 2 {
		records = records.Append(recordset.Span{First: number, Last: number})
	}
	entries := ErasureEntries(anchor.ID{1}, records, NamedStatement{Records: 100_000}, strings.Repeat(`"`, maxReasonSize))
	var lists []string
	for _, e := range entries {
		line, err := e.Bytes()
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := ParseEntry(line)
		if err != nil {
			t.Fatal(err)
		}
		lists = append(lists, parsed.Records)
	}
	if len(entries) != 3 || strings.Join(lists, ",") != records.String() {
		t.Errorf("%d entries do not add up to the list, or are not 3", len(entries))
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
