package log

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/log/internal/limit"
)

func batchOf(leaves ...[]byte) io.Reader {
	var request []byte
	for _, leaf := range leaves {
		request = batch.Append(request, leaf)
	}
	return bytes.NewReader(request)
}

// prepare signs an install's next statement, which the rig's audit sends again.
func (in *testInstall) prepare() []byte {
	s, tree := in.next(1, "")
	in.pending, in.pendingTree = must(s.Sign(in.key)), tree
	return in.pending
}

// presume is prepare, and then carries on as if the statement had been accepted.
func (in *testInstall) presume() []byte {
	leaf := in.prepare()
	in.prev, in.tree, in.pending = in.pending, in.pendingTree, nil
	return leaf
}

func (r *rig) prepareMany(n int) (leaves [][]byte) {
	for _, in := range r.newInstalls(n) {
		leaves = append(leaves, in.prepare())
	}
	return leaves
}

// A batchOutcome is what a batch got. Each of reasons is "ok", or that of a problem.
type batchOutcome struct {
	batch.Answer
	receipts []*anchor.Receipt
	reasons  []string
}

// sendBatch verifies every receipt from its bytes, as an auditor would.
func (r *rig) sendBatch(leaves [][]byte, header ...string) batchOutcome {
	r.t.Helper()
	resp := r.request("POST", batch.Path, batchOf(leaves...), header...)
	if resp.status != http.StatusOK {
		r.t.Fatalf("HTTP %d: %s", resp.status, resp.body)
	}
	var got batchOutcome
	var err error
	_, got.receipts, err = batch.Open(resp.body, leaves)
	check(r.t, err)
	check(r.t, json.Unmarshal(resp.body, &got.Answer))
	for i, result := range got.Results {
		if result.Problem != nil {
			got.reasons = append(got.reasons, result.Problem.Reason)
			continue
		}
		got.reasons = append(got.reasons, "ok")
		_, err := must(anchor.ParseReceipt(got.receipts[i].Bytes())).Verify(r.policy)
		check(r.t, err)
		r.receipts = append(r.receipts, got.receipts[i])
	}
	return got
}

func (got batchOutcome) want(t *testing.T, reasons string) {
	t.Helper()
	if !slices.Equal(got.reasons, strings.Fields(reasons)) {
		t.Fatalf("got %v, want %s", got.reasons, reasons)
	}
}

// holdWitnesses keeps every checkpoint back until release is called.
func (r *rig) holdWitnesses() (release func()) {
	r.settled()
	held := make(chan struct{})
	for _, w := range r.witnesses {
		w.set(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
			<-held
			w.real.ServeHTTP(rw, req)
		}))
	}
	release = sync.OnceFunc(func() { close(held) })
	r.t.Cleanup(release)
	return release
}

func TestBatchGivesEachItsOwnOutcome(t *testing.T) {
	r := startRig(t)
	resent := r.newInstall().anchor(2).Receipt.Leaf
	moved := r.newInstall()
	outdated := moved.anchor(1).Receipt.Leaf
	moved.anchor(1)
	shrunk := r.newInstall()
	shrunk.anchor(3)
	truncated := must((&anchor.Statement{Seq: 1, Prev: anchor.LeafHash(shrunk.prev)}).Sign(shrunk.key))
	forged := bytes.Replace(r.newInstall().sign(1, ""), []byte("\n1\n"), []byte("\n2\n"), 1)
	r.settled()

	leaves := [][]byte{resent, outdated, truncated, forged, []byte("nonsense\n"), {}, make([]byte, 5000)}
	hard := len(leaves)
	leaves = append(leaves, r.prepareMany(batch.MaxStatements-hard)...)
	got := r.sendBatch(leaves)
	got.want(t, "ok not-latest truncated bad-signature malformed malformed too-large"+strings.Repeat(" ok", len(leaves)-hard))
	carried := map[string]bool{}
	for _, proof := range got.Proofs {
		if carried[proof.Checkpoint] {
			t.Errorf("a checkpoint comes twice: %s", proof.Checkpoint)
		}
		carried[proof.Checkpoint] = true
	}

	for i, leaf := range leaves[:hard] {
		alone := r.request("POST", "/v1/statements", bytes.NewReader(leaf))
		var want []byte
		if problem := got.Results[i].Problem; problem != nil {
			want = append(must(json.Marshal(problem)), '\n')
		} else {
			want = got.receipts[i].Bytes()
		}
		if !bytes.Equal(alone.body, want) {
			t.Errorf("statement %d gets\n%s\nalone, and in a batch\n%s", i, alone.body, want)
		}
	}
	r.audit()
}

func TestBatchTakesOneInstallsStatementsInOrder(t *testing.T) {
	r := startRig(t)
	series, twice, rivals := r.newInstall(), r.newInstall(), r.newInstall()
	first, second := series.presume(), series.presume()
	loser := rivals.sign(1, "another")
	got := r.sendBatch([][]byte{first, twice.prepare(), rivals.prepare(), second, twice.pending, loser})
	got.want(t, "ok ok ok ok ok not-latest")
	if got.receipts[1].Index != got.receipts[4].Index {
		t.Error("one statement was logged twice")
	}
	r.audit()
}

// Each statement of one install takes a checkpoint, so this series would need 25 seconds.
func TestBatchDoesNotWaitForEveryStraggler(t *testing.T) {
	r := startRig(t)
	leaves := r.prepareMany(1)
	long := r.newInstall()
	for len(leaves) < batch.MaxStatements {
		leaves = append(leaves, long.presume())
	}
	got := r.sendBatch(leaves)
	late := slices.Index(got.reasons, "overloaded")
	if late < 2 {
		t.Fatal(got.reasons)
	}
	got.want(t, strings.Repeat("ok ", late)+strings.Repeat("overloaded ", len(leaves)-late))
}

