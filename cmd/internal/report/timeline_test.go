package report

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
)

// A record's ts is its writer's to choose.
func TestTheTimelineStaysInItsFrame(t *testing.T) {
	now := time.Now()
	for _, ts := range []time.Time{{}, now, now.Add(-time.Hour), time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)} {
		p := drawTimeline(&audit.Report{
			Records: 3, Anchored: 1<<53 - 1, AsOf: now, Anchors: []audit.Anchor{{AsOf: now}}, Evidence: &audit.Evidence{},
			Ranges:   []audit.Range{{First: 1, Last: 3, By: now, Oldest: ts, Newest: ts}},
			Findings: []audit.Finding{{Reason: audit.Truncated, First: 4, Last: 1<<53 - 1}},
		})
		if n := len(p.Times); n < 2 || n > 7 || len(p.Counts) != 5 {
			t.Errorf("%v: %+v", ts, p)
		}
		for _, number := range bytes.FieldsFunc([]byte(p.Anchors+p.Stamps+p.Waits), func(r rune) bool { return strings.ContainsRune("MLHVZ ", r) }) {
			var v float64
			if _, err := fmt.Sscan(string(number), &v); err != nil || !(v >= plotTop && v <= plotRight) {
				t.Errorf("%v: the picture reaches %s", ts, number)
			}
		}
	}
}
