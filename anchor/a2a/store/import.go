package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// ImportOptions are an import's optional settings.
type ImportOptions struct {
	// Client reaches the logs, which a home needs. A pack is held against them if they answer.
	// Its TLS settings also serve for DID documents.
	Client client.Options
	// Policy is for a [Client] that has to pack a home. A store uses its own.
	Policy *policy.Policy
	// Since, unless zero, lets the evidence leave out what was anchored before it. It is for a [Store] only.
	Since time.Time
	// Whole audits all of a home's chain, and not only what is new since the last import.
	Whole bool
	// Offline asks neither a log nor a party's web site. It is for a [Store] that is given a pack.
	Offline bool
	// Progress is told how many of a chain's records have been taken.
	Progress func(done, total int64)
}

// An Imported is the result of importing one install's chain.
type Imported struct {
	Verdict
	// Chain is what the store holds now.
	Chain a2a.Chain `json:"chain"`
	// Refused says that the evidence failed its audit, so that nothing was taken.
	Refused bool `json:"refused"`
	// SetAside says that the party's fleet explains the refusal: the records are declared lost, or the evidence is another chain's.
	SetAside bool `json:"setAside,omitempty"`
	// Added counts the new call records, and Unanchored the records left for a later import.
	Added      uint64   `json:"added"`
	Unanchored uint64   `json:"unanchored"`
	Notes      []string `json:"notes"`
}

func newImported() *Imported { return &Imported{Verdict: newVerdict(), Notes: []string{}} }

// addAudit adds findings of an audit, as findings about the chain.
func (r *Imported) addAudit(findings ...audit.Finding) {
	for _, f := range findings {
		advice := f.Advice
		if f.Reason == audit.BrokenLink && advice != "" {
			// An audit's advice names flags that an import has no need of.
			advice = "Two recorders writing at once leave this. " +
				"It keeps no anchored record out of the store; ask the party to explain it."
		}
		r.add(a2a.Finding{
			Reason:  a2a.Reason(f.Reason),
			Detail:  f.Detail,
			Cause:   advice,
			Party:   r.Chain.Party,
			Install: r.Chain.Install,
			Line:    f.First,
		}, DefaultLimit)
	}
}

// addFault adds the finding for a record that does not count, in the words that pairing has for it.
func (r *Imported) addFault(e a2a.Entry) {
	for f := range a2a.Pair(slices.Values([][]a2a.Entry{{e}}), nil, a2a.Rules{}) {
		r.add(f, DefaultLimit)
	}
}

func (r *Imported) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// Import audits the home, chain file or pack at path as the chain of an install on
// the roster, and takes the records that an anchor covers and that are new. A record
// that does not count is taken too, and is a finding. An interrupted import resumes.
func (s *Store) Import(ctx context.Context, path string, id anchor.ID, opts ImportOptions) (*Imported, error) {
	storesPolicy, _ := s.Policy(ctx) // without one, the import of the whole chain says so
	result, err := importTail(ctx, s, path, id, storesPolicy, opts)
	if !errors.Is(err, errNeedsWhole) {
		return result, err
	}
	write := func(out string, p *policy.Policy) ([]audit.Finding, error) {
		return writePack(ctx, out, path, id, p, opts.Client)
	}
	return s.importPack(ctx, id, opts, write, (*importer).run)
}

// An importer takes one install's chain, whose lock it holds.
type importer struct {
	*Store
	opts   ImportOptions
	policy *policy.Policy
	// result.Chain names the install and its party.
	result *Imported
	// documents are the party's DID documents, newest first.
	documents []keptDocument

	// installRow and partyRow are ids in the database. The fields below them are read from the install's row.
	installRow, partyRow int64
	// lines counts the chain's records that the store has taken, and digest is their running hash.
	lines  uint64
	digest []byte
	// root is that of the first result.Chain.Records records, or empty if no import has noted it.
	root []byte
	// gaps is nil unless some evidence of the install has had gaps. filling then has the records that this import takes.
	gaps    *keptGaps
	filling recordset.Set
	// reached is the last record that this import has written.
	reached uint64
	// timed counts the records whose times the logs have given.
	timed uint64
	// noted counts the records that have been searched for notes of open calls, and for DID documents.
	noted uint64
	// byFirstRelease says that no release after the first has finished an import of the install.
	byFirstRelease bool
}

