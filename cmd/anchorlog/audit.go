package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// auditFlags are those that audit and lookup share.
type auditFlags struct {
	policy *string
	json   *bool
	asOf   time.Time
	client cli.ClientFlags
}

func (f *auditFlags) add(cmd *cobra.Command) {
	f.policy, f.json = cli.AddPolicyFlag(cmd), cli.AddJSONFlag(cmd)
	f.client.Add(cmd)
	f.asOf = cli.Before(time.Now(), audit.DefaultMaxAge)
	cmd.Flags().Var(cli.TimeValue(&f.asOf), "as-of", "demand lookups no older than this `TIME`, or this long before now (default 15m)")
}

func (f *auditFlags) fill(cmd *cobra.Command, o *audit.Options) (err error) {
	o.AsOf = f.asOf
	if o.Policy, err = cli.ReadPolicy(cmd, *f.policy); err == nil {
		o.Client, err = f.client.Options()
	}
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

func newAuditCommand() *cobra.Command {
	var (
		f        auditFlags
		o        audit.Options
		installs []string
		breaks   []uint
		roster   string
		page     string
		asCSV    bool
	)
	cmd := &cobra.Command{
		Use:   "audit {PATH --install ID | --roster FILE} --policy FILE",
		Short: "Hold a home, chain, pack or disclosure against its anchors",
		Long: `Hold a home, chain, pack or disclosure against its anchors: are these the records
that the install anchored, are they all of them, and by when did they exist?

Bring the policy and the install's id yourself. Evidence vouches for neither.`,
		Example: `  anchorlog audit ~/agent --policy policy --install $ID
  anchorlog audit trail.zip --offline --as-of 48h --policy policy --install $ID --html report.html
  anchorlog audit --roster fleet.txt --policy policy --max-lag 10m --csv > fleet.csv`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// This comes before every check, that of the arguments too.
			if err := withdrawReport(page); err != nil {
				return err
			}
			if err := cli.Positional(cobra.MaximumNArgs(1))(cmd, args); err != nil {
				return err
			}
			single := roster == ""
			if single != (len(args) == 1) || single != (len(installs) > 0) {
				return cli.Usagef(cmd, "give either PATH and --install ID, or --roster FILE")
			}
			if asCSV && *f.json {
				return cli.Usagef(cmd, "choose one of --csv and --json")
			}
			if asCSV && single {
				return cli.Usagef(cmd, `--csv is the table of a fleet, and needs --roster; "anchorlog show --csv" lists a chain's records`)
			}
			if cmd.Flags().Changed("max-lag") && o.MaxLag <= 0 {
				return cli.Usagef(cmd, "--max-lag must be more than zero")
			}
			if cmd.Flags().Changed("max-silence") && o.MaxSilence <= 0 {
				return cli.Usagef(cmd, "--max-silence must be more than zero")
			}
			if roster != "" && len(breaks) > 0 {
				return cli.Usagef(cmd, "--accept-break is about one chain; audit that one by its path")
			}
			for _, line := range breaks {
				o.AcceptBreaks = append(o.AcceptBreaks, uint64(line))
			}
			ids, err := parseInstallIDs(cmd, installs)
			if err != nil {
				return err
			}
			if err := f.fill(cmd, &o); err != nil {
				return err
			}
			if !single {
				return reportFleet(cmd, roster, o, fleetOutput{page: page, asJSON: *f.json, asCSV: asCSV})
			}
			update, finish := cli.NewProgress("auditing")
			o.Progress = update
			r, err := audit.Audit(cmd.Context(), args[0], ids, o)
			finish()
			if err != nil {
				return err
			}
			if err := writeAuditPage(page, newAuditPage(r, ids, o)); err != nil {
				return err
			}
			if *f.json {
				return cmp.Or(cli.PrintJSON(cmd, r), cli.ExitFor(r.Reason))
			}
			printAuditReport(cmd.OutOrStdout(), r)
			return cli.ExitFor(r.Reason)
		},
	}
	cmd.SetFlagErrorFunc(withdrawAfterFlagError)
	f.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&asCSV, "csv", false, "print a fleet's table as CSV")
	flags.StringSliceVar(&installs, "install", nil, "the install's `ID`; repeat it for every key that the chain has had")
	flags.StringVar(&roster, "roster", "", "audit the fleet in this `FILE`, with lines \"ID LABEL [PATH]\"")
	flags.StringVar(&page, "html", "", "also write the report to this `FILE`, as one page that prints well")
	flags.BoolVar(&o.Offline, "offline", false, "judge a pack or a disclosure without the log")
	flags.Var(cli.DurationValue(&o.MaxLag), "max-lag", "fail if a record was anchored more than this `DURATION` after its own ts")
	flags.Var(cli.DurationValue(&o.MaxSilence), "max-silence", "fail if the install ever made no statement for longer than this `DURATION`")
	flags.BoolVar(&o.Strict, "strict", false, "fail if records follow the last anchor; exit 3 if a roster's line has no path")
	flags.UintSliceVar(&breaks, "accept-break", nil, "acknowledge the broken link on this `LINE`")
	flags.BoolVar(&o.Plain, "plain", false, "check no links, for a log whose prevHash is not OATR's")
	return cmd
}

