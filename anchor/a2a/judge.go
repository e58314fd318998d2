package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A call is the judging of all entries with one callId.
type call struct {
	Rules
	chains   map[string][]Chain
	id       string
	all      []*Entry
	claims   []*claim
	findings []Finding
}

// add reports a finding. If it is about one record, it names that record's party.
func (c *call) add(reason Reason, about *Entry, fields []string, format string, args ...any) {
	f := Finding{Reason: reason, CallID: c.id, Detail: fmt.Sprintf(format, args...), Cause: reason.Cause(), Fields: fields}
	if about != nil {
		f.Party, f.Install, f.Line = about.Party, about.Install, about.Line
	}
	c.findings = append(c.findings, f)
}

// doubt is add for something that could not be established, and has a cause of its own.
func (c *call) doubt(reason Reason, cause string, about *Entry, format string, args ...any) {
	c.add(reason, about, nil, format, args...)
	c.findings[len(c.findings)-1].Cause = cause
}

func (c *call) judge(entries []Entry) {
	c.all = ordered(entries)
	c.claims = claimsOf(c.all)
	for _, e := range c.all {
		if e.Record != nil {
			c.id = e.Record.CallID
			break
		}
		c.id = cmp.Or(c.id, e.CallID)
	}
	caller, callee := sides(c.claims)
	agreed := caller != nil && callee != nil
	for i, e := range c.all {
		c.judgeNumber(e)
		found := len(c.findings)
		c.judgeEntry(e, c.all[:i])
		if agreed && len(c.findings) > found && concerns(e, caller.Record) {
			agreed = false
		}
	}
	found := len(c.findings)
	c.judgeAccounts(caller, callee)
	agreed = agreed && len(c.findings) == found && c.claimOf(caller).twoSided()
	c.noteOtherClaims(cmp.Or(caller, callee))
	if agreed {
		c.addMatched(c.claimOf(caller))
	}
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return a.Reason.Compare(b.Reason) })
}

// concerns reports whether a finding about e casts doubt on the call that r describes. A stranger's does not.
func concerns(e *Entry, r *Record) bool {
	if e.Counts() && e.Record.Role() == Callee {
		return e.Record.CallerDID == r.CallerDID && e.Record.CalleeDID == r.CalleeDID
	}
	if e.Counts() {
		return e.Party == r.CallerDID
	}
	return e.Party == r.CallerDID || e.Party == r.CalleeDID
}

// claimOf returns the claim of a record that counts.
func (c *call) claimOf(e *Entry) *claim {
	return c.claims[slices.IndexFunc(c.claims, func(other *claim) bool { return other.includes(e) })]
}

func (c *call) addMatched(of *claim) {
	detail := c.which(of) + "the caller's and the callee's records agree"
	if c.madeAfterDispute(of) {
		detail += "; by both, the call was made after the dispute began, so it shows nothing about the time before"
	}
	if !of.caller.provedEarliest() || !of.callee.provedEarliest() {
		detail += "; no log has confirmed when both were first anchored, so a record that is dated after its anchor may not show"
	}
	c.add(Matched, nil, nil, "%s", detail)
}

// which opens a finding about one of several claims.
func (c *call) which(of *claim) string {
	if len(c.claims) == 1 {
		return ""
	}
	return fmt.Sprintf("in the call from %s to %s, ", of.callerDID, of.calleeDID)
}

func (c *call) judgeNumber(e *Entry) {
	r := e.Record
	if e.Missing == 0 || r == nil {
		return
	}
	numbers := fmt.Sprintf("numbers %d to %d are", r.Sequence()-e.Missing, r.Sequence()-1)
	if e.Missing == 1 {
		numbers = fmt.Sprintf("number %d is", r.Sequence()-1)
	}
	c.add(SequenceGap, e, nil, "the %s's %s missing before %s", r.Role(), numbers, where(e))
}

