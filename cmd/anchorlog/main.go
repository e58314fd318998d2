// Command anchorlog anchors AI agents' audit trails in a witnessed Merkle log,
// and audits them against it. Run "anchorlog help" for its commands.
//
// This package holds only flags, wiring and printing. [newRoot] lists every command, and
// each is in the file that has its name. What they share is under cmd/internal: cli for
// flags, errors and exit codes, serve for commands that keep running, and report for audits.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

// version is set by the linker in release builds.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a graceful stop, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Finish(newRoot().ExecuteContextC(ctx)))
}

// newRoot returns the tree of all commands. Help lists them in the order of the alphabet, group by group.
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
	addGroup(root, "Try it:",
		withChildren(newDemoCommand(),
			newDemoA2ACommand(),
		),
		newDevCommand(),
	)
	addGroup(root, "On the machine that records:",
		newSetupCommand(),
		newInitCommand(),
		newRecordCommand(),
		newMCPCommand(),
		newOTLPCommand(),
		newSubmitCommand(),
		newWatchCommand(),
		newStatusCommand(),
		newShowCommand(),
		newCloseCommand(),
		newPruneCommand(),
		newEraseCommand(),
	)
	addGroup(root, "For an organisation:",
		withChildren(newFleetCommand(),
			newFleetInitCommand(),
			newFleetEnrolCommand(),
			newFleetRetireCommand(),
			newFleetDeclareCommand(),
			newFleetShowCommand(),
			newFleetPackCommand(),
		),
	)
	addGroup(root, "Audit:",
		newAuditCommand(),
		newLookupCommand(),
		newVerifyCommand(),
		newPackCommand(),
		newDiscloseCommand(),
		withChildren(newMonitorCommand(),
			newMonitorVerifyCommand(),
		),
		withChildren(newA2ACommand(),
			newA2AKeygenCommand(),
			newA2AProxyCommand(),
			newA2ARecordCommand(),
			newA2AImportCommand(),
			newA2APutCommand(),
			newA2AFindCommand(),
			newA2AShowCommand(),
			newA2AReplayCommand(),
			newA2ACheckCommand(),
			newA2AExportCommand(),
			newA2ABundleCommand(),
			newA2APruneCommand(),
			newA2AHoldCommand(),
			newA2ARedactCommand(),
			newA2AServeCommand(),
			newA2ATokenCommand(),
		),
	)
	addGroup(root, "Operate:",
		withChildren(cli.Parent("log", "Create, run and look after a log"),
			newLogInitCommand(),
			newLogServeCommand(),
			newLogTokenCommand(),
			newLogListingCommand(),
			newLogCheckCommand(),
			newLogRestoreCommand(),
			newLogMoveCommand(),
			newLogRetireCommand(),
			newLogArchiveCommand(),
		),
		withChildren(cli.Parent("policy", "Write, read and replace the file that says whom to trust"),
			newPolicyNewCommand(),
			newPolicyShowCommand(),
			newPolicySucceedCommand(),
		),
		withChildren(cli.Parent("witness", "Run a witness, which keeps logs from showing two histories"),
			newWitnessInitCommand(),
			newWitnessServeCommand(),
		),
	)
	root.SetFlagErrorFunc(cli.UsageError)
	catchBareHook(root)
	cli.WarnOfDroppedValues(root)
	return root
}

// addGroup adds commands that help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

func withChildren(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	return cmd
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
