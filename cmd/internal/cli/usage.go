package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// UsageError adds the command's usage to a mistake in how it was called.
func UsageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s\nRun \"%s --help\" for more", err, cmd.UseLine(), cmd.CommandPath())
}

// Usagef is [UsageError] with a formatted message.
func Usagef(cmd *cobra.Command, format string, args ...any) error {
	return UsageError(cmd, fmt.Errorf(format, args...))
}

// Positional wraps a cobra argument check so that its error shows the usage.
func Positional(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return UsageError(cmd, err)
		}
		return nil
	}
}

// Parent returns a command that only holds others.
func Parent(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ArbitraryArgs}
	// Without this, cobra answers a mistyped subcommand with help and exit code 0.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return Usagef(cmd, "unknown command %q", args[0])
		}
		_ = cmd.Help()
		return Exit(ExitUsage)
	}
	return cmd
}
