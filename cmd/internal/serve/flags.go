package serve

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/reload"
)

// DaemonFlags belong to every command that keeps running.
type DaemonFlags struct {
	cli.LogFlags
	// MetricsAddr is empty unless metrics are to be served.
	MetricsAddr string
	// Metrics is where the service registers its metrics.
	Metrics *prometheus.Registry

	tlsCert, tlsKey string
}

// Add gives cmd the flags.
func (f *DaemonFlags) Add(cmd *cobra.Command) {
	f.LogFlags.Add(cmd)
	f.Metrics = prometheus.NewRegistry()
	cmd.Flags().StringVar(&f.MetricsAddr, "metrics-listen", "", "serve /metrics, /healthz and /readyz on this `ADDR`")
	cmd.Flags().StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS with this PEM certificate `FILE`; a renewed one is picked up")
	cmd.Flags().StringVar(&f.tlsKey, "tls-key", "", "the PEM key `FILE` of --tls-cert")
}

// ServerFlags belong to every command that answers requests.
type ServerFlags struct {
	DaemonFlags
	// Addr is the address that Listen binds.
	Addr string

	maxConnections int
}

// Add gives cmd the flags.
func (f *ServerFlags) Add(cmd *cobra.Command, defaultAddr string) {
	f.DaemonFlags.Add(cmd)
	cmd.Flags().StringVar(&f.Addr, "listen", defaultAddr, "listen on this `ADDR`; port 0 picks a free one")
	cmd.Flags().IntVar(&f.maxConnections, "max-connections", 10_000,
		"refuse connections beyond `N` at once, or fewer if the limit on open files demands it")
}

// A Listener is a bound address. Binding comes before serving, for services that need their URL.
type Listener struct {
	net.Listener
	URL string
}

// Listen binds the server's address.
func (f *ServerFlags) Listen() (*Listener, error) {
	refused := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "anchorlog_connections_refused_total",
		Help: "Connections beyond --max-connections.",
	})
	f.Metrics.MustRegister(refused)
	descriptors := descriptorLimit()
	connections := min(f.maxConnections, budgetFor(descriptors).clients)
	if connections < f.maxConnections {
		slog.Warn("the limit on open files is too low for --max-connections, so fewer are taken; "+
			"raise it with ulimit -n, or LimitNOFILE in systemd",
			"connections", connections, "limit", descriptors, "needed", f.maxConnections+min(maxReserve, f.maxConnections))
	}
	return f.bind(f.Addr, connections, refused.Inc)
}

// bind calls onRefusal for each connection beyond maxConnections.
func (f *DaemonFlags) bind(addr string, maxConnections int, onRefusal func()) (*Listener, error) {
	if (f.tlsCert == "") != (f.tlsKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if maxConnections < 1 {
		return nil, errors.New("--max-connections must be at least 1")
	}
	config, err := f.tlsConfig()
	if err != nil {
		return nil, err
	}
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address, such as 127.0.0.1:0", err)
	}
	plainHTTP := config == nil
	limited := limitConnections(tcp, maxConnections, plainHTTP, onRefusal)
	if plainHTTP {
		return &Listener{limited, "http://" + tcp.Addr().String()}, nil
	}
	return &Listener{tls.NewListener(limited, config), "https://" + tcp.Addr().String()}, nil
}

// tlsConfig returns nil if the flags name no certificate.
func (f *DaemonFlags) tlsConfig() (*tls.Config, error) {
	if f.tlsCert == "" {
		return nil, nil
	}
	current, err := reload.OnChange(f.tlsCert, func() (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
		return &certificate, err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s and %s: %w", f.tlsCert, f.tlsKey, err)
	}
	getCertificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil }
	return &tls.Config{GetCertificate: getCertificate}, nil
}
