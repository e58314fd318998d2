package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	// replayWait is how long a request waits for its leaves to be checked. The work goes on without it.
	replayWait   = 4 * time.Second
	pollInterval = 2 * time.Second
	// A save costs time in proportion to the installs, and losing one costs only a replay.
	saveInterval = 10 * time.Minute
)

// A replay checks one log's leaves. Handlers reach it only through requests, closed and the checker's generation.
// Everything else belongs to the goroutine of run.
type replay struct {
	requests chan replayRequest
	closed   chan struct{} // once no request will be taken any more
	// stop returns once the goroutine has ended, if there is one. It is set and called under the witness's lock changing.
	stop func()

	log     *client.Client
	pins    []policy.Head
	checker checker
	savedAt time.Time
	// fault is set once a leaf has convicted the log. Nothing from that leaf on is checked again.
	fault *registry.Fault
	// lastLogged is the text of the last error that was logged, so that a lasting one is logged once.
	lastLogged string

	logger             *slog.Logger
	replayed, cheating prometheus.Gauge
}

// A replayRequest asks for the leaves under a checkpoint to be checked.
type replayRequest struct {
	checkpoint *policy.Checkpoint
	done       chan<- replayOutcome // has room for it, since the handler may have stopped waiting
}

type replayOutcome struct {
	err        error
	generation uint64 // the checker's, at that time
}

// leafSource returns the client with which a log's leaves are fetched.
func (w *Witness) leafSource(log *policy.Log) (*client.Client, error) {
	source, err := client.New(policyOf(log), log, client.Options{HTTP: w.cfg.HTTP})
	if err != nil {
		return nil, fmt.Errorf("a replaying witness fetches leaves, but %w", err)
	}
	return source, nil
}

func (w *Witness) openReplay(l *witnessedLog) (*replay, error) {
	origin := l.log.Origin
	source, err := w.leafSource(l.log)
	if err != nil {
		return nil, err
	}
	r := &replay{
		requests: make(chan replayRequest),
		closed:   make(chan struct{}),
		stop:     func() {},
		log:      source,
		pins:     l.pins,
		savedAt:  time.Now(),
		logger:   w.logger,
		replayed: w.metrics.replayed.WithLabelValues(origin),
		cheating: w.metrics.cheating.WithLabelValues(origin),
	}
	dir := filepath.Join(w.dir, "replay", originHash(origin))
	if l.tilesDir != "" {
		r.checker = &keeper{origin: origin, tilesDir: l.tilesDir, replayDir: dir, source: source, cosigned: l.head, logger: w.logger}
		return r, nil
	}
	plain := &replayer{origin: origin, dir: dir, source: source, logger: w.logger}
	if err := plain.open(); err != nil {
		return nil, err
	}
	r.checker = plain
	r.replayed.Set(float64(plain.size()))
	return r, nil
}

var errStillReplaying = errors.New("the witness is still replaying the log's leaves")

// check returns the checker's generation once every leaf under the checkpoint has passed, or else a refusal.
func (r *replay) check(ctx context.Context, checkpoint *policy.Checkpoint) (generation uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, replayWait)
	defer cancel()
	done := make(chan replayOutcome, 1)
	select {
	case r.requests <- replayRequest{checkpoint, done}:
	case <-r.closed:
		return 0, refusal(http.StatusServiceUnavailable, "unavailable", errClosed)
	case <-ctx.Done():
		return 0, refusal(http.StatusServiceUnavailable, "behind", errStillReplaying)
	}
	var outcome replayOutcome
	select {
	case outcome = <-done:
	case <-ctx.Done():
		return 0, refusal(http.StatusServiceUnavailable, "behind", errStillReplaying)
	}
	if outcome.err == nil {
		return outcome.generation, nil
	}
	reason := cheatingReason(outcome.err)
	if reason != "" {
		return 0, refusal(http.StatusUnprocessableEntity, reason, outcome.err)
	}
	if errors.Is(outcome.err, pins.ErrOtherTree) {
		return 0, refusal(http.StatusUnprocessableEntity, "inconsistent", outcome.err)
	}
	// An honest log's request can be older than a pin that has just been made, so this is worth another try.
	if errors.Is(outcome.err, pins.ErrShort) {
		return 0, refusal(http.StatusServiceUnavailable, "behind", outcome.err)
	}
	cause := fmt.Errorf("the witness could not read and check the leaves up to size %d; "+
		"its operator's log has the cause", checkpoint.Size)
	return 0, refusal(http.StatusServiceUnavailable, "behind", cause)
}

