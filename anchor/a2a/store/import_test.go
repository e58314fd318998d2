package store

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
)

func TestImportTakesOnlyWhatIsAnchoredAndNew(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	call("1", a, b)
	a.lines = append(a.lines, `"event":"start","detail":{}`)
	expect(t, "first", gather(s, a, b)[0].Added, 1)
	old := a.pack(t)

	nextSecond(time.Now().Add(time.Second / 2))
	call("2", a, b)
	a.write()
	r := must(s.Import(ctx, a.home, a.in.ID(), ImportOptions{}))
	expect(t, "before the anchor", fmt.Sprint(r.OK, r.Added, r.Unanchored, r.Chain.Records), "true 0 1 2")
	if _, err := s.Show(ctx, "2", a2a.Rules{}); !errors.Is(err, ErrNotFound) {
		t.Errorf("an unanchored record: %v", err)
	}

	expect(t, "after it", gather(s, a)[0].Added, 1)
	b.anchor()
	r = must(s.Import(ctx, old, a.in.ID(), ImportOptions{}))
	expect(t, "an older pack", fmt.Sprint(r.OK, r.Added, len(r.Notes), r.Chain.Records), "true 0 1 3")
	c := must(s.Check(ctx, CheckOptions{Rules: a2a.Rules{Due: time.Now().Add(-time.Hour)}}))
	expect(t, "within the grace period", describe(c.Verdict), "2:unverified")
	if want := fmt.Sprintf("not among the first 1 records of install %s, complete as of 20", b.in.ID()); !strings.Contains(c.Findings[0].Detail, want) {
		t.Error(c.Findings[0].Detail)
	}
	due := CheckOptions{Rules: a2a.Rules{Due: time.Now()}}
	expect(t, "after it", describe(must(s.Check(ctx, due)).Verdict), "2:unverified withheld")
	gather(s, b)
	c = must(s.Check(ctx, due))
	expect(t, "at last", fmt.Sprint(c.OK, c.Calls, c.Counts), "true 2 map[matched:2]")
}

func TestBadRecordsAreFindings(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	a.add(strings.Replace(a.sign(a2a.Caller, "edited", b), `"pay"`, `"steal"`, 1))
	a.add(`{"callId":"junk"}`)
	a.add(`7`)
	a.add(a.sign(a2a.Caller, "copied", b))
	a.add(b.sign(a2a.Callee, "copied", a)) // well signed, but not in its signer's chain
	b.numbers[a2a.Callee]--
	call("twice", a, b)
	a.lines = append(a.lines, a.lines[len(a.lines)-1])
	a.numbers[a2a.Caller] += 2
	call("gap", a, b)
	call("number1", a, b)
	b.numbers[a2a.Callee]--
	call("number2", a, b)
	call("good", a, b)

	r := gatherLater(t, s, a, b)[0]
	expect(t, "import", describe(r.Verdict), "copied:bad-signature edited:bad-signature junk:malformed malformed")
	expect(t, "added", r.Added, uint64(len(a.lines)))
	c := must(s.Check(ctx, CheckOptions{}))
	expect(t, "check", describe(c.Verdict),
		"copied:bad-signature copied:caller-only edited:bad-signature gap:sequence-gap junk:malformed malformed number1:equivocation number2:equivocation twice:duplicate")
	expect(t, "its owner's view", describe(must(s.forParty(a.did).Check(ctx, CheckOptions{})).Verdict),
		"copied:bad-signature copied:caller-only edited:bad-signature gap:sequence-gap junk:malformed malformed twice:duplicate")
	expect(t, "verdict", fmt.Sprint(c.Reason, " ", c.Counts[a2a.Matched]), "bad-signature 2")
	c = must(s.Check(ctx, CheckOptions{Limit: 1}))
	expect(t, "with a limit", fmt.Sprint(len(c.Findings), c.Counts[a2a.BadSignature]), "6 2")
}

func TestEvidenceThatFailsItsAuditIsRefused(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	call("1", a, b)
	call("2", a, b)
	a.anchor()
	b.anchor()
	refused := func(path string, p *party, want string) {
		t.Helper()
		r := must(s.Import(ctx, path, p.in.ID(), ImportOptions{}))
		expect(t, "refusal", fmt.Sprint(r.Refused, " ", r.Reason), "true "+want)
	}
	refused(a.home, b, "rewritten")
	a.lines = a.lines[:1]
	a.write()
	refused(a.home, a, "truncated")
	a.add(a.sign(a2a.Caller, "3", b))
	a.write()
	refused(a.pack(t), a, "rewritten")
	expect(t, "calls", must(s.Check(ctx, CheckOptions{})).Calls, 0)
	if _, err := s.Import(ctx, a.home, anchor.ID{1}, ImportOptions{}); !errors.Is(err, ErrNotFound) {
		t.Errorf("an install that is not on the roster: %v", err)
	}
	gather(s, b)
	if err := s.Configure(ctx, []audit.RosterLine{{ID: b.in.ID(), Label: a.did}}, nil); err == nil {
		t.Error("an install with records changed hands")
	}
}

