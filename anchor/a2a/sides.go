package a2a

import (
	"cmp"
	"slices"
)

// A claim is that one party called another under a callId, with the records that count and say so.
// Anybody who learns a callId can use it, so one callId may have several claims.
type claim struct {
	callerDID, calleeDID string
	// records are first anchored first.
	records []*Entry
	// caller and callee stand for the two sides. One of them may be nil.
	caller, callee *Entry
}

func (c *claim) twoSided() bool { return c.caller != nil && c.callee != nil }

func (c *claim) toItself() bool { return c.callerDID == c.calleeDID }

func (c *claim) includes(e *Entry) bool {
	return e.Record.CallerDID == c.callerDID && e.Record.CalleeDID == c.calleeDID
}

// Sides returns the two records that stand for a call, either of which may be nil: the first anchored
// that count and name the same parties. If the request reached the callee more than once, its record
// is the one that best fits the caller's. A party's call to itself stands only if there is no other.
func Sides(entries []Entry) (caller, callee *Entry) { return sides(claimsOf(ordered(entries))) }

func sides(claims []*claim) (caller, callee *Entry) {
	between := slices.DeleteFunc(slices.Clone(claims), (*claim).toItself)
	if len(between) > 0 {
		claims = between
	}
	for _, c := range claims {
		if c.twoSided() {
			return c.caller, c.callee
		}
	}
	for _, c := range claims {
		caller, callee = cmp.Or(caller, c.caller), cmp.Or(callee, c.callee)
	}
	// Two records with no party in common are of two calls.
	if caller != nil && callee != nil && !shareParty(caller.Record, callee.Record) {
		return caller, nil
	}
	return caller, callee
}

func shareParty(a, b *Record) bool { return a.CallerDID == b.CallerDID || a.CalleeDID == b.CalleeDID }

// ordered puts the first anchored first. An install with a new key anchors the same lines again, which are dropped.
func ordered(entries []Entry) []*Entry {
	all := make([]*Entry, len(entries))
	for i := range entries {
		all[i] = &entries[i]
	}
	slices.SortFunc(all, func(a, b *Entry) int {
		if a.AnchoredBy.IsZero() != b.AnchoredBy.IsZero() {
			return b.AnchoredBy.Compare(a.AnchoredBy)
		}
		return cmp.Or(a.AnchoredBy.Compare(b.AnchoredBy), cmp.Compare(a.Line, b.Line), slices.Compare(a.Install[:], b.Install[:]))
	})
	var kept []*Entry
	for _, e := range all {
		i := slices.IndexFunc(kept, func(k *Entry) bool {
			return k.Party == e.Party && k.Line == e.Line && k.Record != nil && e.Record != nil && slices.Equal(k.Record.Bytes(), e.Record.Bytes())
		})
		if i < 0 {
			kept = append(kept, e)
		} else if !e.provedEarliest() && kept[i].provedEarliest() {
			// The other key may have anchored it sooner.
			kept[i] = new(*kept[i])
			kept[i].Earliest = false
		}
	}
	return kept
}

// claimsOf groups the records that count by the parties that they name, in the order of each group's first record.
func claimsOf(all []*Entry) (claims []*claim) {
	for _, e := range all {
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
	first := c.callee
	for _, e := range c.records {
		if e.Record.Role() == Callee && mayBeSentAgain(first, e) && fitsBetter(c.caller.Record, e.Record, c.callee.Record) {
			c.callee = e
		}
	}
}

// mayBeSentAgain reports whether an honest callee could have written both records, as it does if
// it is sent one callId twice. It numbers each arrival, and no two come at the very same instant.
// A time in whole seconds is too coarse to show that they did.
func mayBeSentAgain(a, b *Entry) bool {
	if a.Install == b.Install && a.Record.CalleeSequence == b.Record.CalleeSequence {
		return false
	}
	arrived := a.Record.RequestReceivedAt
	return !arrived.Equal(b.Record.RequestReceivedAt) || arrived.Nanosecond() == 0
}

// fitsBetter reports whether the callee's record a disagrees less with the caller's than b does.
func fitsBetter(caller, a, b *Record) bool {
	byContent := cmp.Compare(len(mismatches(caller, a)), len(mismatches(caller, b)))
	early := func(callee *Record) (worst int64) {
		for _, m := range messages(caller, callee) {
			worst = max(worst, int64(m.early()))
		}
		return worst
	}
	return cmp.Or(byContent, cmp.Compare(early(a), early(b))) < 0
}
