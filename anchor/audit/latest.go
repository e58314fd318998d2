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
	a, err := newAudit([]anchor.ID{id}, opts)
	if err != nil {
		return nil, nil, err
	}
	a.asked = a.askLogs(ctx)
	a.takeAnswers()
	a.dateLastStatements(ctx)
	a.judgeSilence(ctx)
	var found *Found
	for _, s := range a.series {
		f := s.find(ctx, s.latest, s.lookup.Statement)
		s.shown.Time = f.Time
		if record == 0 && (found == nil || f.Records > found.Records) {
			found = f
		}
		if record == 0 || record > s.latest.Seq {
			continue
		}
		page, _, err := s.history.statements(ctx, client.Query{From: record, Limit: 1})
		if err == nil && (len(page) == 0 || page[0].Receipt.Index > s.latest.index) {
			err = fmt.Errorf("the log %s withholds the statement that covers record %d", s.log.Origin, record)
		}
		if err != nil {
			a.report.add(s.failure(err))
			continue
		}
		l := page[0]
		if f = s.find(ctx, markOf(l.Statement, l.Receipt.Index, nil), l.Receipt.Leaf); f.Receipt == nil {
			a.report.add(s.failure(fmt.Errorf("the log %s gave no receipt with the policy's quorum for the statement that covers record %d", s.log.Origin, record)))
		} else if found == nil || f.Time.Before(found.Time) {
			found = f
		}
	}
	if record > a.report.Anchored && a.current && len(a.series) > 0 {
		a.report.add(Finding{
			Reason: Unanchored, Install: id, First: record, Last: record,
			Detail: fmt.Sprintf("no anchor covers record %d: the latest statement ends at record %d", record, a.report.Anchored),
			Advice: `If the record exists, have the install run "anchorlog submit".`,
		})
	}
	r, err := a.finish(ctx)
	return r, found, err
}

// find fetches the earliest receipt for m or, if that misses today's quorum, one as new as the lookup.
func (s *series) find(ctx context.Context, m *mark, leaf []byte) *Found {
	f := &Found{Statement: Statement{Index: m.index, Records: m.Seq, Root: m.Root, Closed: m.Close, Time: m.time}, Log: s.log.Origin}
	for _, minSize := range []uint64{0, s.answer.Checkpoint.Size} {
		var l *client.Logged
		err := retry(ctx, func() (err error) { l, err = s.client.Receipt(ctx, m.index, minSize); return err })
		if err != nil || !bytes.Equal(l.Receipt.Leaf, leaf) {
			continue
		}
		if t, ok := l.Checkpoint.Time(); ok {
			if f.Receipt = l.Receipt.Bytes(); f.Time.IsZero() || t.Before(f.Time) {
				f.Time = t
			}
			break
		}
	}
	return f
}
