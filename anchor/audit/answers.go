package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/logsearch"
)

// maxLookupsAtOnce bounds the requests for lookups that are under way.
const maxLookupsAtOnce = 16

var (
	// errFalseProof marks a false proof in a file that was handed over.
	errFalseProof = errors.New("a false proof")

	// Evidence can lack a lookup because the auditor gave the wrong id or the wrong policy.
	errOtherInstall = errors.New("it is about another install")
	errOtherLog     = errors.New("it has that install's lookups from other logs only")

	// In a fleet, a spare lookup takes the place of one that the evidence lacks.
	errNoSpare    = errors.New("the fleet's pack has no lookup")
	errPackTooOld = errors.New("may be older than that key's latest statement")

	errIncompleteReceipts = errors.New("the pack does not have the receipt of every statement")
)

// A lookupResult is what one log says of one install, or why that is not known.
type lookupResult struct {
	id  anchor.ID
	log *policy.Log
	// client is the one that asked the log. It is nil if the lookup came from the evidence.
	client *client.Client

	// If err is nil, lookup has verified, answer is what it proves, and asOf is its time.
	lookup *anchor.Lookup
	answer *anchor.Answer
	asOf   time.Time
	err    error

	// archiveErr is why a log that has ended gave no answer, if the install's kept lookup stands in for one.
	archiveErr error

	// shortening is set if a declared loss applies. answer then has the statement that stands in for the latest.
	shortening *shortening
}

func (l *lookupResult) fromEvidence() bool { return l.client == nil }

// hasStatement reports whether the lookup verified, and the log knows the install.
func (l *lookupResult) hasStatement() bool { return l.err == nil && l.answer.Statement != nil }

// latestLeaf returns the bytes of the statement in a lookup that has verified, or nil if it has none.
func (l *lookupResult) latestLeaf() []byte {
	if !l.hasStatement() || l.isShortened() && l.shortening.noneLeft {
		return nil
	}
	return l.answer.Statement.Bytes()
}

// carriedLookups are those in a pack or a disclosure, unverified.
type carriedLookups interface {
	// ReadLookup returns an error that wraps fs.ErrNotExist if there is no such lookup.
	ReadLookup(id anchor.ID, origin string) ([]byte, error)
	// HasInstall reports whether there is anything of that install, from any log.
	HasInstall(id anchor.ID) bool
}

// lookUp gets and judges the lookups that a chain is to be held against.
func (a *audit) lookUp(ctx context.Context) error {
	if !a.evidence.HasChain() {
		return nil // a disclosure's lookups are judged with its proofs
	}
	results, err := a.lookupsForChain(ctx)
	if err != nil {
		return err
	}
	if err := a.shortenLostSeries(ctx, results); err != nil {
		return err
	}
	a.takeLookups(results)
	return nil
}

func (a *audit) lookupsForChain(ctx context.Context) ([]*lookupResult, error) {
	if !a.evidence.CarriesLookups() {
		results := a.askLogs(ctx)
		a.useKeptFinalLookups(results)
		return results, a.useKeptLookups(results)
	}
	results, err := a.readCarriedLookups(a.evidence.Pack())
	if err != nil || a.Fleet == nil {
		return results, err
	}
	return results, a.fillWithSpares(ctx, results)
}

// neededLookups returns an empty result for each install and log, always in the same order.
func (a *audit) neededLookups() []*lookupResult {
	var results []*lookupResult
	for _, id := range a.ids {
		for _, log := range a.Policy.Logs {
			results = append(results, &lookupResult{id: id, log: log})
		}
	}
	return results
}

// askLogs asks every log about every install, in the order of neededLookups.
func (a *audit) askLogs(ctx context.Context) []*lookupResult {
	results := a.neededLookups()
	var requests errgroup.Group
	requests.SetLimit(maxLookupsAtOnce)
	for i, result := range results {
		// A log that has ended has nothing to add to its last word.
		own := a.ownLookup(i)
		if own != nil && own.answer.Final {
			result.lookup, result.answer, result.asOf = own.lookup, own.answer, own.asOf
			continue
		}
		requests.Go(func() error {
			result.err = a.askLog(ctx, result)
			return nil
		})
	}
	_ = requests.Wait()
	return results
}

