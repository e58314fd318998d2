package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/log/devlog"
	"github.com/anchorlog/anchorlog/log/internal/browser"
)

// batchLines is how many lines the page hashes at a time. The suite's chains all fit into one such batch.
const batchLines = 1024

// A longPack has a linked chain of several batches, with statements on both sides of their edges.
type longPack struct {
	path   string
	policy []byte
	id     anchor.ID
}

func newLongPack(t *testing.T) longPack {
	dev := must(devlog.Start(t.TempDir()))
	defer dev.Close()
	home, file := t.TempDir(), filepath.Join(t.TempDir(), "app.log")
	must(0, os.WriteFile(file, nil, 0o644))
	in := must(install.Init(t.Context(), home, dev.Policy, install.InitOptions{File: file}))
	var chain []byte
	var head [32]byte
	records := 0
	for _, upTo := range []int{batchLines - 1, batchLines, batchLines + 1, 2 * batchLines, 3*batchLines + 5} {
		for ; records < upTo; records++ {
			line := fmt.Appendf(nil, `{"prevHash":"%x","ts":"2026-08-02T09:00:00Z","n":%d}`, head, records)
			head = sha256.Sum256(line)
			chain = append(append(chain, line...), '\n')
		}
		must(0, os.WriteFile(file, chain, 0o644))
		must(in.Submit(t.Context(), client.Options{}))
	}
	pack := longPack{path: filepath.Join(t.TempDir(), "long.zip"), policy: dev.Policy.Source, id: in.ID()}
	_, written, err := audit.Pack(t.Context(), pack.path, home, []anchor.ID{pack.id}, audit.Options{Policy: dev.Policy})
	if !written {
		t.Fatalf("no pack: %v", err)
	}
	return pack
}

func TestALongChain(t *testing.T) {
	pack := newLongPack(t)
	browser.Each(t, func(t *testing.T, tab *browser.Tab) {
		openSuite(t, tab)
		checkFaultsAtEdges(t, tab, pack)
		checkWrongForecasts(t, tab)
		checkSignaturesAreVerifiedOnce(t, tab)

		a := auditor{tab, t}
		a.fillIn(pack)
		a.watchProgress()
		a.interrupt(pack)
		a.breakWorkers()
		if complaints := a.Complaints(); len(complaints) > 0 {
			t.Errorf("the browser complains: %q", complaints)
		}
		checkNoOtherWorkerStarts(t, tab)
	})
}

// checkFaultsAtEdges holds the page against the command, with each fault just before and just after the end of a batch.
func checkFaultsAtEdges(t *testing.T, tab *browser.Tab, pack longPack) {
	if got := browser.Get[int](tab, "$hashing.batchLines"); got != batchLines {
		t.Fatalf("a batch has %d lines, so this test misses its edges", got)
	}
	faults := map[string]func(lines []string, at int) []string{
		"changed": func(lines []string, at int) []string {
			return slices.Replace(lines, at, at+1, strings.Replace(lines[at], `"n"`, `"m"`, 1))
		},
		"deleted":    func(lines []string, at int) []string { return slices.Delete(lines, at, at+1) },
		"made blank": func(lines []string, at int) []string { return slices.Replace(lines, at, at+1, "\n") },
		"torn":       func(lines []string, at int) []string { return append(lines[:at], lines[at][:40]) },
	}
	original := must(os.ReadFile(pack.path))
	in := must(zip.NewReader(bytes.NewReader(original), int64(len(original))))
	q := question{Installs: []anchor.ID{pack.id}, AsOf: time.Now().Add(-time.Hour).Truncate(time.Second)}
	rng := rand.New(rand.NewPCG(1, 1))
	for name, fault := range faults {
		// The page hashes the first batch, and two workers the next two.
		for _, at := range []int{batchLines - 1, batchLines, 2*batchLines - 1, 2 * batchLines} {
			damaged := rezip(rng, in, "audit.jsonl", func(_ *rand.Rand, chain []byte) []byte {
				return []byte(strings.Join(fault(strings.SplitAfter(string(chain), "\n"), at), ""))
			})
			path := filepath.Join(t.TempDir(), "pack.zip")
			must(0, os.WriteFile(path, damaged, 0o644))
			want, why := auditInGo(t, path, pack.policy, q)
			got := convert[essence](runCase(tab, "pack", map[string][]byte{"pack.zip": damaged, "policy": pack.policy}, q))
			if want.Reason == "" || want.Reason == "error" || !reflect.DeepEqual(got, want) {
				t.Errorf("line %d %s:\n\tGo: %+v\n\t\t%v\n\tJavaScript: %+v", at+1, name, want, why, got)
			}
		}
	}
}

