package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A judge collects the findings about all the entries that have one callId.
type judge struct {
	Rules
	// chains says, for each party, how far its installs were searched.
	chains   map[string][]Chain
	evidence Evidence
	callID   string
	// entries are in the order of their anchors, and claims groups those that count.
	entries  []*Entry
	claims   []*claim
	findings []Finding
	// accounts has the records whose details have been read.
	accounts []account
}

// judgeCall returns the findings about one callId, gravest first.
func judgeCall(entries []Entry, chains map[string][]Chain, rules Rules, evidence Evidence) []Finding {
	j := &judge{Rules: rules, chains: chains, evidence: evidence, entries: inAnchorOrder(entries)}
	j.callID = callIDOf(j.entries)
	j.claims = claimsOf(j.entries)
	caller, callee := sidesAmong(j.claims)

	// The call matches if it has both sides, and no finding casts doubt on them.
	matches := caller != nil && callee != nil
	for i, e := range j.entries {
		// A gap in the numbers is about other calls, and does not keep this one from matching.
		j.judgeSequence(e)
		before := len(j.findings)
		j.judgeEntry(e, j.entries[:i])
		if matches && len(j.findings) > before && concerns(e, caller.Record) {
			matches = false
		}
	}
	for _, c := range j.claims {
		j.judgeProofs(c)
		if matches && c.proved && c.includes(caller) {
			matches = false
		}
	}
	before := len(j.findings)
	j.judgeAccounts(caller, callee)
	if len(j.findings) > before {
		matches = false
	}
	j.noteOtherClaims(cmp.Or(caller, callee))
	if matches && j.claimOf(caller).twoSided() {
		j.addMatched(j.claimOf(caller))
	}
	slices.SortStableFunc(j.findings, func(a, b Finding) int { return a.Reason.Compare(b.Reason) })
	return j.findings
}

// callIDOf returns the callId of the first record that parsed, or else the first that a malformed one seems to have.
func callIDOf(entries []*Entry) string {
	seeming := ""
	for _, e := range entries {
		if e.Record != nil {
			return e.Record.CallID
		}
		seeming = cmp.Or(seeming, e.CallID)
	}
	return seeming
}

// add reports a finding. If it is about one record, it names that record's party.
// fields are those in which two records differ, if any.
func (j *judge) add(reason Reason, about *Entry, fields []string, format string, args ...any) {
	f := Finding{
		Reason: reason,
		CallID: j.callID,
		Detail: fmt.Sprintf(format, args...),
		Cause:  reason.Cause(),
		Fields: fields,
	}
	if about != nil {
		f.Party, f.Install, f.Line = about.Party, about.Install, about.Line
	}
	j.findings = append(j.findings, f)
}

// addDoubt is add for something that could not be established, and has a cause of its own.
func (j *judge) addDoubt(reason Reason, cause string, about *Entry, format string, args ...any) {
	j.add(reason, about, nil, format, args...)
	j.findings[len(j.findings)-1].Cause = cause
}

// concerns reports whether a finding about e casts doubt on the call that r describes. A stranger's does not.
func concerns(e *Entry, r *Record) bool {
	switch {
	case !e.Counts():
		return e.Party == r.CallerDID || e.Party == r.CalleeDID
	case e.Record.Role() == Callee:
		// A callee records whatever a stranger sends it, so only its records of this caller matter.
		return e.Record.CallerDID == r.CallerDID && e.Record.CalleeDID == r.CalleeDID
	default:
		return e.Party == r.CallerDID
	}
}

// claimOf returns the claim of a record that counts.
func (j *judge) claimOf(e *Entry) *claim {
	i := slices.IndexFunc(j.claims, func(c *claim) bool { return c.includes(e) })
	return j.claims[i]
}

// addMatched says that a claim's two records agree, and what that does not show.
func (j *judge) addMatched(c *claim) {
	detail := j.prefixFor(c) + "the caller's and the callee's records agree"
	limit, inPart := limitOfAgreement(j.accountOf(c.caller.Record), j.accountOf(c.callee.Record))
	detail += limit
	if j.madeAfterDispute(c) {
		detail += "; by both, the call was made after the dispute began, so it shows nothing about the time before"
	}
	if !c.caller.provedEarliest() || !c.callee.provedEarliest() {
		detail += "; no log has confirmed when both were first anchored, " +
			"so a record that is dated after its anchor may not show"
	}
	j.add(Matched, nil, nil, "%s", detail)
	if inPart {
		j.findings[len(j.findings)-1].Cause = causeInPart
	}
}

// prefixFor returns the words with which a finding says which claim it is about. A sole claim needs none.
func (j *judge) prefixFor(c *claim) string {
	if len(j.claims) == 1 {
		return ""
	}
	return fmt.Sprintf("in the call from %s to %s, ", c.callerDID, c.calleeDID)
}

// judgeSequence reports the sequence numbers that are missing just below a record's.
func (j *judge) judgeSequence(e *Entry) {
	r := e.Record
	if e.Missing == 0 || r == nil {
		return
	}
	missing := fmt.Sprintf("numbers %d to %d are", r.Sequence()-e.Missing, r.Sequence()-1)
	if e.Missing == 1 {
		missing = fmt.Sprintf("number %d is", r.Sequence()-1)
	}
	detail := fmt.Sprintf("the %s's %s missing before %s", r.Role(), missing, placeOf(e))
	gap, inGap := j.gapWithNumbers(e)
	switch {
	case !inGap:
		j.add(SequenceGap, e, nil, "%s", detail)
	case !gap.ExcusedBefore(j.Before):
		j.addDoubt(Unverified, causeGap, e, "%s, perhaps among records that %s", detail, gap.Why(j.Before))
	}
}

