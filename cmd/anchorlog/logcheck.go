package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

func newLogCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Verify a stopped log",
		Long: `Verify a stopped log: its checkpoint, every tile, every statement's signature and
every epoch. With --policy, the checkpoint must also have its quorum; without,
the log's public key is taken from DIR/key. A log in a bucket may be running.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	asJSON := cli.AddJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := logPolicy(cmd, args[0], *policyPath)
		if err != nil {
			return err
		}
		update, finish := cli.NewProgress("checking the log")
		summary, err := log.Check(cmd.Context(), args[0], p, update)
		finish()
		return printLogVerdict(cmd, *asJSON, summary, err)
	}
	return cmd
}

// logPolicy reads a policy or, without one, trusts the key in dir alone.
func logPolicy(cmd *cobra.Command, dir, path string) (*policy.Policy, error) {
	if path != "" {
		return cli.ReadPolicy(cmd, path)
	}
	key, err := readLogKey(dir)
	if err != nil {
		return nil, err
	}
	return policy.Parse([]byte("log " + key.vkey + "\nquorum none\n"))
}

// printLogVerdict prints the outcome of a check. An error that is no finding is returned as it is.
func printLogVerdict(cmd *cobra.Command, asJSON bool, summary *log.Summary, err error) error {
	var fault *oatr.Fault
	var advice string
	switch {
	case err == nil:
	case errors.Is(err, log.ErrDamaged):
		fault = &oatr.Fault{Reason: "damaged", Detail: cli.Explain(err)}
		advice = `Do not serve it. Bring it back with "log restore".`
	case errors.Is(err, policy.ErrUntrusted):
		fault = &oatr.Fault{Reason: "untrusted", Detail: cli.Explain(err)}
		advice = "Use the policy that the log last ran with."
	default:
		return err
	}
	doc := struct {
		cli.Envelope[*oatr.Fault]
		*log.Summary
	}{Envelope: cli.EnvelopeOf(fault)}
	if doc.OK {
		doc.Summary = summary
	}
	switch {
	case asJSON:
		return cmp.Or(cli.PrintJSON(cmd, doc), cli.ExitFor(doc.Reason))
	case !doc.OK:
		fmt.Fprintf(cmd.OutOrStdout(), "%s (%s): %s\n%s\n",
			verdict.ClassOf(doc.Reason), doc.Reason, display.Lines(fault.Detail), advice)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "OK: %s is whole: %s\n", display.Text(summary.Origin), describeLog(summary))
	}
	return cli.ExitFor(doc.Reason)
}

func describeLog(s *log.Summary) string {
	others := display.Count(s.Epochs, "epoch")
	if s.Stamps > 0 {
		others += ", " + display.Count(s.Stamps, "time stamp")
	}
	return fmt.Sprintf("size %d (%d published), with %s from %s, %s and %d inert", s.Leaves, s.Published,
		display.Count(s.Accepted, "statement"), display.Count(s.Installs, "install"), others, s.Inert-s.Stamps)
}
