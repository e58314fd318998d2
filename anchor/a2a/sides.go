package a2a

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// A claim is that one party called another under a callId, with the records that count and say so.
// Anybody who learns a callId can use it, so one callId may have several claims.
type claim struct {
	callerDID, calleeDID string
	// records are those that name these two parties. The first to be anchored comes first.
	records []*Entry
	// caller and callee are the records that stand for the two sides. One of them may be nil.
	caller, callee *Entry
	// proofState is that of a proof to which no record of its signer fits, if the records hold one.
	// proved says that it was verified, and so has a finding.
	proofState ProofState
	proved     bool
}

func (c *claim) twoSided() bool { return c.caller != nil && c.callee != nil }

func (c *claim) toItself() bool { return c.callerDID == c.calleeDID }

// includes reports whether a record names the claim's two parties.
func (c *claim) includes(e *Entry) bool {
	return e.Record.CallerDID == c.callerDID && e.Record.CalleeDID == c.calleeDID
}

// Sides returns the two records that stand for a call, either of which may be nil: the first anchored
// that count and name the same parties. If the request reached the callee more than once, its record
// is the one that best fits the caller's. A party's call to itself stands only if there is no other.
func Sides(entries []Entry) (caller, callee *Entry) {
	return sidesAmong(claimsOf(inAnchorOrder(entries)))
}

// sidesAmong is Sides for entries that have been grouped into claims.
func sidesAmong(claims []*claim) (caller, callee *Entry) {
	betweenTwo := slices.DeleteFunc(slices.Clone(claims), (*claim).toItself)
	if len(betweenTwo) > 0 {
		claims = betweenTwo
	}
	for _, c := range claims {
		if c.twoSided() {
			return c.caller, c.callee
		}
	}
	// No claim has both sides, so the first record in each role is taken.
	for _, c := range claims {
		caller = cmp.Or(caller, c.caller)
		callee = cmp.Or(callee, c.callee)
	}
	// Two records with no party in common are of two calls.
	if caller != nil && callee != nil && !shareParty(caller.Record, callee.Record) {
		return caller, nil
	}
	return caller, callee
}

func shareParty(a, b *Record) bool { return a.CallerDID == b.CallerDID || a.CalleeDID == b.CalleeDID }

// inAnchorOrder sorts entries by when they were anchored. A party that changes its install's
// key anchors the same lines again, and only the first entry for each line is kept.
func inAnchorOrder(entries []Entry) []*Entry {
	sorted := make([]*Entry, len(entries))
	for i := range entries {
		sorted[i] = &entries[i]
	}
	slices.SortFunc(sorted, compareAnchors)
	var kept []*Entry
	for _, e := range sorted {
		first := slices.IndexFunc(kept, e.isSameLine)
		if first < 0 {
			kept = append(kept, e)
			continue
		}
		if kept[first].provedEarliest() && !e.provedEarliest() {
			// The other key may have anchored the line sooner than its receipt says.
			// The entry is copied, since it belongs to the caller.
			doubted := *kept[first]
			doubted.Earliest = false
			kept[first] = &doubted
		}
	}
	return kept
}

// compareAnchors puts the first anchored first, and entries without a time last.
// Ties go by line and install, so that the result does not depend on the order of import.
func compareAnchors(a, b *Entry) int {
	if a.AnchoredBy.IsZero() != b.AnchoredBy.IsZero() {
		return b.AnchoredBy.Compare(a.AnchoredBy) // reversed, as zero is before any time
	}
	return cmp.Or(
		a.AnchoredBy.Compare(b.AnchoredBy),
		cmp.Compare(a.Line, b.Line),
		slices.Compare(a.Install[:], b.Install[:]),
	)
}

// isSameLine reports whether two entries are the same record at the same place in one party's chain.
func (e *Entry) isSameLine(other *Entry) bool {
	if e.Party != other.Party || e.Line != other.Line || e.Record == nil || other.Record == nil {
		return false
	}
	return bytes.Equal(e.Record.Bytes(), other.Record.Bytes())
}

// claimsOf groups the records that count by the parties that they name, in the order of each group's first record.
func claimsOf(entries []*Entry) []*claim {
	var claims []*claim
	for _, e := range entries {
		if !e.Counts() {
			continue
		}
		i := slices.IndexFunc(claims, func(c *claim) bool { return c.includes(e) })
		if i < 0 {
			i = len(claims)
			claims = append(claims, &claim{callerDID: e.Record.CallerDID, calleeDID: e.Record.CalleeDID})
		}
		claims[i].records = append(claims[i].records, e)
	}
	for _, c := range claims {
		c.pickSides()
	}
	return claims
}

// pickSides takes the first record in each role. If the request reached the callee
// several times, the arrival that best fits the caller's record stands for the callee.
func (c *claim) pickSides() {
	for _, e := range c.records {
		if e.Record.Role() == Caller {
			c.caller = cmp.Or(c.caller, e)
		} else {
			c.callee = cmp.Or(c.callee, e)
		}
	}
	if !c.twoSided() {
		return
	}
	firstArrival := c.callee
	for _, e := range c.records {
		isAnotherArrival := e.Record.Role() == Callee && mayBeSentAgain(firstArrival, e)
		if isAnotherArrival && fitsBetter(c.caller.Record, e.Record, c.callee.Record) {
			c.callee = e
		}
	}
}

// mayBeSentAgain reports whether an honest callee could have written both records, as it does if
// it is sent one callId twice. It numbers each arrival, and no two come at the very same instant.
// A time in whole seconds is too coarse to show that they did.
func mayBeSentAgain(a, b *Entry) bool {
	sameNumber := a.Install == b.Install && a.Record.CalleeSequence == b.Record.CalleeSequence
	arrived := a.Record.RequestReceivedAt
	sameInstant := arrived.Equal(b.Record.RequestReceivedAt) && arrived.Nanosecond() != 0
	return !sameNumber && !sameInstant
}

// fitsBetter reports whether the callee's record a disagrees less with the caller's
// than b does: in its content or, if that is a tie, in its times.
func fitsBetter(caller, a, b *Record) bool {
	count := func(callee *Record) int { return len(mismatches(accountOf(caller), accountOf(callee), noEvidence{})) }
	byContent := cmp.Compare(count(a), count(b))
	byTimes := cmp.Compare(worstEarliness(caller, a), worstEarliness(caller, b))
	return cmp.Or(byContent, byTimes) < 0
}

// worstEarliness is the greater earliness of the request and the response.
func worstEarliness(caller, callee *Record) time.Duration {
	var worst time.Duration
	for _, m := range messages(caller, callee) {
		worst = max(worst, m.earliness())
	}
	return worst
}
