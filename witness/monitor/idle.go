package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"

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

// checkGrowths calls findGrowths. It reports a failure in s and not as an error,
// because that must not keep the checked leaves from being committed.
func (f *follower) checkGrowths(ctx context.Context, s *logStatus) {
	err := f.findGrowths(ctx)
	if err == nil {
		return
	}
	if ctx.Err() != nil {
		s.add(reasonBehind, "it is not known yet when each install last anchored a record")
		return
	}
	s.add(reasonStorage, "the monitor cannot tell when each install last anchored a record: %v", err)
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
	for _, line := range f.roster {
		latest, anchored := f.replayer.Latest(line.ID)
		if !anchored {
			continue
		}
		last, ok := known[line.ID]
		if ok && last.Seq == latest.Seq {
			f.state.Growths[line.ID] = last
		} else {
			wanted[latest.LeafHash] = growth{latest.Seq, latest.Index}
		}
	}
	err := f.walkBack(ctx, wanted)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w; remove %s to fetch the log again", err, f.mirrorDir())
	}
	return err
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
	tiles := registry.NewTiles(registry.Folder(f.mirrorDir()))
	for bundle := start / layout.TileWidth; ctx.Err() == nil; bundle-- {
		leaves, err := tiles.Bundle(ctx, bundle, f.replayer.Size())
		if err != nil {
			return err
		}
		for i, leaf := range slices.Backward(leaves) {
			if err := f.stepBack(wanted, leaf, bundle*layout.TileWidth+uint64(i)); err != nil {
				return err
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		if bundle == 0 {
			return registry.ErrBadTiles // the mirror lacks a statement that was replayed
		}
	}
	return ctx.Err()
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
