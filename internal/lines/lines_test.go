package lines

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestBatches(t *testing.T) {
	const input = "a\r\n\n12345678\r\nb\n123456789\nc"
	want := []string{`1 "a" false`, `2 "" false`, `3 "12345678" false`, `4 "b" false`, `5 "12345678" true`, `5 "9" false`, `6 "c" false`}
	for _, reader := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
		var got []string
		for batch := range Batches(reader, 8) {
			for _, line := range batch {
				got = append(got, fmt.Sprintf("%d %q %v", line.Number, line.Text, line.Continues))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q", got)
		}
	}
}

func TestAFailedReadKeepsItsHalfLine(t *testing.T) {
	broken := errors.New("broken")
	all := slices.Concat(slices.Collect(Batches(io.MultiReader(strings.NewReader("a\nhal"), iotest.ErrReader(broken)), 8))...)
	if len(all) != 2 || all[0].Err != nil || string(all[1].Text) != "hal" || !errors.Is(all[1].Err, broken) {
		t.Fatalf("%+v", all)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestInputWithoutEndComesInBoundedBatches(t *testing.T) {
	for _, filler := range []endless{'x', '\n'} {
		batches := 0
		for batch := range Batches(filler, 1<<20) {
			if len(batch) > maxWaitingLines || len(batch)*len(batch[0].Text) > maxWaitingBytes {
				t.Fatalf("%d lines of %d bytes", len(batch), len(batch[0].Text))
			}
			batches++
			if batches == 10 {
				break
			}
		}
	}
}

func TestEntry(t *testing.T) {
	for line, want := range map[string]string{
		`say "<hi>"`:                      `{"event":"text","detail":{"text":"say \"<hi>\""}}`,
		"caf\xe9 \\x":                     `{"event":"text","detail":{"text":"caf\\xe9 \\\\x","escaped":true}}`,
		`[1]`:                             `{"event":"text","detail":{"text":"[1]"}}`,
		`{"a":`:                           `{"event":"text","detail":{"text":"{\"a\":"}}`,
		` {"n":1.0} `:                     `{"event":"text.json","detail":{"n":1.0}}`,
		`{"event":"e"}`:                   `{"event":"text.json","detail":{"event":"e"}}`,
		`{"event":"e","detail":1}`:        `{"event":"e","detail":1}`,
		`{"event":"e","detail":1,"ts":5}`: `{"event":"text.json","detail":{"event":"e","detail":1,"ts":5}}`,
		`{"event":"anchorlog\u002eprune","detail":1}`: `{"event":"text.json","detail":{"event":"anchorlog\u002eprune","detail":1}}`,
		`{"event":"a2a.open","detail":1}`:             `{"event":"text.json","detail":{"event":"a2a.open","detail":1}}`,
	} {
		entry := new(Translator).Entry(Line{Text: []byte(line)})
		if got := strings.TrimSpace(string(entry.Record)); got != want || !entry.Marks.Salt {
			t.Errorf("%s became %s", line, got)
		}
	}
}

func TestAPrivateKeyIsHiddenOverItsLines(t *testing.T) {
	var translator Translator
	body := strings.Repeat("MIIB", 16)
	// A line that starts with + is to be hidden.
	for _, line := range []string{
		"word", "key: -----BEGIN RSA PRIVATE KEY-----", "Proc-Type: 4,ENCRYPTED", "+" + body, "+AB==", "-----END RSA PRIVATE KEY-----",
		"word", "-----BEGIN CERTIFICATE-----", body, "found: -----BEGIN PRIVATE KEY-----", "reboot", "/usr/bin/wipe",
		"-----BEGIN \x1b[01;31m\x1b[KPRIVATE\x1b[m\x1b[K KEY-----", "+\x1b[32m" + body + " \x1b[0m", "+AB==\x1b[0m",
	} {
		entry := translator.Entry(Line{Text: []byte(line)})
		if isHidden := entry.Marks.Payload != nil; isHidden != (line[0] == '+') {
			t.Errorf("%s: hidden is %v", line, isHidden)
		}
	}
}

func TestANetrcPasswordIsHiddenOnALineOfItsOwn(t *testing.T) {
	for text, want := range map[string]bool{
		"machine example.com\n  login ann\n  password swordfish":  true,
		"machine db\n\n# mine\n\tpassword \"sword fish\" # old":   true,
		"default\nlogin ann password swordfish":                   true,
		"machine db login ann\n\x1b[31mpassword\x1b[0m swordfish": true,
		"password swordfish":                                       false,
		"login ann\npassword reset":                                false,
		"machine db\npassword required":                            false,
		"login failed\npassword unknown":                           false,
		"login ann\npassword is too short":                         false,
		"machine db\nsomething else\npassword policy":              false,
		"machine db\nlogin ann\npassword swordfish\npassword hint": false,
	} {
		var translator Translator
		var isHidden bool
		for line := range strings.SplitSeq(text, "\n") {
			isHidden = translator.Entry(Line{Text: []byte(line)}).Marks.Payload != nil
		}
		if isHidden != want {
			t.Errorf("%q: the last line's being hidden is %v", text, isHidden)
		}
	}
}
