// Package witness is a C2SP tlog-witness. For each log of a policy it keeps the
// latest checkpoint that it cosigned, and cosigns only those that extend it.
//
// A replaying witness also fetches the leaves, and cosigns only checkpoints
// whose statements and epochs it has checked.
//
// A keeping witness also stores those leaves before it cosigns, and serves them.
//
// [Init] makes a witness's folder once, and [Open] serves from it (witness.go). A
// request to cosign is parsed in request.go and answered in cosign.go, which asks
// replay.go first if the witness replays. That leaves the work to checker.go or, to
// keep the leaves, to keep.go, and tiles.go serves those. lists.go adds logs from the
// public witness network's lists, and policy.go those of a policy. state.go has the folder as a whole, witnessedlog.go
// what is known of one log, and logstate.go the file in which its checkpoint is kept.
package witness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
	"github.com/anchorlog/anchorlog/internal/retry"
)

// Config is what a witness needs beside its folder.
type Config struct {
	// Signer makes C2SP cosignatures.
	Signer note.Signer
	// Policy names the logs to cosign for. Its witnesses and quorum are not used. Of a history, today's
	// logs count, and a replaying witness holds them to their pins. It may be nil if there are LogLists.
	Policy *policy.Policy
	// Replay makes the witness check every leaf. Each log then needs a URL.
	Replay bool
	// Keep makes a replaying witness store the leaves before it cosigns, and serve them as tiles.
	Keep bool
	// LogLists, unless nil, name further logs to cosign for.
	LogLists *LogLists
	// HTTP fetches leaves and lists. It, Logger and Metrics may be nil.
	HTTP    *http.Client
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Witness is an [http.Handler] for both the submission and the monitoring prefix.
type Witness struct {
	dir       string
	cfg       Config
	routes    *http.ServeMux
	logger    *slog.Logger
	metrics   *metrics
	tileReads chan struct{} // holds a value for each tile that is being served
	unlock    func()        // releases the folder

	// changing is held while logs are added or removed. It guards the next three, and comes before any other lock.
	changing sync.Mutex
	known    []knownLog      // as the folder has them
	life     context.Context // that of Run, while that runs
	closed   bool

	mu      sync.RWMutex             // guards the two maps; no log's lock is taken while it is held
	logs    map[string]*witnessedLog // by originHash
	failing map[*witnessedLog]bool   // the logs whose last write failed
}

// Open loads the state that [Init] made in dir, and locks it. It fails if any
// of that state is missing or damaged: a witness that forgets can cosign a fork.
func Open(dir string, cfg Config) (*Witness, error) {
	cfg.Policy = cmp.Or(cfg.Policy, &policy.Policy{})
	cfg.LogLists = cmp.Or(cfg.LogLists, &LogLists{})
	if cfg.Signer == nil || len(cfg.Policy.Today().Logs)+len(cfg.LogLists.Sources) == 0 {
		return nil, errors.New("a witness needs a signer, and a policy with at least one log line or a list of logs")
	}
	if cfg.Keep && !cfg.Replay {
		return nil, errors.New("only a replaying witness can keep leaves")
	}
	if err := checkLists(cfg.LogLists.Sources); err != nil {
		return nil, err
	}
	// Make sure that this is a witness's folder first, since the lock would leave a file in a wrong one.
	if _, err := readLogList(dir); err != nil {
		return nil, err
	}
	w := &Witness{
		dir:       dir,
		cfg:       cfg,
		logs:      map[string]*witnessedLog{},
		failing:   map[*witnessedLog]bool{},
		tileReads: make(chan struct{}, maxTileReads),
		routes:    http.NewServeMux(),
		logger:    cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		metrics:   newMetrics(cfg.Metrics),
	}
	unlock, err := durable.TryLock(filepath.Join(dir, "lock"))
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w; stop the witness that runs on this folder first", err)
	}
	if err != nil {
		return nil, err
	}
	w.unlock = unlock
	if err := w.openLogs(); err != nil {
		_ = w.Close()
		return nil, err
	}
	w.routes.HandleFunc("POST /add-checkpoint", w.serveAddCheckpoint)
	w.routes.HandleFunc("GET /{hash}/checkpoint", w.serveCheckpoint)
	w.routes.HandleFunc("GET /{hash}/tile/{level}/{index...}", w.serveTile)
	return w, nil
}