// judgeEntry finds what one record shows about its own party.
func (j *judge) judgeEntry(e *Entry, earlier []*Entry) {
	if !e.Counts() {
		why := cmp.Or(e.FaultDetail, "it is not in a chain of its signer")
		j.add(cmp.Or(e.Fault, BadSignature), e, nil, "%s does not count: %s", placeOf(e), why)
		return
	}
	j.judgeLateness(e)
	j.judgeClock(e)
	if e.NumberAlsoIn != "" {
		j.add(Equivocation, e, nil, "%s has the %s's number %d, and so has the record of call %s",
			placeOf(e), e.Record.Role(), e.Record.Sequence(), e.NumberAlsoIn)
	}
	j.judgeRepeat(e, earlier)
}

// judgeRepeat holds a record against its party's earlier ones in the same role.
// The caller chooses the callId, so only the caller answers for using it twice.
func (j *judge) judgeRepeat(e *Entry, earlier []*Entry) {
	role := e.Record.Role()
	// firstArrival is the callee's first record of the same callId from the same caller.
	var firstArrival *Entry
	for _, other := range earlier {
		sameSigner := other.Counts() && other.Party == e.Party && other.Record.Role() == role
		if !sameSigner {
			continue
		}
		if role == Caller || !mayBeSentAgain(other, e) {
			j.addSecondRecord(other, e)
			return
		}
		if firstArrival == nil && other.Record.CallerDID == e.Record.CallerDID {
			firstArrival = other
		}
	}
	if firstArrival != nil {
		j.addSecondArrival(firstArrival, e)
	}
}

// addSecondRecord reports that a party recorded one attempt at a call twice.
func (j *judge) addSecondRecord(first, second *Entry) {
	role := second.Record.Role()
	differing := differences(first.Record, second.Record)
	if len(differing) == 0 {
		j.add(Duplicate, second, nil, "the %s's %s repeats %s", role, placeOf(second), placeOf(first))
		return
	}
	j.add(Equivocation, second, differing, "the %s signed two records of this call: %s differs from %s in %s",
		role, placeOf(second), placeOf(first), strings.Join(differing, ", "))
}

// addSecondArrival reports two records of a callee that may be two arrivals of the request, and so accuse nobody.
func (j *judge) addSecondArrival(first, second *Entry) {
	how := "alike"
	differing := differences(first.Record, second.Record)
	if len(differing) > 0 {
		how = "with another " + strings.Join(differing, ", ")
	}
	j.addDoubt(Unverified, causeSentAgain, second,
		"the callee recorded this call in %s and again in %s, %s; an honest callee does so if it is sent one callId twice",
		placeOf(first), placeOf(second), how)
}

// judgeAccounts holds the sides against each other. It compares every claim that has both, so that
// two strangers who anchor first cannot hide what the real parties disagree about.
func (j *judge) judgeAccounts(caller, callee *Entry) {
	anyTwoSided := false
	for _, c := range j.claims {
		if !c.twoSided() {
			continue
		}
		anyTwoSided = true
		if j.hasUnread(c.calleeDID) {
			j.addDoubt(Unverified, causeSentAgain, nil,
				"%sthe callee has too many records with this callId to compare them all", j.prefixFor(c))
		} else {
			j.compareSides(c)
		}
	}
	// Beside a call that two sides recorded, a lone record may be a stranger's copy.
	if !anyTwoSided {
		j.judgeLoneRecords(caller, callee)
	}
}

// compareSides reports how a claim's two records differ. While the store may lack a record of the callee, each
// difference is only a doubt: if the request was sent again, the record that fits may be yet to be imported.
func (j *judge) compareSides(c *claim) {
	before := len(j.findings)
	j.compare(c.caller.Record, c.callee.Record, j.prefixFor(c))
	if len(j.findings) == before || len(j.chains[c.calleeDID]) == 0 {
		return
	}
	s := j.searchFor(c)
	if s.complete {
		return
	}
	for i := before; i < len(j.findings); i++ {
		f := &j.findings[i]
		if f.Reason == Unverified {
			continue
		}
		f.Detail = fmt.Sprintf("%s; that is %s unless the callee has another record of this call, which is %s",
			f.Detail, f.Reason, s.describe())
		f.Reason, f.Cause = Unverified, cmp.Or(s.cause, causeMayBeSentAgain)
	}
}

// hasUnread reports whether a party has so many records with this callId that some were left out.
func (j *judge) hasUnread(party string) bool {
	return slices.ContainsFunc(j.entries, func(e *Entry) bool { return e.Party == party && e.MoreUnread })
}

// noteOtherClaims keeps a callId that names several calls from passing. Either may be the copy,
// since a copy can be anchored first, so this accuses nobody. shown is a record that stands for the call.
func (j *judge) noteOtherClaims(shown *Entry) {
	for _, other := range j.claims {
		if other.includes(shown) {
			continue
		}
		e := other.records[0]
		j.addDoubt(Unverified, causeSharedID, e,
			"%s has the same callId, for a call from %s to %s; either call may have copied it",
			placeOf(e), other.callerDID, other.calleeDID)
	}
}