// cheatingReason returns the reason if err proves that the log cheated, and "" otherwise.
func cheatingReason(err error) string {
	if fault, ok := errors.AsType[*registry.Fault](err); ok {
		return fault.Reason
	}
	if _, ok := errors.AsType[*registry.Fork](err); ok {
		return "fork"
	}
	return ""
}

// start runs the replay until ctx ends or stop is called.
func (r *replay) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
}

// run serves requests, and between them follows the log's published checkpoint:
// a log that has its quorum without this witness may stop asking it.
func (r *replay) run(ctx context.Context) {
	published := make(chan *policy.Checkpoint)
	go r.poll(ctx, published)
	for {
		select {
		case req := <-r.requests:
			err := r.advance(ctx, req.checkpoint, false)
			req.done <- replayOutcome{err, r.checker.generation()}
		case checkpoint, ok := <-published:
			if !ok {
				return
			}
			_ = r.advance(ctx, checkpoint, true) // advance has logged the error, and nobody waits for it
		}
	}
}

// saveIfDue comes before new leaves are checked, when those of the last request have had time to be cosigned.
func (r *replay) saveIfDue() {
	if time.Since(r.savedAt) < saveInterval {
		return
	}
	saved, err := r.checker.save()
	if err != nil {
		r.logger.Warn("cannot save the replay's progress", "origin", r.log.Log().Origin, "cause", err)
	}
	if saved || err != nil {
		r.savedAt = time.Now()
	}
}

// poll reads the log's checkpoint again and again, and closes published once ctx ends.
// It has its own goroutine, so that a slow answer delays no cosignature.
func (r *replay) poll(ctx context.Context, published chan<- *policy.Checkpoint) {
	defer close(published)
	for ctx.Err() == nil {
		checkpoint, err := r.log.Checkpoint(ctx)
		if err != nil {
			r.logger.Debug("cannot read the log's checkpoint", "origin", r.log.Log().Origin, "cause", err)
		} else {
			published <- checkpoint
		}
		retry.Sleep(ctx, pollInterval)
	}
}

// advance checks the leaves under the checkpoint that have not been checked yet.
func (r *replay) advance(ctx context.Context, checkpoint *policy.Checkpoint, published bool) error {
	if r.fault != nil && checkpoint.Size > r.fault.Index {
		return r.fault
	}
	r.saveIfDue()
	err := r.checker.advance(ctx, checkpoint.Head, published)
	if err == nil {
		err = r.checker.checkPins(ctx, r.pins, checkpoint.Size)
	}
	r.replayed.Set(float64(r.checker.size()))
	if fault, ok := errors.AsType[*registry.Fault](err); ok {
		r.fault = fault
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.reportFailure(checkpoint, err)
	return err
}

// reportFailure tells the operator why a checkpoint did not pass, unless that is the same as last time.
func (r *replay) reportFailure(checkpoint *policy.Checkpoint, err error) {
	if err.Error() == r.lastLogged {
		return
	}
	r.lastLogged = err.Error()
	if errors.Is(err, pins.ErrOtherTree) {
		r.logger.Error("the log gets no cosignature", "origin", checkpoint.Origin, "cause", err, "checkpoint", string(checkpoint.Note))
		return
	}
	reason := cheatingReason(err)
	if reason == "" {
		r.logger.Warn("cannot replay the log", "origin", checkpoint.Origin, "cause", err)
		return
	}
	r.cheating.Set(1)
	r.logger.Error("the log cheated, and gets no cosignature",
		"origin", checkpoint.Origin, "reason", reason, "cause", err, "checkpoint", string(checkpoint.Note))
}
