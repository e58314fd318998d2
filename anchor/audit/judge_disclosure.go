package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/transparency-dev/merkle/compact"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// judgeDisclosure puts all that there is to say about a disclosure in the report.
func (a *audit) judgeDisclosure(ctx context.Context) error {
	d, err := a.evidence.Disclosure()
	if err != nil {
		return err
	}
	r := a.report
	r.Records = d.Numbers.Count()
	if err := a.judgeProofs(d); err != nil {
		r.add(Finding{
			Reason: BadProof, First: d.Numbers[0].First, Last: d.Numbers.Last(), Detail: err.Error(), Advice: adviceFalseDisclosure,
		})
	}
	if a.wantsNotary() && r.Matched > 0 {
		a.judgeDisclosedStamps(d)
	} else if d.Stamps != nil {
		r.notef(noteStampsUnchecked)
	}
	if !a.Offline {
		a.holdTreeAgainst(a.askLogsAgain(ctx), d)
		a.dateLastStatements(ctx)
	}
	if r.Matched == 0 {
		return nil
	}
	if a.Strict {
		r.add(Finding{Reason: Untrusted, Detail: "a disclosure cannot show that every record is anchored", Advice: advicePackForHistory})
	}
	if !a.Since.IsZero() {
		r.add(Finding{Reason: Untrusted, Detail: "a disclosure cannot show every record of a period", Advice: advicePackForHistory})
	}
	if a.MaxSilence > 0 && a.Offline {
		r.add(Finding{Reason: Untrusted, Detail: "a disclosure cannot show that the install was never silent", Advice: advicePackForHistory})
		return nil
	}
	a.judgeSilence(ctx)
	return nil
}

// judgeProofs puts the records in the report if their proofs hold. Its error says which proof is false.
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

	var dates datings
	for _, s := range a.series {
		proof := lookups[installInLog{s.id, s.log.Origin}].Proof
		if !treeExtends(d, s.latest.Statement, proof) {
			return fmt.Errorf("the record's tree does not hold the install's latest accepted statement in %s", s.log.Origin)
		}
		dates = append(dates, dating{
			records: s.latest.Seq, by: s.latest.time, log: s.log.Origin, index: s.latest.index,
			policy: s.latest.checkpoint.EarlierPolicy(),
		})
	}
	if dates.earliest(d.Numbers.Last()) == nil {
		// A finding about the lookups already says why there is none.
		if len(a.report.Findings) > 0 {
			return nil
		}
		return fmt.Errorf("no latest statement of the install covers record %d", d.Numbers.Last())
	}
	for _, receipt := range d.Receipts {
		dates, err = a.appendReceipt(dates, d, receipt)
		if err != nil {
			return err
		}
	}
	a.reportDisclosed(d, dates)
	return nil
}

// A dating says that the first so many records existed by a time, as the statement at an index of a log shows.
type dating struct {
	records     uint64
	by          time.Time
	log         string
	index       uint64
	policy      int
	fromReceipt bool
}

// datings are those of a disclosure's lookups, and then those of its receipts.
type datings []dating

