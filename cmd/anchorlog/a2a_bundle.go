package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callbundle"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence/callfile"
)

// a2aBundleFlags are those of "a2a bundle".
type a2aBundleFlags struct {
	termsFlags
	clients      cli.ClientFlags
	out          string
	grace        time.Duration
	revealOthers bool
	asJSON       *bool
}

func newA2ABundleCommand() *cobra.Command {
	var flags a2aBundleFlags
	cmd := &cobra.Command{
		Use:   "bundle PATH… -o FILE --fleet DID=ID --fleet-pack PATH… --until TIME --policy FILE",
		Short: "Write one file for an arbiter, with all the calls between two parties",
		Long: `Write one file for an arbiter, with all the calls between two parties in a period:
the chains that each enrolled for the other, their fleets' packs, payloads, pacts and
DID documents. "check", "show" and "replay" read it offline.

Each PATH is a store's folder or URL, a home, a pack, another bundle, or a folder of
payloads. Give --fleet and --fleet-pack once for each party, in the same order.

A file that is not complete is still written, and the exit code is then 3.`,
		Args: cli.Positional(cobra.MinimumNArgs(1)),
	}
	flags.clients.Add(cmd)
	flags.asJSON = cli.AddJSONFlag(cmd)
	flags.policyPath = cli.AddPolicyFlag(cmd)
	flags.fleets.add(cmd, "a party and its fleet, as `DID=ID`; give it for each of the two")
	flags.addPeriod(cmd, "")
	cmd.Flags().StringArrayVar(&flags.documentPaths, "did-document", nil, "also put in this did:web document `FILE`")
	cmd.Flags().StringVarP(&flags.out, "output", "o", "", "the `FILE` to write")
	cli.AddDurationFlag(cmd, &flags.grace, "grace", defaultGrace,
		"the `DURATION` that a party has to anchor a call; the chains go on for so long at both ends of the period")
	cmd.Flags().BoolVar(&flags.revealOthers, "reveal-others", false,
		"also put in general chains, and any that hold records of calls with others")
	cmd.RunE = flags.run
	return cmd
}

func (f *a2aBundleFlags) run(cmd *cobra.Command, paths []string) error {
	if f.out == "" {
		return cli.Usagef(cmd, "-o FILE is required")
	}
	if len(f.fleets.ids) != len(f.fleets.paths) {
		return cli.Usagef(cmd, "give one --fleet-pack PATH for each --fleet, in the same order")
	}
	terms, err := f.read(cmd, &f.clients, a2a.Rules{Skew: defaultSkew, Grace: &f.grace})
	if err != nil {
		return err
	}
	if err := checkReplaceable(f.out, isBundle); err != nil {
		return err
	}
	from := callbundle.Sources{RevealOthers: f.revealOthers, Warnf: func(format string, args ...any) { cli.Warnf(cmd, format, args...) }}
	return f.withSources(from, paths, func(from callbundle.Sources) error {
		made, err := callbundle.Make(cmd.Context(), f.out, terms, from)
		if err != nil {
			return withFleetExit(withUnknownExit(err))
		}
		if *f.asJSON {
			return cmp.Or(cli.PrintJSON(cmd, made), cli.ExitFor(made.Reason))
		}
		f.printMade(cmd.OutOrStdout(), made)
		return cli.ExitFor(made.Reason)
	})
}

// withSources adds paths to the sources, and keeps the stores among them open while do runs.
func (f *a2aBundleFlags) withSources(from callbundle.Sources, paths []string, do func(callbundle.Sources) error) error {
	for i, path := range paths {
		_, err := os.Stat(filepath.Join(path, "store.db"))
		if err != nil && !isStoreURL(path) {
			from.Paths = append(from.Paths, path)
			continue
		}
		return withStore(path, &f.clients, store.Open, func(s callStore, _ client.Options) error {
			from.Stores = append(from.Stores, s)
			return f.withSources(from, paths[i+1:], do)
		})
	}
	return do(from)
}

func isBundle(path string) bool {
	file, err := callfile.Open(path)
	if err == nil {
		file.Close()
	}
	return err == nil
}

func (f *a2aBundleFlags) printMade(w io.Writer, made *callbundle.Made) {
	fmt.Fprintf(w, "Wrote %s: %s in the period, %s and %s.\n", display.Text(f.out),
		display.Count(made.Calls, "call"), display.Count(made.Packs, "pack"), display.Count(made.Payloads, "payload"))
	if made.Bundle.OtherCalls > 0 {
		fmt.Fprintf(w, "It also reveals the records of %s outside the period or with others.\n", display.Count(made.Bundle.OtherCalls, "call"))
	}
	fmt.Fprintln(w, "It reveals each fleet's whole roster, which names that party's machines and other counterparties.")
	if !made.OK {
		fmt.Fprintln(w, "It is not complete, so an arbiter's check will not pass:")
		printCallFindings(w, made.Verdict, true)
		return
	}
	fmt.Fprintf(w, "Nothing is missing. An arbiter judges the calls with its own policy, ids and period:\n"+
		"  anchorlog a2a check %s --policy FILE --fleet DID=ID --fleet DID=ID --since TIME --until TIME\n", display.ShellWord(f.out))
}
