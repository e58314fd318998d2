package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/recordtime"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/stamp"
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
		id, err := parseInstallID(cmd, text)
		if err != nil {
			return nil, err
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
	rootsPath  string
	asCSV      bool

	fleet          fleetFlags
	machine        string
	declaredBefore time.Time
}

func newAuditCommand() *cobra.Command {
	var c auditCall
	cmd := &cobra.Command{
		Use:   "audit {PATH --install ID | PATH --fleet ID --fleet-pack PATH | --roster FILE} --policy FILE",
		Short: "Hold a home, chain, pack or disclosure against its anchors",
		Long: `Hold a home, chain, pack or disclosure against its anchors: are these the records
that the install anchored, are they all of them, and by when did they exist?

A chain or a plain log may be compressed with gzip. With --install, the PATH "-" is stdin.

Bring the policy and the install's id yourself. Evidence vouches for neither.

With --fleet, the one id to bring is the fleet's. Its roster is audited first, and then every
machine that it has ever enrolled. PATH is a folder of their packs or, with --machine, one's evidence.`,
		Example: `  anchorlog audit ~/agent --policy policy --install $ID
  anchorlog audit trail.zip --offline --as-of 48h --policy policy --install $ID --html report.html
  anchorlog audit q1.zip --since 2026-01-01 --as-of 2026-04-01 --policy policy --install $ID
  anchorlog audit packs --fleet $FLEET --fleet-pack fleet.zip --policy policy --declared-before 2026-03-02
  anchorlog audit --roster fleet.txt --policy policy --max-lag 10m --csv > fleet.csv`,
		RunE: c.run,
	}
	cmd.SetFlagErrorFunc(withdrawAfterFlagError)
	c.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.asCSV, "csv", false, "print a fleet's table as CSV")
	flags.StringSliceVar(&c.installs, "install", nil, "the install's `ID`; repeat it for every key that the chain has had")
	flags.StringVar(&c.rosterPath, "roster", "", "audit the fleet in this `FILE`, with lines \"ID LABEL [PATH]\"")
	c.fleet.add(cmd, "audit the machines of the fleet with this `ID`; repeat it for each fleet that this one succeeds")
	c.fleet.addAsOf(cmd)
	flags.StringVar(&c.machine, "machine", "", "audit only the fleet's machine with this `NAME`")
	flags.Var(cli.TimeValue(&c.declaredBefore), "declared-before",
		"the `TIME` at which the audit or the dispute was announced; what the fleet declared later excuses nothing")
	flags.Var(cli.TimeValue(&c.options.Since), "since",
		"ask only about the records that were anchored from this `TIME` on; earlier ones may be left out")
	flags.StringVar(&c.options.State, "state", "", "the `DIR` that init was given as --state, whose settings name the log's files")
	flags.StringVar(&c.pagePath, "html", "", "also write the report to this `FILE`, as one page that prints well")
	flags.BoolVar(&c.options.Offline, "offline", false, "judge a pack or a disclosure without the log")
	flags.Var(cli.DurationValue(&c.options.MaxLag), "max-lag",
		"fail if a record was anchored more than this `DURATION` after its own ts")
	flags.StringVar(&c.options.TimeMember, "time-member", "",
		"take each record's time from the top-level member with this `NAME`, such as time or @timestamp, in place of ts")
	flags.Var(cli.DurationValue(&c.options.MaxSilence), "max-silence",
		"fail if the install ever made no statement for longer than this `DURATION`")
	flags.StringVar(&c.rootsPath, "tsa-roots", "",
		"demand a notary's time of the records, from an RFC 3161 authority under the root certificates in this `FILE`")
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
	if err := c.readRoots(cmd); err != nil {
		return err
	}
	if c.rosterPath != "" {
		return c.auditTextRoster(cmd)
	}
	if c.fleet.given() {
		return c.auditMachines(cmd, args[0])
	}
	return c.auditPath(cmd, args[0], ids)
}

