package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A pack or a disclosure is judged by its own lookups. Online, this file also holds
// it against what the logs have accepted since. Their answers are called today's.

// askLogsAgain returns today's answers, in the order of a.lookups, and reports how they differ from the evidence's.
func (a *audit) askLogsAgain(ctx context.Context) []*lookupResult {
	r := a.report
	today := a.askLogs(ctx)
	anchoredToday := r.Anchored
	growthKnown := true
	for i, now := range today {
		if now.err != nil {
			growthKnown = false
			r.add(now.failure(now.err))
			continue
		}
		own := a.ownLookup(i)
		if own != nil && own.isShortened() {
			a.shortenLikeOwn(now, own)
		}
		if now.hasStatement() {
			anchoredToday = max(anchoredToday, now.answer.Statement.Seq)
			a.withdrawNeverAnchored(now)
		}
		if own == nil {
			growthKnown = false
			continue
		}
		if now.asOf.Before(a.now.Add(-DefaultMaxAge)) {
			growthKnown = false
			r.notef("The answer from %s is as of %s, so it cannot say what has been anchored since. "+
				"The log has stalled, or something replays old answers.", now.log.Origin, formatTime(now.asOf))
		}
		if contradicts(now.answer, own.answer) {
			f := now.failure(fmt.Errorf("the log %s now contradicts the %s's lookup, which it also signed", now.log.Origin, a.evidence.Kind))
			f.Advice = adviceLogMisbehaved
			r.add(f)
		}
	}
	if growthKnown {
		r.AnchoredSince = new(anchoredToday - r.Anchored)
	}
	return today
}

// ownLookup returns the evidence's lookup at position i, or nil if it has none there that verified.
func (a *audit) ownLookup(i int) *lookupResult {
	if i >= len(a.lookups) || a.lookups[i].err != nil {
		return nil
	}
	return a.lookups[i]
}

// contradicts reports whether a log's answer of today takes back what it said in the evidence.
func contradicts(today, own *anchor.Answer) bool {
	then, now := own.Statement, today.Statement
	// Front ends may differ by an epoch, so an answer from before the evidence contradicts nothing.
	if then == nil || today.Checkpoint.Size < own.Checkpoint.Size {
		return false
	}
	if now == nil || now.Seq < then.Seq {
		return true
	}
	return now.Seq == then.Seq && now.Root != then.Root
}

// withdrawNeverAnchored is for evidence that was made before the first statement, which a log has now.
func (a *audit) withdrawNeverAnchored(now *lookupResult) {
	r := a.report
	isNeverAnchored := func(f Finding) bool { return f.Reason == NeverAnchored }
	if !slices.ContainsFunc(r.Findings, isNeverAnchored) {
		return
	}
	r.Findings = slices.DeleteFunc(r.Findings, isNeverAnchored)
	r.add(Finding{
		Reason: Stale, Install: now.id, Log: now.log.Origin, Advice: adviceNewerEvidence,
		Detail: fmt.Sprintf("the %s was made before the install's first statement, which %s has now", a.evidence.Kind, now.log.Origin),
	})
}

// reportIncomparable is for a series that has grown over records of the evidence, with no hash by which to
// compare them. A move to another log looks like that, and so does another chain that was anchored there.
func (a *audit) reportIncomparable(now *lookupResult, first, last uint64) {
	a.report.add(Finding{
		Reason: Untrusted, Install: now.id, Log: now.log.Origin, First: first, Last: last, Advice: adviceNewerForOtherLog,
		Detail: fmt.Sprintf("the install has since anchored a chain in %s, and nothing shows whether that has the %s's %s",
			now.log.Origin, a.evidence.Kind, describeRecords(first, last)),
	})
}

// A subtree is the records after start, up to and including end. Later statements give
// the roots of some: their own is that of a prefix, and their proofs hold those of others.
type subtree struct{ start, end uint64 }

