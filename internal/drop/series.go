package drop

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// A series is the statements of one of the chain's keys in one log.
type series struct {
	logsearch.Series
	latest *anchor.Statement
}

// ids returns those of all the chain's keys.
func (j *job) ids() ([]anchor.ID, error) {
	retired, err := j.install.RetiredIDs()
	return slices.Concat(j.FormerIDs, retired, []anchor.ID{j.install.ID()}), err
}

// findSeries asks every log about every key, and returns the series that have records.
// A log that does not answer is an error, since a gap could cover one of its statements for good.
func (j *job) findSeries(ctx context.Context) ([]*series, error) {
	ids, err := j.ids()
	if err != nil {
		return nil, err
	}
	var all []*series
	anchored := uint64(0)
	for _, log := range j.install.Policy().Logs {
		for _, id := range ids {
			s, err := j.lookUp(ctx, log, id)
			if err != nil {
				return nil, err
			}
			if s.latest == nil || s.latest.Seq == 0 {
				continue
			}
			all = append(all, s)
			if id == j.install.ID() {
				anchored = max(anchored, s.latest.Seq)
			}
		}
	}
	if anchored < j.status.Anchored {
		return nil, fmt.Errorf("%w: the log's lookup has %d records, and the install has a receipt for %d",
			client.ErrUntrusted, anchored, j.status.Anchored)
	}
	return all, nil
}

func (j *job) lookUp(ctx context.Context, log *policy.Log, id anchor.ID) (*series, error) {
	c, err := client.New(j.install.Policy(), log, j.Client)
	if err != nil {
		return nil, err
	}
	var answer *anchor.Answer
	err = logsearch.RetryWhileBusy(ctx, func() (err error) {
		_, answer, err = c.Lookup(ctx, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	s := &series{latest: answer.Statement}
	s.LatestIndex = answer.Index
	s.Statements = func(ctx context.Context, query client.Query) (page []*client.Logged, more bool, err error) {
		err = logsearch.RetryWhileBusy(ctx, func() (err error) {
			page, more, err = c.Statements(ctx, id, query)
			return err
		})
		return page, more, err
	}
	return s, nil
}

// newSelection starts one that demands the roots of the present key's latest statements.
func (j *job) newSelection(event string, all []*series) selection {
	selected := selection{event: event, cuts: map[uint64]bool{}, roots: map[uint64]anchor.Hash{}}
	for _, s := range all {
		if s.latest.ID == j.install.ID() {
			selected.roots[s.latest.Seq] = s.latest.Root
		}
	}
	return selected
}

// eachEndingIn visits the statements that end at one of some records. Of those with the same records, it visits the first.
func (s *series) eachEndingIn(ctx context.Context, records recordset.Set, visit func(*client.Logged)) error {
	// All statements with fewer records than next have been seen, or are of no interest.
	next := uint64(0)
	for _, span := range records {
		next = max(next, span.First)
		for next <= min(span.Last, s.latest.Seq) {
			limit := min(span.Last-next+1, client.MaxPage)
			page, _, err := s.Statements(ctx, client.Query{From: next, Limit: int(limit)})
			if err != nil {
				return err
			}
			if len(page) == 0 || page[0].Statement.Seq < next {
				return fmt.Errorf("%w: the log withholds the statement that covers record %d", client.ErrUntrusted, next)
			}
			for _, logged := range page {
				if logged.Statement.Seq >= next && records.Contains(logged.Statement.Seq) {
					visit(logged)
				}
				next = max(next, logged.Statement.Seq+1)
			}
		}
	}
	return nil
}
