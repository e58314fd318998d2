package drop

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// Prune drops the records of the last statement, under any of the chain's keys, that a receipt dates before the
// given time. Those are the records that an audit of the period from then on does not need.
func Prune(ctx context.Context, home string, before time.Time, opts Options) (*Result, error) {
	return run(ctx, home, opts, func(j *job) error { return j.prune(ctx, before.Truncate(time.Second).UTC()) })
}

func (j *job) prune(ctx context.Context, before time.Time) error {
	all, err := j.findSeries(ctx)
	if err != nil {
		return err
	}
	selected := j.newSelection(gap.PruneEvent, all)
	selected.before = before
	var last *client.Logged
	for _, s := range all {
		candidate, err := j.lastToDrop(ctx, s, selected)
		if err != nil {
			return err
		}
		if candidate != nil && (last == nil || candidate.Statement.Seq > last.Statement.Seq) {
			last = candidate
		}
	}
	if last == nil || last.Statement.Seq == 0 {
		return j.drop(ctx, selected) // which only counts what is gone already
	}
	end := last.Statement.Seq
	selected.records = recordset.Set{{First: 1, Last: end}}
	selected.roots[end] = last.Statement.Root
	j.result.AnchoredBy = logsearch.TimeOf(last)
	if err := j.drop(ctx, selected); err != nil {
		return err
	}
	return j.step("remove the lookups", func() error { return j.removeLookups(end, before) })
}

// lastToDrop returns the series' last statement that is old enough and that the chain matches, or nil.
// It adds the cuts that keep the series checkable to the selection.
func (j *job) lastToDrop(ctx context.Context, s *series, selected selection) (*client.Logged, error) {
	selected.cuts[s.latest.Seq] = true
	last, err := s.LastBefore(ctx, selected.before)
	if err != nil || s.latest.ID == j.install.ID() {
		return last, err
	}
	roots, err := source.Roots(ctx, source.Home(j.home), map[uint64]bool{s.latest.Seq: true})
	if err != nil || roots[s.latest.Seq] == s.latest.Root {
		return last, err
	}

	// An earlier key anchored records that the chain has lost. An audit must still be able to see from where on.
	j.warn("earlier-key", "the chain does not have all that the earlier key %s anchored, and audits will go on saying so", s.latest.ID)
	good, bad, err := j.findParting(ctx, s)
	if err != nil {
		return nil, err
	}
	selected.cuts[bad] = true
	if good == nil {
		return nil, nil
	}
	selected.cuts[good.Statement.Seq] = true
	switch {
	case last == nil || last.Statement.Seq <= good.Statement.Seq:
		return last, nil
	case logsearch.TimeOf(good).IsZero():
		return nil, nil
	}
	return good, nil
}

// findParting returns the series' last statement that the chain matches, or nil,
// and the number of records in the first that it is shown not to match, or 0.
func (j *job) findParting(ctx context.Context, s *series) (good *client.Logged, bad uint64, err error) {
	var statements []*client.Logged
	counts := map[uint64]bool{}
	err = s.eachEndingIn(ctx, recordset.Set{{First: 1, Last: j.status.Records}}, func(logged *client.Logged) {
		statements = append(statements, logged)
		counts[logged.Statement.Seq] = true
	})
	if err != nil {
		return nil, 0, err
	}
	roots, err := source.Roots(ctx, source.Home(j.home), counts)
	if err != nil {
		return nil, 0, err
	}
	for _, logged := range statements {
		root, known := roots[logged.Statement.Seq]
		if root == logged.Statement.Root {
			good = logged
		} else if known {
			return good, logged.Statement.Seq, nil
		}
	}
	return good, 0, nil
}

// removeLookups removes the kept lookups at which no period can end any more, since they have fewer records than were pruned.
func (j *job) removeLookups(pruned uint64, before time.Time) error {
	ids, err := j.ids()
	if err != nil {
		return err
	}
	var kept []statedir.KeptLookup
	for _, log := range j.install.Policy().Logs {
		for _, id := range ids {
			more, err := j.state.KeptLookups(id, log.Origin)
			if err != nil {
				return err
			}
			kept = append(kept, more...)
		}
	}
	for _, lookup := range kept {
		// One from within the period may say that a key had anchored no more by then, which is still of use.
		if !lookup.AsOf.Before(before) || !hasFewerRecords(lookup, pruned) {
			continue
		}
		j.result.Lookups++
		if j.DryRun {
			continue
		}
		if err := remove(lookup.Path); err != nil {
			return err
		}
	}
	return nil
}

// hasFewerRecords is false for a file that cannot be understood, which is left for a person to look at.
func hasFewerRecords(kept statedir.KeptLookup, records uint64) bool {
	file, err := kept.Read()
	if err != nil {
		return false
	}
	lookup, err := anchor.ParseLookup(file)
	if err != nil {
		return false
	}
	if len(lookup.Statement) == 0 {
		return true
	}
	statement, err := anchor.ParseStatement(lookup.Statement)
	return err == nil && statement.Seq < records
}

// remove removes a file, if it is there.
func remove(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