// laterAnchors are what one log has accepted of one install since the pack was made.
type laterAnchors struct {
	// today is the log's answer.
	today *lookupResult
	// packed is how many records of the pack can be compared.
	packed uint64
	// proved is how many records this log is known to have anchored as the pack has them.
	// It starts with those that the pack's own lookup covers.
	proved uint64
	// roots has what the statements say of each subtree that the pack holds in full, and that ends after those.
	roots map[subtree]anchor.Hash
}

// holdAgainstLaterAnchors compares the chain with every statement that was accepted after the pack's lookups.
func (c *chainScan) holdAgainstLaterAnchors(ctx context.Context, today []*lookupResult) error {
	r := c.report
	packed := c.tree.Size()
	if c.unterminated != nil && c.unterminated.mayGrow {
		packed--
	}
	var all []*laterAnchors
	anchored := map[subtree]anchor.Hash{}
	for i, now := range today {
		if !now.hasStatement() {
			continue
		}
		// The key may have gone on in another log.
		r.Closed = r.Closed && now.answer.Statement.Close
		later := &laterAnchors{today: now, packed: packed, roots: map[subtree]anchor.Hash{}}
		if err := later.read(ctx, c.ownLookup(i)); err != nil {
			r.add(now.failure(fmt.Errorf("the pack cannot be held against what was anchored since: %w", err)))
			continue
		}
		all = append(all, later)
		maps.Copy(anchored, later.roots)
	}
	var actual map[subtree]anchor.Hash
	if len(anchored) > 0 {
		var err error
		actual, err = c.hashSubtrees(ctx, anchored)
		if err != nil {
			return err
		}
	}

	proved := r.Anchored
	allMatch := true
	for _, later := range all {
		matches := c.judgeLaterAnchors(later, actual)
		claimedByBoth := min(later.today.answer.Statement.Seq, r.Anchored)
		if matches && later.proved < claimedByBoth {
			c.reportIncomparable(later.today, later.proved+1, claimedByBoth)
		}
		proved = max(proved, later.proved)
		allMatch = allMatch && matches
	}
	if allMatch {
		r.MatchedSince = proved - r.Anchored
	}
	return nil
}

// read gathers the roots from the statements that follow the pack's own lookup, which may be nil.
func (l *laterAnchors) read(ctx context.Context, own *lookupResult) error {
	latest := l.today.answer.Statement
	var fromIndex uint64
	var previousLeaf anchor.Hash
	if own != nil && own.hasStatement() {
		l.proved = own.answer.Statement.Seq
		// The rules keep a later statement of a series from saying anything new about those records.
		if latest.Seq <= l.proved || l.packed <= l.proved {
			return nil
		}
		fromIndex = own.answer.Index + 1
		previousLeaf = anchor.LeafHash(own.latestLeaf())
	}
	if latest.Seq <= l.packed {
		l.addRoot(subtree{0, latest.Seq}, latest.Root)
		return nil
	}
	// Only the unbroken line up to the lookup shows that none of these statements is inert.
	previousSize := l.proved
	for logged, err := range l.today.acceptedStatements(ctx, l.today.client, fromIndex, previousLeaf) {
		if err != nil {
			return err
		}
		statement := logged.Statement
		l.addRoot(subtree{0, statement.Seq}, statement.Root)
		if statement.Seq > l.packed {
			l.addProof(previousSize, statement)
		}
		previousSize = statement.Seq
	}
	return nil
}

func (l *laterAnchors) addRoot(of subtree, root anchor.Hash) {
	if l.proved < of.end && of.end <= l.packed {
		l.roots[of] = root
	}
}

// addProof takes the hashes of a statement's consistency proof, each of which is the root of a subtree.
func (l *laterAnchors) addProof(previousSize uint64, statement *anchor.Statement) {
	nodes, err := proof.Consistency(previousSize, statement.Seq)
	if err != nil {
		return
	}
	for id, root := range proofSubtrees(nodes, statement.Proof) {
		start, end := id.Coverage()
		if end < statement.Seq {
			l.addRoot(subtree{start, end}, root)
		}
	}
}