// askLog fills in one result from its log.
func (a *audit) askLog(ctx context.Context, l *lookupResult) error {
	var err error
	l.client, err = client.New(a.Policy, l.log, a.Client)
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrUnreachable, err)
	}
	err = logsearch.RetryWhileBusy(ctx, func() (err error) {
		l.lookup, l.answer, err = l.client.Lookup(ctx, l.id)
		return err
	})
	if err != nil {
		return err
	}
	l.asOf, err = l.answer.AsOf(time.Now())
	return err
}

// readCarriedLookups verifies the evidence's own lookups. It fails only if one cannot be read.
func (a *audit) readCarriedLookups(carried carriedLookups) ([]*lookupResult, error) {
	kind := a.evidence.Kind
	results := a.neededLookups()
	for _, l := range results {
		data, err := carried.ReadLookup(l.id, l.log.Origin)
		if errors.Is(err, fs.ErrNotExist) {
			cause := errOtherInstall
			if carried.HasInstall(l.id) {
				cause = errOtherLog
			}
			l.err = fmt.Errorf("the %s has no lookup of install %s from the log %s: %w", kind, l.id, l.log.Origin, cause)
			continue
		}
		if err != nil {
			return nil, err
		}
		a.openCarried(l, data, string(kind))
	}
	return results, nil
}

// openCarried is verifyCarried that leaves its error in the result. The error calls the file that had the lookup a carrier.
func (a *audit) openCarried(l *lookupResult, data []byte, carrier string) {
	err := a.verifyCarried(l, data)
	if errors.Is(err, policy.ErrUntrusted) {
		l.err = fmt.Errorf("the %s's lookup from %s is %w", carrier, l.log.Origin, err)
	} else if err != nil {
		l.err = fmt.Errorf("%w: the %s's lookup from %s: %w", errFalseProof, carrier, l.log.Origin, err)
	}
}

// verifyCarried fills in one result from the bytes that the evidence offers for it.
func (a *audit) verifyCarried(l *lookupResult, data []byte) error {
	var err error
	l.lookup, err = anchor.ParseLookup(data)
	if err != nil {
		return err
	}
	a.provePin(l.lookup.Epoch)
	l.answer, err = l.lookup.Verify(a.Policy, l.id)
	if err != nil {
		return err
	}
	if l.answer.Checkpoint.Log != l.log {
		return fmt.Errorf("it is from another log, %s", l.answer.Checkpoint.Origin)
	}
	l.asOf, err = l.answer.AsOf(a.now)
	return err
}

// failure turns an error about a log's answer, fetched or handed over, into a finding.
func (l *lookupResult) failure(err error) Finding {
	f := Finding{Reason: Untrusted, Detail: err.Error(), Install: l.id, Log: l.log.Origin}
	switch {
	case errors.Is(err, errFalseProof):
		f.Reason = BadProof
		f.Advice = adviceFalseProof
	case errors.Is(err, client.ErrUnreachable):
		f.Reason = Unreachable
		f.Advice = adviceUnreachable
	case errors.Is(err, errOtherInstall):
		f.Advice = adviceOtherInstall
	case errors.Is(err, errNoSpare):
		f.Advice = adviceNewFleetPack
	case errors.Is(err, errPackTooOld):
		f.Advice = adviceNewPack
	case errors.Is(err, errIncompleteReceipts) && l.fromEvidence():
		f.Advice = adviceEveryReceipt
	case errors.Is(err, errOtherLog):
		f.Advice = adviceOtherLog
	case l.fromEvidence() && errors.Is(err, policy.ErrUntrusted):
		f.Advice = adviceOtherPolicy
	case l.fromEvidence():
		f.Advice = adviceUntrustedEvidence
	default:
		f.Advice = adviceUntrustedLog
	}
	return f
}

