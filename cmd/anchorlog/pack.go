package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newPackCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "pack HOME -o FILE [--since TIME] [--until TIME] [--resolution DURATION]",
		Short: "Write a zip of the chain, or of one period, with all that an offline audit needs",
		Long: `Write a zip of the chain, or of one period, with all that an offline audit needs.

A period goes by when records were anchored, and never by their own times. It starts after the last
statement before --since. It ends at the first lookup that the install kept from --until on; an install
keeps one a day. The command says where both edges fell.

With --resolution, the pack leaves out receipts as long as no record's time gets later by more than that.
Every record is still proved. But offline, such a pack cannot rule out a silence, or meet a shorter --max-lag.`,
		Example: `  anchorlog pack ~/agent -o trail.zip
  anchorlog pack ~/agent --since 2026-01-01 --until 2026-04-01 -o q1.zip
  anchorlog pack ~/agent --resolution 1h -o years.zip`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	var since, until time.Time
	cmd.Flags().Var(cli.TimeValue(&since), "since", "leave out the records that were anchored before this `TIME`")
	cmd.Flags().Var(cli.TimeValue(&until), "until", "leave out the records that were anchored after the first lookup from this `TIME` on")
	var resolution time.Duration
	cmd.Flags().Var(cli.DurationValue(&resolution), "resolution", "keep only enough receipts to date each record to within this `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.requireOutput(cmd); err != nil {
			return err
		}
		if err := checkPeriod(cmd, since, until); err != nil {
			return err
		}
		if resolution > 0 && resolution < time.Second {
			return cli.Usagef(cmd, "--resolution has to be a second or more, since witnesses' times are whole seconds")
		}
		job, err := flags.newExport(cmd, args[0])
		if err != nil {
			return err
		}
		job.opts.Since, job.opts.Until = since, until
		job.opts.Resolution = resolution
		r, err := job.run(cmd, func(opts audit.Options) (*audit.Report, bool, error) {
			return audit.Pack(cmd.Context(), job.out, job.chain, job.ids, opts)
		})
		if err != nil {
			return err
		}
		if r.OK && r.Unanchored > 0 {
			cli.Warnf(cmd, `no anchor covers %s at the chain's end; to prove all, run "anchorlog submit" and pack again`,
				display.Count(r.Unanchored, "record"))
		}
		job.printHowToAudit(cmd, r)
		job.printEdges(cmd, r)
		if r.Resolution != nil {
			fmt.Fprintf(cmd.OutOrStdout(), "\n%v\n", r.Resolution)
		}
		return nil
	}
	return cmd
}

func checkPeriod(cmd *cobra.Command, since, until time.Time) error {
	switch {
	case since.After(time.Now()):
		return cli.Usagef(cmd, "--since is in the future, so the period would hold nothing")
	case until.After(time.Now()):
		return cli.Usagef(cmd, "--until is in the future, and no lookup can be from then yet; leave it out to pack up to now")
	case !until.IsZero() && since.After(until):
		return cli.Usagef(cmd, "--since is after --until")
	}
	return nil
}

// printEdges says what a pack for a period reveals, since its edges lie at statements and not at the times given.
func (e *export) printEdges(cmd *cobra.Command, r *audit.Report) {
	since, until := e.opts.Since, e.opts.Until
	if since.IsZero() && until.IsZero() {
		return
	}
	out := cmd.OutOrStdout()
	var skipped uint64
	if len(r.Gaps) > 0 && r.Gaps[0].First == 1 {
		skipped = r.Gaps[0].Last
	}
	anchoredInPeriod := slices.ContainsFunc(r.Gaps, func(g audit.Gap) bool { return g.Excuse != audit.ExcusePeriod })
	switch {
	case r.Omitted == r.Records && r.AsOf.Before(r.Since):
		fmt.Fprintln(out, "\nThe pack shows no record, and is from before the period. Pack again in five minutes.")
	case r.Omitted == r.Records && anchoredInPeriod:
		fmt.Fprintln(out, "\nThe pack shows no record: the home no longer has those of the period.")
	case r.Omitted == r.Records:
		fmt.Fprintln(out, "\nThe pack shows no record: none was anchored in the period.")
	default:
		shown := display.Count(r.Records-r.Omitted, "record")
		fmt.Fprintf(out, "\nThe pack shows %s, from record %d to record %d.\n", shown, skipped+1, r.Records)
	}
	if skipped > 0 {
		fmt.Fprintf(out, "  Start: it has only hashes of the %s that had been anchored by %s. Any that were written before the period,\n"+
			"  and anchored in it, are shown.\n", display.Count(skipped, "record"), display.Time(r.Gaps[0].By))
	}
	if until.IsZero() {
		return
	}
	anchors := slices.DeleteFunc(slices.Clone(r.Anchors), func(a audit.Anchor) bool { return a.Latest == nil || a.Ended })
	if len(anchors) == 0 {
		return
	}
	latest := slices.MaxFunc(anchors, func(a, b audit.Anchor) int { return a.AsOf.Compare(b.AsOf) })
	if latest.AsOf.After(until) {
		fmt.Fprintf(out, "  End: the first lookup from --until on is as of %s, which is %s later. All that was anchored by then is shown.\n",
			display.Time(latest.AsOf), latest.AsOf.Sub(until).Round(time.Second))
	}
	endsSooner := func(a audit.Anchor) bool {
		return a.Install != latest.Install && a.AsOf.Before(latest.AsOf) && a.Latest.Records < latest.Latest.Records
	}
	if slices.ContainsFunc(anchors, endsSooner) {
		fmt.Fprintf(out, "  That lookup is of the key %s, and another key's would end the pack sooner. If this key came after the period,\n"+
			"  and the auditor does not ask for it, name only the earlier keys with --install.\n", latest.Install)
	}
}
