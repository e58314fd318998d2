package drop

import (
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// Erase drops the given records, after anchoring any that are not anchored yet. Those that are gone already are passed over.
// Every statement stays checkable, since the gaps are cut wherever one ends.
func Erase(ctx context.Context, home string, records recordset.Set, opts Options) (*Result, error) {
	return run(ctx, home, opts, func(j *job) error { return j.erase(ctx, records) })
}

func (j *job) erase(ctx context.Context, records recordset.Set) error {
	if records.Last() > j.status.Records {
		return fmt.Errorf("%s has %d sealed records, so there is no record %d to erase", j.home, j.status.Records, records.Last())
	}
	// Once the records are anchored, no further statement can end among them.
	if records.Last() > j.status.Anchored && !j.DryRun {
		if err := j.step("anchor the records", func() error { return j.anchor(ctx, records.Last()) }); err != nil {
			return err
		}
	}
	all, err := j.findSeries(ctx)
	if err != nil {
		return err
	}
	selected := j.newSelection(gap.EraseEvent, all)
	selected.records = records
	for _, s := range all {
		err := s.eachEndingIn(ctx, records, func(logged *client.Logged) { selected.cuts[logged.Statement.Seq] = true })
		if err != nil {
			return err
		}
	}
	return j.drop(ctx, selected)
}
