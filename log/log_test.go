package log

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

func TestLookupSeesEveryReceipt(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	_, answer, err := r.client.Lookup(t.Context(), in.id())
	if err != nil || answer.Statement != nil {
		t.Fatalf("lookup of an unknown install: %v, %v", answer, err)
	}
	for _, n := range []int{0, 3, 0, 10} {
		logged := in.anchor(n)
		_, answer, err := r.client.Lookup(t.Context(), in.id())
		check(t, err)
		if answer.Index != logged.Receipt.Index || answer.Statement.Seq != in.tree.Size() {
			t.Fatalf("lookup gives index %d, the receipt %d", answer.Index, logged.Receipt.Index)
		}
		if asOf := must(answer.Checkpoint.AsOf(time.Now())); time.Since(asOf) > time.Minute {
			t.Fatalf("a new lookup is as of %v", asOf)
		}
	}
	r.audit()
}

func TestRefusalsLogNothing(t *testing.T) {
	r := startRig(t)
	in, closed, unknown := r.newInstall(), r.newInstall(), r.newInstall()
	first := in.anchor(3).Receipt.Leaf
	rival := in.sign(2, "rival")
	in.anchor(4)
	closing, _ := closed.next(1, "")
	closing.Close = true
	closed.prev = must(closing.Sign(closed.key))
	must(r.client.Submit(t.Context(), closed.prev))

	edit := func(in *testInstall, n int, change func(*anchor.Statement)) []byte {
		s, _ := in.next(n, "")
		change(s)
		return must(s.Sign(in.key))
	}
	good := in.sign(1, "")
	for name, c := range map[string]struct {
		body   []byte
		status int
		reason string
	}{
		"empty":         {nil, 400, "malformed"},
		"not a note":    {[]byte("hello\n"), 400, "malformed"},
		"CRLF":          {bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n")), 400, "malformed"},
		"an epoch":      {must(r.client.Receipt(t.Context(), 0, 0)).Receipt.Leaf, 400, "malformed"},
		"oversized":     {bytes.Repeat([]byte("x"), 4097), 413, "too-large"},
		"altered":       {bytes.Replace(good, []byte("\n8\n"), []byte("\n9\n"), 1), 403, "bad-signature"},
		"replayed":      {first, 409, "not-latest"},
		"lost a race":   {rival, 409, "not-latest"},
		"no first":      {edit(unknown, 1, func(s *anchor.Statement) { s.Log, s.Prev = "", anchor.Hash{1} }), 409, "not-latest"},
		"cut":           {edit(in, 0, func(s *anchor.Statement) { s.Seq-- }), 409, "truncated"},
		"same length":   {edit(in, 0, func(s *anchor.Statement) { s.Root[0]++ }), 409, "rewritten"},
		"longer":        {edit(in, 5, func(s *anchor.Statement) { s.Proof[0][0]++ }), 409, "rewritten"},
		"after close":   {closed.sign(1, ""), 409, "closed"},
		"another's log": {edit(unknown, 1, func(s *anchor.Statement) { s.Log = "other.example" }), 409, "wrong-log"},
	} {
		// Hiding the length makes the request chunked.
		for _, body := range []io.Reader{bytes.NewReader(c.body), io.MultiReader(bytes.NewReader(c.body))} {
			resp := r.request("POST", "/v1/statements", body)
			var p client.Problem
			if err := json.Unmarshal(resp.body, &p); err != nil || resp.status != c.status || p.Status != c.status || p.Reason != c.reason ||
				p.Detail == "" || resp.header.Get("Content-Type") != "application/problem+json" {
				t.Errorf("%s: got %d %s, want %d %s", name, resp.status, resp.body, c.status, c.reason)
			}
		}
	}
	last := in.anchor(1)
	statements := 0
	for i := range last.Receipt.Index + 1 {
		if must(r.client.Receipt(t.Context(), i, 0)).Statement != nil {
			statements++
		}
	}
	if statements != 4 {
		t.Errorf("the log holds %d statements, want the 4 accepted ones", statements)
	}
}

func TestResendsAndRivals(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	in.anchor(1)
	leaves := [][]byte{in.sign(1, "a"), in.sign(1, "b")}
	var mu sync.Mutex
	indexes, refused := map[string]map[uint64]int{}, 0
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			leaf := leaves[i%2]
			logged, err := r.client.Submit(t.Context(), leaf)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				if refused++; !strings.Contains(err.Error(), "409 not-latest") {
					t.Error(err)
				}
				return
			}
			if indexes[string(leaf)] == nil {
				indexes[string(leaf)] = map[uint64]int{}
			}
			indexes[string(leaf)][logged.Receipt.Index]++
		})
	}
	wg.Wait()
	if len(indexes) != 1 || refused != 10 {
		t.Fatalf("%d rivals won, and %d of 20 requests were refused", len(indexes), refused)
	}
	r.restart()
	for leaf, seen := range indexes {
		if again := must(r.client.Submit(t.Context(), []byte(leaf))); seen[again.Receipt.Index] != 10 {
			t.Errorf("resends got the indexes %v, and %d after a restart", seen, again.Receipt.Index)
		}
	}
}

