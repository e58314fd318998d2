package oatr

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/internal/patterns"
)

// A labelled is a text with «guillemets» around its secrets. testdata/redaction/README.md has the form.
type labelled string

// value returns the text as a JSON value, with each secret replaced by what show makes of it.
func (l labelled) value(show func(secret string) string) string {
	var text strings.Builder
	for part := range strings.SplitSeq(string(l), "«") {
		if secret, rest, found := strings.Cut(part, "»"); found {
			part = show(secret) + rest
		}
		text.WriteString(part)
	}
	if value, isJSON := strings.CutPrefix(text.String(), "json "); isJSON {
		return value
	}
	return string(quote(strings.NewReplacer("↵", "\n", "␛", "\x1b").Replace(text.String())))
}

// redact returns what is recorded of the text as the member called name, and what should be.
func (l labelled) redact(t *testing.T, name string) (got, want string) {
	t.Helper()
	rest := prepared(t, `{"detail":{"`+name+`":`+l.value(func(secret string) string { return secret })+`}}`)
	var record struct{ Detail map[string]json.RawMessage }
	must(t, json.Unmarshal([]byte("{"+rest[1:]+"}"), &record))
	return string(record.Detail[name]), l.value(func(string) string { return redacted })
}

// isHidden reports whether got lacks each secret, and has a mask that reaches to both of its ends.
func (l labelled) isHidden(got string) bool {
	hidden := strings.Contains(got, redacted)
	l.value(func(secret string) string {
		secret = strings.Trim(string(quote(secret)), `"`)
		const edge = 2
		head, tail := secret[:min(edge, len(secret))], secret[max(0, len(secret)-edge):]
		hidden = hidden && !strings.Contains(got, secret)
		for i := 1; i+edge <= len(secret); i++ {
			hidden = hidden && !strings.Contains(got, redacted+secret[i:len(secret)-edge]+tail)
			hidden = hidden && !strings.Contains(got, head+secret[edge:len(secret)-i+1]+redacted)
		}
		return ""
	})
	return hidden
}

// Run with -v to see each miss and each false alarm.
func TestTheManualsFigures(t *testing.T) {
	manual, err := os.ReadFile("../../docs/redaction.md")
	must(t, err)
	paths, err := filepath.Glob("testdata/redaction/*.txt")
	must(t, err)
	for _, path := range paths {
		set := filepath.Base(path)
		if set == patterns.File {
			continue
		}
		file, err := os.ReadFile(path)
		must(t, err)
		var withSecrets, hits, exact, ordinary, falseAlarms int
		for line := range strings.Lines(string(file)) {
			text := labelled(strings.TrimRight(line, "\r\n"))
			if text == "" || strings.HasPrefix(line, "##") {
				continue
			}
			got, want := text.redact(t, "text")
			switch {
			case !strings.Contains(line, "«"):
				ordinary++
				if got != want {
					falseAlarms++
					t.Logf("%s: false alarm: %s", set, got)
				}
				continue
			case got == want:
				hits++
				exact++
			case text.isHidden(got):
				hits++
				t.Logf("%s: too much: %s", set, got)
			default:
				t.Logf("%s: miss: %s", set, got)
			}
			withSecrets++
		}
		row := fmt.Sprintf("| `%s` | %d of %d | %d | %d of %d |", set, hits, withSecrets, hits-exact, falseAlarms, ordinary)
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/redaction.md lacks the row %s", row)
		}
	}
}

// BenchmarkPrepare has records of about 600 bytes without a secret, as most are.
func BenchmarkPrepare(b *testing.B) {
	w, err := OpenWriter(b.Context(), b.TempDir())
	must(b, err)
	must(b, w.Close())
	for name, command := range map[string]string{
		"plain":    `go test ./internal/... -run TestQueue -count=1 && git status --short`,
		"nearMiss": `docker run --rm -p 80:80 -e SORT_KEY=name app && mysql -P 3306 -p shop`,
	} {
		record := []byte(`{"ts":"2026-08-02T09:14:07.000Z","action":{"id":"toolu_01A09q90qw90lq917835lq9","ts":"2026-08-02T09:14:07.000Z",` +
			`"source":"claude-code","sessionId":"7f3e9a10-55c2-4b7e-9d10-aa12bb34cc56","type":"shell","payload":{"command":"` + command +
			`","description":"Run the tests of the queue","result":"ok  \texample.com/app/internal/queue\t0.412s\n M queue.go\n"},` +
			`"context":{"cwd":"/home/ann/src/app","permission_mode":"default","input_tokens":1200}},` +
			`"decision":{"action":"allow","reason":"recorded only","findings":[]}}`)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(record)))
			b.ReportAllocs()
			for b.Loop() {
				_, err := w.Prepare(record, Marks{})
				must(b, err)
			}
		})
	}
}
