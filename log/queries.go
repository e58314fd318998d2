package log

import (
	"context"
	"math"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

const (
	// maxPageBytes ends a page of statements early, as post-quantum cosignatures make receipts large.
	maxPageBytes = 1 << 20
	// latestSize is more leaves than any archived checkpoint has, so it asks for a receipt under the latest.
	latestSize = math.MaxUint64
)

// view returns the latest checkpoint, and how many of its leaves are folded.
func (l *Log) view(ctx context.Context) (*policy.Checkpoint, uint64, error) {
	if _, err := l.catchUp(ctx); err != nil {
		return nil, 0, err
	}
	return l.state.view()
}

func (s *state) view() (*policy.Checkpoint, uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkpoint == nil {
		return nil, 0, reply.ErrStarting
	}
	folded := s.registry.Size()
	if s.phase != phaseOpen && folded < s.checkpoint.Size {
		return nil, 0, reply.ErrStarting
	}
	return s.checkpoint, folded, nil
}

// viewInstall returns an install's latest statement, or nil, and a checkpoint that holds it.
func (l *Log) viewInstall(ctx context.Context, id anchor.ID) (*registry.Latest, *policy.Checkpoint, error) {
	if _, _, err := l.view(ctx); err != nil {
		return nil, nil, err
	}
	latest, checkpoint := l.state.latestOf(id)
	return latest, checkpoint, nil
}

func (s *state) latestOf(id anchor.ID) (*registry.Latest, *policy.Checkpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest, known := s.registry.Latest(id)
	if !known {
		return nil, s.checkpoint
	}
	return &latest, s.checkpoint
}

// readLeaves calls f with a reader of the leaves under latest, once there is a place among those who read storage.
func (l *Log) readLeaves(ctx context.Context, latest *policy.Checkpoint, f func(*receipts.Reader) error) error {
	return l.gates.reading.Do(ctx, func() error {
		return f(receipts.NewReader(ctx, l.tree.Tiles, l.derived, latest))
	})
}

// receipt proves a leaf under the earliest archived checkpoint of at least minSize leaves, or else under the latest.
func (l *Log) receipt(ctx context.Context, index, minSize uint64) (*anchor.Receipt, error) {
	latest, folded, err := l.view(ctx)
	if err != nil {
		return nil, err
	}
	sizeTooLarge := minSize > latest.Size && minSize != latestSize
	if index >= folded || sizeTooLarge {
		return nil, reply.NotFound("the log has %d leaves", folded)
	}
	var receipt *anchor.Receipt
	err = l.readLeaves(ctx, latest, func(r *receipts.Reader) (err error) {
		receipt, err = r.Receipt(index, minSize)
		if err == nil {
			receipt.Checkpoint = r.WithPinLine(l.policies.Load().given, receipt.Checkpoint)
		}
		return err
	})
	return receipt, err
}

// receiptAgain answers a resent statement. It tries the earliest checkpoint, which gives the best
// time, and then the latest, since the earliest may have been cosigned under another policy.
func (l *Log) receiptAgain(ctx context.Context, index uint64, latest *policy.Checkpoint) (*anchor.Receipt, error) {
	var receipt *anchor.Receipt
	err := l.readLeaves(ctx, latest, func(r *receipts.Reader) error {
		for _, minSize := range []uint64{0, latest.Size + 1} {
			candidate, err := r.Receipt(index, minSize)
			if err != nil {
				return err
			}
			if _, err := l.policies.Load().own.Verify(candidate.Checkpoint); err == nil {
				receipt = candidate
				return nil
			}
		}
		return reply.ErrNoQuorum
	})
	return receipt, err
}

// A statementsPage is the answer of the route that lists an install's statements.
type statementsPage struct {
	Statements []pageItem `json:"statements"`
	More       bool       `json:"more"`
}

type pageItem struct {
	Index     uint64 `json:"index"`
	Seq       uint64 `json:"seq"`
	Statement string `json:"statement"`
	Receipt   string `json:"receipt"`
}

// statements returns a page of an install's accepted statements, oldest first.
func (l *Log) statements(ctx context.Context, id anchor.ID, q client.Query) (*statementsPage, error) {
	latest, checkpoint, err := l.viewInstall(ctx, id)
	if err != nil {
		return nil, err
	}
	page := &statementsPage{Statements: []pageItem{}}
	if latest == nil {
		return page, nil
	}
	err = l.readLeaves(ctx, checkpoint, func(r *receipts.Reader) error {
		links, more, err := l.derived.Series(latest.Index, q)
		if err != nil {
			return err
		}
		page.More = more
		size := 0
		for _, link := range links {
			if size > maxPageBytes {
				page.More = true
				break
			}
			receipt, err := r.Receipt(link.Index, 0)
			if err != nil {
				return err
			}
			item := pageItem{Index: link.Index, Seq: link.Seq, Statement: string(receipt.Leaf), Receipt: string(receipt.Bytes())}
			page.Statements = append(page.Statements, item)
			size += len(item.Statement) + len(item.Receipt)
		}
		return nil
	})
	return page, err
}

// readTile returns any tile within the integrated size, because a replaying witness
// reads the leaves of a checkpoint before that is published.
//
// It never returns the file at the path asked for: a failed batch leaves partial
// files with the wrong content or too much of it. It reads the tile as the
// current tree has it, and cuts that to the width.
func (l *Log) readTile(ctx context.Context, t tile.Path) ([]byte, error) {
	known := l.tree.KnownSize()
	if t.Within(known) {
		return t.Read(ctx, l.tree.LogReader, known)
	}
	size, err := l.tree.CheckSize(ctx)
	if err != nil {
		l.stopIfLost(err)
		return nil, err
	}
	if !t.Within(size) {
		return nil, reply.NotFound("the log has %d leaves", size)
	}
	return t.Read(ctx, l.tree.LogReader, size)
}
