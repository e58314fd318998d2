package a2a

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// tableEvidence answers from its fields.
type tableEvidence struct {
	noEvidence
	notedAt time.Time
	// payload is the callee's output, if the store has that.
	payload string
	unread  []*Record
	// with is the counterparty for which bob's install is enrolled.
	with string
}

func (tableEvidence) OnRoster(_ string, install anchor.ID) bool {
	return install == anchor.IDOf(bob.key)
}

func (ev tableEvidence) EnrolledWith(string, anchor.ID) string { return ev.with }

func (ev tableEvidence) LastOpenNote(*Record, Role) (time.Time, bool) {
	return ev.notedAt, !ev.notedAt.IsZero()
}

func (ev tableEvidence) Records(*Record, Role) iter.Seq[*Record] { return slices.Values(ev.unread) }

func (ev tableEvidence) StartsWith(_ *Record, size int64, hash string) (yes, known bool) {
	return size <= int64(len(ev.payload)) && hashOf(ev.payload[:size]) == hash, ev.payload != ""
}

var cancelA = callwire.Request{Method: "POST", Path: "/tasks/a:cancel"}

// seeing gives a record details.
func seeing(edits ...func(*Record, *callwire.Details)) func(*Record) {
	return func(r *Record) {
		details := callwire.Details{Request: cancelA}
		for _, edit := range edits {
			edit(r, &details)
		}
		r.Extensions = map[string]json.RawMessage{"anchorlog." + string(r.Role()): must(json.Marshal(details))}
	}
}

// holding gives a record the other side's proof, which is signed with a party's key.
func holding(signer testParty, edits ...func(*callwire.Claims)) func(*Record, *callwire.Details) {
	return func(r *Record, details *callwire.Details) {
		claims := callwire.Claims{CallID: "c1", CallerDID: alice.did, CalleeDID: bob.did, Request: cancelA, InputHash: hashOf("in"), Time: noon}
		for _, edit := range edits {
			edit(&claims)
		}
		kind, keyID := callwire.Sent, claims.CallerDID
		if r.Role() == Caller {
			kind, keyID = callwire.Taken, claims.CalleeDID
		}
		details.Proof = must(callwire.Sign(kind, claims, signer.key, keyID))
	}
}

func withOutcome(c *callwire.Claims) { c.Status, c.OutputHash = "success", hashOf("out") }

func unanswered(r *Record, _ *callwire.Details) {
	r.Status, r.ErrorCode, r.OutputHash = StatusTimeout, "canceled", ""
	r.ResponseReceivedAt, r.ResponseSentAt = time.Time{}, time.Time{}
}

func afterACrash(r *Record, details *callwire.Details) {
	unanswered(r, details)
	details.Recovered = true
}

// verdictOf writes findings as "reason" or "reason:party".
func verdictOf(evidence Evidence, chains []Chain, rules Rules, entries ...Entry) string {
	names := map[string]string{alice.did: ":alice", bob.did: ":bob", carol.did: ":carol"}
	var all []string
	for f := range PairWith(evidence, slices.Values([][]Entry{entries}), chains, rules) {
		all = append(all, string(f.Reason)+names[f.Party])
	}
	return strings.Join(all, " ")
}