// judgeEntry finds what one record shows about its own party.
func (c *call) judgeEntry(e *Entry, earlier []*Entry) {
	if !e.Counts() {
		c.add(cmp.Or(e.Fault, BadSignature), e, nil, "%s does not count: %s", where(e), cmp.Or(e.FaultDetail, "it is not in a chain of its signer"))
		return
	}
	c.judgeLateness(e)
	c.judgeClock(e)
	if e.NumberAlsoIn != "" {
		c.add(Equivocation, e, nil, "%s has the %s's number %d, and so has the record of call %s",
			where(e), e.Record.Role(), e.Record.Sequence(), e.NumberAlsoIn)
	}
	c.judgeRepeat(e, earlier)
}

// judgeRepeat holds a record against its party's earlier ones in the same role.
// The caller chooses the callId, so only the caller answers for using it twice.
func (c *call) judgeRepeat(e *Entry, earlier []*Entry) {
	role := e.Record.Role()
	var firstArrival *Entry
	for _, other := range earlier {
		if !other.Counts() || other.Party != e.Party || other.Record.Role() != role {
			continue
		}
		if role == Callee && mayBeSentAgain(other, e) {
			if other.Record.CallerDID == e.Record.CallerDID {
				firstArrival = cmp.Or(firstArrival, other)
			}
			continue
		}
		differing := differences(other.Record, e.Record)
		if len(differing) == 0 {
			c.add(Duplicate, e, nil, "the %s's %s repeats %s", role, where(e), where(other))
			return
		}
		c.add(Equivocation, e, differing, "the %s signed two records of this call: %s differs from %s in %s",
			role, where(e), where(other), strings.Join(differing, ", "))
		return
	}
	if firstArrival == nil {
		return
	}
	how := "alike"
	if differing := differences(firstArrival.Record, e.Record); len(differing) > 0 {
		how = "with another " + strings.Join(differing, ", ")
	}
	c.doubt(Unverified, causeSentAgain, e, "the callee recorded this call in %s and again in %s, %s; an honest callee does so if it is sent one callId twice",
		where(firstArrival), where(e), how)
}

// judgeAccounts holds the sides against each other. It compares every claim that has both, so that
// two strangers who anchor first cannot hide what the real parties disagree about.
func (c *call) judgeAccounts(caller, callee *Entry) {
	anyTwoSided := false
	for _, claim := range c.claims {
		if !claim.twoSided() {
			continue
		}
		anyTwoSided = true
		if c.hasUnread(claim.calleeDID) {
			c.doubt(Unverified, causeSentAgain, nil, "%sthe callee has too many records with this callId to compare them all", c.which(claim))
		} else {
			c.compareSides(claim)
		}
	}
	// Beside a call that two sides recorded, a lone record may be a stranger's copy.
	if !anyTwoSided {
		c.judgeLoneRecords(caller, callee)
	}
}

// compareSides holds back every difference while the store may lack a record of the callee. If the
// request was sent again, the record that fits the caller's may be one that has not been imported.
func (c *call) compareSides(of *claim) {
	first := len(c.findings)
	c.compare(of.caller.Record, of.callee.Record, c.which(of))
	if len(c.findings) == first || len(c.chains[of.calleeDID]) == 0 {
		return
	}
	s := c.searchFor(of)
	if s.complete {
		return
	}
	for i := first; i < len(c.findings); i++ {
		f := &c.findings[i]
		f.Detail = fmt.Sprintf("%s; that is %s unless the callee has another record of this call, which is %s",
			f.Detail, f.Reason, strings.Join(s.places, "; and "))
		f.Reason, f.Cause = Unverified, causeMayBeSentAgain
	}
}

func (c *call) hasUnread(party string) bool {
	return slices.ContainsFunc(c.all, func(e *Entry) bool { return e.Party == party && e.MoreUnread })
}

// noteOtherClaims keeps a callId that names several calls from passing. Either may be the copy,
// since a copy can be anchored first, so this accuses nobody.
func (c *call) noteOtherClaims(shown *Entry) {
	for _, other := range c.claims {
		if other.includes(shown) {
			continue
		}
		e := other.records[0]
		c.doubt(Unverified, causeSharedID, e, "%s has the same callId, for a call from %s to %s; either call may have copied it",
			where(e), other.callerDID, other.calleeDID)
	}
}
