// Package cosign has a log's checkpoints cosigned by its witnesses.
//
// It takes the place of Tessera's own witness client, which stops asking once it has
// a quorum, bounds no reply, and can crash on two conflicts at once.
//
// Each checkpoint is a round (round.go). Each witness has a goroutine (remote.go) that
// works on the latest round until it has an answer. [Witnesses.Gather] waits for a
// quorum of answers, and the [Handover] (handover.go) passes them on to Tessera.
//
// A witness is asked no more often than its budget allows (budget.go), and is left
// alone for as long as it asks (refusal.go). Both outlast a change of policy (panel.go).
package cosign

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

const (
	// stragglerGrace is how long a checkpoint with its quorum waits for the other
	// healthy witnesses. Their cosignatures keep a receipt's time under other policies.
	stragglerGrace = 20 * time.Millisecond
	// surveyGrace is the same at start, where one witness may know of a lost checkpoint.
	surveyGrace = 2 * time.Second
	// maxCheckpointSize leaves room for the two lines that make a checkpoint an epoch.
	maxCheckpointSize = anchor.MaxLeafSize - 100
)

// Tree is what cosigning needs of the log's storage. [storage.Tree] describes the methods.
type Tree interface {
	IntegratedSize(ctx context.Context) (uint64, error)
	ProveConsistency(ctx context.Context, oldSize, size uint64) ([]anchor.Hash, error)
	CheckHolds(ctx context.Context, what string, head policy.Head) error
}

// Config is what [New] needs. Only HTTP and Pace may be left out.
type Config struct {
	// Policy lists the witnesses, and this log alone. [Witnesses.SetPolicy] replaces it.
	Policy *policy.Policy
	Tree   Tree
	HTTP   *http.Client
	Logger *slog.Logger
	Pace   Pace
	// StopIfLost is given the failure of each check of a witness's checkpoint against the tree.
	StopIfLost func(error)
	// Publishing is raised when Tessera has all that it needs to publish a checkpoint.
	Publishing wake.Signal
}

// Witnesses are those of a policy that a log can ask. The zero value has none, and never runs.
type Witnesses struct {
	cfg   Config
	panel atomic.Pointer[panel] // of the policy in force
	// gathered has the cosignature lines of the last round that reached its quorum.
	gathered atomic.Pointer[[]gatheredLine]

	mu   sync.Mutex      // is held to replace the panel, and to start or stop it
	life context.Context // that of Run, or nil before it
}

// New returns the policy's witnesses that have a URL, or none if the policy needs no quorum.
func New(cfg Config) (*Witnesses, error) {
	if err := cfg.Pace.check(cfg.Policy.Witnesses); err != nil {
		return nil, err
	}
	first, err := newPanel(cfg)
	if err != nil {
		return nil, err
	}
	ws := &Witnesses{cfg: cfg}
	ws.panel.Store(first)
	return ws, nil
}

// SetPolicy has the witnesses of p asked from now on, unless they can make no quorum. A round under way is given up.
// A budget for a witness that p lacks is no error here, since budgets cannot change while the log runs.
func (ws *Witnesses) SetPolicy(p *policy.Policy) error {
	cfg := ws.cfg
	cfg.Policy = p
	next, err := newPanel(cfg)
	if err != nil {
		return err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	before := ws.panel.Load()
	before.stop()
	next.inherit(before)
	if ws.life != nil {
		next.start(ws.life)
	}
	ws.panel.Store(next)
	close(before.replaced)
	return nil
}

// current returns the panel of the policy in force.
func (ws *Witnesses) current() *panel {
	p := ws.panel.Load()
	if p == nil {
		return &panel{}
	}
	return p
}

// Interval returns the least time between two checkpoints: the one that was
// asked for, or a longer one if the budgets of a quorum call for that.
func (ws *Witnesses) Interval() time.Duration { return ws.current().interval }

// Run keeps every witness current until ctx ends.
func (ws *Witnesses) Run(ctx context.Context) {
	ws.mu.Lock()
	ws.life = ctx
	ws.current().start(ctx)
	ws.mu.Unlock()

	<-ctx.Done()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.life = nil
	ws.current().stop()
}

// ErrNewPolicy ends a round because the policy has changed. It says nothing about the witnesses.
var ErrNewPolicy = errors.New("the policy has changed")

// Gather has a checkpoint cosigned by a quorum, and keeps the lines for the [Handover].
func (ws *Witnesses) Gather(ctx context.Context, head policy.Head, checkpoint []byte) error {
	p := ws.current()
	if !p.surveyed.Load() {
		return ErrNewPolicy
	}
	r := p.beginRound(head, checkpoint)
	if err := r.awaitQuorum(ctx, p.policy, answer.cosigned, stragglerGrace); err != nil {
		return err
	}
	lines, signers := r.linesThatFit(maxCheckpointSize)
	if !p.policy.IsQuorum(signers) {
		return fmt.Errorf("a quorum's cosignatures do not fit in an epoch of %d bytes; require fewer ML-DSA-44 witnesses",
			anchor.MaxLeafSize)
	}
	ws.gathered.Store(&lines)
	if len(lines) == 0 {
		ws.cfg.Publishing.Raise() // Tessera will not ask for a handover
	}
	return nil
}

// Survey offers the witnesses a checkpoint of the stored tree, and returns once a quorum agrees
// with storage. Any quorum that cosigned a lost checkpoint shares a witness with that one, so a
// restored backup cannot pass. After each wait it tells report why there is no quorum yet, or nil.
func (ws *Witnesses) Survey(ctx context.Context, checkpoint []byte, report func(error)) error {
	p := ws.current()
	r, err := p.beginSurvey(checkpoint)
	if err != nil {
		return err
	}
	for {
		err := r.awaitQuorum(ctx, p.policy, answer.agrees, surveyGrace)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, ErrNewPolicy) {
			return err
		}
		report(err)
		if err == nil {
			p.surveyed.Store(true)
			return nil
		}
		if !p.policy.IsQuorum(r.notDisputing()) {
			return storage.LostHistory("too many witnesses hold another tree than storage's to leave a quorum (%v)", err)
		}
	}
}