// proofSubtrees pairs a proof's hashes with the subtrees whose roots they are. The subtrees at the
// tree's right edge share one hash. It goes to the one that ends with the tree, and need not be its root.
func proofSubtrees(nodes proof.Nodes, hashes []anchor.Hash) map[compact.NodeID]anchor.Hash {
	ids := nodes.IDs
	_, edgeBegin, edgeEnd := nodes.Ephem()
	if edgeEnd > edgeBegin {
		ids = slices.Delete(ids, edgeBegin+1, edgeEnd)
	}
	roots := map[compact.NodeID]anchor.Hash{}
	for i, id := range ids[:min(len(ids), len(hashes))] {
		roots[id] = hashes[i]
	}
	return roots
}

// hashSubtrees reads the chain again, and returns the roots of the wanted subtrees. It leaves out those that a gap hides.
func (c *chainScan) hashSubtrees(ctx context.Context, wanted map[subtree]anchor.Hash) (map[subtree]anchor.Hash, error) {
	roots := map[subtree]anchor.Hash{}
	// All but the prefixes are perfect subtrees, which the builder completes one by one.
	builder := gap.NewBuilder(1)
	builder.OnSubtree = func(id compact.NodeID, root anchor.Hash) {
		start, end := id.Coverage()
		if _, ok := wanted[subtree{start, end}]; ok {
			roots[subtree{start, end}] = root
		}
	}
	taken := func() uint64 { return builder.Next() - 1 }
	notePrefix := func() error {
		prefix := subtree{0, taken()}
		if _, ok := wanted[prefix]; ok {
			tree := builder.Tree()
			roots[prefix] = tree.Root()
		}
		return ctx.Err()
	}
	onGap := func(g gap.Gap) error {
		if g.First != builder.Next() {
			return oatr.SkipRest
		}
		builder.AddGap(g)
		return notePrefix()
	}
	err := c.evidence.ReadRecords(asPlainLines, onGap, func(record *oatr.Record) error {
		// This has to take the same lines for records as the scan did.
		if taken() == c.tree.Size() {
			return oatr.SkipRest
		}
		if taken() >= c.report.Anchored && c.isPadding(record.Line) {
			return nil
		}
		builder.AddRecord(record.Leaf)
		return notePrefix()
	})
	if c.fault != nil && taken() == c.tree.Size() {
		return roots, nil // the scan has reported why reading stops here
	}
	return roots, err
}

// judgeLaterAnchors raises later.proved as far as the subtrees match, and reports whether all do.
func (c *chainScan) judgeLaterAnchors(later *laterAnchors, actual map[subtree]anchor.Hash) bool {
	// Of two that end together the smaller comes first, as it locates a change better.
	inOrder := slices.SortedFunc(maps.Keys(later.roots), func(a, b subtree) int {
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(b.start, a.start))
	})
	for _, of := range inOrder {
		root, known := actual[of]
		if !known && c.gaps.expected {
			continue
		}
		if later.roots[of] != root {
			c.reportDiffersSince(later, of)
			return false
		}
		if of.start <= later.proved {
			later.proved = of.end
		}
	}
	return true
}

func (c *chainScan) reportDiffersSince(later *laterAnchors, differing subtree) {
	origin := later.today.log.Origin
	last := differing.end
	first := min(max(later.proved, differing.start)+1, last)
	c.report.Matched = min(c.report.Matched, later.proved)
	c.report.add(Finding{
		Reason: Rewritten, Install: later.today.id, Log: origin, First: first, Last: last, Advice: advicePackDiffers,
		Detail: fmt.Sprintf("the pack differs in %s from what the install has since anchored in %s", describeRecords(first, last), origin),
	})
}
