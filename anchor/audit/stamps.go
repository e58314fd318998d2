package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// This file gives records a notary's time, if the auditor brought Options.TSARoots (section 12.5 of the specification).

const (
	noteStampsUnchecked = "The evidence has time stamps, which were not checked. For a notary's time, audit it with --tsa-roots."

	adviceFalseStamp = "A time stamp in the evidence was changed after the log gave it. Ask for the evidence again, and keep this copy."
	adviceLogsStamps = "This is no fault of the install's owner. Tell the log's operator, or audit without --tsa-roots."
	adviceOtherRoots = "Find out from the log's operator which authorities it has used. If you trust them, get their root " +
		"certificates from them, the old ones too, and add those to the file in --tsa-roots."
	adviceNoStamp = "Ask for evidence that is made after the log's next time stamp. " +
		"If the log has no authority, there is no notary's time: audit without --tsa-roots."
)

// A Notary is what the time stamps show, for which the auditor's roots vouch. They never show that records are complete.
type Notary struct {
	// Ranges gives records the earliest such time. A long history is given in coarser ranges.
	Ranges []NotaryRange `json:"ranges"`
	// Unstamped is how many of the matched records have none. They are the last ones.
	Unstamped uint64 `json:"unstamped"`
	// Findings are those about stamps. They are among the report's too, except while anchorlog's own audit of a fleet is under way.
	Findings []Finding `json:"-"`
}

// A NotaryRange says that records First to Last existed by a time, as a stamp on the statement at Index in Log shows.
type NotaryRange struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// By includes the accuracy that the token states.
	By    time.Time `json:"by"`
	Log   string    `json:"log"`
	Index uint64    `json:"index"`
	// Authority is the subject of the signer's certificate, and RootSHA256 the fingerprint of the root that vouches for it, in hex.
	Authority  string `json:"authority"`
	RootSHA256 string `json:"rootSha256"`
}

// A stampCheck is what a scan finds out about stamps.
type stampCheck struct {
	// pending has those whose statements are yet to be compared, by their number of records, and matched those that passed.
	pending, matched []openedStamp
	// findings are kept from the report until all else is judged, so that they change no other finding.
	findings []Finding
}

func (a *audit) wantsNotary() bool { return len(a.TSARoots) > 0 }

// gatherStamps comes before the chain is read. It fails only if a pack cannot be read.
func (c *chainScan) gatherStamps(ctx context.Context) error {
	if !c.wantsNotary() {
		return nil
	}
	check := &c.stamps
	for _, s := range c.series {
		if err := c.readPackedStamps(s); err != nil {
			return err
		}
		// The log is asked even about a pack, whose maker may have left out the earliest or been too soon for the latest.
		if s.online == nil {
			continue
		}
		found, err := s.findStamps(ctx, recordsAfter(c.gaps.prefix, s))
		check.pending = append(check.pending, found.stamps...)
		if err != nil {
			f := s.failure(err)
			if !errors.Is(err, client.ErrUnreachable) {
				f.Advice = adviceLogsStamps
			}
			check.findings = append(check.findings, f)
		}
	}
	slices.SortStableFunc(check.pending, func(a, b openedStamp) int { return cmp.Compare(a.statement.Seq, b.statement.Seq) })
	return nil
}

func (c *chainScan) readPackedStamps(s *series) error {
	p := c.evidence.Pack()
	if p == nil {
		return nil
	}
	list, err := p.ReadStamps(s.id, s.log.Origin)
	if err != nil {
		return err
	}
	stamps, err := openStamps(list, s.openOwnStamp)
	if err != nil {
		detail := fmt.Sprintf("the pack's time stamps from %s: %v", s.log.Origin, err)
		f := Finding{Reason: BadProof, Install: s.id, Log: s.log.Origin, Detail: detail, Advice: adviceFalseStamp}
		c.stamps.findings = append(c.stamps.findings, f)
	}
	c.stamps.pending = append(c.stamps.pending, stamps...)
	return nil
}

// openStamps opens a whole list from the evidence, or none of it.
func openStamps(list []byte, open func(*stamp.Proof) (openedStamp, error)) ([]openedStamp, error) {
	proofs, err := stamp.ParseProofs(list)
	if err != nil {
		return nil, err
	}
	var stamps []openedStamp
	for i, proof := range proofs {
		opened, err := open(proof)
		if err != nil {
			return nil, fmt.Errorf("stamp %d: %w", i+1, err)
		}
		stamps = append(stamps, opened)
	}
	return stamps, nil
}

// compare takes the tree whenever it has grown.
// A stamp whose statement does not match, or ends inside a gap, counts for nothing.
func (check *stampCheck) compare(tree *anchor.Tree) {
	for len(check.pending) > 0 && check.pending[0].statement.Seq <= tree.Size() {
		next := check.pending[0]
		check.pending = check.pending[1:]
		if next.statement.Seq == tree.Size() && next.statement.Root == tree.Root() {
			check.matched = append(check.matched, next)
		}
	}
}

