// Package witness is a C2SP tlog-witness. For each log of a policy it keeps the
// latest checkpoint that it cosigned, and cosigns only those that extend it.
//
// A replaying witness also fetches the leaves, and cosigns only checkpoints
// whose statements and epochs it has checked.
//
// [Init] makes a witness's folder once, and [Open] serves from it (witness.go). A
// request to cosign is parsed in request.go and answered in cosign.go, which asks
// replay.go first if the witness replays. state.go has the folder as a whole, and
// logstate.go the file in which the checkpoint of one log is kept.
package witness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
)

// Config is what a witness needs beside its folder.
type Config struct {
	// Signer makes C2SP cosignatures.
	Signer note.Signer
	// Policy names the logs to cosign for. Its witnesses and quorum are not used.
	Policy *policy.Policy
	// Replay makes the witness check every leaf. Each log then needs a URL.
	Replay bool
	// HTTP fetches leaves for Replay. It, Logger and Metrics may be nil.
	HTTP    *http.Client
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Witness is an [http.Handler] for both the submission and the monitoring prefix.
type Witness struct {
	signer  note.Signer
	policy  *policy.Policy
	logs    map[string]*witnessedLog // by originHash; fixed after Open
	routes  *http.ServeMux
	logger  *slog.Logger
	metrics *metrics
	unlock  func() // releases the folder
}

// A witnessedLog is one log that the witness cosigns for.
type witnessedLog struct {
	path   string  // of the file that stores latest
	replay *replay // nil unless the witness replays

	// mu guards the rest. It makes checking the old size and storing the new one a single step.
	mu       sync.Mutex
	latest   logState
	writeErr error // nil if the last write to path succeeded
	closed   bool  // the witness has given up its folder, so nothing may be written
}

// Open loads the state that [Init] made in dir, and locks it. It fails if any
// of that state is missing or damaged: a witness that forgets can cosign a fork.
func Open(dir string, cfg Config) (*Witness, error) {
	if cfg.Signer == nil || cfg.Policy == nil || len(cfg.Policy.Logs) == 0 {
		return nil, errors.New("a witness needs a signer, and a policy with at least one log line")
	}
	// Make sure that this is a witness's folder first, since the lock would leave a file in a wrong one.
	if _, err := readLogList(dir); err != nil {
		return nil, err
	}
	w := &Witness{
		signer: cfg.Signer,
		// The policy's witnesses are left out, so that no other cosignature can fail a request or cost time.
		policy:  &policy.Policy{Logs: cfg.Policy.Logs},
		logs:    map[string]*witnessedLog{},
		routes:  http.NewServeMux(),
		logger:  cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		metrics: newMetrics(cfg.Metrics),
	}
	unlock, err := durable.TryLock(filepath.Join(dir, "lock"))
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w; stop the witness that runs on this folder first", err)
	}
	if err != nil {
		return nil, err
	}
	w.unlock = unlock
	if err := w.openLogs(dir, cfg); err != nil {
		_ = w.Close()
		return nil, err
	}
	w.routes.HandleFunc("POST /add-checkpoint", w.serveAddCheckpoint)
	w.routes.HandleFunc("GET /{hash}/checkpoint", w.serveCheckpoint)
	return w, nil
}

// openLogs fills w.logs with the policy's logs.
func (w *Witness) openLogs(dir string, cfg Config) error {
	states, err := loadState(dir, cfg.Policy.Logs)
	if err != nil {
		return err
	}
	for _, log := range cfg.Policy.Logs {
		hash := originHash(log.Origin)
		l := &witnessedLog{path: logStatePath(dir, log.Origin), latest: states[log.Origin]}
		w.logs[hash] = l
		w.metrics.size.WithLabelValues(log.Origin).Set(float64(l.latest.Size))
		if !cfg.Replay {
			continue
		}
		source, err := client.New(w.policy, log, client.Options{HTTP: cfg.HTTP})
		if err != nil {
			return fmt.Errorf("a replaying witness fetches leaves, but %w", err)
		}
		l.replay, err = openReplay(filepath.Join(dir, "replay", hash), source, w.logger, w.metrics)
		if err != nil {
			return err
		}
	}
	return nil
}

// ServeHTTP answers POST /add-checkpoint and GET /{origin hash}/checkpoint.
func (w *Witness) ServeHTTP(rw http.ResponseWriter, r *http.Request) { w.routes.ServeHTTP(rw, r) }

// Run does the background work, such as replaying, and returns nil once ctx ends.
func (w *Witness) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, l := range w.logs {
		if l.replay != nil {
			wg.Go(func() { l.replay.run(ctx) })
		}
	}
	for retry.Sleep(ctx, time.Second) {
		w.retryWrites()
	}
	wg.Wait()
	return nil
}

// retryWrites finds out that the disk works again. Requests cannot be relied
// on for that, since a load balancer sends none to a witness that is not ready.
func (w *Witness) retryWrites() {
	for _, l := range w.logs {
		l.mu.Lock()
		if l.writeErr != nil && !l.closed {
			l.writeErr = writeInPlace(l.path, l.latest.encode(), true)
		}
		l.mu.Unlock()
	}
}

// Ready returns an error while the witness cannot store its state. A log that
// misbehaves does not make it unready, since it serves the others.
func (w *Witness) Ready() error {
	for _, l := range w.logs {
		l.mu.Lock()
		err := l.writeErr
		l.mu.Unlock()
		if err != nil {
			return errUnstored
		}
	}
	return nil
}

// Close releases the folder. Call it after Run has returned.
func (w *Witness) Close() error {
	var errs []error
	for _, l := range w.logs {
		l.mu.Lock()
		if !l.closed && l.replay != nil {
			errs = append(errs, l.replay.close())
		}
		l.closed = true
		l.mu.Unlock()
	}
	w.unlock()
	return errors.Join(errs...)
}
