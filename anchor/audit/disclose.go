package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// Disclose writes to out the proof of one record of the home or chain file at path,
// and returns the chain's report. If the chain is not as anchored, no anchor covers
// the record or a log gives no usable answer, nothing is written and the report says why.
func Disclose(ctx context.Context, out, path string, number uint64, ids []anchor.ID, opts Options) (r *Report, written bool, err error) {
	return DiscloseRecords(ctx, out, path, []uint64{number}, ids, opts)
}

// DiscloseRecords is [Disclose] for up to 100,000 records, in any order, which share their proofs in
// one file. It writes all of them or nothing. The file does not prove that they are all of any kind.
func DiscloseRecords(
	ctx context.Context, out, path string, numbers []uint64, ids []anchor.ID, opts Options,
) (r *Report, written bool, err error) {
	wanted, err := setToDisclose(numbers)
	if err != nil {
		return nil, false, err
	}
	a, err := beginExport(ctx, path, ids, opts)
	if err != nil {
		return nil, false, err
	}
	defer a.close()
	scan := newChainScan(a)
	maker := newDisclosureMaker(ctx, scan, wanted)
	if err := scan.judge(ctx); err != nil {
		return nil, false, err
	}

	r = a.report
	asAnchored := !r.AsOf.IsZero() && r.Matched == r.Anchored
	missing, _ := scan.gaps.all.Records().Divide(wanted)
	switch {
	case !asAnchored:
		// The report has the findings.
	case wanted.Last() > r.Records:
		return nil, false, fmt.Errorf("there is no record %d: %s ends at record %d", wanted.Last(), path, r.Records)
	case len(missing) > 0:
		return nil, false, fmt.Errorf("%s has a gap in place of %s, and only records that it still holds can be disclosed",
			path, missing.Describe())
	case wanted.Last() > r.Anchored:
		unanchored, _ := wanted.Split(recordset.Span{First: r.Anchored + 1, Last: wanted.Last()})
		if a.lookupsFresh {
			r.add(Finding{
				Reason: Unanchored, First: unanchored[0].First, Last: unanchored.Last(), Advice: adviceSubmitFirst,
				Detail: "no anchor covers " + unanchored.Describe(),
			})
		}
	default:
		if err := maker.write(out); err != nil {
			return nil, false, err
		}
		written = true
	}
	r, err = a.finish(ctx)
	return r, written, err
}

func setToDisclose(numbers []uint64) (recordset.Set, error) {
	if len(numbers) == 0 {
		return nil, errors.New("a disclosure needs at least one record")
	}
	var set recordset.Set
	for _, number := range slices.Sorted(slices.Values(numbers)) {
		if number == 0 {
			return nil, errors.New("records are numbered from 1")
		}
		set = set.Append(recordset.Span{First: number, Last: number})
	}
	return set, disclosure.CheckCount(set.Count())
}

var errDisclosureTooLarge = fmt.Errorf("the disclosure would be over the limit of %d MiB; make several, or a pack", disclosure.MaxSize>>20)

// A disclosureMaker gathers records and their proofs while the chain is scanned.
// Every proof ends at the tree over all anchored records.
type disclosureMaker struct {
	*audit
	wanted recordset.Set
	// receipts are to give the records their times.
	receipts []*client.Logged
	stamps   []openedStamp

	// lines has the wanted records so far. It stops growing once linesSize is over the limit.
	lines     [][]byte
	linesSize int
	// whole gets every anchored record and gap.
	whole *gap.Builder
	// subtrees has an entry for each subtree that a proof needs. It is nil until the scan has completed that subtree.
	subtrees map[compact.NodeID][]byte
}

// newDisclosureMaker returns a maker that the scan will feed.
func newDisclosureMaker(ctx context.Context, scan *chainScan, wanted recordset.Set) *disclosureMaker {
	m := &disclosureMaker{audit: scan.audit, wanted: wanted, whole: gap.NewBuilder(1), subtrees: map[compact.NodeID][]byte{}}
	m.whole.OnSubtree = func(id compact.NodeID, root anchor.Hash) {
		if _, ok := m.subtrees[id]; ok {
			m.subtrees[id] = bytes.Clone(root[:])
		}
	}
	// The choice of receipts depends on the gaps, which are known only once the chain is open.
	plan := sync.OnceFunc(func() { m.plan(ctx, scan.gaps.all) })
	scan.onRecord = func(record *oatr.Record) {
		plan()
		m.addRecord(record)
	}
	scan.onGap = func(g gap.Gap) {
		plan()
		if g.Last <= m.report.Anchored {
			m.whole.AddGap(g)
		}
	}
	return m
}

