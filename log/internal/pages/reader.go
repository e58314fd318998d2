package pages

import (
	"context"
	"math/bits"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
)

// A reader reads the log's past for one page. It gives leaves the times that their receipts would, without building those.
type reader struct {
	ctx     context.Context
	latest  *policy.Checkpoint
	policy  *policy.Policy
	leaves  *receipts.Reader
	derived *derived.Files
	byEpoch *lru.Cache[uint64, judgement] // shared by all pages
	bySize  map[uint64]judgement
}

// A judgement is what today's policy makes of a checkpoint.
type judgement struct {
	Trusted bool
	// Time is when it had its quorum. It is zero if it is not trusted, and under "quorum none".
	Time time.Time
}

func judge(c *policy.Checkpoint) judgement {
	cosigned, _ := c.Time()
	return judgement{Trusted: c.CheckQuorum() == nil, Time: cosigned}
}

// A receiptLink leads to a leaf's receipt. It is offered only if the policy on the page trusts that receipt.
type receiptLink struct {
	judgement
	Index uint64
	// Size is the least size of checkpoint to ask for, or 0 if the leaf's earliest will do.
	Size uint64
}

// Redated reports whether the receipt is a later one, because the earliest needs an earlier policy.
func (l receiptLink) Redated() bool { return l.Size > 0 }

// read calls f with a reader, once there is a place among those who read storage.
func (p *Pages) read(ctx context.Context, latest *policy.Checkpoint, f func(*reader) error) error {
	return p.cfg.Reading.Do(ctx, func() error {
		return f(&reader{
			ctx:     ctx,
			latest:  latest,
			policy:  p.cfg.OwnPolicy,
			leaves:  receipts.NewReader(ctx, p.cfg.Tiles, p.cfg.Derived, latest),
			derived: p.cfg.Derived,
			byEpoch: p.judgedEpochs,
			bySize:  map[uint64]judgement{},
		})
	})
}

// receiptLink finds a receipt that today's policy trusts. That is the leaf's earliest, unless the witnesses
// or the log's key have changed since. Then it is one from when the checkpoints began to satisfy this policy.
func (r *reader) receiptLink(index uint64) (receiptLink, error) {
	earliest, err := r.judgeSize(index + 1)
	if err != nil || earliest.Trusted {
		return receiptLink{judgement: earliest, Index: index}, err
	}
	size, err := bisect(r.latest.Size+1, func(size uint64) (bool, error) {
		if size <= index {
			return false, nil
		}
		later, err := r.judgeSize(size)
		return later.Trusted, err
	})
	if err != nil || size > r.latest.Size {
		return receiptLink{Index: index}, err
	}
	later, err := r.judgeSize(size)
	return receiptLink{judgement: later, Index: index, Size: size}, err
}

// judgeSize judges the checkpoint that a receipt gets if it asks for at least so many leaves:
// the earliest such in the archive, or else the latest.
func (r *reader) judgeSize(size uint64) (judgement, error) {
	if cached, ok := r.bySize[size]; ok {
		return cached, nil
	}
	epochIndex, archived, err := r.derived.EarliestEpoch(size, r.latest.Size)
	if err != nil {
		return judgement{}, err
	}
	judged := judge(r.latest)
	if archived {
		judged, err = r.judgeEpoch(epochIndex)
		if err != nil {
			return judgement{}, err
		}
	}
	r.bySize[size] = judged
	return judged, nil
}

// judgeEpoch judges the checkpoint in the epoch at index.
func (r *reader) judgeEpoch(index uint64) (judgement, error) {
	if cached, ok := r.byEpoch.Get(index); ok {
		return cached, nil
	}
	if err := r.ctx.Err(); err != nil {
		return judgement{}, err
	}
	epoch, _, err := r.leaves.Epoch(index)
	if err != nil {
		return judgement{}, err
	}
	var judged judgement
	checkpoint, err := r.policy.Open(epoch.Checkpoint)
	if err == nil {
		judged = judge(checkpoint)
	}
	r.byEpoch.Add(index, judged)
	return judged, nil
}

// bisect returns the number below end at which reached turns true, or end if it finds none. If reached
// turns more than once, the result is one of those places. It steps by powers of two, so it tries the
// same numbers as end grows, and what was read for them stays cached.
func bisect(end uint64, reached func(uint64) (bool, error)) (uint64, error) {
	var low uint64
	for step := uint64(1) << bits.Len64(end) / 2; step > 0; step /= 2 {
		try := low + step - 1
		if try >= end {
			continue
		}
		isReached, err := reached(try)
		if err != nil {
			return 0, err
		}
		if !isReached {
			low = try + 1
		}
	}
	return low, nil
}
