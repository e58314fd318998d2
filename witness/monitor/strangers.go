package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/display"
)

// maxStrangers bounds the ids that are named for one log. Anybody who holds a token can make more.
const maxStrangers = 20

// A stranger is an id that has anchored in a log, and that the roster lacks.
type stranger struct {
	id    anchor.ID
	index uint64 // of one of its statements
	// isNew says that its enrolment may still be under way.
	isNew bool
}

// countStrangers counts the log's ids that the roster lacks, if they are cause for alarm.
func (f *follower) countStrangers() int {
	if !f.cfg.OnlyEnrolled || f.list.known == nil {
		return 0
	}
	count := f.replayer.Installs()
	for id := range f.list.known {
		if _, anchored := f.replayer.Latest(id); anchored {
			count--
		}
	}
	return count
}

// findStrangers leaves the state with as many strangers as there are, up to the limit. The
// replayer's map has only hashes of ids, so it tells how many there are, and the mirror which.
func (f *follower) findStrangers(ctx context.Context) error {
	if f.list.known == nil {
		return nil
	}
	wanted := min(f.countStrangers(), maxStrangers)
	named := map[anchor.ID]uint64{}
	for id, index := range f.state.Strangers {
		if len(named) < wanted && f.isStranger(id) {
			named[id] = index
		}
	}
	f.state.Strangers = named
	if len(named) == wanted {
		return nil
	}
	return f.readBack(ctx, f.replayer.Size()-1, func(leaf []byte, index uint64) (done bool, err error) {
		statement, notStatement := anchor.ParseStatement(leaf)
		if notStatement == nil && f.isStranger(statement.ID) {
			_, isNamed := named[statement.ID]
			latest, _ := f.replayer.Latest(statement.ID)
			if !isNamed && latest.Index == index {
				named[statement.ID] = index
			}
		}
		return len(named) == wanted, nil
	})
}

// isStranger goes by the replayer, so that neither a damaged file nor an inert leaf can accuse an id.
func (f *follower) isStranger(id anchor.ID) bool {
	if f.list.known[id] {
		return false
	}
	_, anchored := f.replayer.Latest(id)
	return anchored
}

// namedStrangers returns those that findStrangers left, in the log's order.
func (f *follower) namedStrangers() []stranger {
	if f.list.known == nil {
		return nil
	}
	var strangers []stranger
	for id, index := range f.state.Strangers {
		logged, dated := f.state.loggedBy(index)
		strangers = append(strangers, stranger{id: id, index: index, isNew: !dated || time.Since(logged) < f.cfg.rosterGrace()})
	}
	slices.SortFunc(strangers, func(a, b stranger) int { return cmp.Compare(a.index, b.index) })
	return strangers
}

// judgeStrangers returns the findings about ids that list lacks. It must have all that was enrolled when the surveys were made.
func judgeStrangers(list *watchlist, surveys []*survey, withGrace bool) []Finding {
	var findings []Finding
	for _, s := range surveys {
		for _, stranger := range s.strangers {
			if list.known[stranger.id] || (withGrace && stranger.isNew) {
				continue
			}
			detail := fmt.Sprintf("the id has a statement at index %d, and is not in the roster; "+
				"find out whose it is, and add it even if it is no longer in use", stranger.index)
			if s.strangerCount > len(s.strangers) {
				detail += fmt.Sprintf(". The log has %s such ids, and only %d are named", display.Number(s.strangerCount), len(s.strangers))
			}
			findings = append(findings, Finding{Reason: reasonNotEnrolled, Log: s.origin, Install: stranger.id.String(), Detail: detail})
		}
	}
	return findings
}
