package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
)

// judgeDisclosure puts all that there is to say about a disclosure in the report.
func (a *audit) judgeDisclosure(ctx context.Context) error {
	d, err := a.evidence.Disclosure()
	if err != nil {
		return err
	}
	r := a.report
	r.Records = 1
	if err := a.judgeProofs(d); err != nil {
		r.add(Finding{Reason: BadProof, First: d.Number, Last: d.Number, Detail: err.Error(), Advice: adviceFalseDisclosure})
	}
	if !a.Offline {
		a.holdTreeAgainst(a.askLogsAgain(ctx), d)
		a.dateLastStatements(ctx)
	}
	if r.Disclosed == nil {
		return nil
	}
	if a.Strict {
		r.add(Finding{Reason: Untrusted, Detail: "a disclosure cannot show that every record is anchored", Advice: advicePackForHistory})
	}
	if a.MaxSilence > 0 && a.Offline {
		r.add(Finding{Reason: Untrusted, Detail: "a disclosure cannot show that the install was never silent", Advice: advicePackForHistory})
		return nil
	}
	a.judgeSilence(ctx)
	return nil
}

// judgeProofs puts the record in the report if its proofs hold. Its error says which proof is false.
func (a *audit) judgeProofs(d *disclosure.Disclosure) error {
	lookups, err := parseLookups(d)
	if err != nil {
		return err
	}
	results, _ := a.readCarriedLookups(lookups) // they are in memory, so reading them cannot fail
	a.takeLookups(results)
	if err := checkInclusion(d); err != nil {
		return err
	}

	// Of the lookups whose statement covers the record, the earliest gives it a time.
	var cover *series
	for _, s := range a.series {
		proof := lookups[installInLog{s.id, s.log.Origin}].Proof
		if !treeExtends(d, s.latest.Statement, proof) {
			return fmt.Errorf("the record's tree does not hold the install's latest accepted statement in %s", s.log.Origin)
		}
		if s.latest.Seq >= d.Number && (cover == nil || s.latest.time.Before(cover.latest.time)) {
			cover = s
		}
	}
	if cover == nil {
		// A finding about the lookups already says why there is none.
		if len(a.report.Findings) > 0 {
			return nil
		}
		return fmt.Errorf("no latest statement of the install covers record %d", d.Number)
	}
	dated := Range{First: d.Number, Last: d.Number, By: cover.latest.time, Log: cover.log.Origin, Index: cover.latest.index}
	if d.Receipt != nil {
		if err := a.dateByReceipt(d, &dated); err != nil {
			return err
		}
	}
	a.reportDisclosed(d, dated)
	return nil
}

type installInLog struct {
	id     anchor.ID
	origin string
}

// disclosedLookups are a disclosure's carriedLookups, by what each says that it is about.
type disclosedLookups map[installInLog]disclosure.Proved

func parseLookups(d *disclosure.Disclosure) (disclosedLookups, error) {
	lookups := disclosedLookups{}
	for _, proved := range d.Lookups {
		lookup, err := anchor.ParseLookup(proved.Data)
		if err != nil {
			return nil, err
		}
		head, _ := policy.ParseHead(lookup.Epoch.Checkpoint) // ParseLookup has checked it
		about := installInLog{lookup.ID, head.Origin}
		if _, ok := lookups[about]; ok {
			return nil, errors.New("there are two lookups of one install from one log")
		}
		lookups[about] = proved
	}
	return lookups, nil
}

func (l disclosedLookups) ReadLookup(id anchor.ID, origin string) ([]byte, error) {
	if proved, ok := l[installInLog{id, origin}]; ok {
		return proved.Data, nil
	}
	return nil, fs.ErrNotExist
}

func (l disclosedLookups) HasInstall(id anchor.ID) bool {
	for about := range l {
		if about.id == id {
			return true
		}
	}
	return false
}