func TestReceiptsUseTheEarliestArchivedCheckpoint(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	for range 3 {
		in.anchor(1)
		_, _, err := r.client.Lookup(t.Context(), in.id()) // waits for an epoch
		check(t, err)
	}
	latest := must(r.client.Checkpoint(t.Context()))
	var archived []uint64
	for i := range latest.Size {
		if _, head, err := anchor.ParseEpoch(must(r.client.Receipt(t.Context(), i, 0)).Receipt.Leaf); err == nil {
			archived = append(archived, head.Size)
		}
	}
	if len(archived) != 4 {
		t.Fatalf("epochs of sizes %v, want one at start and one per statement", archived)
	}
	for index := range latest.Size {
		for minSize := range latest.Size + 1 {
			want := latest.Size
			for _, size := range archived {
				if size > index && size >= minSize {
					want = min(want, size)
				}
			}
			if got := must(r.client.Receipt(t.Context(), index, minSize)).Checkpoint.Size; got != want {
				t.Errorf("leaf %d at a size of at least %d: checkpoint %d, want %d", index, minSize, got, want)
			}
		}
	}
	receipt := must(anchor.ParseReceipt(r.request("GET", "/v1/receipts/0?size=latest", nil).body))
	if size := must(receipt.Verify(r.policy)).Size; size != latest.Size {
		t.Errorf("size=latest gives %d, want %d", size, latest.Size)
	}
}

func TestStatementPages(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	var want []uint64
	for _, n := range []int{2, 0, 3, 1, 0, 4} {
		want = append(want, in.anchor(n).Receipt.Index)
		r.newInstall().anchor(1)
	}
	var got []uint64
	for q, more := (client.Query{Limit: 4}), true; more; {
		page, m, err := r.client.Statements(t.Context(), in.id(), q)
		check(t, err)
		for _, logged := range page {
			got = append(got, logged.Receipt.Index)
		}
		q.MinIndex, more = got[len(got)-1]+1, m
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("pages give the indexes %v, want %v", got, want)
	}
	for record, index := range map[uint64]uint64{1: want[0], 3: want[2], 6: want[3], 10: want[5]} {
		page, _, err := r.client.Statements(t.Context(), in.id(), client.Query{From: record, Limit: 1})
		if err != nil || page[0].Receipt.Index != index {
			t.Errorf("record %d: %v, %v; want index %d", record, page, err, index)
		}
	}
	for _, id := range []anchor.ID{in.id(), {1}} {
		if page, more, err := r.client.Statements(t.Context(), id, client.Query{From: 11}); len(page) != 0 || more || err != nil {
			t.Errorf("a record that nothing covers: %v, %v, %v", page, more, err)
		}
	}
}

func TestTilesAndBadPaths(t *testing.T) {
	r := startRig(t)
	r.crowd(300)
	for path, want := range map[string]struct {
		cache, contentType string
		size               int
	}{
		"/tile/0/000":           {tile.CacheForever, "application/octet-stream", 8192},
		"/tile/0/000.p/7":       {tile.CacheForever, "application/octet-stream", 7 * 32},
		"/tile/0/001.p/40":      {tile.CacheForever, "application/octet-stream", 40 * 32},
		"/tile/1/000.p/1":       {tile.CacheForever, "application/octet-stream", 32},
		"/tile/entries/000.p/1": {tile.CacheForever, "application/octet-stream", 2 + len(must(r.client.Receipt(t.Context(), 0, 0)).Receipt.Leaf)},
		"/checkpoint":           {"no-cache", reply.TextPlain, 0},
	} {
		resp := r.request("GET", path, nil)
		if resp.status != 200 || resp.header.Get("Cache-Control") != want.cache || resp.header.Get("Content-Type") != want.contentType ||
			want.size != 0 && len(resp.body) != want.size {
			t.Errorf("%s: %d, %v, %d bytes", path, resp.status, resp.header, len(resp.body))
		}
	}
	id := anchor.ID{}.String()
	for path, status := range map[string]int{
		"/tile/0/001": 404, "/tile/0/001.p/255": 404, "/tile/entries/001": 404, "/tile/1/000.p/2": 404, "/tile/63/000.p/1": 404,
		"/tile/00/000": 404, "/tile/0/000.p/07": 404, "/tile/0/000.p/0": 404, "/tile/0/x000/000": 404, "/tile/0/": 404, "/tile/0/000.p/": 404,
		"/tile/0/x072/x057/x594/x037/x927/936": 404, "/tile/0/..%2f..%2f.state%2ftreeState": 404, "/.state/treeState": 404, "/key": 404,
		"/v1/receipts/9999": 404, "/v1/receipts/0?size=9999": 404, fmt.Sprint("/v1/receipts/", math.MaxInt64): 404,
		"/v1/receipts/-1": 400, "/v1/receipts/0?size=x": 400, "/v1/installs/abc": 400, "/v1/statements": 405,
		"/v1/installs/" + id + "/statements?limit=0": 400, "/v1/installs/" + id + "/statements?from=x": 400,
	} {
		resp := r.request("GET", path, nil)
		if resp.status != status || resp.header.Get("Cache-Control") != reply.NoStore || resp.header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%s: got %d %v, want an uncached problem %d", path, resp.status, resp.header, status)
		}
	}
	r.audit()
}

func TestReplayingAndPostQuantumWitnesses(t *testing.T) {
	r := newRig(t)
	r.setPolicy(2, r.addWitness(true, false), r.addWitness(true, true))
	r.start()
	r.crowd(20)
	in := r.newInstall()
	if n := len(in.anchor(1).Checkpoint.Cosignatures); n != 2 {
		t.Errorf("%d cosignatures, want 2", n)
	}
	r.restart()
	r.audit()
}

func TestStopFinishesWritesUnderWay(t *testing.T) {
	r := startRig(t)
	asked, release := make(chan struct{}), make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	for _, w := range r.witnesses {
		w.set(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
			tell()
			<-release
			w.real.ServeHTTP(rw, req)
		}))
	}
	result := make(chan error)
	go func() { _, err := r.newInstall().try(1); result <- err }()
	<-asked
	r.cancel()
	r.eventually("the log drains", func() bool { return r.log.Ready() != nil })
	_, err := r.newInstall().try(1)
	wantProblem(t, err, 503, "overloaded")
	close(release)
	check(t, <-result)
	check(t, r.wait())
}