func newLookupCommand() *cobra.Command {
	var (
		f      auditFlags
		record uint64
		out    string
	)
	cmd := &cobra.Command{
		Use:   "lookup ID --policy FILE",
		Short: "Show an install's latest statement, verified",
		Example: `  anchorlog lookup $ID --policy policy
  anchorlog lookup $ID --policy policy --record 42 -o 42.tlog-proof`,
		Args: cli.Positional(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			saved := false
			defer func() {
				if !saved {
					warnOfOldReceipt(cmd, out)
				}
			}()
			ids, err := parseInstallIDs(cmd, args)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("record") && record == 0 {
				return cli.Usagef(cmd, "records are numbered from 1")
			}
			var o audit.Options
			if err := f.fill(cmd, &o); err != nil {
				return err
			}
			if err := checkReplaceable(out, isStatementReceipt); err != nil {
				return err
			}
			r, found, err := audit.Lookup(cmd.Context(), ids[0], record, o)
			if err != nil {
				return err
			}
			if r.OK {
				if err := saveReceipt(out, found.Receipt); err != nil {
					return err
				}
				saved = true
			}
			if *f.json {
				doc := struct {
					cli.Envelope[audit.Finding]
					Anchored  uint64         `json:"anchored"`
					Anchors   []audit.Anchor `json:"anchors"`
					Statement *audit.Found   `json:"statement"`
					AsOf      time.Time      `json:"asOf,omitzero"`
				}{cli.NewEnvelope(r.Reason, r.Findings), r.Anchored, r.Anchors, found, r.AsOf}
				return cmp.Or(cli.PrintJSON(cmd, doc), cli.ExitFor(r.Reason))
			}
			w := cmd.OutOrStdout()
			if !r.OK {
				printAuditFindings(w, r)
				printAuditAdvice(w, r)
				return cli.ExitFor(r.Reason)
			}
			fmt.Fprintf(w, "%s anchored, as of %s\n", display.Count(r.Anchored, "record"), display.Time(r.AsOf))
			fmt.Fprintf(w, "The statement at index %d of %s covers %s, with the root %s, and existed by %s.\n",
				found.Index, display.Text(found.Log), display.Count(found.Records, "record"), found.Root, display.Time(found.Time))
			if found.Closed {
				fmt.Fprintln(w, "It closes the series.")
			}
			if record > 0 {
				fmt.Fprintf(w, "That it is the first to cover record %d, and was accepted, is the log's word.\n", record)
			}
			return nil
		},
	}
	f.add(cmd)
	cmd.Flags().Uint64Var(&record, "record", 0, "show the first statement that covers record `N`")
	cmd.Flags().StringVarP(&out, "output", "o", "", "save the statement's receipt to `FILE`")
	return cmd
}
