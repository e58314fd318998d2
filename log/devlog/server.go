package devlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const startTimeout = time.Minute

// A Server is a dev log that is being served on loopback.
type Server struct {
	URL        string
	Policy     *policy.Policy
	PolicyPath string

	stop func() error
}

// LastAddr returns the address in dir's policy, or "" if there is none.
// Installs keep their own copy of the policy, so a reopened log should stay there.
func LastAddr(dir string) string {
	file, err := durable.ReadFile(filepath.Join(dir, "policy"), policy.MaxSize)
	if err != nil {
		return ""
	}
	p, err := policy.Parse(file)
	if err != nil || len(p.Logs) == 0 {
		return ""
	}
	u, err := url.Parse(p.Logs[0].URL)
	if err != nil {
		return ""
	}
	return u.Host
}

// Start serves the log in dir on loopback, at its last address if that is free,
// and returns once it is ready. It prints only errors.
func Start(dir string) (*Server, error) {
	listener, err := listenAgain(dir)
	if err != nil {
		return nil, err
	}
	address := "http://" + listener.Addr().String()
	transport := &http.Transport{}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	dev, err := Open(dir, Config{URL: address, HTTP: &http.Client{Transport: transport}, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	server := &http.Server{Handler: dev, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	var runErr error // set before stopped is closed
	go func() {
		runErr = dev.Run(ctx)
		close(stopped)
	}()
	s := &Server{URL: address, Policy: dev.Policy, PolicyPath: dev.PolicyPath}
	s.stop = sync.OnceValue(func() error {
		cancel()
		<-stopped
		transport.CloseIdleConnections()
		return errors.Join(runErr, server.Close(), dev.Close())
	})

	timeout := time.After(startTimeout)
	for dev.Ready() != nil {
		select {
		case <-stopped:
			return nil, s.Close()
		case <-timeout:
			return nil, errors.Join(fmt.Errorf("the dev log did not start: %w", dev.Ready()), s.Close())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return s, nil
}

// listenAgain listens on loopback, at the port that dir last had or else at any.
func listenAgain(dir string) (net.Listener, error) {
	_, port, _ := net.SplitHostPort(LastAddr(dir))
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return net.Listen("tcp", "127.0.0.1:0")
	}
	return listener, nil
}

// Close stops the log and releases its folder. A second call does nothing more.
func (s *Server) Close() error { return s.stop() }
