package policyfile

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// pinLeaving ends a log at the largest checkpoint that has a quorum. The largest of its mirrors must hold that.
func (p *pinner) pinLeaving(ctx context.Context, log *policy.Log, mirrors []mirror) (pinned, error) {
	isOpen, err := p.takesStatements(ctx, log)
	if err != nil {
		return pinned{}, unsettled("%w", err)
	}
	if isOpen && !p.Unconfirmed {
		return pinned{}, unsettled("%w", remedy.Errorf(remedy.LogStillOpen, "it still takes statements, and no audit would demand those"))
	}
	m := slices.MaxFunc(mirrors, func(a, b mirror) int { return cmp.Compare(a.checkpoint.Size, b.checkpoint.Size) })
	held := p.askWitnesses(ctx, log)
	last, err := p.lastCheckpoint(ctx, m, p.knownCheckpoints(ctx, log, mirrors, held))
	if err != nil {
		return pinned{}, err
	}
	tiles := registry.NewTiles(m)
	if err := p.checkEarlierPins(ctx, tiles, last.Head); err != nil {
		return pinned{}, err
	}
	confirmed, err := p.confirm(ctx, tiles, last, held)
	if err != nil {
		return pinned{}, err
	}
	wentOn, err := p.wentOnElsewhere(ctx, last)
	if err != nil {
		return pinned{}, err
	}
	end, err := p.replay(ctx, m, last)
	if err != nil {
		return pinned{}, err
	}
	if isOpen {
		p.warnf("THE END OF %s IS UNCONFIRMED: it still takes statements, and no audit will demand those", log.Origin)
	}
	end.Unconfirmed = isOpen || !confirmed || wentOn
	return pinned{checkpoint: last, end: end}, nil
}

// wentOnElsewhere looks for a larger checkpoint than last at the log and at the new policy's witnesses. One there means that
// the old policy is not the last that the log ran under. Witnesses that were replaced earlier would confirm any short mirror.
func (p *pinner) wentOnElsewhere(ctx context.Context, last *policy.Checkpoint) (bool, error) {
	seen := []*policy.Checkpoint{p.servedCheckpoint(ctx, last.Log)}
	newcomers := slices.DeleteFunc(slices.Clone(p.New.Witnesses), func(w *policy.Witness) bool {
		return slices.ContainsFunc(p.old.Witnesses, func(old *policy.Witness) bool { return old.URL == w.URL })
	})
	for _, h := range p.askEach(ctx, last.Log, newcomers, p.heldBy) {
		seen = append(seen, h.checkpoint)
	}
	i := slices.IndexFunc(seen, func(c *policy.Checkpoint) bool { return c != nil && c.Size > last.Size })
	if i < 0 {
		return false, nil
	}
	if !p.Unconfirmed {
		return false, unsettled("%w", remedy.Errorf(remedy.OldPolicyOutdated,
			"it would end at %d leaves, but it went on to %d under other witnesses than the old policy's", last.Size, seen[i].Size))
	}
	p.warnf("THE END OF %s IS UNCONFIRMED: it went on to %d leaves under other witnesses, and no audit will demand those after %d",
		last.Origin, seen[i].Size, last.Size)
	return true, nil
}

// takesStatements sends the log a statement that follows one which does not exist, and so cannot be accepted.
// A log that is retired, and an archive, refuse it as "retired". Any other refusal is from a log that is open, or too busy to say.
func (p *pinner) takesStatements(ctx context.Context, log *policy.Log) (bool, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return false, err
	}
	orphan := anchor.Statement{Root: anchor.NewProver(anchor.Tree{}).Root(), Prev: anchor.LeafHash(nil)}
	leaf, err := orphan.Sign(key)
	if err != nil {
		return false, err
	}
	// Its successor may have taken over its address.
	if p.servedCheckpoint(ctx, log) == nil {
		return false, nil
	}
	c, err := p.clientAt(p.old, log.Origin, log.URL)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	_, err = c.Submit(ctx, leaf)
	// A refusal without a reason is from a server that has only the log's files.
	refusal, refused := errors.AsType[*client.Problem](err)
	return refused && refusal.Reason != "" && refusal.Status != http.StatusGone, nil
}

// servedCheckpoint returns the checkpoint at the log's own URL, or nil.
func (p *pinner) servedCheckpoint(ctx context.Context, log *policy.Log) *policy.Checkpoint {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c, err := p.clientAt(p.old, log.Origin, log.URL)
	if err != nil {
		return nil
	}
	checkpoint, _ := c.Checkpoint(ctx)
	return checkpoint
}

