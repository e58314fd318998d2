package cosign

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

const (
	// quorumTimeout is how long a checkpoint waits for its quorum before clients are told that there is none.
	quorumTimeout = 5 * time.Second
	// maxMissed is how many rounds in a row wait in vain for a slow witness, before the next ones go on without it.
	maxMissed = 3
)

var (
	// errOvertaken is a witness that holds a later tree, which storage has too.
	errOvertaken = errors.New("it has cosigned a later checkpoint")
	// errDisputed is a witness's unproven claim to hold a tree that storage lacks.
	errDisputed = errors.New("it claims to hold another tree")
)

// An answer is a witness's cosignature line, or why there is none so far.
type answer struct {
	line []byte
	err  error
}

func (a answer) cosigned() bool { return a.err == nil }

// agrees reports whether the witness works, and holds a tree that storage has.
func (a answer) agrees() bool { return a.err == nil || errors.Is(a.err, errOvertaken) }

// A round is one checkpoint on its way to the witnesses.
type round struct {
	head       policy.Head
	checkpoint []byte // signed by the log alone
	asked      []*remote
	answered   wake.Signal
	replaced   <-chan struct{} // closed when the policy changes
	timeout    time.Duration   // of each wait for a quorum

	mu      sync.Mutex
	answers map[*policy.Witness]answer // the latest from each, since one that fails is asked again
	// graceEnds is when an answer begins to be late. It is zero until there is a quorum.
	graceEnds time.Time
}

// beginRound has the witnesses abandon any earlier round for a new one.
func (p *panel) beginRound(head policy.Head, checkpoint []byte) *round {
	r := &round{
		head: head, checkpoint: checkpoint, asked: p.remotes, replaced: p.replaced,
		timeout:  quorumTimeout + p.interval, // a quorum's budgets allow a request within one interval
		answered: wake.NewSignal(), answers: map[*policy.Witness]answer{},
	}
	for _, w := range p.remotes {
		w.round.Store(r)
		w.work.Raise()
	}
	return r
}

func (r *round) record(w *remote, a answer) {
	r.mu.Lock()
	r.answers[w.Witness] = a
	inTime := r.graceEnds.IsZero() || time.Now().Before(r.graceEnds)
	if inTime && a.cosigned() {
		w.missed.Store(0)
	}
	r.mu.Unlock()
	r.answered.Raise()
}

// awaitQuorum waits until the answers that count make a quorum, and then up to grace
// for the witnesses that can be expected to answer in that time.
func (r *round) awaitQuorum(ctx context.Context, p *policy.Policy, counts func(answer) bool, grace time.Duration) error {
	deadline := time.After(r.timeout)
	hasQuorum := false
	for {
		if !hasQuorum && p.IsQuorum(r.answeredSo(counts)) {
			hasQuorum = true
			deadline = time.After(grace)
			r.beginGrace(grace)
		}
		if hasQuorum && len(r.expected()) == 0 {
			return nil
		}
		select {
		case <-r.answered:
		case <-r.replaced:
			return ErrNewPolicy
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			if !hasQuorum {
				return r.explain(counts)
			}
			for _, w := range r.expected() {
				w.missed.Add(1)
			}
			return nil
		}
	}
}

// answeredSo returns the witnesses whose answers count.
func (r *round) answeredSo(counts func(answer) bool) []*policy.Witness {
	r.mu.Lock()
	defer r.mu.Unlock()
	var witnesses []*policy.Witness
	for w, a := range r.answers {
		if counts(a) {
			witnesses = append(witnesses, w)
		}
	}
	return witnesses
}

func (r *round) beginGrace(grace time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.graceEnds = time.Now().Add(grace)
}

// expected returns the witnesses that have yet to answer, and are worth waiting for: those
// that are not failing, are not always late, and are not held back by their budgets.
func (r *round) expected() []*remote {
	r.mu.Lock()
	defer r.mu.Unlock()
	var expected []*remote
	for _, w := range r.asked {
		_, answered := r.answers[w.Witness]
		if !answered && !w.failing.Load() && w.missed.Load() < maxMissed && !w.rationed.Load() {
			expected = append(expected, w)
		}
	}
	return expected
}

// explain names each witness whose answer does not count, with the reason.
func (r *round) explain(counts func(answer) bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var causes []string
	for _, w := range r.asked {
		a, answered := r.answers[w.Witness]
		switch {
		case !answered:
			causes = append(causes, w.Name+": "+w.whySilent())
		case !counts(a):
			causes = append(causes, fmt.Sprintf("%s: %v", w.Name, a.err))
		}
	}
	return errors.New(strings.Join(causes, "; "))
}

// notDisputing returns the witnesses that have not claimed to hold another tree, the silent ones included.
func (r *round) notDisputing() []*policy.Witness {
	r.mu.Lock()
	defer r.mu.Unlock()
	var witnesses []*policy.Witness
	for _, w := range r.asked {
		if !errors.Is(r.answers[w.Witness].err, errDisputed) {
			witnesses = append(witnesses, w.Witness)
		}
	}
	return witnesses
}

// linesThatFit takes cosignatures in the policy's order, and skips any that would make the checkpoint too large.
func (r *round) linesThatFit(maxSize int) (lines []gatheredLine, signers []*policy.Witness) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := len(r.checkpoint)
	for _, w := range r.asked {
		a, answered := r.answers[w.Witness]
		if !answered || !a.cosigned() || size+len(a.line) > maxSize {
			continue
		}
		lines = append(lines, gatheredLine{w.Key, a.line})
		signers = append(signers, w.Witness)
		size += len(a.line)
	}
	return lines, signers
}
