package audit

import (
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// The log has stamped every tenth record, up to some number. However many stamps that makes, the search has to reach the last.
func TestTheSearchForStampsIsBoundedAndReachesTheLast(t *testing.T) {
	for _, c := range []struct{ stamped, anchored uint64 }{
		{0, 7}, {50, 50}, {1280, 1285}, {1290, 1290}, {1290, 1 << 40}, {9_999_990, 10_000_000}, {10_000_000, 10_000_000}, {1e12, 2e12},
	} {
		earliest := func(number uint64) (*openedStamp, error) {
			if number > c.stamped {
				return nil, nil
			}
			return &openedStamp{statement: &anchor.Statement{Seq: (number + 9) / 10 * 10}}, nil
		}
		found, err := searchStamps(recordset.Set{{First: 1, Last: c.anchored}}, c.anchored, earliest)
		if err != nil {
			t.Fatal(err)
		}
		var covered uint64
		for i, s := range found.stamps {
			covered = s.statement.Seq
			if i < exactStamps && covered != uint64(i+1)*10 {
				t.Errorf("%+v: stamp %d covers %d records", c, i, covered)
			}
		}
		wantWaiting := c.stamped + 1
		if c.stamped == c.anchored {
			wantWaiting = 0
		}
		if covered != c.stamped || found.waiting != wantWaiting || len(found.stamps) > 3*exactStamps {
			t.Errorf("%+v: %d stamps cover %d records, and record %d waits", c, len(found.stamps), covered, found.waiting)
		}
	}
}
