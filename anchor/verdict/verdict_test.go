package verdict

import (
	"slices"
	"testing"
)

func TestEachReasonIsListedOnce(t *testing.T) {
	listed := 0
	for _, group := range gravestFirst {
		listed += len(group.reasons)
	}
	if listed != len(grades) {
		t.Errorf("%d reasons are listed, of which %d differ", listed, len(grades))
	}
}

func TestMerge(t *testing.T) {
	for _, c := range []struct {
		a, b, want string
		class      Class
	}{
		{"", "", "", Holds},
		{"matched", "", "", Holds},
		{"matched", "untimed", "untimed", NotEstablished},
		{"stale", "error", "error", Refused},
		{"error", "rewritten", "rewritten", Wrong},
		{"error", "malformed", "malformed", Wrong},
		{"late", "chain-head-forged", "chain-head-forged", Wrong},
		{"caller-only", "erased", "erased", Wrong},
		{"behind", "silent", "silent", Wrong},
	} {
		for _, got := range []string{Merge(c.a, c.b), Merge(c.b, c.a)} {
			if got != c.want || ClassOf(got) != c.class {
				t.Errorf("%q and %q give %q of class %d, want %q of class %d", c.a, c.b, got, ClassOf(got), c.want, c.class)
			}
		}
	}
}

func TestConcludeKeepsTheOrderWithinAReason(t *testing.T) {
	type finding struct {
		reason string
		n      int
	}
	findings := []finding{{"stale", 1}, {"late", 2}, {"error", 3}, {"late", 4}, {"truncated", 5}}
	reason := Conclude(findings, func(f finding) string { return f.reason })
	want := []finding{{"truncated", 5}, {"late", 2}, {"late", 4}, {"error", 3}, {"stale", 1}}
	if reason != "truncated" || !slices.Equal(findings, want) {
		t.Errorf("got %q and %v", reason, findings)
	}
}