// checkWrongForecasts builds one tree from the subtrees that were hashed ahead, and one from the leaves alone.
// The two must agree at every size, with gaps, and also when a line is passed over and a later leaf makes up for it.
func checkWrongForecasts(t *testing.T, tab *browser.Tab) {
	const firstDifference = `(async (gaps, passedOver, extra) => {
		const lines = Array.from({length: 1200}, (_, i) => ({bytes: $bytes.fromText("line " + i), terminated: true}));
		const [fast, plain] = [new $merkle.Tree(), new $merkle.Tree()];
		let number = 0;
		for await (const batch of $hashing.withHashes([lines], gaps)) {
			for (const {bytes, hash, subtree} of batch) {
				number++;
				if (number === passedOver) continue;
				if (number === extra) [fast, plain].forEach(tree => tree.add(hash));
				while (gaps.some(({first, last}) => first <= plain.size + 1 && plain.size < last)) {
					[fast, plain].forEach(tree => tree.addSubtree(hash, 1));
				}
				fast.add(hash, subtree);
				plain.add($sha256.sha256(bytes));
				if (fast.size !== plain.size || !$bytes.equal(fast.root(), plain.root())) return "at line " + number;
			}
		}
		return number === lines.length ? "none" : "lines are missing";
	})`
	for _, args := range []string{
		"[], 0, 0", "[], 1022, 1023", "[], 1030, 1033", "[], 0, 7",
		"[{first: 1, last: 3}, {first: 4, last: 5}, {first: 70, last: 70}, {first: 1031, last: 1100}], 0, 0",
	} {
		if got := browser.Get[string](tab, firstDifference+"("+args+")"); got != "none" {
			t.Errorf("with %s, the trees differ: %s", args, got)
		}
	}
}

// checkSignaturesAreVerifiedOnce opens one checkpoint many times, as a pack's receipts can, and then one with another text.
func checkSignaturesAreVerifiedOnce(t *testing.T, tab *browser.Tab) {
	files, _ := readCase(suite + "/receipt/good")
	got := browser.Get[struct {
		First, Later int
		Altered      string
	}](tab, fmt.Sprintf(`(async (policyText, receiptText) => {
		const policy = await $history.readPolicy($bytes.fromText(policyText));
		const {checkpoint} = $receipt.parseReceipt($bytes.toRaw($bytes.fromText(receiptText)));
		const open = (raw) => $checkpoint.openCheckpoint($checkpoint.parseCheckpoint(raw), policy);
		const verify = crypto.subtle.verify.bind(crypto.subtle);
		const calls = [];
		crypto.subtle.verify = (...args) => (calls.push($bytes.toHex(args[2])), verify(...args));
		await Promise.all([open(checkpoint.raw), open(checkpoint.raw)]);
		await open(checkpoint.raw);
		delete crypto.subtle.verify;
		const altered = await open(checkpoint.raw.replace("\n", "\n1")).then(() => "accepted", (error) => error.kind);
		return {first: new Set(calls).size, later: calls.length - new Set(calls).size, altered};
	})(%q, %q)`, files["policy"], files["receipt.tlog-proof"]))
	if got.First < 2 || got.Later != 0 || got.Altered != "false" {
		t.Errorf("%d signatures were verified, %d times too often, and an altered checkpoint is %s", got.First, got.Later, got.Altered)
	}
}

// workerControls let a test hold back what the page sends to its workers, and see which workers are alive.
const workerControls = `
var held = null;
var alive = new Set();
var onSend = (worker, args) => held ? held.push([worker, args]) : send.apply(worker, args);
var {postMessage: send, terminate} = Worker.prototype;
Worker.prototype.postMessage = function (...args) { alive.add(this); onSend(this, args); };
Worker.prototype.terminate = function () { alive.delete(this); terminate.call(this); };
function release() {
	for (const [worker, args] of held) send.apply(worker, args);
	held = null;
}`

