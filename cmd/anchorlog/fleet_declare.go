package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// A declareCall is one call of "fleet declare".
type declareCall struct {
	declarationFlags
	lostAfter uint64
	erased    []string
	retain    time.Duration
}

func newFleetDeclareCommand() *cobra.Command {
	var c declareCall
	cmd := &cobra.Command{
		Use:   "declare DIR {ID --lost-after N | ID --erased RECORDS | --retain DURATION} --reason TEXT",
		Short: "Declare that records are lost or erased, or when they expire",
		Long: `Declare that records are lost or erased, or when they expire.

Each is an exception. An audit that rests on one lists it, and it counts only if it was
declared before the audit was announced.

--lost-after is for a restore from a backup. It covers what the id has anchored until now.
The machine goes on with a new key, which is enrolled with --new-chain.

--erased excuses the gaps that "anchorlog erase" leaves. The id must have anchored the records.

--retain lets every machine drop its oldest records with "anchorlog prune", once they
have been anchored for that long. It replaces an earlier retention.`,
		Example: `  anchorlog fleet declare ~/fleet $ID --lost-after 1200 --reason "restored from Monday's backup"
  anchorlog fleet declare ~/fleet $ID --erased 7,12-40 --reason "erasure request 114"
  anchorlog fleet declare ~/fleet --retain 180d --reason "records policy"`,
		Args: cli.Positional(cobra.RangeArgs(1, 2)),
		RunE: c.run,
	}
	c.add(cmd)
	cmd.Flags().Uint64Var(&c.lostAfter, "lost-after", 0, "the number `N` of records that survive, which is 0 if all are lost")
	cmd.Flags().StringArrayVar(&c.erased, "erased", nil, "the numbers of the `RECORDS` that are erased, as in 7,12-40")
	cmd.Flags().Var(cli.DurationValue(&c.retain), "retain", "records expire once they have been anchored for this `DURATION`")
	return cmd
}

func (c *declareCall) run(cmd *cobra.Command, args []string) error {
	var given []string
	for _, name := range []string{"lost-after", "erased", "retain"} {
		if cmd.Flags().Changed(name) {
			given = append(given, name)
		}
	}
	switch {
	case len(given) != 1:
		return cli.Usagef(cmd, "exactly one of --lost-after N, --erased RECORDS and --retain DURATION is required")
	case given[0] == "retain" && len(args) > 1:
		return cli.Usagef(cmd, "--retain is about every machine of the fleet, so it takes no ID")
	case given[0] == "retain":
		return c.declareRetention(cmd, args[0])
	case len(args) == 1:
		return cli.Usagef(cmd, "--%s needs the ID whose records they are, after DIR", given[0])
	case given[0] == "erased":
		return c.declareErasure(cmd, args)
	}
	return c.declareLoss(cmd, args)
}

func (c *declareCall) declareLoss(cmd *cobra.Command, args []string) error {
	folder, id, err := c.open(cmd, args)
	if err != nil {
		return err
	}
	outcome, err := folder.DeclareLost(cmd.Context(), id, c.lostAfter, c.reason)
	if err != nil {
		return keeperError(err)
	}
	done := fmt.Sprintf("Declared that the records of %.8s… after %d are lost. Every audit will show that.", id, c.lostAfter)
	if len(outcome.Added) == 0 {
		done = "Nothing new: that loss is declared already."
	}
	printOutcome(cmd, done, outcome)
	return nil
}

func (c *declareCall) declareErasure(cmd *cobra.Command, args []string) error {
	records, err := recordset.Parse(strings.Join(c.erased, ","))
	if err != nil {
		return cli.Usagef(cmd, "--erased: %v", err)
	}
	folder, id, err := c.open(cmd, args)
	if err != nil {
		return err
	}
	outcome, err := folder.DeclareErased(cmd.Context(), id, records, c.reason)
	if err != nil {
		return keeperError(err)
	}
	done := fmt.Sprintf("Declared the erasure of %s of %.8s…. That removes nothing: \"anchorlog erase\" does, on the machine.",
		display.Count(records.Count(), "record"), id)
	if len(outcome.Added) == 0 {
		done = "Nothing new: that erasure is declared already."
	}
	printOutcome(cmd, done, outcome)
	return nil
}

func (c *declareCall) declareRetention(cmd *cobra.Command, dir string) error {
	if c.reason == "" {
		return cli.Usagef(cmd, "--reason TEXT is required")
	}
	folder, err := c.keeperFlags.open(dir)
	if err != nil {
		return err
	}
	outcome, err := folder.DeclareRetention(cmd.Context(), c.retain, c.reason)
	if err != nil {
		return keeperError(err)
	}
	done := fmt.Sprintf("Declared that records expire %s after they were anchored. That removes nothing: \"anchorlog prune\" does, "+
		"on each machine.", report.Age(c.retain))
	if len(outcome.Added) == 0 {
		done = "Nothing new: that retention is declared already."
	}
	printOutcome(cmd, done, outcome)
	return nil
}
