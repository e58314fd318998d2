package store

import (
	"crypto/ed25519"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

var (
	noGrace    = a2a.Rules{Grace: new(time.Duration(0))}
	sendToRoot = callwire.Request{Method: "POST", Path: "/"}
)

// A detailEdit changes a record and its details.
type detailEdit func(*a2a.Record, *callwire.Details)

// detailed gives a record details, as today's recorder does.
func detailed(edits ...detailEdit) func(*a2a.Record) {
	return func(r *a2a.Record) {
		details := callwire.Details{Request: sendToRoot}
		for _, edit := range edits {
			edit(r, &details)
		}
		r.Extensions = map[string]json.RawMessage{"anchorlog." + string(r.Role()): must(json.Marshal(details))}
	}
}

// proofBy gives a record a proof that p signs, in the other side's name. A callee's has the outcome, if the record has one.
func proofBy(p *party, edits ...func(*callwire.Claims)) detailEdit {
	return func(r *a2a.Record, details *callwire.Details) {
		request, _ := r.Times()
		claims := callwire.Claims{
			CallID: r.CallID, CallerDID: r.CallerDID, CalleeDID: r.CalleeDID,
			Request: details.Request, InputHash: r.InputHash, Time: request, Install: p.in.ID(),
		}
		kind := callwire.Sent
		if r.Role() == a2a.Caller {
			kind = callwire.Taken
		}
		if kind == callwire.Taken && r.OutputHash != "" && !details.Cut {
			claims.Status, claims.OutputHash = string(r.Status), r.OutputHash
		}
		for _, edit := range edits {
			edit(&claims)
		}
		details.Proof = must(callwire.Sign(kind, claims, p.key, p.keyID))
	}
}

func recovered(r *a2a.Record, details *callwire.Details) {
	r.Status, r.ErrorCode, r.OutputHash = a2a.StatusError, "other", ""
	r.ResponseReceivedAt, r.ResponseSentAt = time.Time{}, time.Time{}
	details.Recovered = true
}

func cutTo(output string) detailEdit {
	return func(r *a2a.Record, details *callwire.Details) {
		r.Status, r.ErrorCode, r.OutputHash = a2a.StatusError, "unreachable", hashOf(output)
		details.Cut, details.OutputSize = true, int64(len(output))
	}
}

func ofTask(task string) detailEdit {
	return func(_ *a2a.Record, details *callwire.Details) { details.TaskID, details.ContextID = task, "context" }
}

// provedCall records both sides of a call, each with the other's proof.
func provedCall(id string, from, to *party, when time.Time, edits ...detailEdit) {
	from.add(from.sign(a2a.Caller, id, to, at(when), detailed(append(slices.Clone(edits), proofBy(to))...)))
	to.add(to.sign(a2a.Callee, id, from, at(when), detailed(append(slices.Clone(edits), proofBy(from))...)))
}

func (p *party) addEvent(event string, detail any) {
	p.lines = append(p.lines, fmt.Sprintf(`"event":%q,"detail":%s`, event, must(json.Marshal(detail))))
}

func (p *party) noteOpen(role a2a.Role, id string, from, to *party) {
	p.addEvent(callwire.OpenEvent, callwire.Open{Calls: []callwire.OpenCall{{CallID: id, CallerDID: from.did, CalleeDID: to.did, Role: string(role)}}})
}

// takeWebKey makes the party a did:web with a new key, always under the same id, and returns its document.
func (p *party) takeWebKey(did string) callwire.Document {
	public, key, _ := ed25519.GenerateKey(nil)
	p.did, p.key, p.keyID = did, key, did+"#key"
	multibase := strings.TrimPrefix(a2a.KeyDID(public), "did:key:")
	return callwire.Document{DID: did, Source: fmt.Appendf(nil, `{"id":%q,"assertionMethod":[{"id":"#key","publicKeyMultibase":%q}]}`, did, multibase)}
}

func naming(doc callwire.Document) func(*callwire.Claims) {
	return func(c *callwire.Claims) { c.Document = hashOf(string(doc.Source)) }
}

// deadSite returns the DID of a web site that has taken its document down.
func deadSite(t *testing.T) string {
	site := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(site.Close)
	return "did:web:" + strings.Replace(site.Listener.Addr().String(), ":", "%3A", 1)
}

func TestASuppressedCallInEveryView(t *testing.T) {
	t.Parallel()
	a, b, c := newParty(t), newParty(t), newParty(t)
	provedCall("kept", a, b, noon)
	provedCall("elsewhere", c, b, noon)
	for _, id := range []string{"denied", "open", "noted by a stranger"} {
		a.add(a.sign(a2a.Caller, id, b, detailed(proofBy(b))))
	}
	b.noteOpen(a2a.Callee, "open", a, b)
	c.noteOpen(a2a.Callee, "noted by a stranger", a, b)
	oneSided := func(_ *a2a.Record, details *callwire.Details) { details.OneSided = true }
	a.add(a.sign(a2a.Caller, "public", &party{did: callwire.Anonymous}, detailed(oneSided)))
	s := newStore(t, a, b, c)
	gatherLater(t, s, a, b, c)

	_, as := serve(t, s)
	for _, token := range []string{"auditor", "party " + a.did, "party " + b.did} {
		checked := must(as(token).Check(ctx, CheckOptions{Rules: noGrace}))
		expect(t, token, describe(checked.Verdict), "denied:suppressed noted by a stranger:suppressed open:unverified")
		shown := must(as(token).Show(ctx, "denied", noGrace))
		expect(t, "who", fmt.Sprint(shown.Findings[0].Party, shown.Caller.Proof), fmt.Sprint(b.did, a2a.ProofVerified))
		expect(t, "find", fmt.Sprint(must(as(token).Find(ctx, Query{CallID: "denied", Rules: noGrace})).Calls[0].Reasons), "[suppressed]")
		namesInstall := strings.Contains(shown.Findings[0].Detail, b.in.ID().String())
		expect(t, "the callee's install is named", namesInstall, token != "party "+a.did)
	}
	expect(t, "to a third party", describe(must(as("party", c.did).Check(ctx, CheckOptions{Rules: noGrace})).Verdict), "")
	// A released client sends no grace period, and gets the default.
	expect(t, "by default", must(as("auditor").Show(ctx, "denied", a2a.Rules{})).Reason, a2a.Unverified)

	public := must(as("auditor").Show(ctx, "public", noGrace))
	expect(t, "one-sided", fmt.Sprint(public.OK, public.OneSided, public.Counts), "true 1 map[]")
	expect(t, "counted", must(s.Check(ctx, CheckOptions{})).OneSided, 1)
	expect(t, "listed", must(s.Find(ctx, Query{CallID: "public"})).Calls[0].OneSided, true)
}

func TestAServerThatKnowsNoGracePeriodIsAskedWithoutOne(t *testing.T) {
	released := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(string(must(io.ReadAll(r.Body))), "grace") {
			problem := client.Problem{Status: http.StatusBadRequest, Reason: "malformed", Detail: `not a valid query: json: unknown field "grace"`}
			problem.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, `{"ok":true,"counts":{}}`)
	}))
	defer released.Close()
	c := must(NewClient(released.URL, client.Options{Token: "t"}))
	must(c.Find(ctx, Query{Rules: noGrace}))
	expect(t, "show", must(c.Show(ctx, "id", noGrace)).OK, true)
	expect(t, "check", must(c.Check(ctx, CheckOptions{Rules: noGrace})).OK, true)
}

