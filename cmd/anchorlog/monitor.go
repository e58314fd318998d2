package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/witness/monitor"
)

// monitorFlags are those of "anchorlog monitor".
type monitorFlags struct {
	policyPath *string
	asJSON     *bool
	once       bool
	rosterPath string
	fleet      fleetFlags
	// settings has the fields of the monitor's Config that flags set directly.
	settings monitor.Config
	daemon   serve.DaemonFlags
	requests cli.ClientFlags
}

func newMonitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "monitor DIR --policy FILE",
		Short: "Replay and mirror the policy's logs, and raise alarms",
		Long: `Replay and mirror the policy's logs, and raise alarms.

DIR is created if need be, and holds the mirrors, the evidence and the progress.
With --once, the exit code is 0 if every log is honest and current, 1 if a log
cheated or an install of the roster lapsed, and 3 if that could not be established.
Without it, the monitor takes up the policy's file whenever that changes.

With --fleet it follows that fleet's roster as it grows. Keep the copy at
--fleet-pack up to date; the monitor says when it is behind the log.`,
		Example: `  anchorlog monitor /var/lib/monitor --policy policy --once
  anchorlog monitor /var/lib/monitor --policy policy --fleet ID --fleet-pack fleet.zip`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	var flags monitorFlags
	flags.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.check(cmd); err != nil {
			return err
		}
		cfg, err := flags.config(cmd)
		if err != nil {
			return err
		}
		serve.PaceCollector()
		if flags.once {
			return monitorOnce(cmd, args[0], cfg, *flags.asJSON)
		}
		m, err := monitor.Open(args[0], cfg)
		if err != nil {
			return err
		}
		policyFile := serve.PolicyFile{Path: *flags.policyPath, InForce: cfg.Policy, Read: cli.ParsePolicyFile, Set: m.SetPolicy}
		err = flags.daemon.Serve(cmd, nil, serve.Service{Run: policyFile.FollowDuring(m.Run), Ready: m.Ready})
		return errors.Join(err, m.Close())
	}
	return cmd
}

func (f *monitorFlags) add(cmd *cobra.Command) {
	f.policyPath = cli.AddPolicyFlag(cmd)
	f.asJSON = cli.AddJSONFlag(cmd)
	cmd.Flags().BoolVar(&f.once, "once", false, "catch up, print the verdict and exit")
	cmd.Flags().StringVar(&f.rosterPath, "roster", "", "also alarm on installs in this `FILE` that go silent or close")
	f.fleet.add(cmd, "also alarm on machines of the fleet with this `ID` that go silent or close; may be repeated")
	cmd.Flags().BoolVar(&f.settings.OnlyEnrolled, "only-enrolled", false,
		"for logs that serve one organisation: also alarm on an id that anchors and is not in the roster")
	cli.AddDurationFlag(cmd, &f.settings.MaxSilence, "max-silence", monitor.DefaultMaxSilence,
		"how long an install of the roster may anchor nothing")
	cli.AddDurationFlag(cmd, &f.settings.MaxIdle, "max-idle", 0,
		"also alarm on an install of the roster that anchors no new record for this `DURATION`")
	cli.AddDurationFlag(cmd, &f.settings.MaxAge, "max-age", monitor.DefaultMaxAge,
		"how old a log's checkpoint and latest epoch may be")
	cli.AddDurationFlag(cmd, &f.settings.Interval, "interval", monitor.DefaultInterval, "the pause between two checks")
	cmd.Flags().StringVar(&f.settings.Webhook, "webhook", "",
		"post the report to this `URL` whenever the alarms change (or set "+webhookVariable+")")
	f.daemon.Add(cmd)
	f.requests.Add(cmd)
}

