package audit

import (
	"bytes"
	"context"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// A Found is a statement that [Lookup] picked, with its receipt.
type Found struct {
	Statement
	Log string `json:"log"`
	// Policy is the number of the earlier policy under which the statement has its time, or 0 for today's.
	Policy int `json:"policy,omitempty"`
	// Receipt has the policy's quorum. It is nil if the log gave none that does.
	Receipt []byte `json:"-"`
}

// Lookup reports what the logs say of an install, without any evidence: the
// report's Anchors, Anchored and AsOf. It also returns the install's latest
// statement, the one with most records if several logs have one.
//
// If record is not 0, it returns the first statement that covers that record
// instead. That one is signed and logged; that it is the first, and was accepted,
// is the log's word.
func Lookup(ctx context.Context, id anchor.ID, record uint64, opts Options) (*Report, *Found, error) {
	a, err := newAudit(ctx, []anchor.ID{id}, opts)
	if err != nil {
		return nil, nil, err
	}
	if opts.Offline && opts.Fleet != nil {
		r, err := a.lookUpInFleetPack(ctx)
		return r, nil, err
	}
	a.takeLookups(a.askLogs(ctx))
	a.dateLastStatements(ctx)
	a.judgeSilence(ctx)
	a.dateRecords(ctx)

	// Of several logs, the latest statement with most records wins, or the covering one with the earliest time.
	var found *Found
	for _, s := range a.series {
		latest := s.withReceipt(ctx, s.latest, s.latestLeaf())
		s.reported.Time = latest.Time
		if record == 0 {
			if found == nil || latest.Records > found.Records {
				found = latest
			}
			continue
		}
		if record > s.latest.Seq {
			continue
		}
		covering, err := s.findCovering(ctx, record)
		if err != nil {
			a.report.add(s.failure(err))
		} else if found == nil || covering.Time.Before(found.Time) {
			found = covering
		}
	}
	if record > a.report.Anchored && a.lookupsFresh && len(a.series) > 0 {
		a.report.add(Finding{
			Reason: Unanchored, Install: id, First: record, Last: record, Advice: adviceSubmitIfExists,
			Detail: fmt.Sprintf("no anchor covers record %d: the latest statement ends at record %d", record, a.report.Anchored),
		})
	}
	r, err := a.finish(ctx)
	return r, found, err
}

// findCovering asks the log for the first statement that covers a record, and demands a receipt for it.
func (s *series) findCovering(ctx context.Context, record uint64) (*Found, error) {
	page, _, err := s.history.statements(ctx, client.Query{From: record, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(page) == 0 || page[0].Receipt.Index > s.latest.index {
		return nil, fmt.Errorf("the log %s withholds the statement that covers record %d", s.log.Origin, record)
	}
	first := page[0]
	undated := newLoggedStatement(first.Statement, first.Receipt.Index, nil)
	found := s.withReceipt(ctx, undated, first.Receipt.Leaf)
	if found.Receipt == nil {
		return nil, fmt.Errorf("the log %s gave no receipt with the policy's quorum for the statement that covers record %d",
			s.log.Origin, record)
	}
	return found, nil
}

// withReceipt fetches the earliest receipt for a statement, whose bytes are leaf.
// If that misses today's quorum, it fetches one as new as the lookup.
func (s *series) withReceipt(ctx context.Context, statement *loggedStatement, leaf []byte) *Found {
	found := &Found{
		Statement: Statement{
			Index: statement.index, Records: statement.Seq, Root: statement.Root, Closed: statement.Close, Time: statement.time,
		},
		Log: s.log.Origin,
	}
	if !statement.time.IsZero() {
		found.Policy = statement.checkpoint.EarlierPolicy()
	}
	for _, minSize := range []uint64{0, s.answer.Checkpoint.Size} {
		logged, err := fetchReceipt(ctx, s.online, statement.index, minSize)
		if err != nil || !bytes.Equal(logged.Receipt.Leaf, leaf) {
			continue
		}
		witnessed, hasQuorum := logged.Checkpoint.Time()
		if !hasQuorum {
			continue
		}
		found.Receipt = logged.Receipt.Bytes()
		if found.Time.IsZero() || witnessed.Before(found.Time) {
			found.Time = witnessed
			found.Policy = logged.Checkpoint.EarlierPolicy()
		}
		break
	}
	return found
}
