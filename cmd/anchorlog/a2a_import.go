package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
)

// A callImport is one run of "a2a import".
type callImport struct {
	roster     []audit.RosterLine
	policy     *policy.Policy
	named      []anchor.ID
	documents  []*a2a.Document
	noPayloads bool
}

// An importedPath is one install's chain, and what came of importing it.
type importedPath struct {
	Path    string    `json:"path"`
	Install anchor.ID `json:"install,omitzero"`
	*store.Imported
	Payloads uint64 `json:"payloads"`

	// unusable is why the path has no install.
	unusable error
	// retired says that only the path's own list of former ids ties it to the install.
	retired bool
	policy  *policy.Policy
	percent atomic.Int64
	outcome chan error // nil until the job starts
}

func newA2AImportCommand() *cobra.Command {
	var m callImport
	var flags cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "import STORE [PATH…] --roster FILE --policy FILE",
		Short: "Audit parties' chains, and take their anchored call records",
		Long: `Audit each PATH, a party's home or pack, and take the call records that an anchor
covers and that the store lacks. A home's payloads are taken too. With no PATH,
those on the roster are imported. A new STORE folder is made.

The roster has a line "ID DID [PATH]" for each install. A server has its own roster
and policy, so a party pushes with just: anchorlog a2a import URL HOME`,
		Args: cli.Positional(cobra.MinimumNArgs(1)),
	}
	flags.Add(cmd)
	policyPath, asJSON := cli.AddPolicyFlag(cmd), cli.AddJSONFlag(cmd)
	rosterPath := cmd.Flags().String("roster", "", "the `FILE` that says which installs are whose")
	ids := cmd.Flags().StringArray("install", nil, "the `ID` of the install whose chain PATH is, if neither PATH nor the roster says")
	documents := cmd.Flags().StringArray("did-document", nil, "also trust this did:web document `FILE`, such as one with a key that was rotated out")
	cmd.Flags().BoolVar(&m.noPayloads, "no-payloads", false, "leave the homes' payloads where they are")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		remote := isStoreURL(args[0])
		switch {
		case !remote && *rosterPath == "":
			return cli.Usagef(cmd, "--roster FILE is required")
		case remote && len(*documents) > 0:
			return cli.Usagef(cmd, "only the store's operator can give it a DID document, in its folder")
		case len(*ids) > 0 && len(args) != 2:
			return cli.Usagef(cmd, "--install goes with exactly one PATH")
		}
		if !remote || *policyPath != "" {
			if m.policy, err = cli.ReadPolicy(cmd, *policyPath); err != nil {
				return err
			}
		}
		if err := m.readInputs(*rosterPath, *ids, *documents); err != nil {
			return err
		}
		for _, line := range m.roster {
			if !strings.HasPrefix(strings.ToLower(line.Label), "did:") {
				cli.Warnf(cmd, "the roster's label of install %.8s…, %.80q, is not a DID, so that install is no party here", line.ID, line.Label)
			}
		}
		jobs := m.plan(cmd, args[1:])
		if len(jobs) == 0 {
			return cli.Usagef(cmd, "nothing to import; name a PATH, or give the roster's lines one")
		}
		// With nothing to judge, no store is made.
		if !slices.ContainsFunc(jobs, func(job *importedPath) bool { return job.unusable == nil }) {
			return jobs[0].unusable
		}
		return withStore(args[0], &flags, store.Create, func(s callStore, opts client.Options) error {
			return m.run(cmd, s, opts, jobs, *asJSON)
		})
	}
	return cmd
}

func (m *callImport) readInputs(rosterPath string, ids, documents []string) (err error) {
	if rosterPath != "" {
		if m.roster, err = audit.ReadRoster(rosterPath); err != nil {
			return err
		}
	}
	for _, text := range ids {
		id, err := anchor.ParseID(text)
		if err != nil {
			return fmt.Errorf("--install: %w", err)
		}
		m.named = append(m.named, id)
	}
	for _, path := range documents {
		text, err := readText(path, a2a.MaxDocumentSize)
		if err != nil {
			return err
		}
		doc, err := a2a.ParseDocument([]byte(text))
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		m.documents = append(m.documents, doc)
	}
	return nil
}

