// Package devlog runs a real log with four real witnesses in one process and one
// folder, for trying anchorlog, tests and benchmarks. One person holds all five
// keys, so the witnesses are not independent and prove nothing to anybody else.
//
// [Open] gives a handler to serve wherever its caller likes. [Start] (server.go) also
// serves it on loopback, which is what tests want. keys.go makes the keys and the policy.
package devlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log"
	"github.com/anchorlog/anchorlog/witness"
)

const (
	witnessCount = 4
	quorum       = 3
)

// Config is what a dev log needs. Only URL is required.
type Config struct {
	// URL is where the Dev is served. The log reaches its witnesses there too.
	URL string
	// Keepers is how many of the four witnesses replay the log and keep its leaves. With two, every quorum has one.
	Keepers int
	HTTP    *http.Client
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Dev is a log and its witnesses behind one handler. It has no rate limits.
type Dev struct {
	Policy     *policy.Policy
	PolicyPath string

	log       *log.Log
	witnesses []*witness.Witness
	mux       *http.ServeMux
	unlock    func() // releases the folder
}

// Open creates or reopens the log in dir, and writes its policy to dir/policy.
func Open(dir string, cfg Config) (*Dev, error) {
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	unlock, err := durable.TryLock(filepath.Join(dir, "lock"))
	if err != nil {
		return nil, remedy.Errorf(remedy.DevLogInUse, "%w", err)
	}
	d := &Dev{PolicyPath: filepath.Join(dir, "policy"), mux: http.NewServeMux(), unlock: unlock}
	if err := d.load(dir, cfg); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// load writes the policy, and opens the witnesses and the log in a folder that is locked.
func (d *Dev) load(dir string, cfg Config) error {
	var err error
	d.Policy, err = loadPolicy(dir, cfg.URL)
	if err != nil {
		return err
	}
	if err := durable.WriteFile(d.PolicyPath, d.Policy.Source, 0o644); err != nil {
		return err
	}
	for i := 1; i <= witnessCount; i++ {
		if err := d.openWitness(witnessDir(dir, i), i, cfg); err != nil {
			return err
		}
	}
	signer, err := readKey(logDir(dir), note.NewSigner)
	if err != nil {
		return err
	}
	d.log, err = log.Open(logDir(dir), log.Config{
		Signer:  signer,
		Policy:  d.Policy,
		HTTP:    cfg.HTTP,
		Logger:  cfg.Logger,
		Metrics: cfg.Metrics,
	})
	if err != nil {
		return err
	}
	d.mux.Handle("/", d.log)
	return nil
}

func logDir(dir string) string { return filepath.Join(dir, "log") }

func witnessDir(dir string, i int) string { return filepath.Join(dir, fmt.Sprintf("witness%d", i)) }

func (d *Dev) openWitness(dir string, i int, cfg Config) error {
	signer, err := readKey(dir, cosignature.NewSignerForCosignatureV1)
	if err != nil {
		return err
	}
	keeps := i <= cfg.Keepers
	w, err := witness.Open(dir, witness.Config{
		Signer: signer,
		Policy: d.Policy,
		Replay: keeps,
		Keep:   keeps,
		HTTP:   cfg.HTTP,
		Logger: cfg.Logger.With("witness", i),
	})
	if err != nil {
		return err
	}
	d.witnesses = append(d.witnesses, w)
	prefix := fmt.Sprintf("/witness/%d", i)
	d.mux.Handle(prefix+"/", http.StripPrefix(prefix, w))
	return nil
}

// ServeHTTP serves the log, and the witnesses under /witness/N.
func (d *Dev) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The log routes its own requests, and a busy one should not pay for that twice.
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		d.log.ServeHTTP(w, r)
		return
	}
	d.mux.ServeHTTP(w, r)
}

// Run works until ctx ends. The log needs its witnesses to finish its last
// writes, so keep serving until Run has returned.
func (d *Dev) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	witnessing, stop := context.WithCancel(context.WithoutCancel(ctx))
	for _, w := range d.witnesses {
		g.Go(func() error { return w.Run(witnessing) })
	}
	g.Go(func() error {
		defer stop()
		return d.log.Run(ctx)
	})
	return g.Wait()
}

// Ready returns nil once the log answers statements and lookups.
func (d *Dev) Ready() error { return d.log.Ready() }

// Close releases the folder. Call it after Run has returned.
func (d *Dev) Close() error {
	defer d.unlock()
	var errs []error
	if d.log != nil {
		errs = append(errs, d.log.Close())
	}
	for _, w := range d.witnesses {
		errs = append(errs, w.Close())
	}
	return errors.Join(errs...)
}
