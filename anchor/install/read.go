package install

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const (
	// A fault counts once the files have been still for settleTime, or once it has lasted for maxSettle.
	settleTime = 500 * time.Millisecond
	maxSettle  = 3 * time.Second
	// sealDelay is how long after an append a live recorder may take to seal it.
	sealDelay = 2 * time.Second
	// stampInterval is how often the files are looked at during those waits.
	stampInterval = 5 * time.Millisecond

	// maxDisturbed is how often a reading starts again because the files were rotated under it.
	maxDisturbed = 5

	maxBrokenLinks = 20
	// progressInterval is the number of records between two calls of Progress.
	progressInterval = 1024
)

// A purpose is what a chain is read for.
type purpose int

const (
	toReport purpose = iota
	toAnchor
	toClose
)

// wholeChain, as an argument, forbids skipping the records before the saved frontier.
const wholeChain = true

// A reading is what one pass over the chain found.
type reading struct {
	// end is after the last record that may be anchored, and Ending says what follows that.
	end statedir.Frontier
	source.Ending
	// prover proves that the records up to end extend the anchored ones.
	prover *anchor.Prover
	// brokenLinks has the first few lines whose prevHash is wrong.
	brokenLinks []uint64
	// dropped counts the records in the gaps that were passed.
	dropped uint64
	// gapBeyondAnchor says that the reading stopped at a gap over records that the latest statement lacks.
	gapBeyondAnchor bool
	// cuts has the numbers of records at which a gap has to end, if the log rotates.
	cuts map[uint64]source.Cut

	sealVerified bool // the seal's HMAC was checked
	whole        bool // no record was skipped
}

// readChain holds the chain against the latest statement.
func (s *session) readChain(ctx context.Context, whole bool, purpose purpose) (reading, error) {
	p := pass{source: s.source(), anchored: s.anchored(), ends: s.ends, saved: s.saved, purpose: purpose, progress: s.Progress, cuts: s.cuts()}
	err := p.readSettled(ctx, whole)
	if p.found.gapBeyondAnchor && s.learnsOfLater(ctx) {
		return s.readChain(ctx, whole, purpose)
	}
	records := p.found.end.Records
	if isAlarm(err) {
		s.status.Records = records
		s.dropFrontier()
	}
	if err == nil && s.status.Closed && records > s.latest.Seq {
		s.status.Records = records
		err = grewAfterClose(s.latest.Seq, records)
	}
	return p.found, err
}

// learnsOfLater reports whether the log has more records than the session knew. A prune or an erasure may
// have anchored them just now, or the receipt is from a backup. It makes no request for an offline status.
func (s *session) learnsOfLater(ctx context.Context) bool {
	if s.offline {
		return false
	}
	known := s.anchored().Seq
	err := s.lookUp(ctx)
	return err == nil && s.anchored().Seq > known
}

// dropFrontier makes the next read a whole one, so that it cannot pass over what this one found.
func (s *session) dropFrontier() {
	if s.saved.Records == 0 {
		return
	}
	s.saved = statedir.Frontier{Bookmark: source.Bookmark{First: s.saved.First}}
	_ = s.state.WriteFrontier(s.saved) // the alarm matters more than a failure here
}

// A pass finds the records that may be anchored, and checks that they extend those that are.
type pass struct {
	source   source.Source
	anchored *anchor.Statement  // the latest statement, or one of no records
	ends     []*statedir.Latest // the last statements in logs that have ended, which still bind
	saved    statedir.Frontier  // where an earlier pass ended
	purpose  purpose
	progress func(done, total int64) // may be nil
	cuts     map[uint64]source.Cut
	// quick lets a log that rotates take its unchanged files on trust.
	quick bool

	// found is the result. After an error, only its number of records means anything.
	found reading
}

// readSettled reads the chain, and again if it was faulty and has changed since.
// So a recorder that is caught in mid-write raises no alarm.
func (p *pass) readSettled(ctx context.Context, whole bool) error {
	deadline := time.Now().Add(maxSettle)
	disturbed := 0
	for {
		before := p.source.Stamps()
		err := p.readOnce(ctx, whole)
		if err == nil && p.found.Unsealed > 0 && !p.staysUnsealed(ctx, before) {
			p.found.Unsealed = 0
		}
		if errors.Is(err, source.ErrRotating) && disturbed < maxDisturbed {
			disturbed++
			continue
		}
		if !isAlarm(err) || !p.changesSoon(before, deadline) {
			return err
		}
	}
}

// changesSoon waits for the files to lose the given stamps. It gives up at the
// deadline, or once they have been still for settleTime.
func (p *pass) changesSoon(before source.Stamps, deadline time.Time) bool {
	settled := time.Now().Add(settleTime - ageOf(max(before.Chain.Modified, before.Seal.Modified)))
	for {
		time.Sleep(stampInterval)
		changed := p.source.Stamps() != before
		now := time.Now()
		switch {
		case now.After(deadline):
			return false
		case changed:
			return true
		case now.After(settled):
			return false
		}
	}
}

// staysUnsealed tells records that were left unsealed from one that a recorder is busy with,
// given the stamps from before they were read. A pass that anchors does not wait to find out.
func (p *pass) staysUnsealed(ctx context.Context, before source.Stamps) bool {
	if p.purpose == toClose {
		return true // readToClose finds out
	}
	if p.purpose == toAnchor && ageOf(before.Chain.Modified) < sealDelay {
		return false
	}
	return staysStill(ctx, p.source, before)
}

