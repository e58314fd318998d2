package drop

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

func TestDropping(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"prune goes by anchors":          pruneGoesByAnchors,
		"prune cuts at an earlier key":   pruneCutsAtEarlierKey,
		"prune keeps a loss visible":     pruneKeepsLossVisible,
		"erase cuts at every statement":  eraseCutsAtEveryStatement,
		"a changed chain stays":          changedChainStays,
		"gaps without the key are seen":  gapsWithoutKeyAreSeen,
		"call numbers go on":             callNumbersGoOn,
		"an older state raises no alarm": olderStateRaisesNoAlarm,
		"a broken link stays on record":  brokenLinkStaysOnRecord,
	})
}

func pruneGoesByAnchors(t *testing.T) {
	r := newRig(t)
	state := statedir.Of(r.home, "")
	log := server.Policy.Logs[0]
	r.anchor("expired", 3)
	lookup, _, err := must(client.New(server.Policy, log, client.Options{})).Lookup(t.Context(), r.in.ID())
	check(t, err)
	check(t, state.KeepLookup(lookup, log.Origin, time.Now().Add(-time.Hour)))
	r.record("expired", 1)
	r.mustErase("2")
	before := r.anchorOld(2)
	r.anchor("stays", 2)
	r.record("stays", 1)

	chain := r.read(oatr.ChainFile)
	dry := must(Prune(t.Context(), r.home, before, Options{DryRun: true}))
	if !bytes.Equal(chain, r.read(oatr.ChainFile)) {
		t.Error("a dry run changed the chain")
	}
	result := r.prune(before)
	if result.Dropped != "1,3-7" || result.Omitted != 7 || result.Event != 11 || result.Lookups == 0 {
		t.Errorf("%+v", result)
	}
	if dry.Dropped != result.Dropped || dry.Bytes != result.Bytes || dry.Lookups != result.Lookups {
		t.Errorf("the dry run said %+v", dry)
	}
	r.wantGaps("[1-7]")
	r.wantShown("stays", 3)
	r.wantTidy()
	r.wantSound(before)
	if r.audit(time.Time{}).Reason != "withheld" {
		t.Error("an audit of everything does not miss the records")
	}
	again := r.prune(before)
	if again.Count != 0 || again.Lookups != 0 || r.verify().Records != 11 {
		t.Errorf("a second run did something: %+v", again)
	}
}

func pruneCutsAtEarlierKey(t *testing.T) {
	r := newRig(t)
	r.anchor("expired", 2)
	r.anchor("expired", 1)
	r.newKey()
	before := r.anchorOld(2)
	r.newKey()
	r.prune(before)
	r.wantGaps("[1-3 4-5]")
	r.wantSound(before)
}

func pruneKeepsLossVisible(t *testing.T) {
	r := newRig(t)
	r.anchor("expired", 1)
	r.anchor("expired", 1)
	chain, seal := r.read(oatr.ChainFile), r.read(oatr.SealFile)
	r.anchor("lost", 2)
	r.write(oatr.ChainFile, chain)
	r.write(oatr.SealFile, seal)
	r.newKey()
	before := r.anchorOld(4)
	was := r.audit(time.Time{})
	result := r.prune(before)
	r.wantGaps("[1-2 3-4 5-6]")
	now := r.audit(time.Time{})
	if now.Reason != "rewritten" || now.Findings[0].First != was.Findings[0].First || len(result.Warnings) != 1 {
		t.Errorf("the findings were %+v, and are %+v; warnings: %v", was.Findings, now.Findings, result.Warnings)
	}
}

func eraseCutsAtEveryStatement(t *testing.T) {
	r := newRig(t)
	r.anchor("a", 3)
	r.newKey()
	r.anchor("b", 2)
	r.anchor("c", 2)
	r.record("d", 3)
	check(t, os.Chmod(r.path(oatr.ChainFile), 0o640))
	r.mustErase("2-6,9-10")
	r.wantGaps("[2-3 4-5 6 9-10]")
	result := r.mustErase("6-7")
	r.wantGaps("[2-3 4-5 6 7 9-10]")
	if result.Dropped != "7" || r.verify().Dropped != 8 || !r.verify().OK {
		t.Errorf("%+v, %+v", result, r.verify())
	}
	for _, finding := range r.audit(time.Time{}).Findings {
		if finding.Reason != "withheld" {
			t.Errorf("%+v", finding)
		}
	}
	if must(os.Stat(r.path(gap.File))).Mode() != must(os.Stat(r.path(oatr.ChainFile))).Mode() {
		t.Error("the gaps have other permissions than the chain")
	}
}

func (r *rig) wantFault(err error, reason string) {
	r.Helper()
	fault, ok := errors.AsType[*oatr.Fault](err)
	if !ok || fault.Reason != reason {
		r.Errorf("got %v, want %s", err, reason)
	}
}

