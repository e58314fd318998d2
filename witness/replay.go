package witness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	// replayWait is how long a request waits for its leaves to be checked. The work goes on without it.
	replayWait   = 4 * time.Second
	pollInterval = 2 * time.Second
	// A save costs time in proportion to the installs, and losing one costs only a replay.
	saveInterval = 10 * time.Minute
)

// A replay checks one log's leaves. Handlers reach it only through requests.
// Everything else belongs to the goroutine of run.
type replay struct {
	requests chan replayRequest

	dir       string
	log       *client.Client
	replayer  *registry.Replayer
	savedSize uint64 // the replayer's size at its last save
	// fault is set once a leaf has convicted the log. The replayer stays just before that leaf.
	fault *registry.Fault
	// lastLogged is the text of the last error that was logged, so that a lasting one is logged once.
	lastLogged string

	logger             *slog.Logger
	replayed, cheating prometheus.Gauge
}

// A replayRequest asks for the leaves under a checkpoint to be checked.
type replayRequest struct {
	checkpoint *policy.Checkpoint
	done       chan<- error // has room for the outcome, since the handler may have stopped waiting
}

func openReplay(dir string, log *client.Client, logger *slog.Logger, m *metrics) (*replay, error) {
	origin := log.Log().Origin
	replayer, err := registry.OpenReplayer(dir, origin, logger)
	if err != nil {
		return nil, err
	}
	r := &replay{
		requests:  make(chan replayRequest),
		dir:       dir,
		log:       log,
		replayer:  replayer,
		savedSize: replayer.Size(),
		logger:    logger,
		replayed:  m.replayed.WithLabelValues(origin),
		cheating:  m.cheating.WithLabelValues(origin),
	}
	r.replayed.Set(float64(r.savedSize))
	return r, nil
}

var errStillReplaying = errors.New("the witness is still replaying the log's leaves")

// check returns nil once every leaf under the checkpoint has passed, or else a refusal.
func (r *replay) check(ctx context.Context, checkpoint *policy.Checkpoint) error {
	ctx, cancel := context.WithTimeout(ctx, replayWait)
	defer cancel()
	done := make(chan error, 1)
	select {
	case r.requests <- replayRequest{checkpoint, done}:
	case <-ctx.Done():
		return refusal(http.StatusServiceUnavailable, "behind", errStillReplaying)
	}
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return refusal(http.StatusServiceUnavailable, "behind", errStillReplaying)
	}
	if err == nil {
		return nil
	}
	reason := cheatingReason(err)
	if reason != "" {
		return refusal(http.StatusUnprocessableEntity, reason, err)
	}
	cause := fmt.Errorf("the witness could not read and check the leaves up to size %d; "+
		"its operator's log has the cause", checkpoint.Size)
	return refusal(http.StatusServiceUnavailable, "behind", cause)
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

// run serves requests, and between them follows the log's published checkpoint:
// a log that has its quorum without this witness may stop asking it.
func (r *replay) run(ctx context.Context) {
	published := make(chan *policy.Checkpoint)
	go r.poll(ctx, published)
	save := time.NewTicker(saveInterval)
	defer save.Stop()
	for {
		select {
		case req := <-r.requests:
			req.done <- r.advance(ctx, req.checkpoint)
		case checkpoint, ok := <-published:
			if !ok {
				return
			}
			_ = r.advance(ctx, checkpoint) // advance has logged the error, and nobody waits for it
		case <-save.C:
			if err := r.save(); err != nil {
				r.logger.Warn("cannot save the replay's progress", "origin", r.log.Log().Origin, "cause", err)
			}
		}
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
func (r *replay) advance(ctx context.Context, checkpoint *policy.Checkpoint) error {
	if r.fault != nil && checkpoint.Size > r.fault.Index {
		return r.fault
	}
	err := r.replayer.Advance(ctx, r.log, checkpoint.Head, nil)
	r.replayed.Set(float64(r.replayer.Size()))
	if fault, ok := errors.AsType[*registry.Fault](err); ok {
		r.fault = fault
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.reportFailure(checkpoint, err)
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		r.reopen(checkpoint.Origin)
	}
	return err
}

// reportFailure tells the operator why a checkpoint did not pass, unless that is the same as last time.
func (r *replay) reportFailure(checkpoint *policy.Checkpoint, err error) {
	if err.Error() == r.lastLogged {
		return
	}
	r.lastLogged = err.Error()
	reason := cheatingReason(err)
	if reason == "" {
		r.logger.Warn("cannot replay the log", "origin", checkpoint.Origin, "cause", err)
		return
	}
	r.cheating.Set(1)
	r.logger.Error("the log cheated, and gets no cosignature",
		"origin", checkpoint.Origin, "reason", reason, "cause", err, "checkpoint", string(checkpoint.Note))
}

// reopen goes back to the last save, as a replayer must after a failure of its own
// files. If that fails too, the old replayer stays, and its next failure leads here again.
func (r *replay) reopen(origin string) {
	fresh, err := registry.OpenReplayer(r.dir, origin, r.logger)
	if err != nil {
		return
	}
	_ = r.replayer.Close()
	r.replayer = fresh
	r.savedSize = fresh.Size()
}

func (r *replay) save() error {
	if r.replayer.Size() == r.savedSize {
		return nil
	}
	if err := r.replayer.Save(); err != nil {
		return err
	}
	r.savedSize = r.replayer.Size()
	return nil
}

func (r *replay) close() error { return errors.Join(r.save(), r.replayer.Close()) }