func (c *auditCall) readRoots(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("tsa-roots") {
		return nil
	}
	if c.rootsPath == "" {
		return cli.Usagef(cmd, "--tsa-roots is empty; give the file of root certificates")
	}
	file, err := durable.ReadFile(c.rootsPath, stamp.MaxRootsSize)
	if err != nil {
		return fmt.Errorf("--tsa-roots: %w", err)
	}
	c.options.TSARoots, err = stamp.ParseRoots(file)
	if err != nil {
		return fmt.Errorf("--tsa-roots %s: %w", c.rootsPath, err)
	}
	return nil
}

func (c *auditCall) checkUsage(cmd *cobra.Command, args []string) error {
	if err := cli.Positional(cobra.MaximumNArgs(1))(cmd, args); err != nil {
		return err
	}
	hasPath, hasInstalls, hasRoster := len(args) == 1, len(c.installs) > 0, c.rosterPath != ""
	ofOnePath := hasPath && hasInstalls && !hasRoster && !c.fleet.given()
	ofTextRoster := hasRoster && !hasPath && !hasInstalls && !c.fleet.given()
	ofFleet := hasPath && c.fleet.given() && !hasInstalls && !hasRoster
	needsFleet := slices.ContainsFunc([]string{"machine", "declared-before", "fleet-as-of"}, cmd.Flags().Changed)
	switch {
	case c.fleet.given() && !ofFleet:
		return cli.Usagef(cmd, "--fleet takes one PATH, such as a folder of packs, and neither --install nor --roster")
	case !ofOnePath && !ofTextRoster && !ofFleet:
		return cli.Usagef(cmd, "give either PATH and --install ID, or --roster FILE, or PATH and --fleet ID")
	case ofFleet && args[0] == "-":
		return cli.Usagef(cmd, "a fleet's evidence cannot come from stdin; save it to a file or a folder")
	case c.options.State != "" && (!ofOnePath || args[0] == "-"):
		return cli.Usagef(cmd, "--state is about one install; give its folder as PATH, and --install")
	case needsFleet && !ofFleet:
		return cli.Usagef(cmd, "--machine, --declared-before and --fleet-as-of are about a fleet, and need --fleet")
	case cmd.Flags().Changed("machine") && c.machine == "":
		return cli.Usagef(cmd, "--machine is empty; give the machine's name in the roster")
	case c.options.Since.After(time.Now()):
		return cli.Usagef(cmd, "--since is in the future, so the period would hold nothing")
	case cmd.Flags().Changed("as-of") && c.options.Since.After(c.asOf):
		return cli.Usagef(cmd, "--since is after --as-of, so the period would end before it starts")
	case c.asCSV && *c.json:
		return cli.Usagef(cmd, "choose one of --csv and --json")
	case c.asCSV && ofOnePath:
		return cli.Usagef(cmd, `--csv is the table of a fleet, and needs --roster or --fleet; "anchorlog show --csv" lists a chain's records`)
	case cmd.Flags().Changed("max-lag") && c.options.MaxLag <= 0:
		return cli.Usagef(cmd, "--max-lag must be more than zero")
	case cmd.Flags().Changed("max-silence") && c.options.MaxSilence <= 0:
		return cli.Usagef(cmd, "--max-silence must be more than zero")
	case cmd.Flags().Changed("time-member") && c.options.TimeMember == "":
		return cli.Usagef(cmd, "--time-member is empty; give the member's name")
	case ofFleet && c.machine == "" && len(c.breaks) > 0:
		return cli.Usagef(cmd, "--accept-break is about one chain; name its machine with --machine")
	case ofTextRoster && len(c.breaks) > 0:
		return cli.Usagef(cmd, "--accept-break is about one chain; audit that one by its path")
	}
	return recordtime.Member(c.options.TimeMember).Check()
}

func (c *auditCall) auditPath(cmd *cobra.Command, path string, ids []anchor.ID) error {
	showProgress, clearProgress := cli.NewProgress("auditing")
	if path == "-" {
		// There is no progress to show, since the size is unknown.
		c.options.Stdin = interruptible(cmd.Context(), cmd.InOrStdin())
	} else {
		c.options.Progress = showProgress
	}
	// A pack's receipts leave much garbage beside a small heap.
	if c.options.Offline {
		serve.PaceCollector()
	}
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

func (c *auditCall) auditTextRoster(cmd *cobra.Command) error {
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
