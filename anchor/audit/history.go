package audit

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/logsearch"
)

// maxSampling is how long a slow log may hold up an audit whose verdict is already decided by its lookup.
const maxSampling = time.Minute

// A history gives an install's earlier statements, as [client.Client.Statements] does.
// Each is signed and logged. Which ones it gives is only its word.
type history interface {
	statements(ctx context.Context, query client.Query) (page []*client.Logged, more bool, err error)
}

// A logHistory asks the log.
type logHistory struct {
	of     *lookupResult
	client *client.Client
	// timeLimited makes it give up once its requests have taken maxSampling, which spent adds up.
	timeLimited bool
	spent       time.Duration
}

func (h *logHistory) statements(ctx context.Context, query client.Query) (page []*client.Logged, more bool, err error) {
	if h.timeLimited && h.spent > maxSampling {
		return nil, false, fmt.Errorf("%w from %s in time: its history took more than %v",
			client.ErrUnreachable, h.of.log.Origin, maxSampling)
	}
	start := time.Now()
	err = logsearch.RetryWhileBusy(ctx, func() (err error) {
		page, more, err = h.client.Statements(ctx, h.of.id, query)
		return err
	})
	h.spent += time.Since(start)
	return page, more, err
}

// acceptedStatements yields the statements from an index on, up to the one in the lookup, or ends
// with an error. The first follows the leaf with the hash previous, and each other the one before it.
// Only such an unbroken line proves that none is left out, and none is inert: logged, but not accepted.
func (l *lookupResult) acceptedStatements(
	ctx context.Context, log *client.Client, fromIndex uint64, previous anchor.Hash,
) iter.Seq2[*client.Logged, error] {
	return func(yield func(*client.Logged, error) bool) {
		history := &logHistory{of: l, client: log}
		latest := anchor.LeafHash(l.latestLeaf())
		for {
			page, more, err := history.statements(ctx, client.Query{MinIndex: fromIndex})
			for _, logged := range page {
				follows := logged.Statement.Prev == previous && logged.Receipt.Index <= l.answer.Index
				if !follows {
					more = false
					break
				}
				previous = anchor.LeafHash(logged.Receipt.Leaf)
				fromIndex = logged.Receipt.Index + 1
				if !yield(logged, nil) || previous == latest {
					return
				}
			}
			if err == nil && !more {
				err = fmt.Errorf("the statements that the log %s gives do not lead to the one in its lookup", l.log.Origin)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// statementsFrom is acceptedStatements from start on or, if that is nil, from the series' first. It needs the log.
func (s *series) statementsFrom(ctx context.Context, start *client.Logged) iter.Seq2[*client.Logged, error] {
	if start == nil {
		return s.acceptedStatements(ctx, s.online, 0, anchor.Hash{})
	}
	return s.acceptedStatements(ctx, s.online, start.Receipt.Index, start.Statement.Prev)
}

// fetchReceipt asks a log for the earliest receipt of a leaf whose checkpoint has at least minSize leaves.
func fetchReceipt(ctx context.Context, log *client.Client, index, minSize uint64) (*client.Logged, error) {
	var logged *client.Logged
	err := logsearch.RetryWhileBusy(ctx, func() (err error) {
		logged, err = log.Receipt(ctx, index, minSize)
		return err
	})
	return logged, err
}
