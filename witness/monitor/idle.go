package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A growth is the statement that brought an install to its present number of records,
// Seq. Every later one is a heartbeat or a close. With no records, it is the install's first.
type growth struct {
	Seq   uint64 `json:"seq"`
	Index uint64 `json:"index"`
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
	wanted := map[anchor.Hash]growth{}
	for _, install := range f.cfg.Roster {
		latest, anchored := f.replayer.Latest(install.ID)
		last, ok := known[install.ID]
		switch {
		case !anchored:
		case ok && last.Seq == latest.Seq:
			f.state.Growths[install.ID] = last
		default:
			wanted[latest.LeafHash] = growth{latest.Seq, latest.Index}
		}
	}
	err := f.walkBack(ctx, wanted)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w; remove %s to fetch the log again", err, f.path("mirror"))
	}
	return err
}

// walkBack reads the mirror from its end, and follows each install's statements back to one with fewer records.
// The keys of wanted are the hashes of the statements to find next, so a damaged tile cannot give a false date.
// Its values are the earliest statements with the present number of records so far.
func (f *follower) walkBack(ctx context.Context, wanted map[anchor.Hash]growth) error {
	if len(wanted) == 0 {
		return nil
	}
	var start uint64
	for _, g := range wanted {
		start = max(start, g.Index)
	}
	tiles := registry.NewTiles(registry.Folder(f.path("mirror")))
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
			return registry.ErrBadTiles
		}
	}
	return ctx.Err()
}

// stepBack takes one leaf of walkBack's way.
func (f *follower) stepBack(wanted map[anchor.Hash]growth, leaf []byte, index uint64) error {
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
