package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// ErrNotFound means that there is no such call, payload or install, or none that the asker may see.
var ErrNotFound = errors.New("not found")

// ImportOptions are an import's optional settings.
type ImportOptions struct {
	// Client reaches the logs, which a home needs. A pack is held against them if they answer.
	// Its TLS settings also serve for DID documents.
	Client client.Options
	// Policy is for a [Client] that has to pack a home. A store uses its own.
	Policy *policy.Policy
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
	// Added counts the new call records, and Unanchored the records left for a later import.
	Added      uint64   `json:"added"`
	Unanchored uint64   `json:"unanchored"`
	Notes      []string `json:"notes"`
}

func (r *Imported) addAudit(findings []audit.Finding) {
	for _, f := range findings {
		advice := f.Advice
		if f.Reason == audit.BrokenLink && advice != "" {
			// An audit's advice names flags that an import has no need of.
			advice = "Two recorders writing at once leave this. It keeps no anchored record out of the store; ask the party to explain it."
		}
		found := a2a.Finding{Reason: a2a.Reason(f.Reason), Detail: f.Detail, Cause: advice, Party: r.Chain.Party, Install: r.Chain.Install, Line: f.First}
		r.add(found, DefaultLimit)
	}
}

func (r *Imported) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// anyAge accepts old evidence: a chain's AsOf says how old it is.
var anyAge = time.Unix(1, 0)

// Import audits the home, chain file or pack at path as the chain of an install on
// the roster, and takes the records that an anchor covers and that are new. A record
// that does not count is taken too, and is a finding. An interrupted import resumes.
func (s *Store) Import(ctx context.Context, path string, id anchor.ID, opts ImportOptions) (*Imported, error) {
	return s.importPack(ctx, id, opts, func(out string, p *policy.Policy) ([]audit.Finding, error) {
		return writePack(ctx, out, path, id, p, opts.Client)
	})
}

// An importer takes one install's chain, whose lock it holds.
type importer struct {
	*Store
	ImportOptions
	policy *policy.Policy
	result *Imported

	install, partyID int64
	lines, timed     uint64
	digest           []byte
	documents        []keptDocument
	// byFirstRelease says that no later one has finished an import of the install.
	byFirstRelease bool
}

// importPack works on the store's own copy of the evidence, which nobody can change
// between the pass that audits it and the pass that takes its records.
func (s *Store) importPack(ctx context.Context, id anchor.ID, opts ImportOptions, write func(string, *policy.Policy) ([]audit.Finding, error)) (*Imported, error) {
	m := &importer{Store: s, ImportOptions: opts, result: &Imported{Verdict: newVerdict(), Notes: []string{}}}
	unlock, err := m.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	kept := s.packPath(id)
	removeLeftovers(kept)
	defer removeLeftovers(kept)
	findings, err := write(stagedName(kept), m.policy)
	if err != nil {
		return nil, err
	}
	if len(findings) > 0 {
		m.result.addAudit(findings)
		m.result.Refused = true
		return m.result, nil
	}
	staged, err := openStaged(stagedName(kept))
	if err != nil {
		return nil, err
	}
	defer staged.file.Close()
	return m.result, m.run(ctx, staged, kept)
}