// knownCheckpoints gathers the latest checkpoints of the mirrors, the log and its witnesses.
func (p *pinner) knownCheckpoints(ctx context.Context, log *policy.Log, mirrors []mirror, held []holding) []*policy.Checkpoint {
	var known []*policy.Checkpoint
	for _, m := range mirrors {
		known = append(known, m.checkpoint)
	}
	known = append(known, p.servedCheckpoint(ctx, log))
	for _, h := range held {
		known = append(known, h.checkpoint)
	}
	return slices.DeleteFunc(known, func(c *policy.Checkpoint) bool { return c == nil })
}

// lastCheckpoint returns the largest checkpoint for which a quorum can be shown.
func (p *pinner) lastCheckpoint(ctx context.Context, m mirror, known []*policy.Checkpoint) (*policy.Checkpoint, error) {
	candidates := p.withQuorum(known)
	isMirrorsOwn := func(c *policy.Checkpoint) bool { return c.Size >= m.checkpoint.Size }
	if !slices.ContainsFunc(candidates, isMirrorsOwn) {
		// A keeping witness's copy can end with a checkpoint that never got its quorum. Each epoch holds one that did.
		epoch, err := p.lastEpoch(ctx, m, m.checkpoint.Head, nil)
		if err != nil {
			return nil, err
		}
		inEpoch, _ := p.old.Verify(epoch.Epoch.Checkpoint) // lastEpoch has verified it
		candidates = append(candidates, inEpoch)
	}
	last := slices.MaxFunc(candidates, func(a, b *policy.Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
	if last.Size > m.checkpoint.Size {
		return nil, unsettled("its mirror %s stops early, at %d leaves, and a quorum has cosigned %d. "+
			"Let the mirror catch up, or name another", m.name, m.checkpoint.Size, last.Size)
	}
	err := checkStartsWith(ctx, registry.NewTiles(m), m.checkpoint.Head, last.Head)
	if errors.Is(err, ErrTwoHistories) {
		return nil, fmt.Errorf("%w: the mirror %s does not hold the tree of %d leaves that a quorum has cosigned", err, m.name, last.Size)
	}
	if err == nil && last.Size < m.checkpoint.Size {
		p.warnf("the mirror %s has %d leaves, but a quorum can be shown only for the first %d, so the log %s ends there",
			m.name, m.checkpoint.Size, last.Size, last.Origin)
	}
	return last, err
}

// confirm reports whether a quorum of witnesses has cosigned nothing after last.
func (p *pinner) confirm(ctx context.Context, tiles *registry.Tiles, last *policy.Checkpoint, held []holding) (bool, error) {
	var agreeing, ahead, silent, disputing []*policy.Witness
	var doubts []string
	for _, h := range held {
		switch {
		case h.checkpoint == nil:
			silent = append(silent, h.witness)
			doubts = append(doubts, fmt.Sprintf("%s: %v", h.witness.Name, h.err))
		case h.checkpoint.Size > last.Size:
			ahead = append(ahead, h.witness)
			doubts = append(doubts, fmt.Sprintf("%s holds %d leaves", h.witness.Name, h.checkpoint.Size))
		default:
			err := checkStartsWith(ctx, tiles, last.Head, h.checkpoint.Head)
			switch {
			case err == nil:
				agreeing = append(agreeing, h.witness)
			case errors.Is(err, ErrTwoHistories):
				disputing = append(disputing, h.witness)
				doubts = append(doubts, h.witness.Name+" holds another history")
			default:
				return false, err
			}
		}
	}
	if err := p.judgeDispute(last.Log, disputing); err != nil {
		return false, err
	}
	// Under a safe policy the first implies the second. Under "quorum none" the second fails.
	othersAreQuorum := p.old.IsQuorum(slices.Concat(ahead, silent, disputing))
	if p.old.IsQuorum(agreeing) && !othersAreQuorum {
		if len(ahead) > 0 {
			p.warnf("a larger checkpoint of %s, which never got a quorum, is left out. It is held by %s", last.Origin, namesOf(ahead))
		}
		return true, nil
	}
	details := strings.Join(slices.Insert(doubts, 0, ""), "\n")
	if len(ahead) > 0 && othersAreQuorum && !p.Unconfirmed {
		return false, unsettled("%w%s", remedy.Errorf(remedy.MirrorMayBeShort,
			"it would end at %d leaves, but witnesses hold more, and those may have had a quorum", last.Size), details)
	}
	p.warnf("THE END OF %s IS UNCONFIRMED: no quorum of witnesses says that it stops at %d leaves. If the mirror stops early, "+
		"no audit will demand what came later%s", last.Origin, last.Size, details)
	return false, nil
}
