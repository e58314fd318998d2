package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
)

var muchLater = time.Now().Add(24 * time.Hour)

// kept lists those of some payloads whose files the store has.
func kept(s *Store, payloads ...string) string {
	var have []string
	for _, payload := range payloads {
		if _, err := s.payloads.Get(hashOf(payload)); err == nil {
			have = append(have, payload)
		}
	}
	return strings.Join(have, ",")
}

func TestPruneSparesWhatIsStillNeeded(t *testing.T) {
	t.Parallel()
	a, b, silent, stranger := newParty(t), newParty(t), newParty(t), newParty(t)
	s := newStore(t, a, b, silent)
	call("plain", a, b, func(r *a2a.Record) { r.PactReference = hashOf("old pact") })
	call("parent", a, b)
	call("sibling", a, b, childOf("parent"))
	call("flag", a, b, childOf("parent"), func(r *a2a.Record) { r.DisputeFlag = &a2a.Dispute{RaisedBy: a.did} })
	call("differs", a, b, func(r *a2a.Record) { r.CapabilityVersion = string(r.Role()) })
	call("unsettled", a, silent)
	call("outside", a, stranger)
	call("held", a, b)
	for _, payload := range []string{"old pact", "pact", "unnamed"} {
		must(s.PutPayload(ctx, a.did, []byte(payload)))
	}
	gather(s, a, b)
	all := []string{"in plain", "in parent", "in sibling", "in flag", "in differs", "in unsettled", "in outside", "in held", "old pact", "pact", "unnamed"}

	for _, hold := range []Hold{{Reason: "all"}, {Party: a.did, Reason: "party"}} {
		hold = must(s.PlaceHold(ctx, hold))
		expect(t, hold.Reason, must(s.Prune(ctx, muchLater)), 0)
		must(0, s.LiftHold(ctx, hold.Number))
	}
	expect(t, "young ones", must(s.Prune(ctx, noon)), 0)

	// A hold that is placed while a prune is under way counts.
	plan := &prunePlan{PruneOptions: PruneOptions{Before: muchLater}, due: map[string]bool{}}
	must(0, s.read(ctx, plan.make))
	must(s.PlaceHold(ctx, Hold{CallID: "held", Reason: "case 12"}))
	must(0, s.carryOut(ctx, plan))
	expect(t, "kept", kept(s, all...), "in parent,in sibling,in flag,in differs,in unsettled,in held,pact")
	must(s.PruneWith(ctx, PruneOptions{Before: muchLater, Disputed: true}))
	expect(t, "once the disputes are over", kept(s, all...), "in held,pact")

	call("anew", a, b, func(r *a2a.Record) { r.InputHash = hashOf("in plain") })
	gather(s, a, b)
	expect(t, "after an import", kept(s, all...), "in plain,in held,pact")
	_, as := serve(t, s)
	must(as("party", a.did).PutFolder(ctx, "", a2a.HomePayloads(a.home)))
	expect(t, "put back", kept(s, all[:8]...), strings.Join(all[:8], ","))
}

func TestRedaction(t *testing.T) {
	t.Parallel()
	const input = `{"card":"4111-secret","pin":"0000-secret","sum":5}`
	a, b, spy := newParty(t), newParty(t), newParty(t)
	s := newStore(t, a, b, spy)
	withInput := func(r *a2a.Record) { r.InputHash = hashOf(input) }
	call("pay", a, b, withInput)
	spy.add(spy.sign(a2a.Caller, "guess", b, withInput))
	must(0, a2a.HomePayloads(a.home).Put(hashOf(input), []byte(input)))
	gather(s, a, b, spy)
	_, as := serve(t, s)
	replay := func(from Source, callID string) string {
		r := must(Replay(ctx, from, callID, a2a.Rules{}))
		return fmt.Sprintf("%s %s %s%s", r.Reason, r.Parts[0].State, r.Parts[0].Content, r.Parts[0].Remainder)
	}
	redact := func(pointers ...string) error {
		_, err := s.Redact(ctx, "pay", RedactOptions{Part: "input", Pointers: pointers, Reason: "private"})
		return err
	}

	if redact("/card", "/pni") == nil {
		t.Error("a mistyped pointer passed")
	}
	expect(t, "after a refusal", replay(s, "pay"), " verified "+input)
	must(0, errors.Join(redact("/card"), redact("/pin")))
	gather(s, a, b)
	must(0, a2a.HomePayloads(b.home).Put(hashOf(input), []byte(input)))
	must(s.PutFolder(ctx, b.did, a2a.HomePayloads(b.home)))
	if _, err := as("party", a.did).PutPayload(ctx, "", []byte(input)); err == nil {
		t.Error("it was taken again")
	}
	const masked = `payload-redacted redacted {"card":"[redacted]","pin":"[redacted]","sum":5}`
	expect(t, "the operator", replay(s, "pay"), masked)
	expect(t, "the other party", replay(as("party", b.did, "payloads"), "pay"), masked)
	expect(t, "a stranger who names the hash", replay(as("party", spy.did, "payloads"), "guess"), "payload-missing missing ")
	expect(t, "what that one is told", len(must(as("party", spy.did).Show(ctx, "guess", a2a.Rules{})).Redactions), 0)
	shown := must(s.Show(ctx, "pay", a2a.Rules{}))
	expect(t, "show", fmt.Sprint(shown.OK, shown.Redactions[0].Pointers), "true [/card /pin]")
	must(0, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("-secret")) {
			t.Errorf("%s has a redacted value", path)
		}
		return err
	}))

	must(0, redact())
	expect(t, "whole", replay(s, "pay"), "payload-redacted redacted ")
	must(s.Unredact(ctx, "pay", "input"))
	gather(s, a)
	expect(t, "undone", replay(s, "pay"), " verified "+input)
}