func changedChainStays(t *testing.T) {
	r := newRig(t)
	before := r.anchorOld(3)
	changed := bytes.Replace(r.read(oatr.ChainFile), []byte("expired"), []byte("changed"), 1)
	r.write(oatr.ChainFile, changed)
	_, err := r.erase("1")
	r.wantFault(err, "rewritten")
	_, err = Prune(t.Context(), r.home, before, Options{})
	r.wantFault(err, "rewritten")

	// The plan checks for itself, in case the change comes after the first check.
	latest := must(statedir.Of(r.home, "").ReadReceipt(r.in.ID(), server.Policy))
	selected := selection{event: gap.EraseEvent, records: recordset.Set{{First: 1, Last: 1}}, roots: map[uint64]anchor.Hash{3: latest.Root}}
	_, err = makePlan(t.Context(), bytes.NewReader(changed), nil, selected, 3)
	r.wantFault(err, "rewritten")
	if !bytes.Equal(r.read(oatr.ChainFile), changed) {
		t.Error("the chain was touched")
	}
}

func gapsWithoutKeyAreSeen(t *testing.T) {
	r := newRig(t)
	r.anchor("note", 3)
	lines := slices.Collect(bytes.Lines(r.read(oatr.ChainFile)))
	selected := selection{event: gap.EraseEvent, records: recordset.Set{{First: 2, Last: 2}}}
	p := must(makePlan(t.Context(), bytes.NewReader(r.read(oatr.ChainFile)), nil, selected, 3))
	r.write(oatr.ChainFile, slices.Concat(lines[0], lines[2]))
	r.write(gap.File, must(p.gaps.Format()))
	wantSeen := func() {
		t.Helper()
		if r.verify().Reason != gap.Unrecorded {
			t.Errorf("verify: %+v", r.verify())
		}
		_, err := r.in.Status(t.Context(), nil)
		r.wantFault(err, gap.Unrecorded)
		_, err = r.erase("1")
		r.wantFault(err, gap.Unrecorded)
	}
	wantSeen()

	// The next recorder seals one record that it finds after the seal, which must not make that the chain's own event.
	event := fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":"2026-01-01T00:00:00Z","event":%q,"detail":{"gapsSha256":%q,"root":%q}}`+"\n",
		p.end.Head[:], gap.EraseEvent, p.detail.Gaps, p.detail.Root)
	r.write(oatr.ChainFile, slices.Concat(lines[0], lines[2], event))
	r.record("note", 1)
	wantSeen()
	check(t, os.Remove(r.path(oatr.KeyFile)))
	_, err := oatr.Reseal(t.Context(), r.home, nil)
	r.wantFault(err, gap.Unrecorded)
}

func callNumbersGoOn(t *testing.T) {
	r := newRig(t)
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	newRecorder := func() *a2a.Recorder { return must(a2a.NewRecorder(r.home, key, a2a.RecorderOptions{})) }
	wantNumber := func(rec *a2a.Recorder, want uint64) {
		t.Helper()
		call := newCall(rec)
		check(t, rec.Append(t.Context(), a2a.Caller, call))
		if call.CallerSequence != want {
			t.Errorf("the call has the number %d, want %d", call.CallerSequence, want)
		}
	}
	running := newRecorder()
	wantNumber(running, 1)
	wantNumber(running, 2)
	r.mustErase("2")
	// This prune also drops the erasure's event.
	r.prune(r.anchorOld(1))
	wantNumber(newRecorder(), 3)
	r.mustErase("6")
	wantNumber(running, 4)
}

func olderStateRaisesNoAlarm(t *testing.T) {
	r := newRig(t)
	r.anchor("expired", 2)
	receiptFile := filepath.Join("anchor", statedir.ReceiptFile)
	oldReceipt := r.read(receiptFile)
	middle := r.anchorOld(2)
	before := r.anchorOld(3)
	r.anchor(strings.Repeat("stays", 10), 3)
	frontierFile := filepath.Join("anchor", statedir.FrontierFile)
	oldFrontier := r.read(frontierFile)
	r.record("stays", 9)
	r.prune(middle)

	// A crash after the swap leaves a frontier with the old chain's offsets.
	r.write(frontierFile, oldFrontier)
	opts := audit.Options{Policy: server.Policy, Since: before}
	report, _, err := audit.Pack(t.Context(), filepath.Join(t.TempDir(), "p.zip"), r.home, r.ids, opts)
	if err != nil || !report.OK || report.Omitted != 7 {
		t.Errorf("pack: %v, %+v", err, report)
	}
	r.write(receiptFile, oldReceipt)
	r.anchor("stays", 1)
}

func brokenLinkStaysOnRecord(t *testing.T) {
	r := newRig(t)
	r.record("first", 1)
	r.record("note", 2)
	r.write(oatr.ChainFile, bytes.Replace(r.read(oatr.ChainFile), []byte("first"), []byte("other"), 1))
	result := r.mustErase("1")
	r.wantShown(`"brokenLinks":"2"`, 1)
	if !slices.ContainsFunc(result.Warnings, func(f *oatr.Fault) bool { return f.Reason == "broken-link-dropped" }) {
		t.Errorf("warnings: %v", result.Warnings)
	}
}

func newCall(rec *a2a.Recorder) *a2a.Record {
	hash, _ := a2a.HashPayload(nil)
	return &a2a.Record{
		CallID: "c1", CalleeDID: rec.DID(), CalleeNetworkID: "n", Capability: "pay", CapabilityVersion: "1",
		PactReference: hash, PactVersion: "1", InputHash: hash, OutputHash: hash, AttestationFingerprint: hash,
		PayloadStorageRef: "payloads/", Status: a2a.StatusSuccess, RequestSentAt: time.Now(), ResponseReceivedAt: time.Now(),
	}
}
