package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

func (a *audit) judgeDisclosure(ctx context.Context) error {
	d, err := parseDisclosure(a.evidence.disclosure)
	if err != nil {
		return fmt.Errorf("the disclosure %s: %w", a.evidence.path, err)
	}
	a.judgeProofs(d)
	if !a.Offline {
		a.holdTreeAgainst(a.compareWithLogs(ctx), d)
		a.dateLastStatements(ctx)
	}
	if a.report.Disclosed == nil {
		return nil
	}
	unmet := func(detail string) {
		a.report.add(Finding{Reason: Untrusted, Detail: detail, Advice: "Ask for a pack, which holds the whole chain and its history."})
	}
	if a.Strict {
		unmet("a disclosure cannot show that every record is anchored")
	}
	if a.MaxSilence > 0 && a.Offline {
		unmet("a disclosure cannot show that the install was never silent")
	} else {
		a.judgeSilence(ctx)
	}
	return nil
}

func (a *audit) judgeProofs(d *disclosure) {
	r := a.report
	r.Records = 1
	falsehood := func(format string, args ...any) {
		r.add(Finding{
			Reason: BadProof, First: d.number, Last: d.number, Detail: fmt.Sprintf(format, args...),
			Advice: "Do not rely on this record. Ask its owner for a new disclosure or a pack, and keep this file.",
		})
	}
	type key struct {
		id     anchor.ID
		origin string
	}
	given := map[key]proved{}
	for _, l := range d.lookups {
		lookup, err := anchor.ParseLookup(l.data)
		if err != nil {
			falsehood("%v", err)
			return
		}
		head, _ := policy.ParseHead(lookup.Epoch.Checkpoint) // ParseLookup has checked it
		if given[key{lookup.ID, head.Origin}].data != nil {
			falsehood("there are two lookups of one install from one log")
			return
		}
		given[key{lookup.ID, head.Origin}] = l
		a.evidence.installs[lookup.ID.String()] = true
	}
	a.asked, _ = a.askEvidence(func(q *question) ([]byte, error) {
		if l, ok := given[key{q.id, q.log.Origin}]; ok {
			return l.data, nil
		}
		return nil, fs.ErrNotExist
	})
	a.takeAnswers()

	included := func(record []byte) bool {
		return anchor.VerifyInclusion(d.number-1, d.size, anchor.RecordLeafHash(sha256.Sum256(record)), d.inclusion, d.root) == nil
	}
	if !included(d.record) {
		if included(bytes.TrimRight(d.record, " \t\r")) {
			falsehood("a CR or spaces were added at the end of record %d, as an editor may do; the file must be copied byte for byte", d.number)
			return
		}
		falsehood("the record is not record %d of the tree that the disclosure names", d.number)
		return
	}
	var cover *series // the earliest lookup whose statement covers the record
	for _, s := range a.series {
		if anchor.VerifyConsistency(s.latest.Seq, d.size, given[key{s.id, s.log.Origin}].proof, s.latest.Root, d.root) != nil {
			falsehood("the record's tree does not hold the install's latest accepted statement in %s", s.log.Origin)
			return
		}
		if s.latest.Seq >= d.number && (cover == nil || s.latest.time.Before(cover.latest.time)) {
			cover = s
		}
	}
	if cover == nil {
		if len(r.Findings) == 0 {
			falsehood("no latest statement of the install covers record %d", d.number)
		}
		return
	}
	by := Range{First: d.number, Last: d.number, By: cover.latest.time, Log: cover.log.Origin, Index: cover.latest.index}
	if d.receipt != nil {
		switch l, err := openReceipt(a.Policy, d.receipt.data); {
		case err != nil:
			falsehood("the receipt: %v", err)
			return
		case l.Checkpoint == nil: // from a log that the policy does not know
		case l.Statement.Seq < d.number || anchor.VerifyConsistency(l.Statement.Seq, d.size, d.receipt.proof, l.Statement.Root, d.root) != nil:
			falsehood("the receipt's statement does not cover the record")
			return
		case slices.Contains(a.ids, l.Statement.ID):
			if t, ok := l.Checkpoint.Time(); ok && !t.After(by.By) {
				by.By, by.Log, by.Index = t, l.Checkpoint.Origin, l.Receipt.Index
			}
		}
	}
	r.Matched, r.Ranges, r.Disclosed = 1, []Range{by}, &Disclosed{Number: d.number, Text: string(d.record)}
	ts, dated := a.timeOf(d.record)
	if dated {
		r.Ranges[0].Oldest, r.Ranges[0].Newest = ts, ts
		r.LongestLag = &Lag{Record: d.number, Seconds: max(0, by.By.Sub(ts)).Seconds()}
	}
	if a.MaxLag > 0 && (!dated || by.By.Sub(ts) > a.MaxLag || ts.Sub(by.By) > a.tolerance()) {
		r.add(Finding{
			Reason: Untrusted, First: d.number, Last: d.number, Advice: "Ask for a pack, which can prove that a record was late.",
			Detail: fmt.Sprintf("the disclosure does not show that record %d was anchored within %v of a ts of its own", d.number, a.MaxLag),
		})
	}
}
