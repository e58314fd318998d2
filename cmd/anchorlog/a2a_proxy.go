package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/callproxy"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// The default addresses differ, since an agent that delegates has a proxy in each role.
const (
	defaultCallerAddr = "127.0.0.1:7481"
	defaultCalleeAddr = "127.0.0.1:7482"
)

// maxPactSize is small, as the pact is hashed for every call.
const maxPactSize = 1 << 20

type proxyFlags struct {
	party  partyFlags
	server serve.ServerFlags
	web    cli.ClientFlags
	opts   callproxy.Options

	role, to, url, pactPath string
	pushes                  []string
	anchor                  bool
}

func newA2AProxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy HOME --key FILE --role caller|callee --to URL",
		Short: "Record an agent's calls from beside it, with no change in the agent",
		Long: `Record an agent's calls from beside it, with no change in the agent.

A callee's proxy stands in front of the agent at --to. A caller's proxy stands in for
the callee at --to: its agent is given the proxy's URL in place of the callee's.
Each signs for the call, and keeps the other's proof. A peer without a proxy is served
too, and its calls are recorded as one-sided. If a call may ever be disputed, give both
proxies --peer and --require-proof.

A caller's proxy signs for whoever reaches it, so keep it on loopback.
All the proxies of one agent share its HOME.`,
		Example: `  anchorlog a2a proxy seller --key seller.key --role callee --to http://127.0.0.1:9000 --anchor
  anchorlog a2a proxy buyer --key buyer.key --role caller --to https://seller.example --anchor`,
		Args: cli.Positional(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return cli.FaultError(f.run(cmd, args[0])) },
	}
	f.add(cmd)
	return cmd
}

func (f *proxyFlags) add(cmd *cobra.Command) {
	f.party.add(cmd)
	f.web.Add(cmd)
	f.server.Add(cmd, "")
	flags, opts := cmd.Flags(), &f.opts
	flags.Lookup("listen").Usage += " (default " + defaultCallerAddr + " for a caller, " + defaultCalleeAddr + " for a callee)"
	flags.Lookup("network").Usage = "the network `ID` that both parties are on (default \"default\")"
	flags.StringVar(&f.role, "role", "", "the party's `SIDE` of these calls: caller or callee")
	flags.StringVar(&f.to, "to", "", "forward to this `URL`: the callee's for a caller, and the agent's own for a callee")
	flags.StringVar(&f.url, "url", "",
		"the `URL` at which clients reach this proxy, if that is by way of a gateway or, for a caller, by a name")
	flags.StringArrayVar(&opts.Peers, "peer", nil,
		"a counterparty's `DID`; a caller has one, and without it asks the callee, and a callee may have many")
	flags.StringArrayVar(&opts.UnprovenPeers, "unproven-peer", nil,
		"as a callee, take the word of whoever names this `DID` without a proof, as the first release's recorders do")
	flags.BoolVar(&opts.RequireProof, "require-proof", false,
		"refuse a peer that does not take part; a callee with --peer then serves only those")
	flags.BoolVar(&f.anchor, "anchor", false, "anchor the records as they come, as watch does")
	flags.BoolVar(&opts.ChainPerPeer, "chain-per-peer", false, "from now on, keep a chain for each counterparty in HOME/peers")
	flags.IntVar(&opts.MaxPeers, "max-peers", callproxy.DefaultMaxPeers,
		"as a callee, make no chain for a new caller once `N` counterparties beside those of --peer have one")
	flags.StringVar(&opts.Terms.Capability, "capability", "", "the `NAME` of what is called (default: the JSON-RPC method, or else \"http\")")
	flags.StringVar(&opts.Terms.CapabilityVersion, "capability-version", "", "the capability's `VERSION` (default \"1\")")
	flags.StringVar(&f.pactPath, "pact", "", "the `FILE` with the terms that govern the calls; both sides need the same bytes")
	flags.StringVar(&opts.Terms.PactVersion, "pact-version", "", "the pact's `VERSION` (default \"1\")")
	flags.BoolVar(&opts.KeepCard, "keep-card", false, "pass agent cards on unchanged, with their URLs and signatures")
	flags.StringArrayVar(&f.pushes, "push", nil,
		"as a callee, have the agent send push notifications for the URL WEBHOOK to a caller's proxy, given as `WEBHOOK=PROXY`")
	cli.AddDurationFlag(cmd, &opts.Timeout, "timeout", callproxy.DefaultTimeout,
		"give up a call when --to has been silent for this `DURATION`")
	cli.AddDurationFlag(cmd, &opts.MaxDuration, "max-duration", callproxy.DefaultMaxDuration,
		"cut off a call or a stream after this `DURATION`")
}

