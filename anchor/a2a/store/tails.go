package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A tail is a pack of a home's chain in which hashes stand for the records that the store already has. Its audit
// ties it to the logs, and its root at the store's last record ties it to the store. It is only ever a shortcut:
// if anything about it is unusual, the whole chain is imported, and that import gives the verdict.

// endSetting, followed by an install's id, has its keptEnd.
const endSetting = "end "

// errNeedsWhole means that the store takes no tail of the install now, or not this one.
var errNeedsWhole = errors.New("the store needs the whole chain")

// A chainEnd is where the store's copy of a chain ends.
type chainEnd struct {
	Records uint64      `json:"records"`
	Root    anchor.Hash `json:"root"`
	AsOf    time.Time   `json:"asOf"`
}

// A keptEnd is noted after an import that found no fault with the chain, and saw all of its receipts.
type keptEnd struct {
	chainEnd
	// Head is the SHA-256 of the last record, to which the next has to link.
	Head anchor.Hash `json:"head"`
	// Policy is the SHA-256 of the store's. Under another, the earlier records may have other receipts.
	Policy string `json:"policy"`
	// Indexes has, by origin, the index of the last statement in each log that knows the install.
	Indexes map[string]uint64 `json:"indexes"`
}

// A tailTaker is a [Store] or a [Client]. Both methods may fail with errNeedsWhole. putTail discards the file.
type tailTaker interface {
	endOf(ctx context.Context, id anchor.ID) (*chainEnd, error)
	putTail(ctx context.Context, id anchor.ID, tail string, opts ImportOptions) (*Imported, error)
}

// importTail imports what is new in a home, or fails with errNeedsWhole.
func importTail(ctx context.Context, to tailTaker, home string, id anchor.ID, p *policy.Policy, opts ImportOptions) (*Imported, error) {
	if opts.Whole || p == nil || !isPlainHome(home) {
		return nil, errNeedsWhole
	}
	end, err := to.endOf(ctx, id)
	if err != nil {
		return nil, err
	}
	if !startsAsStored(ctx, home, end) {
		return nil, errNeedsWhole
	}
	dir, err := os.MkdirTemp("", "anchorlog-")
	if err != nil {
		return nil, errNeedsWhole // a store packs a whole chain in its own folder
	}
	defer func() { _ = os.RemoveAll(dir) }()
	tail := filepath.Join(dir, "tail.zip")
	if !writeTail(ctx, tail, home, id, end, p, opts.Client) {
		return nil, errNeedsWhole
	}
	return to.putTail(ctx, id, tail, opts)
}

// isPlainHome reports whether a path is a home whose chain has no gaps.
func isPlainHome(path string) bool {
	e, err := evidence.Open(path)
	if err != nil {
		return false
	}
	defer e.Close()
	audited, _ := os.Stat(e.ChainFile)
	own, _ := os.Stat(filepath.Join(path, oatr.ChainFile))
	_, err = os.Stat(filepath.Join(path, gap.File))
	return !e.CarriesLookups() && os.SameFile(audited, own) && errors.Is(err, fs.ErrNotExist)
}

// startsAsStored reports whether a home still has the records that the store took, and the next one links to them.
// Only reading them shows that none was edited since. They are just hashed, which costs a small part of an import.
func startsAsStored(ctx context.Context, home string, end *chainEnd) bool {
	chain, err := oatr.Open(filepath.Join(home, oatr.ChainFile))
	if err != nil {
		return false
	}
	defer chain.Close()
	var tree anchor.Tree
	linked := true
	_, err = oatr.Read(chain, oatr.ReadOptions{}, func(r *oatr.Record) error {
		linked = linked && !r.Broken
		if r.Records > end.Records {
			return oatr.SkipRest
		}
		tree.Append(r.Leaf)
		return ctx.Err()
	})
	return err == nil && linked && tree.Size() == end.Records && tree.Root() == end.Root
}

// writeTail packs the period since the store's lookup, and reports whether that gave a tail. Times are whole seconds,
// so it first tries without the second of that lookup, and takes that in only if records were anchored later in it.
func writeTail(ctx context.Context, out, home string, id anchor.ID, end *chainEnd, p *policy.Policy, logs client.Options) bool {
	for _, since := range []time.Time{end.AsOf.Add(time.Second), end.AsOf} {
		opts := audit.Options{Policy: p, Client: logs, AsOf: anyAge, Since: since}
		_, written, err := audit.Pack(ctx, out, home, []anchor.ID{id}, opts)
		if err != nil || !written {
			return false
		}
		if readPackGaps(out).Prefix() <= end.Records {
			return true
		}
	}
	return false
}

func (s *Store) endOf(ctx context.Context, id anchor.ID) (*chainEnd, error) {
	imp := &importer{Store: s, result: newImported()}
	err := imp.load(ctx, id)
	if err != nil {
		return nil, err
	}
	imp.policy, err = s.Policy(ctx)
	if err != nil {
		return nil, err
	}
	end, err := imp.readEnd(ctx)
	if err != nil {
		return nil, err
	}
	return &end.chainEnd, nil
}

