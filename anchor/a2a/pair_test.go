package a2a

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

var dispute = noon.Add(21 * 24 * time.Hour)

func entry(role Role, p testParty, edits ...func(*Record)) Entry {
	return Entry{Record: signed(role, p, edits...), Party: p.did, Install: anchor.IDOf(p.key), Line: 1, AnchoredBy: noon.Add(time.Minute), Earliest: true}
}

func (e Entry) with(edit func(*Entry)) Entry { edit(&e); return e }

func pairOne(chains []Chain, entries ...Entry) []Finding {
	return slices.Collect(Pair(slices.Values([][]Entry{entries}), chains, Rules{Before: dispute, Skew: time.Minute}))
}

// complete says that each party's one install was searched until long after the dispute.
func complete() (chains []Chain) {
	for _, p := range []testParty{alice, bob, carol} {
		chains = append(chains, Chain{Party: p.did, Install: anchor.IDOf(p.key), Records: 9, AsOf: dispute.Add(time.Hour)})
	}
	return chains
}

func reasonsOf(findings []Finding) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.Reason))
	}
	return strings.Join(all, " ")
}

// madeAt moves a record's call in time.
func madeAt(request time.Time) func(*Record) {
	return func(r *Record) {
		if r.Role() == Caller {
			r.RequestSentAt, r.ResponseReceivedAt = request, request.Add(3*time.Second)
		} else {
			r.RequestReceivedAt, r.ResponseSentAt = request.Add(time.Second), request.Add(2*time.Second)
		}
	}
}