// plan gives each path a job for each of its installs. A path that cannot
// be used gets a job that has failed, so that the others are still judged.
func (m *callImport) plan(cmd *cobra.Command, paths []string) (jobs []*importedPath) {
	for _, line := range m.roster {
		if len(paths) == 0 && line.Path != "" && a2a.CheckDID(line.Label) == nil {
			jobs = append(jobs, &importedPath{Path: line.Path, Install: line.ID, policy: m.policy})
		}
	}
	for _, path := range paths {
		ids, p, err := m.installsOf(cmd, path)
		if err != nil {
			jobs = append(jobs, &importedPath{Path: path, unusable: err})
		}
		for _, id := range ids {
			jobs = append(jobs, &importedPath{Path: path, Install: id, policy: p, retired: m.isRetiredIn(path, id)})
		}
	}
	return originalsFirst(jobs)
}

// installsOf also returns the policy to pack the path with. What evidence says of itself
// only picks a line of the roster: the audit then proves that it is that install's chain.
func (m *callImport) installsOf(cmd *cobra.Command, path string) ([]anchor.ID, *policy.Policy, error) {
	claimed, isPack, err := audit.PackInstalls(path)
	if err != nil {
		return nil, nil, err
	}
	p := m.policy
	var retired []anchor.ID
	if in, err := install.Open(path, ""); err == nil && !isPack {
		retired, err = in.RetiredIDs()
		if err != nil {
			return nil, nil, err
		}
		claimed, p = append(slices.Clone(retired), in.ID()), cmp.Or(p, in.Policy())
	}
	if len(m.named) > 0 {
		return m.named, p, nil
	}
	if m.roster == nil && len(claimed) > 0 {
		return claimed, p, nil
	}
	var ids []anchor.ID
	here, _ := os.Stat(path)
	for _, line := range m.roster {
		there, _ := os.Stat(line.Path)
		// A home that was cloned lists the original's id as retired, though their chains have parted.
		livesElsewhere := slices.Contains(retired, line.ID) && there != nil
		if os.SameFile(here, there) || slices.Contains(claimed, line.ID) && !livesElsewhere {
			ids = append(ids, line.ID)
		}
	}
	switch {
	case len(ids) == 0 && len(claimed) > 0:
		return nil, nil, fmt.Errorf(`%s says that it is install %s, which is not on the roster; if you know that to be a party's, add the line "ID DID"`,
			path, claimed[len(claimed)-1])
	case len(ids) == 0:
		return nil, nil, fmt.Errorf("%s does not say which install it is; add its path to that install's line on the roster, or give --install ID", path)
	}
	for _, id := range claimed {
		if !slices.ContainsFunc(m.roster, func(line audit.RosterLine) bool { return line.ID == id }) {
			cli.Warnf(cmd, "%s also names the install %s, which is not on the roster; "+
				"if it is the party's, add it, or its records may seem late or missing", path, id)
		}
	}
	return ids, p, nil
}