// run checks everything, and binds the address, before anything is written.
func (f *proxyFlags) run(cmd *cobra.Command, home string) error {
	logger, err := f.server.Logger(cmd)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.parseRole(), f.parseURLs(), f.checkValues()); err != nil {
		return cli.UsageError(cmd, err)
	}
	web, err := f.web.Options()
	if err != nil {
		return err
	}
	opts := &f.opts
	maxRequestHeaders, maxResponseHeaders := callproxy.HeaderLimits(opts.Role)
	opts.Home, opts.Transport = home, forwardingTransport(web, maxResponseHeaders)
	if f.pactPath != "" {
		opts.Terms.Pact, err = durable.ReadFile(f.pactPath, maxPactSize)
		if err != nil {
			return fmt.Errorf("--pact: %w", err)
		}
	}
	opts.Key, opts.Recorder, err = f.party.check(cmd, home, web)
	if err != nil {
		return err
	}
	opts.Recorder.Resolve = resolverOfPeers(opts, web)
	if f.anchor {
		opts.Watch, err = f.newWatch(web, logger)
		if err != nil {
			return err
		}
	}

	listener, err := f.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	proxy, err := callproxy.New(*opts)
	if err != nil {
		return err
	}
	if opts.Role == a2a.Callee && len(opts.Peers)+len(opts.UnprovenPeers) > 0 && !opts.ServesOnlyPeers() {
		logger.Warn("callers that are not named are served and recorded too, which spoils a chain that is enrolled for one counterparty; " +
			"to shut them out, give both --peer and --require-proof")
	}
	logger.Info("recording calls", "role", f.role, "did", proxy.DID(), "to", opts.To.String())
	return f.server.Serve(cmd, listener, serve.Service{Handler: proxy, Run: proxy.Run, MaxHeaderSize: maxRequestHeaders})
}

func (f *proxyFlags) parseRole() error {
	opts := &f.opts
	opts.Role = a2a.Role(f.role)
	switch {
	case f.party.keyPath == "" || f.to == "" || (opts.Role != a2a.Caller && opts.Role != a2a.Callee):
		return errors.New("--key FILE and --to URL are required, and so is --role caller or --role callee")
	case opts.Role == a2a.Callee:
		f.server.Addr = cmp.Or(f.server.Addr, defaultCalleeAddr)
		return nil
	case len(opts.Peers) > 1:
		return errors.New("a caller's proxy has one --peer; run one proxy for each callee, all with the same HOME")
	case len(opts.UnprovenPeers)+len(f.pushes) > 0:
		return errors.New("--unproven-peer and --push are for --role callee")
	}
	f.server.Addr = cmp.Or(f.server.Addr, defaultCallerAddr)
	return nil
}

func (f *proxyFlags) parseURLs() (err error) {
	f.opts.To, err = callproxy.ParseURL(f.to)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	if f.url != "" {
		f.opts.URL, err = callproxy.ParseURL(f.url)
		if err != nil {
			return fmt.Errorf("--url: %w", err)
		}
	}
	for _, text := range f.pushes {
		route, err := callproxy.ParsePushRoute(text)
		if err != nil {
			return fmt.Errorf("--push WEBHOOK=PROXY: %w", err)
		}
		f.opts.PushRoutes = append(f.opts.PushRoutes, route)
	}
	return nil
}

