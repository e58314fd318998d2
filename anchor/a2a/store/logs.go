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

// parallelLookups is how many installs the logs are asked about at once.
const parallelLookups = 16

const causeLogAway = "The log is away, or the store's policy is out of date. --offline pairs calls without it."

// A heldChain is what the store has of one install, on its way to being held against the logs.
type heldChain struct {
	// Chain points into the list that pairing will get. Its Logged and NextAnchoredBy are filled in here.
	*a2a.Chain
	// store has its pack.
	store *Store
	// lines counts the records that were taken, which is more than Records while
	// an import is unfinished. digest is their running hash.
	lines  uint64
	digest []byte
	// root is that of the first Records records, or empty if no import has noted it.
	root []byte
	// enrolled is what the party's fleet says of the install, if anything.
	enrolled enrolment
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

// askLogs holds each chain in view that asked picks against what every log of the policy
// says now. It also fills in, in chains, what the logs hold beyond each.
func (s *Store) askLogs(snap *snapshot, chains []a2a.Chain, opts CheckOptions, asked func(a2a.Chain) bool) ([]a2a.Finding, error) {
	ctx := snap.ctx
	p, err := s.Policy(ctx)
	if err != nil {
		return nil, err
	}
	var all []*heldChain
	for i, chain := range chains {
		if s.hides(chain.Party) {
			continue
		}
		held := &heldChain{Chain: &chains[i], store: s}
		const query = `SELECT lines, digest, root FROM installs WHERE key = ?`
		_, err := firstRow(ctx, snap, query, []any{chain.Install.String()}, &held.lines, &held.digest, &held.root)
		if err != nil {
			return nil, err
		}
		held.enrolled, err = readEnrolment(ctx, snap, chain.Install)
		if err != nil {
			return nil, err
		}
		all = append(all, held)
	}

	var group errgroup.Group
	group.SetLimit(parallelLookups)
	for _, held := range all {
		if asked(*held.Chain) {
			group.Go(func() error { return held.askLogs(ctx, audit.Options{Policy: p, Client: opts.Client}) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	var findings []a2a.Finding
	for _, held := range all {
		overdue := held.Logged > held.Records && held.NextAnchoredBy.Before(opts.Rules.Due)
		if held.enrolled.Loss.excuses(held.beyond) {
			held.notWithheld() // the loss is a finding of its own
		} else if overdue {
			held.judgeOverdue(ctx, all)
		}
		findings = append(findings, held.findings...)
	}
	return findings, nil
}

// readRoots returns the roots of the store's chain at some sizes.
func (held *heldChain) readRoots(ctx context.Context, sizes []uint64) (map[uint64]anchor.Hash, error) {
	pack, _ := held.store.wholePack(ctx, held.Install) // one that lacks its tails is found not to hold the records
	return readRoots(ctx, pack, held.lines, held.digest, sizes)
}

// add reports a finding about the chain.
func (held *heldChain) add(reason a2a.Reason, cause, detail string) {
	f := a2a.Finding{Reason: reason, Detail: detail, Cause: cause, Party: held.Party, Install: held.Install}
	held.findings = append(held.findings, f)
}

// notWithheld keeps pairing from charging the party with withholding what the logs have beyond Records.
func (held *heldChain) notWithheld() { held.Logged = held.Records }

// lookUp is audit.Lookup, and adds a finding for whatever the logs left in doubt.
// That an install has anchored nothing more, or nothing yet, is no finding here.
func (held *heldChain) lookUp(ctx context.Context, record uint64, opts audit.Options) (*audit.Report, *audit.Found, error) {
	report, found, err := audit.Lookup(ctx, held.Install, record, opts)
	if err != nil {
		return nil, nil, err
	}
	for _, f := range report.Findings {
		if f.Reason.Wrong() {
			continue
		}
		held.add(a2a.Reason(f.Reason), causeLogAway, fmt.Sprintf(
			"whether the store has all that install %.8s… anchored, and nothing else, is not known: %s",
			held.Install, f.Detail))
	}
	return report, found, nil
}

// askLogs finds out whether the install has anchored more than the store has, or something else.
func (held *heldChain) askLogs(ctx context.Context, opts audit.Options) error {
	report, next, err := held.lookUp(ctx, held.Records+1, opts)
	if err != nil {
		return err
	}
	held.Logged = report.Anchored
	if next != nil {
		held.NextAnchoredBy = next.Time.UTC()
	}
	held.beyond = latestBeyond(report, held.Records)
	if held.lines > held.Records {
		const cause = "An import is under way, or was interrupted. The same command resumes it."
		held.add(a2a.Unverified, cause, fmt.Sprintf(
			"the import of install %s has stopped at record %d", held.Install, held.lines))
		held.notWithheld() // the party did hand the rest over
	}
	if held.Records == 0 {
		return nil
	}

	var roots []anchoredRoot
	for _, answer := range report.Anchors {
		root, err := held.rootIn(ctx, answer, opts)
		if err != nil {
			return err
		}
		if root.records > 0 {
			roots = append(roots, root)
		}
	}
	// A log that did not answer is a finding already, and may hold the rest.
	if len(held.findings) == 0 && report.Anchored < held.Records {
		const cause = "The records were imported under another policy, or a log has lost them. " +
			"Import with a policy that names their log."
		held.add(a2a.Reason(audit.Untrusted), cause, fmt.Sprintf(
			"the store has %d records of install %s, and the logs of its policy hold an anchor for %d",
			held.Records, held.Install, report.Anchored))
	}
	held.compareRoots(ctx, roots)
	return ctx.Err()
}

// rootIn returns one log's last word on records that the store has, or the zero value if there is none. A log
// takes only statements that extend the one before. So if it holds more records, a statement about just the
// store's ties them to the rest.
func (held *heldChain) rootIn(ctx context.Context, answer audit.Anchor, opts audit.Options) (anchoredRoot, error) {
	latest := answer.Latest
	if latest == nil {
		return anchoredRoot{}, nil
	}
	if latest.Records <= held.Records {
		return anchoredRoot{answer.Log, latest.Records, latest.Root}, nil
	}
	onlyThisLog := *opts.Policy
	onlyThisLog.Logs = []*policy.Log{opts.Policy.Log(answer.Log)}
	opts.Policy = &onlyThisLog
	_, found, err := held.lookUp(ctx, held.Records, opts)
	if err != nil {
		return anchoredRoot{}, err
	}
	if found == nil || found.Records != held.Records {
		const cause = "The install anchors in several logs, and has gone further in one. Import its chain again."
		held.add(a2a.Unverified, cause, fmt.Sprintf(
			"the log %s holds an anchor for %d records of install %s, and nothing shows that they start with the store's %d",
			answer.Log, latest.Records, held.Install, held.Records))
		return anchoredRoot{}, nil
	}
	return anchoredRoot{answer.Log, found.Records, found.Root}, nil
}

// compareRoots reports a fork for each root that the store's chain does not have.
// It reads the store's pack only if some root is not the one that the import noted.
func (held *heldChain) compareRoots(ctx context.Context, roots []anchoredRoot) {
	roots = slices.DeleteFunc(roots, func(r anchoredRoot) bool {
		return r.records == held.Records && bytes.Equal(r.root[:], held.root)
	})
	if len(roots) == 0 {
		return
	}
	var sizes []uint64
	for _, r := range roots {
		sizes = append(sizes, r.records)
	}
	inStore, err := held.readRoots(ctx, sizes)
	if err != nil {
		held.findings = append(held.findings, unreadableCopy(*held.Chain, err))
		return
	}
	for _, r := range roots {
		root, isKnown := inStore[r.records]
		if !isKnown {
			held.add(a2a.Unverified, "The install anchors in several logs. Import its chain again.", fmt.Sprintf(
				"the log %s holds an anchor for %d records of install %s, which end inside a gap", r.log, r.records, held.Install))
		} else if root != r.root {
			held.add(reasonFork, causeFork, fmt.Sprintf(
				"the first %d records that install %s anchored in the log %s are not those in the store, which it anchored too",
				r.records, held.Install, r.log))
		}
	}
}

// excuseIfHeldUnderAnother withdraws the charge of withholding if the party handed the records over under
// another id, as it does after losing a key. They still need importing under this one, whose earlier times
// may show that a record is dated after its anchor.
func (held *heldChain) excuseIfHeldUnderAnother(ctx context.Context, all []*heldChain) {
	for _, other := range all {
		mayHoldThem := other.Party == held.Party && other.Records >= held.Logged
		if !mayHoldThem || !other.startsWith(ctx, held.beyond) {
			continue
		}
		advice := fmt.Sprintf(`The party has a new key, and its home does not name the old one. `+
			`Run "anchorlog a2a import STORE HOME --install %s".`, held.Install)
		held.add(a2a.Unverified, advice, fmt.Sprintf(
			"the store has the %d records that install %s anchored, but under install %.8s…, and so without their first times",
			held.Logged, held.Install, other.Install))
		held.notWithheld()
		return
	}
}

// startsWith reports whether the store's chain starts with the records of each statement.
func (held *heldChain) startsWith(ctx context.Context, statements []*audit.Statement) bool {
	var sizes []uint64
	for _, s := range statements {
		sizes = append(sizes, s.Records)
	}
	inStore, err := held.readRoots(ctx, sizes)
	if err != nil {
		return false
	}
	return !slices.ContainsFunc(statements, func(s *audit.Statement) bool { return inStore[s.Records] != s.Root })
}
