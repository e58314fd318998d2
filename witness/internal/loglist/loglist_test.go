package loglist

import (
	"slices"
	"strings"
	"testing"
)

const sample = `# A comment
logs/v0

vkey a.example+1+AA
qpd 86400
contact https://a.example/contact

  vkey b.example+2+BB
  origin a tree of b
  qpd 24
  contact ops (at) b.example
`

func TestParse(t *testing.T) {
	want := []Log{{"a.example", "a.example+1+AA"}, {"a tree of b", "b.example+2+BB"}}
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", " \r\n"), strings.TrimSpace(sample)} {
		got, err := Parse([]byte(text))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"logs/v0", "logs/v1", `line 2: expected "logs/v0"`},
		{"qpd 86400\n", "", `line 5: expected "qpd"`},
		{"qpd 24", "qpd 024", "line 10: expected a number"},
		{"a.example+1", "+1", "line 4: expected a key"},
		{"+1+AA", "+1+AA BB", "line 4: expected a key"},
		{"tree of", "tree\x1bof", "line 9: expected an origin"},
		{"  contact ops (at) b.example\n", "", `it ends where "contact" is expected`},
		{sample, "", `it ends where "logs/v0" is expected`},
	} {
		logs, err := Parse([]byte(strings.Replace(sample, c.old, c.new, 1)))
		if logs != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q for %q: %v, want %q", c.new, c.old, err, c.want)
		}
	}
}
