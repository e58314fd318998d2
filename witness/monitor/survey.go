package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A watchlist is the roster at one moment. It is replaced, and never changed.
type watchlist struct {
	// lines has every install. For a fleet, the label is the machine's name.
	lines []roster.Line
	// fleet is nil for a text roster, and before a fleet's roster has been proved.
	fleet *roster.Fleet
	// known has the ids of the lines and of the fleets. It is nil while there is no roster yet.
	known map[anchor.ID]bool
}

// textWatchlist converts Config.Roster.
func textWatchlist(installs []Install) *watchlist {
	list := &watchlist{known: map[anchor.ID]bool{}}
	for _, install := range installs {
		list.add(install.ID, install.Label)
	}
	return list
}

func fleetWatchlist(fleet *roster.Fleet, fleetIDs []anchor.ID) *watchlist {
	list := &watchlist{fleet: fleet, known: map[anchor.ID]bool{}}
	for _, id := range fleetIDs {
		list.known[id] = true
	}
	for _, machine := range fleet.Machines {
		for _, key := range machine.Keys {
			list.add(key.ID, machine.Name)
		}
	}
	return list
}

func (l *watchlist) add(id anchor.ID, label string) {
	l.lines = append(l.lines, roster.Line{ID: id, Label: label})
	l.known[id] = true
}

// A survey is what one log said of a roster when the log was last current. It is never changed.
type survey struct {
	origin string
	// list may be older than the monitor's. The survey says nothing of installs that it lacks.
	list *watchlist
	// asOf is when a quorum cosigned the log's checkpoint or, if the log has ended, when the survey was made.
	asOf  time.Time
	ended bool
	// installs has those of the list that the log knows.
	installs map[anchor.ID]activity
	// entries counts those that each fleet has anchored in the log.
	entries map[anchor.ID]uint64
	// strangers names some of the log's ids that the list lacks, and strangerCount counts them all.
	strangers     []stranger
	strangerCount int
}

// prepareSurvey looks up in the mirror what a survey needs and the replay did not keep. It reports
// a failure in s and not as an error, because that must not keep the checked leaves from being committed.
func (f *follower) prepareSurvey(ctx context.Context, s *logStatus) {
	f.list = f.currentList()
	unknown := "when each install last anchored a record"
	err := f.findGrowths(ctx)
	if err == nil {
		unknown = "which ids are not enrolled"
		err = f.findStrangers(ctx)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		s.add(reasonBehind, "it is not known yet %s", unknown)
	default:
		s.add(reasonStorage, "the monitor cannot tell %s: %v; remove %s to fetch the log again", unknown, err, f.mirrorDir())
	}
}

// survey follows prepareSurvey, for a log that is current.
func (f *follower) survey(asOf time.Time) *survey {
	s := &survey{origin: f.origin, list: f.list, asOf: asOf, installs: f.activity(asOf), entries: map[anchor.ID]uint64{}}
	s.ended = f.end() != nil
	if f.cfg.Fleet != nil {
		for _, id := range f.cfg.Fleet.IDs {
			latest, _ := f.replayer.Latest(id)
			s.entries[id] = latest.Seq
		}
	}
	s.strangers = f.namedStrangers()
	s.strangerCount = f.countStrangers()
	return s
}

// surveyAgain returns the status of a log that was current, for a newer roster. It does not read the log again.
func (f *follower) surveyAgain(ctx context.Context, before *logStatus) *logStatus {
	s := *before
	s.findings = slices.Clone(before.findings)
	f.prepareSurvey(ctx, &s)
	if len(s.findings) == len(before.findings) {
		s.survey = f.survey(*s.AsOf)
	}
	if err := f.commit(); err != nil {
		s.add(reasonStorage, "the monitor cannot use its folder: %v", err)
	}
	return &s
}

// readBack gives visit the mirror's leaves, from the end of the bundle that holds start towards the first, until it is done.
// The caller must be looking for something that was replayed, so that not finding it means that the mirror is damaged.
func (f *follower) readBack(ctx context.Context, start uint64, visit func(leaf []byte, index uint64) (done bool, err error)) error {
	tiles := registry.NewTiles(registry.Folder(f.mirrorDir()))
	for bundle := start / layout.TileWidth; ctx.Err() == nil; bundle-- {
		leaves, err := tiles.Bundle(ctx, bundle, f.replayer.Size())
		if err != nil {
			return err
		}
		for i, leaf := range slices.Backward(leaves) {
			done, err := visit(leaf, bundle*layout.TileWidth+uint64(i))
			if done || err != nil {
				return err
			}
		}
		if bundle == 0 {
			return registry.ErrBadTiles
		}
	}
	return ctx.Err()
}
