package roster

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/anchorlog/anchorlog/anchor"
)

func TestRosterAsPeopleSaveIt(t *testing.T) {
	a, b, c := anchor.ID{0xaa}, anchor.ID{0xbb}, anchor.ID{0xcc}
	clean := "# fleet\n" + a.String() + " did:web:a.example homes/café 7\n\n" + b.String() + ` "Ana's laptop" "b.zip"` + "\n" + c.String() + " c\n"
	want := []Line{
		{a, "did:web:a.example", filepath.Join("fleet", "homes", "café 7")},
		{b, "Ana's laptop", filepath.Join("fleet", "b.zip")},
		{c, "c", ""},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":      clean,
		"CRLF":       strings.ReplaceAll(clean, "\n", " \r\n"),
		"BOM":        "\ufeff" + clean,
		"UTF-16":     utf16,
		"no newline": strings.TrimSpace(clean),
		"upper case": strings.ReplaceAll(clean, "aa0", "AA0"),
		"tabs":       strings.ReplaceAll(clean, "00 ", "00\t\u00a0 "),
	} {
		if got, err := parse([]byte(text), "fleet"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestRosterQuotes(t *testing.T) {
	for text, want := range map[string][2]string{
		`“Ana’s laptop” “b 7.zip”`:              {"Ana’s laptop", "b 7.zip"},
		`“Ana’s laptop”`:                        {"Ana’s laptop", ""},
		`‘Ana’s laptop’ ‘b.zip’`:                {"Ana’s laptop", "b.zip"},
		`„a b“ „b.zip“`:                         {"a b", "b.zip"},
		`”a b” b.zip`:                           {"a b", "b.zip"},
		"«\u00a0a b\u00a0» «\u00a0b.zip\u00a0»": {"a b", "b.zip"},
		`“a b" "b.zip”`:                         {"a b", "b.zip"},
		`"a b” "b.zip"`:                         {"a b", "b.zip"},
		`"the “blue” team" b.zip`:               {"the “blue” team", "b.zip"},
		`"a b"b.zip`:                            {"a b", "b.zip"},
		`"a b""b.zip"`:                          {"a b", "b.zip"},
		`a “old” copy.zip`:                      {"a", "“old” copy.zip"},
		`a “#7.zip”`:                            {"a", "#7.zip"},
		`a "`:                                   {"a", `"`},
	} {
		got, err := parseLine(anchor.ID{1}.String() + " " + text)
		if err != nil || got.Label != want[0] || got.Path != want[1] {
			t.Errorf("%s: got %q and %q, %v", text, got.Label, got.Path, err)
		}
	}
}

func TestRosterRefusals(t *testing.T) {
	id := anchor.ID{1}.String()
	for text, want := range map[string]string{
		"# nothing\n":                 "no installs",
		"\n" + id + ",a,b\n":          "line 2: expected \"ID LABEL",
		id + "\n":                     "expected a label",
		id + " \"a b\n":               "closing quote",
		id + " “a b\n":                "closing quote",
		id + " a # old\n":             "a line of its own",
		id + " caf\xe9\n":             "not UTF-8",
		"# fleet\r" + id + " a\r":     "stray CR",
		id + " a\n" + id + " b\n":     "line 2: the same id is on line 1",
		id[:63] + " short-by-a-digit": "64 hex digits",
	} {
		if _, err := parse([]byte(text), "."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRoster(f *testing.F) {
	f.Add([]byte(anchor.ID{1}.String() + " \"a b\" c d\n"))
	f.Fuzz(func(t *testing.T, file []byte) {
		roster, _ := parse(file, ".")
		for _, l := range roster {
			if l.Label == "" || strings.ContainsAny(l.Label+l.Path, "\r\n") {
				t.Fatalf("accepted %q", l)
			}
		}
	})
}
