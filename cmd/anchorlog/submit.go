package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// installFlags belong to the commands that work on one install.
type installFlags struct {
	cli.ClientFlags
	state    string
	retryFor time.Duration
	asJSON   *bool
}

func (f *installFlags) Add(cmd *cobra.Command) {
	f.ClientFlags.Add(cmd)
	f.asJSON = cli.AddJSONFlag(cmd)
	cmd.Flags().StringVar(&f.state, "state", "", "the `DIR` that init was given as --state")
}

func (f *installFlags) addRetry(cmd *cobra.Command) {
	cli.AddDurationFlag(cmd, &f.retryFor, "retry-for", 3*time.Second, "keep trying a log that is away or busy for this `DURATION`")
}

// An installAction is an operation on an install, and how its outcome reads to a person.
type installAction struct {
	do func(*install.Install, client.Options) (*install.Status, error)
	// failed opens the line that gives a failure, which goes to failTo.
	failed string
	failTo io.Writer
	print  func(io.Writer, *install.Install, *install.Status)
}

func (f *installFlags) run(cmd *cobra.Command, home string, a installAction) error {
	opts, err := f.Options()
	if err != nil {
		return err
	}
	in, err := install.Open(home, f.state)
	if err != nil {
		return err
	}
	var finish func()
	in.RetryFor = f.retryFor
	in.Progress, finish = cli.NewProgress("reading the chain")
	status, err := a.do(in, opts)
	finish()
	finding := installFinding(err)
	result := cli.EnvelopeOf(finding)
	if result.Reason == verdict.Error {
		return err
	}
	if *f.asJSON {
		doc := struct {
			cli.Envelope[*oatr.Fault]
			*install.Status
			Unanchored uint64 `json:"unanchored"`
		}{result, status, status.Records - min(status.Anchored, status.Records) + status.Unsealed}
		doc.Findings = append(doc.Findings, status.Warnings...)
		return cmp.Or(cli.PrintJSON(cmd, doc), cli.ExitFor(result.Reason))
	}
	if err != nil {
		fmt.Fprintf(a.failTo, "%s (%s): %s\n", a.failed, display.Text(finding.Reason), display.Text(finding.Error()))
	} else {
		a.print(cmd.OutOrStdout(), in, status)
	}
	for _, w := range status.Warnings {
		cli.Warnf(cmd, "%s: %v", w.Reason, w)
	}
	return cli.ExitFor(result.Reason)
}

// installFinding gives an install's error its reason. It returns nil for nil.
func installFinding(err error) *oatr.Fault {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*oatr.Fault](err); ok {
		return f
	}
	f := &oatr.Fault{Reason: verdict.Error, Detail: err.Error()}
	switch p, refused := errors.AsType[*client.Problem](err); {
	case errors.Is(err, client.ErrUntrusted):
		f.Reason, f.Detail = "untrusted", f.Detail+`; if the log's operator has announced a new policy, give it to "anchorlog init"`
	case refused && p.Reason == "not-admitted":
		f.Reason = p.Reason
	case errors.Is(err, client.ErrUnreachable):
		f.Reason, f.Detail = "unreachable", f.Detail+"; nothing is lost, and a later attempt anchors all that has been recorded"
	}
	return f
}

// witnessedAt says where and when the latest statement was logged.
func witnessedAt(s *install.Status) string {
	where := fmt.Sprintf("index %d of %s", *s.Index, display.Text(s.Log))
	if s.Time.IsZero() {
		return where + ", with no witnessed time under this policy"
	}
	return where + ", witnessed " + display.Time(s.Time)
}

// printReceiptPath names no file that holds an older receipt, or none.
func printReceiptPath(w io.Writer, in *install.Install, s *install.Status) {
	if !slices.ContainsFunc(s.Warnings, func(f *oatr.Fault) bool { return f.Reason == "receipt-not-saved" }) {
		fmt.Fprintf(w, "Receipt: %s\n", display.Text(in.ReceiptPath()))
	}
}

func newSubmitCommand() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "submit HOME",
		Short: "Anchor the sealed records, once",
		Long: `Anchor the sealed records, once, and save the receipt.

With nothing new, it confirms the latest statement with the log, or sends a
heartbeat if that is nearly an hour old. A log that admits installs by token
needs ANCHORLOG_TOKEN for the first statement.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	f.Add(cmd)
	f.addRetry(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return f.run(cmd, args[0], installAction{
			do: func(in *install.Install, o client.Options) (*install.Status, error) {
				return in.Submit(cmd.Context(), o)
			},
			failed: "NOT ANCHORED", failTo: cmd.ErrOrStderr(),
			print: func(w io.Writer, in *install.Install, s *install.Status) {
				switch total := display.Count(s.Anchored, "record"); {
				case s.Added > 0:
					fmt.Fprintf(w, "Anchored %s (%d new) at %s.\n", total, s.Added, witnessedAt(s))
				case s.Closed:
					fmt.Fprintf(w, "Nothing new: the series is closed, with %s anchored at %s.\n", total, witnessedAt(s))
				case s.Anchored == 0:
					fmt.Fprintf(w, "Nothing new: there are no records yet. The log knows the install from %s.\n", witnessedAt(s))
				case s.Logged:
					fmt.Fprintf(w, "Nothing new: sent a heartbeat for %s, at %s.\n", total, witnessedAt(s))
				default:
					fmt.Fprintf(w, "Nothing new: %s anchored at %s.\n", total, witnessedAt(s))
				}
				printReceiptPath(w, in, s)
			},
		})
	}
	return cmd
}

func newCloseCommand() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "close HOME",
		Short: "Anchor the last records and end the series",
		Long: `Anchor the last records and end the series.

