package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/drop"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

func newEraseCommand() *cobra.Command {
	var flags dropFlags
	cmd := &cobra.Command{
		Use:   "erase HOME --record RECORDS",
		Short: "Drop the named records, as for an erasure request",
		Long: `Drop the named records, as for an erasure request. This cannot be undone.

Hashes stay in the records' place, and the other records keep their numbers, which "anchorlog show"
gives. It first checks the chain, and records and anchors an event that says what goes. Recorders and
"watch" can keep running. It needs the log, and room on the disk for a copy of the records that stay.

Audits fail until the fleet declares the erasure. Older packs and backups still hold the records.`,
		Example: `  anchorlog erase ~/agent --record 7,12-40 --dry-run
  anchorlog erase ~/agent --record 7`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.add(cmd)
	named := cmd.Flags().StringArray("record", nil, "the `RECORDS` to erase, by number, as in 7,12-40")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		records, err := recordset.Parse(strings.Join(*named, ","))
		if err != nil {
			return cli.Usagef(cmd, "--record: %v", err)
		}
		erase := func(opts drop.Options) (*drop.Result, error) {
			return drop.Erase(cmd.Context(), args[0], records, opts)
		}
		return flags.run(cmd, erase, func(w io.Writer, r *drop.Result) { printErased(w, r, records) })
	}
	return cmd
}

func printErased(w io.Writer, r *drop.Result, named recordset.Set) {
	if r.Count == 0 {
		fmt.Fprintf(w, "Nothing to erase: the home has only hashes of %s already.\n", named)
	} else {
		printDropped(w, r, "Erased", "Would erase")
	}
	fmt.Fprintf(w, "Audits of the home fail until its fleet has declared the erasure:\n"+
		"  anchorlog fleet declare DIR %s --erased %s --reason TEXT\n", r.ID, named)
	fmt.Fprintln(w, "Older packs, disclosures and backups still hold what is erased here.")
}
