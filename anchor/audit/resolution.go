package audit

import (
	"fmt"
	"time"
)

// A pack may lack receipts, or their times. This file works out how much that coarsens the records' times,
// from the receipts that are there (section 7.6 of the specification). holes.go has what it leaves in doubt.

// A Resolution says how far apart the times are on either side of statements for which a pack has no receipt with a time.
type Resolution struct {
	// Bounded is false if some of those statements have no dated one before them. Seconds is then 0.
	Bounded bool   `json:"bounded"`
	Seconds uint64 `json:"seconds"`
}

// String explains the resolution. It promises nothing of a record's time, since reports join ranges and receipts can be swapped.
func (r Resolution) String() string {
	const coarse = "For some statements the pack has no receipt with a time, so its times are coarse. "
	if r.Seconds == 0 {
		return coarse + "Its receipts do not show by how much."
	}
	return coarse + fmt.Sprintf("The times on either side of those statements are up to %v apart. ", r.duration()) +
		"A record's time can be late by more than that, where ranges are joined or a receipt is not the earliest."
}

func (r Resolution) duration() time.Duration { return time.Duration(r.Seconds) * time.Second }

// widened returns the resolution, which may be nil, with a hole between two times. The first is zero if it is not known.
func (r *Resolution) widened(start, end time.Time) *Resolution {
	if start.IsZero() || r != nil && !r.Bounded {
		return &Resolution{}
	}
	seconds := uint64(max(0, end.Unix()-start.Unix()))
	if r != nil && r.Seconds >= seconds {
		return r
	}
	return &Resolution{Bounded: true, Seconds: seconds}
}

// noteCoarseness takes each of a pack's statements that the walk reaches or passes over.
func (c *chainScan) noteCoarseness(holes *holeCheck, statement *loggedStatement, isDating bool) {
	lacksTime := statement.time.IsZero() && statement.Seq > holes.datedRecords
	if (statement.afterHole || lacksTime) && statement.Seq > c.gaps.prefix {
		holes.isCoarse = true
	}
	if isDating && holes.isCoarse && statement.Seq > holes.datedRecords {
		c.resolution = c.resolution.widened(holes.datedAt, statement.time)
	}
}
