package audit

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/gap"
)

var (
	// errNotWritten abandons a pack for a reason that is in the report.
	errNotWritten = errors.New("not written")
	// errTryAgain abandons a pack that another attempt will make better.
	errTryAgain = errors.New("try again")
)

// PackInstalls reports whether path is a pack, and which installs its manifest
// names. That is only its maker's word, good for picking lines of a roster.
func PackInstalls(path string) (ids []anchor.ID, isPack bool, err error) {
	e, err := evidence.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer e.Close()
	if e.Pack() == nil {
		return nil, false, nil
	}
	ids, err = e.Pack().ClaimedInstalls()
	return ids, true, err
}

// Pack writes the home or chain file at path to the zip file out, with all that an
// offline audit needs, and returns the chain's report. It packs a failing chain
// too. If a log gives no usable answer, nothing is written and the report says why.
//
// With Options.Since or Options.Until, the pack has only the records of that period, and so has the report.
// With Options.Resolution it has fewer receipts, and the report has a Resolution if that makes any record's time later.
func Pack(ctx context.Context, out, path string, ids []anchor.ID, opts Options) (r *Report, written bool, err error) {
	attempt := packAttempt{method: zip.Deflate, mayTakeShortcut: true}
	for {
		r, written, err = attempt.run(ctx, out, path, ids, opts)
		if errors.Is(err, pack.ErrTooDense) && attempt.method != zip.Store {
			attempt.method = zip.Store
		} else if !errors.Is(err, errTryAgain) {
			return r, written, err
		}
	}
}

// A packAttempt says how a pack is to be made. An attempt that ends in errTryAgain has changed it for the next.
type packAttempt struct {
	// method is one of zip's methods of compression.
	method uint16
	// mayTakeShortcut lets the records before the period go unread.
	mayTakeShortcut bool
	// lastMatches has, for each series that the chain fails, how many records its last matching statement covers.
	// After a declared loss that statement counts, so no gap may hide it. It is nil until a series has failed.
	lastMatches map[seriesName]uint64
}

func (t *packAttempt) run(ctx context.Context, out, path string, ids []anchor.ID, opts Options) (*Report, bool, error) {
	a, err := beginExport(ctx, path, ids, opts)
	if err != nil {
		return nil, false, err
	}
	defer a.close()
	written := false
	hasEveryLookup := !a.report.AsOf.IsZero()
	if hasEveryLookup {
		err := durable.Write(out, 0o600, func(file io.Writer) error {
			return a.writePack(ctx, pack.NewWriter(file, t.method, a.now), t)
		})
		if err != nil && !errors.Is(err, errNotWritten) {
			return nil, false, err
		}
		written = err == nil
	}
	r, err := a.finish(ctx)
	return r, written, err
}

// beginExport is begin for the home or chain file from which a pack or a disclosure is to be made.
func beginExport(ctx context.Context, path string, ids []anchor.ID, opts Options) (*audit, error) {
	a, err := newAudit(ctx, ids, opts)
	if err != nil {
		return nil, err
	}
	a.exports = true
	if err := a.open(ctx, path); err != nil {
		return nil, err
	}
	if err := checkExportable(a.evidence, path); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func checkExportable(e *evidence.Evidence, path string) error {
	if e.CarriesLookups() {
		return fmt.Errorf("%s is already a %s; name a home or a chain file", path, e.Kind)
	}
	key := e.LeadsToKey()
	if key != "" {
		return fmt.Errorf("the chain of %s is %s, which is named like a key, and no key may leave the machine; "+
			"put the chain back", path, key)
	}
	return nil
}

// writePack audits the chain as it copies it, so that the report is about the very bytes that were packed.
func (a *audit) writePack(ctx context.Context, w *pack.Writer, attempt *packAttempt) error {
	chain, err := w.StartChain()
	if err != nil {
		return err
	}
	scan := newChainScan(a)
	if a.Since.IsZero() && a.Until.IsZero() {
		scan.copyTo = chain
		err = scan.judge(ctx)
	} else {
		err = scan.writePeriod(ctx, chain, attempt)
	}
	if err != nil {
		return err
	}
	gaps := scan.packedGaps()
	if err := scan.checkPrefixIsDated(gaps); err != nil {
		return err
	}
	if len(gaps) > 0 || scan.excerpt != nil && scan.excerpt.endsInEmptyLine {
		if err := w.AddGaps(gaps); err != nil {
			return err
		}
	}
	// Only what parses as a seal is taken, so that a key under that name stays at home.
	// A period that has ended gets none, as the seal is about a later record.
	if scan.seal.parsed != nil && a.Until.IsZero() {
		if err := w.AddSeal(scan.seal.file); err != nil {
			return err
		}
	}
	for _, l := range a.lookups {
		if err := w.AddLookup(l.id, l.log.Origin, l.lookup); err != nil {
			return err
		}
	}
	for _, s := range a.series {
		if err := a.writeReceipts(ctx, w, s, gaps); err != nil {
			return err
		}
		if err := a.writeStamps(ctx, w, s, gaps.Prefix()); err != nil {
			return err
		}
	}
	if a.Fleet != nil {
		if err := a.writeFleetLookups(ctx, w); err != nil {
			return err
		}
	}
	return w.Finish(scan.manifest())
}

// writePeriod is judge for a pack of one period, whose records it writes to chain.
func (c *chainScan) writePeriod(ctx context.Context, chain io.Writer, attempt *packAttempt) error {
	p := c.findPeriod(ctx, attempt.lastMatches)
	if p == nil {
		return errNotWritten
	}
	if attempt.mayTakeShortcut {
		c.evidence.Shortcut = c.shortcut(ctx, p)
	}
	c.excerpt = newExcerpt(chain, p, c.report.Anchored)
	if err := c.judge(ctx); err != nil {
		return err
	}

	failed := slices.DeleteFunc(slices.Clone(c.series), (*series).holds)
	switch {
	case len(failed) > 0 && c.evidence.Shortcut != nil:
		// The shortcut went by a saved position, which may be out of date. Only a whole reading may find fault.
		attempt.mayTakeShortcut = false
		return errTryAgain
	case len(failed) > 0 && attempt.lastMatches == nil:
		attempt.lastMatches = map[seriesName]uint64{}
		for _, s := range failed {
			attempt.lastMatches[s.name()] = s.matchedRecords()
		}
		return errTryAgain
	}
	c.reportExcerpt()
	return c.excerpt.finish()
}

// reportExcerpt makes the report speak of the pack, in which all records before the period are one gap.
func (c *chainScan) reportExcerpt() {
	r := c.report
	skipped := min(c.excerpt.skipped, c.tree.Size())
	if skipped == 0 {
		return
	}
	isSkipped := func(first, last uint64) bool { return first > 0 && last <= skipped }
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Reason == Withheld && isSkipped(f.First, f.Last) })
	gaps := []Gap{{First: 1, Last: skipped, By: c.excerpt.skippedBy, Excuse: ExcusePeriod}}
	r.Omitted = skipped
	for _, g := range r.Gaps {
		if !isSkipped(g.First, g.Last) {
			g.First = max(g.First, skipped+1)
			gaps = append(gaps, g)
			r.Omitted += g.Last - g.First + 1
		}
	}
	r.Gaps = gaps
}