// check refuses flags that are out of range or do not go together.
func (f *monitorFlags) check(cmd *cobra.Command) error {
	hasRoster := f.rosterPath != "" || f.fleet.given()
	switch {
	case f.rosterPath != "" && f.fleet.given():
		return cli.Usagef(cmd, "a fleet has its own roster, so give --fleet or --roster, and not both")
	case f.settings.OnlyEnrolled && !hasRoster:
		return cli.Usagef(cmd, "--only-enrolled needs --fleet ID or --roster FILE, to say who is enrolled")
	case min(f.settings.MaxSilence, f.settings.MaxAge, f.settings.Interval) <= 0:
		return cli.Usagef(cmd, "--max-silence, --max-age and --interval must be above zero")
	case cmd.Flags().Changed("max-idle") && f.settings.MaxIdle <= 0:
		return cli.Usagef(cmd, "--max-idle must be above zero; leave it out for no such alarm")
	case f.settings.MaxIdle > 0 && !hasRoster:
		return cli.Usagef(cmd, "--max-idle is about the installs of a roster, so it needs --roster FILE or --fleet ID")
	case f.once && (f.settings.Webhook != "" || f.daemon.MetricsAddr != ""):
		return cli.Usagef(cmd, "--once answers with its exit code; leave it out to use --webhook or --metrics-listen")
	case *f.asJSON && !f.once:
		return cli.Usagef(cmd, "--json goes with --once; for a running monitor, use --log-format json")
	}
	return nil
}

// config completes the settings from the environment, and from the files that the flags name.
func (f *monitorFlags) config(cmd *cobra.Command) (monitor.Config, error) {
	cfg := f.settings
	cfg.Webhook = webhookFrom(cfg.Webhook)
	cfg.Metrics = f.daemon.Metrics
	var err error
	cfg.Logger, err = f.daemon.Logger(cmd)
	if err != nil {
		return monitor.Config{}, err
	}
	cfg.Policy, err = cli.ReadPolicy(cmd, *f.policyPath)
	if err != nil {
		return monitor.Config{}, err
	}
	if f.rosterPath != "" {
		lines, err := roster.Read(f.rosterPath)
		if err != nil {
			return monitor.Config{}, err
		}
		for _, line := range lines {
			cfg.Roster = append(cfg.Roster, monitor.Install{ID: line.ID, Label: line.Label})
		}
	}
	options, err := f.requests.Options()
	if err != nil {
		return monitor.Config{}, err
	}
	cfg.HTTP = options.HTTP
	if !f.fleet.given() {
		return cfg, nil
	}
	from, err := f.fleet.source(cmd)
	if err != nil {
		return monitor.Config{}, err
	}
	cfg.Fleet, err = fleet.Feed(from, audit.Options{Client: options})
	return cfg, err
}

// monitorOnce checks every log once, and prints the verdict.
func monitorOnce(cmd *cobra.Command, dir string, cfg monitor.Config, asJSON bool) error {
	update, finish := cli.NewProgress("replaying")
	var mu sync.Mutex // each log reports its progress from a goroutine of its own
	cfg.Progress = func(_ string, checked, size uint64) {
		mu.Lock()
		defer mu.Unlock()
		update(int64(checked), int64(size))
	}
	m, err := monitor.Open(dir, cfg)
	if err != nil {
		return err
	}
	report := m.Once(cmd.Context())
	finish()
	if err := m.Close(); err != nil {
		cli.Warnf(cmd, "the next run will replay from the mirror: %v", err)
	}
	if asJSON {
		return cmp.Or(cli.PrintJSON(cmd, report), cli.ExitFor(report.Reason))
	}
	printMonitorReport(cmd.OutOrStdout(), report, len(cfg.Roster))
	return cli.ExitFor(report.Reason)
}

func printMonitorReport(w io.Writer, report *monitor.Report, installs int) {
	switch {
	case report.OK:
		fmt.Fprintf(w, "ok: %s replayed in full, with no alarm\n", display.Count(len(report.Logs), "log"))
	case report.Findings[0].Wrong():
		fmt.Fprintf(w, "ALARM: %s\n", report.Reason)
	default:
		fmt.Fprintf(w, "could not be established: %s\n", report.Reason)
	}
	for _, finding := range report.Findings {
		printMonitorFinding(w, finding)
	}
	for _, log := range report.Logs {
		printMonitoredLog(w, log)
	}
	if report.OK && installs > 0 {
		fmt.Fprintf(w, "\nThe roster has %s, and every machine is anchoring.\n", display.Count(installs, "install"))
	}
	if report.OK && report.Enrolled > 0 {
		fmt.Fprintf(w, "\nThe fleet's roster is proved and current. It has %s, and none is overdue.\n", display.Count(report.Enrolled, "install"))
	}
}