func (f *proxyFlags) checkValues() error {
	opts := &f.opts
	for _, did := range slices.Concat(opts.Peers, opts.UnprovenPeers) {
		if did == callwire.Anonymous && opts.Role == a2a.Caller && !opts.RequireProof {
			continue
		}
		if err := a2a.CheckDID(did); err != nil {
			return fmt.Errorf("a peer's DID: %w", err)
		}
	}
	for _, name := range []string{opts.Terms.Capability, opts.Terms.CapabilityVersion, opts.Terms.PactVersion} {
		if name != "" && !callproxy.IsName(name) {
			return fmt.Errorf("%.80q cannot be a capability or a version, which is plain text of at most 256 bytes", name)
		}
	}
	if opts.Timeout <= 0 || opts.MaxDuration <= 0 || opts.MaxPeers < 0 {
		return errors.New("--timeout and --max-duration must be more than zero, and --max-peers no less")
	}
	return nil
}

func (f *proxyFlags) listen() (*serve.Listener, error) {
	listener, err := f.server.Listen()
	if err != nil {
		return nil, err
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	if f.opts.IsOwnTarget(bound.AddrPort()) {
		_ = listener.Close()
		return nil, errors.New("--to is this proxy's own address, so each call would go round for ever; give --listen another")
	}
	if f.opts.Role == a2a.Caller && !bound.IP.IsLoopback() {
		slog.Warn("this proxy signs for whoever reaches it, and listens beyond loopback; let only the party's own agent connect")
	}
	return listener, nil
}

// forwardingTransport trusts the CAs that the command's other requests do.
func forwardingTransport(web client.Options, maxResponseHeaders int) http.RoundTripper {
	explaining := web.HTTP.Transport.(httpclient.Explaining)
	explaining.Transport = explaining.Clone()
	// A call cannot be sent twice, so it must not meet a connection that the server is just closing. Node.js does that after 5 seconds.
	explaining.IdleConnTimeout = 4 * time.Second
	explaining.MaxIdleConns, explaining.MaxIdleConnsPerHost = 256, 256
	explaining.MaxResponseHeaderBytes = int64(maxResponseHeaders)
	return explaining
}

// resolverOfPeers fetches only the did:web documents of the operator's choice: those of the named peers or, for
// a caller, that of whoever its callee says it is. A caller's recorder asks for no other.
func resolverOfPeers(opts *callproxy.Options, web client.Options) func(context.Context, string) (*a2a.Document, error) {
	return func(ctx context.Context, did string) (*a2a.Document, error) {
		trusted := slices.Concat(opts.Peers, opts.UnprovenPeers)
		switch {
		case strings.HasPrefix(opts.Recorder.KeyID, did+"#"):
			return opts.Recorder.Document, nil // it has been fetched, if it can be
		case opts.Role == a2a.Caller:
			trusted = []string{did}
		}
		return a2a.NewResolver(trusted, onlyRoots(web)).Resolve(ctx, did)
	}
}

// newWatch returns what anchors the proxy's homes. It reports as watch does.
func (f *proxyFlags) newWatch(web client.Options, logger *slog.Logger) (func(context.Context, []*install.Install) error, error) {
	sender, err := webhook.New(webhook.Options{URL: webhookFrom(""), HTTP: web.HTTP, Logger: logger})
	if err != nil {
		return nil, err
	}
	board := newBoard(0, logger, f.server.Metrics, sender)
	opts := install.WatchOptions{
		Client: web, MinInterval: install.DefaultMinInterval, Report: board.Report, LookupFailed: logLookupFailure(logger),
	}
	return func(ctx context.Context, installs []*install.Install) error {
		board.Expect(len(installs))
		stopSender := sender.Start()
		defer stopSender()
		return install.Watch(ctx, installs, opts)
	}, nil
}