// lock waits for any other import of the install, and then reads what the store has of it.
func (m *importer) lock(ctx context.Context, id anchor.ID) (unlock func(), err error) {
	// Only the owner gets as far as the lock, whose wait would give an install away.
	if err := m.load(ctx, id); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Dir(m.packPath(id)), 0o700); err != nil {
		return nil, err
	}
	unlock, err = durable.Lock(ctx, m.packPath(id)+".lock")
	if err != nil {
		return nil, err
	}
	err = m.load(ctx, id)
	if err == nil {
		m.policy, err = m.Store.Policy(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (m *importer) load(ctx context.Context, id anchor.ID) error {
	c := &m.result.Chain
	var asOf int64
	found, err := one(ctx, m.db, `
		SELECT i.id, party, did, lines, timed, digest, covered, as_of, looked_up = 0 FROM installs i JOIN parties p ON p.id = party WHERE key = ?`,
		[]any{id.String()}, &m.install, &m.partyID, &c.Party, &m.lines, &m.timed, &m.digest, &c.Records, &asOf, &m.byFirstRelease)
	if err == nil && (!found || m.party != "" && m.party != c.Party) {
		return fmt.Errorf("install %s: %w on the roster; it needs a line with its id and its party's DID", id, ErrNotFound)
	}
	c.Install, c.AsOf = id, fromMicros(asOf)
	return err
}

// errUnusable marks evidence that cannot be read, as opposed to a failure of the store.
var errUnusable = errors.New("the evidence cannot be read")

func extend(digest, line []byte) []byte {
	h := sha256.New()
	_, _ = h.Write(digest)
	_, _ = h.Write(line)
	return h.Sum(nil)
}

func (m *importer) run(ctx context.Context, staged *stagedPack, kept string) error {
	r := m.result
	found, err := m.judge(ctx, staged)
	switch {
	case err != nil || r.Refused:
		return err
	case found.Anchored < m.lines:
		return m.takeOlder(ctx, found, kept)
	case !bytes.Equal(found.digest, m.digest):
		return m.refuseFork(ctx, m.lines)
	}
	r.Unanchored = found.Unanchored

	// Each step leaves a store that is true, and that the next import completes.
	// The pack and the times come before the records that they prove.
	// A pack that adds no records must not take the receipts out of the one that is exported.
	newer := found.Anchored > r.Chain.Records || !found.AsOf.Before(r.Chain.AsOf) && (found.WholeHistory || r.Chain.AsOf.IsZero())
	if newer {
		if err := copyFile(kept, staged.path); err != nil {
			return err
		}
	}
	if err := m.keepTimes(ctx, found); err != nil {
		return err
	}
	if err := m.keepHidden(ctx, found.hidden); err != nil {
		return err
	}
	if err := m.fetchDocument(ctx); err != nil {
		return err
	}
	if found.Anchored > m.lines {
		if err := m.takeRecords(ctx, kept, found.Anchored); err != nil {
			return err
		}
	}
	if !newer {
		return nil
	}
	return m.keepExtent(ctx, found, kept)
}

// takeOlder takes only the times from evidence that covers fewer records than the store has. They may be earlier ones.
func (m *importer) takeOlder(ctx context.Context, found *audited, kept string) error {
	r := m.result
	r.notef("The evidence is older than what the store has: it covers %d records, and the store has %d.", found.Anchored, m.lines)
	if found.Anchored == 0 {
		return nil
	}
	roots, err := readRoots(ctx, kept, m.lines, m.digest, []uint64{found.Anchored})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		r.add(unreadableCopy(r.Chain, err), DefaultLimit)
		return nil
	case roots[found.Anchored] != found.root():
		return m.refuseFork(ctx, found.Anchored)
	}
	return m.keepTimes(ctx, found)
}

func (m *importer) refuseFork(ctx context.Context, records uint64) error {
	r := m.result
	fork := a2a.Finding{
		Reason: a2a.Reason(audit.Rewritten), Party: r.Chain.Party, Install: r.Chain.Install,
		Detail: fmt.Sprintf("the first %d records in evidence of install %s are not those that the store took before, though both are anchored",
			records, r.Chain.Install),
		Cause: "The install has anchored two chains, in two logs or under two policies. Keep this evidence, and export the store's.",
	}
	r.Refused = true
	r.add(fork, DefaultLimit)
	return m.keepFork(ctx, fork)
}

// keepExtent records how much of the chain the store holds, once it does.
func (m *importer) keepExtent(ctx context.Context, found *audited, kept string) error {
	first, err := readFirstLeaf(kept)
	if err != nil {
		return err
	}
	root := found.root()
	m.result.Chain.Records, m.result.Chain.AsOf = found.Anchored, found.AsOf.UTC()
	return m.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE installs SET covered = ?, as_of = ?, root = ?, first_leaf = ?, looked_up = ?, waiting = ? WHERE id = ?`,
			found.Anchored, found.AsOf.UnixMicro(), root[:], first[:], found.lookedUp().UnixMicro(), found.Unanchored > 0, m.install)
		return err
	})
}

// keepTimes gives each record the earliest time that any import has proved.
func (m *importer) keepTimes(ctx context.Context, found *audited) error {
	for batch := range slices.Chunk(found.ranges, batchSize) {
		err := m.write(ctx, func(tx *sql.Tx) error {
			for _, r := range batch {
				if err := m.keepTime(ctx, tx, r); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !found.confirmed || found.Anchored <= m.timed {
		return nil
	}
	m.timed = found.Anchored
	return m.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE installs SET timed = ? WHERE id = ?`, m.timed, m.install)
		return err
	})
}

// keepTime merges one range into the anchors. Its time also bounds all earlier records,
// but that no earlier receipt exists is known only of the range's own.
func (m *importer) keepTime(ctx context.Context, tx *sql.Tx, r audit.Range) error {
	by := r.By.UnixMicro()
	last, known := uint64(0), by
	var wasEarliest, unconfirmed bool
	_, err := one(ctx, tx, `SELECT last, time, earliest, unconfirmed FROM anchors WHERE install = ? AND last >= ? ORDER BY last LIMIT 1`,
		[]any{m.install, r.Last}, &last, &known, &wasEarliest, &unconfirmed)
	nothingNew := last == r.Last && known <= by && (!r.Exact || wasEarliest && !unconfirmed)
	if err != nil || nothingNew {
		return err
	}
	// First a row is made to end where the range does. The rows whose time improves are the last few up to there, as times rise.
	_, err = tx.ExecContext(ctx, `
		INSERT OR IGNORE INTO anchors VALUES (?1, ?3, ?5, ?6, ?7);
		UPDATE anchors SET time = ?4, earliest = 0, unconfirmed = 0 WHERE install = ?1 AND last <= ?3 AND time > ?4 AND last > coalesce(
			(SELECT last FROM anchors WHERE install = ?1 AND last < ?3 AND time <= ?4 ORDER BY last DESC LIMIT 1), 0);
		UPDATE anchors SET earliest = 1, unconfirmed = 0 WHERE ?8 AND install = ?1 AND last BETWEEN ?2 AND ?3`,
		m.install, r.First, r.Last, by, known, wasEarliest, unconfirmed, r.Exact)
	return err
}

func tlsConfig(opts client.Options) *tls.Config {
	if opts.HTTP != nil {
		if t, ok := opts.HTTP.Transport.(*http.Transport); ok && t.TLSClientConfig != nil {
			return &tls.Config{RootCAs: t.TLSClientConfig.RootCAs}
		}
	}
	return nil
}
