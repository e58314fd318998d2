package policyfile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// answerTimeout is short, since witnesses that are being replaced are often gone.
const answerTimeout = 10 * time.Second

// A holding is the latest checkpoint that a witness has cosigned for a log, or why that is not known.
type holding struct {
	witness    *policy.Witness
	checkpoint *policy.Checkpoint
	err        error
}

// askWitnesses asks every witness of the old policy at once.
func (p *pinner) askWitnesses(ctx context.Context, log *policy.Log) []holding {
	return p.askEach(ctx, log, p.old.Witnesses, p.cosignedBy)
}

// A question asks a witness for its latest checkpoint of a log.
type question func(context.Context, *policy.Log, *policy.Witness) (*policy.Checkpoint, error)

func (p *pinner) askEach(ctx context.Context, log *policy.Log, witnesses []*policy.Witness, ask question) []holding {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	held := make([]holding, len(witnesses))
	var wg sync.WaitGroup
	for i, w := range witnesses {
		wg.Go(func() {
			checkpoint, err := ask(ctx, log, w)
			held[i] = holding{witness: w, checkpoint: checkpoint, err: err}
		})
	}
	wg.Wait()
	return held
}

// heldBy returns a checkpoint that the log has signed, whoever cosigned it.
func (p *pinner) heldBy(ctx context.Context, log *policy.Log, w *policy.Witness) (*policy.Checkpoint, error) {
	c, err := p.clientAt(p.old, log.Origin, w.URL)
	if err != nil {
		return nil, fmt.Errorf("the policy gives no http(s) URL for %s", w.Name)
	}
	return c.WitnessCheckpoint(ctx, w)
}

// cosignedBy is heldBy for a witness of the old policy, whose word counts.
func (p *pinner) cosignedBy(ctx context.Context, log *policy.Log, w *policy.Witness) (*policy.Checkpoint, error) {
	checkpoint, err := p.heldBy(ctx, log, w)
	if err != nil {
		return nil, err
	}
	// Without its cosignature, the answer could be anybody's.
	if !slices.ContainsFunc(checkpoint.Cosignatures, func(s policy.Cosignature) bool { return s.Witness == w }) {
		return nil, fmt.Errorf("%s sent a checkpoint without its own cosignature", w.Name)
	}
	return checkpoint, nil
}

// judgeDispute takes the witnesses that hold another history of a log. Fewer than a quorum do not stop
// the change: a log that was restored without a witness forks from what only that one saw.
func (p *pinner) judgeDispute(log *policy.Log, disputing []*policy.Witness) error {
	if len(disputing) == 0 {
		return nil
	}
	if p.old.IsQuorum(disputing) {
		return fmt.Errorf("%w: a quorum of its witnesses (%s) holds another tree", ErrTwoHistories, namesOf(disputing))
	}
	p.warnf("the log %s has signed another history too, which these witnesses hold: %s. They are no quorum; ask its operator why",
		log.Origin, namesOf(disputing))
	return nil
}

func namesOf(witnesses []*policy.Witness) string {
	var names []string
	for _, w := range witnesses {
		names = append(names, w.Name)
	}
	return strings.Join(names, ", ")
}

// withQuorum returns those of the checkpoints that have the old policy's quorum. A witness holds only its
// own cosignature, so it also joins the signatures of checkpoints with the same text. Those come last.
func (p *pinner) withQuorum(checkpoints []*policy.Checkpoint) []*policy.Checkpoint {
	var notes [][]byte
	joined := map[string]*note.Note{}
	for _, c := range checkpoints {
		notes = append(notes, c.Note)
		keys := slices.Clone(c.Log.Keys)
		for _, s := range c.Cosignatures {
			keys = append(keys, s.Witness.Key)
		}
		signed, err := note.Open(c.Note, note.VerifierList(keys...))
		if err != nil {
			continue
		}
		if joined[signed.Text] == nil {
			joined[signed.Text] = &note.Note{Text: signed.Text}
		}
		all := joined[signed.Text]
		for _, sig := range signed.Sigs {
			if !slices.ContainsFunc(all.Sigs, func(s note.Signature) bool { return s.Name == sig.Name && s.Hash == sig.Hash }) {
				all.Sigs = append(all.Sigs, sig)
			}
		}
	}
	for _, all := range joined {
		text, _ := note.Sign(all) // if that fails, nothing verifies below
		notes = append(notes, text)
	}
	var verified []*policy.Checkpoint
	for _, text := range notes {
		c, err := p.old.Verify(text)
		if err == nil {
			verified = append(verified, c)
		}
	}
	return verified
}
