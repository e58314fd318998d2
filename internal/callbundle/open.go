package callbundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/callimport"
	"github.com/anchorlog/anchorlog/internal/evidence/callfile"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// maxImports bounds the work that a file can cause by naming every install in each of its packs.
const maxImports = 5000

const causeRoster = "Check the fleets' ids and the policy. If they are right, ask for a bundle with a new pack of each fleet. " +
	"This is not held against the party, since whoever made the file could have caused it."

// A Case is an open bundle. Its caller must close it.
type Case struct {
	Terms
	// Path is the file's.
	Path string

	file *callfile.File
	// dir is temporary, and holds the packs and the store.
	dir   string
	store *store.Store
	// sides is empty unless both rosters are proved.
	sides []*side
	// refusals says, by install, why a pack was not taken.
	refusals map[anchor.ID]string
	// standing has the findings that apply to every call: those about rosters and chains.
	standing []a2a.Finding
	chains   []a2a.Chain
	// aboutChains is the store's own verdict without any call. It covers the chains for other counterparties too.
	aboutChains store.Verdict
	// calls are those between the parties in the period, and others counts the rest.
	calls  []indexedCall
	others uint64
}

// A side is one party, with its proved roster.
type side struct {
	*roster.Party
	proved *fleet.Roster
	// owed are the keys in whose chains a call with the other party belongs.
	owed []*roster.Key
}

