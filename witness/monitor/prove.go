package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// lastingFindings returns the alarms that never clear, because they prove that the log cheated.
func (f *follower) lastingFindings() []Finding {
	var findings []Finding
	for _, finding := range f.state.Proved {
		finding.Evidence = f.evidencePath(finding.Reason)
		findings = append(findings, finding)
	}
	for _, finding := range f.provedInMemory {
		if !f.hasEvidence(finding.Reason) {
			findings = append(findings, finding)
		}
	}
	return findings
}

// hasEvidence reports whether evidence for a reason has been saved. One file for each reason is enough.
func (f *follower) hasEvidence(reason string) bool { return hasReason(f.state.Proved, reason) }

func hasReason(findings []Finding, reason string) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Reason == reason })
}

// prove raises a lasting alarm, and saves the evidence for it. The alarm is
// raised even if the evidence cannot be made or saved.
func (f *follower) prove(reason, detail string, makeEvidence func() (*evidence, error)) error {
	finding := Finding{Reason: reason, Log: f.origin, Detail: detail}
	if !hasReason(f.provedInMemory, reason) {
		f.provedInMemory = append(f.provedInMemory, finding)
	}
	e, err := makeEvidence()
	if err != nil {
		return err
	}
	if err := f.saveEvidence(e); err != nil {
		return err
	}
	f.state.Proved = append(f.state.Proved, finding)
	return nil
}

func (f *follower) saveEvidence(e *evidence) error {
	e.Format = evidenceFormat
	return writeJSON(f.evidencePath(e.Reason), e)
}

// noteFault keeps a faulty leaf for the next flush, if it is the first with its reason.
func (f *follower) noteFault(leaf *registry.Leaf) {
	reason := leaf.Fault.Reason
	isWaiting := slices.ContainsFunc(f.faults, func(l registry.Leaf) bool { return l.Fault.Reason == reason })
	if !isWaiting && !f.hasEvidence(reason) {
		f.faults = append(f.faults, *leaf)
	}
}

// proveFault records that a faulty leaf is under the held checkpoint.
func (f *follower) proveFault(ctx context.Context, leaf *registry.Leaf) error {
	reason := leaf.Fault.Reason
	return f.prove(reason, describeFault(leaf.Index, leaf.Fault.Cause), func() (*evidence, error) {
		proof, err := anchor.ProveInclusion(leaf.Index, f.replayer.Size(), f.mirrorNodes(ctx))
		if err != nil {
			return nil, err
		}
		return &evidence{Reason: reason, Views: []view{f.state.Held}, Leaf: leaf.Data, Index: leaf.Index, Proof: proof}, nil
	})
}

// proveFork records that theirs is not of the history that the mirror holds.
func (f *follower) proveFork(ctx context.Context, theirs sighting, fork *registry.Fork) error {
	if f.hasEvidence(reasonFork) {
		return nil
	}
	detail := fmt.Sprintf("the log signed two histories: its first %d leaves had the root %s, "+
		"and have %s in the checkpoint from %s", fork.Size, fork.Ours, fork.Theirs, theirs.shownBy)
	return f.prove(reasonFork, detail, func() (*evidence, error) {
		return f.forkEvidence(ctx, theirs.checkpoint, fork)
	})
}

// forkEvidence narrows the held checkpoint and theirs to the one size at which they have two roots.
func (f *follower) forkEvidence(ctx context.Context, theirs *policy.Checkpoint, fork *registry.Fork) (*evidence, error) {
	proof, err := anchor.ProveConsistency(fork.Size, f.replayer.Size(), f.mirrorNodes(ctx))
	if err != nil {
		return nil, err
	}
	ourView := f.state.Held.narrow(step{Size: fork.Size, Root: fork.Ours, Proof: proof})
	theirView := view{Checkpoint: string(theirs.Note)}.narrow(step{Size: fork.Size, Root: fork.Theirs, Proof: fork.Proof})
	if f.state.Held.Checkpoint == "" {
		// No leaves have been checked, so theirs gives the empty tree a false root. That convicts by itself.
		ourView = theirView
	}
	e := &evidence{Reason: reasonFork, Views: []view{ourView, theirView}}
	if _, err := e.verify(ctx, f.everyKey, nil); err != nil {
		return nil, fmt.Errorf("the mirror %s is damaged, so it gives no proof of the fork: %w", f.mirrorDir(), err)
	}
	return e, nil
}

// mirrorNodes reads the nodes of the checked tree from the mirror, which must have been flushed.
func (f *follower) mirrorNodes(ctx context.Context) func(level uint, index uint64) (anchor.Hash, error) {
	return registry.NewTiles(registry.Folder(f.mirrorDir())).Nodes(ctx, f.replayer.Size())
}
