package oatr

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/internal/patterns"
)

// closedWriter returns a writer that can only prepare, and a function that saves its home's patterns.
func closedWriter(t *testing.T) (*Writer, func(content string)) {
	w, err := OpenWriter(t.Context(), t.TempDir())
	must(t, err)
	must(t, w.Close())
	return w, func(content string) {
		must(t, os.WriteFile(filepath.Join(w.home, patterns.File), []byte(content), 0o600))
	}
}

func TestAHomesPatterns(t *testing.T) {
	w, save := closedWriter(t)
	sampleFile, err := os.ReadFile("testdata/redaction/" + patterns.File)
	must(t, err)
	save(string(sampleFile))
	const record = `{"detail":{"ann@example.com":"GET /?customer_id=123456 ok","again":"for 123456","card":4111111111111111,"n":7}}`
	want := strings.ReplaceAll(`,"detail":{"§":"GET /?customer_id=§ ok","again":"for §","card":"§","n":7},"redactionRefs":[{"path":"/§",`, "§", redacted)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			d, err := w.Prepare([]byte(record), Marks{})
			if err != nil || !strings.HasPrefix(string(d.rest), want) {
				t.Errorf("%+v, %v", d, err)
			}
		})
	}
	group.Wait()
}

func TestPatternsAreFollowedAndABrokenFileStopsRecording(t *testing.T) {
	w, save := closedWriter(t)
	for content, want := range map[string]string{"a = one": `"§ two"`, "a = two": `"one §"`, "# none ": `"one two"`, "a = on(": ""} {
		save(content)
		d, err := w.Prepare([]byte(`{"detail":"one two"}`), Marks{})
		if want == "" {
			if !errors.Is(err, ErrPatterns) || !strings.Contains(err.Error(), patterns.File+": line 1: ") {
				t.Errorf("%s: %v", content, err)
			}
		} else if err != nil || !strings.Contains(string(d.rest), strings.ReplaceAll(want, "§", redacted)) {
			t.Errorf("%s: %+v, %v", content, d, err)
		}
	}
}

func TestNoPatternBreaksTheSchema(t *testing.T) {
	w, save := closedWriter(t)
	save("everything = .+")
	const action = `"action":{"id":"call-1","ts":"2026-08-02T09:14:07Z","source":"an-agent","sessionId":"session-1","type":"network","payload":{`
	for record, kept := range map[string]string{
		`{"v":1,"ts":"2026-08-02T09:14:07Z",` + action + `"url":"network"},"context":{}},"decision":{"action":"allow","reason":"r","findings":[]}}`: action,
		`{"event":"started","salt":"a pinch","detail":{"a":"started"},"redactionRefs":[{"path":"/old","hmac":"0123456789abcdef"}]}`:                 `"event":"started"`,
	} {
		d, err := w.Prepare([]byte(record), Marks{Salt: true})
		must(t, err)
		open, err := OpenWriter(t.Context(), w.home)
		must(t, err)
		must(t, errors.Join(open.AppendDraft(d), open.Close()))
		if rest := string(d.rest); !strings.Contains(rest, kept) || !strings.Contains(rest, `{"`+redacted+`":"`+redacted+`"}`) {
			t.Error(rest)
		}
	}
	if v := verify(t, w.home); !v.OK || v.Records != 2 {
		t.Errorf("%+v", v)
	}
}
