// Package serve runs the commands that keep running: the log, the witness, the monitor, watch, the call store and the proxy.
//
// Those are libraries that offer an [http.Handler], a Run method or both. This package gives them an address,
// TLS, limits on clients, metrics, health routes and a graceful stop.
//
//   - flags.go: the flags that they share, and binding an address.
//   - serve.go: running a [Service] until the command is interrupted.
//   - connections.go: the limit on open connections.
//   - descriptors.go: fitting that limit to the one on open files.
//   - collector.go: the pace of the garbage collector.
package serve

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/internal/retry"
)

// Limits on a client of any of our servers.
const (
	headerTimeout = 10 * time.Second
	readTimeout   = 20 * time.Second
	writeTimeout  = 60 * time.Second
	idleTimeout   = 60 * time.Second
	maxHeaderSize = 8 << 10
	stopTimeout   = 15 * time.Second
)

// maxMetricsConnections is plenty for a few scrapers and probes.
const maxMetricsConnections = 100

// A Service is what a long-running command runs.
type Service struct {
	// Handler is nil for a service with no routes of its own.
	Handler http.Handler
	// Run, if any, works until its context ends.
	Run func(context.Context) error
	// Ready, if any, says why the service cannot do its job at the moment.
	Ready func() error
	// Remark, if any, returns what /readyz has to say of a service that is ready, or "".
	Remark func() string
	// Drains says that Run finishes the requests under way itself, and needs the
	// server until it has, as a log does for the witnesses that read its tiles.
	Drains bool
	// Started, if any, runs after the "listening on" line.
	Started func()
	// MaxHeaderSize, unless zero, replaces the usual limit on a request's headers.
	MaxHeaderSize int
}

// Serve runs s, on l unless that is nil, until the command is interrupted or s fails.
// It prints the "listening on" line once s is ready.
func (f *DaemonFlags) Serve(cmd *cobra.Command, l *Listener, s Service) error {
	if s.Ready == nil {
		s.Ready = func() error { return nil }
	}
	group, ctx := errgroup.WithContext(cmd.Context())
	if f.MetricsAddr != "" {
		metricsListener, err := f.bind(f.MetricsAddr, budgetFor(descriptorLimit()).metrics, func() {})
		if err != nil {
			return err
		}
		handler := withHealth(f.metricsHandler(), s)
		slog.Info("serving metrics", "url", metricsListener.URL+"/metrics")
		group.Go(func() error { return serveHTTP(ctx, metricsListener, handler, maxHeaderSize) })
	}

	// The server and Run stop one after the other. The first stops with ctx, and the second
	// with afterFirst. Usually the server is first, so that Run outlives the last request.
	afterFirst, firstStopped := context.WithCancel(context.WithoutCancel(ctx))
	defer firstStopped()
	serverCtx, runCtx := ctx, afterFirst
	if s.Drains || l == nil {
		serverCtx, runCtx = afterFirst, ctx
	}
	if l != nil {
		group.Go(func() error {
			defer firstStopped()
			return serveHTTP(serverCtx, l, withHealth(s.Handler, s), cmp.Or(s.MaxHeaderSize, maxHeaderSize))
		})
		group.Go(func() error {
			announce(ctx, cmd.OutOrStdout(), l.URL, s)
			return nil
		})
	}
	if s.Run != nil {
		group.Go(func() error {
			defer firstStopped()
			return s.Run(runCtx)
		})
	}
	return group.Wait()
}

func (f *DaemonFlags) metricsHandler() http.Handler {
	f.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(f.Metrics, promhttp.HandlerOpts{}))
	// The rest of pprof is left out, since it would show the command line.
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	return mux
}

// announce gives a service a moment to become ready, and prints its URL. One that
// waits for others, such as a log for its witnesses, is announced anyway: they may
// be waiting for its address, and /readyz tells the rest.
func announce(ctx context.Context, out io.Writer, url string, s Service) {
	deadline := time.Now().Add(2 * time.Second)
	for s.Ready() != nil && time.Now().Before(deadline) {
		if !retry.Sleep(ctx, 5*time.Millisecond) {
			return
		}
	}
	fmt.Fprintf(out, "listening on %s\n", url)
	if s.Started != nil {
		s.Started()
	}
}

// serveHTTP answers requests until ctx ends, and then gives those under way time to finish.
func serveHTTP(ctx context.Context, l net.Listener, handler http.Handler, headerSize int) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    headerSize,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// withHealth adds /healthz, which says that the process is up, and /readyz, which says that it can work.
func withHealth(next http.Handler, s Service) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		if err := s.Ready(); err != nil && r.URL.Path == "/readyz" {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
		if s.Remark != nil && r.URL.Path == "/readyz" {
			fmt.Fprint(w, s.Remark())
		}
	})
}
