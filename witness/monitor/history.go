package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
)

// clockSkew is how far a witness's clock may be ahead.
const clockSkew = time.Minute

// end returns the last word of a log that has ended, or nil.
func (f *follower) end() *policy.End { return f.log.Log().End }

// latestCheckpoint returns the checkpoint to replay up to. For a log that has ended, that is the one in
// the history. Nobody is asked for another, since its key may have leaked, and its witnesses may be gone.
func (f *follower) latestCheckpoint(ctx context.Context) (*policy.Checkpoint, error) {
	if f.end() != nil {
		return f.end().Checkpoint, nil
	}
	return f.log.Checkpoint(ctx)
}

// checkPins adds a finding unless the checked leaves start with every pin of the log. It returns what is wrong with the monitor's folder.
func (f *follower) checkPins(ctx context.Context, s *logStatus) error {
	err := pins.Check(ctx, f.pins, f.replayer, f.replayer.Size())
	isShort := errors.Is(err, pins.ErrShort)
	if !isShort && !errors.Is(err, pins.ErrOtherTree) {
		return err
	}
	s.add(reasonUntrusted, "%v", err)
	s.mayClearSoon = isShort // a cache may be older than a pin that has just been made
	return nil
}

// noteEnd takes the place of checkTimes for a log that has ended, which never goes stale.
func (f *follower) noteEnd(s *logStatus) {
	last := f.end().Checkpoint
	// No epoch dates the statements that came after the last one.
	cosigned, hasTime := last.Time()
	if hasTime {
		f.state.addEpochTime(epochTime{Size: last.Size, Time: cosigned})
	}
	now := time.Now().UTC().Truncate(time.Second)
	s.AsOf = &now
	if f.replayer.Size() > last.Size && !f.warnedOfEnd {
		f.warnedOfEnd = true
		f.logger.Warn("the mirror has leaves from after the log's end in the history, and audits ignore those",
			"end", last.Size, "mirror", f.replayer.Size())
	}
}

// timeOfEpoch returns when the checkpoint in a replayed epoch had its quorum, under today's policy or an earlier one.
// It needs no proof that it lies within a pin, since the replay ties it to the same leaves as checkPins does the pin.
func (f *follower) timeOfEpoch(epoch *anchor.Epoch, size uint64) (time.Time, bool) {
	cosigned, ok := timeUnder(f.cfg.Policy.Today(), epoch.Checkpoint, time.Now())
	for _, earlier := range f.cfg.Policy.Earlier {
		if !ok && size <= earlier.Pins[f.origin].Size {
			cosigned, ok = timeUnder(earlier.Policy, epoch.Checkpoint, earlier.Replaced)
		}
	}
	return cosigned, ok
}

// timeUnder returns when a checkpoint had p's quorum, unless that is after the limit.
func timeUnder(p *policy.Policy, signed []byte, limit time.Time) (time.Time, bool) {
	checkpoint, err := p.Open(signed)
	if err != nil {
		return time.Time{}, false
	}
	cosigned, hasQuorum := checkpoint.Time()
	return cosigned, hasQuorum && !cosigned.After(limit.Add(clockSkew))
}

// withoutMoved returns the surveys without the series that have moved from an ended log, which cannot be closed any more.
func withoutMoved(surveys []*survey) []*survey {
	result := slices.Clone(surveys)
	for i, s := range surveys {
		if s == nil || !s.ended {
			continue
		}
		stayed := *s
		stayed.installs = maps.Clone(s.installs)
		maps.DeleteFunc(stayed.installs, func(id anchor.ID, old activity) bool {
			// A log that has not been surveyed yet may have the series, and has a finding that says so.
			goesOnIn := func(newer *survey) bool {
				a, known := newer.activityOf(id)
				return newer == nil || known && a.seq >= old.seq
			}
			return !old.closed && slices.ContainsFunc(surveys[:i], goesOnIn)
		})
		result[i] = &stayed
	}
	return result
}
