package a2a

import (
	"slices"
	"time"
)

// witnessSkew is how far behind a witness's clock may be, whatever is allowed between the parties.
const witnessSkew = time.Minute

func (e *Entry) provedEarliest() bool { return e.Earliest && !e.Unconfirmed }

// anchoredBefore allows for witnesses giving whole seconds.
func (e *Entry) anchoredBefore(t time.Time) bool {
	return !e.AnchoredBy.IsZero() && !e.AnchoredBy.Add(time.Second).After(t)
}

// endOf returns the last moment of the call that a record names. It cannot have been written sooner.
func endOf(r *Record) time.Time {
	request, response := r.Times()
	if response.After(request) {
		return response
	}
	return request
}

// judgeClock holds a record's times against each other, and against its anchor.
func (c *call) judgeClock(e *Entry) {
	r := e.Record
	request, response := r.Times()
	if !response.IsZero() && response.Before(request) {
		c.add(TimeOrder, e, nil, "by the %s's own clock, the response came %v before the request", r.Role(), request.Sub(response))
	}
	dated := endOf(r)
	if r.SignedAt.After(dated) {
		dated = r.SignedAt
	}
	if e.anchoredBefore(dated.Add(-max(c.Skew, witnessSkew))) {
		c.add(TimeOrder, e, nil, "the %s's %s is dated %s, but was already anchored by %s", r.Role(), where(e), stamp(dated), stamp(e.AnchoredBy))
	}
}

// madeAfterDispute reports whether every record of a claim dates the request after the dispute
// began, and no anchor says otherwise. Such a call claims nothing about the time before.
func (c *call) madeAfterDispute(of *claim) bool {
	return !c.Before.IsZero() && !slices.ContainsFunc(of.records, func(e *Entry) bool {
		request, _ := e.Record.Times()
		return request.Before(c.Before) || e.anchoredBefore(c.Before)
	})
}

// judgeLateness calls a record late only if it could have been anchored before the dispute, and provably was not.
func (c *call) judgeLateness(e *Entry) {
	if c.Before.IsZero() || e.anchoredBefore(c.Before) {
		return
	}
	claim := c.claimOf(e)
	if c.madeAfterDispute(claim) {
		return
	}
	role := e.Record.Role()
	// A log archives one checkpoint a second, which may be later than the
	// install's own receipt. So a receipt within a second of the dispute proves neither.
	provedAfter := e.provedEarliest() && !e.AnchoredBy.Before(c.Before.Add(time.Second))
	switch {
	case c.mayHaveEndedAfterDispute(e, claim):
		c.doubt(Untimed, causeNearDispute, e,
			"no receipt shows that the %s's %s was anchored before %s, but its call may not have ended by then; it is not credited",
			role, where(e), stamp(c.Before))
	case !provedAfter:
		c.add(Untimed, e, nil, "no receipt shows that the %s's %s was anchored before %s, and nothing proves that it was not; it is not credited",
			role, where(e), stamp(c.Before))
	case c.mayHaveEarlierAnchor(e):
		c.doubt(Untimed, causeNotImported, e,
			"another install of the %s has not been imported as of %s, and may have anchored %s before then; it is not credited",
			role, stamp(c.Before), where(e))
	default:
		c.add(Late, e, nil, "the %s's %s was first anchored at %s, not before %s", role, where(e), stamp(e.AnchoredBy), stamp(c.Before))
	}
}

// mayHaveEndedAfterDispute allows for a clock that is behind, unless an anchor shows that the call is older than the dispute.
func (c *call) mayHaveEndedAfterDispute(e *Entry, of *claim) bool {
	ended := endOf(e.Record)
	_, response := e.Record.Times()
	if response.IsZero() && c.recordedBeforeDispute(e, of) {
		return false
	}
	// Without a response, the signer may have been waiting until it wrote the record.
	if response.IsZero() && e.Record.SignedAt.After(ended) {
		ended = e.Record.SignedAt
	}
	if !slices.ContainsFunc(of.records, func(other *Entry) bool { return other.anchoredBefore(c.Before) }) {
		ended = ended.Add(c.Skew)
	}
	return !ended.Before(c.Before)
}

// recordedBeforeDispute reports whether e's own party had anchored a record of the same attempt, which had therefore ended.
// The other side's record shows no such thing, as either side can go on waiting or working after the other has stopped.
func (c *call) recordedBeforeDispute(e *Entry, of *claim) bool {
	role := e.Record.Role()
	return slices.ContainsFunc(of.records, func(other *Entry) bool {
		sameAttempt := other.Record.Role() == role && (role == Caller || !mayBeSentAgain(other, e))
		return sameAttempt && other.anchoredBefore(c.Before)
	})
}

// mayHaveEarlierAnchor looks at the party's other installs, as a new key anchors the whole chain again with the time of that day.
func (c *call) mayHaveEarlierAnchor(e *Entry) bool {
	return slices.ContainsFunc(c.chains[e.Party], func(chain Chain) bool {
		return chain.Install != e.Install && chain.AsOf.Before(c.Before)
	})
}
