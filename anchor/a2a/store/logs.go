package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A heldChain is what the store has of one install, on its way to being held against the logs.
type heldChain struct {
	*a2a.Chain
	pack string
	// lines is more than Records while an import is unfinished. root is that of Records, or empty.
	lines        uint64
	digest, root []byte
	// beyond has the logs' last statements that cover more than Records.
	beyond   []*audit.Statement
	findings []a2a.Finding
}

// An anchoredRoot is one log's word on the first so many records.
type anchoredRoot struct {
	log     string
	records uint64
	root    anchor.Hash
}

// askLogs holds each chain against what every log of the policy says now, and fills in what they hold beyond it.
func (s *Store) askLogs(v *snapshot, chains []a2a.Chain, skip func(a2a.Chain) bool, opts CheckOptions) ([]a2a.Finding, error) {
	p, err := s.Policy(v.ctx)
	if err != nil {
		return nil, err
	}
	var all []*heldChain
	for i, c := range chains {
		if skip(c) {
			continue
		}
		h := &heldChain{Chain: &chains[i], pack: s.packPath(c.Install)}
		_, err := one(v.ctx, v, `SELECT lines, digest, root FROM installs WHERE key = ?`, []any{c.Install.String()}, &h.lines, &h.digest, &h.root)
		if err != nil {
			return nil, err
		}
		all = append(all, h)
	}
	var g errgroup.Group
	g.SetLimit(16)
	for _, h := range all {
		g.Go(func() error { return h.ask(v.ctx, audit.Options{Policy: p, Client: opts.Client}) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	var findings []a2a.Finding
	for _, h := range all {
		if h.Logged > h.Records && h.NextAnchoredBy.Before(opts.Rules.Due) {
			h.lookAmong(v.ctx, all)
		}
		findings = append(findings, h.findings...)
	}
	return findings, nil
}

func (h *heldChain) add(reason a2a.Reason, cause, format string, args ...any) {
	h.findings = append(h.findings, a2a.Finding{Reason: reason, Detail: fmt.Sprintf(format, args...), Cause: cause, Party: h.Party, Install: h.Install})
}

// lookUp reports what the logs left in doubt. That an install has anchored nothing more, or nothing yet, is no finding here.
func (h *heldChain) lookUp(ctx context.Context, record uint64, opts audit.Options) (*audit.Report, *audit.Found, error) {
	report, found, err := audit.Lookup(ctx, h.Install, record, opts)
	if err != nil {
		return nil, nil, err
	}
	for _, f := range report.Findings {
		if !f.Reason.Wrong() {
			h.add(a2a.Reason(f.Reason), "The log is away, or the store's policy is out of date. --offline pairs calls without it.",
				"whether the store has all that install %.8s… anchored, and nothing else, is not known: %s", h.Install, f.Detail)
		}
	}
	return report, found, nil
}

func (h *heldChain) ask(ctx context.Context, opts audit.Options) error {
	report, next, err := h.lookUp(ctx, h.Records+1, opts)
	if err != nil {
		return err
	}
	h.Logged = report.Anchored
	if next != nil {
		h.NextAnchoredBy = next.Time.UTC()
	}
	for _, answer := range report.Anchors {
		if recordsIn(answer) > h.Records {
			h.beyond = append(h.beyond, answer.Latest)
		}
	}
	if h.lines > h.Records {
		h.add(a2a.Unverified, "An import is under way, or was interrupted. The same command resumes it.",
			"the import of install %s has stopped at record %d", h.Install, h.lines)
		// The party did hand the rest over.
		h.Logged = h.Records
	}
	if h.Records == 0 {
		return nil
	}
	var roots []anchoredRoot
	for _, answer := range report.Anchors {
		root, err := h.rootIn(ctx, answer, opts)
		if err != nil {
			return err
		}
		if root.records > 0 {
			roots = append(roots, root)
		}
	}
	if len(h.findings) == 0 && report.Anchored < h.Records {
		h.add(a2a.Reason(audit.Untrusted), "The records were imported under another policy, or a log has lost them. Import with a policy that names their log.",
			"the store has %d records of install %s, and the logs of its policy hold an anchor for %d", h.Records, h.Install, report.Anchored)
	}
	h.compare(ctx, roots)
	return ctx.Err()
}

// lookAmong withdraws the charge of withholding if the party handed the records over under another id, as it does after
// losing a key. They still need importing under this one, whose earlier times may show that a record is dated after its anchor.
func (h *heldChain) lookAmong(ctx context.Context, all []*heldChain) {
	for _, other := range all {
		if other.Party != h.Party || other.Records < h.Logged || !other.startsWith(ctx, h.beyond) {
			continue
		}
		advice := fmt.Sprintf(`The party has a new key, and its home does not name the old one. Run "anchorlog a2a import STORE HOME --install %s".`, h.Install)
		h.add(a2a.Unverified, advice, "the store has the %d records that install %s anchored, but under install %.8s…, and so without their first times",
			h.Logged, h.Install, other.Install)
		h.Logged = h.Records
		return
	}
}

// startsWith reports whether the store's chain starts with the records of each statement.
func (h *heldChain) startsWith(ctx context.Context, statements []*audit.Statement) bool {
	var sizes []uint64
	for _, s := range statements {
		sizes = append(sizes, s.Records)
	}
	own, err := readRoots(ctx, h.pack, h.lines, h.digest, sizes)
	return err == nil && !slices.ContainsFunc(statements, func(s *audit.Statement) bool { return own[s.Records] != s.Root })
}

// rootIn returns one log's last word on records that the store has, if there is any. A log takes only statements that
// extend the one before. So if it holds more records, a statement about just the store's ties them to the rest.
func (h *heldChain) rootIn(ctx context.Context, answer audit.Anchor, opts audit.Options) (anchoredRoot, error) {
	statement := answer.Latest
	if statement == nil {
		return anchoredRoot{}, nil
	}
	if statement.Records > h.Records {
		oneLog := *opts.Policy
		oneLog.Logs = []*policy.Log{opts.Policy.Log(answer.Log)}
		opts.Policy = &oneLog
		_, found, err := h.lookUp(ctx, h.Records, opts)
		if err != nil {
			return anchoredRoot{}, err
		}
		if found == nil || found.Records != h.Records {
			h.add(a2a.Unverified, "The install anchors in several logs, and has gone further in one. Import its chain again.",
				"the log %s holds an anchor for %d records of install %s, and nothing shows that they start with the store's %d",
				answer.Log, statement.Records, h.Install, h.Records)
			return anchoredRoot{}, nil
		}
		statement = &found.Statement
	}
	return anchoredRoot{answer.Log, statement.Records, statement.Root}, nil
}

// compare reads the store's pack only for the roots that are not the one which the import noted.
func (h *heldChain) compare(ctx context.Context, roots []anchoredRoot) {
	roots = slices.DeleteFunc(roots, func(r anchoredRoot) bool { return r.records == h.Records && bytes.Equal(r.root[:], h.root) })
	if len(roots) == 0 {
		return
	}
	var sizes []uint64
	for _, r := range roots {
		sizes = append(sizes, r.records)
	}
	own, err := readRoots(ctx, h.pack, h.lines, h.digest, sizes)
	if err != nil {
		h.findings = append(h.findings, unreadableCopy(*h.Chain, err))
		return
	}
	for _, r := range roots {
		if own[r.records] != r.root {
			h.add(a2a.Reason(audit.Rewritten), causeFork,
				"the first %d records that install %s anchored in the log %s are not those in the store, which it anchored too", r.records, h.Install, r.log)
		}
	}
}
