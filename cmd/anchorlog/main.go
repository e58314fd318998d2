// Command anchorlog anchors AI agents' audit trails in a witnessed Merkle log,
// and audits them against it. Run "anchorlog help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the linker in release builds.
var version string

// The groups in which help lists the commands.
const (
	groupTry     = "try"
	groupInstall = "install"
	groupAudit   = "audit"
	groupOperate = "operate"
)

// commands holds the top-level commands. Each file registers its own.
var commands []func() *cobra.Command

func register(group string, constructors ...func() *cobra.Command) {
	for _, construct := range constructors {
		commands = append(commands, func() *cobra.Command {
			cmd := construct()
			cmd.GroupID = group
			return cmd
		})
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a graceful stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(report(newRoot().ExecuteContextC(ctx)))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "anchorlog",
		Short: "Anchor AI agents' audit trails in a witnessed log, and audit them",
		Long: `Anchor AI agents' audit trails in a witnessed log, and audit them.

Exit codes: 0 holds; 1 the evidence is wrong; 2 wrong call or unreadable input;
3 could not be established.`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddGroup(
		&cobra.Group{ID: groupTry, Title: "Try it:"},
		&cobra.Group{ID: groupInstall, Title: "On the machine that records:"},
		&cobra.Group{ID: groupAudit, Title: "Audit:"},
		&cobra.Group{ID: groupOperate, Title: "Operate:"},
	)
	root.SetFlagErrorFunc(usageError)
	for _, construct := range commands {
		root.AddCommand(construct())
	}
	warnOfDroppedValues(root)
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// parent returns a command that only holds others.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ArbitraryArgs}
	// Without this, cobra answers a mistyped subcommand with help and exit code 0.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usagef(cmd, "unknown command %q", args[0])
		}
		_ = cmd.Help()
		return exitCode(exitUsage)
	}
	cmd.AddCommand(children...)
	return cmd
}