func printMonitorFinding(w io.Writer, f monitor.Finding) {
	subject := f.Log
	if f.Install != "" {
		subject = strings.TrimSpace(f.Label + " " + f.Install)
	}
	fmt.Fprintf(w, "\n%s: %s\n  %s\n", f.Reason, display.Text(subject), display.Text(f.Detail))
	if f.Evidence == "" {
		return
	}
	if f.Reason == "rollback" {
		fmt.Fprintf(w, "  Both checkpoints are in %s. Only this monitor saw their order.\n", display.Text(f.Evidence))
		return
	}
	fmt.Fprintf(w, "  Anybody can check the evidence: anchorlog monitor verify %s --policy FILE\n",
		display.ShellWord(f.Evidence))
}

func printMonitoredLog(w io.Writer, log monitor.LogReport) {
	fmt.Fprintf(w, "\n%s\n  leaves checked  %d\n", display.Text(log.Origin), log.Checked)
	if log.Ended {
		fmt.Fprintf(w, "  ended at size   %d\n", log.Size)
	} else if log.AsOf != nil {
		fmt.Fprintf(w, "  as of           %s\n", display.Time(*log.AsOf))
	}
	fmt.Fprintf(w, "  mirror          %s\n", display.Text(log.Mirror))
	for _, witness := range log.NotCompared {
		fmt.Fprintf(w, "  not compared    witness %s: %s\n", display.Text(witness.Witness), display.Text(witness.Cause))
	}
}

func newMonitorVerifyCommand() *cobra.Command {
	var requests cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "verify EVIDENCE --policy FILE",
		Short: "Check a monitor's evidence against a log, trusting nothing in it",
		Long: `Check a monitor's evidence against a log, trusting nothing in it.

The exit code is 0 if the evidence holds, which means that the log cheated, 1 if
the evidence is false, and 3 if neither could be established. Only a wrong epoch
needs the log's leaves: they come from --mirror, or else from the log.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	asJSON := cli.AddJSONFlag(cmd)
	mirror := cmd.Flags().String("mirror", "", "read leaves from this tlog-tiles `FOLDER`, such as DIR/mirror/HASH")
	requests.Add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := readLogLines(cmd, *policyPath)
		if err != nil {
			return err
		}
		options, err := requests.Options()
		if err != nil {
			return err
		}
		text, err := cli.ReadText(args[0], monitor.MaxEvidenceSize)
		if err != nil {
			return err
		}
		evidence, err := monitor.ParseEvidence([]byte(text))
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		leaves := func(log *policy.Log) (registry.Source, error) {
			if *mirror != "" {
				return registry.Folder(*mirror), nil
			}
			return client.New(p, log, options)
		}
		proved, err := evidence.Verify(cmd.Context(), p, leaves)
		return printEvidenceVerdict(cmd, proved, err, *asJSON)
	}
	return cmd
}

// printEvidenceVerdict takes the two results of [monitor.Evidence.Verify], and returns the exit code for them.
func printEvidenceVerdict(cmd *cobra.Command, proved *monitor.Finding, verifyErr error, asJSON bool) error {
	var fault *oatr.Fault
	switch {
	case errors.Is(verifyErr, monitor.ErrFalseEvidence):
		fault = &oatr.Fault{Reason: "bad-proof", Detail: verifyErr.Error()}
	case verifyErr != nil:
		fault = &oatr.Fault{Reason: "unproved", Detail: verifyErr.Error()}
	}
	doc := struct {
		cli.Envelope[*oatr.Fault]
		Proves *monitor.Finding `json:"proves,omitempty"`
	}{cli.EnvelopeOf(fault), proved}
	switch {
	case asJSON:
		return cmp.Or(cli.PrintJSON(cmd, doc), cli.ExitFor(doc.Reason))
	case fault != nil:
		fmt.Fprintln(cmd.OutOrStdout(), display.Text(fault.Detail))
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "the evidence holds: %s cheated (%s)\n  %s\n",
			display.Text(proved.Log), proved.Reason, display.Text(proved.Detail))
	}
	return cli.ExitFor(doc.Reason)
}
