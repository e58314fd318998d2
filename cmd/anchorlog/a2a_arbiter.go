package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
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

// This file has what check, show and replay need to read a bundle in a store's place.

// arbiterHelp ends the help of those commands.
const arbiterHelp = `

STORE may be a file from "a2a bundle", which is judged offline. Then give your own
--policy, a --fleet DID=ID for each of the two parties, and the period's end, --until.`

// termsFlags give the terms on which a bundle is made or judged.
type termsFlags struct {
	policyPath    *string
	fleets        fleetFlags
	since, until  time.Time
	documentPaths []string
}

// addPeriod gives cmd --since and --until, whose usage starts with prefix.
func (f *termsFlags) addPeriod(cmd *cobra.Command, prefix string) {
	cmd.Flags().Var(cli.TimeValue(&f.since), "since", prefix+"the `TIME` at which the period starts (default: with the first call)")
	cmd.Flags().Var(cli.TimeValue(&f.until), "until", prefix+"the `TIME` at which the period ends")
}

func (f *termsFlags) read(cmd *cobra.Command, clients *cli.ClientFlags, rules a2a.Rules) (callbundle.Terms, error) {
	terms := callbundle.Terms{Since: f.since, Until: f.until, RostersAsOf: f.fleets.asOf, Rules: rules}
	if len(f.fleets.ids) == 0 || f.until.IsZero() {
		return terms, cli.Usagef(cmd, "a bundle needs --fleet DID=ID for each of the two parties, and the period's end, --until TIME; "+
			"they are never taken from a file")
	}
	var err error
	terms.Fleets, err = f.fleets.named(cmd)
	if err != nil {
		return terms, err
	}
	if err := terms.Validate(); err != nil {
		return terms, cli.UsageError(cmd, err)
	}
	terms.Policy, err = cli.ReadPolicy(cmd, *f.policyPath)
	if err != nil {
		return terms, err
	}
	terms.Documents, err = readDocuments(f.documentPaths)
	if err != nil {
		return terms, err
	}
	terms.Client, err = clients.Options()
	terms.Client.Token = "" // in these commands the token is a store's, and must not go to a log
	return terms, err
}

// arbiterFlags belong to the commands that read a store or a bundle.
type arbiterFlags struct {
	callFlags
	terms  termsFlags
	online bool
}

// bundleOnlyFlags mean nothing to a store, which has its own policy and rosters.
var bundleOnlyFlags = []string{"policy", "fleet", "fleet-as-of", "since", "until", "did-document", "ask-logs"}

// Add gives cmd the flags, and their help.
func (f *arbiterFlags) Add(cmd *cobra.Command) {
	const prefix = "for a bundle: "
	f.callFlags.Add(cmd)
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + arbiterHelp
	flags := cmd.Flags()
	f.terms.policyPath = cli.AddPolicyFlag(cmd)
	flags.Lookup("policy").Usage = prefix + flags.Lookup("policy").Usage
	f.terms.addPeriod(cmd, prefix)
	flags.StringSliceVar(&f.terms.fleets.ids, "fleet", nil, prefix+"a party and its fleet, as `DID=ID`; give it for each of the two")
	flags.Var(cli.TimeValue(&f.terms.fleets.asOf), "fleet-as-of", prefix+"demand rosters that are complete up to this later `TIME`")
	flags.StringArrayVar(&f.terms.documentPaths, "did-document", nil, prefix+"trust this did:web document `FILE`")
	flags.BoolVar(&f.online, "ask-logs", false, prefix+"also ask the logs for the true times, and whether the rosters are the latest")
}

// namesBundle reports whether name is a file. If not, it refuses the flags that a store would ignore.
func (f *arbiterFlags) namesBundle(cmd *cobra.Command, name string) (bool, error) {
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() {
		return true, nil
	}
	i := slices.IndexFunc(bundleOnlyFlags, cmd.Flags().Changed)
	switch {
	case i < 0:
		return false, nil
	case err != nil && !isStoreURL(name):
		return false, err
	}
	return false, cli.Usagef(cmd, "--%s goes with a bundle, which is one file; a store goes by what it was given at its imports",
		bundleOnlyFlags[i])
}

// with runs onBundle or onStore, by what name is.
func (f *arbiterFlags) with(
	cmd *cobra.Command, name string, onBundle func(*callbundle.Case) error, onStore func(callStore, client.Options) error,
) error {
	isFile, err := f.namesBundle(cmd, name)
	if err != nil {
		return err
	}
	if !isFile {
		return withStore(name, &f.ClientFlags, store.Open, onStore)
	}
	file, err := callfile.Open(name)
	if errors.Is(err, callfile.ErrOtherFile) {
		return fmt.Errorf("%w; name a store's folder, or a file from \"anchorlog a2a bundle\"", err)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	rules := f.rules
	rules.Due = time.Time{} // what is owed is told by the period
	terms, err := f.terms.read(cmd, &f.ClientFlags, rules)
	if err != nil {
		return err
	}
	terms.AskLogs = f.online
	c, err := callbundle.Open(cmd.Context(), file, terms)
	if err != nil {
		return err
	}
	defer c.Close()
	return withUnknownExit(onBundle(c))
}

// printBundleChecked prints the counts, whether the file is complete, what it has of each chain, and then the findings.
func printBundleChecked(w io.Writer, checked *callbundle.Checked) {
	scope := checked.Bundle
	fmt.Fprintln(w, display.Text(summarizeChecked(&checked.Checked)))
	between := fmt.Sprintf("between %s and %s %s", abbreviateDID(scope.Parties[0]), abbreviateDID(scope.Parties[1]), scope.Period())
	if scope.Complete {
		fmt.Fprintf(w, "  Complete: the file has every call %s that either had anchored by %s.\n", between, display.Time(scope.Due))
	} else {
		fmt.Fprintf(w, "  Not complete: calls %s may be missing.\n", between)
	}
	printChains(w, checked.Chains, "no usable pack")
	if !scope.RostersAsOf.IsZero() {
		fmt.Fprintf(w, "  Both rosters are whole as of %s.\n", display.Time(scope.RostersAsOf))
	}
	if scope.OtherCalls > 0 {
		fmt.Fprintf(w, "  Not judged: %s outside the period or with others.\n", display.Count(scope.OtherCalls, "call"))
	}
	for _, note := range checked.Notes {
		fmt.Fprintf(w, "  %s\n", display.Text(note))
	}
	if !checked.LogsAsked {
		fmt.Fprintln(w, "  The logs were not asked, so a record may have been anchored earlier than the file says.")
	}
	printCallFindings(w, checked.Verdict, true)
}
