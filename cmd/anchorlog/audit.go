package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

func init() {
	register(groupAudit, newAuditCommand, newLookupCommand, newPackCommand, newDiscloseCommand)
}

// auditFlags are those that audit and lookup share.
type auditFlags struct {
	policy *string
	json   *bool
	asOf   time.Time
	client clientFlags
}

func (f *auditFlags) add(cmd *cobra.Command) {
	f.policy, f.json = addPolicyFlag(cmd), addJSONFlag(cmd)
	f.client.add(cmd)
	f.asOf = before(time.Now(), audit.DefaultMaxAge)
	cmd.Flags().Var(timeFlag{&f.asOf}, "as-of", "demand lookups no older than this `TIME`, or this long before now (default 15m)")
}

func (f *auditFlags) fill(cmd *cobra.Command, o *audit.Options) (err error) {
	o.AsOf = f.asOf
	if o.Policy, err = readPolicy(cmd, *f.policy); err == nil {
		o.Client, err = f.client.options()
	}
	return err
}

func parseInstallIDs(cmd *cobra.Command, texts []string) (ids []anchor.ID, err error) {
	for _, text := range texts {
		id, err := anchor.ParseID(text)
		if err != nil {
			return nil, usageError(cmd, err)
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
			if err := positional(cobra.MaximumNArgs(1))(cmd, args); err != nil {
				return err
			}
			single := roster == ""
			if single != (len(args) == 1) || single != (len(installs) > 0) {
				return usagef(cmd, "give either PATH and --install ID, or --roster FILE")
			}
			if asCSV && *f.json {
				return usagef(cmd, "choose one of --csv and --json")
			}
			if asCSV && single {
				return usagef(cmd, `--csv is the table of a fleet, and needs --roster; "anchorlog show --csv" lists a chain's records`)
			}
			if cmd.Flags().Changed("max-lag") && o.MaxLag <= 0 {
				return usagef(cmd, "--max-lag must be more than zero")
			}
			if cmd.Flags().Changed("max-silence") && o.MaxSilence <= 0 {
				return usagef(cmd, "--max-silence must be more than zero")
			}
			if roster != "" && len(breaks) > 0 {
				return usagef(cmd, "--accept-break is about one chain; audit that one by its path")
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
			update, finish := newProgress("auditing")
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
				return cmp.Or(printJSON(cmd, r), exitFor(r.Reason))
			}
			printAuditReport(cmd.OutOrStdout(), r)
			return exitFor(r.Reason)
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
	flags.Var(durationFlag{&o.MaxLag}, "max-lag", "fail if a record was anchored more than this `DURATION` after its own ts")
	flags.Var(durationFlag{&o.MaxSilence}, "max-silence", "fail if the install ever made no statement for longer than this `DURATION`")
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
		Args: positional(cobra.ExactArgs(1)),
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
				return usagef(cmd, "records are numbered from 1")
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
					envelope[audit.Finding]
					Anchored  uint64         `json:"anchored"`
					Anchors   []audit.Anchor `json:"anchors"`
					Statement *audit.Found   `json:"statement"`
					AsOf      time.Time      `json:"asOf,omitzero"`
				}{newEnvelope(r.Reason, r.Findings), r.Anchored, r.Anchors, found, r.AsOf}
				return cmp.Or(printJSON(cmd, doc), exitFor(r.Reason))
			}
			w := cmd.OutOrStdout()
			if !r.OK {
				printAuditFindings(w, r)
				printAuditAdvice(w, r)
				return exitFor(r.Reason)
			}
			fmt.Fprintf(w, "%s anchored, as of %s\n", count(r.Anchored, "record"), formatTime(r.AsOf))
			fmt.Fprintf(w, "The statement at index %d of %s covers %s, with the root %s, and existed by %s.\n",
				found.Index, printable(found.Log), count(found.Records, "record"), found.Root, formatTime(found.Time))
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
