package policy

import (
	"crypto/rand"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
)

func TestHistoryFiles(t *testing.T) {
	logLine := func(origin string) string {
		_, vkey, err := note.GenerateKey(rand.Reader, origin)
		if err != nil {
			t.Fatal(err)
		}
		return "log " + vkey + "\n"
	}
	const (
		header  = "# comment\nanchorlog/history/v1\n"
		earlier = "earlier 2028-01-10T16:00:00Z\n"
		hash    = "hoLcDP0lF3kYZ0tSzJ1+Vr6dTqQnX8mB2eUaW7yKs4M="
		pin     = "pin a.example 7 " + hash + "\n"
	)
	today := logLine("a.example") + "quorum none\n"
	old := earlier + logLine("a.example") + "quorum none\n"
	for _, text := range []string{header + today + old + pin, "\ufeff" + strings.ReplaceAll(header+today+old+pin, "\n", "\r\n")} {
		p, err := Parse([]byte(text))
		if err != nil || len(p.Earlier) != 1 || p.Earlier[0].Number != 1 || p.Earlier[0].Pins["a.example"].Size != 7 ||
			string(p.Today().Source) != today || string(p.Source) != text {
			t.Fatalf("%+v, %v", p, err)
		}
	}
	other := logLine("b.example") + "quorum none\n"
	end := "end a.example 3 " + hash + " AAAA\n"
	for text, want := range map[string]string{
		"anchorlog/history/v2\n" + today:                         "upgrade",
		today + old + pin:                                        `expected "log"`,
		header + today + pin:                                     "only an earlier policy",
		header + today + old:                                     "has no pin line",
		header + today + old + pin + pin:                         "line 9: a second pin",
		header + today + earlier + pin:                           "no log line",
		header + today + "earlier 2028-01-10\n":                  "earlier TIME",
		header + other + old + pin:                               "would go unchecked",
		header + today + old + pin + end:                         "has it again",
		header + other + old + end:                               "no pin line",
		header + other + old + pin + end:                         "the last checkpoint of a.example",
		header + other + old + pin + "late a.example 1 2 AAAA\n": "no end line",
		header + logLine("a.example") + old + pin:                "no quorum line",
		header + today + strings.Repeat(old+pin, 65):             "more than 64",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v for:\n%s", want, err, text)
		}
	}
}
