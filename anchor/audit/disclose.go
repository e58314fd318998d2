package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
)

// Disclose writes to out the proof of one record of the home or chain file at path,
// and returns the chain's report. If the chain is not as anchored, no anchor covers
// the record or a log gives no usable answer, nothing is written and the report says why.
func Disclose(ctx context.Context, out, path string, number uint64, ids []anchor.ID, opts Options) (r *Report, written bool, err error) {
	if number == 0 {
		return nil, false, errors.New("records are numbered from 1")
	}
	a, err := beginExport(ctx, path, ids, opts)
	if err != nil {
		return nil, false, err
	}
	defer a.close()
	scan := newChainScan(a)
	maker := newDisclosureMaker(a, number, a.earliestCovering(ctx, number))
	scan.onRecord = func(record *oatr.Record) { maker.add(record, &scan.tree) }
	if err := scan.judge(ctx); err != nil {
		return nil, false, err
	}

	r = a.report
	asAnchored := !r.AsOf.IsZero() && r.Matched == r.Anchored
	switch {
	case !asAnchored:
		// The report has the findings.
	case number > r.Records:
		return nil, false, fmt.Errorf("there is no record %d: %s ends at record %d", number, path, r.Records)
	case number > r.Anchored:
		if a.lookupsFresh {
			r.add(Finding{
				Reason: Unanchored, First: number, Last: number, Advice: adviceSubmitFirst,
				Detail: fmt.Sprintf("no anchor covers record %d", number),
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

// earliestCovering returns the receipt that gives a record the best time, or nil.
func (a *audit) earliestCovering(ctx context.Context, number uint64) *client.Logged {
	var best *client.Logged
	var bestTime time.Time
	for _, s := range a.series {
		// An error does no harm: without a receipt, the lookup gives a time.
		page, _, _ := s.history.statements(ctx, client.Query{From: number, Limit: 1})
		if len(page) == 0 || page[0].Statement.Seq > s.latest.Seq {
			continue
		}
		witnessed, hasQuorum := page[0].Checkpoint.Time()
		if hasQuorum && (best == nil || witnessed.Before(bestTime)) {
			best = page[0]
			bestTime = witnessed
		}
	}
	return best
}

// A disclosureMaker gathers one record and its proofs while the chain is scanned.
// Every proof ends at the tree over all anchored records.
type disclosureMaker struct {
	*audit
	number uint64
	// receipt, unless nil, is to give the record its time.
	receipt *client.Logged

	record []byte
	// provers has an entry for each number of records that a proof starts from. It is nil until the scan gets there.
	provers map[uint64]*anchor.Prover
	// started has the provers that are not nil, each of which gets every further record.
	started []*anchor.Prover
}

func newDisclosureMaker(a *audit, number uint64, receipt *client.Logged) *disclosureMaker {
	m := &disclosureMaker{audit: a, number: number, receipt: receipt}
	m.provers = map[uint64]*anchor.Prover{number - 1: nil}
	for _, s := range a.series {
		m.provers[s.latest.Seq] = nil
	}
	if receipt != nil {
		m.provers[receipt.Statement.Seq] = nil
	}
	m.startProver(&anchor.Tree{})
	return m
}

// add takes the next record, and the tree that ends with it.
func (m *disclosureMaker) add(record *oatr.Record, tree *anchor.Tree) {
	for _, prover := range m.started {
		prover.Append(record.Leaf)
	}
	m.startProver(tree)
	if record.Records == m.number {
		m.record = bytes.Clone(record.Line)
	}
}

// startProver starts one if a proof starts from this tree.
func (m *disclosureMaker) startProver(tree *anchor.Tree) {
	if _, ok := m.provers[tree.Size()]; ok {
		prover := anchor.NewProver(*tree)
		m.provers[tree.Size()] = prover
		m.started = append(m.started, prover)
	}
}

// write needs a scan in which the chain matched every lookup, and the record was among the anchored ones.
func (m *disclosureMaker) write(out string) error {
	fromRecord := m.provers[m.number-1]
	inclusion, err := fromRecord.InclusionProof()
	if err != nil {
		return err
	}
	d := &disclosure.Disclosure{
		Number: m.number, Record: m.record,
		Size: m.report.Anchored, Root: fromRecord.Root(), Inclusion: inclusion,
	}
	for _, l := range m.lookups {
		proved := disclosure.Proved{Data: l.lookup.Bytes()}
		if l.hasStatement() {
			proved.Proof, err = m.provers[l.answer.Statement.Seq].ConsistencyProof()
			if err != nil {
				return err
			}
		}
		d.Lookups = append(d.Lookups, proved)
	}
	if m.receipt != nil {
		proof, err := m.provers[m.receipt.Statement.Seq].ConsistencyProof()
		if err != nil {
			return err
		}
		// The log may have named a statement that is not of this chain.
		if treeExtends(d, m.receipt.Statement, proof) {
			d.Receipt = &disclosure.Proved{Data: m.receipt.Receipt.Bytes(), Proof: proof}
		}
	}
	return durable.WriteFile(out, d.Bytes(), 0o600)
}