// checkInclusion verifies that the record is in the tree that the disclosure names.
func checkInclusion(d *disclosure.Disclosure) error {
	included := func(record []byte) bool {
		leaf := anchor.RecordLeafHash(sha256.Sum256(record))
		return anchor.VerifyInclusion(d.Number-1, d.Size, leaf, d.Inclusion, d.Root) == nil
	}
	switch {
	case included(d.Record):
		return nil
	case included(bytes.TrimRight(d.Record, " \t\r")):
		return fmt.Errorf("a CR or spaces were added at the end of record %d, as an editor may do; "+
			"the file must be copied byte for byte", d.Number)
	}
	return fmt.Errorf("the record is not record %d of the tree that the disclosure names", d.Number)
}

// treeExtends reports whether proof shows that the disclosure's tree starts with a statement's records.
func treeExtends(d *disclosure.Disclosure, statement *anchor.Statement, proof []anchor.Hash) bool {
	return anchor.VerifyConsistency(statement.Seq, d.Size, proof, statement.Root, d.Root) == nil
}

// dateByReceipt gives the record the time of the disclosure's receipt, if that counts and is no later.
func (a *audit) dateByReceipt(d *disclosure.Disclosure, dated *Range) error {
	logged, err := openReceipt(a.Policy, d.Receipt.Data)
	if err != nil {
		return fmt.Errorf("the receipt: %w", err)
	}
	if logged.Checkpoint == nil {
		return nil // it is from a log that the policy does not know
	}
	statement := logged.Statement
	if statement.Seq < d.Number || !treeExtends(d, statement, d.Receipt.Proof) {
		return errors.New("the receipt's statement does not cover the record")
	}
	witnessed, hasQuorum := logged.Checkpoint.Time()
	if slices.Contains(a.ids, statement.ID) && hasQuorum && !witnessed.After(dated.By) {
		dated.By = witnessed
		dated.Log = logged.Checkpoint.Origin
		dated.Index = logged.Receipt.Index
	}
	return nil
}

// reportDisclosed takes a record whose proofs hold, with the time by which it existed, and applies MaxLag.
func (a *audit) reportDisclosed(d *disclosure.Disclosure, dated Range) {
	r := a.report
	ts, hasTime := a.timeOf(d.Record)
	if hasTime {
		dated.Oldest, dated.Newest = ts, ts
		r.LongestLag = &Lag{Record: d.Number, Seconds: max(0, dated.By.Sub(ts)).Seconds()}
	}
	r.Matched = 1
	r.Ranges = []Range{dated}
	r.Disclosed = &Disclosed{Number: d.Number, Text: string(d.Record)}

	inTime := hasTime && dated.By.Sub(ts) <= a.MaxLag && ts.Sub(dated.By) <= a.tolerance()
	if a.MaxLag > 0 && !inTime {
		r.add(Finding{
			Reason: Untrusted, First: d.Number, Last: d.Number, Advice: advicePackForLag,
			Detail: fmt.Sprintf("the disclosure does not show that record %d was anchored within %v of a ts of its own", d.Number, a.MaxLag),
		})
	}
}

// holdTreeAgainst compares a disclosure's tree with each of today's latest statements that has its size.
func (a *audit) holdTreeAgainst(today []*lookupResult, d *disclosure.Disclosure) {
	for i, now := range today {
		if !now.hasStatement() {
			continue
		}
		// A series cannot have forked within what the disclosure's own lookup covers, unless the log misbehaved.
		var proved uint64
		own := a.ownLookup(i)
		if own != nil && own.hasStatement() {
			proved = own.answer.Statement.Seq
		}
		if proved == d.Size {
			continue
		}
		latest := now.answer.Statement
		grewOverRecord := proved < d.Number && d.Number <= latest.Seq
		if grewOverRecord && latest.Seq != d.Size {
			a.reportIncomparable(now, d.Number, d.Number)
		}
		if latest.Seq == d.Size && latest.Root != d.Root {
			a.report.add(Finding{
				Reason: Rewritten, Install: now.id, Log: now.log.Origin, First: 1, Last: d.Size, Advice: adviceDisclosureDiffers,
				Detail: fmt.Sprintf("the install has since anchored another chain of the same length in %s", now.log.Origin),
			})
		}
	}
}
