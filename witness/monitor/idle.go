package monitor

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A growth is the statement that last added records to an install's chain. Every
// later one is a heartbeat or a close. If there are no records, it is the install's
// first statement. An install is idle when its growth is too old.
type growth struct {
	Seq   uint64 `json:"seq"`   // the number of records
	Index uint64 `json:"index"` // the statement's place in the log
}

// noteGrowth keeps the growths that are known up to date as leaves are replayed.
func (s *state) noteGrowth(leaf *registry.Leaf) {
	if !leaf.Accepted {
		return
	}
	last, known := s.Growths[leaf.Statement.ID]
	if known && leaf.Statement.Seq > last.Seq {
		s.Growths[leaf.Statement.ID] = growth{leaf.Statement.Seq, leaf.Index}
	}
}

// findGrowths leaves the state with a growth for exactly those installs that could be idle.
// One that is new to the roster has none yet, so its statements are looked up in the mirror.
func (f *follower) findGrowths(ctx context.Context) error {
	known := f.state.Growths
	f.state.Growths = map[anchor.ID]growth{}
	if f.cfg.MaxIdle <= 0 {
		return nil
	}
	wanted := wantedStatements{}
	for _, line := range f.list.lines {
		latest, anchored := f.replayer.Latest(line.ID)
		if !anchored || latest.Closed {
			continue
		}
		last, ok := known[line.ID]
		if ok && last.Seq == latest.Seq {
			f.state.Growths[line.ID] = last
		} else {
			wanted[latest.LeafHash] = growth{latest.Seq, latest.Index}
		}
	}
	return f.walkBack(ctx, wanted)
}

// wantedStatements has one entry for each install whose growth is being searched for.
//
// The key is the hash of the install's statement to find next. Going by hashes means
// that a damaged tile cannot give a false date. The value is the best answer so far:
// the earliest statement found that has the install's present number of records.
type wantedStatements map[anchor.Hash]growth

// walkBack reads the mirror backwards, and follows each install's statements back
// to one with fewer records. It moves the growths that it finds to the state.
func (f *follower) walkBack(ctx context.Context, wanted wantedStatements) error {
	if len(wanted) == 0 {
		return nil
	}
	var start uint64
	for _, g := range wanted {
		start = max(start, g.Index)
	}
	return f.readBack(ctx, start, func(leaf []byte, index uint64) (done bool, err error) {
		err = f.stepBack(wanted, leaf, index)
		return len(wanted) == 0, err
	})
}

// stepBack looks at one leaf for walkBack. If that is a wanted statement, the search
// for its install either ends or goes on to the statement before.
func (f *follower) stepBack(wanted wantedStatements, leaf []byte, index uint64) error {
	hash := anchor.LeafHash(leaf)
	earliest, ok := wanted[hash]
	if !ok || index > earliest.Index { // a later copy of a statement is inert
		return nil
	}
	delete(wanted, hash)
	statement, err := anchor.ParseStatement(leaf)
	if err != nil {
		return err
	}
	if statement.Seq == earliest.Seq {
		earliest.Index = index
	}
	isFirst := statement.Prev == anchor.Hash{}
	if isFirst || statement.Seq < earliest.Seq {
		f.state.Growths[statement.ID] = earliest
	} else {
		wanted[statement.Prev] = earliest
	}
	return nil
}
