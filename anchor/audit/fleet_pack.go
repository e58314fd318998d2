package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A fleet's pack says what each enrolled id has anchored, and by when (sections 9.2 and 10.7 of the specification).
// This file writes that, and dates the records of a machine that hands nothing over.

// fleetLookupsAtOnce is how many enrolled ids are asked about before the answers are written to a fleet's pack.
const fleetLookupsAtOnce = 256

// An extent says how many records an install has anchored in a log.
type extent struct {
	id      anchor.ID
	log     *policy.Log
	records uint64
}

// writeFleetLookups adds a lookup of every enrolled id to a fleet's own pack, and then the receipts that date their records.
func (a *audit) writeFleetLookups(ctx context.Context, w *pack.Writer) error {
	add, err := w.StartFleetFile(pack.FleetLookupsFile)
	if err != nil {
		return err
	}
	var extents []extent
	done := 0
	for ids := range slices.Chunk(a.Fleet.Enrolled, fleetLookupsAtOnce) {
		enrolled := &audit{Options: a.Options, ids: ids}
		for _, l := range enrolled.askLogs(ctx) {
			if l.err != nil {
				a.report.Findings = []Finding{l.failure(l.err)}
				return errNotWritten
			}
			if err := add(l.lookup.Bytes()); err != nil {
				return err
			}
			if l.hasStatement() && l.answer.Statement.Seq > 0 {
				extents = append(extents, extent{l.id, l.log, l.answer.Statement.Seq})
			}
		}
		done += len(ids)
		if a.Progress != nil {
			a.Progress(int64(done), int64(len(a.Fleet.Enrolled)))
		}
	}
	return a.writeFleetReceipts(ctx, w, extents)
}

func (a *audit) writeFleetReceipts(ctx context.Context, w *pack.Writer, extents []extent) error {
	add, err := w.StartFleetFile(pack.FleetReceiptsFile)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(extents, fleetLookupsAtOnce) {
		asked := make([]*lookupResult, len(some))
		receipts := make([]*client.Logged, len(some))
		var requests errgroup.Group
		requests.SetLimit(maxLookupsAtOnce)
		for i, e := range some {
			l := &lookupResult{id: e.id, log: e.log}
			asked[i] = l
			requests.Go(func() error {
				l.client, l.err = client.New(a.Policy, l.log, a.Client)
				if l.err == nil {
					receipts[i], l.err = l.firstCovering(ctx, e.records)
				}
				return nil
			})
		}
		_ = requests.Wait()
		for i, l := range asked {
			if l.err != nil {
				a.report.Findings = []Finding{l.failure(l.err)}
				return errNotWritten
			}
			if err := add(receipts[i].Receipt.Bytes()); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstCovering asks the log for the install's first statement of that many records, which a lookup has shown to exist.
func (l *lookupResult) firstCovering(ctx context.Context, records uint64) (*client.Logged, error) {
	history := &logHistory{of: l, client: l.client}
	page, _, err := history.statements(ctx, client.Query{From: records, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(page) == 0 || page[0].Statement.Seq != records {
		return nil, fmt.Errorf("the log %s withholds the first statement of %d records of install %.8s…", l.log.Origin, records, l.id)
	}
	return page[0], nil
}

// dateRecords tells the fleet's audit by when each series had anchored all its records, if that asks.
func (a *audit) dateRecords(ctx context.Context) {
	if a.Fleet == nil || a.Fleet.SpareReceipt == nil {
		return
	}
	for _, s := range a.series {
		facts := roster.SeriesFacts{ID: s.id, Log: s.log.Origin, Records: s.latest.Seq}
		if facts.Records > 0 {
			facts.RecordsBy, facts.Unread = a.timeOfRecords(ctx, s)
		}
		a.Fleet.Series = append(a.Fleet.Series, facts)
	}
}

// timeOfRecords returns the time of the series' spare receipt, or zero if that does not date it. It fails if
// there could be such a time all the same.
func (a *audit) timeOfRecords(ctx context.Context, s *series) (time.Time, error) {
	var spare *client.Logged
	if a.Offline {
		// A receipt that is missing or false dates nothing, so the records stay demanded.
		file, _ := a.Fleet.SpareReceipt(s.id, s.log.Origin)
		spare, _ = a.openReceipt(file)
	} else {
		var err error
		spare, err = s.firstCovering(ctx, s.latest.Seq)
		if err != nil {
			return time.Time{}, err
		}
	}
	if spare == nil || spare.Statement.Seq != s.latest.Seq || spare.Statement.Root != s.latest.Root {
		return time.Time{}, nil
	}
	anchoredBy := statementOf(spare).time
	if anchoredBy.IsZero() {
		return time.Time{}, errors.New("their receipt lacks the policy's quorum")
	}
	return anchoredBy, nil
}