// openLogs loads the policy's logs and those that came from lists. It also checks the logs that have left the policy.
func (w *Witness) openLogs() (err error) {
	w.known, err = adoptPolicy(w.dir, w.cfg.Policy.Today().Logs)
	if err != nil {
		return err
	}
	for _, known := range w.known {
		log := w.cfg.Policy.Today().Log(known.origin)
		switch {
		case log != nil:
			err = w.openPolicyLog(log, pins.Of(w.cfg.Policy, log.Origin))
		case known.listedKey != "":
			err = w.openListedLog(known)
		default:
			_, err = loadLogState(logStatePath(w.dir, known.origin), known.origin)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Witness) openListedLog(known knownLog) error {
	l, err := newListedLog(w.dir, known)
	if err != nil {
		return err
	}
	if err := l.load(); err != nil {
		return err
	}
	w.serve(l)
	return nil
}

// serve begins to answer for a log whose state is loaded.
func (w *Witness) serve(l *witnessedLog) {
	if !l.listed {
		w.metrics.size.WithLabelValues(l.log.Origin).Set(float64(l.latest.Size))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logs[originHash(l.log.Origin)] = l
	w.metrics.logs.Set(float64(len(w.logs)))
}

// log returns the log with this origin hash, or nil.
func (w *Witness) log(hash string) *witnessedLog {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.logs[hash]
}

// allLogs returns the logs that are served.
func (w *Witness) allLogs() []*witnessedLog {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return slices.Collect(maps.Values(w.logs))
}

// ServeHTTP answers POST /add-checkpoint, GET /{origin hash}/checkpoint and GET /{origin hash}/tile/….
func (w *Witness) ServeHTTP(rw http.ResponseWriter, r *http.Request) { w.routes.ServeHTTP(rw, r) }

// Run does the background work, such as replaying, and returns nil once ctx ends.
func (w *Witness) Run(ctx context.Context) error {
	w.startReplays(ctx)
	defer w.stopReplays()
	var wg sync.WaitGroup
	wg.Go(func() { w.followLists(ctx) })
	for retry.Sleep(ctx, time.Second) {
		w.retryWrites()
	}
	wg.Wait()
	return nil
}

func (w *Witness) startReplays(ctx context.Context) {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.life = ctx
	for _, l := range w.allLogs() {
		if l.replay != nil {
			l.replay.start(ctx)
		}
	}
}

func (w *Witness) stopReplays() {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.life = nil
	for _, l := range w.allLogs() {
		if l.replay != nil {
			l.replay.stop()
		}
	}
}

// write stores a log's state, and notes for Ready whether that worked. The caller holds l.mu.
func (w *Witness) write(l *witnessedLog, next logState) error {
	wasFailing := l.writeErr != nil
	err := l.write(next)
	if wasFailing == (err != nil) {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		delete(w.failing, l)
		return nil
	}
	w.logger.Error("cannot store the state, so nothing is cosigned", "origin", next.Origin, "cause", err)
	w.failing[l] = true
	return err
}

// retryWrites finds out that the disk works again. Requests cannot be relied
// on for that, since a load balancer sends none to a witness that is not ready.
func (w *Witness) retryWrites() {
	w.mu.RLock()
	failing := slices.Collect(maps.Keys(w.failing))
	w.mu.RUnlock()
	for _, l := range failing {
		l.mu.Lock()
		if l.writeErr != nil && !l.closed {
			_ = w.write(l, l.latest)
		}
		l.mu.Unlock()
	}
}

// Ready returns an error while the witness cannot store its state. A log that
// misbehaves does not make it unready, since it serves the others.
func (w *Witness) Ready() error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if len(w.failing) > 0 {
		return errUnstored
	}
	return nil
}

// Close releases the folder. Call it after Run has returned.
func (w *Witness) Close() error {
	w.changing.Lock()
	defer w.changing.Unlock()
	w.closed = true
	var errs []error
	for _, l := range w.allLogs() {
		errs = append(errs, l.close())
	}
	w.unlock()
	return errors.Join(errs...)
}
