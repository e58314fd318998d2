package store

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// This file extends the histories of model_test.go with calls that have proofs.

// honestLives each record a call as honest recorders may. Some return a last step, which comes after an import.
var honestLives = []func(c madeCall, now time.Time) (later func()){
	// Both sides record it.
	func(c madeCall, now time.Time) func() {
		provedCall(c.id, c.from, c.to, now)
		return nil
	},
	// The caller gives up on a stream, and the callee goes on with it.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(cutTo("out"), proofBy(c.to))))
		c.to.noteOpen(a2a.Callee, c.id, c.from, c.to)
		return func() { c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now), detailed(proofBy(c.from)))) }
	},
	// The callee has finished, and the caller is still reading.
	func(c madeCall, now time.Time) func() {
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now), detailed(proofBy(c.from))))
		c.from.noteOpen(a2a.Caller, c.id, c.from, c.to)
		return func() { c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(proofBy(c.to)))) }
	},
	// The callee crashes in a long stream, and records the call when it is back.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(cutTo("out"), proofBy(c.to))))
		c.to.noteOpen(a2a.Callee, c.id, c.from, c.to)
		return func() { c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now), detailed(proofBy(c.from), recovered))) }
	},
	// The callee crashes just after it has answered.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(proofBy(c.to))))
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now), detailed(proofBy(c.from), recovered)))
		return nil
	},
	// The caller crashes before it has sent anything.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(recovered)))
		return nil
	},
	// The callee cannot be reached.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(unanswered)))
		return nil
	},
	// The response is lost.
	func(c madeCall, now time.Time) func() {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(unanswered)))
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now), detailed(proofBy(c.from))))
		return nil
	},
	// The callee runs a release without proofs, which takes a failed task for a success.
	func(c madeCall, now time.Time) func() {
		failed := func(r *a2a.Record, details *callwire.Details) {
			r.Status, r.ErrorCode, details.PlainStatus, details.OneSided = a2a.StatusError, "other", "success", true
		}
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, at(now), detailed(failed)))
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, at(now)))
		return nil
	},
	// A stranger without a DID calls.
	func(c madeCall, now time.Time) func() {
		c.to.add(c.to.sign(a2a.Callee, c.id, &party{did: callwire.Anonymous}, at(now), detailed()))
		return nil
	},
}

func unanswered(r *a2a.Record, _ *callwire.Details) {
	r.Status, r.ErrorCode, r.OutputHash = a2a.StatusError, "unreachable", ""
	r.ResponseReceivedAt = time.Time{}
}

// tradeWithProofs lives each of those lives once, and returns their last steps.
func (h *history) tradeWithProofs() (later []func()) {
	for _, life := range h.random.Perm(len(honestLives)) {
		c := madeCall{id: fmt.Sprint("call-", len(h.calls))}
		c.from, c.to = h.twoParties()
		h.calls = append(h.calls, c)
		if last := honestLives[life](c, time.Now()); last != nil {
			later = append(later, last)
		}
		if h.oneIn(8) {
			h.changeKey(c.to)
		}
	}
	return later
}

// Even with no grace period at all, and whichever chains have been imported.
func TestNoHonestPartyIsSuppressed(t *testing.T) {
	t.Parallel()
	eachAtOnce(t, []string{"seed 0", "seed 1", "seed 2"}, func(t *testing.T, seed int) {
		h := newHistory(t, uint64(200+seed), false)
		h.grace = noGrace.Grace
		later := h.tradeWithProofs()
		inParallel(h.everybody(), (*party).anchor)
		awaitLaterSecond(t, h.everybody()...)
		h.importSome(func() bool { return h.oneIn(2) })
		h.importSome(always)
		for _, last := range later {
			last()
		}
		h.importSome(func() bool { return h.oneIn(2) })
		inParallel(h.everybody(), (*party).anchor)
		awaitLaterSecond(t, h.everybody()...)
		h.importSome(always)
		// What is left in doubt is the stream without its payload, the lost response, and the two crashes without a signed outcome.
		found := h.check()
		expect(t, "in the end", fmt.Sprint(found.Counts, found.OneSided), "map[matched:4 unverified:4] 2")
	})
}

