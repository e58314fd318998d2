package policyfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/retry"
)

// publishTimeout is how long a log may take to publish a checkpoint that has been cosigned.
const publishTimeout = 5 * time.Second

// pinStaying pins a log that both policies have at its latest checkpoint.
func (p *pinner) pinStaying(ctx context.Context, log *policy.Log) (pinned, error) {
	// The witnesses are asked first, so that a busy log is not behind their answers.
	held := p.askWitnesses(ctx, log)
	latest, source, err := p.awaitCheckpoint(ctx, log, held)
	if err != nil {
		return pinned{}, unsettled("%w", err)
	}
	tiles := registry.NewTiles(source)
	if err := p.checkEarlierPins(ctx, tiles, latest.Head); err != nil {
		return pinned{}, err
	}
	// New witnesses would cosign any tree, so only the old ones can tell that this is still the same log.
	var disputing []*policy.Witness
	for _, h := range held {
		if h.checkpoint == nil || h.checkpoint.Size > latest.Size {
			continue
		}
		err := checkStartsWith(ctx, tiles, latest.Head, h.checkpoint.Head)
		if errors.Is(err, ErrTwoHistories) {
			disputing = append(disputing, h.witness)
		} else if err != nil {
			return pinned{}, err
		}
	}
	if err := p.judgeDispute(log, disputing); err != nil {
		return pinned{}, err
	}
	if !p.hasSwitched(latest.Note) {
		p.warnf("the log %s does not seem to have the new policy's keys and witnesses yet. What it takes between now and then lies "+
			"beyond the pin, and can lose its time. Switch the log first, and then make this history again from the same two files", log.Origin)
	}
	return pinned{checkpoint: latest}, nil
}

// awaitCheckpoint is latestCheckpoint for a log that is not behind a quorum of its old witnesses. A busy log is that for a
// moment, since it publishes a checkpoint after they have cosigned it. One that stays behind has been wound back.
func (p *pinner) awaitCheckpoint(ctx context.Context, log *policy.Log, held []holding) (*policy.Checkpoint, registry.Source, error) {
	deadline := time.Now().Add(publishTimeout)
	for {
		latest, source, err := p.latestCheckpoint(ctx, log)
		if err != nil {
			return nil, nil, err
		}
		var ahead []*policy.Witness
		for _, h := range held {
			if h.checkpoint != nil && h.checkpoint.Size > latest.Size {
				ahead = append(ahead, h.witness)
			}
		}
		if len(ahead) == 0 || !p.old.IsQuorum(ahead) {
			return latest, source, nil
		}
		if time.Now().After(deadline) || !retry.Sleep(ctx, publishTimeout/20) {
			return nil, nil, fmt.Errorf("it shows %d leaves, and a quorum of its old witnesses (%s) has cosigned more. "+
				"Try again once it is ready; if that does not help, it has lost leaves", latest.Size, namesOf(ahead))
		}
	}
}

// latestCheckpoint asks a log for a checkpoint with the quorum of either policy, and also returns where its tiles are.
func (p *pinner) latestCheckpoint(ctx context.Context, log *policy.Log) (*policy.Checkpoint, registry.Source, error) {
	address := cmp.Or(p.New.Log(log.Origin).URL, log.URL)
	var failure error
	for _, trusted := range []*policy.Policy{p.old, p.New} {
		c, err := p.clientAt(trusted, log.Origin, address)
		if err != nil {
			return nil, nil, err
		}
		latest, err := c.Checkpoint(ctx)
		if errors.Is(err, client.ErrUnreachable) {
			return nil, nil, fmt.Errorf("it stays in the policy, so it has to be running: %w", err)
		}
		if err == nil {
			err = latest.CheckQuorum()
		}
		if err == nil {
			return latest, c, nil
		}
		failure = err
	}
	return nil, nil, fmt.Errorf("its checkpoint meets neither policy; under the new one: %w", failure)
}

// clientAt returns a client for one of a policy's logs, at an address that need not be the policy's.
func (p *pinner) clientAt(trusted *policy.Policy, origin, address string) (*client.Client, error) {
	log := *trusted.Log(origin)
	log.URL = address
	moved := *trusted.Today()
	moved.Logs = []*policy.Log{&log}
	return client.New(&moved, &log, client.Options{HTTP: p.HTTP})
}

// hasSwitched guesses whether a log already gathers what the new policy demands. The witnesses that
// stay can be its quorum by chance, so if any are new, one of those must have cosigned too.
func (p *pinner) hasSwitched(checkpoint []byte) bool {
	underNew, err := p.New.Verify(checkpoint)
	if err != nil {
		return false
	}
	isNew := func(w *policy.Witness) bool {
		isSame := func(old *policy.Witness) bool {
			return old.Key.Name() == w.Key.Name() && old.Key.KeyHash() == w.Key.KeyHash()
		}
		return p.New.InQuorum(w) && !slices.ContainsFunc(p.old.Witnesses, isSame)
	}
	isByNew := func(s policy.Cosignature) bool { return isNew(s.Witness) }
	return !slices.ContainsFunc(p.New.Witnesses, isNew) || slices.ContainsFunc(underNew.Cosignatures, isByNew)
}

// checkEarlierPins makes sure that a log's new pin starts with each of its earlier ones.
func (p *pinner) checkEarlierPins(ctx context.Context, tiles *registry.Tiles, head policy.Head) error {
	for _, pin := range p.earlierPins(head.Origin) {
		if pin.Size > head.Size {
			return unsettled("this checkpoint of it has %d leaves, and an earlier pin has %d already", head.Size, pin.Size)
		}
		err := checkStartsWith(ctx, tiles, head, pin)
		if errors.Is(err, ErrTwoHistories) {
			return fmt.Errorf("%w: its tree of %d leaves does not start with its earlier pin of %d", err, head.Size, pin.Size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkStartsWith returns ErrTwoHistories if head provably does not start with start, which is no larger.
// Tiles that prove nothing accuse nobody.
func checkStartsWith(ctx context.Context, tiles *registry.Tiles, head, start policy.Head) error {
	if start.Size == 0 || start == head {
		return nil
	}
	if start.Size == head.Size {
		return ErrTwoHistories
	}
	tree, err := tiles.Tree(ctx, start.Size, head.Size)
	if err != nil {
		return unsettled("reading its tiles: %w", err)
	}
	proof, err := anchor.ProveConsistency(start.Size, head.Size, tiles.Nodes(ctx, head.Size))
	if err != nil {
		return unsettled("reading its tiles: %w", err)
	}
	if tlog.CheckTree(proof, int64(head.Size), head.Root, int64(start.Size), tree.Root()) != nil {
		return unsettled("%w", registry.ErrBadTiles)
	}
	if tree.Root() != start.Root {
		return ErrTwoHistories
	}
	return nil
}
