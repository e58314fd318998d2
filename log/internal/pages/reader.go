package pages

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
)

// A reader reads the log's past for one page. It gives leaves the times that their receipts
// would, without building those. A time is zero where today's policy finds no quorum.
type reader struct {
	ctx        context.Context
	latest     *policy.Checkpoint
	policy     *policy.Policy
	leaves     *receipts.Reader
	derived    *derived.Files
	epochTimes *lru.Cache[uint64, time.Time] // shared by all pages
}

// read calls f with a reader, once there is a place among those who read storage.
func (p *Pages) read(ctx context.Context, latest *policy.Checkpoint, f func(*reader) error) error {
	return p.cfg.Reading.Do(ctx, func() error {
		return f(&reader{
			ctx:        ctx,
			latest:     latest,
			policy:     p.cfg.OwnPolicy,
			leaves:     receipts.NewReader(ctx, p.cfg.Tiles, p.cfg.Derived, latest),
			derived:    p.cfg.Derived,
			epochTimes: p.epochTimes,
		})
	})
}

// leafTime returns when the earliest archived checkpoint that holds a leaf, or else the latest, had its quorum.
func (r *reader) leafTime(index uint64) (time.Time, error) {
	epochIndex, archived, err := r.derived.EarliestEpoch(index+1, r.latest.Size)
	if err != nil {
		return time.Time{}, err
	}
	if archived {
		return r.epochTime(epochIndex)
	}
	cosigned, _ := r.latest.Time()
	return cosigned, nil
}

// epochTime returns when the checkpoint in the epoch at index had its quorum.
func (r *reader) epochTime(index uint64) (time.Time, error) {
	if cached, ok := r.epochTimes.Get(index); ok {
		return cached, nil
	}
	if err := r.ctx.Err(); err != nil {
		return time.Time{}, err
	}
	epoch, _, err := r.leaves.Epoch(index)
	if err != nil {
		return time.Time{}, err
	}
	var cosigned time.Time
	checkpoint, err := r.policy.Open(epoch.Checkpoint)
	if err == nil {
		cosigned, _ = checkpoint.Time()
	}
	r.epochTimes.Add(index, cosigned)
	return cosigned, nil
}
