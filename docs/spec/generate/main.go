// Command generate writes the conformance suite. Run it from the module's root.
//
// It follows the specification and imports nothing of anchorlog, so that a case
// cannot inherit a mistake from the code that it tests. It judges nothing either:
// each verdict is written down here, as the text gives it.
package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

type (
	// files maps a name with slashes to its content.
	files map[string]string
	// An object is a part of an expect.json.
	object map[string]any
	list   []any
)

// A suite holds the files of every case.
type suite files

func main() {
	if err := generate().write(filepath.Join("docs", "spec", "conformance")); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func generate() suite {
	s := suite{}
	s.homes()
	s.schemas()
	s.policies()
	s.checkpoints()
	s.receipts()
	s.statements()
	s.signatures()
	s.replays()
	s.lookups()
	s.packs()
	s.timelines()
	s.tails()
	s.dates()
	s.silences()
	s.zips()
	s.zipLayouts()
	s.disclosures()
	return s
}

// write replaces the cases in dir.
func (s suite) write(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w; run this from the module's root", err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	for name, content := range s {
		name = filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// add makes a case. source is a section, and perhaps a space and the requirement that is broken.
func (s suite) add(name, source, about string, inputs files, verdict ...object) {
	section, breaks, _ := strings.Cut(source, " ")
	expect := object{"about": about, "section": section}
	if breaks != "" {
		expect["breaks"] = breaks
	}
	for _, part := range verdict {
		maps.Copy(expect, part)
	}
	var members []string
	first := []string{"about", "section", "breaks", "needs", "given", "ok", "exit", "reason", "findings"}
	for _, key := range append(first, slices.Sorted(maps.Keys(expect))...) {
		if value, ok := expect[key]; ok {
			members = append(members, fmt.Sprintf("  %q: %s", key, toJSON(value)))
			delete(expect, key)
		}
	}
	if _, taken := s[path.Join(name, "expect.json")]; taken {
		panic("two cases are called " + name)
	}
	s[path.Join(name, "expect.json")] = "{\n" + strings.Join(members, ",\n") + "\n}\n"
	for file, content := range inputs {
		s[path.Join(name, file)] = content
	}
}

var (
	holds   = object{"ok": true, "exit": 0, "findings": list{}}
	refused = object{"ok": false, "exit": 2, "reason": "error"}
)

// fails is the verdict with exactly these findings, each a reason or the result of [at].
func fails(findings ...any) object {
	for i, f := range findings {
		if reason, ok := f.(string); ok {
			findings[i] = object{"reason": reason}
		}
	}
	reason, exit := findings[0].(object)["reason"], 1
	if reason == "stale" || reason == "untrusted" {
		exit = 3
	}
	return object{"ok": false, "exit": exit, "reason": reason, "findings": findings}
}

func at(reason string, first, last int) object {
	return object{"reason": reason, "first": first, "last": last}
}

// with returns a copy of f in which one file is set, or removed if content is empty.
func (f files) with(name, content string) files {
	f = maps.Clone(f)
	if f[name] = content; content == "" {
		delete(f, name)
	}
	return f
}

// Every time in a case is a number of seconds after start, 2026-08-02T09:00:00Z.
const start int64 = 1785661200

func stamp(seconds int64) string { return time.Unix(start+seconds, 0).UTC().Format(time.RFC3339) }

func toJSON(v any) string { return string(must(json.Marshal(v))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// swap replaces the first from in s, which has to have one.
func swap(s, from, to string) string {
	if !strings.Contains(s, from) {
		panic(fmt.Sprintf("no %q in %q", from, s))
	}
	return strings.Replace(s, from, to, 1)
}

const bom = "\xef\xbb\xbf"

func crlf(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }

// utf16 saves ASCII text as Windows does.
func utf16(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }
