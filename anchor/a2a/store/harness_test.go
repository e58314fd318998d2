package store

import (
	"archive/zip"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/devlog"
)

var (
	// Installs anchor in testLog. Few tests need otherLog.
	testLog, otherLog *devlog.Server
	noon              = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	ctx               = context.Background()
)

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "store-test"))
	testLog, otherLog = must(devlog.Start(filepath.Join(dir, "log"))), must(devlog.Start(filepath.Join(dir, "other")))
	m.Run()
	_, _ = testLog.Close(), otherLog.Close()
	_ = os.RemoveAll(dir)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hashOf(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }

// A party writes its chain as it likes, as another recorder or a cheat would.
type party struct {
	did, keyID, home string
	key              ed25519.PrivateKey
	in               *install.Install
	lines            []string
	numbers          map[a2a.Role]uint64
}

func newParty(t *testing.T) *party {
	public, key, _ := ed25519.GenerateKey(rand.Reader)
	p := &party{did: a2a.KeyDID(public), keyID: a2a.KeyDID(public), key: key, home: t.TempDir(), numbers: map[a2a.Role]uint64{}}
	p.in = must(install.Init(ctx, p.home, testLog.Policy, install.InitOptions{}))
	return p
}

func (p *party) sign(role a2a.Role, id string, other *party, edits ...func(*a2a.Record)) string {
	p.numbers[role]++
	r := &a2a.Record{
		CallID: id, CallerNetworkID: "n", CalleeNetworkID: "n", Capability: "pay", CapabilityVersion: "1", PactReference: hashOf("pact"), PactVersion: "1",
		InputHash: hashOf("in " + id), OutputHash: hashOf("out " + id), PayloadStorageRef: "payloads/", AttestationFingerprint: hashOf(""), Status: a2a.StatusSuccess,
	}
	if role == a2a.Caller {
		r.CallerDID, r.CalleeDID, r.CallerSequence, r.RequestSentAt, r.ResponseReceivedAt = p.did, other.did, p.numbers[role], noon, noon
	} else {
		r.CallerDID, r.CalleeDID, r.CalleeSequence, r.RequestReceivedAt, r.ResponseSentAt = other.did, p.did, p.numbers[role], noon, noon
	}
	for _, edit := range edits {
		edit(r)
	}
	return string(must(r, r.Sign(p.key, p.keyID, noon)).Bytes())
}

func (p *party) add(detail string) { p.lines = append(p.lines, `"event":"a2a.call","detail":`+detail) }

// call records both sides of a call, and keeps its payloads.
func call(id string, from, to *party, edits ...func(*a2a.Record)) {
	from.add(from.sign(a2a.Caller, id, to, edits...))
	to.add(to.sign(a2a.Callee, id, from, edits...))
	for _, payload := range []string{"in " + id, "out " + id} {
		must(0, a2a.HomePayloads(from.home).Put(hashOf(payload), []byte(payload)))
	}
}

func at(t time.Time) func(*a2a.Record) {
	return func(r *a2a.Record) {
		if r.Role() == a2a.Caller {
			r.RequestSentAt, r.ResponseReceivedAt = t, t
		} else {
			r.RequestReceivedAt, r.ResponseSentAt = t, t
		}
	}
}

func childOf(id string) func(*a2a.Record) { return func(r *a2a.Record) { r.ParentCallID = id } }

func settled(tx string) func(*a2a.Record) {
	return func(r *a2a.Record) {
		r.SessionID, r.Extensions = "s-"+tx, map[string]json.RawMessage{"settlement": json.RawMessage(`{"txs":["` + tx + `"],"amount":18000}`)}
	}
}

func (p *party) write() {
	var chain []byte
	var head [32]byte
	for _, rest := range p.lines {
		line := fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":"2026-03-02T12:00:00Z",%s}`, head, rest)
		head, chain = sha256.Sum256(line), append(append(chain, line...), '\n')
	}
	key := oatr.Key{1}
	for name, data := range map[string][]byte{oatr.ChainFile: chain, oatr.KeyFile: key[:], oatr.SealFile: oatr.NewSeal(&key, uint64(len(p.lines)), head).Bytes()} {
		must(0, os.WriteFile(filepath.Join(p.home, name), data, 0o600))
	}
}

func (p *party) anchor() {
	p.write()
	must(p.in.Submit(ctx, client.Options{}))
}

func (p *party) pack(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pack.zip")
	if _, written, err := audit.Pack(ctx, path, p.home, append(must(p.in.RetiredIDs()), p.in.ID()), audit.Options{Policy: testLog.Policy}); !written {
		t.Fatalf("no pack: %v", err)
	}
	return path
}

// elsewhere returns a copy of the party, whose install has the same key and anchors in otherLog.
func (p *party) elsewhere(t *testing.T) *party {
	twin := *p
	twin.home, twin.lines, twin.numbers = t.TempDir(), slices.Clone(p.lines), maps.Clone(p.numbers)
	must(0, os.Mkdir(filepath.Join(twin.home, "anchor"), 0o700))
	must(0, os.WriteFile(filepath.Join(twin.home, "anchor", "key"), must(os.ReadFile(filepath.Join(p.home, "anchor", "key"))), 0o600))
	twin.in = must(install.Init(ctx, twin.home, otherLog.Policy, install.InitOptions{}))
	return &twin
}

// bothLogs is a policy that takes either log, with its own witnesses.
func bothLogs() *policy.Policy {
	first := strings.ReplaceAll(string(testLog.Policy.Source), "quorum dev", "")
	renamed := strings.NewReplacer(" w1", " v1", " w2", " v2", " w3", " v3", " w4", " v4", "group dev", "group other", "quorum dev", "")
	return must(policy.Parse([]byte(first + renamed.Replace(string(otherLog.Policy.Source)) + "group either any dev other\nquorum either\n")))
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("no network")
}

var logsAway = ImportOptions{Client: client.Options{HTTP: &http.Client{Transport: noNetwork{}}}}

func unzip(t *testing.T, pack string) string {
	dir := filepath.Join(t.TempDir(), "pack")
	z := must(zip.OpenReader(pack))
	defer z.Close()
	return must(dir, os.CopyFS(dir, z))
}

func enrol(s *Store, parties ...*party) *Store {
	var roster []audit.RosterLine
	for _, p := range parties {
		roster = append(roster, audit.RosterLine{ID: p.in.ID(), Label: p.did})
	}
	return must(s, s.Configure(ctx, roster, testLog.Policy))
}

func newStore(t *testing.T, parties ...*party) *Store {
	s := must(Create(filepath.Join(t.TempDir(), "a store?#%")))
	t.Cleanup(func() { _ = s.Close() })
	return enrol(s, parties...)
}

// awaitEpoch returns once every lookup is as new as the parties' statements. Until
// then, that of an install which has not changed still comes from the epoch before.
func awaitEpoch(parties ...*party) {
	for _, p := range parties {
		_, _, err := audit.Lookup(ctx, p.in.ID(), 0, audit.Options{Policy: testLog.Policy})
		must(0, err)
	}
}

// awaitLaterSecond returns once every lookup is from a later second than all that has been anchored, which takes another statement.
func awaitLaterSecond(t *testing.T, parties ...*party) {
	awaitEpoch(parties...)
	nextSecond(time.Now())
	bystander := newParty(t)
	bystander.lines = append(bystander.lines, `"event":"tick","detail":{}`)
	bystander.anchor()
	awaitEpoch(bystander)
}

// gatherLater is gather, late enough for the store to know that a record is missing.
func gatherLater(t *testing.T, s *Store, parties ...*party) []*Imported {
	inParallel(parties, (*party).anchor)
	awaitLaterSecond(t, parties...)
	return gather(s, parties...)
}

// gather anchors the parties' chains, and imports them with their payloads.
func gather(s *Store, parties ...*party) (results []*Imported) {
	for _, p := range parties {
		p.anchor()
	}
	awaitEpoch(parties...)
	for _, p := range parties {
		results = append(results, must(s.Import(ctx, p.home, p.in.ID(), ImportOptions{})))
		must(s.PushPayloads(ctx, p.did, a2a.HomePayloads(p.home)))
	}
	return results
}

// describe writes findings as "call:reason", sorted.
func describe(v Verdict) string {
	var all []string
	for _, f := range v.Findings {
		all = append(all, strings.TrimPrefix(f.CallID+":"+string(f.Reason), ":"))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func ids(calls []Summary) string {
	var all []string
	for _, c := range calls {
		all = append(all, strings.Repeat(">", c.Depth)+c.CallID)
	}
	return strings.Join(all, " ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// nextSecond waits for the first whole second after t, as witnesses give no finer time.
func nextSecond(t time.Time) time.Time {
	next := t.Truncate(time.Second).Add(time.Second)
	<-time.After(time.Until(next))
	return next
}
