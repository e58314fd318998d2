package pages

import (
	"context"
	"math/bits"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
)

// A reader reads the log's past for one page. It gives leaves the times that their receipts would, without building those.
type reader struct {
	ctx     context.Context
	latest  *policy.Checkpoint
	policy  *shownPolicy
	leaves  *receipts.Reader
	derived *derived.Files
	bySize  map[uint64]judgement
}

// A judgement is what the log's policy or history makes of a checkpoint.
type judgement struct {
	Trusted bool
	// Time is when it had its quorum. It is zero if it is not trusted, and under "quorum none".
	Time time.Time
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
			policy:  p.policy.Load(),
			leaves:  receipts.NewReader(ctx, p.cfg.Tiles, p.cfg.Derived, latest),
			derived: p.cfg.Derived,
			bySize:  map[uint64]judgement{},
		})
	})
}

// receiptLink finds a receipt that the log's policy or history trusts. That is the leaf's earliest, unless the witnesses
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
	var judged judgement
	if archived {
		judged, err = r.judgeEpoch(epochIndex)
	} else {
		judged = r.judgeNote(r.latest.Note)
	}
	if err != nil {
		return judgement{}, err
	}
	r.bySize[size] = judged
	return judged, nil
}

// judgeEpoch judges the checkpoint in the epoch at index.
func (r *reader) judgeEpoch(index uint64) (judgement, error) {
	if cached, ok := r.policy.judgedEpochs.Get(index); ok {
		return cached, nil
	}
	if err := r.ctx.Err(); err != nil {
		return judgement{}, err
	}
	epoch, _, err := r.leaves.Epoch(index)
	if err != nil {
		return judgement{}, err
	}
	judged := r.judgeNote(epoch.Checkpoint)
	// A proof that was cut short says nothing about the checkpoint.
	if err := r.ctx.Err(); err != nil {
		return judgement{}, err
	}
	r.policy.judgedEpochs.Add(index, judged)
	return judged, nil
}

// judgeNote judges a checkpoint as it is served in a receipt, where it has its pin line if it needs one.
func (r *reader) judgeNote(signed []byte) judgement {
	checkpoint, err := r.policy.own.Verify(signed)
	if err != nil && len(r.policy.given.Earlier) > 0 {
		checkpoint, err = r.policy.given.Verify(r.leaves.WithPinLine(r.policy.given, signed))
	}
	if err != nil {
		return judgement{}
	}
	cosigned, _ := checkpoint.Time()
	return judgement{Trusted: true, Time: cosigned}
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
