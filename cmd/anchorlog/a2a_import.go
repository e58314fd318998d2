package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/callimport"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// a2aImportFlags are those of "a2a import".
type a2aImportFlags struct {
	clients       cli.ClientFlags
	policyPath    *string
	asJSON        *bool
	rosterPath    string
	fleets        fleetFlags
	installs      []string
	documentPaths []string
	noPayloads    bool
	whole         bool
	since         time.Time
}

func newA2AImportCommand() *cobra.Command {
	var flags a2aImportFlags
	cmd := &cobra.Command{
		Use:   "import STORE [PATH…] (--fleet DID=ID --fleet-pack PATH… | --roster FILE) --policy FILE",
		Short: "Audit parties' chains, and take their anchored call records",
		Long: `Audit each PATH, a party's home or pack, and take the call records that an anchor
covers and that the store lacks. A home's payloads are taken too. With no PATH,
those on the roster are imported. A new STORE folder is made. A proxy's home also
stands for those of its counterparties, in HOME/peers.

Each party's installs are those that its fleet enrols with its DID: give --fleet and
--fleet-pack once for each party, in the same order. Without "DID=", a fleet is taken
at its word for whose it is. A text roster has a line "ID DID [PATH]" for each install.

A server has its own roster and policy, so a party pushes with just:
anchorlog a2a import URL HOME`,
		Args: cli.Positional(cobra.MinimumNArgs(1)),
	}
	flags.clients.Add(cmd)
	flags.policyPath = cli.AddPolicyFlag(cmd)
	flags.asJSON = cli.AddJSONFlag(cmd)
	cmd.Flags().StringVar(&flags.rosterPath, "roster", "", "the `FILE` that says which installs are whose")
	flags.fleets.add(cmd, partyFleetUsage)
	flags.fleets.addAsOf(cmd)
	cmd.Flags().StringArrayVar(&flags.installs, "install", nil,
		"the `ID` of the install whose chain PATH is, if neither PATH nor the roster says")
	cmd.Flags().StringArrayVar(&flags.documentPaths, "did-document", nil,
		"also trust this did:web document `FILE`, such as one with a key that was rotated out")
	cmd.Flags().BoolVar(&flags.noPayloads, "no-payloads", false, "leave the homes' payloads where they are")
	cmd.Flags().BoolVar(&flags.whole, "whole", false, "audit and send all of a home's chain, and not only what is new")
	cmd.Flags().Var(cli.TimeValue(&flags.since), "since", "accept evidence that leaves out the records anchored before this `TIME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0], args[1:]) }
	return cmd
}

func (f *a2aImportFlags) run(cmd *cobra.Command, storeName string, paths []string) error {
	remote := isStoreURL(storeName)
	switch {
	case !remote && f.rosterPath == "" && !f.fleets.given():
		return cli.Usagef(cmd, "--roster FILE is required, or --fleet and --fleet-pack for each party")
	case remote && f.fleets.given():
		return cli.Usagef(cmd, "a server goes by the fleets that its operator gave it; leave out --fleet and --fleet-pack")
	case !f.fleets.given() && !f.fleets.asOf.IsZero():
		return cli.Usagef(cmd, "--fleet-as-of goes with --fleet")
	case remote && len(f.documentPaths) > 0:
		return cli.Usagef(cmd, "only the store's operator can give it a DID document, in its folder")
	case remote && !f.since.IsZero():
		return cli.Usagef(cmd, "only the store's operator can accept a period, in its folder")
	case f.since.After(time.Now()):
		return cli.Usagef(cmd, "--since is in the future, so the period would hold nothing")
	case len(f.installs) > 0 && len(paths) != 1:
		return cli.Usagef(cmd, "--install goes with exactly one PATH")
	}
	imp, err := f.read(cmd, remote)
	if err != nil {
		return err
	}
	if err := f.takeFleets(cmd, imp); err != nil {
		return err
	}
	jobs := imp.Plan(paths)
	if len(jobs) == 0 {
		return cli.Usagef(cmd, "nothing to import; name a PATH, or give the roster's lines one")
	}
	// With nothing to judge, no store is made.
	if err := callimport.CheckAnyUsable(jobs); err != nil {
		return err
	}
	return withStore(storeName, &f.clients, store.Create, func(s callStore, logs client.Options) error {
		folder, isFolder := s.(*store.Store)
		if isFolder {
			warnOfDroppedLogs(cmd, folder, imp.Policy)
			if err := imp.Configure(cmd.Context(), folder); err != nil {
				return err
			}
		}
		serve.PaceCollector()
		result, err := imp.Run(cmd.Context(), s, logs, jobs, importPrinter{cmd: cmd, asJSON: *f.asJSON})
		if err != nil {
			return err
		}
		if *f.asJSON {
			if err := cli.PrintJSON(cmd, result); err != nil {
				return err
			}
		}
		return cli.ExitFor(result.Reason)
	})
}

// read reads what the flags name. A server has its own policy, so for a remote store none is required.
func (f *a2aImportFlags) read(cmd *cobra.Command, remote bool) (*callimport.Import, error) {
	imp := &callimport.Import{
		NoPayloads: f.noPayloads,
		Whole:      f.whole,
		Since:      f.since,
		Warnf:      func(format string, args ...any) { cli.Warnf(cmd, format, args...) },
		Explain:    cli.Explain,
	}
	var err error
	if !remote || *f.policyPath != "" {
		imp.Policy, err = cli.ReadPolicy(cmd, *f.policyPath)
		if err != nil {
			return nil, err
		}
	}
	if f.rosterPath != "" {
		imp.Roster, err = roster.Read(f.rosterPath)
		if err != nil {
			return nil, err
		}
	}
	for _, text := range f.installs {
		id, err := anchor.ParseID(text)
		if err != nil {
			return nil, fmt.Errorf("--install: %w", err)
		}
		imp.Installs = append(imp.Installs, id)
	}
	imp.Documents, err = readDocuments(f.documentPaths)
	return imp, err
}

func readDocuments(paths []string) ([]*a2a.Document, error) {
	var all []*a2a.Document
	for _, path := range paths {
		doc, err := readDocument(path)
		if err != nil {
			return nil, err
		}
		all = append(all, doc)
	}
	return all, nil
}

// takeFleets proves the parties' fleets, if any. If a roster is not proved, it prints the verdict of that audit.
func (f *a2aImportFlags) takeFleets(cmd *cobra.Command, imp *callimport.Import) error {
	fleets, err := f.fleets.partyFleets(cmd)
	if err != nil || len(fleets) == 0 {
		return err
	}
	logs, err := f.clients.Options()
	if err != nil {
		return err
	}
	logs.Token = "" // in these commands the token is a store's, and must not go to a log
	err = imp.TakeFleets(cmd.Context(), fleets, audit.Options{Policy: imp.Policy, Client: logs})
	unproved, isUnproved := errors.AsType[*callimport.UnprovedError](err)
	if !isUnproved {
		return err
	}
	if *f.asJSON {
		result := callimport.Result{Verdict: unproved.Verdict, Imports: []*callimport.Job{}}
		return cmp.Or(cli.PrintJSON(cmd, result), cli.ExitFor(unproved.Reason))
	}
	fmt.Fprintln(cmd.OutOrStdout(), "Nothing was imported, as a fleet's roster is not proved to be whole and current.")
	printCallFindings(cmd.OutOrStdout(), unproved.Verdict, false)
	return cli.ExitFor(unproved.Reason)
}

// warnOfDroppedLogs is called before a store is given the next policy.
func warnOfDroppedLogs(cmd *cobra.Command, s *store.Store, next *policy.Policy) {
	for _, origin := range callimport.DroppedLogs(cmd.Context(), s, next) {
		cli.Warnf(cmd, "this policy replaces the store's and lacks the log %s, "+
			"which no check will ask for withheld records or a second chain", origin)
	}
}

// An importPrinter shows each job of an import as it ends. With asJSON it shows only progress and errors.
type importPrinter struct {
	cmd    *cobra.Command
	asJSON bool
}

func (importPrinter) Progress(job *callimport.Job) (update func(done, total int64), finish func()) {
	return cli.NewProgress("importing " + abbreviate(job.Path, 50))
}

func (p importPrinter) Ended(job *callimport.Job, err error) {
	if job.Imported != nil && !p.asJSON {
		printImported(p.cmd.OutOrStdout(), job)
	}
	if err == nil {
		return
	}
	if !strings.HasPrefix(err.Error(), job.Path) {
		err = fmt.Errorf("%s: %w", job.Path, err)
	}
	cli.PrintError(p.cmd, err)
}

func printImported(w io.Writer, job *callimport.Job) {
	path := display.Text(job.Path)
	switch {
	case job.SetAside:
		fmt.Fprintf(w, "%s: nothing taken for install %s, whose chain its fleet says is another, or cut short\n", path, job.Install)
	case job.Refused:
		fmt.Fprintf(w, "%s: nothing taken, as it does not pass the audit of install %s\n", path, job.Install)
	default:
		fmt.Fprintf(w, "%s: took %s and %s; the store has the first %s of install %.8s…%s, complete as of %s\n",
			path, display.Count(job.Added, "new call record"), display.Count(job.Payloads, "payload"),
			display.Count(job.Chain.Records, "record"), job.Install, butForGaps(job.Chain), display.Time(job.Chain.AsOf))
	}
	if job.Unanchored > 0 {
		fmt.Fprintf(w, "  Left out: %s that no anchor covers yet. "+
			"Unless a newer key has anchored them, run \"anchorlog submit\", and import again.\n",
			display.Count(job.Unanchored, "record"))
	}
	for _, note := range job.Notes {
		fmt.Fprintf(w, "  %s\n", display.Text(note))
	}
	printCallFindings(w, job.Verdict, true)
}