// Open judges how complete a bundle is. The file has to stay open as long as the Case.
// An error means wrong terms or a file that cannot be read.
func Open(ctx context.Context, file *callfile.File, terms Terms) (*Case, error) {
	if err := terms.Validate(); err != nil {
		return nil, err
	}
	terms.Rules.Secondhand = true
	c := &Case{Terms: terms, Path: file.Path, file: file, refusals: map[anchor.ID]string{}}
	if err := c.load(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close removes the temporary files.
func (c *Case) Close() {
	if c.store != nil {
		_ = c.store.Close()
	}
	_ = os.RemoveAll(c.dir)
}

func (c *Case) load(ctx context.Context) error {
	var err error
	c.dir, err = os.MkdirTemp("", "anchorlog-bundle-")
	if err != nil {
		return err
	}
	c.store, err = store.Create(filepath.Join(c.dir, "store"))
	if err != nil {
		return err
	}
	if err := c.takeRosters(ctx); err != nil || len(c.sides) == 0 {
		return err
	}
	for _, doc := range c.Documents {
		if err := c.store.AddDocument(ctx, doc); err != nil {
			return err
		}
	}
	if err := c.importPacks(ctx); err != nil {
		return err
	}
	if err := c.store.TryDocuments(ctx, c.offeredDocuments()); err != nil {
		return err
	}
	if err := c.noteIdleKeys(ctx); err != nil {
		return err
	}
	return c.survey(ctx)
}

// takeRosters sets sides, or else adds the findings that say why not.
func (c *Case) takeRosters(ctx context.Context) error {
	named := slices.Clone(c.Fleets)
	for i := range named {
		named[i].Path = filepath.Join(c.dir, fmt.Sprintf("fleet-%d.zip", i))
		err := c.file.Save(callfile.Fleets, named[i].ID.String(), named[i].Path)
		if errors.Is(err, fs.ErrNotExist) {
			c.doubt(audit.Untrusted, causeRoster, "the file has no pack of fleet %s, which is that of %s", named[i].ID, named[i].DID)
		} else if err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
	}
	if len(c.standing) > 0 {
		return nil
	}
	asOf := c.due()
	if c.RostersAsOf.After(asOf) {
		asOf = c.RostersAsOf
	}
	sides := c.proveRosters(ctx, callimport.GroupFleets(named, asOf), true)
	if c.AskLogs && len(c.standing) == 0 {
		// Without a time of their own, the rosters have to be the logs' latest.
		sides = c.proveRosters(ctx, callimport.GroupFleets(named, c.RostersAsOf), false)
	}
	if len(c.standing) > 0 {
		return ctx.Err()
	}
	parties := []*roster.Party{sides[0].Party, sides[1].Party}
	if err := callimport.Reconcile(nil, parties, func(string, ...any) {}); err != nil {
		c.doubt(audit.Untrusted, "Find out whose it is, and judge the packs in a store, with a text roster that says so.", "%v", err)
		return nil
	}
	c.sides = sides
	_, err := c.store.ConfigureFleets(ctx, nil, c.Policy, parties)
	return err
}

// proveRosters returns a side for each roster that is proved, and adds a doubt for any other.
func (c *Case) proveRosters(ctx context.Context, fleets []*callimport.PartyFleet, offline bool) []*side {
	var sides []*side
	for _, pf := range fleets {
		s, err := c.proveSide(ctx, pf, offline)
		unproved, isUnproved := errors.AsType[*callimport.UnprovedError](err)
		switch {
		case isUnproved && verdict.ClassOf(unproved.Reason) != verdict.Wrong:
			c.doubt(audit.Reason(unproved.Reason), causeRoster, "for %s, %s", pf.DID, unproved.Findings[0].Detail)
		case isUnproved:
			c.doubt(audit.Untrusted, causeRoster, "for %s, the file's copy fails: %s", pf.DID, unproved.Findings[0].Detail)
		case err != nil:
			c.doubt(audit.Untrusted, causeRoster, "the roster of %s cannot be used: %v", pf.DID, err)
		default:
			sides = append(sides, s)
		}
	}
	return sides
}

func (t *Terms) proveSide(ctx context.Context, pf *callimport.PartyFleet, offline bool) (*side, error) {
	party, err := pf.Prove(ctx, audit.Options{Policy: t.Policy, Client: t.Client, Offline: offline}, func(string, ...any) {})
	if err != nil {
		return nil, err
	}
	// With a mistyped DID, nothing would be owed, and so nothing would be missing.
	if len(party.Keys) == 0 {
		return nil, fmt.Errorf("fleet %s enrols no install with that DID", party.NewestFleet())
	}
	s := &side{Party: party, proved: pf.Proved}
	for _, key := range party.Keys {
		if key.With == "" || key.With == t.counterparty(party.DID) {
			s.owed = append(s.owed, key)
		}
	}
	return s, nil
}

// doubt adds a finding about the file. It names no party as its subject, and its reason must not be an accusation.
func (c *Case) doubt(reason audit.Reason, cause, format string, args ...any) {
	// A temporary path means nothing to the reader.
	detail := strings.ReplaceAll(fmt.Sprintf(format, args...), c.dir+string(filepath.Separator), "")
	c.standing = append(c.standing, a2a.Finding{Reason: a2a.Reason(reason), Detail: detail, Cause: cause})
}

// owedKeys returns those of both sides, by id.
func owedKeys(sides []*side) map[anchor.ID]*roster.Key {
	keys := map[anchor.ID]*roster.Key{}
	for _, s := range sides {
		for _, key := range s.owed {
			keys[key.ID] = key
		}
	}
	return keys
}

// importPacks offers each pack as the chain of each install that it names. One that is not taken
// changes no verdict by itself: what counts is whether the store has every chain in the end.
func (c *Case) importPacks(ctx context.Context) error {
	owed := owedKeys(c.sides)
	opts := store.ImportOptions{Client: c.Client, Since: c.Since, Offline: !c.AskLogs}
	imports := 0
	for _, hash := range c.file.Keys(callfile.Chains) {
		path := filepath.Join(c.dir, hash+".zip")
		if err := c.file.Save(callfile.Chains, hash, path); err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
		ids, _, _ := audit.PackInstalls(path) // what is no pack names none
		for _, id := range ids {
			if owed[id] == nil {
				continue
			}
			imports++
			if imports > maxImports {
				return fmt.Errorf("the packs in %s name installs more than %d times, the limit", c.Path, maxImports)
			}
			imported, err := c.store.Import(ctx, path, id, opts)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
				c.refusals[id] = err.Error()
			case imported.Refused && len(imported.Findings) > 0:
				c.refusals[id] = cmp.Or(c.refusals[id], imported.Findings[0].Detail)
			}
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// offeredDocuments returns the file's DID documents, for which nobody vouches.
func (c *Case) offeredDocuments() []*a2a.Document {
	var all []*a2a.Document
	for _, hash := range c.file.Keys(callfile.Documents) {
		source, _ := c.file.Read(callfile.Documents, hash, a2a.MaxDocumentSize) // what cannot be read does not parse
		doc, err := a2a.ParseDocument(source)
		if err == nil {
			all = append(all, doc)
		}
	}
	return all
}