// earliest returns the one that gives a record its time, or nil if none covers it. A receipt wins a tie.
func (all datings) earliest(number uint64) *dating {
	var best *dating
	for i, d := range all {
		if d.records < number {
			continue
		}
		if best == nil || d.by.Before(best.by) || d.fromReceipt && d.by.Equal(best.by) {
			best = &all[i]
		}
	}
	return best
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

// checkInclusion verifies that the records are in the tree that the disclosure names.
func checkInclusion(d *disclosure.Disclosure) error {
	if includes(d, d.Records) {
		return nil
	}
	var trimmed [][]byte
	for _, record := range d.Records {
		trimmed = append(trimmed, bytes.TrimRight(record, " \t\r"))
	}
	switch {
	case includes(d, trimmed):
		return errors.New("a CR or spaces were added at the end of a record, as an editor may do; the file must be copied byte for byte")
	case len(d.Records) > 1:
		return fmt.Errorf("the records are not %s of the tree that the disclosure names", d.Numbers.Describe())
	}
	return fmt.Errorf("the record is not %s of the tree that the disclosure names", d.Numbers.Describe())
}

// includes reports whether the disclosure's first proof leads from these lines to its root.
func includes(d *disclosure.Disclosure, lines [][]byte) bool {
	leafOf := func(line []byte) anchor.Hash { return anchor.RecordLeafHash(sha256.Sum256(line)) }
	if !d.IsSelection() {
		return anchor.VerifyInclusion(d.Numbers.Last()-1, d.Size, leafOf(lines[0]), d.Inclusion, d.Root) == nil
	}
	if d.Numbers.Last() > d.Size {
		return false
	}
	builder := gap.NewBuilder(1)
	hashes := d.Inclusion
	// coverUpTo adds the subtrees for the records before that one, and reports whether the proof has them.
	coverUpTo := func(number uint64) bool {
		needed := len(compact.RangeNodes(builder.Next()-1, number-1, nil))
		if needed > len(hashes) {
			return false
		}
		if needed > 0 {
			builder.AddGap(gap.Gap{Span: recordset.Span{First: builder.Next(), Last: number - 1}, Hashes: hashes[:needed]})
		}
		hashes = hashes[needed:]
		return true
	}
	for i, number := range d.Numbers.Numbers() {
		if !coverUpTo(number) {
			return false
		}
		builder.AddRecord(leafOf(lines[i]))
	}
	if !coverUpTo(d.Size+1) || len(hashes) > 0 {
		return false
	}
	tree := builder.Tree()
	return tree.Root() == d.Root
}

// treeExtends reports whether proof shows that the disclosure's tree starts with a statement's records.
func treeExtends(d *disclosure.Disclosure, statement *anchor.Statement, proof []anchor.Hash) bool {
	return anchor.VerifyConsistency(statement.Seq, d.Size, proof, statement.Root, d.Root) == nil
}

// appendReceipt checks one of the disclosure's receipts, and adds its dating if that counts.
func (a *audit) appendReceipt(dates datings, d *disclosure.Disclosure, receipt disclosure.Proved) (datings, error) {
	logged, err := a.openReceipt(receipt.Data)
	if err != nil {
		return nil, fmt.Errorf("the receipt: %w", err)
	}
	if logged.Checkpoint == nil {
		return dates, nil // it is from a log that the policy does not know
	}
	statement := logged.Statement
	first := d.Numbers[0].First
	if statement.Seq < first || !treeExtends(d, statement, receipt.Proof) {
		return nil, fmt.Errorf("a receipt's statement does not cover record %d", first)
	}
	witnessed, hasQuorum := logged.Checkpoint.Time()
	if !slices.Contains(a.ids, statement.ID) || !hasQuorum {
		return dates, nil
	}
	return append(dates, dating{
		records: statement.Seq, by: witnessed, log: logged.Checkpoint.Origin, index: logged.Receipt.Index,
		policy: logged.Checkpoint.EarlierPolicy(), fromReceipt: true,
	}), nil
}

// reportDisclosed takes records whose proofs hold, says by when each existed, and applies MaxLag.
func (a *audit) reportDisclosed(d *disclosure.Disclosure, dates datings) {
	r := a.report
	var disclosed []Disclosed
	var date *dating
	var firstInDoubt uint64
	for i, number := range d.Numbers.Numbers() {
		// The earliest dating stays the earliest for as long as it covers the records.
		newDate := date == nil || date.records < number
		if newDate {
			date = dates.earliest(number)
		}
		if newDate || disclosed[i-1].Number != number-1 {
			r.Ranges = append(r.Ranges, Range{First: number, By: date.by, Log: date.log, Index: date.index, Policy: date.policy})
		}
		inTime := a.extendRange(&r.Ranges[len(r.Ranges)-1], number, d.Records[i])
		if !inTime && firstInDoubt == 0 {
			firstInDoubt = number
		}
		disclosed = append(disclosed, Disclosed{Number: number, Text: string(d.Records[i])})
	}
	r.Matched = r.Records
	if len(disclosed) > 1 {
		r.Selection = disclosed
		r.notef("This selection is not proved complete. Its maker chose the records, and may have left out others that belong with them.")
	} else {
		r.Disclosed = &disclosed[0]
	}
	if a.MaxLag > 0 && firstInDoubt > 0 {
		r.add(Finding{
			Reason: Untrusted, First: firstInDoubt, Last: firstInDoubt, Advice: advicePackForLag,
			Detail: fmt.Sprintf("the disclosure does not show that record %d was anchored within %v of a %s of its own%s",
				firstInDoubt, a.MaxLag, a.timeMember().Name(), a.explainNoZone()),
		})
	}
}

// extendRange adds a disclosed record to its range, notes its lag, and reports whether that is within MaxLag.
func (a *audit) extendRange(dated *Range, number uint64, line []byte) bool {
	dated.Last = number
	ts, hasTime := a.timeOf(line)
	if !hasTime {
		return false
	}
	if dated.Oldest.IsZero() || ts.Before(dated.Oldest) {
		dated.Oldest = ts
	}
	if dated.Newest.IsZero() || ts.After(dated.Newest) {
		dated.Newest = ts
	}
	lag := max(0, dated.By.Sub(ts))
	r := a.report
	if r.LongestLag == nil || lag.Seconds() > r.LongestLag.Seconds {
		r.LongestLag = &Lag{Record: number, Seconds: lag.Seconds()}
	}
	return lag <= a.MaxLag && ts.Sub(dated.By) <= a.tolerance()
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
		newlyCovered, _ := d.Numbers.Split(recordset.Span{First: proved + 1, Last: latest.Seq})
		if proved < latest.Seq && len(newlyCovered) > 0 && latest.Seq != d.Size {
			a.reportIncomparable(now, newlyCovered[0].First, newlyCovered.Last())
		}
		if latest.Seq == d.Size && latest.Root != d.Root {
			a.report.add(Finding{
				Reason: Rewritten, Install: now.id, Log: now.log.Origin, First: 1, Last: d.Size, Advice: adviceDisclosureDiffers,
				Detail: fmt.Sprintf("the install has since anchored another chain of the same length in %s", now.log.Origin),
			})
		}
	}
}