// packedGaps returns the gaps of a chain that has been written to a pack.
func (c *chainScan) packedGaps() gap.List {
	if c.excerpt != nil {
		return c.excerpt.gaps
	}
	return c.gaps.all
}

// writeReceipts includes heartbeats, and demands an unbroken series of the log,
// whose fault would otherwise look like the maker's. It skips those that the gaps at the start make needless.
func (a *audit) writeReceipts(ctx context.Context, w *pack.Writer, s *series, gaps gap.List) error {
	if s.archiveErr != nil {
		return nil
	}
	receipts, err := w.StartReceipts(s.id, s.log.Origin)
	if err != nil {
		return err
	}
	var start *client.Logged
	// A series that the chain fails may be shortened to any of its statements.
	if s.holds() {
		start, err = a.firstNeeded(ctx, s, gaps)
	}
	if err != nil {
		a.report.Findings = []Finding{s.failure(err)}
		return errNotWritten
	}
	statements := s.statementsFrom(ctx, start)
	// Only all of a failing series' receipts show where the change lies, or what survives a loss.
	if a.Resolution > 0 && s.holds() && a.Fleet == nil {
		statements = (&thinner{series: s, resolution: a.Resolution, gaps: gaps, prefix: gaps.Prefix()}).statementsFrom(ctx, start)
	}
	var previous *client.Logged
	for logged, err := range statements {
		if err != nil {
			a.report.Findings = []Finding{s.failure(err)}
			return errNotWritten
		}
		if err := receipts.Add(logged.Receipt); err != nil {
			return err
		}
		if previous != nil && logged.Statement.Prev != anchor.LeafHash(previous.Receipt.Leaf) {
			w.MarkThinned()
			if logged.Statement.Seq > max(previous.Statement.Seq, gaps.Prefix()) {
				a.report.Resolution = a.report.Resolution.widened(statementOf(previous).time, statementOf(logged).time)
			}
		}
		previous = logged
		if a.Progress != nil {
			a.Progress(int64(logged.Receipt.Index), int64(s.latest.index)+1)
		}
	}
	return nil
}

// manifest describes a chain that has been judged, with every lookup answered.
func (c *chainScan) manifest() pack.Manifest {
	r := c.report
	m := pack.Manifest{
		Records:      r.Records,
		Anchored:     r.Anchored,
		LinksHold:    c.links.present && c.links.broken == 0 && len(c.links.accepted) == 0,
		SealMatches:  c.seal.matches && c.seal.parsed.Seq == r.Records,
		AnchorHolds:  r.Anchored > 0 && r.Matched == r.Anchored,
		AsOf:         r.AsOf,
		PolicySHA256: r.PolicySHA256,
		Since:        c.Since,
	}
	// Records that were dropped after the period's end had not expired by then, so such a pack can only be for the rest.
	if m.Since.IsZero() && !c.Until.IsZero() && c.gaps.prefix > 0 && len(r.Gaps) > 0 {
		m.Since = r.Gaps[0].By.Add(time.Second)
	}
	type listedLookup struct {
		Anchor
		File string `json:"file"`
	}
	for _, reported := range r.Anchors {
		m.Lookups = append(m.Lookups, listedLookup{reported, pack.LookupFile(reported.Install, reported.Log)})
	}
	return m
}