// plan chooses the receipts, and notes which subtrees the proofs will need.
func (m *disclosureMaker) plan(ctx context.Context, gaps gap.List) {
	if m.wanted.Last() > m.report.Anchored {
		return // nothing will be written
	}
	m.receipts = m.earliestReceipts(ctx, m.wanted, gaps)
	m.stamps = m.findStamps(ctx)
	proofs := []proof.Nodes{m.inclusion(false), m.inclusion(true)}
	for _, opened := range m.stamps {
		proofs = append(proofs, m.consistency(opened.statement.Seq))
	}
	for _, s := range m.series {
		proofs = append(proofs, m.consistency(s.latest.Seq))
	}
	for _, receipt := range m.receipts {
		proofs = append(proofs, m.consistency(receipt.Statement.Seq))
	}
	for _, nodes := range proofs {
		for _, id := range nodes.IDs {
			m.subtrees[id] = nil
		}
	}
}

func (m *disclosureMaker) addRecord(record *oatr.Record) {
	m.whole.AddRecord(record.Leaf)
	if !m.wanted.Contains(record.Records) {
		return
	}
	m.linesSize += len(record.Line)
	if m.linesSize <= disclosure.MaxSize {
		m.lines = append(m.lines, bytes.Clone(record.Line))
	}
}

// inclusion returns the subtrees of the proof that the wanted records are in the tree. Stamps call for a selection's proof.
func (m *disclosureMaker) inclusion(withStamps bool) proof.Nodes {
	var nodes proof.Nodes
	if m.wanted.Count() == 1 && !withStamps {
		nodes, _ = proof.Inclusion(m.wanted.Last()-1, m.report.Anchored) // the record is anchored
		return nodes
	}
	_, others := m.wanted.Split(recordset.Span{First: 1, Last: m.report.Anchored})
	for _, span := range others {
		nodes.IDs = compact.RangeNodes(span.First-1, span.Last, nodes.IDs)
	}
	return nodes
}

// consistency returns the subtrees of the proof from a statement of that many records to the tree.
func (m *disclosureMaker) consistency(records uint64) proof.Nodes {
	nodes, _ := proof.Consistency(records, m.report.Anchored) // no statement has more
	return nodes
}

// hashesOf returns the proof that is made of these subtrees.
func (m *disclosureMaker) hashesOf(nodes proof.Nodes) ([]anchor.Hash, error) {
	var roots [][]byte
	for _, id := range nodes.IDs {
		if m.subtrees[id] == nil {
			return nil, fmt.Errorf("a gap in %s hides a hash that the proofs need", m.evidence.Path)
		}
		roots = append(roots, m.subtrees[id])
	}
	roots, err := nodes.Rehash(roots, rfc6962.DefaultHasher.HashChildren)
	var hashes []anchor.Hash
	for _, root := range roots {
		hashes = append(hashes, anchor.Hash(root))
	}
	return hashes, err
}

// write needs a scan in which the chain matched every lookup, and the wanted records were among the anchored ones.
func (m *disclosureMaker) write(out string) error {
	if m.linesSize > disclosure.MaxSize {
		return errDisclosureTooLarge
	}
	tree := m.whole.Tree()
	stamps := m.stampBlock(m.report.Anchored, tree.Root())
	inclusion, err := m.hashesOf(m.inclusion(stamps != nil))
	if err != nil {
		return err
	}
	d := &disclosure.Disclosure{Numbers: m.wanted, Records: m.lines, Size: m.report.Anchored, Root: tree.Root(), Inclusion: inclusion}
	d.Stamps = stamps
	for _, l := range m.lookups {
		proved := disclosure.Proved{Data: l.lookup.Bytes()}
		if l.hasStatement() {
			proved.Proof, err = m.hashesOf(m.consistency(l.answer.Statement.Seq))
			if err != nil {
				return err
			}
		}
		d.Lookups = append(d.Lookups, proved)
	}
	for _, receipt := range m.receipts {
		hashes, err := m.hashesOf(m.consistency(receipt.Statement.Seq))
		if err != nil {
			return err
		}
		// The log may have named a statement that is not of this chain.
		if treeExtends(d, receipt.Statement, hashes) {
			d.Receipts = append(d.Receipts, disclosure.Proved{Data: receipt.Receipt.Bytes(), Proof: hashes})
		}
	}
	file := d.Bytes()
	if len(file) > disclosure.MaxSize {
		return errDisclosureTooLarge
	}
	return durable.WriteFile(out, file, 0o600)
}