func TestPair(t *testing.T) {
	a, b := entry(Caller, alice), entry(Callee, bob)
	callee := func(edit func(*Record)) []Entry { return []Entry{a, entry(Callee, bob, edit)} }
	tx := func(namespace, value string) func(*Record) {
		return func(r *Record) { r.Extensions = map[string]json.RawMessage{namespace: json.RawMessage(value)} }
	}
	timedOut := func(r *Record) {
		r.Status, r.ErrorCode, r.OutputHash, r.ResponseReceivedAt, r.ResponseSentAt = StatusTimeout, "canceled", "", time.Time{}, time.Time{}
	}
	second := func(e *Entry) { e.Line = 2 }
	late := func(e *Entry) { e.Line, e.AnchoredBy = 2, dispute.Add(time.Second) }
	otherInput := func(r *Record) { r.InputHash = hashOf("other") }
	copied := func(role Role, from, to testParty) Entry {
		return entry(role, map[Role]testParty{Caller: from, Callee: to}[role], func(r *Record) { r.CallerDID, r.CalleeDID = from.did, to.did }).with(func(e *Entry) { e.AnchoredBy = noon })
	}
	again := func(r *Record) { r.CalleeSequence = 2 }
	afterDispute := func(e *Entry) { e.AnchoredBy = dispute.Add(10 * time.Minute) }
	exactly := func(r *Record) { r.RequestReceivedAt = r.RequestReceivedAt.Add(time.Millisecond) }
	both := func(edit func(*Record), anchored func(*Entry)) []Entry {
		return []Entry{entry(Caller, alice, edit).with(anchored), entry(Callee, bob, edit).with(anchored)}
	}
	fromCarol := entry(Callee, bob, again, func(r *Record) { r.CallerDID = carol.did }).with(second)
	atCarol := entry(Callee, carol, otherInput, func(r *Record) { r.CalleeDID = carol.did }).with(func(e *Entry) { e.AnchoredBy = noon })
	resigned := func(entries ...Entry) []Entry {
		for _, e := range entries {
			e.Record.SignedAt = dispute.Add(time.Second)
		}
		return entries
	}
	asAnchored := func(*Entry) {}
	seen := map[Reason]bool{Withheld: true, Suppressed: true, OneSided: true} // these have tests of their own
	for name, c := range map[string]struct {
		entries []Entry
		want    string
	}{
		"agree":                {[]Entry{a, b}, "matched"},
		"another zone":         {callee(func(r *Record) { r.RequestReceivedAt = r.RequestReceivedAt.In(time.FixedZone("", -8*3600)) }), "matched"},
		"input":                {callee(otherInput), "input-mismatch"},
		"output":               {callee(func(r *Record) { r.OutputHash = hashOf("other") }), "output-mismatch"},
		"caller gave up":       {[]Entry{entry(Caller, alice, timedOut), b}, "status-mismatch"},
		"both gave up":         {[]Entry{entry(Caller, alice, timedOut), entry(Callee, bob, timedOut)}, "matched"},
		"another caller":       {callee(func(r *Record) { r.CallerDID = carol.did }), "party-mismatch unverified"},
		"another network":      {callee(func(r *Record) { r.CallerNetworkID = "m" }), "party-mismatch"},
		"two parents":          {[]Entry{entry(Caller, alice, func(r *Record) { r.ParentCallID = "p" }), entry(Callee, bob, func(r *Record) { r.ParentCallID = "q" })}, "party-mismatch"},
		"a stranger's claim":   {[]Entry{a, b, atCarol}, "unverified matched"},
		"a stranger to itself": {[]Entry{a, copied(Caller, carol, carol), copied(Callee, carol, carol)}, "unverified"},
		"strangers first":      {append(callee(otherInput), copied(Caller, carol, alice), copied(Callee, carol, alice)), "input-mismatch unverified"},
		"archived a second on": {[]Entry{a, b.with(func(e *Entry) { e.AnchoredBy = dispute })}, "untimed"},
		"versions":             {callee(func(r *Record) { r.CapabilityVersion, r.PactVersion = "2", "2" }), "capability-mismatch pact-mismatch"},
		"names":                {callee(func(r *Record) { r.Capability, r.PactReference = "x", hashOf("x") }), "capability-mismatch pact-mismatch"},
		"extension":            {[]Entry{entry(Caller, alice, tx("s", `"0x1"`)), entry(Callee, bob, tx("s", `"0x2"`))}, "extension-mismatch"},
		"extension spelling":   {[]Entry{entry(Caller, alice, tx("s", `{"a":1.0,"b":2}`)), entry(Callee, bob, tx("s", `{"b":2, "a":1}`))}, "matched"},
		"own namespaces":       {[]Entry{entry(Caller, alice, tx("s", `1`)), entry(Callee, bob, tx("t", `2`))}, "matched"},
		"caller alone":         {[]Entry{a}, "caller-only"},
		"callee alone":         {[]Entry{b}, "callee-only"},
		"in the wrong chain":   {[]Entry{a, b.with(func(e *Entry) { e.Party, e.Install, e.Line = a.Party, a.Install, 2 })}, "bad-signature caller-only"},
		"badly signed":         {[]Entry{a, b.with(func(e *Entry) { e.Fault = BadSignature })}, "bad-signature caller-only"},
		"key unknown":          {[]Entry{a, b.with(func(e *Entry) { e.Fault = Unverified })}, "unverified"},
		"malformed":            {[]Entry{{CallID: "c1", Party: bob.did, Fault: Malformed}}, "malformed"},
		"gap":                  {[]Entry{a, entry(Callee, bob, func(r *Record) { r.CalleeSequence = 4 }).with(func(e *Entry) { e.Missing = 2 })}, "sequence-gap matched"},
		"twice":                {[]Entry{a, b, b.with(second)}, "duplicate"},
		"twice, numbered anew": {[]Entry{a, entry(Callee, bob, exactly), entry(Callee, bob, exactly, again).with(second)}, "duplicate"},
		"under a new key":      {[]Entry{a, b, b.with(func(e *Entry) { e.Install, e.AnchoredBy = anchor.ID{9}, dispute })}, "matched"},
		"two stories":          {[]Entry{a, b, entry(Callee, bob, tx("s", "1")).with(second)}, "equivocation"},
		"a late second story":  {[]Entry{a, b, entry(Callee, bob, otherInput).with(late)}, "late equivocation"},
		"one number twice":     {[]Entry{a, b.with(func(e *Entry) { e.NumberAlsoIn = "c2" })}, "equivocation"},
		"own clock":            {callee(func(r *Record) { r.ResponseSentAt = noon }), "time-order"},
		"within the skew":      {callee(func(r *Record) { r.RequestReceivedAt = noon.Add(-time.Minute) }), "matched"},
		"request early":        {callee(func(r *Record) { r.RequestReceivedAt = noon.Add(-61 * time.Second) }), "time-order"},
		"response early":       {callee(func(r *Record) { r.ResponseSentAt = noon.Add(100 * time.Second) }), "time-order"},

		"dated after its anchor":   {both(madeAt(noon.Add(time.Hour)), asAnchored), "time-order time-order"},
		"a clock a little ahead":   {both(madeAt(noon.Add(100*time.Second)), asAnchored), "matched"},
		"made after the dispute":   {both(madeAt(dispute), afterDispute), "matched"},
		"under way at the dispute": {both(madeAt(dispute.Add(-time.Second)), afterDispute), "untimed untimed"},
		"a clock a little behind":  {both(madeAt(dispute.Add(-50*time.Second)), afterDispute), "untimed untimed"},
		"both anchored late":       {both(madeAt(noon), afterDispute), "late late"},
		"one side says after":      {[]Entry{entry(Caller, alice, timedOut), entry(Callee, bob, madeAt(dispute), timedOut).with(afterDispute)}, "untimed"},
		"timed out after it":       {resigned(both(timedOut, afterDispute)...), "untimed untimed"},
		"timed out before it":      {both(timedOut, afterDispute), "late late"},
		"the callee went on":       {append(resigned(entry(Callee, bob, timedOut).with(afterDispute)), entry(Caller, alice, timedOut)), "untimed"},
		"a second story, timeless": {append(resigned(entry(Caller, alice, timedOut).with(late)), a, b), "late equivocation"},
		"late by a pack's word":    {[]Entry{a, b.with(late).with(func(e *Entry) { e.Unconfirmed = true })}, "untimed"},

		"sent twice":                {[]Entry{a, b, entry(Callee, bob, again, madeAt(noon.Add(time.Second)), otherInput).with(second)}, "unverified"},
		"sent twice in one second":  {[]Entry{a, b, entry(Callee, bob, again).with(second)}, "unverified"},
		"the second one answered":   {append(callee(timedOut), entry(Callee, bob, again).with(second)), "unverified"},
		"one arrival, two stories":  {append(callee(exactly), entry(Callee, bob, exactly, again, otherInput).with(second)), "equivocation"},
		"too many arrivals to read": {[]Entry{a, entry(Callee, bob, otherInput).with(func(e *Entry) { e.MoreUnread = true })}, "unverified"},

		"a stranger calls the callee": {[]Entry{a, b, copied(Caller, carol, bob), fromCarol}, "unverified matched"},
		"a stranger names the callee": {[]Entry{a, b, copied(Caller, carol, bob)}, "unverified matched"},
		"strangers cover a lone side": {[]Entry{a, copied(Caller, carol, alice), copied(Callee, carol, alice).with(second)}, "unverified matched"},
		"a stranger's false record":   {[]Entry{a, b, copied(Caller, carol, bob).with(func(e *Entry) { e.Fault = BadSignature })}, "bad-signature matched"},
		"just in time":                {[]Entry{a, b.with(func(e *Entry) { e.AnchoredBy = dispute.Add(-time.Second) })}, "matched"},
		"late":                        {[]Entry{a, b.with(late)}, "late"},
		"perhaps late":                {[]Entry{a, b.with(late).with(func(e *Entry) { e.Earliest = false })}, "untimed"},
		"no time":                     {[]Entry{a, b.with(func(e *Entry) { e.AnchoredBy = time.Time{} })}, "untimed"},
	} {
		for range 6 {
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(c.entries), func(i, j int) { c.entries[i], c.entries[j] = c.entries[j], c.entries[i] })
			var got []string
			for _, f := range pairOne(complete(), c.entries...) {
				if got, seen[f.Reason] = append(got, string(f.Reason)), true; f.CallID != "c1" || f.Cause == "" {
					t.Errorf("%s: %+v", name, f)
				}
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("%s: %v, want %s", name, got, c.want)
				break
			}
			slices.Reverse(c.entries)
		}
	}
	for reason := range causes {
		if !seen[reason] {
			t.Errorf("no case gives %s", reason)
		}
	}
}