// takeLookups makes results the audit's lookups. It judges them by themselves, and starts a series for each statement.
func (a *audit) takeLookups(results []*lookupResult) {
	a.lookups = results
	allAnswered := true
	var oldest *lookupResult
	for _, l := range results {
		if l.err != nil {
			allAnswered = false
			a.report.add(l.failure(l.err))
			continue
		}
		if oldest == nil || l.asOf.Before(oldest.asOf) {
			oldest = l
		}
		a.takeAnswer(l)
	}
	a.noteUnconfirmedEnds()
	if allAnswered {
		someOpen := a.anySeries(func(s *series) bool { return !s.latest.Close && !s.hasMoved(results) })
		a.report.AsOf = oldest.asOf
		a.report.Closed = len(a.series) > 0 && !someOpen
	}
	if oldest != nil && oldest.asOf.Before(a.AsOf) {
		a.reportStale(oldest)
		return
	}
	// A series that could not be shortened has a finding too, and says too little of what was anchored.
	a.lookupsFresh = allAnswered && len(a.report.Findings) == 0
	if a.lookupsFresh {
		a.judgeUnknownInstalls()
	}
}

// takeAnswer takes one lookup that has verified.
func (a *audit) takeAnswer(l *lookupResult) {
	r := a.report
	reported := Anchor{Install: l.id, Log: l.log.Origin, AsOf: l.asOf, Policy: l.answer.Checkpoint.EarlierPolicy(), Ended: l.answer.Final}
	for _, signature := range l.answer.Checkpoint.Cosignatures {
		witness := signature.Witness
		reported.Cosigners = append(reported.Cosigners, Cosigner{Name: witness.Name, Key: witness.Key.Name(), Time: signature.Time})
	}
	latest := l.answer.Statement
	if latest != nil {
		reported.Latest = &Statement{Index: l.answer.Index, Records: latest.Seq, Root: latest.Root, Closed: latest.Close}
		if l.isShortened() {
			lost := l.shortening.latest
			reported.Latest = &Statement{Index: lost.index, Records: lost.Seq, Root: lost.Root, Closed: lost.Close, Time: lost.time}
		}
		r.Anchored = max(r.Anchored, latest.Seq)
		a.series = append(a.series, a.newSeries(l, reported.Latest))
	}
	r.Anchors = append(r.Anchors, reported)
}

func (a *audit) anySeries(is func(*series) bool) bool { return slices.ContainsFunc(a.series, is) }

func (a *audit) reportStale(oldest *lookupResult) {
	advice := adviceStaleLog
	switch {
	case oldest.fromEvidence() && oldest.asOf.Before(a.Since):
		advice = adviceBeforePeriod
	case oldest.fromEvidence():
		advice = adviceStaleEvidence(oldest.asOf)
	}
	a.report.add(Finding{
		Reason: Stale, Install: oldest.id, Log: oldest.log.Origin, Advice: advice,
		Detail: fmt.Sprintf("the lookup is as of %s, and one as of %s or later is needed; more may have been anchored in between",
			formatTime(oldest.asOf), formatTime(a.AsOf)),
	})
}

// judgeUnknownInstalls gives a finding if no log knows any of the ids, and a note if that is so for only some.
func (a *audit) judgeUnknownInstalls() {
	for _, id := range a.ids {
		known := a.anySeries(func(s *series) bool { return s.id == id })
		if known {
			continue
		}
		if len(a.series) > 0 {
			a.report.notef("No log of the policy knows the install %s. "+
				"That is so for a key that was replaced before its first statement, and for a mistyped id, so check it.", id)
			continue
		}
		a.report.add(Finding{
			Reason: NeverAnchored, Install: id, Advice: adviceUnknownInstall,
			Detail: fmt.Sprintf("no log of the policy knows the install %s", id),
		})
	}
}
