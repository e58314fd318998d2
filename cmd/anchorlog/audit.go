package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// auditFlags are those that audit and lookup share.
type auditFlags struct {
	policy *string
	json   *bool
	asOf   time.Time
	client cli.ClientFlags
}

func (f *auditFlags) add(cmd *cobra.Command) {
	f.policy = cli.AddPolicyFlag(cmd)
	f.json = cli.AddJSONFlag(cmd)
	f.client.Add(cmd)
	f.asOf = cli.Before(time.Now(), audit.DefaultMaxAge)
	cmd.Flags().Var(cli.TimeValue(&f.asOf), "as-of", "demand lookups no older than this `TIME`, or this long before now (default 15m)")
}

// fill sets the options that these flags stand for.
func (f *auditFlags) fill(cmd *cobra.Command, o *audit.Options) (err error) {
	o.AsOf = f.asOf
	o.Policy, err = cli.ReadPolicy(cmd, *f.policy)
	if err != nil {
		return err
	}
	o.Client, err = f.client.Options()
	return err
}

func parseInstallIDs(cmd *cobra.Command, texts []string) (ids []anchor.ID, err error) {
	for _, text := range texts {
		id, err := anchor.ParseID(text)
		if err != nil {
			return nil, cli.UsageError(cmd, err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// An auditCall is what the flags of "audit" ask for.
type auditCall struct {
	auditFlags
	options    audit.Options
	installs   []string
	breaks     []uint
	rosterPath string
	pagePath   string
	asCSV      bool
}

func newAuditCommand() *cobra.Command {
	var c auditCall
	cmd := &cobra.Command{
		Use:   "audit {PATH --install ID | --roster FILE} --policy FILE",
		Short: "Hold a home, chain, pack or disclosure against its anchors",
		Long: `Hold a home, chain, pack or disclosure against its anchors: are these the records
that the install anchored, are they all of them, and by when did they exist?

Bring the policy and the install's id yourself. Evidence vouches for neither.`,
		Example: `  anchorlog audit ~/agent --policy policy --install $ID
  anchorlog audit trail.zip --offline --as-of 48h --policy policy --install $ID --html report.html
  anchorlog audit --roster fleet.txt --policy policy --max-lag 10m --csv > fleet.csv`,
		RunE: c.run,
	}
	cmd.SetFlagErrorFunc(withdrawAfterFlagError)
	c.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.asCSV, "csv", false, "print a fleet's table as CSV")
	flags.StringSliceVar(&c.installs, "install", nil, "the install's `ID`; repeat it for every key that the chain has had")
	flags.StringVar(&c.rosterPath, "roster", "", "audit the fleet in this `FILE`, with lines \"ID LABEL [PATH]\"")
	flags.StringVar(&c.pagePath, "html", "", "also write the report to this `FILE`, as one page that prints well")
	flags.BoolVar(&c.options.Offline, "offline", false, "judge a pack or a disclosure without the log")
	flags.Var(cli.DurationValue(&c.options.MaxLag), "max-lag",
		"fail if a record was anchored more than this `DURATION` after its own ts")
	flags.Var(cli.DurationValue(&c.options.MaxSilence), "max-silence",
		"fail if the install ever made no statement for longer than this `DURATION`")
	flags.BoolVar(&c.options.Strict, "strict", false, "fail if records follow the last anchor; exit 3 if a roster's line has no path")
	flags.UintSliceVar(&c.breaks, "accept-break", nil, "acknowledge the broken link on this `LINE`")
	flags.BoolVar(&c.options.Plain, "plain", false, "check no links, for a log whose prevHash is not OATR's")
	return cmd
}

func (c *auditCall) run(cmd *cobra.Command, args []string) error {
	// This comes before every check, that of the arguments too.
	if err := withdrawReport(c.pagePath); err != nil {
		return err
	}
	if err := c.checkUsage(cmd, args); err != nil {
		return err
	}
	for _, line := range c.breaks {
		c.options.AcceptBreaks = append(c.options.AcceptBreaks, uint64(line))
	}
	ids, err := parseInstallIDs(cmd, c.installs)
	if err != nil {
		return err
	}
	if err := c.fill(cmd, &c.options); err != nil {
		return err
	}
	if c.rosterPath != "" {
		return c.auditFleet(cmd)
	}
	return c.auditPath(cmd, args[0], ids)
}

func (c *auditCall) checkUsage(cmd *cobra.Command, args []string) error {
	if err := cli.Positional(cobra.MaximumNArgs(1))(cmd, args); err != nil {
		return err
	}
	ofOnePath := c.rosterPath == "" && len(args) == 1 && len(c.installs) > 0
	ofFleet := c.rosterPath != "" && len(args) == 0 && len(c.installs) == 0
	switch {
	case !ofOnePath && !ofFleet:
		return cli.Usagef(cmd, "give either PATH and --install ID, or --roster FILE")
	case c.asCSV && *c.json:
		return cli.Usagef(cmd, "choose one of --csv and --json")
	case c.asCSV && ofOnePath:
		return cli.Usagef(cmd, `--csv is the table of a fleet, and needs --roster; "anchorlog show --csv" lists a chain's records`)
	case cmd.Flags().Changed("max-lag") && c.options.MaxLag <= 0:
		return cli.Usagef(cmd, "--max-lag must be more than zero")
	case cmd.Flags().Changed("max-silence") && c.options.MaxSilence <= 0:
		return cli.Usagef(cmd, "--max-silence must be more than zero")
	case ofFleet && len(c.breaks) > 0:
		return cli.Usagef(cmd, "--accept-break is about one chain; audit that one by its path")
	}
	return nil
}

func (c *auditCall) auditPath(cmd *cobra.Command, path string, ids []anchor.ID) error {
	showProgress, clearProgress := cli.NewProgress("auditing")
	c.options.Progress = showProgress
	r, err := audit.Audit(cmd.Context(), path, ids, c.options)
	clearProgress()
	if err != nil {
		return err
	}
	if err := savePage(c.pagePath, report.NewPage(r, ids, c.options)); err != nil {
		return err
	}
	if *c.json {
		return cmp.Or(cli.PrintJSON(cmd, r), cli.ExitFor(r.Reason))
	}
	report.Print(cmd.OutOrStdout(), r)
	return cli.ExitFor(r.Reason)
}

func (c *auditCall) auditFleet(cmd *cobra.Command) error {
	lines, err := roster.Read(c.rosterPath)
	if err != nil {
		return err
	}
	f := fleet.New(lines)
	for _, warning := range f.Warnings {
		cli.Warnf(cmd, "roster %s: %s", c.rosterPath, warning)
	}
	showProgress, clearProgress := cli.NewProgress("auditing the fleet")
	err = f.Audit(cmd.Context(), fleet.Options{Audit: c.options, Progress: showProgress, Explain: cli.Explain})
	clearProgress()
	if err != nil {
		return err
	}
	if err := savePage(c.pagePath, report.NewFleetPage(f, c.rosterPath, c.options)); err != nil {
		return err
	}
	switch {
	case *c.json:
		err = cli.PrintJSON(cmd, f)
	case c.asCSV:
		err = report.PrintFleetCSV(cmd.OutOrStdout(), f)
	default:
		err = report.PrintFleet(cmd.OutOrStdout(), f)
	}
	return cmp.Or(err, cli.ExitFor(f.Reason))
}