// staysStill waits until the chain is sealDelay old, and reports whether the files still have the given stamps.
func staysStill(ctx context.Context, src source.Source, before source.Stamps) bool {
	deadline := time.Now().Add(sealDelay - ageOf(before.Chain.Modified))
	for src.Stamps() == before {
		if !time.Now().Before(deadline) {
			return true
		}
		if !retry.Sleep(ctx, stampInterval) {
			break
		}
	}
	return false
}

// ageOf returns how long ago a stamp's time was, or 0 if that lies in the future.
func ageOf(modified int64) time.Duration {
	return max(time.Since(time.Unix(0, modified)), 0)
}

// readOnce reads the chain as it is now: from the saved frontier if it may, and otherwise from the start.
func (p *pass) readOnce(ctx context.Context, whole bool) error {
	chain, err := p.source.Snapshot(p.anchored.Seq)
	if err != nil {
		return err
	}
	defer chain.Close()

	_, rotates := p.source.(source.Rotating)
	p.quick = rotates && !whole
	resumed := !whole && p.saved.Records <= p.anchored.Seq && chain.CanResume(p.saved.Records, p.saved.Bookmark)
	if resumed {
		err = p.scan(ctx, chain, p.saved)
	}
	// Only a pass over everything may raise an alarm, since the frontier could be at fault.
	fromStart := !resumed || isAlarm(err)
	if fromStart {
		err = p.scan(ctx, chain, statedir.Frontier{})
	}
	if err != nil {
		return err
	}
	p.found.sealVerified = chain.SealVerified()
	p.found.whole = fromStart && !p.quick

	willAnchorMore := p.purpose != toReport && p.found.end.Records > p.anchored.Seq
	if willAnchorMore {
		// Without this, a power cut could leave the chain shorter than its anchor, for good.
		return chain.Sync()
	}
	return nil
}

// scan reads on from a frontier, and sets p.found.
func (p *pass) scan(ctx context.Context, chain source.Snapshot, from statedir.Frontier) error {
	// The tree grows until it has as many records as are anchored. The prover takes those that follow.
	tree, err := anchor.NewTree(from.Records, from.Hashes)
	if err != nil {
		return alarm("rewritten", "%v", err)
	}
	p.found = reading{end: from, cuts: p.cuts}
	found := &p.found
	startProverAtAnchor := func() {
		if tree.Size() == p.anchored.Seq {
			found.prover = anchor.NewProver(tree)
		}
	}
	startProverAtAnchor()
	// brokenEnd is a statement in a log that has ended, whose records are not the chain's.
	var brokenEnd *statedir.Latest
	holdAgainstEnds := func() {
		current := &tree
		if found.prover != nil {
			current = &found.prover.Tree
		}
		for _, end := range p.ends {
			if end.Seq == current.Size() && end.Root != current.Root() {
				brokenEnd = end
			}
		}
	}

	stamp := chain.Stamp()
	opts := source.ReadOptions{From: from.Position(), Closing: p.purpose == toClose, Quick: p.quick, Root: p.anchored.Root, Cuts: p.cuts}
	opts.OnGap = func(g gap.Gap) error {
		switch {
		case found.prover == nil && g.Last <= p.anchored.Seq:
			g.AppendTo(&tree)
			startProverAtAnchor()
		case p.anchored.Seq == 0:
			// A new key takes over a chain with gaps. Its first statement about records needs no proof.
			g.AppendTo(&found.prover.Tree)
		default:
			found.gapBeyondAnchor = true
			return alarm("rewritten", "records %s are a gap, but only %d are anchored, and only anchored records can be dropped",
				g.Span, p.anchored.Seq)
		}
		found.end.Records = g.Last
		found.dropped += g.Count()
		holdAgainstEnds()
		return nil
	}
	ending, err := chain.Read(ctx, opts, func(record *oatr.Record) error {
		if found.prover != nil {
			found.prover.Append(record.Leaf)
		} else {
			tree.Append(record.Leaf)
			startProverAtAnchor()
		}
		found.end.Records = record.Records
		found.end.MoveTo(record)
		holdAgainstEnds()
		if record.Broken {
			p.noteBrokenLink(record.Records)
		}
		if record.Records%progressInterval != 0 {
			return nil
		}
		if p.progress != nil {
			p.progress(record.Offset, stamp.Size)
		}
		return ctx.Err()
	})
	found.Ending = ending
	longerEnd := slices.IndexFunc(p.ends, func(end *statedir.Latest) bool { return end.Seq > found.end.Records })
	switch {
	case err != nil:
		return err
	case found.prover == nil || tree.Root() != p.anchored.Root:
		return p.notAnExtension(p.anchored.Seq)
	case brokenEnd != nil:
		return p.notAnExtension(brokenEnd.Seq)
	case longerEnd >= 0:
		return p.notAnExtension(p.ends[longerEnd].Seq)
	case ending.SealMismatch != nil:
		return ending.SealMismatch
	}
	if ending.Rotation != nil {
		found.end.Head = ending.Rotation.Head
		found.dropped = ending.Rotation.Gone // files that are there were given as gaps too
	}
	found.end.Hashes = found.prover.Frontier()
	found.end.File = stamp
	return nil
}

// noteBrokenLink keeps a line for a warning. A submit names each broken link once, when it anchors it.
func (p *pass) noteBrokenLink(line uint64) {
	wanted := p.purpose == toReport || line > p.anchored.Seq
	if wanted && len(p.found.brokenLinks) < maxBrokenLinks {
		p.found.brokenLinks = append(p.found.brokenLinks, line)
	}
}