func TestAdviceOnABrokenLinkNamesNoFlag(t *testing.T) {
	t.Parallel()
	r := &Imported{Verdict: newVerdict()}
	r.addAudit([]audit.Finding{{Reason: audit.BrokenLink, Advice: "Add --accept-break 2."}}...)
	expect(t, r.Findings[0].Cause, strings.Contains(r.Findings[0].Cause, "--"), false)
}

func TestAnInterruptedImportResumes(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	s := newStore(t, a)
	a.add(a.sign(a2a.Caller, "first", a))
	for range batchSize * (2*maxPerCommit + maxQueued) {
		a.lines = append(a.lines, `"event":"tick","detail":{}`)
	}
	a.add(a.sign(a2a.Callee, "first", a))
	a.anchor()
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	if _, err := s.Import(interrupted, a.home, a.in.ID(), ImportOptions{Progress: func(int64, int64) { cancel() }}); err == nil {
		t.Fatal("not interrupted")
	}
	c := must(s.Check(ctx, CheckOptions{}))
	expect(t, "meanwhile", fmt.Sprint(describe(c.Verdict), " ", c.Chains[0].Records), "first:unverified 0")
	expect(t, "added", must(s.Import(ctx, a.home, a.in.ID(), ImportOptions{})).Added, 1)
	expect(t, "resumed", describe(must(s.Show(ctx, "first", a2a.Rules{})).Verdict), "first:matched")
}

func TestLateNeedsTheEarliestReceipt(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	call("early", a, b)
	a.add(a.sign(a2a.Caller, "late", b))
	a.anchor()
	b.anchor()
	b.pack(t) // its lookup waits until the log has archived the time
	rules := CheckOptions{Rules: a2a.Rules{Before: nextSecond(time.Now())}}
	nextSecond(rules.Rules.Before)
	b.add(b.sign(a2a.Callee, "late", a))
	b.anchor()

	// Without its receipts, a pack shows only that all of it existed in the end.
	whole := b.pack(t)
	bare := unzip(t, whole)
	must(0, os.Remove(must(filepath.Glob(filepath.Join(bare, "anchors/*/*.receipts")))[0]))
	s := newStore(t, a, b)
	gather(s, a)
	for _, step := range []struct {
		path string
		opts ImportOptions
		want string
	}{
		{bare, logsAway, "early:untimed late:untimed"},
		{whole, logsAway, "late:untimed"},
		{b.home, ImportOptions{}, "late:late"},
		{bare, logsAway, "late:late"},
		{bare, ImportOptions{}, "late:late"},
	} {
		expect(t, "import", must(s.Import(ctx, step.path, b.in.ID(), step.opts)).OK, true)
		expect(t, "findings", describe(must(s.Check(ctx, rules)).Verdict), step.want)
	}

	rebuilt := newStore(t, a, b)
	gather(rebuilt, a)
	exported := must(s.Export(ctx, b.did, t.TempDir()))[0]
	must(rebuilt.Import(ctx, exported, b.in.ID(), logsAway))
	expect(t, "the export keeps its receipts", describe(must(rebuilt.Check(ctx, rules)).Verdict), "late:untimed")
	must(rebuilt.Import(ctx, exported, b.in.ID(), ImportOptions{}))
	expect(t, "and the log confirms them", describe(must(rebuilt.Check(ctx, rules)).Verdict), "late:late")

	// A new key anchors the same records again, which makes them neither late nor duplicates.
	old := *b
	b.in = must(install.Init(ctx, b.home, testLog.Policy, install.InitOptions{NewKey: true}))
	gather(enrol(s, b), b)
	expect(t, "with a new key", describe(must(s.Check(ctx, rules)).Verdict), "late:late")

	partial := newStore(t, a, &old, b)
	gather(partial, a, b)
	expect(t, "without the earlier id", describe(must(partial.Check(ctx, rules)).Verdict), "early:untimed late:untimed")
	expect(t, "shown without it", describe(must(partial.Show(ctx, "early", rules.Rules)).Verdict), "early:untimed")
	expect(t, "shown to the other party", describe(must(partial.forParty(a.did).Show(ctx, "early", rules.Rules)).Verdict), "early:untimed")
}

