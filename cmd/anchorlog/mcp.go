package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/callproxy"
	"github.com/anchorlog/anchorlog/internal/mcpproxy"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

const defaultMCPAddr = "127.0.0.1:7484"

// maxMCPHeaderSize leaves room for a large bearer token, and for the arguments that MCP repeats in headers.
const maxMCPHeaderSize = 64 << 10

type mcpFlags struct {
	opts   mcpproxy.Options
	server serve.ServerFlags
	web    cli.ClientFlags
	to     string
}

func newMCPCommand() *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp HOME (-- COMMAND… | --to URL)",
		Short: "Record the calls to an MCP server, from between it and its client",
		Long: `Record the calls to an MCP server, from between it and its client.

With a COMMAND, it runs that server on stdio, and ends with the server's exit code.
Put it in front of the command in the client's settings. With --to, it stands in for
a server on HTTP: give the client the URL that it prints.

Messages pass unchanged. A call is on disk before the server sees it. If a record
fails, stderr says NOT RECORDED, and the call goes on unless --require-record is given.`,
		Example: `  anchorlog mcp ~/agent --name files -- npx -y @modelcontextprotocol/server-filesystem ~/work
  anchorlog mcp ~/agent --to https://tools.example/mcp --require-record`,
		Args: cli.Positional(f.checkArgs),
		RunE: f.run,
	}
	f.server.Add(cmd, defaultMCPAddr)
	f.web.Add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "forward to the MCP server at this `URL`")
	flags.StringVar(&f.opts.Name, "name", "", "the server's `NAME` in records (default: what the server calls itself)")
	flags.StringArrayVar(&f.opts.Redact, "redact", nil,
		"also redact the value at this RFC 6901 `POINTER` into the payload, such as /arguments/pin; may be repeated")
	flags.BoolVar(&f.opts.RequireRecord, "require-record", false,
		"answer a call that cannot be recorded with an error, and keep it from the server")
	return cmd
}

func (f *mcpFlags) checkArgs(cmd *cobra.Command, args []string) error {
	hasCommand := cmd.ArgsLenAtDash() == 1 && len(args) > 1
	hasURL := f.to != "" && len(args) == 1
	if !hasURL && (!hasCommand || f.to != "") {
		return errors.New("give a HOME, and then either -- with the server's command, or --to URL")
	}
	for _, name := range []string{"listen", "ca", "tls-cert", "tls-key", "metrics-listen", "max-connections"} {
		if hasCommand && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s goes with --to; a server that is given as a command is reached on stdio", name)
		}
	}
	if slices.ContainsFunc(f.opts.Redact, isNoPointer) {
		return errors.New("--redact takes an RFC 6901 pointer into the payload, such as /arguments/pin")
	}
	return nil
}

func (f *mcpFlags) run(cmd *cobra.Command, args []string) error {
	if _, err := f.server.Logger(cmd); err != nil {
		return err
	}
	f.opts.Home = args[0]
	if err := recorder.CheckHome(f.opts.Home); err != nil {
		return err
	}
	cli.SurviveClosedPipes()
	if f.to != "" {
		return f.serveHTTP(cmd)
	}
	return f.runStdio(args[1:])
}

func (f *mcpFlags) runStdio(command []string) error {
	signals := make(chan os.Signal, 8)
	// A signal that we were told to ignore, as by nohup, stays ignored for the server too.
	signal.Notify(signals, slices.DeleteFunc(signalsForServer(), signal.Ignored)...)
	ended, err := mcpproxy.RunStdio(f.opts, command, mcpproxy.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Signals: signals})
	if err != nil {
		return fmt.Errorf("%w; check the command after --, and give its whole path if the client sets another PATH", err)
	}
	return cli.Exit(endLike(ended))
}

func (f *mcpFlags) serveHTTP(cmd *cobra.Command) error {
	to, err := callproxy.ParseURL(f.to)
	if err != nil {
		return cli.Usagef(cmd, "--to: %v", err)
	}
	web, err := f.web.Options()
	if err != nil {
		return err
	}
	listener, err := f.server.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	bound, _ := listener.Addr().(*net.TCPAddr)
	if (&callproxy.Options{To: to}).IsOwnTarget(bound.AddrPort()) {
		return errors.New("--to is this proxy's own address, so each call would go round for ever; give --listen another")
	}
	if !bound.IP.IsLoopback() {
		slog.Warn("this proxy listens beyond loopback, and whoever reaches it can call the server and add records")
	}
	ownName, _, _ := net.SplitHostPort(f.server.Addr)
	proxy := mcpproxy.NewHTTP(cmd.Context(), f.opts, mcpproxy.HTTPOptions{
		To:        to,
		Transport: forwardingTransport(web, maxMCPHeaderSize),
		OwnNames:  []string{ownName},
	})
	closeAtStop := func(ctx context.Context) error {
		<-ctx.Done()
		proxy.Close()
		return nil
	}
	return f.server.Serve(cmd, listener, serve.Service{Handler: proxy, Run: closeAtStop, MaxHeaderSize: maxMCPHeaderSize})
}
