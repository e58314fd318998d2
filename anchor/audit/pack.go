package audit

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
)

// errNotWritten abandons a pack for a reason that is in the report.
var errNotWritten = errors.New("not written")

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
func Pack(ctx context.Context, out, path string, ids []anchor.ID, opts Options) (r *Report, written bool, err error) {
	r, written, err = packWith(ctx, zip.Deflate, out, path, ids, opts)
	if errors.Is(err, pack.ErrTooDense) {
		return packWith(ctx, zip.Store, out, path, ids, opts)
	}
	return r, written, err
}

// packWith is Pack with one of zip's methods of compression.
func packWith(ctx context.Context, method uint16, out, path string, ids []anchor.ID, opts Options) (*Report, bool, error) {
	a, err := beginExport(ctx, path, ids, opts)
	if err != nil {
		return nil, false, err
	}
	defer a.close()
	written := false
	hasEveryLookup := !a.report.AsOf.IsZero()
	if hasEveryLookup {
		err := durable.Write(out, 0o600, func(file io.Writer) error {
			return a.writePack(ctx, pack.NewWriter(file, method, a.now))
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
	a, err := begin(ctx, path, ids, opts)
	if err != nil {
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
func (a *audit) writePack(ctx context.Context, w *pack.Writer) error {
	chain, err := w.StartChain()
	if err != nil {
		return err
	}
	scan := newChainScan(a)
	scan.copyTo = chain
	if err := scan.judge(ctx); err != nil {
		return err
	}
	// Only what parses as a seal is taken, so that a key under that name stays at home.
	if scan.seal.parsed != nil {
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
		if err := a.writeReceipts(ctx, w, s); err != nil {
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

// writeReceipts includes heartbeats, and demands an unbroken series of the log,
// whose fault would otherwise look like the maker's.
func (a *audit) writeReceipts(ctx context.Context, w *pack.Writer, s *series) error {
	receipts, err := w.StartReceipts(s.id, s.log.Origin)
	if err != nil {
		return err
	}
	for logged, err := range s.allStatements(ctx) {
		if err != nil {
			a.report.Findings = []Finding{s.failure(err)}
			return errNotWritten
		}
		if err := receipts.Add(logged.Receipt); err != nil {
			return err
		}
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