const longVerdict = "OK: Complete as of"

func (a auditor) fillIn(pack longPack) {
	a.Run(workerControls)
	a.Choose("#evidence", pack.path)
	a.Run(fmt.Sprintf("policy.value = %q; installs.value = %q; document.getElementById('as-of').value = '1d'", pack.policy, pack.id))
}

// startHeld starts a check, which cannot end until the test releases the workers.
func (a auditor) startHeld() {
	a.Run(`held = []; document.getElementById("check").click()`)
	a.Wait("held.length > 0")
}

func (a auditor) watchProgress() {
	a.Run(`var values = [];
		new MutationObserver((changes) => values.push(...changes.map(({oldValue}) => Number(oldValue))))
			.observe(progress, {attributeFilter: ["value"], attributeOldValue: true})`)
	a.startHeld()
	a.Wait("progress.value === 1")
	a.want("#working", "Reading the chain 100% done Stop")
	if got := browser.Get[string](a.Tab, "progress.labels[0].textContent"); got != "Reading the chain" {
		a.t.Errorf("the bar's name is %q", got)
	}
	if got := browser.Get[int](a.Tab, "new Set(values.filter((value) => value > 0 && value < 1)).size"); got < 5 {
		a.t.Errorf("the bar stood at %d places between its ends", got)
	}
	a.Inspect("verifier-working")
	a.Run("release()")
	a.want("#summary", "3,077 records as anchored")
	a.Wait("working.hidden && alive.size === 0")
}

// interrupt stops one check, and drops another file on the next. Neither may show its verdict.
func (a auditor) interrupt(pack longPack) {
	a.startHeld()
	a.Focus("#stop")
	a.Press(browser.KeyEnter)
	a.Wait(`working.hidden && document.activeElement.id === "check"`)
	a.Run("release()")
	a.Wait("alive.size === 0")
	if browser.Get[bool](a.Tab, "result.hasChildNodes()") {
		a.t.Error("a check that was stopped shows a result")
	}

	a.startHeld()
	a.drop(map[string][]byte{"other.zip": []byte("PK")})
	a.Wait(`working.hidden && chosen.textContent.includes("other.zip")`)
	a.check("No verdict")
	a.Run("release()")
	a.Wait("alive.size === 0")
	a.want("#verdict h2", "No verdict")

	a.Choose("#evidence", pack.path)
	a.check(longVerdict)
}

// breakWorkers makes the workers fail in each way that they can. That gives no verdict, and does not spoil the next check.
func (a auditor) breakWorkers() {
	const clearResult = `form.dispatchEvent(new Event("input"));`
	for _, fault := range []string{
		`send.call(worker, {number: args[0].number, batch: {}})`,
		`worker.dispatchEvent(new ErrorEvent("error", {message: "out of memory"}))`,
		`worker.dispatchEvent(new MessageEvent("messageerror"))`,
		`{ throw new DOMException("no room", "DataCloneError"); }`,
	} {
		a.Run(clearResult + "onSend = (worker, args) => " + fault)
		a.check("No verdict: The check could not be finished (Error: a background task that hashes the records failed")
		a.Wait("alive.size === 0")
	}
	a.Run(clearResult + "onSend = (worker, args) => send.apply(worker, args)")
	a.check(longVerdict)
}

// checkNoOtherWorkerStarts shows that the page has used up the one way to a worker that its security policy leaves.
func checkNoOtherWorkerStarts(t *testing.T, tab *browser.Tab) {
	if !browser.Get[bool](tab, `"trustedTypes" in globalThis`) {
		t.Log("this browser has no Trusted Types")
		return
	}
	for _, attempt := range []string{
		`new Worker(URL.createObjectURL(new Blob([""])))`,
		`trustedTypes.createPolicy("worker", {})`,
		`trustedTypes.createPolicy("default", {})`,
	} {
		// Firefox exempts a test's own script from the policy, but not what a timer runs later.
		if !browser.Get[bool](tab, "new Promise((later) => setTimeout(later)).then(() => "+attempt+").then(() => false, () => true)") {
			t.Errorf("the page allows %s", attempt)
		}
	}
}