// Surveyed reports whether a quorum of the policy in force has agreed with storage. Until then, Gather asks nobody.
func (ws *Witnesses) Surveyed() bool { return ws.current().surveyed.Load() }

// SurveyAgain is Survey for a running log that has a new policy. That shows which of the witnesses keep the leaves,
// before any of them sees a new checkpoint. It waits only once, and a dispute without proof is just a lack of quorum.
func (ws *Witnesses) SurveyAgain(ctx context.Context, checkpoint []byte) error {
	p := ws.current()
	r, err := p.beginSurvey(checkpoint)
	if err != nil {
		return err
	}
	err = r.awaitQuorum(ctx, p.policy, answer.agrees, stragglerGrace)
	p.surveyed.Store(err == nil)
	return err
}

// WithoutCosignatures leaves the log's own lines, so that a witness's new line is its only one.
func WithoutCosignatures(checkpoint []byte, log *policy.Log) ([]byte, error) {
	n, err := note.Open(checkpoint, note.VerifierList(log.Keys...))
	if err != nil {
		return nil, err
	}
	n.UnverifiedSigs = nil
	return note.Sign(n)
}

// Observe learns where the witnesses stand from another front end's checkpoint of size leaves.
func (ws *Witnesses) Observe(size uint64, cosignatures []policy.Cosignature) {
	for _, cosignature := range cosignatures {
		w := ws.current().remoteOf(cosignature.Witness)
		if w != nil && w.cosigned.Load() <= size {
			w.cosigned.Store(size)
			w.lastSeen.Store(min(time.Now().Unix(), cosignature.Time.Unix()))
		}
	}
}

// Asked returns the witnesses that are sent checkpoints.
func (ws *Witnesses) Asked() []*policy.Witness { return ws.current().asked() }

// A Status is where one witness stands, for metrics and the log's page.
type Status struct {
	Asked    bool      // it is sent checkpoints; if not, the rest is zero
	Failing  bool      // the last request to it failed
	Cosigned uint64    // the size that it last cosigned
	LastSeen time.Time // when it did, or zero
	Answered time.Time // when it last cosigned for this front end or said that it holds a later checkpoint, or zero
	Rationed bool      // its budget has it asked less often than a checkpoint waits, so it cannot stand in for another
}

// Status returns the status of one of the policy's witnesses.
func (ws *Witnesses) Status(witness *policy.Witness) Status {
	p := ws.current()
	w := p.remoteOf(witness)
	if w == nil {
		return Status{}
	}
	status := Status{Asked: true, Failing: w.failing.Load(), Cosigned: w.cosigned.Load()}
	status.Rationed = w.budget.spacing > quorumTimeout+p.interval
	seen := w.lastSeen.Load()
	if seen > 0 {
		status.LastSeen = time.Unix(seen, 0).UTC()
	}
	answered := w.answered.Load()
	if answered > 0 {
		status.Answered = time.Unix(answered, 0).UTC()
	}
	return status
}