Nothing more can ever be anchored under this id. To go on afterwards, start a
new series with "anchorlog init --new-key".`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	f.Add(cmd)
	f.addRetry(cmd)
	atAnchor := cmd.Flags().Bool("at-anchor", false, "close at the latest statement without reading the chain, which may be lost or changed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return f.run(cmd, args[0], installAction{
			do: func(in *install.Install, o client.Options) (*install.Status, error) {
				if *atAnchor {
					return in.CloseAtAnchor(cmd.Context(), o)
				}
				return in.Close(cmd.Context(), o)
			},
			failed: "FAILED", failTo: cmd.ErrOrStderr(),
			print: func(w io.Writer, in *install.Install, s *install.Status) {
				verb := "Already closed"
				if s.Logged {
					verb = "Closed"
				}
				fmt.Fprintf(w, "%s with %s, at %s.\n", verb, display.Count(s.Anchored, "record"), witnessedAt(s))
				printReceiptPath(w, in, s)
			},
		})
	}
	return cmd
}

func newStatusCommand() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "status HOME",
		Short: "Say how far behind the anchor is",
		Long: `Say how far behind the anchor is.

It checks the whole chain against the latest statement, and sends none. Being
behind is not a failure; a chain that cannot be anchored is.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	f.Add(cmd)
	offline := cmd.Flags().Bool("offline", false, "go by the saved receipt, and do not ask the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return f.run(cmd, args[0], installAction{
			do: func(in *install.Install, o client.Options) (*install.Status, error) {
				if *offline {
					return in.Status(cmd.Context(), nil)
				}
				return in.Status(cmd.Context(), &o)
			},
			failed: "NOT OK", failTo: cmd.OutOrStdout(),
			print: func(w io.Writer, in *install.Install, s *install.Status) {
				printStatus(w, in, s)
				if s.Records > s.Anchored || s.Index == nil {
					fmt.Fprintf(w, "To anchor now: anchorlog submit %s\n", homeArgs(args[0], f.state))
				}
			},
		})
	}
	return cmd
}

func printStatus(w io.Writer, in *install.Install, s *install.Status) {
	switch records := display.Count(s.Records, "record"); {
	case s.Unsealed > 0 && s.Closed:
		fmt.Fprintf(w, "Closed: %s anchored, and %s after them not sealed.\n", records, display.Count(s.Unsealed, "record"))
	case s.Unsealed > 0:
		total := s.Records + s.Unsealed
		fmt.Fprintf(w, "Behind by %s: %d of %d anchored, and %d not sealed.\n", display.Count(total-s.Anchored, "record"), s.Anchored, total, s.Unsealed)
	case s.Index == nil:
		fmt.Fprintf(w, "Never anchored: %s waiting.\n", records)
	case s.Closed:
		fmt.Fprintf(w, "Closed: %s, all anchored.\n", records)
	case s.Records > s.Anchored:
		fmt.Fprintf(w, "Behind by %s: %d of %d anchored.\n", display.Count(s.Records-s.Anchored, "record"), s.Anchored, s.Records)
	default:
		fmt.Fprintf(w, "Up to date: %s, all anchored.\n", records)
	}
	row := func(name, value string) { fmt.Fprintf(w, "  %-8s %s\n", name, value) }
	row("install", s.ID.String())
	row("chain", display.Text(in.ChainPath()))
	switch {
	case in.Plain():
		row("seal", "none: a plain log")
	case s.Unsealed > 0:
		row("seal", "covers "+display.Count(s.Records, "record")+" of "+display.Number(s.Records+s.Unsealed))
	case s.Checked.HMAC:
		row("seal", "matches, HMAC included")
	case s.Records > 0:
		row("seal", "matches; its HMAC was not checked, as "+oatr.KeyFile+" cannot be read")
	}
	if s.Private {
		row("private", "the last record's hash is not published")
	}
	if s.Index == nil {
		row("log", display.Text(s.Log))
	} else if s.Checked.Log {
		row("latest", witnessedAt(s))
	} else {
		row("latest", witnessedAt(s)+" (not confirmed with the log)")
	}
}
