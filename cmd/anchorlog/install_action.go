package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/setup"
)

// This file has what submit, close and status share: their flags, and how an outcome is reported.

// installFlags belong to the commands that work on one install.
type installFlags struct {
	cli.ClientFlags
	state    string
	retryFor time.Duration
	asJSON   *bool
	// lookupInterval is zero for a command that keeps no lookups.
	lookupInterval time.Duration
}

// Add gives a command the flags that all three have.
func (f *installFlags) Add(cmd *cobra.Command) {
	f.ClientFlags.Add(cmd)
	f.asJSON = cli.AddJSONFlag(cmd)
	cmd.Flags().StringVar(&f.state, "state", "", "the `DIR` that init was given as --state")
}

// addRetry gives --retry-for to a command that sends a statement.
func (f *installFlags) addRetry(cmd *cobra.Command) {
	cli.AddDurationFlag(cmd, &f.retryFor, "retry-for", 3*time.Second,
		"keep trying a log that is away or busy for this `DURATION`")
}

// An installAction is an operation on an install, and how its outcome reads to a person.
type installAction struct {
	do           func(*install.Install, client.Options) (*install.Status, error)
	printSuccess func(io.Writer, *install.Install, *install.Status)
	// failureLabel opens the line that gives a failure, which goes to failureOut.
	failureLabel string
	failureOut   io.Writer
	// inspect, if set, adds to the JSON what is set up for the home.
	inspect func(*install.Install) *setup.Report
}

// run does an action on a home's install, and reports the outcome.
func (f *installFlags) run(cmd *cobra.Command, home string, action installAction) error {
	opts, err := f.Options()
	if err != nil {
		return err
	}
	in, err := install.Open(home, f.state)
	if err != nil {
		return err
	}
	progress, finish := cli.NewProgress("reading the chain")
	in.Progress = progress
	in.RetryFor = f.retryFor
	in.LookupInterval = f.lookupInterval
	status, err := action.do(in, opts)
	finish()

	finding := installFinding(err)
	envelope := cli.EnvelopeOf(finding)
	if envelope.Reason == verdict.Error {
		// There is no verdict on the chain, and perhaps no status.
		return err
	}
	for i, warning := range status.Warnings {
		status.Warnings[i] = cli.ExplainWarning(warning)
	}
	if *f.asJSON {
		var report *setup.Report
		if action.inspect != nil {
			report = action.inspect(in)
		}
		return cmp.Or(printStatusJSON(cmd, envelope, status, report), cli.ExitFor(envelope.Reason))
	}
	if finding != nil {
		fmt.Fprintf(action.failureOut, "%s (%s): %s\n",
			action.failureLabel, display.Text(finding.Reason), display.Text(finding.Error()))
	} else {
		action.printSuccess(cmd.OutOrStdout(), in, status)
	}
	for _, warning := range status.Warnings {
		cli.Warnf(cmd, "%s: %v", warning.Reason, warning)
	}
	return cli.ExitFor(envelope.Reason)
}

// printStatusJSON prints an outcome as one object. Warnings join its findings, and do not change its reason.
func printStatusJSON(cmd *cobra.Command, envelope cli.Envelope[*oatr.Fault], status *install.Status, report *setup.Report) error {
	envelope.Findings = append(envelope.Findings, status.Warnings...)
	// A chain that was cut has fewer records than were anchored.
	sealedButNotAnchored := status.Records - min(status.Anchored, status.Records)
	return cli.PrintJSON(cmd, struct {
		cli.Envelope[*oatr.Fault]
		*install.Status
		Unanchored uint64 `json:"unanchored"`
		*setup.Report
	}{envelope, status, sealedButNotAnchored + status.Unsealed, report})
}

// installFinding gives an install's error its reason, and adds what to do about it. It returns nil for nil.
func installFinding(err error) *oatr.Fault {
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*oatr.Fault](err); ok {
		return cli.ExplainAlarm(fault)
	}
	finding := &oatr.Fault{Reason: verdict.Error, Detail: cli.Explain(err)}
	problem, refused := errors.AsType[*client.Problem](err)
	switch {
	case errors.Is(err, client.ErrUntrusted):
		finding.Reason = "untrusted"
		finding.Detail += `; if the log's operator has announced a new policy, give it to "anchorlog init"`
	case refused && (problem.Reason == "not-admitted" || problem.Reason == "retired"):
		finding.Reason = problem.Reason
	case errors.Is(err, client.ErrUnreachable):
		finding.Reason = "unreachable"
		finding.Detail += "; nothing is lost, and a later attempt anchors all that has been recorded"
	}
	return finding
}

// witnessedAt says where and when the latest statement was logged.
func witnessedAt(s *install.Status) string {
	where := fmt.Sprintf("index %d of %s", *s.Index, display.Text(s.Log))
	if s.Time.IsZero() {
		return where + ", with no witnessed time under this policy"
	}
	return where + ", witnessed " + display.Time(s.Time)
}
