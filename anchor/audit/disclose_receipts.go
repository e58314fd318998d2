package audit

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// receiptsPerRequest saves requests for records that lie close together, and wastes little on those that do not.
const receiptsPerRequest = 16

// earliestReceipts returns the fewest receipts that give each wanted record its best time, up to a disclosure's limit.
func (a *audit) earliestReceipts(ctx context.Context, wanted recordset.Set, gaps gap.List) []*client.Logged {
	var finders []*receiptFinder
	for _, s := range a.series {
		finders = append(finders, &receiptFinder{series: s, gaps: gaps, pageSize: int(min(wanted.Count(), receiptsPerRequest))})
	}
	var receipts []*client.Logged
	var settled uint64 // no better receipt is to be had for the records up to this one
	for _, number := range wanted.Numbers() {
		if number <= settled {
			continue
		}
		if len(receipts) == disclosure.MaxReceipts {
			a.report.notef("%s", disclosure.NoteCoarseTimes)
			break
		}
		best := earliestCovering(ctx, finders, number)
		if best == nil {
			break // without a receipt, a lookup gives the time
		}
		receipts = append(receipts, best)
		settled = best.Statement.Seq
	}
	return receipts
}

// earliestCovering returns the receipt that gives a record the best time, or nil.
func earliestCovering(ctx context.Context, finders []*receiptFinder, number uint64) *client.Logged {
	var best *client.Logged
	var bestTime time.Time
	for _, finder := range finders {
		logged := finder.firstCovering(ctx, number)
		if logged == nil {
			continue
		}
		witnessed, _ := logged.Checkpoint.Time()
		if best == nil || witnessed.Before(bestTime) {
			best = logged
			bestTime = witnessed
		}
	}
	return best
}

// A receiptFinder walks forward through one series' statements.
type receiptFinder struct {
	series   *series
	gaps     gap.List
	pageSize int
	// page has the statements that were fetched, and not yet passed.
	page []*client.Logged
	// from is the fewest records that a statement has to have to be of use.
	from uint64
	// undated counts the statements that were passed for want of a quorum, as after a change of witnesses.
	undated int
}

// firstCovering returns the first statement that covers a record and can date it, or nil. Each call has a greater number.
func (f *receiptFinder) firstCovering(ctx context.Context, number uint64) *client.Logged {
	f.from = max(f.from, number)
	for f.from <= f.series.latest.Seq && f.undated < disclosure.MaxReceipts {
		f.page = slices.DeleteFunc(f.page, func(l *client.Logged) bool { return l.Statement.Seq < f.from })
		if len(f.page) == 0 {
			// An error does no harm: it leaves the records with later times.
			f.page, _, _ = f.series.history.statements(ctx, client.Query{From: f.from, Limit: f.pageSize})
		}
		if len(f.page) == 0 || f.page[0].Statement.Seq < f.from || f.page[0].Statement.Seq > f.series.latest.Seq {
			break
		}
		records := f.page[0].Statement.Seq
		_, hasQuorum := f.page[0].Checkpoint.Time()
		switch {
		case f.gaps.Hides(records):
			// No proof can start inside a gap.
			f.from = f.gaps.After(records)[0].Last
		case !hasQuorum:
			f.from = records + 1
			f.undated++
		default:
			return f.page[0]
		}
	}
	f.from = math.MaxUint64
	return nil
}
