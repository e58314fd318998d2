package a2a

import (
	"slices"
	"time"
)

// witnessSkew is how far behind a witness's clock may be, whatever is allowed between the parties.
const witnessSkew = time.Minute

// provedEarliest reports whether a log, and not only a pack, said that the record has no earlier anchor.
func (e *Entry) provedEarliest() bool { return e.Earliest && !e.Unconfirmed }

// anchoredBefore reports whether a receipt proves that the record existed before t.
// Witnesses give whole seconds, so all of the receipt's second has to be before t.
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
func (j *judge) judgeClock(e *Entry) {
	r := e.Record
	request, response := r.Times()
	if !response.IsZero() && response.Before(request) {
		j.add(TimeOrder, e, nil, "by the %s's own clock, the response came %v before the request",
			r.Role(), request.Sub(response))
	}
	dated := endOf(r)
	if r.SignedAt.After(dated) {
		dated = r.SignedAt
	}
	allowance := max(j.Skew, witnessSkew)
	if e.anchoredBefore(dated.Add(-allowance)) {
		j.add(TimeOrder, e, nil, "the %s's %s is dated %s, but was already anchored by %s",
			r.Role(), placeOf(e), formatTime(dated), formatTime(e.AnchoredBy))
	}
}

// madeAfterDispute reports whether every record of a claim dates the request after the dispute
// began, and no anchor says otherwise. Such a call claims nothing about the time before.
func (j *judge) madeAfterDispute(c *claim) bool {
	if j.Before.IsZero() {
		return false
	}
	return !slices.ContainsFunc(c.records, func(e *Entry) bool {
		request, _ := e.Record.Times()
		return request.Before(j.Before) || e.anchoredBefore(j.Before)
	})
}

// judgeLateness calls a record late only if it could have been anchored before the dispute, and provably was not.
func (j *judge) judgeLateness(e *Entry) {
	if j.Before.IsZero() || e.anchoredBefore(j.Before) {
		return
	}
	c := j.claimOf(e)
	if j.madeAfterDispute(c) {
		return
	}
	role := e.Record.Role()
	// A log archives one checkpoint a second, which may be later than the
	// install's own receipt. So a receipt within a second of the dispute proves neither.
	provedAfter := e.provedEarliest() && !e.AnchoredBy.Before(j.Before.Add(time.Second))
	switch {
	case j.mayHaveEndedAfterDispute(e, c):
		j.addDoubt(Untimed, causeNearDispute, e,
			"no receipt shows that the %s's %s was anchored before %s, "+
				"but its call may not have ended by then; it is not credited",
			role, placeOf(e), formatTime(j.Before))
	case !provedAfter:
		j.add(Untimed, e, nil,
			"no receipt shows that the %s's %s was anchored before %s, "+
				"and nothing proves that it was not; it is not credited",
			role, placeOf(e), formatTime(j.Before))
	case j.mayHaveEarlierAnchor(e):
		j.addDoubt(Untimed, causeNotImported, e,
			"another install of the %s has not been imported as of %s, "+
				"and may have anchored %s before then; it is not credited",
			role, formatTime(j.Before), placeOf(e))
	default:
		j.add(Late, e, nil, "the %s's %s was first anchored at %s, not before %s",
			role, placeOf(e), formatTime(e.AnchoredBy), formatTime(j.Before))
	}
}

// mayHaveEndedAfterDispute reports whether e may have been written too late for any anchor before the dispute.
// It allows for a clock that is behind, unless an anchor shows that the call is older than the dispute.
func (j *judge) mayHaveEndedAfterDispute(e *Entry, c *claim) bool {
	ended := endOf(e.Record)
	_, response := e.Record.Times()
	if response.IsZero() && j.recordedBeforeDispute(e, c) {
		return false
	}
	// Without a response, the signer may have been waiting until it wrote the record.
	if response.IsZero() && e.Record.SignedAt.After(ended) {
		ended = e.Record.SignedAt
	}
	olderThanDispute := slices.ContainsFunc(c.records, func(other *Entry) bool { return other.anchoredBefore(j.Before) })
	if !olderThanDispute {
		ended = ended.Add(j.Skew)
	}
	return !ended.Before(j.Before)
}

// recordedBeforeDispute reports whether e's own party had by then anchored a record of the same attempt,
// which had therefore ended. The other side's record shows no such thing, as either side can go on
// waiting or working after the other has stopped.
func (j *judge) recordedBeforeDispute(e *Entry, c *claim) bool {
	role := e.Record.Role()
	return slices.ContainsFunc(c.records, func(other *Entry) bool {
		sameAttempt := other.Record.Role() == role && (role == Caller || !mayBeSentAgain(other, e))
		return sameAttempt && other.anchoredBefore(j.Before)
	})
}

// mayHaveEarlierAnchor reports whether another install of e's party was last imported before the dispute.
// A new key anchors the whole chain again, with the time of that day, so the first anchor may be the old key's.
func (j *judge) mayHaveEarlierAnchor(e *Entry) bool {
	return slices.ContainsFunc(j.chains[e.Party], func(chain Chain) bool {
		isOther := chain.Install != e.Install && (chain.MayHold(counterpartyOf(e.Record)) || j.isMisfiled(e))
		importedTooSoon := isOther && chain.AsOf.Before(j.Before)
		lacksIt := isOther && chain.mayLack(e.Line)
		return importedTooSoon || lacksIt || chain.rosterEndsBefore(j.Before)
	})
}

// isMisfiled reports whether e is in a chain that is enrolled for another counterparty.
func (j *judge) isMisfiled(e *Entry) bool {
	return slices.ContainsFunc(j.chains[e.Party], func(chain Chain) bool {
		return chain.Install == e.Install && !chain.MayHold(counterpartyOf(e.Record))
	})
}
