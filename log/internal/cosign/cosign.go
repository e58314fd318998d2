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
// alone for as long as it asks (refusal.go).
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
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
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
	// Policy lists the witnesses, and this log alone.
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

// Witnesses are those of a policy that a log can ask.
type Witnesses struct {
	cfg      Config
	remotes  []*remote // in the policy's order
	interval time.Duration
	// gathered has the cosignature lines of the last round that reached its quorum.
	gathered atomic.Pointer[map[*policy.Witness][]byte]
}

// New returns the policy's witnesses that have a URL, or none if the policy needs no quorum.
func New(cfg Config) (*Witnesses, error) {
	logClient, err := client.New(cfg.Policy, cfg.Policy.Logs[0], client.Options{HTTP: cfg.HTTP})
	if err != nil {
		return nil, err
	}
	if err := cfg.Pace.check(cfg.Policy.Witnesses); err != nil {
		return nil, err
	}
	cfg.HTTP = httpclient.WithoutRedirects(cfg.HTTP)
	ws := &Witnesses{cfg: cfg, interval: cfg.Pace.Interval}
	if cfg.Policy.IsQuorum(nil) {
		return ws, nil
	}
	for _, w := range cfg.Policy.Witnesses {
		if w.URL != "" {
			allowed := newBudget(cfg.Pace.budgetOf(w))
			ws.remotes = append(ws.remotes, &remote{Witness: w, cfg: cfg, client: logClient, budget: allowed, work: wake.NewSignal()})
		}
	}
	if !cfg.Policy.IsQuorum(ws.Asked()) {
		return nil, errors.New("the policy's witnesses with a URL are not a quorum; add each witness's URL to its line, after the key")
	}
	least, err := cfg.Pace.leastInterval(cfg.Policy, ws.Asked())
	if err != nil {
		return nil, err
	}
	if 0 < ws.interval && ws.interval < least {
		cfg.Logger.Warn("the quorum's budgets do not allow so short a checkpoint interval; using the shortest that they do",
			"given", ws.interval, "interval", least)
	}
	ws.interval = max(ws.interval, least)
	return ws, nil
}

// Interval returns the least time between two checkpoints: the one that was
// asked for, or a longer one if the budgets of a quorum call for that.
func (ws *Witnesses) Interval() time.Duration { return ws.interval }

// Run keeps every witness current until ctx ends.
func (ws *Witnesses) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, w := range ws.remotes {
		running.Go(func() { w.run(ctx) })
	}
	running.Wait()
}

// Gather has a checkpoint cosigned by a quorum, and keeps the lines for the [Handover].
func (ws *Witnesses) Gather(ctx context.Context, head policy.Head, checkpoint []byte) error {
	r := ws.beginRound(head, checkpoint)
	if err := r.awaitQuorum(ctx, ws.cfg.Policy, answer.cosigned, stragglerGrace); err != nil {
		return err
	}
	lines, signers := r.linesThatFit(maxCheckpointSize)
	if !ws.cfg.Policy.IsQuorum(signers) {
		return fmt.Errorf("a quorum's cosignatures do not fit in an epoch of %d bytes; require fewer ML-DSA-44 witnesses",
			anchor.MaxLeafSize)
	}
	ws.gathered.Store(&lines)
	if len(ws.remotes) == 0 {
		ws.cfg.Publishing.Raise() // Tessera will not ask for a handover
	}
	return nil
}

// Survey offers the witnesses a checkpoint of the stored tree, and returns once a quorum agrees
// with storage. Any quorum that cosigned a lost checkpoint shares a witness with that one, so a
// restored backup cannot pass. After each wait it tells report why there is no quorum yet, or nil.
func (ws *Witnesses) Survey(ctx context.Context, checkpoint []byte, report func(error)) error {
	checkpoint, err := WithoutCosignatures(checkpoint, ws.cfg.Policy.Logs[0])
	if err != nil {
		return err
	}
	head, err := policy.ParseHead(checkpoint)
	if err != nil {
		return err
	}
	r := ws.beginRound(head, checkpoint)
	for {
		err := r.awaitQuorum(ctx, ws.cfg.Policy, answer.agrees, surveyGrace)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(err)
		if err == nil {
			return nil
		}
		if !ws.cfg.Policy.IsQuorum(r.notDisputing()) {
			return storage.LostHistory("too many witnesses hold another tree than storage's to leave a quorum (%v)", err)
		}
	}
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
		w := ws.remoteOf(cosignature.Witness)
		if w != nil && w.cosigned.Load() <= size {
			w.cosigned.Store(size)
			w.lastSeen.Store(min(time.Now().Unix(), cosignature.Time.Unix()))
		}
	}
}

// Asked returns the witnesses that are sent checkpoints.
func (ws *Witnesses) Asked() []*policy.Witness {
	var asked []*policy.Witness
	for _, w := range ws.remotes {
		asked = append(asked, w.Witness)
	}
	return asked
}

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
	w := ws.remoteOf(witness)
	if w == nil {
		return Status{}
	}
	status := Status{Asked: true, Failing: w.failing.Load(), Cosigned: w.cosigned.Load()}
	status.Rationed = w.budget.spacing > quorumTimeout+ws.interval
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

func (ws *Witnesses) remoteOf(witness *policy.Witness) *remote {
	for _, w := range ws.remotes {
		if w.Witness == witness {
			return w
		}
	}
	return nil
}