func TestSingletonSaysHowFarTheSearchWent(t *testing.T) {
	id := anchor.IDOf(bob.key)
	got := pairOne([]Chain{{Party: alice.did, Records: 3, AsOf: noon}, {Party: bob.did, Install: id, Records: 7, AsOf: dispute}}, entry(Caller, alice))
	if want := fmt.Sprintf("a valid record from the callee is not among the first 7 records of install %s, complete as of 2026-03-23T12:00:00Z", id); got[0].Detail != want {
		t.Errorf("got %q", got[0].Detail)
	}
}

func TestWhatIsNotImportedAccusesNobody(t *testing.T) {
	a, b := entry(Caller, alice), entry(Callee, bob)
	lateB := b.with(func(e *Entry) { e.AnchoredBy = dispute.Add(time.Hour) })
	differing := entry(Callee, bob, madeAt(noon.Add(-time.Hour)), func(r *Record) { r.OutputHash = hashOf("other") })
	prompt := a.with(func(e *Entry) { e.AnchoredBy = endOf(e.Record).Truncate(time.Second) })
	own, other := b.Install, anchor.ID{9}
	after := dispute.Add(time.Hour)
	for name, c := range map[string]struct {
		entries []Entry
		chains  []Chain
		want    string
	}{
		"not on the roster":         {[]Entry{a}, nil, "unverified"},
		"not imported":              {[]Entry{a}, []Chain{{Install: own}}, "unverified"},
		"imported before the call":  {[]Entry{a}, []Chain{{Install: own, AsOf: noon.Add(10 * time.Second)}}, "unverified"},
		"records were waiting":      {[]Entry{a}, []Chain{{Install: own, AsOf: after, SearchedUntil: noon}}, "unverified"},
		"more was anchored":         {[]Entry{a}, []Chain{{Install: own, AsOf: after, Logged: 1, NextAnchoredBy: after}}, "unverified"},
		"one of two is imported":    {[]Entry{a}, []Chain{{Install: own, AsOf: after}, {Install: other}}, "unverified"},
		"both are imported":         {[]Entry{a}, []Chain{{Install: own, AsOf: after}, {Install: other, AsOf: after}}, "caller-only"},
		"in the call's own second":  {[]Entry{prompt}, []Chain{{Install: own, AsOf: prompt.AnchoredBy}}, "unverified"},
		"a second later":            {[]Entry{prompt}, []Chain{{Install: own, AsOf: prompt.AnchoredBy.Add(time.Second)}}, "caller-only"},
		"in its anchor's second":    {[]Entry{a}, []Chain{{Install: own, AsOf: a.AnchoredBy}}, "caller-only"},
		"perhaps sent again":        {[]Entry{a, differing}, []Chain{{Install: own, AsOf: a.AnchoredBy.Add(-time.Second)}}, "unverified unverified"},
		"perhaps to another home":   {[]Entry{a, differing}, []Chain{{Install: own, AsOf: after}, {Install: other}}, "unverified unverified"},
		"not sent again":            {[]Entry{a, differing}, []Chain{{Install: own, AsOf: a.AnchoredBy}}, "output-mismatch time-order"},
		"an earlier id is missing":  {[]Entry{a, lateB}, []Chain{{Install: own, AsOf: after}, {Install: other}}, "untimed"},
		"an earlier id is outdated": {[]Entry{a, lateB}, []Chain{{Install: own, AsOf: after}, {Install: other, AsOf: noon}}, "untimed"},
		"an earlier id lacks it":    {[]Entry{a, lateB}, []Chain{{Install: own, AsOf: after}, {Install: other, AsOf: after}}, "late"},
	} {
		for i := range c.chains {
			c.chains[i].Party = bob.did
		}
		if got := reasonsOf(pairOne(c.chains, c.entries...)); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyTheCallerAnswersForACallIDThatItSentTwice(t *testing.T) {
	retry := func(role Role, p testParty) Entry {
		numbered := func(r *Record) { r.CallerSequence, r.CalleeSequence = 2*r.CallerSequence, 2*r.CalleeSequence }
		return entry(role, p, numbered, madeAt(noon.Add(5*time.Second))).with(func(e *Entry) { e.Line = 2 })
	}
	got := pairOne(complete(), entry(Caller, alice), entry(Callee, bob), retry(Caller, alice), retry(Callee, bob))
	if reasonsOf(got) != "equivocation unverified" || got[0].Party != alice.did {
		t.Errorf("got %v", got)
	}
}

func TestAReceiptFromTheDisputesSecondProvesNeither(t *testing.T) {
	a := entry(Caller, alice)
	got := slices.Collect(Pair(slices.Values([][]Entry{{a}}), nil, Rules{Before: a.AnchoredBy.Add(time.Second / 2)}))
	if !slices.ContainsFunc(got, func(f Finding) bool { return f.Reason == Untimed }) {
		t.Errorf("got %v", got)
	}
}

func TestWithheld(t *testing.T) {
	got := slices.Collect(Pair(slices.Values([][]Entry{}), []Chain{
		{Party: "overdue", Records: 3, Logged: 5, NextAnchoredBy: noon},
		{Party: "within the grace period", Records: 3, Logged: 5, NextAnchoredBy: dispute},
		{Party: "up to date", Records: 5, Logged: 5, NextAnchoredBy: noon},
		{Party: "no receipt", Records: 3, Logged: 5},
		{Party: "never imported", Logged: 5, NextAnchoredBy: noon},
	}, Rules{Due: dispute}))
	if reasonsOf(got) != "withheld untimed unverified" || got[0].Party != "overdue" || got[1].Party != "no receipt" {
		t.Errorf("got %v", got)
	}
}