func TestADocumentInAChainBindsOnlyItsOwnParty(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	did := deadSite(t)
	first := b.takeWebKey(did)
	b.addEvent(callwire.DocumentEvent, first)
	provedCall("first key", a, b, noon)
	a.add(a.sign(a2a.Caller, "disowned", b, detailed(proofBy(b, naming(first)))))
	b.addEvent(callwire.DocumentEvent, b.takeWebKey(did))
	provedCall("second key", a, b, noon)

	// The caller makes up a document, and a proof to go with it.
	forger := *b
	forged := forger.takeWebKey(did)
	a.addEvent(callwire.DocumentEvent, forged)
	a.add(a.sign(a2a.Caller, "framed", b, detailed(proofBy(&forger, naming(forged)))))

	s := newStore(t, a, b)
	for _, imported := range gatherLater(t, s, a, b) {
		expect(t, "import", describe(imported.Verdict), "")
	}
	checked := must(s.Check(ctx, CheckOptions{Rules: noGrace}))
	expect(t, "check", describe(checked.Verdict), "disowned:suppressed framed:caller-only")
	expect(t, "matched", checked.Counts[a2a.Matched], 2)
	expect(t, "the forged proof", must(s.Show(ctx, "framed", noGrace)).Caller.Proof, a2a.ProofSeenOnly)
	used := must(s.Show(ctx, "first key", noGrace)).Callee.Document
	expect(t, "the document", fmt.Sprint(used.SHA256, used.Anchored), fmt.Sprint(hashOf(string(first.Source)), true))
}

