package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const (
	// maxSearchedLeaves is many times what a log takes in between two epochs.
	maxSearchedLeaves = 1 << 16

	adviceLate = "Until it was anchored, the record could be changed unseen. Ask why the install was not anchoring then."
)

// tolerance is how far a ts may lie in the future. A later one would hide any lag.
func (a *audit) tolerance() time.Duration { return max(a.MaxLag, clockSkew) }

func (a *audit) judgeUndated(records *stretch) {
	a.report.add(Finding{
		Reason: Untrusted, First: records.firstUndated, Last: records.firstUndated,
		Detail: fmt.Sprintf("the lag cannot be checked: record %d has no readable ts, or more than one (%d in all are like that)",
			records.firstUndated, records.undated),
		Advice: `--max-lag needs every record to be one JSON object with one top-level "ts" in ISO 8601, with a zone. Look at that record, or audit without it.`,
	})
}

func (a *audit) judgePostdated(records *stretch, existed time.Time) {
	a.report.add(Finding{
		Reason: Untrusted, First: records.youngest, Last: records.youngest,
		Detail: fmt.Sprintf("the lag cannot be checked: record %d has the ts %s, but existed by %s", records.youngest, stamp(records.newest), stamp(existed)),
		Advice: "The recorder's clock is wrong, or the time was made up. Ask its owner which.",
	})
}

// judgeLag passes on any receipts that are early enough, but accuses only if no earlier one can exist.
func (c *scan) judgeLag(ctx context.Context, complete bool) {
	t := &c.times
	if t.all.undated > 0 {
		c.judgeUndated(&t.all)
	}
	if t.postdated.youngest != 0 {
		c.judgePostdated(&t.postdated, t.postdated.mark.time)
	}
	if t.longest.oldest == 0 || t.longest.lag() <= c.MaxLag {
		return
	}
	doubt := errors.New("earlier receipts are missing, or lack the policy's quorum")
	if c.Offline {
		doubt = errors.New("only the log can tell whether there is an earlier receipt than the pack's")
	}
	if late := &t.late; complete && late.oldest != 0 && !late.loose && late.lag() > c.MaxLag {
		doubt = c.confirmAfter(ctx, late.series, late.mark.index, late.mark.checkpoint.Size, late.earliest.Add(c.MaxLag))
		if doubt == nil {
			c.report.add(Finding{
				Reason: Late, Install: late.series.id, Log: late.series.log.Origin, First: late.oldest, Last: late.oldest,
				Detail: fmt.Sprintf("record %d has the ts %s and was anchored at %s, %v later; the limit is %v",
					late.oldest, stamp(late.earliest), stamp(late.mark.time), late.lag().Round(time.Millisecond), c.MaxLag),
				Advice: adviceLate,
			})
			return
		}
	}
	for _, s := range c.series {
		if s.historyErr != nil && !errors.Is(s.historyErr, errFalse) {
			doubt = s.historyErr
		}
	}
	f := t.longest.series.failure(fmt.Errorf("no receipt shows that record %d was anchored within %v, and nothing proves that it was not: %w",
		t.longest.oldest, c.MaxLag, doubt))
	f.First, f.Last = t.longest.oldest, t.longest.oldest
	if f.Reason == Untrusted {
		f.Advice = "Audit online, where the log gives each statement's earliest receipt. If witnesses have been replaced, use the policy of that time."
	}
	c.report.add(f)
}

// judgeOverdue keeps an install from escaping MaxLag by never anchoring at all, or by how it dates what it does not anchor.
func (c *scan) judgeOverdue() {
	r, waiting := c.report, &c.unanchored
	// The chain is read soon after its lookups are made, or they would be stale.
	read := c.now
	if !r.AsOf.IsZero() && r.AsOf.Add(DefaultMaxAge).Before(read) {
		read = r.AsOf.Add(DefaultMaxAge)
	}
	if waiting.undated > 0 {
		c.judgeUndated(waiting)
	} else if waiting.youngest != 0 && waiting.newest.Sub(read) > c.tolerance() {
		c.judgePostdated(waiting, read)
	}
	if waiting.oldest == 0 || !c.current || len(c.series) == 0 || r.AsOf.Sub(waiting.earliest) <= c.MaxLag {
		return
	}
	r.add(Finding{
		Reason: Late, First: waiting.oldest, Last: waiting.oldest, Advice: adviceLate,
		Detail: fmt.Sprintf("record %d has the ts %s and was still not anchored at %s; the limit is %v",
			waiting.oldest, stamp(waiting.earliest), stamp(r.AsOf), c.MaxLag),
	})
}

// confirmAfter returns nil if no epoch dates the statement at index by the deadline, as one
// does if the log gave a later receipt than it has. size is that of the receipt's checkpoint.
func (a *audit) confirmAfter(ctx context.Context, s *series, index, size uint64, deadline time.Time) error {
	if size == index+1 {
		return nil
	}
	head := s.answer.Checkpoint.Head
	from, err := registry.NewTiles(s.live).Tree(ctx, index, head.Size)
	if err != nil {
		return err
	}
	searched := errors.New("searched")
	err = registry.Read(ctx, s.live, from, head, false, func(leaves []registry.Leaf) error {
		for _, leaf := range leaves {
			if leaf.Index >= min(size, index+maxSearchedLeaves) {
				return searched
			}
			if a.datesBy(leaf.Data, head.Origin, index, deadline) {
				return fmt.Errorf("the receipt that was given is not the earliest, as the epoch at index %d shows", leaf.Index)
			}
		}
		return nil
	})
	if errors.Is(err, searched) {
		return nil
	}
	return err
}

// datesBy reports whether a leaf is an epoch whose checkpoint holds index, and was witnessed by the deadline.
func (a *audit) datesBy(leaf []byte, origin string, index uint64, deadline time.Time) bool {
	if !anchor.IsEpoch(leaf) {
		return false
	}
	epoch, of, err := anchor.ParseEpoch(leaf)
	if err != nil || of.Size <= index || of.Origin != origin {
		return false
	}
	checkpoint, err := a.Policy.Verify(epoch.Checkpoint)
	if err != nil {
		return false
	}
	witnessed, _ := checkpoint.Time()
	return !witnessed.After(deadline)
}