func (s *Store) putTail(ctx context.Context, id anchor.ID, tail string, opts ImportOptions) (*Imported, error) {
	write := func(out string, _ *policy.Policy) ([]audit.Finding, error) {
		defer discard(tail)
		return nil, copyFile(out, tail)
	}
	return s.importPack(ctx, id, opts, write, (*importer).runTail)
}

// discard removes a file that is alone in a temporary folder, and the folder, so that a killed import leaves neither.
func discard(file string) {
	_ = os.Remove(file)
	_ = os.Remove(filepath.Dir(file))
}

// readEnd fails with errNeedsWhole unless the last import of the install left nothing undone, and its pack is there.
func (imp *importer) readEnd(ctx context.Context) (*keptEnd, error) {
	chain := imp.result.Chain
	var end keptEnd
	found, err := readSetting(ctx, imp.db, endSetting+chain.Install.String(), &end)
	if err != nil {
		return nil, err
	}
	isCurrent := found && end.AsOf.Equal(chain.AsOf) && end.Policy == fmt.Sprintf("%x", sha256.Sum256(imp.policy.Source))
	isDone := imp.lines == end.Records && chain.Records == end.Records && imp.timed == end.Records && imp.noted == end.Records
	if !isCurrent || !isDone || imp.gaps != nil || !isZip(imp.keptPack()) {
		return nil, errNeedsWhole
	}
	return &end, nil
}

// keepEnd lets the next import be a tail, if this one's evidence, which the store now exports, allows that.
func (imp *importer) keepEnd(ctx context.Context, evidence *audited) error {
	name := endSetting + imp.result.Chain.Install.String()
	if !evidence.isFlawless() || evidence.Anchored == 0 || evidence.endsWithinValue {
		return imp.exec(ctx, `DELETE FROM settings WHERE name = ?`, name)
	}
	end := keptEnd{
		chainEnd: chainEnd{evidence.Anchored, evidence.root(), evidence.AsOf.UTC()},
		Head:     evidence.head,
		Policy:   evidence.PolicySHA256,
		Indexes:  map[string]uint64{},
	}
	for _, answer := range evidence.Anchors {
		if knowsInstall(answer) {
			end.Indexes[answer.Log] = answer.Latest.Index
		}
	}
	return imp.write(ctx, func(tx *sql.Tx) error { return writeSetting(ctx, tx, name, end) })
}

// isFlawless reports whether a pack has every receipt, the logs have confirmed it, and nothing but gaps was found in it.
func (a *audited) isFlawless() bool {
	for _, f := range a.Findings {
		if !a.isAboutGap(f) {
			return false
		}
	}
	return a.WholeHistory && a.confirmed
}

// runTail is run for a tail. It changes nothing unless the tail is flawless, and continues the store's chain.
func (imp *importer) runTail(ctx context.Context, staged *stagedPack) error {
	end, err := imp.readEnd(ctx)
	if err != nil {
		return err
	}
	// The tail's gap needs no period to excuse it, as the store has those records.
	imp.opts.Since = time.Time{}
	staged.isTail = true
	evidence, err := imp.judge(ctx, staged)
	if err != nil {
		return err
	}
	if imp.result.Refused || !imp.result.OK || !evidence.isFlawless() || !imp.continues(ctx, staged, evidence, end) {
		return errNeedsWhole
	}
	imp.result.Unanchored = evidence.Unanchored
	if evidence.Anchored == end.Records {
		evidence.head = end.Head
	}

	// The steps are those of run. After an interruption readEnd refuses, or finds all as it was but for a spare tail.
	if err := imp.keepTail(ctx, imp.result.Chain.Install, staged.path); err != nil {
		return err
	}
	if err := imp.takeNew(ctx, staged, evidence); err != nil {
		return err
	}
	return imp.finish(ctx, evidence)
}

// continues reports whether the store's pack and a tail together have every record and every receipt of one chain.
func (imp *importer) continues(ctx context.Context, tail *stagedPack, evidence *audited, end *keptEnd) bool {
	prefix := tail.gaps.Prefix()
	leavesOutOnlyStored := prefix <= end.Records && len(tail.gaps.After(prefix)) == 0
	if !leavesOutOnlyStored || evidence.Anchored < end.Records || evidence.AsOf.Before(end.AsOf) {
		return false
	}
	if evidence.Anchored > end.Records && evidence.firstNewLink != end.Head {
		return false
	}
	root := evidence.root()
	roots, err := readRoots(ctx, tail.path, evidence.Anchored, root[:], []uint64{end.Records})
	stored := roots[end.Records]
	if err != nil || !bytes.Equal(stored[:], imp.root) {
		return false
	}
	for _, answer := range evidence.Anchors {
		lastStored, wasKnown := end.Indexes[answer.Log]
		if !wasKnown && !knowsInstall(answer) {
			continue
		}
		if !wasKnown || !knowsInstall(answer) || answer.Latest.Index < lastStored {
			return false
		}
		first, err := firstReceiptIndex(tail.path, answer)
		if err != nil || first > lastStored {
			return false
		}
	}
	return true
}