func TestSwappedDIDsAccuseNobody(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	call("one", a, b)
	a.anchor()
	b.anchor()
	awaitEpoch(a, b)
	s := newStore(t)
	must(0, s.Configure(ctx, []audit.RosterLine{{ID: a.in.ID(), Label: b.did}, {ID: b.in.ID(), Label: a.did}}, nil))
	for _, p := range []*party{a, b} {
		if _, err := s.Import(ctx, p.home, p.in.ID(), ImportOptions{}); err == nil || !strings.Contains(err.Error(), "swapped") {
			t.Errorf("got %v", err)
		}
	}
	expect(t, "swapped", must(s.Check(ctx, CheckOptions{Rules: a2a.Rules{Due: muchLater}})).Reason, a2a.Unverified)
	gather(enrol(s, a, b), a, b)
	expect(t, "corrected", fmt.Sprint(must(s.Check(ctx, CheckOptions{})).Counts), "map[matched:1]")
	if s.Configure(ctx, []audit.RosterLine{{ID: a.in.ID(), Label: b.did}}, nil) == nil {
		t.Error("an install with its party's records went to another")
	}
}

// The sample is of an earlier release, which took both chains of a call under swapped DIDs.
func TestAStoreThatTookSwappedDIDsIsCorrected(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata/swapped")))
	s := must(Open(dir))
	defer s.Close()
	checked := must(s.Check(ctx, CheckOptions{}))
	expect(t, "swapped", fmt.Sprint(checked.Counts), "map[unverified:2]")

	var packs []string
	for _, chain := range checked.Chains {
		packs = append(packs, filepath.Join(t.TempDir(), "pack.zip"))
		must(0, copyFile(packs[len(packs)-1], s.packPath(chain.Install)))
	}
	x, y := checked.Chains[0], checked.Chains[1]
	must(0, s.Configure(ctx, []audit.RosterLine{{ID: x.Install, Label: y.Party}, {ID: y.Install, Label: x.Party}}, nil))
	for i, chain := range checked.Chains {
		must(s.Import(ctx, packs[i], chain.Install, logsAway))
	}
	expect(t, "corrected", fmt.Sprint(must(s.Check(ctx, CheckOptions{})).Counts), "map[matched:1]")
}

func TestQuota(t *testing.T) {
	t.Parallel()
	const quota = 400 << 10
	a, b := newParty(t), newParty(t)
	s := newStore(t, a, b)
	web := httptest.NewServer(s.Handler(ServerOptions{Quota: quota, Rights: func(did string) Rights { return Rights{Party: did} }}))
	defer web.Close()
	as := func(p *party) *Client { return must(NewClient(web.URL, client.Options{Token: p.did})) }
	push := func(p *party) error {
		p.anchor()
		_, err := as(p).Import(ctx, p.home, p.in.ID(), ImportOptions{Policy: testLog.Policy})
		return err
	}
	fill := func() (taken int) {
		for ; taken < 100; taken++ {
			_, err := as(a).PutPayload(ctx, "", bytes.Repeat([]byte{'a' + byte(taken)}, 30<<10))
			if errors.Is(err, errOverQuota) {
				break
			}
			must(0, err)
		}
		return taken
	}
	expect(t, "payloads of 32 KiB in nine tenths of it", fill(), 11)
	must(s.Prune(ctx, muchLater))
	expect(t, "after a prune", fill(), 11)
	call("one", a, b)
	must(0, push(a))

	// These compress to almost nothing.
	for i := range 40 {
		b.add(b.sign(a2a.Caller, fmt.Sprint(i), a, settled(strings.Repeat("x", 100)), func(r *a2a.Record) {
			r.Extensions["page"] = []byte(`"` + strings.Repeat("x", 30<<10) + `"`)
		}))
	}
	if err := push(b); !errors.Is(err, errOverQuota) {
		t.Errorf("records beyond the quota: %v", err)
	}
	must(as(b).PutPayload(ctx, "", []byte("one party's payloads leave another its room")))
	expect(t, "the operator has no quota", must(s.Import(ctx, b.home, b.in.ID(), ImportOptions{})).Added, 41)
}
