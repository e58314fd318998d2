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
)

// errFalse marks a false proof in a file that was handed over.
var errFalse = errors.New("a false proof")

// A question is one install in one log, with the answer or why there is none.
type question struct {
	id     anchor.ID
	log    *policy.Log
	client *client.Client // nil if the answer came from the evidence
	lookup *anchor.Lookup
	answer *anchor.Answer
	asOf   time.Time
	err    error
}

func (a *audit) questions() []*question {
	var all []*question
	for _, id := range a.ids {
		for _, log := range a.Policy.Logs {
			all = append(all, &question{id: id, log: log})
		}
	}
	return all
}

// askLogs asks every log about every install.
func (a *audit) askLogs(ctx context.Context) []*question {
	all := a.questions()
	var g errgroup.Group
	g.SetLimit(16)
	for _, q := range all {
		g.Go(func() error {
			if q.client, q.err = client.New(a.Policy, q.log, a.Client); q.err != nil {
				q.err = fmt.Errorf("%w: %w", client.ErrUnreachable, q.err)
				return nil
			}
			q.err = retry(ctx, func() (err error) { q.lookup, q.answer, err = q.client.Lookup(ctx, q.id); return err })
			if q.err == nil {
				q.asOf, q.err = q.answer.Checkpoint.AsOf(time.Now())
			}
			return nil
		})
	}
	_ = g.Wait()
	return all
}

// askEvidence is askLogs for the lookups in a pack or a disclosure.
func (a *audit) askEvidence(find func(*question) ([]byte, error)) ([]*question, error) {
	all := a.questions()
	for _, q := range all {
		data, err := find(q)
		if errors.Is(err, fs.ErrNotExist) {
			q.err = a.missingLookup(q)
			continue
		} else if err != nil {
			return nil, err
		}
		if q.lookup, err = anchor.ParseLookup(data); err == nil {
			q.answer, err = q.lookup.Verify(a.Policy, q.id)
		}
		if err == nil && q.answer.Checkpoint.Log != q.log {
			err = fmt.Errorf("it is from another log, %s", q.answer.Checkpoint.Origin)
		}
		if err == nil {
			q.asOf, err = q.answer.Checkpoint.AsOf(a.now)
		}
		if errors.Is(err, policy.ErrUntrusted) {
			q.err = fmt.Errorf("the %s's lookup from %s is %w", a.evidence.kind, q.log.Origin, err)
		} else if err != nil {
			q.err = fmt.Errorf("%w: the %s's lookup from %s: %w", errFalse, a.evidence.kind, q.log.Origin, err)
		}
	}
	return all, nil
}

// Evidence can lack a lookup because the auditor gave the wrong id or the wrong policy.
var (
	errOtherInstall = errors.New("it is about another install")
	errOtherLog     = errors.New("it has that install's lookups from other logs only")
)

func (a *audit) missingLookup(q *question) error {
	cause := errOtherInstall
	if a.evidence.installs[q.id.String()] {
		cause = errOtherLog
	}
	return fmt.Errorf("the %s has no lookup of install %s from the log %s: %w", a.evidence.kind, q.id, q.log.Origin, cause)
}

// failure turns an error about a log's answer, fetched or handed over, into a finding.
func (q *question) failure(err error) Finding {
	f := Finding{Reason: Untrusted, Detail: err.Error(), Install: q.id, Log: q.log.Origin}
	switch {
	case errors.Is(err, errFalse):
		f.Reason, f.Advice = BadProof, "The file was changed after it was made. Ask its owner for a new one, and keep this one."
	case errors.Is(err, client.ErrUnreachable):
		f.Reason, f.Advice = Unreachable, "Check the log's URL in the policy, and try again. A pack or a disclosure can be audited with --offline."
	case errors.Is(err, errOtherInstall):
		f.Advice = "Check the id against your own record of it. If it is right, this is the wrong evidence: ask its owner for that install's."
	case errors.Is(err, errOtherLog):
		f.Advice = "The id fits, so check the policy: it names a log that the evidence leaves out. If the policy is right, ask for evidence made with it."
	case errors.Is(err, policy.ErrUntrusted) && q.client == nil:
		f.Advice = "The id fits, so check the policy. If keys or witnesses have changed since the evidence was made, " +
			"use the policy of that time, or ask for new evidence."
	case q.client == nil:
		f.Advice = "Audit online, or ask for new evidence."
	default:
		f.Advice = "Check that the policy is the log's current one. If it is, tell the log's operator."
	}
	return f
}

func (a *audit) lookUp(ctx context.Context) (err error) {
	switch a.evidence.kind {
	case kindDisclosure:
		return nil // its lookups come with its proofs
	case kindPack:
		a.asked, err = a.askEvidence(func(q *question) ([]byte, error) {
			return a.evidence.read(anchorName(q, lookupSuffix), anchor.MaxLookupSize)
		})
	default:
		a.asked = a.askLogs(ctx)
	}
	if err == nil {
		a.takeAnswers()
	}
	return err
}

// takeAnswers judges the lookups themselves, and starts a series for each statement.
func (a *audit) takeAnswers() {
	r, answered := a.report, true
	var oldest *question
	for _, q := range a.asked {
		if q.err != nil {
			answered = false
			r.add(q.failure(q.err))
			continue
		}
		if oldest == nil || q.asOf.Before(oldest.asOf) {
			oldest = q
		}
		found := Anchor{Install: q.id, Log: q.log.Origin, AsOf: q.asOf}
		for _, c := range q.answer.Checkpoint.Cosignatures {
			found.Cosigners = append(found.Cosigners, Cosigner{c.Witness.Name, c.Witness.Key.Name(), c.Time})
		}
		if s := q.answer.Statement; s != nil {
			found.Latest = &Statement{Index: q.answer.Index, Records: s.Seq, Root: s.Root, Closed: s.Close}
			r.Anchored = max(r.Anchored, s.Seq)
			a.series = append(a.series, a.newSeries(q, found.Latest))
		}
		r.Anchors = append(r.Anchors, found)
	}
	if answered {
		r.AsOf = oldest.asOf
		r.Closed = len(a.series) > 0 && !slices.ContainsFunc(a.series, func(s *series) bool { return !s.latest.Close })
	}
	if oldest != nil && oldest.asOf.Before(a.AsOf) {
		advice := "Try again: a log renews its lookups every five minutes. If this stays, it has stalled or something replays old answers, so tell its operator."
		if oldest.client == nil {
			advice = fmt.Sprintf("Ask for newer evidence or, if that time is late enough for you, add --as-of %s.", stamp(oldest.asOf))
		}
		r.add(Finding{
			Reason: Stale, Install: oldest.id, Log: oldest.log.Origin, Advice: advice,
			Detail: fmt.Sprintf("the lookup is as of %s, and one as of %s or later is needed; more may have been anchored in between", stamp(oldest.asOf), stamp(a.AsOf)),
		})
		return
	}
	if a.current = answered; !a.current {
		return
	}
	for _, id := range a.ids {
		switch {
		case slices.ContainsFunc(a.series, func(s *series) bool { return s.id == id }):
		case len(a.series) > 0:
			r.notef("No log of the policy knows the install %s. That is so for a key that was replaced before its first statement, "+
				"and for a mistyped id, so check it.", id)
		default:
			r.add(Finding{
				Reason: NeverAnchored, Install: id, Detail: fmt.Sprintf("no log of the policy knows the install %s", id),
				Advice: "The logs' answers verify under the policy, so check the id first, and then that the policy names the install's log. " +
					`If both are right, the install has never run "anchorlog submit" or "anchorlog watch" against these logs.`,
			})
		}
	}
}
