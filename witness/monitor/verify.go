package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

var (
	// ErrFalseEvidence means that evidence does not show what it claims.
	ErrFalseEvidence = errors.New("the evidence is false")
	// ErrUnproved means that evidence could be neither confirmed nor refuted.
	ErrUnproved = errors.New("could not be established")
)

// A leafOpener gives a source of a log's leaves. Nothing from that source is trusted.
type leafOpener func(*policy.Log) (registry.Source, error)

// Verify returns the finding that the evidence proves against a log of p. Only
// an epoch with a wrong root needs the log's leaves, and calls leaves for them.
// An error wraps [ErrFalseEvidence] or [ErrUnproved].
func (e *Evidence) Verify(
	ctx context.Context, p *policy.Policy, leaves func(*policy.Log) (registry.Source, error),
) (*Finding, error) {
	finding, err := e.doc.verify(ctx, p, leaves)
	switch {
	case err == nil:
		return finding, nil
	case errors.Is(err, ErrUnproved):
		return nil, err
	case errors.Is(err, policy.ErrUntrusted):
		return nil, fmt.Errorf("%w: %w", ErrUnproved, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrFalseEvidence, err)
}

// verify is Verify, except that it leaves most errors for Verify to classify.
func (e *evidence) verify(ctx context.Context, p *policy.Policy, leaves leafOpener) (*Finding, error) {
	heads, err := e.verifyViews(p)
	if err != nil {
		return nil, err
	}
	first, last := heads[0], heads[len(heads)-1]
	if first.Origin != last.Origin {
		return nil, errors.New("its checkpoints are of different logs")
	}
	var detail string
	switch e.Reason {
	case reasonRollback:
		return nil, explainRollback(first, last)
	case reasonFork:
		detail, err = verifyFork(first, last)
	default:
		detail, err = e.verifyLeaf(ctx, p.Log(first.Origin), first, leaves)
	}
	if err != nil {
		return nil, err
	}
	return &Finding{Reason: e.Reason, Log: first.Origin, Detail: detail}, nil
}

// verifyViews checks each view's signature and steps, and returns the heads to which they lead.
func (e *evidence) verifyViews(p *policy.Policy) ([]policy.Head, error) {
	// The log's signature convicts it, whatever the witnesses did.
	logsOnly := &policy.Policy{Logs: p.Logs}
	var heads []policy.Head
	for _, v := range e.Views {
		if _, err := logsOnly.Open([]byte(v.Checkpoint)); err != nil {
			return nil, err
		}
		head, err := v.head()
		if err != nil {
			return nil, err
		}
		heads = append(heads, head)
	}
	return heads, nil
}

// explainRollback always returns an error, since no file can prove in which order two checkpoints were served.
func explainRollback(earlier, later policy.Head) error {
	if later.Size >= earlier.Size {
		return errors.New("its second checkpoint is not the smaller")
	}
	return fmt.Errorf("%w: %s signed checkpoints of %d and %d leaves, "+
		"but only the monitor saw the smaller one served later; compare the log's checkpoint now",
		ErrUnproved, earlier.Origin, earlier.Size, later.Size)
}

// verifyFork checks that two heads of one log contradict each other, and describes how.
func verifyFork(ours, theirs policy.Head) (detail string, err error) {
	if theirs.Size == 0 {
		// Everybody knows the root of the empty tree, so that side needs no signature.
		ours.Size = 0
		ours.Root = new(anchor.Tree).Root()
	}
	if ours.Size != theirs.Size || ours.Root == theirs.Root {
		return "", errors.New("it does not show two roots at one size")
	}
	return fmt.Sprintf("the log signed two histories: its first %d leaves have the root %s in one and %s in the other",
		ours.Size, ours.Root, theirs.Root), nil
}

// verifyLeaf checks that the evidence's leaf is under head and has the fault that it claims, and describes that.
func (e *evidence) verifyLeaf(
	ctx context.Context, log *policy.Log, head policy.Head, leaves leafOpener,
) (detail string, err error) {
	if err := anchor.VerifyInclusion(e.Index, head.Size, anchor.LeafHash(e.Leaf), e.Proof, head.Root); err != nil {
		return "", err
	}
	var defect error // what is wrong with the leaf, and so what makes the evidence true
	switch {
	case e.Reason == reasonForged && anchor.IsStatement(e.Leaf):
		_, defect = anchor.OpenStatement(e.Leaf)
	case e.Reason == reasonWrongEpoch && anchor.IsEpoch(e.Leaf):
		_, _, defect = anchor.ParseEpoch(e.Leaf)
		if defect != nil {
			break
		}
		// The epoch is well formed, so only the leaves before it can show that it is wrong.
		fault, err := replayTo(ctx, log, leaves, head, e.Index)
		if err != nil {
			return "", fmt.Errorf("%w: checking an epoch takes the log's leaves: %w", ErrUnproved, err)
		}
		if fault != nil {
			defect = fault.Cause
		}
	}
	if defect == nil {
		return "", fmt.Errorf("leaf %d is in the log, and is no %s", e.Index, e.Reason)
	}
	return describeFault(e.Index, defect), nil
}

func describeFault(index uint64, cause error) string {
	return fmt.Sprintf("the log holds a leaf, at index %d, that no honest log would: %v", index, cause)
}

// replayTo returns the fault of the leaf at index under head, or nil if it has none.
func replayTo(
	ctx context.Context, log *policy.Log, leaves leafOpener, head policy.Head, index uint64,
) (*registry.Fault, error) {
	source, err := leaves(log)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "anchorlog-replay-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	replayer, err := registry.OpenReplayer(dir, log.Origin, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer replayer.Close()
	var fault *registry.Fault
	errReached := errors.New("reached") // ends the replay at the leaf
	err = replayer.Advance(ctx, source, head, func(leaf *registry.Leaf) error {
		if leaf.Index < index {
			return nil
		}
		fault = leaf.Fault
		return errReached
	})
	if errors.Is(err, errReached) {
		return fault, nil
	}
	return nil, err
}
