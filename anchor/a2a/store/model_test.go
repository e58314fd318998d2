package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// A history is three parties' dealings before and after a dispute, of which the test knows the truth.
type history struct {
	t      *testing.T
	random *rand.Rand
	// parties record every call truly. The stranger only copies callIds.
	parties  []*party
	stranger *party
	installs map[*party][]anchor.ID
	calls    []madeCall
	// noisy allows retried callIds and the stranger, and atFault holds who has thereby broken a rule.
	noisy   bool
	atFault map[string]bool
	dispute time.Time
	// grace is nil for the default.
	grace *time.Duration
	store *Store
}

type madeCall struct {
	id       string
	from, to *party
}

func newHistory(t *testing.T, seed uint64, noisy bool) *history {
	h := &history{t: t, random: rand.New(rand.NewPCG(seed, 1)), noisy: noisy, installs: map[*party][]anchor.ID{}, atFault: map[string]bool{}}
	h.parties, h.stranger = []*party{newParty(t), newParty(t), newParty(t)}, newParty(t)
	h.store = newStore(t, h.everybody()...)
	for _, p := range h.everybody() {
		h.installs[p] = []anchor.ID{p.in.ID()}
		p.lines = append(p.lines, `"event":"start","detail":{"party":"`+p.did+`"}`)
	}
	h.atFault[h.stranger.did] = true
	return h
}

func (h *history) everybody() []*party { return append(slices.Clone(h.parties), h.stranger) }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) twoParties() (from, to *party) {
	order := h.random.Perm(len(h.parties))
	return h.parties[order[0]], h.parties[order[1]]
}

// trade makes some calls. Now and then a party changes its key, with or without closing the old one.
func (h *history) trade() {
	for range 3 + h.random.IntN(3) {
		c := madeCall{id: fmt.Sprint("call-", len(h.calls))}
		c.from, c.to = h.twoParties()
		h.calls = append(h.calls, c)
		if h.noisy && h.oneIn(4) {
			h.sendAndLoseTheAnswer(c)
		}
		now := at(time.Now())
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, now))
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, now))
		if h.noisy && h.oneIn(4) {
			h.copyCallID(h.calls[h.random.IntN(len(h.calls))])
		}
		if h.oneIn(6) {
			h.changeKey(c.to)
		}
	}
}

// sendAndLoseTheAnswer is an attempt that the caller's network repeats unseen, or else the caller itself, against the rules.
func (h *history) sendAndLoseTheAnswer(c madeCall) {
	first := func(r *a2a.Record) { r.OutputHash = hashOf("lost") }
	now := at(time.Now())
	c.to.add(c.to.sign(a2a.Callee, c.id, c.from, now, first))
	if h.oneIn(2) {
		c.from.add(c.from.sign(a2a.Caller, c.id, c.to, now, first))
		h.atFault[c.from.did] = true
	}
}

func (h *history) copyCallID(c madeCall) {
	now, s := at(time.Now()), h.stranger
	switch h.random.IntN(3) {
	case 0:
		call(c.id, s, s, now)
	case 1:
		call(c.id, s, c.to, now)
	default:
		s.add(s.sign(a2a.Callee, c.id, c.from, now))
	}
}

func (h *history) changeKey(p *party) {
	p.write()
	switch h.random.IntN(3) {
	case 0:
		must(p.in.Close(ctx, client.Options{}))
	case 1:
		p.anchor()
	}
	p.in = must(install.Init(ctx, p.home, testLog.Policy, install.InitOptions{NewKey: true}))
	h.installs[p] = append(h.installs[p], p.in.ID())
	enrol(h.store, p)
}

// inParallel shares the waits for the log.
func inParallel(parties []*party, do func(*party)) {
	var running sync.WaitGroup
	for _, p := range parties {
		running.Go(func() { do(p) })
	}
	running.Wait()
}

// gather imports each install whose turn it is, and returns all that the imports found.
func (h *history) gather(turn func() bool) Verdict {
	picked := map[*party][]anchor.ID{}
	for _, p := range h.everybody() {
		p.write()
		picked[p] = slices.DeleteFunc(slices.Clone(h.installs[p]), func(anchor.ID) bool { return !turn() })
	}
	all := newVerdict()
	var mu sync.Mutex
	inParallel(h.everybody(), func(p *party) {
		for _, id := range picked[p] {
			imported := must(h.store.Import(ctx, p.home, id, ImportOptions{}))
			mu.Lock()
			all.Merge(imported.Verdict)
			mu.Unlock()
		}
	})
	return all
}

func (h *history) check() Verdict {
	opts := online()
	opts.Rules.Before, opts.Rules.Grace = h.dispute, h.grace
	return must(h.store.Check(ctx, opts)).Verdict
}

// importSome imports some installs, and demands that neither that nor any question accuses an honest party.
func (h *history) importSome(turn func() bool) {
	h.t.Helper()
	found := h.gather(turn)
	found.Merge(h.check())
	for _, c := range h.calls {
		shown, err := h.store.Show(ctx, c.id, a2a.Rules{Before: h.dispute, Grace: h.grace})
		if err == nil {
			found.Merge(shown.Verdict)
		}
	}
	for _, f := range found.Findings {
		if f.Reason.Wrong() && !h.atFault[f.Party] {
			h.t.Errorf("an honest party is accused: %+v", f)
		}
	}
}