func TestProofsBindTheirSigners(t *testing.T) {
	a := entry(Caller, alice, seeing(holding(bob, withOutcome)))
	b := entry(Callee, bob, seeing(holding(alice)))
	caller := func(edits ...func(*Record, *callwire.Details)) Entry { return entry(Caller, alice, seeing(edits...)) }
	callee := func(edits ...func(*Record, *callwire.Details)) Entry { return entry(Callee, bob, seeing(edits...)) }
	otherInput := func(r *Record, _ *callwire.Details) { r.InputHash = hashOf("other") }
	otherPath := func(_ *Record, d *callwire.Details) { d.Path = "/tasks/b:cancel" }
	oneSided := func(_ *Record, d *callwire.Details) { d.OneSided = true }
	for name, c := range map[string]struct {
		entries []Entry
		want    string
	}{
		"both record":             {[]Entry{a, b}, "matched"},
		"the callee does not":     {[]Entry{a}, "suppressed:bob"},
		"the caller does not":     {[]Entry{b}, "suppressed:alice"},
		"no proof":                {[]Entry{caller()}, "caller-only"},
		"a forged proof":          {[]Entry{caller(holding(alice))}, "caller-only"},
		"a forged contradiction":  {[]Entry{caller(holding(alice, func(c *callwire.Claims) { c.InputHash = hashOf("x") })), b}, "matched"},
		"another call's proof":    {[]Entry{caller(holding(bob, func(c *callwire.Claims) { c.CallID = "c2" }))}, "caller-only"},
		"another caller's proof":  {[]Entry{caller(holding(bob, func(c *callwire.Claims) { c.CallerDID = carol.did }))}, "caller-only"},
		"another callee's proof":  {[]Entry{caller(holding(carol, func(c *callwire.Claims) { c.CalleeDID = carol.did }))}, "caller-only"},
		"no proof at all":         {[]Entry{caller(func(_ *Record, d *callwire.Details) { d.Proof = "a.b.c" })}, "caller-only"},
		"the callee's other body": {[]Entry{a, callee(otherInput)}, "equivocation:bob input-mismatch"},
		"the callee's other path": {[]Entry{a, callee(otherPath)}, "equivocation:bob input-mismatch"},
		"the caller's other body": {[]Entry{caller(otherInput), b}, "equivocation:alice input-mismatch"},
		"another outcome":         {[]Entry{a, callee(unanswered)}, "equivocation:bob status-mismatch"},
		"an outcome not signed":   {[]Entry{caller(holding(bob)), callee(unanswered)}, "status-mismatch"},
		"paths without proofs":    {[]Entry{caller(), callee(otherPath)}, "input-mismatch"},
		"a decoy without details": {[]Entry{a, entry(Callee, bob, func(r *Record) { r.OutputHash = hashOf("x") })}, "equivocation:bob output-mismatch"},
		"a decoy of an unknown key": {
			[]Entry{a, callee(otherInput).with(func(e *Entry) { e.Fault = Unverified })}, "suppressed:bob unverified:bob"},
		"a true record of an unknown key": {[]Entry{a, b.with(func(e *Entry) { e.Fault = Unverified })}, "unverified:bob"},
		"a decoy from nobody": {
			[]Entry{a, callee(oneSided, func(r *Record, _ *callwire.Details) { r.CallerDID = callwire.Anonymous }).with(func(e *Entry) { e.AnchoredBy = dispute })},
			"equivocation:bob unverified unverified:bob"},
		"sent twice, once with a proof": {
			[]Entry{a, callee(otherInput), entry(Callee, bob, seeing(), func(r *Record) { r.CalleeSequence = 2 }).with(func(e *Entry) { e.Line = 2 })},
			"unverified:bob"},

		"recovered, with the outcome signed": {[]Entry{a, callee(afterACrash)}, "matched"},
		"recovered, with none signed":        {[]Entry{caller(holding(bob)), callee(afterACrash)}, "unverified"},
		"recovered, with a forged one":       {[]Entry{caller(holding(alice, withOutcome)), callee(afterACrash)}, "unverified"},
		"the caller recovered":               {[]Entry{caller(afterACrash), b}, "unverified"},
		"recovered before it was sent":       {[]Entry{caller(afterACrash)}, "unverified"},
		"recovered, and denied":              {[]Entry{callee(afterACrash, holding(alice))}, "suppressed:alice"},
		"a recovered decoy":                  {[]Entry{a, callee(afterACrash, otherInput)}, "equivocation:bob input-mismatch"},
		"recovered before its amendment":     {[]Entry{a, callee(afterACrash, func(r *Record, _ *callwire.Details) { r.Capability = "any" })}, "unverified"},

		"no response, and no record":     {[]Entry{caller(unanswered)}, "one-sided"},
		"no response, without details":   {[]Entry{entry(Caller, alice, func(r *Record) { unanswered(r, nil) })}, "caller-only"},
		"no response, but a refusal":     {[]Entry{caller(unanswered, func(r *Record, _ *callwire.Details) { r.Status = StatusRejected })}, "caller-only"},
		"no response, but a proof":       {[]Entry{caller(unanswered, holding(bob, withOutcome)), b}, "status-mismatch"},
		"no response from the callee":    {[]Entry{callee(unanswered)}, "callee-only"},
		"no response, and the work done": {[]Entry{caller(unanswered), b}, "unverified"},

		"one-sided, with a stranger": {[]Entry{caller(oneSided, func(r *Record, _ *callwire.Details) { r.CalleeDID = "did:web:x.example" })}, "one-sided"},
		"one-sided, from nobody":     {[]Entry{callee(oneSided, func(r *Record, _ *callwire.Details) { r.CallerDID = callwire.Anonymous })}, "one-sided"},
		"one-sided, with a party":    {[]Entry{caller(oneSided)}, "caller-only"},
		"one-sided, and recorded":    {[]Entry{caller(oneSided), entry(Callee, bob)}, "matched"},
	} {
		if got := verdictOf(tableEvidence{}, complete(), Rules{}, c.entries...); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
	if got := reasonsOf(pairOne(complete(), a)); got != "unverified" {
		t.Errorf("without a store's evidence: %s", got)
	}
}

func TestEveryDoubtKeepsAPartyFromBeingAccused(t *testing.T) {
	a := entry(Caller, alice, seeing(holding(bob, withOutcome)))
	waiting := entry(Caller, alice, seeing(unanswered, holding(bob, func(c *callwire.Claims) { c.Time = a.AnchoredBy })))
	bogus := entry(Caller, alice, seeing(holding(bob, func(c *callwire.Claims) { c.Install = anchor.ID{7} })))
	postdated := entry(Caller, alice, seeing(unanswered, holding(bob, func(c *callwire.Claims) { c.Time = dispute })))
	hoarded := entry(Caller, alice, seeing(holding(bob, func(c *callwire.Claims) { c.Time = noon.AddDate(-1, 0, 0) })))
	decoy := entry(Callee, bob, seeing(func(r *Record, _ *callwire.Details) { r.InputHash = hashOf("other") }))
	flood := decoy.with(func(e *Entry) { e.MoreUnread = true })
	after := func(d time.Duration) time.Time { return a.AnchoredBy.Add(d) }
	asOf := func(d time.Duration) Chain { return Chain{AsOf: after(d)} }
	due, none := after(time.Hour), new(time.Duration(0))
	oldGap := &Gaps{Runs: []Gap{{First: 1, Last: 2, By: noon.AddDate(0, -6, 0)}}}
	const accused, doubt = "suppressed:bob", "unverified"
	for name, c := range map[string]struct {
		entries  []Entry
		chains   []Chain
		grace    *time.Duration
		evidence tableEvidence
		want     string
	}{
		"at the end of the grace period": {chains: []Chain{asOf(time.Hour)}, want: accused},
		"a second before":                {chains: []Chain{asOf(time.Hour - time.Second)}, want: doubt},
		"no grace":                       {chains: []Chain{asOf(time.Second)}, grace: none, want: accused},
		"no grace, the same second":      {chains: []Chain{asOf(0)}, grace: none, want: doubt},
		"no grace, still under way":      {entries: []Entry{waiting}, chains: []Chain{asOf(59 * time.Second)}, grace: none, want: doubt},
		"no grace, and no note came":     {entries: []Entry{waiting}, chains: []Chain{asOf(time.Minute)}, grace: none, want: accused},
		"a postdated proof":              {entries: []Entry{postdated}, chains: []Chain{asOf(time.Hour)}, want: accused},
		"not on the roster":              {want: doubt},
		"an install is not imported":     {chains: []Chain{{AsOf: due}, {}}, want: doubt},
		"records were waiting":           {chains: []Chain{{AsOf: due, SearchedUntil: after(time.Minute)}}, want: doubt},
		"records are lost":               {chains: []Chain{{AsOf: due, Lost: true}}, want: doubt},
		"an old roster":                  {chains: []Chain{{AsOf: due, RosterAsOf: after(time.Minute)}}, want: doubt},
		"a gap":                          {chains: []Chain{{AsOf: due, Gaps: &Gaps{Runs: []Gap{{First: 1, Last: 2, By: due}}}}}, want: doubt},
		"an old gap":                     {chains: []Chain{{AsOf: due, Gaps: oldGap}}, want: accused},
		"a proof as old as the gap":      {entries: []Entry{hoarded}, chains: []Chain{{AsOf: due, Gaps: oldGap}}, want: doubt},
		"notes were skipped":             {chains: []Chain{{AsOf: due, NotesUnread: true}}, want: doubt},
		"no receipt": {
			entries: []Entry{a.with(func(e *Entry) { e.AnchoredBy = time.Time{} })}, chains: []Chain{{AsOf: due}}, want: doubt},

		"an open note":         {chains: []Chain{asOf(2*time.Hour - time.Second)}, evidence: tableEvidence{notedAt: due}, want: doubt},
		"an open note run out": {chains: []Chain{asOf(2 * time.Hour)}, evidence: tableEvidence{notedAt: due}, want: accused},
		"between two notes":    {chains: []Chain{asOf(75 * time.Minute)}, grace: none, evidence: tableEvidence{notedAt: due}, want: doubt},
		"a note and no proof": {
			entries: []Entry{entry(Caller, alice)}, chains: []Chain{{AsOf: due}}, evidence: tableEvidence{notedAt: due}, want: doubt},

		"an install that a text roster lacks": {entries: []Entry{bogus}, chains: []Chain{{AsOf: due}}, want: doubt},
		"an install that a fleet lacks":       {entries: []Entry{bogus}, chains: []Chain{{AsOf: due, RosterAsOf: due}}, want: accused},
		"a chain for another":                 {chains: []Chain{{AsOf: due, With: alice.did}, {With: carol.did}}, want: accused},
		"a chain for this one":                {chains: []Chain{{AsOf: due}, {With: alice.did}}, want: doubt},
		"no chain for this one":               {chains: []Chain{{With: carol.did, RosterAsOf: due}}, want: accused},
		"the proof names a chain for another": {
			chains: []Chain{{AsOf: due, With: alice.did}, {With: carol.did}}, evidence: tableEvidence{with: carol.did}, want: doubt},
		"which lacks it too": {
			chains: []Chain{{AsOf: due, With: carol.did}, {With: "did:web:x.example"}}, evidence: tableEvidence{with: carol.did}, want: accused},
		"none yet for this one": {chains: []Chain{{With: carol.did, RosterAsOf: noon}}, want: doubt},

		"a second arrival may come": {entries: []Entry{a, decoy}, chains: []Chain{asOf(time.Minute)}, want: "input-mismatch unverified"},
		"a flood of decoys":         {entries: []Entry{a, flood}, chains: []Chain{{AsOf: due}}, want: "equivocation:bob unverified"},
		"a flood of arrivals": {
			entries: []Entry{a, flood}, chains: []Chain{{AsOf: due}}, evidence: tableEvidence{unread: []*Record{signed(Callee, bob)}}, want: doubt},
	} {
		for i := range c.chains {
			c.chains[i].Party, c.chains[i].Install = bob.did, anchor.ID{byte(i + 1)}
		}
		if c.entries == nil {
			c.entries = []Entry{a}
		}
		if got := verdictOf(c.evidence, c.chains, Rules{Grace: c.grace}, c.entries...); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

// A party sees all the chains that another keeps for third parties as one, without an install.
func TestAPartyAwaitsTheChainThatAProofNames(t *testing.T) {
	a := entry(Caller, alice, seeing(holding(bob, withOutcome)))
	chains := []Chain{{Party: bob.did, With: alice.did, AsOf: a.AnchoredBy.Add(time.Hour)}, {Party: bob.did, With: "did:web:x.example"}}
	for with, want := range map[string]string{alice.did: "suppressed:bob", carol.did: "unverified"} {
		if got := verdictOf(tableEvidence{with: with}, chains, Rules{}, a); got != want {
			t.Errorf("enrolled with %s: %s, want %s", with, got, want)
		}
	}
}

func TestEndings(t *testing.T) {
	const paid, final, whole = "data: paid\n\n", "data: paid\n\ndata: done\n\n", "data: paid\n\ndata: done\n\n: bye\n\n"
	// end describes one side. A released recorder has only the status and the output.
	type end struct {
		status, plain  Status
		output, final  string
		cut, isRelease bool
		// code is the errorCode, unless that is a transport error's. http is the HTTP status, unless that is 200.
		code string
		http int
		// proof is the other side's, if this one holds it.
		proof func(*Record, *callwire.Details)
	}
	side := func(role Role, p testParty, e end) Entry {
		return entry(role, p, func(r *Record) {
			if e.output == "" && e.status != StatusSuccess {
				unanswered(r, nil)
			} else {
				r.OutputHash = hashOf(e.output)
			}
			r.Status, r.ErrorCode = e.status, cmp.Or(e.code, endOfFailure(role, nil).code)
			if e.status == StatusSuccess {
				r.ErrorCode = ""
			}
			if e.isRelease {
				return
			}
			seeing(func(r *Record, d *callwire.Details) {
				d.Cut, d.PlainStatus, d.OutputSize = e.cut, string(e.plain), int64(len(e.output))
				if e.cut || e.output != "" {
					d.HTTPStatus = cmp.Or(e.http, 200)
				}
				if e.proof != nil {
					e.proof(r, d)
				}
				if e.final != "" {
					d.ThroughFinal = hashOf(e.final)
				}
			})(r)
		})
	}
	all := end{status: StatusSuccess, output: whole, final: final}
	stopped := end{status: StatusSuccess, plain: StatusTimeout, output: final, final: final, cut: true}
	broke := end{status: StatusError, output: paid, cut: true}
	plain := end{status: StatusSuccess, output: paid}
	failed := end{status: StatusError, code: "other", plain: StatusSuccess, output: whole, final: final}
	released := end{status: StatusSuccess, output: whole, isRelease: true}
	releasedLeft := end{status: StatusTimeout, isRelease: true}
	for name, c := range map[string]struct {
		caller, callee end
		// want has the findings without the callee's payload, and with it.
		want string
	}{
		"stopped after the final event":   {stopped, all, "matched/matched"},
		"the stream broke for the caller": {broke, all, "unverified/matched"},
		"the stream broke for both":       {broke, end{status: StatusTimeout, output: paid, cut: true}, "matched/matched"},
		"nothing came":                    {end{status: StatusError, cut: true}, all, "unverified/unverified"},
		"no response came":                {end{status: StatusTimeout}, all, "unverified/unverified"},
		"another start":                   {end{status: StatusError, output: "data: no\n\n", cut: true}, all, "unverified/output-mismatch"},
		"more than was sent":              {end{status: StatusError, output: whole + "x", cut: true}, all, "unverified/output-mismatch"},
		"a start of nothing":              {broke, end{status: StatusError}, "output-mismatch status-mismatch/output-mismatch status-mismatch"},
		"the same final, another status":  {stopped, failed, "status-mismatch/status-mismatch"},
		"a borrowed final":                {stopped, end{status: StatusSuccess, output: "other", final: final}, "matched/output-mismatch"},
		"whole, and different":            {all, end{status: StatusSuccess, output: final, final: final}, "output-mismatch/output-mismatch"},
		"a final that was none":           {end{status: StatusSuccess, output: paid, final: paid, cut: true}, failed, "unverified unverified/unverified"},

		"neither saw a response":         {end{status: StatusError}, end{status: StatusTimeout}, "matched/matched"},
		"the callee missed the end":      {plain, end{status: StatusTimeout, output: paid, cut: true}, "matched/matched"},
		"events added to a whole stream": {plain, end{status: StatusError, output: whole, cut: true}, "output-mismatch/output-mismatch"},
		"events added after the final":   {all, end{status: StatusSuccess, output: whole + paid, final: final, cut: true}, "output-mismatch/output-mismatch"},
		"a callee's cut refusal":         {plain, end{status: StatusRejected, output: paid, cut: true}, "status-mismatch/status-mismatch"},
		"a callee's cut failure":         {plain, end{status: StatusError, code: "forbidden", output: paid, cut: true}, "status-mismatch/status-mismatch"},
		"a caller's cut refusal":         {end{status: StatusRejected, cut: true}, all, "status-mismatch/status-mismatch"},
		"another HTTP status":            {end{status: StatusError, output: paid, cut: true, http: 403}, all, "status-mismatch unverified/status-mismatch"},
		"an empty success":               {end{status: StatusSuccess, final: final, cut: true}, all, "output-mismatch/output-mismatch"},
		"a success without a final":      {end{status: StatusSuccess, output: paid, cut: true}, all, "output-mismatch/output-mismatch"},
		"a caller denies the final":      {end{status: StatusError, output: whole, cut: true}, all, "status-mismatch/status-mismatch"},
		"a callee denies the final":      {all, end{status: StatusError, output: whole, cut: true}, "status-mismatch/status-mismatch"},
		"a caller borrows the final":     {end{status: StatusSuccess, output: "other", final: final, cut: true}, all, "unverified/output-mismatch"},
		"broke, and was told the outcome": {
			end{status: StatusError, output: "o", cut: true, proof: holding(bob, withOutcome)}, end{status: StatusSuccess, output: "out"},
			"unverified unverified/unverified"},

		"a callee poses as released": {
			end{status: StatusError, plain: StatusSuccess, output: whole, proof: holding(bob)}, released, "status-mismatch/status-mismatch"},
		"a caller poses as released": {
			released, end{status: StatusError, plain: StatusSuccess, output: whole, proof: holding(alice)}, "status-mismatch/status-mismatch"},
		"a cut refusal, released callee": {end{status: StatusRejected, cut: true}, released, "unverified/unverified"},
		"a cut success, released callee": {stopped, releasedLeft, "unverified/unverified"},
		"a success that was no failure": {
			end{status: StatusSuccess, plain: StatusError, output: whole}, end{status: StatusError, output: whole, isRelease: true},
			"status-mismatch/status-mismatch"},
		"a failed task, released caller": {released, failed, "matched/matched"},
		"a failed task, released callee": {failed, released, "matched/matched"},
		"a true status without details":  {failed, end{status: StatusError, output: whole, isRelease: true}, "matched/matched"},
		"stopped, released callee":       {stopped, released, "unverified/matched"},
		"stopped, released caller":       {releasedLeft, all, "unverified/unverified"},
		"both left, released caller":     {releasedLeft, end{status: StatusTimeout, output: paid, cut: true}, "matched/matched"},
		"broke, released caller":         {releasedLeft, broke, "unverified/unverified"},
		"another output, released":       {released, end{status: StatusSuccess, output: final}, "output-mismatch/output-mismatch"},
	} {
		entries := []Entry{side(Caller, alice, c.caller), side(Callee, bob, c.callee)}
		got := fmt.Sprint(verdictOf(tableEvidence{}, complete(), Rules{}, entries...), "/",
			verdictOf(tableEvidence{payload: c.callee.output}, complete(), Rules{}, entries...))
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAMatchSaysWhatIsOneSidesWord(t *testing.T) {
	failedTask := func(r *Record, d *callwire.Details) {
		r.Status, r.ErrorCode, d.PlainStatus = StatusError, "other", "success"
	}
	broke := func(r *Record, d *callwire.Details) { r.Status, r.ErrorCode, d.Cut = StatusTimeout, "canceled", true }
	elsewhere := func(_ *Record, d *callwire.Details) { d.ServedPath = "/pay" }
	for want, callee := range map[string]func(*Record){
		"only the caller says success, and only the callee says timeout":               seeing(broke),
		`signed the path "/tasks/a:cancel", but the callee says that it served "/pay"`: seeing(elsewhere),
		"only the callee says error, which is allowed because":                         seeing(failedTask),
		"": seeing(),
	} {
		caller := entry(Caller, alice, seeing())
		if strings.Contains(want, "allowed") {
			caller = entry(Caller, alice)
		}
		found := pairOne(complete(), caller, entry(Callee, bob, callee))
		if len(found) != 1 || found[0].Reason != Matched || found[0].MatchedInPart() != (want != "") || !strings.Contains(found[0].Detail, want) {
			t.Errorf("%+v, want %q", found, want)
		}
	}
}

// idAt returns a UUID of version 7.
func idAt(t time.Time) string {
	millis := fmt.Sprintf("%012x", t.UnixMilli())
	return millis[:8] + "-" + millis[8:] + "-7000-8000-000000000000"
}

func TestABackdatedProofExcusesNothing(t *testing.T) {
	lastYear := noon.AddDate(-1, 0, 0)
	for name, c := range map[string]struct {
		made, signed time.Time
		want         string
	}{
		"backdated":                 {noon, lastYear, "suppressed:bob"},
		"kept for a year":           {lastYear, lastYear, "unverified"},
		"an id as new as is signed": {noon, noon.Add(-proofWindow), "unverified"},
	} {
		proof := holding(bob, func(claims *callwire.Claims) { claims.CallID, claims.Time = idAt(c.made), c.signed })
		holder := entry(Caller, alice, func(r *Record) { r.CallID = idAt(c.made) }, seeing(proof))
		gaps := &Gaps{Runs: []Gap{{First: 1, Last: 2, By: noon.Add(-4 * time.Minute)}}}
		chains := []Chain{{Party: bob.did, Install: anchor.ID{1}, AsOf: holder.AnchoredBy.Add(time.Hour), Gaps: gaps}}
		if got := verdictOf(tableEvidence{}, chains, Rules{}, holder); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}

	// So a caller must not get such a proof from an honest callee, by choosing an id from the future.
	rec := &Recorder{home: t.TempDir(), key: bob.key, opts: RecorderOptions{KeyID: bob.did}}
	for ahead, signs := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		x := &exchange{recorder: rec, role: Callee, record: Record{CallID: idAt(time.Now().Add(ahead)), CalleeDID: bob.did}}
		if _, err := x.sign(); (err == nil) != signs {
			t.Errorf("an id that is %v ahead: %v", ahead, err)
		}
	}
}

func TestSecondhandChainsGetTheGracePeriodWithoutAProofToo(t *testing.T) {
	a := entry(Caller, alice)
	differing := entry(Callee, bob, func(r *Record) { r.InputHash = hashOf("other") })
	for want, entries := range map[string][]Entry{"caller-only": {a}, "input-mismatch": {a, differing}} {
		judged := func(after time.Duration, secondhand bool) string {
			chains := []Chain{{Party: bob.did, Install: anchor.IDOf(bob.key), AsOf: a.AnchoredBy.Add(after)}}
			return verdictOf(tableEvidence{}, chains, Rules{Secondhand: secondhand}, entries...)
		}
		got := []string{judged(time.Minute, false), judged(time.Hour-time.Second, true), judged(time.Hour, true)}
		if !slices.Equal(got, []string{want, "unverified", want}) {
			t.Errorf("%s: %q", want, got)
		}
	}
}
