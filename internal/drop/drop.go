// Package drop takes anchored records out of a home for good, and leaves gaps in their place.
//
// [Prune] drops the records that were anchored before some time, and [Erase] those that are named. Both go the same way:
//
//  1. Check that the home is ours to change (home.go), and that its chain is the anchored one.
//  2. Ask the logs which records go, and where the gaps have to be cut (series.go, prune.go, erase.go).
//  3. Read the chain, and work out its new gaps and the event that says so (plan.go).
//  4. Copy what stays, record and anchor the event, and put the copy in the chain's place (replace.go).
//
// Recorders and a watcher may run meanwhile. After a crash or an error the home is
// either as it was, perhaps with the event, or as it should be. Running again finishes the work.
package drop

import (
	"context"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// Options are the settings of a prune or an erasure.
type Options struct {
	// State is the install's state folder. If empty, it is HOME/anchor.
	State  string
	Client client.Options
	// RetryFor is how long to keep trying to anchor the event while the log is away or busy.
	RetryFor time.Duration
	// FormerIDs are those of earlier keys that the state folder does not know.
	FormerIDs []anchor.ID
	// DryRun works out the result, and changes nothing.
	DryRun bool
	// Progress, if set, is told how many of the chain's bytes have been read.
	Progress func(done, total int64)

	// around, if set, wraps every step that changes something, so that tests can fail each.
	around func(name string, step func() error) error
}

// A Result says what was dropped or, after a dry run, what would be.
type Result struct {
	ID anchor.ID `json:"install"`
	// Dropped has the records that go in this run, as in "7,12-40". Count is their number, and Bytes their size.
	Dropped string `json:"dropped"`
	Count   uint64 `json:"count"`
	Bytes   int64  `json:"bytes"`
	// AnchoredBy is, for a prune, the time by which they had all been anchored.
	AnchoredBy time.Time `json:"anchoredBy,omitzero"`
	// Event is the number of the record that says what goes. It is 0 if nothing does, and after a dry run.
	Event uint64 `json:"event,omitempty"`
	// Omitted is the number of all records that the home then has only hashes of.
	Omitted uint64 `json:"omitted"`
	// Lookups is the number of kept lookups that a prune removes.
	Lookups int  `json:"lookupsRemoved"`
	DryRun  bool `json:"dryRun"`
	// Warnings are things to know that do not stop the work.
	Warnings []*oatr.Fault `json:"-"`
}

// A job is one prune or erasure.
type job struct {
	Options
	home    string
	state   statedir.Dir
	install *install.Install
	// status is from the last time that the whole chain was held against its anchor.
	status *install.Status
	result Result
}

// A selection says which records go, and what is to stand in their place.
type selection struct {
	event   string
	before  time.Time
	records recordset.Set
	// cuts has the numbers of records after which a gap has to end, so that a statement can be checked.
	cuts map[uint64]bool
	// roots has what the root has to be at some numbers of records, or nothing is dropped. A plan removes each that it has checked.
	roots map[uint64]anchor.Hash
}

// run checks the home, and then does some work on it while no other prune or erasure can.
// An [oatr.Fault] means that the chain is not as it was sealed or anchored.
func run(ctx context.Context, home string, opts Options, work func(*job) error) (*Result, error) {
	in, err := install.Open(home, opts.State)
	if err != nil {
		return nil, err
	}
	in.RetryFor = opts.RetryFor
	in.Progress = opts.Progress
	j := &job{Options: opts, home: home, state: statedir.Of(home, opts.State), install: in}
	j.result = Result{ID: in.ID(), DryRun: opts.DryRun}
	if err := j.checkHome(); err != nil {
		return nil, err
	}
	if !j.DryRun {
		unlock, err := j.lock()
		if err != nil {
			return nil, err
		}
		defer unlock()
		if err := j.settle(); err != nil {
			return nil, err
		}
	}
	j.status, err = in.Status(ctx, &j.Client)
	if err == nil {
		err = work(j)
	}
	if err != nil {
		return nil, err
	}
	return &j.result, nil
}

// drop takes the selected records out of the chain, unless they are gone already.
func (j *job) drop(ctx context.Context, selected selection) error {
	chain, gaps, err := gap.Opener(oatr.Open).OpenChain(j.path(oatr.ChainFile))
	if err != nil {
		return err
	}
	defer chain.Close()
	j.result.Omitted = gaps.Records().Count()
	if len(shownOf(selected.records, gaps)) == 0 {
		return nil
	}
	if err := j.checkOpen(); err != nil {
		return err
	}
	p, err := makePlan(ctx, chain, gaps, selected, j.status.Records)
	if err != nil {
		return err
	}
	j.result.Dropped = p.dropped.String()
	j.result.Count = p.dropped.Count()
	j.result.Bytes = p.removedBytes()
	j.result.Omitted += j.result.Count
	j.result.Warnings = append(j.result.Warnings, p.warnings()...)
	if j.DryRun {
		return nil
	}
	return j.replace(ctx, chain, p)
}

// shownOf returns those of some records that are not in a gap.
func shownOf(records recordset.Set, gaps gap.List) recordset.Set {
	gone := gaps.Records()
	var shown recordset.Set
	for _, span := range records {
		_, outside := gone.Split(span)
		shown = append(shown, outside...)
	}
	return shown
}

// step takes one step that changes something.
func (j *job) step(name string, step func() error) error {
	if j.around != nil {
		return j.around(name, step)
	}
	return step()
}
