package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/policyfile"
)

func newPolicyShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show FILE",
		Short: "Put a policy or a history into words",
		Long: `Put a policy or a history into words: its logs and witnesses, what its quorum
needs and can spare, and each earlier policy with its pins. Nobody is asked.

--earlier prints one earlier policy as a file of its own, for evidence of its day.
That file has no pins, so its keys count for anything that they sign.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	asJSON := cli.AddJSONFlag(cmd)
	earlier := cmd.Flags().Int("earlier", 0, "print only the earlier policy with this `NUMBER`, as a policy file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wantsEarlier := cmd.Flags().Changed("earlier")
		if wantsEarlier && *asJSON {
			return cli.Usagef(cmd, "--earlier prints a policy file, so it does not go with --json")
		}
		p, err := cli.ParsePolicyFile(args[0])
		if err != nil {
			return err
		}
		switch {
		case wantsEarlier:
			file, err := policyfile.Earlier(p, *earlier)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			_, err = cmd.OutOrStdout().Write(file)
			return err
		case *asJSON:
			return cli.PrintJSON(cmd, policyfile.Describe(p))
		}
		printPolicy(cmd.OutOrStdout(), policyfile.Describe(p))
		return nil
	}
	return cmd
}

func printPolicy(out io.Writer, d policyfile.Description) {
	if len(d.Earlier) > 0 {
		fmt.Fprintln(out, "Today's policy")
	}
	printPolicyPart(out, d.Part)
	for _, earlier := range d.Earlier {
		fmt.Fprintf(out, "\nPolicy %d, replaced at %s\n", earlier.Number, display.Time(earlier.Replaced))
		printPolicyPart(out, earlier.Part)
	}
}

func printPolicyPart(out io.Writer, part policyfile.Part) {
	row := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-8s %s\n", label, display.Text(fmt.Sprintf(format, args...)))
	}
	for _, log := range part.Logs {
		row("log", "%s %s, %s %s", log.Origin, describeURL(log.URL), keyOrKeys(len(log.Keys)), strings.Join(log.Keys, " or "))
		if log.Pin != nil {
			row("", "%s", describePin(log))
		}
	}
	for _, w := range part.Witnesses {
		row("witness", "%s %s, key %s", w.Name, describeURL(w.URL), w.Key)
		if !w.InQuorum {
			row("", "does not count towards the quorum")
		}
	}
	switch {
	case part.Quorum.Needed == 0:
		row("quorum", "none")
	case part.Quorum.Spare == 0:
		row("quorum", "%s: at least %d must cosign, and one that is down can stop the log", part.Quorum.Rule, part.Quorum.Needed)
	default:
		row("quorum", "%s: at least %d must cosign, and any %d can be down", part.Quorum.Rule, part.Quorum.Needed, part.Quorum.Spare)
	}
	for _, warning := range part.Warnings {
		row("warning", "%s", warning)
	}
}

func describeURL(url string) string {
	if url == "" {
		return "with no URL"
	}
	return "at " + url
}

func keyOrKeys(n int) string {
	if n == 1 {
		return "key"
	}
	return "keys"
}

func describePin(log policyfile.Log) string {
	if log.End == nil {
		return "pinned at size " + display.Number(log.Pin.Size)
	}
	confirmation := "confirmed by a quorum of witnesses"
	if !log.End.Confirmed {
		confirmation = "UNCONFIRMED"
	}
	return fmt.Sprintf("ended at size %s, with its last epoch at index %s and %s; %s", display.Number(log.Pin.Size),
		display.Number(log.End.LastEpoch), display.Count(log.End.LateStatements, "late statement"), confirmation)
}