// untilTheDispute returns once whatever is anchored would be late.
func (h *history) untilTheDispute() {
	h.trade()
	inParallel(h.everybody(), (*party).anchor)
	h.importSome(func() bool { return h.oneIn(2) })
	awaitEpoch(h.everybody()...)
	h.dispute = nextSecond(time.Now())
	nextSecond(h.dispute)
}

func always() bool { return true }

// eachAtOnce runs many histories side by side, as they mostly wait for the next second.
func eachAtOnce(t *testing.T, names []string, run func(t *testing.T, i int)) {
	var running sync.WaitGroup
	for i, name := range names {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, i) }) })
	}
	running.Wait()
}

func TestHonestHistoriesAccuseNobody(t *testing.T) {
	t.Parallel()
	var names []string
	for seed := range 10 {
		names = append(names, fmt.Sprint("seed ", seed))
	}
	eachAtOnce(t, names, func(t *testing.T, seed int) {
		h := newHistory(t, uint64(seed), seed%4 != 0)
		h.untilTheDispute()
		h.trade()
		inParallel(slices.DeleteFunc(h.everybody(), func(*party) bool { return h.oneIn(3) }), (*party).anchor)
		h.importSome(func() bool { return h.oneIn(2) })
		inParallel(h.everybody(), (*party).anchor)
		h.importSome(always)
		if found := h.check(); !h.noisy && (!found.OK || found.Counts[a2a.Matched] != uint64(len(h.calls))) {
			t.Errorf("with everything imported, %d calls give %+v", len(h.calls), found)
		}
	})
}

// cheats each act after the dispute began, on a call from before it. Some return a last step, for after the import.
var cheats = []struct {
	name string
	// want is the class of the verdict. If it is Wrong and a party is named, that is the callee.
	want verdict.Class
	act  func(h *history, c madeCall) (afterImport func())
}{
	{"a second story", verdict.Wrong, func(_ *history, c madeCall) func() {
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, otherOutput))
		return nil
	}},
	{"a second story dated after the dispute", verdict.NotEstablished, func(_ *history, c madeCall) func() {
		c.to.add(c.to.sign(a2a.Callee, c.id, c.from, otherOutput, at(time.Now())))
		return nil
	}},
	{"a false answer", verdict.Wrong, func(_ *history, c madeCall) func() {
		now := at(time.Now())
		c.from.add(c.from.sign(a2a.Caller, "new", c.to, now))
		c.to.add(c.to.sign(a2a.Callee, "new", c.from, now, otherOutput))
		return nil
	}},
	{"a call left out", verdict.Wrong, func(_ *history, c madeCall) func() {
		c.from.add(c.from.sign(a2a.Caller, "new", c.to, at(time.Now())))
		return nil
	}},
	{"a call left out, under cover of an accomplice", verdict.NotEstablished, func(h *history, c madeCall) func() {
		c.from.add(c.from.sign(a2a.Caller, "new", c.to, at(time.Now())))
		call("new", h.stranger, c.to, at(time.Now()))
		return nil
	}},
	{"a backdated call", verdict.Wrong, func(_ *history, c madeCall) func() {
		call("new", c.to, c.to)
		return nil
	}},
	{"a backdated call under a new key", verdict.Wrong, func(h *history, c madeCall) func() {
		h.changeKey(c.to)
		call("new", c.to, c.to)
		return nil
	}},
	{"a call dated months ahead", verdict.Wrong, func(_ *history, c madeCall) func() {
		call("new", c.to, c.to, at(time.Now().AddDate(0, 3, 0)))
		return nil
	}},
	{"a fork in another log", verdict.Wrong, func(h *history, c madeCall) func() {
		return func() {
			twin := c.to.elsewhere(h.t)
			twin.lines[h.random.IntN(len(twin.lines))] = `"event":"fork","detail":{}`
			twin.anchor()
			must(0, h.store.Configure(ctx, nil, bothLogs()))
		}
	}},
	{"a policy that knows nobody", verdict.NotEstablished, func(h *history, _ madeCall) func() {
		return func() { must(0, h.store.Configure(ctx, nil, otherLog.Policy)) }
	}},
}

func otherOutput(r *a2a.Record) { r.OutputHash = hashOf("another answer") }

func TestNoCheatPasses(t *testing.T) {
	t.Parallel()
	var names []string
	for _, cheat := range cheats {
		names = append(names, cheat.name)
	}
	eachAtOnce(t, names, func(t *testing.T, i int) {
		// Without noise the history alone would pass, so the verdict is the cheat's doing.
		h := newHistory(t, uint64(100+i), false)
		h.untilTheDispute()
		target := h.calls[h.random.IntN(len(h.calls))]
		h.trade()
		afterImport := cheats[i].act(h, target)
		h.trade()
		inParallel(h.everybody(), (*party).anchor)
		awaitLaterSecond(t, h.everybody()...)
		h.gather(always)
		if afterImport != nil {
			afterImport()
		}
		found := h.check()
		if verdict.ClassOf(found.Reason) != cheats[i].want {
			t.Errorf("got %+v", found)
		}
		for _, f := range found.Findings {
			if f.Reason.Wrong() && f.Party != "" && f.Party != target.to.did {
				t.Errorf("an honest party is accused: %+v", f)
			}
		}
	})
}