// judgeStamps comes after all other judging.
func (c *chainScan) judgeStamps() {
	if !c.wantsNotary() {
		// In a fleet, the note would be on every machine.
		p := c.evidence.Pack()
		if p != nil && c.Fleet == nil && c.anySeries(func(s *series) bool { return p.HasStamps(s.id, s.log.Origin) }) {
			c.report.notef(noteStampsUnchecked)
		}
		return
	}
	var matched recordset.Set
	if c.report.Matched > c.gaps.prefix {
		matched = recordset.Set{{First: c.gaps.prefix + 1, Last: c.report.Matched}}
	}
	// A busy chain always ends in records that wait for their stamp. Like unanchored ones, they are only counted.
	c.reportStamps(c.stamps.matched, matched, c.stamps.findings, c.Strict)
}

// judgeDisclosedStamps comes once a disclosure's records are proved. Its maker chose them, so each needs a stamp.
func (a *audit) judgeDisclosedStamps(d *disclosure.Disclosure) {
	stamps, err := openStamps(d.Stamps, func(proof *stamp.Proof) (openedStamp, error) {
		opened, err := openStamp(proof, a.Policy.Memo())
		if err == nil && !treeExtends(d, opened.statement, proof.Extends) {
			err = errors.New("the records' tree does not hold its statement")
		}
		return opened, err
	})
	stamps = slices.DeleteFunc(stamps, func(s openedStamp) bool {
		return !slices.Contains(a.ids, s.statement.ID) || a.Policy.Log(s.Head.Origin) == nil
	})
	var findings []Finding
	if err != nil {
		findings = []Finding{{Reason: BadProof, Detail: fmt.Sprintf("the disclosure's time stamps: %v", err), Advice: adviceFalseStamp}}
	}
	const needsAll = true
	a.reportStamps(stamps, d.Numbers, findings, needsAll)
}

// reportStamps dates records by stamps whose statements match them. findings are about the stamps that were false or not to be had.
func (a *audit) reportStamps(stamps []openedStamp, records recordset.Set, findings []Finding, needsAll bool) {
	var dates []NotaryRange
	var doubt error
	for _, s := range stamps {
		date, err := a.vouchFor(s)
		if err != nil {
			doubt = cmp.Or(doubt, fmt.Errorf("the time stamp on index %d of %s does not count: %w", s.Index, s.Head.Origin, err))
			continue
		}
		dates = append(dates, date)
	}
	if doubt != nil {
		findings = append(findings, Finding{Reason: Untrusted, Detail: doubt.Error(), Advice: adviceOtherRoots})
	}

	ranges, unstamped := divideByTime(records, dates)
	if len(unstamped) > 0 && len(findings) == 0 && (needsAll || len(ranges) == 0) {
		findings = append(findings, Finding{
			Reason: Untrusted, First: unstamped[0].First, Last: unstamped.Last(), Advice: adviceNoStamp,
			Detail: "a notary's time was asked for, and no time stamp covers " + unstamped.Describe(),
		})
	}
	a.report.Notary = &Notary{Ranges: ranges, Unstamped: unstamped.Count(), Findings: findings}
	// A fleet's audit goes by findings to tell whose a pack is, and a stamp must have no say in that.
	if a.Fleet == nil {
		a.report.Findings = append(a.report.Findings, findings...)
	}
}

// divideByTime lets each date, in the order of their times, take the records that no earlier one covers.
func divideByTime(records recordset.Set, dates []NotaryRange) (ranges []NotaryRange, left recordset.Set) {
	slices.SortStableFunc(dates, func(a, b NotaryRange) int { return cmp.Or(a.By.Compare(b.By), cmp.Compare(b.Last, a.Last)) })
	ranges = []NotaryRange{}
	for _, date := range dates {
		if len(records) == 0 || date.Last < records[0].First {
			continue
		}
		var taken recordset.Set
		taken, records = recordset.Set{{First: 1, Last: date.Last}}.Divide(records)
		for _, span := range taken {
			date.First, date.Last = span.First, span.Last
			ranges = append(ranges, date)
		}
	}
	return ranges, records
}

// vouchFor returns what a stamp says of all its statement's records, if the auditor's roots vouch for it.
func (a *audit) vouchFor(s openedStamp) (NotaryRange, error) {
	if s.unknown != nil {
		return NotaryRange{}, s.unknown
	}
	root, err := s.token.Vouch(a.TSARoots)
	if err != nil {
		return NotaryRange{}, err
	}
	return NotaryRange{
		First: 1, Last: s.statement.Seq, By: s.token.By, Log: s.Head.Origin, Index: s.Index,
		Authority: s.token.Signer.Subject.String(), RootSHA256: fmt.Sprintf("%x", sha256.Sum256(root.Raw)),
	}, nil
}