func TestPrefixesAreRememberedAndTellStrangersNothing(t *testing.T) {
	t.Parallel()
	a, b, spy := newParty(t), newParty(t), newParty(t)
	const stream = "data: paid\n\ndata: done\n\n"
	answer := func(id string, from, to *party, sent, received string) {
		from.add(from.sign(a2a.Caller, id, to, detailed(cutTo(received))))
		to.add(to.sign(a2a.Callee, id, from, detailed(), func(r *a2a.Record) { r.OutputHash, _ = a2a.HashPayload([]byte(sent)) }))
	}
	answer("start", a, b, stream, "data: paid\n\n")
	answer("other", a, b, stream, "data: owed\n\n")
	answer("json", a, b, `{"z":1,"a":2}`, `{"z":1`)
	answer("guess", spy, spy, stream, "data: paid\n\n")
	s := newStore(t, a, b, spy)
	gatherLater(t, s, a, b, spy)
	check := func(view *Store) string { return describe(must(view.Check(ctx, CheckOptions{})).Verdict) }
	expect(t, "without payloads", check(s), "guess:unverified json:unverified other:unverified start:unverified")

	must(s.PutPayload(ctx, b.did, []byte(stream)))
	must(s.PutPayload(ctx, b.did, []byte(`{"z":1,"a":2}`)))
	expect(t, "with them", check(s), "json:unverified other:output-mismatch")
	expect(t, "to the caller", check(s.forParty(a.did)), "json:unverified other:output-mismatch")
	expect(t, "to one who only knows the hash", check(s.forParty(spy.did)), "guess:unverified")
	must(0, s.payloads.Remove(hashOf(stream)))
	expect(t, "once the payload is gone", check(s), "json:unverified other:output-mismatch")
}

func TestCallsAreLinkedByTheirTask(t *testing.T) {
	t.Parallel()
	a, b, c := newParty(t), newParty(t), newParty(t)
	for i, id := range []string{"send", "poll", "cancel"} {
		provedCall(id, a, b, noon.Add(time.Duration(2*i)*time.Second), ofTask("7"))
	}
	provedCall("push", b, a, noon.Add(time.Second), ofTask("7"))
	provedCall("another task", a, b, noon.Add(time.Minute), ofTask("8"))
	provedCall("another's 7", c, b, noon.Add(time.Hour), ofTask("7"))
	s := newStore(t, a, b, c)
	gather(s, a, b, c)
	expect(t, "task", ids(must(s.Find(ctx, Query{Task: "7"})).Calls), "send push poll cancel another's 7")
	expect(t, "a party's", ids(must(s.forParty(c.did).Find(ctx, Query{Task: "7"})).Calls), "another's 7")
	expect(t, "context", ids(must(s.Find(ctx, Query{Context: "context", Caller: a.did})).Calls), "send poll cancel another task")
	expect(t, "linked", ids(must(s.Show(ctx, "poll", a2a.Rules{})).SameTask), "send push poll cancel")
	expect(t, "alone", ids(must(s.Show(ctx, "another task", a2a.Rules{})).SameTask), "")
	must(0, s.read(ctx, func(snap *snapshot) error {
		for index, q := range map[string]Query{"records_task (task=?": {Task: "7", Caller: a.did}, "records_context (context=?": {Context: "c"}} {
			query, args, _ := snap.plan(q)
			expect(t, index, strings.Contains(explain(s, query, args), index), true)
		}
		return nil
	}))
}