func TestASwappedReceiptMakesNoRecordLate(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	call("early", a, a)
	a.anchor()
	older := a.pack(t)
	rules := CheckOptions{Rules: a2a.Rules{Before: nextSecond(time.Now())}}
	nextSecond(rules.Rules.Before)
	a.lines = append(a.lines, `"event":"tick","detail":{}`)
	a.anchor()

	swapped := unzip(t, a.pack(t))
	file := must(filepath.Glob(filepath.Join(swapped, "anchors/*/*.receipts")))[0]
	first, rest, _ := strings.Cut(string(must(os.ReadFile(file))), "\n")
	var text string
	must(0, json.Unmarshal([]byte(first), &text))
	resp, err := http.Get(fmt.Sprintf("%s/v1/receipts/%d?size=latest", testLog.URL, must(anchor.ParseReceipt([]byte(text))).Index))
	must(0, err)
	defer resp.Body.Close()
	later := must(json.Marshal(string(must(io.ReadAll(resp.Body)))))
	must(0, os.WriteFile(file, fmt.Appendf(nil, "%s\n%s", later, rest), 0o600))

	// The log gives a better time, and so does a pack with fewer records than the store has.
	for better, opts := range map[string]ImportOptions{swapped: {}, older: logsAway} {
		s := newStore(t, a)
		must(s.Import(ctx, swapped, a.in.ID(), logsAway))
		expect(t, "by the pack alone", describe(must(s.Check(ctx, rules)).Verdict), "early:untimed early:untimed")
		must(s.Import(ctx, better, a.in.ID(), opts))
		expect(t, "with a better time", must(s.Check(ctx, rules)).OK, true)
	}
}

func TestARangeIsEarliestOnlyForItsOwnRecords(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	m := &importer{Store: newStore(t, a)}
	for _, step := range []struct {
		r    audit.Range
		want string
	}{
		{audit.Range{First: 1, Last: 5, By: time.UnixMicro(9)}, "5:9:0"},
		{audit.Range{First: 6, Last: 10, By: time.UnixMicro(7), Exact: true}, "5:7:0 10:7:1"},
		{audit.Range{First: 1, Last: 3, By: time.UnixMicro(8), Exact: true}, "3:7:1 5:7:0 10:7:1"},
		{audit.Range{First: 1, Last: 8, By: time.UnixMicro(2)}, "3:2:0 5:2:0 8:2:0 10:7:1"},
	} {
		must(0, m.keepTimes(ctx, &audited{ranges: []audit.Range{step.r}}))
		var got string
		must(0, m.db.QueryRow(`SELECT group_concat(last || ':' || time || ':' || earliest, ' ') FROM anchors`).Scan(&got))
		expect(t, "anchors", got, step.want)
	}
}

func TestChangingKeysIsNoFault(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	newKey := func() *party {
		old := *b
		b.in = must(install.Init(ctx, b.home, testLog.Policy, install.InitOptions{NewKey: true}))
		return &old
	}
	call("1", a, b)
	b.write()
	unused := newKey()
	must(b.in.Close(ctx, client.Options{}))
	closed := newKey()
	call("2", a, b)
	a.add(a.sign(a2a.Caller, "lost", b))
	a.anchor()
	b.anchor()
	awaitLaterSecond(t, a, b)

	imported := func(s *Store, p *party) string {
		r := must(s.Import(ctx, b.home, p.in.ID(), ImportOptions{}))
		return fmt.Sprintf("%s, added %d", r.Reason, r.Added)
	}
	expect(t, "the unused key alone", imported(newStore(t, unused), unused), "untrusted, added 0")
	expect(t, "the closed key alone", imported(newStore(t, closed), closed), "untrusted, added 1")
	s := newStore(t, a, unused, closed, b)
	expect(t, "the unused key", imported(s, unused), ", added 0")
	expect(t, "the closed key", imported(s, closed), ", added 1")
	expect(t, "the new key", imported(s, b), ", added 2")
	gather(s, a)
	expect(t, "check", describe(must(s.Check(ctx, online())).Verdict), "lost:caller-only")
}

func TestARecordThatWaitsForItsAnchorIsNotMissing(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	call("1", a, b)
	gather(s, b)
	nextSecond(time.Now())
	call("2", a, b)
	b.write()
	gather(s, a)
	expect(t, "imported before the call", describe(must(s.Check(ctx, online())).Verdict), "2:unverified")
	must(s.Import(ctx, b.home, b.in.ID(), ImportOptions{}))
	expect(t, "imported before its anchor", describe(must(s.Check(ctx, online())).Verdict), "2:unverified")
}

