package main

import (
	"net"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/otlp"
)

// defaultOTLPAddr has the port to which OpenTelemetry's HTTP exporters send unless they are told another.
const defaultOTLPAddr = "127.0.0.1:4318"

// maxOTLPRequestMiB is the highest value of --max-request.
const maxOTLPRequestMiB = 256

type otlpFlags struct {
	server        serve.ServerFlags
	opts          otlp.Options
	maxRequestMiB int64
}

func newOTLPCommand() *cobra.Command {
	var f otlpFlags
	cmd := &cobra.Command{
		Use:   "otlp HOME",
		Short: "Record the spans and logs that programs send with OpenTelemetry",
		Long: `Record the spans and logs that programs send with OpenTelemetry.

It receives OTLP over HTTP, as protobuf or JSON. The span of a tool call becomes a
decision record, and any other span or log record an event. Metrics are not recorded.
It redacts the secrets that it recognises, and answers once the records are on disk.

It records for whoever reaches it, so keep it on loopback. It makes the home if need be.`,
		Example: `  anchorlog otlp ~/agent
  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 ./my-agent`,
		Args: cli.Positional(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return cli.FaultError(f.run(cmd, args[0])) },
	}
	f.server.Add(cmd, defaultOTLPAddr)
	cmd.Flags().StringArrayVar(&f.opts.Redact, "redact", nil,
		"also redact the value at this RFC 6901 `POINTER`, such as /arguments/pin or /attributes/user.email; may be repeated")
	cmd.Flags().StringArrayVar(&f.opts.Hosts, "host", nil,
		"also answer senders that reach it by this host `NAME`, such as host.docker.internal; may be repeated")
	cmd.Flags().Int64Var(&f.maxRequestMiB, "max-request", otlp.DefaultMaxSize>>20,
		"refuse a request of more than `N` MiB, as sent or once inflated")
	return cmd
}

// run checks the flags, and binds the address, before anything is written.
func (f *otlpFlags) run(cmd *cobra.Command, home string) error {
	logger, err := f.server.Logger(cmd)
	if err != nil {
		return err
	}
	// The empty pointer would leave a tool call with a payload that is no object, which the schema forbids.
	if slices.Contains(f.opts.Redact, "") || slices.ContainsFunc(f.opts.Redact, isNoPointer) {
		return cli.Usagef(cmd, "--redact takes an RFC 6901 pointer, such as /arguments/pin or /attributes/user.email")
	}
	if f.maxRequestMiB < 1 || f.maxRequestMiB > maxOTLPRequestMiB {
		return cli.Usagef(cmd, "--max-request takes a number of MiB from 1 to %d", maxOTLPRequestMiB)
	}
	f.opts.Home, f.opts.MaxSize, f.opts.Logger = home, f.maxRequestMiB<<20, logger

	listener, err := f.server.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	receiver, err := otlp.New(cmd.Context(), f.opts)
	if err != nil {
		return err
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	if !bound.IP.IsLoopback() {
		logger.Warn("this receiver records for whoever reaches it, and listens beyond loopback; let only your own programs connect")
	}
	return f.server.Serve(cmd, listener, serve.Service{Handler: receiver, Run: receiver.Run})
}