// denials are what a party may put in its chain in place of a call that it signed for. record makes a record of its side.
var denials = map[string]func(h *history, cheat *party, record func(other *party, edits ...detailEdit)){
	"nothing":                  func(*history, *party, func(*party, ...detailEdit)) {},
	"nothing, under a new key": func(h *history, cheat *party, _ func(*party, ...detailEdit)) { h.changeKey(cheat) },
	"another input":            func(_ *history, _ *party, record func(*party, ...detailEdit)) { record(nil, anotherInput) },
	"another path": func(_ *history, _ *party, record func(*party, ...detailEdit)) {
		record(nil, func(_ *a2a.Record, details *callwire.Details) { details.Path = "/elsewhere" })
	},
	"a recovered record of another input": func(_ *history, _ *party, record func(*party, ...detailEdit)) {
		record(nil, recovered, anotherInput)
	},
	"a call with an accomplice": func(h *history, _ *party, record func(*party, ...detailEdit)) { record(h.stranger) },
	"a call with nobody": func(_ *history, _ *party, record func(*party, ...detailEdit)) {
		record(&party{did: callwire.Anonymous}, func(_ *a2a.Record, details *callwire.Details) { details.OneSided = true })
	},
	"more decoys than are read": func(_ *history, _ *party, record func(*party, ...detailEdit)) {
		for range maxPerInstall + 2 {
			record(nil, anotherInput)
		}
	},
}

func anotherInput(r *a2a.Record, _ *callwire.Details) { r.InputHash = hashOf("another input") }

func TestNotRecordingNeverWins(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 300, false)
	h.grace = noGrace.Grace
	h.tradeWithProofs()
	cheat, victim := h.parties[0], h.parties[1]
	var denied []string
	for name, deny := range denials {
		for _, roles := range [][2]a2a.Role{{a2a.Callee, a2a.Caller}, {a2a.Caller, a2a.Callee}} {
			id := fmt.Sprintf("the %s records %s", roles[0], name)
			denied = append(denied, id)
			victim.add(victim.sign(roles[1], id, cheat, at(time.Now()), detailed(proofBy(cheat))))
			deny(h, cheat, func(other *party, edits ...detailEdit) {
				cheat.add(cheat.sign(roles[0], id, cmp.Or(other, victim), at(time.Now()), detailed(edits...)))
			})
		}
	}
	victim.add(victim.sign(a2a.Caller, "another outcome", cheat, at(time.Now()), detailed(proofBy(cheat))))
	cheat.add(cheat.sign(a2a.Callee, "another outcome", victim, at(time.Now()), otherOutput, detailed()))
	denied = append(denied, "another outcome")
	// Nor does it help to make up the other side's proof.
	impostor := *victim
	impostor.key = cheat.key
	cheat.add(cheat.sign(a2a.Caller, "framed", victim, at(time.Now()), detailed(proofBy(&impostor))))

	inParallel(h.everybody(), (*party).anchor)
	awaitLaterSecond(t, h.everybody()...)
	h.gather(always)
	for name, view := range map[string]*Store{"an auditor": h.store, "the victim": h.store.forParty(victim.did)} {
		findings := must(view.Check(ctx, CheckOptions{Rules: noGrace, Limit: MaxLimit})).Findings
		for _, id := range denied {
			caught := slices.ContainsFunc(findings, func(f a2a.Finding) bool {
				return f.CallID == id && f.Party == cheat.did && (f.Reason == a2a.Suppressed || f.Reason == a2a.Equivocation)
			})
			if !caught {
				t.Errorf("%s, to %s: %+v", id, name, must(view.Show(ctx, id, noGrace)).Findings)
			}
		}
		for _, f := range findings {
			if f.Reason.Wrong() && f.Party != "" && f.Party != cheat.did {
				t.Errorf("an honest party is accused: %+v", f)
			}
		}
	}
}
