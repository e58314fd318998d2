package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log/devlog"
)

const defaultLogAddr = "127.0.0.1:8340"

func newDevCommand() *cobra.Command {
	var server serve.ServerFlags
	var outbound cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "dev DIR",
		Short: "Run a log with four local witnesses, to try things",
		Long: `Create or reopen a log in DIR with four local witnesses and a quorum of three,
and write its policy to DIR/policy. It has no rate limits. The witnesses are not
independent, so its receipts prove nothing to anybody else. Two of them replay
the log and keep its leaves, so every quorum has one that does.

A reopened log listens where it did before, unless --listen says otherwise.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	server.Add(cmd, defaultLogAddr)
	outbound.Add(cmd)
	keepers := cmd.Flags().Uint("keepers", 2, "how many witnesses, `N` from 0 to 4, replay the log and keep its leaves")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir := args[0]
		if *keepers > 4 {
			return cli.Usagef(cmd, "--keepers is from 0 to 4")
		}
		logger, err := server.Logger(cmd)
		if err != nil {
			return err
		}
		opts, err := outbound.Options()
		if err != nil {
			return err
		}
		if !cmd.Flags().Changed("listen") {
			server.Addr = cmp.Or(devlog.LastAddr(dir), server.Addr)
		}
		listener, err := server.Listen()
		if err != nil {
			return err
		}
		defer listener.Close()
		serve.PaceCollector()
		dev, err := devlog.Open(dir, devlog.Config{
			URL: listener.URL, Keepers: int(*keepers), HTTP: opts.HTTP, Logger: logger, Metrics: server.Metrics,
		})
		if err != nil {
			return logError(err)
		}
		defer dev.Close()
		return logError(server.Serve(cmd, listener, serve.Service{
			Handler: dev, Run: dev.Run, Ready: dev.Ready, Drains: true,
			Started: func() { printNextSteps(cmd, dir, dev.PolicyPath, listener.URL) },
		}))
	}
	return cmd
}

func printNextSteps(cmd *cobra.Command, dir, policyPath, url string) {
	fmt.Fprintf(cmd.OutOrStdout(), `
This log's four witnesses run in this process, so they are not independent:
use it to try things, not as evidence. In another terminal, in this folder:

  ID=$(%[1]s init %[2]s --policy %[3]s)
  echo '{"event":"hello","detail":{}}' | %[1]s record %[2]s
  %[1]s submit %[2]s
  %[1]s audit %[2]s --policy %[3]s --install $ID

The log's web page is at %[4]s/

`, display.ShellWord(os.Args[0]), display.ShellWord(filepath.Join(dir, "home")), display.ShellWord(policyPath), url)
}