var releasedProgram = flag.String("released", "", "write testdata/v3-proofs with this `PROGRAM`, a release that knows no proofs")

// The sample is a store into which a release imported chains with proofs, notes and documents, and the packs that it kept.
func TestAStoreThatSkippedNotesAccusesNobodyUntilItHasReadThem(t *testing.T) {
	t.Parallel()
	const sample = "testdata/v3-proofs"
	if *releasedProgram != "" {
		writeSampleWithProofs(t, sample)
	}
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS(sample)))
	s := must(Open(dir))
	defer s.Close()
	checked := must(s.Check(ctx, CheckOptions{Rules: noGrace}))
	expect(t, "as it was", describe(checked.Verdict), "denied:unverified open:unverified rotated:unverified")
	expect(t, "task", ids(must(s.Find(ctx, Query{Task: "7"})).Calls), "kept")

	for _, chain := range checked.Chains {
		// An import would fetch a did:web's document, and the sample's site is long gone.
		if strings.HasPrefix(chain.Party, "did:web:") {
			continue
		}
		imported := must(s.Import(ctx, s.packPath(chain.Install), chain.Install, logsAway))
		expect(t, "import", describe(imported.Verdict), "")
	}
	checked = must(s.Check(ctx, CheckOptions{Rules: noGrace}))
	expect(t, "imported again", describe(checked.Verdict), "denied:suppressed open:unverified rotated:unverified")
}

func writeSampleWithProofs(t *testing.T, sample string) {
	a, b, web := newParty(t), newParty(t), newParty(t)
	provedCall("kept", a, b, noon, ofTask("7"))
	a.add(a.sign(a2a.Caller, "denied", b, detailed(proofBy(b))))
	a.add(a.sign(a2a.Caller, "open", b, detailed(proofBy(b))))
	b.noteOpen(a2a.Callee, "open", a, b)
	did := deadSite(t)
	web.addEvent(callwire.DocumentEvent, web.takeWebKey(did))
	provedCall("rotated", a, web, noon)
	inParallel([]*party{a, b, web}, (*party).anchor)
	awaitLaterSecond(t, a, b, web)

	work := t.TempDir()
	roster := ""
	for _, line := range []audit.RosterLine{{ID: a.in.ID(), Label: a.did}, {ID: b.in.ID(), Label: b.did}, {ID: web.in.ID(), Label: did}} {
		roster += fmt.Sprintln(line.ID, line.Label)
	}
	// The store has only a later document, with another key under the same id.
	for name, content := range map[string][]byte{"roster": []byte(roster), "policy": testLog.Policy.Source, "did.json": web.takeWebKey(did).Source} {
		must(0, os.WriteFile(filepath.Join(work, name), content, 0o600))
	}
	cmd := exec.Command(*releasedProgram, "a2a", "import", must(filepath.Abs(sample)), a.home, b.home, web.home,
		"--roster", "roster", "--policy", "policy", "--did-document", "did.json")
	cmd.Dir = work
	output, _ := cmd.CombinedOutput()
	if !strings.Contains(string(output), "bad-signature") {
		t.Fatalf("%s", output)
	}
	for _, lock := range must(filepath.Glob(filepath.Join(sample, chainsFolder, "*.lock"))) {
		must(0, os.Remove(lock))
	}
}
