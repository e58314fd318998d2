package a2a

import (
	"testing"
	"time"
)

func TestAGapHoldsNoRecordOfALaterCall(t *testing.T) {
	sent := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	for _, tc := range []struct {
		name            string
		gapBy, anchored time.Time
		mayHold         bool
	}{
		{"older gap", sent.Add(-time.Hour), sent, false},
		{"within the clocks' error", sent.Add(-time.Second), sent, true},
		{"later gap", sent.Add(time.Hour), sent, true},
		{"a call that is dated after its anchor", sent.Add(-time.Hour), sent.Add(-2 * time.Hour), true},
	} {
		lone := &claim{caller: &Entry{Record: &Record{CallerSequence: 1, RequestSentAt: sent}, AnchoredBy: tc.anchored}}
		chain := Chain{Gaps: &Gaps{Runs: []Gap{{First: 1, Last: 5, By: tc.gapBy}}}}
		if _, ok := new(judge).gapThatMayHold(chain, newSearch(lone.caller, Callee).began); ok != tc.mayHold {
			t.Errorf("%s: %v", tc.name, ok)
		}
	}
}