// A packWriter writes evidence to the file out as a zipped pack, or returns the findings that keep it from doing so.
type packWriter func(out string, p *policy.Policy) ([]audit.Finding, error)

// importPack works on the store's own copy of the evidence, which nobody can change
// between the pass that audits it and the pass that takes its records.
func (s *Store) importPack(
	ctx context.Context, id anchor.ID, opts ImportOptions, write packWriter, run func(*importer, context.Context, *stagedPack) error,
) (*Imported, error) {
	imp := &importer{Store: s, opts: opts, result: newImported()}
	unlock, err := imp.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	defer s.notePackSize(ctx, id)
	kept := s.packPath(id)
	removeLeftovers(kept)
	defer removeLeftovers(kept)
	findings, err := write(stagedName(kept), imp.policy)
	if err != nil {
		return nil, err
	}
	if len(findings) > 0 {
		imp.result.addAudit(findings...)
		imp.result.Refused = true
		return imp.result, nil
	}
	staged, err := openStaged(stagedName(kept))
	if err != nil {
		return nil, err
	}
	defer staged.file.Close()
	return imp.result, run(imp, ctx, staged)
}

// lock waits for any other import of the install, and then reads what the store has of it.
func (imp *importer) lock(ctx context.Context, id anchor.ID) (unlock func(), err error) {
	// This first reading stops all but the install's owner. A wait for the lock would tell others that it exists.
	if err := imp.load(ctx, id); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Dir(imp.lockPath(id)), 0o700); err != nil {
		return nil, err
	}
	unlock, err = durable.Lock(ctx, imp.lockPath(id))
	if err != nil {
		return nil, err
	}
	err = imp.load(ctx, id)
	if err == nil {
		imp.policy, err = imp.Policy(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// load reads the install's row. To a party, another's install is one that is not on the roster.
func (imp *importer) load(ctx context.Context, id anchor.ID) error {
	const query = `
		SELECT i.id, party, did, lines, timed, noted, digest, root, covered, as_of, looked_up = 0
		FROM installs i JOIN parties p ON p.id = party
		WHERE key = ?`
	chain := &imp.result.Chain
	var asOf int64
	found, err := firstRow(ctx, imp.db, query, []any{id.String()},
		&imp.installRow, &imp.partyRow, &chain.Party, &imp.lines, &imp.timed, &imp.noted, &imp.digest, &imp.root,
		&chain.Records, &asOf, &imp.byFirstRelease)
	if err != nil {
		return err
	}
	if !found || imp.hides(chain.Party) {
		return fmt.Errorf("install %s: %w on the roster; it needs a line with its id and its party's DID", id, ErrNotFound)
	}
	chain.Install = id
	chain.AsOf = fromMicros(asOf)
	imp.gaps, err = readKeptGaps(ctx, imp.db, id.String())
	chain.Gaps = imp.gaps.forPairing()
	return err
}

// keptPack returns the path of the store's pack of the install.
func (imp *importer) keptPack() string { return imp.packPath(imp.result.Chain.Install) }

// extendDigest adds a line to the running hash of a chain's records. Unlike the
// root of their tree, that can be carried on from nothing but its last value.
func extendDigest(digest, line []byte) []byte {
	h := sha256.New()
	_, _ = h.Write(digest)
	_, _ = h.Write(line)
	return h.Sum(nil)
}

// run audits the staged pack, and takes what is new in it.
func (imp *importer) run(ctx context.Context, staged *stagedPack) error {
	evidence, err := imp.judge(ctx, staged)
	if err != nil || imp.result.Refused {
		return err
	}
	// If that fails, what follows finds the kept pack damaged, or replaces it.
	_, _ = imp.wholePack(ctx, imp.result.Chain.Install)
	switch {
	case imp.gaps != nil || len(staged.gaps) > 0:
		return imp.runWithGaps(ctx, staged, evidence)
	case evidence.Anchored < imp.lines:
		return imp.takeOlder(ctx, evidence)
	case !bytes.Equal(evidence.digest, imp.digest):
		return imp.refuseFork(ctx, imp.lines)
	}
	imp.result.Unanchored = evidence.Unanchored

	// Each step leaves a store that is true, and that the next import completes.
	// The pack and the times come before the records that they prove.
	replacesKept := evidence.improvesOn(imp.result.Chain)
	if replacesKept {
		if err := imp.replacePack(ctx, imp.result.Chain.Install, staged.path); err != nil {
			return err
		}
	}
	if err := imp.takeNew(ctx, staged, evidence); err != nil {
		return err
	}
	if !replacesKept {
		return nil
	}
	return imp.finish(ctx, evidence)
}

// finish ends an import without gaps whose evidence the store now exports.
func (imp *importer) finish(ctx context.Context, evidence *audited) error {
	if err := imp.keepExtent(ctx, evidence); err != nil {
		return err
	}
	if err := imp.keepEnd(ctx, evidence); err != nil {
		return err
	}
	return imp.confirmRoster(ctx)
}

// takeNew keeps the evidence's proofs, and then the records that follow those which the store has.
func (imp *importer) takeNew(ctx context.Context, staged *stagedPack, evidence *audited) error {
	if err := imp.keepProofs(ctx, staged, evidence); err != nil {
		return err
	}
	if evidence.Anchored <= imp.lines {
		return nil
	}
	return imp.takeRecords(ctx, staged, recordset.Set{{First: imp.lines + 1, Last: evidence.Anchored}})
}

// keepProofs keeps all that has to be in the store before the records are.
func (imp *importer) keepProofs(ctx context.Context, staged *stagedPack, evidence *audited) error {
	if err := imp.keepTimes(ctx, evidence); err != nil {
		return err
	}
	if err := imp.keepHidden(ctx, evidence.hidden); err != nil {
		return err
	}
	if err := imp.keepNotes(ctx, staged, evidence); err != nil {
		return err
	}
	return imp.fetchDocument(ctx)
}

// takeOlder takes only the times from evidence that covers fewer records than the store has. They may be earlier ones.
func (imp *importer) takeOlder(ctx context.Context, evidence *audited) error {
	imp.result.notef("The evidence is older than what the store has: it covers %d records, and the store has %d.",
		evidence.Anchored, imp.lines)
	if evidence.Anchored == 0 {
		return nil
	}
	roots, err := readRoots(ctx, imp.keptPack(), imp.lines, imp.digest, []uint64{evidence.Anchored})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		imp.result.add(unreadableCopy(imp.result.Chain, err), DefaultLimit)
		return nil
	case roots[evidence.Anchored] != evidence.root():
		return imp.refuseFork(ctx, evidence.Anchored)
	}
	return imp.keepTimes(ctx, evidence)
}

// refuseFork reports that the first so many anchored records in the evidence are not the store's.
func (imp *importer) refuseFork(ctx context.Context, records uint64) error {
	chain := imp.result.Chain
	fork := a2a.Finding{
		Reason:  reasonFork,
		Party:   chain.Party,
		Install: chain.Install,
		Detail: fmt.Sprintf("the first %d records in evidence of install %s are not those that the store took before, "+
			"though both are anchored", records, chain.Install),
		Cause: "The install has anchored two chains, in two logs or under two policies. " +
			"Keep this evidence, and export the store's.",
	}
	imp.result.Refused = true
	imp.result.add(fork, DefaultLimit)
	return imp.keepFork(ctx, fork)
}

// keepExtent notes how much of the chain the store holds. It is an import's last step,
// since from then on a record that the store lacks can count as missing.
func (imp *importer) keepExtent(ctx context.Context, evidence *audited) error {
	firstLeaf, err := readFirstLeaf(imp.keptPack())
	if err != nil {
		return err
	}
	imp.result.Chain.Records = evidence.Anchored
	imp.result.Chain.AsOf = evidence.AsOf.UTC()
	const update = `
		UPDATE installs
		SET covered = ?, as_of = ?, root = ?, first_leaf = ?, looked_up = ?, waiting = ?
		WHERE id = ?`
	root := evidence.root()
	waiting := evidence.Unanchored > 0
	return imp.exec(ctx, update,
		evidence.Anchored, evidence.AsOf.UnixMicro(), root[:], firstLeaf[:], evidence.lookedUp().UnixMicro(), waiting,
		imp.installRow)
}