func TestBatchIsNoWayRoundTheLimits(t *testing.T) {
	r := newRig(t)
	r.configure = func(c *Config) { c.StatementsPerMinute, c.InstallsPerHour = 1, 3 }
	r.start()
	eager := r.newInstall()
	leaves := append([][]byte{eager.presume(), eager.presume()}, r.prepareMany(4)...)
	got := r.sendBatch(leaves)
	got.want(t, "ok rate-limited ok ok rate-limited rate-limited")

	alone := r.request("POST", "/v1/statements", bytes.NewReader(leaves[5]))
	wait, _ := strconv.Atoi(alone.header.Get("Retry-After"))
	inBatch := int(got.Results[5].Problem.RetryAfter)
	if alone.status != 429 || inBatch < wait || inBatch > 20*60 {
		t.Errorf("alone, HTTP %d and a wait of %d s; in the batch, %d s", alone.status, wait, inBatch)
	}
}

func TestBatchNeedsATokenForEachNewInstall(t *testing.T) {
	r := newRig(t)
	r.configure = func(c *Config) {
		c.InstallsPerHour = 2
		c.Admit = func(token string) bool { return token == "a" }
		c.TokenLabel = func(string) string { return "laptops" }
	}
	r.start()
	known := r.newInstall()
	r.sendBatch([][]byte{known.presume()}, "Authorization", "Bearer a").want(t, "ok")
	fresh := r.prepareMany(2)
	r.sendBatch(append(fresh, known.presume())).want(t, "not-admitted not-admitted ok")
	r.sendBatch(fresh, "Authorization", "Bearer b").want(t, "not-admitted not-admitted")
	r.sendBatch(fresh, "Authorization", "Bearer a").want(t, "ok rate-limited")
	if n := strings.Count(r.output.String(), "tokenLabel=laptops"); n != 2 {
		t.Errorf("the output names %d of 2 new installs", n)
	}
}

func TestBatchRequestsAreBounded(t *testing.T) {
	r := newRig(t)
	r.tamper = func(l *Log) { l.gates.uploads = make(limit.Gate, 1) }
	r.start()
	post := func(body io.Reader) *http.Request { return httptest.NewRequest("POST", batch.Path, body) }
	huge := make([]byte, batch.MaxRequestSize+1)
	for name, c := range map[string]struct {
		body io.Reader
		want int
	}{
		"empty":          {batchOf(), 400},
		"unframed":       {bytes.NewReader(r.newInstall().sign(1, "")), 400},
		"too many":       {batchOf(make([][]byte, batch.MaxStatements+1)...), 413},
		"too large":      {bytes.NewReader(huge), 413},
		"of no set size": {io.MultiReader(bytes.NewReader(huge)), 413},
	} {
		if got := <-r.flood(1, func(int) *http.Request { return post(c.body) }); got != c.want {
			t.Errorf("a batch that is %s gets HTTP %d, want %d", name, got, c.want)
		}
	}

	// A slow sender keeps out other batches at worst.
	body, sender := io.Pipe()
	slow := r.flood(1, func(int) *http.Request { return post(body) })
	must(sender.Write([]byte{1}))
	if got := r.request("POST", batch.Path, batchOf(nil)).status; got != 503 {
		t.Errorf("HTTP %d with no room for a body", got)
	}
	r.newInstall().anchor(1)
	sender.CloseWithError(io.ErrUnexpectedEOF)
	if got := <-slow; got != 400 {
		t.Errorf("half a batch gets HTTP %d", got)
	}
}

func TestBatchesLeaveRoomAndSendersMayLeave(t *testing.T) {
	r := newRig(t)
	r.tamper = func(l *Log) { l.gates.statements = make(limit.Gate, 8) }
	r.start()
	r.sendBatch(r.prepareMany(9)).want(t, strings.Repeat("ok ", 7)+"overloaded overloaded")
	r.eventually("the places are free", func() bool { return len(r.log.gates.statements) == 0 })

	release := r.holdWitnesses()
	gone, leave := context.WithCancel(t.Context())
	leave()
	for range 3 {
		r.log.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, "POST", batch.Path, batchOf(r.prepareMany(6)...)))
	}
	if pending, places := r.log.state.status().pending, len(r.log.gates.statements); pending != 8 || places != 0 {
		t.Errorf("%d statements are under way with room for 8, and %d places are still taken", pending, places)
	}
	release()
	r.eventually("the backlog is logged", func() bool { return r.log.state.status().pending == 0 })
	r.audit()
}

func TestBatchAnswerHasBoundedRoom(t *testing.T) {
	r := startRig(t)
	leaf := r.newInstall().anchor(1).Receipt.Leaf
	sub := must(r.log.verifiers.begin(leaf).await(t.Context(), func() limit.Sender { return limit.Sender{} }))
	logged := must(r.log.place(t.Context(), sub))
	members := make([]member, 40)
	for i := range members {
		padded := *logged
		padded.earlier = &anchor.Receipt{Checkpoint: fmt.Appendf(nil, "%s%64000d\n", logged.signedCheckpoint(), i)}
		members[i].logged = &padded
	}
	answer := r.log.answerFor(t.Context(), httptest.NewRequest("POST", batch.Path, nil), members)
	last := answer.Results[len(members)-1].Problem
	if len(answer.Proofs) != 32 || last == nil || last.Status != 503 || last.RetryAfter == 0 {
		t.Errorf("%d large checkpoints in one answer, and the last statement gets %+v", len(answer.Proofs), last)
	}
}
