package pages

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
)

// A quorumPanel says how each witness stands, and how near the log is to losing its quorum.
type quorumPanel struct {
	Rows []witnessRow
	// Members witnesses count towards the quorum, and the smallest quorum has Needed of them.
	Needed, Members int
	// Grouped says that not every choice of Needed members is a quorum.
	Grouped bool
	// Up members are answering. Spare of those can fail, whichever they are; it is negative if they are no quorum.
	Up, Spare int
	// Waiting says that the log has no quorum now, whatever the witnesses' last answers were.
	Waiting bool
}

type witnessRow struct {
	Name, KeyName string
	InQuorum      bool
	Asked         bool // the log sends it checkpoints
	Failing       bool
	Rationed      bool // it is asked too seldom to count as answering
	// Heard says that it has answered since the log started.
	Heard bool
	// Seen is when it last answered. Until it is heard, that is the time of its cosignature on the latest checkpoint, if any.
	Seen   time.Time
	Behind uint64 // the number of leaves that it has not cosigned
}

// NoneToSpare reports whether the log works, and the failure of one more witness can stop it.
func (q quorumPanel) NoneToSpare() bool { return q.Needed > 0 && q.Spare == 0 && !q.Waiting }

func newQuorumPanel(p *policy.Policy, now Totals, statusOf func(*policy.Witness) cosign.Status) quorumPanel {
	panel := quorumPanel{Needed: -p.Margin(nil), Waiting: !now.HasQuorum}
	var members, up []*policy.Witness
	for _, w := range p.Witnesses {
		row := newWitnessRow(w, statusOf(w), now)
		row.InQuorum = p.InQuorum(w)
		panel.Rows = append(panel.Rows, row)
		if !row.InQuorum {
			continue
		}
		members = append(members, w)
		if row.Heard && !row.Failing && !row.Rationed {
			up = append(up, w)
		}
	}
	panel.Members = len(members)
	panel.Grouped = p.Margin(members) != panel.Members-panel.Needed
	panel.Up = len(up)
	panel.Spare = p.Margin(up)
	return panel
}

func newWitnessRow(w *policy.Witness, status cosign.Status, now Totals) witnessRow {
	row := witnessRow{Name: w.Name, KeyName: w.Key.Name(), Asked: status.Asked, Failing: status.Failing, Seen: status.LastSeen}
	row.Rationed = status.Rationed
	if status.Answered.After(row.Seen) {
		row.Seen = status.Answered
	}
	row.Heard = !row.Seen.IsZero()
	// One that has answered without ever cosigning holds a checkpoint that is later than the published one.
	if !status.LastSeen.IsZero() {
		row.Behind = now.Leaves - min(now.Leaves, status.Cosigned)
	}
	if row.Heard || now.Latest == nil {
		return row
	}
	for _, cosignature := range now.Latest.Cosignatures {
		if cosignature.Witness == w {
			row.Seen = cosignature.Time
		}
	}
	return row
}