// A busy party always has records that wait, and some were written while its last statement was under way.
func TestABusyPartyIsSearchedUpToItsLastStatementButOne(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	tick := func() { b.lines = append(b.lines, `"event":"tick","detail":{}`) }
	findings := func(s *Store, path string, opts ImportOptions) string {
		must(s.Import(ctx, path, b.in.ID(), opts))
		return describe(must(s.Check(ctx, CheckOptions{})).Verdict)
	}
	tick()
	b.anchor()
	a.add(a.sign(a2a.Caller, "waits", b))
	a.add(a.sign(a2a.Caller, "lost", b))
	s, offline := newStore(t, a, b), newStore(t, a, b)
	anchored := gather(s, a)[0].Chain.AsOf
	gather(offline, a)
	nextSecond(anchored.Add(2 * time.Second))
	tick()
	b.anchor()
	b.add(b.sign(a2a.Callee, "waits", a))
	b.write()
	expect(t, "a statement that may have been under way", findings(s, b.home, ImportOptions{}), "lost:unverified waits:unverified")

	for range 2 {
		nextSecond(time.Now().Add(time.Second))
		b.anchor()
		tick()
	}
	b.write()
	// An import keeps the times first, so a check can see them without their records.
	m := &importer{Store: s, result: &Imported{}}
	must(0, m.load(ctx, b.in.ID()))
	later := time.Now()
	ahead := []audit.Range{{First: 3, Last: 3, By: later, Exact: true}, {First: 4, Last: 4, By: later.Add(time.Second), Exact: true}}
	must(0, m.keepTimes(ctx, &audited{ranges: ahead}))
	expect(t, "during an import", describe(must(s.Check(ctx, CheckOptions{})).Verdict), "lost:unverified waits:unverified")

	expect(t, "after further statements", findings(s, b.home, ImportOptions{}), "lost:caller-only")
	expect(t, "by a pack's times", findings(offline, b.pack(t), logsAway), "lost:unverified")
}

func TestAFloodOfOneCallIDAccusesNobody(t *testing.T) {
	t.Parallel()
	a, b, stranger := newParty(t), newParty(t), newParty(t)
	for range maxPerInstall {
		b.add(b.sign(a2a.Callee, "1", stranger))
	}
	call("1", a, b)
	s := newStore(t, a, b, stranger)
	stranger.lines = append(stranger.lines, `"event":"tick","detail":{}`)
	gather(s, a, b, stranger)
	expect(t, "reason", must(s.Check(ctx, online())).Reason, a2a.Unverified)
}

func TestKeyRotationAndRebuilding(t *testing.T) {
	t.Parallel()
	var published atomic.Value
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, published.Load()) }))
	defer web.Close()
	a, b := newParty(t), newParty(t)
	a.did = "did:web:" + strings.Replace(web.Listener.Addr().String(), ":", "%3A", 1)
	rotate := func(name string) string {
		public, key, _ := ed25519.GenerateKey(nil)
		a.key, a.keyID = key, a.did+name
		doc := fmt.Sprintf(`{"id":%q,"assertionMethod":[{"id":%q,"publicKeyMultibase":%q}]}`, a.did, name, a2a.KeyDID(public)[len("did:key:"):])
		published.Store(doc)
		return doc
	}
	opts := ImportOptions{Client: client.Options{HTTP: web.Client()}}
	s := newStore(t, a, b)
	first := rotate("#1")
	call("1", a, b)
	a.anchor()
	must(s.Import(ctx, a.home, a.in.ID(), opts))
	call("2", a, b) // signed with the old key, and imported when that is gone
	second := rotate("#2")
	call("3", a, b)
	gather(s, b)
	a.anchor()
	must(s.Import(ctx, a.home, a.in.ID(), opts))
	for id, want := range map[string]string{"1": hashOf(first) + " true", "2": hashOf(first) + " true", "3": hashOf(second) + " false"} {
		c := must(s.Show(ctx, id, a2a.Rules{}))
		expect(t, "call "+id, fmt.Sprint(c.OK, " ", c.Caller.Document.SHA256, " ", c.Caller.Document.Replaced), "true "+want)
	}

	// A new store never saw the old key, which accuses nobody.
	files := append(must(s.Export(ctx, b.did, t.TempDir())), must(s.Export(ctx, a.did, t.TempDir()))...)
	call("4", a, b)
	a.anchor()
	again := newStore(t, a, b)
	must(again.Import(ctx, files[0], b.in.ID(), opts))
	must(again.Import(ctx, files[1], a.in.ID(), opts))
	c := must(again.Check(ctx, CheckOptions{}))
	expect(t, "without the old document", fmt.Sprint(describe(c.Verdict), " ", c.Reason.Wrong()), "1:unverified 2:unverified false")
	for _, file := range files[2:] {
		must(0, again.AddDocument(ctx, must(a2a.ParseDocument(must(os.ReadFile(file))))))
	}
	web.Close()
	expect(t, "notes", len(must(again.Import(ctx, files[1], a.in.ID(), opts)).Notes), 1)
	expect(t, "with it", fmt.Sprint(must(again.Check(ctx, CheckOptions{})).Counts), "map[matched:3]")
	expect(t, "supplied", must(again.Show(ctx, "1", a2a.Rules{})).Caller.Document.Supplied, true)
}