func (m *callImport) run(cmd *cobra.Command, s callStore, opts client.Options, jobs []*importedPath, asJSON bool) error {
	if local, ok := s.(*store.Store); ok {
		warnOfDroppedLogs(cmd, local, m.policy)
		if err := local.Configure(cmd.Context(), m.roster, m.policy); err != nil {
			return err
		}
		for _, doc := range m.documents {
			if err := local.AddDocument(cmd.Context(), doc); err != nil {
				return err
			}
		}
	}
	all := struct {
		store.Verdict
		Imports []*importedPath `json:"imports"`
	}{store.Verdict{OK: true, Findings: []a2a.Finding{}, Counts: map[a2a.Reason]uint64{}}, jobs}
	serve.PaceCollector()
	var running sync.WaitGroup
	defer running.Wait()
	// One party's trouble does not keep the others out.
	for i, job := range jobs {
		// Reading a chain uses one core and checking its records all, so the next chain starts early.
		for _, next := range jobs[i:min(i+2, len(jobs))] {
			if next.outcome == nil && (next == job || next.Install != job.Install) {
				next.outcome = make(chan error, 1)
				running.Go(func() { next.outcome <- m.importOne(cmd.Context(), s, opts, next) })
			}
		}
		err := job.await()
		if cmd.Context().Err() != nil {
			return errors.New("interrupted; what was taken is kept, and the same command resumes")
		}
		if job.Imported != nil {
			if all.Merge(job.Verdict); !asJSON {
				job.print(cmd.OutOrStdout())
			}
		}
		if err != nil {
			reason := a2a.Reason(verdict.Error)
			if errors.Is(err, client.ErrUnreachable) {
				reason = a2a.Reason(audit.Unreachable)
			}
			message := err.Error()
			if !strings.HasPrefix(message, job.Path) {
				message = job.Path + ": " + message
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "anchorlog: %s\n", display.Lines(message))
			failure := a2a.Finding{Reason: reason, Detail: err.Error(), Install: job.Install}
			all.Merge(store.Verdict{Reason: reason, Findings: []a2a.Finding{failure}, Counts: map[a2a.Reason]uint64{reason: 1}})
		}
	}
	if asJSON {
		if err := cli.PrintJSON(cmd, all); err != nil {
			return err
		}
	}
	return cli.ExitFor(all.Reason)
}

// warnOfDroppedLogs names the logs of the store's policy that the next one lacks. A new store has none.
func warnOfDroppedLogs(cmd *cobra.Command, s *store.Store, next *policy.Policy) {
	kept, err := s.Policy(cmd.Context())
	if err != nil {
		return
	}
	for _, log := range kept.Logs {
		if next.Log(log.Origin) == nil {
			cli.Warnf(cmd, "this policy replaces the store's and lacks the log %s, which no check will ask for withheld records or a second chain", log.Origin)
		}
	}
}

// await shows the job's progress until it ends.
func (job *importedPath) await() error {
	update, finish := cli.NewProgress("importing " + abbreviate(job.Path, 50))
	defer finish()
	for {
		select {
		case err := <-job.outcome:
			return err
		case <-time.After(100 * time.Millisecond):
			update(job.percent.Load(), 100)
		}
	}
}

func (m *callImport) importOne(ctx context.Context, s callStore, opts client.Options, job *importedPath) error {
	if job.unusable != nil {
		return job.unusable
	}
	progress := func(done, total int64) { job.percent.Store(100 * done / max(1, total)) }
	result, err := s.Import(ctx, job.Path, job.Install, store.ImportOptions{Client: opts, Policy: job.policy, Progress: progress})
	if err != nil {
		return err
	}
	job.Imported = result
	if job.retired && result.Refused && result.Reason.Wrong() {
		return job.allowForClone(ctx, opts)
	}
	if info, err := os.Stat(job.Path); err != nil || !info.IsDir() || m.noPayloads || result.Refused {
		return nil
	}
	pushed, err := s.PushPayloads(ctx, result.Chain.Party, a2a.HomePayloads(job.Path))
	if err == nil {
		job.Payloads = pushed.Added
		job.Merge(pushed.Verdict)
	}
	return err
}

func (job *importedPath) print(w io.Writer) {
	if job.Refused {
		fmt.Fprintf(w, "%s: nothing taken, as it does not pass the audit of install %s\n", display.Text(job.Path), job.Install)
	} else {
		fmt.Fprintf(w, "%s: took %s and %s; the store has the first %s of install %.8s…, complete as of %s\n", display.Text(job.Path),
			display.Count(job.Added, "new call record"), display.Count(job.Payloads, "payload"), display.Count(job.Chain.Records, "record"), job.Install, display.Time(job.Chain.AsOf))
	}
	if job.Unanchored > 0 {
		fmt.Fprintf(w, "  Left out: %s that no anchor covers yet. Unless a newer key has anchored them, run \"anchorlog submit\", and import again.\n",
			display.Count(job.Unanchored, "record"))
	}
	for _, note := range job.Notes {
		fmt.Fprintf(w, "  %s\n", display.Text(note))
	}
	printCallFindings(w, job.Verdict, true)
}
