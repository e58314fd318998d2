package log

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/internal/stamp"
	"github.com/anchorlog/anchorlog/internal/stamp/stamptest"
)

// awaitStamp returns the verified proof that the log gives, once a stamp covers index.
func (r *rig) awaitStamp(index, upTo uint64) *stamp.Proof {
	r.t.Helper()
	var answer []byte
	r.eventually("a stamp covers the leaf", func() bool {
		answer = must(r.client.ReadStampProof(r.t.Context(), index, upTo))
		return answer != nil
	})
	proof := must(stamp.ParseProofs(answer))[0]
	_, _, err := proof.Open(nil)
	check(r.t, err)
	return proof
}

// raisedStampMetrics counts the stamper's metrics that are above zero.
func raisedStampMetrics(metrics *prometheus.Registry) (raised int) {
	for _, family := range must(metrics.Gather()) {
		metric := family.GetMetric()[0]
		if strings.Contains(family.GetName(), "_stamp_") && metric.GetCounter().GetValue()+metric.GetGauge().GetValue() > 0 {
			raised++
		}
	}
	return raised
}

func TestStampsAreFoundAfterAnyRestart(t *testing.T) {
	r := newRig(t)
	authority := stamptest.Start(t, stamptest.Signer{})
	r.configure = func(cfg *Config) { cfg.TSA, cfg.TSAInterval = authority.URL, 20*time.Millisecond }
	r.start()
	in := r.newInstall()
	var indexes, sizes []uint64
	for range 3 {
		index := in.anchor(1).Receipt.Index
		indexes = append(indexes, index)
		sizes = append(sizes, r.awaitStamp(index, index).Head.Size)
	}

	// Nothing shows that a stamp will not come, so ten intervals are left to pass, and an epoch.
	last := must(r.log.derived.LastStamp())
	_, _, err := r.client.Lookup(t.Context(), in.id())
	check(t, err)
	<-time.After(200 * time.Millisecond)
	if now := must(r.log.derived.LastStamp()); now != last {
		t.Fatalf("an idle log added the stamp %+v after %+v", now, last)
	}

	r.configure = func(*Config) {}
	// The first release leaves the snapshot without the mark and the file of stamps.
	for _, lost := range [][]string{nil, {"stamps"}, {"stamps", "stamps-mark"}, {"snapshot"}} {
		check(t, r.stop())
		for _, name := range lost {
			check(t, os.Remove(r.path("derived", name)))
		}
		r.start()
		for i, index := range indexes {
			proof := r.awaitStamp(index, indexes[2])
			if proof.Index != index || proof.Head.Size != sizes[i] {
				t.Fatalf("without %v, leaf %d gives leaf %d under a stamp of size %d", lost, index, proof.Index, proof.Head.Size)
			}
		}
		if n := must(r.log.derived.Statements(r.log.state.status().leaves)); n != 3 {
			t.Fatalf("without %v, the log counts %d statements", lost, n)
		}
	}
	r.audit()
}

func TestAnAuthorityInTroubleDelaysNothing(t *testing.T) {
	r := newRig(t)
	authority := stamptest.Start(t, stamptest.Signer{})
	front := newSwappable(t)
	var asked atomic.Bool
	release := make(chan struct{})
	front.set(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		asked.Store(true)
		select {
		case <-release:
		case <-request.Context().Done():
		}
		_, _ = w.Write([]byte("no token"))
	}))
	metrics := prometheus.NewRegistry()
	r.configure = func(cfg *Config) { cfg.TSA, cfg.TSAInterval, cfg.Metrics = front.URL, 20*time.Millisecond, metrics }
	r.start()
	in := r.newInstall()
	first := in.anchor(1).Receipt.Index
	r.eventually("the authority is asked", asked.Load)
	second := in.anchor(1).Receipt.Index
	in.anchor(1)

	close(release)
	r.eventually("the log complains", func() bool { return strings.Contains(r.output.String(), "no RFC 3161 response") })
	shown := raisedStampMetrics(metrics)
	if shown != 2 || must(r.client.ReadStampProof(t.Context(), first, first)) != nil {
		t.Fatalf("%d metrics show the trouble, or a stamp was logged", shown)
	}

	front.set(authority)
	if proof := r.awaitStamp(first, second); proof.Index != second {
		t.Fatalf("the stamp proves leaf %d, and the series was asked for up to %d", proof.Index, second)
	}
}

func TestThePagesCountNoStampAsAStatement(t *testing.T) {
	r := newRig(t)
	authority := stamptest.Start(t, stamptest.Signer{})
	r.configure = func(cfg *Config) { cfg.TSA, cfg.TSAInterval = authority.URL, 20*time.Millisecond }
	r.start()
	in := r.newInstall()
	for range 2 {
		index := in.anchor(1).Receipt.Index
		r.awaitStamp(index, index)
	}
	page := string(r.request("GET", "/", nil).body)
	if !strings.Contains(page, `<dd id="statements">2</dd>`) || strings.Count(page, `aria-label="Receipt for leaf`) != 2 {
		t.Errorf("the page does not count and list two statements:\n%s", page)
	}
}

func TestARetiredLogAddsNoStamp(t *testing.T) {
	r := newRig(t)
	authority := stamptest.Start(t, stamptest.Signer{})
	front := newSwappable(t)
	var asked atomic.Int32
	retired := make(chan struct{})
	front.set(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		asked.Add(1)
		select {
		case <-retired:
		case <-t.Context().Done():
		}
		authority.ServeHTTP(w, request)
	}))
	metrics := prometheus.NewRegistry()
	r.configure = func(cfg *Config) { cfg.TSA, cfg.TSAInterval, cfg.Metrics = front.URL, 20*time.Millisecond, metrics }
	r.start()
	index := r.newInstall().anchor(1).Receipt.Index
	r.eventually("the authority is asked", func() bool { return asked.Load() > 0 })

	// The token arrives after the last epoch. Once the stamper has given up, its metric says that nothing waits.
	ending := must(Retire(t.Context(), r.dir))
	close(retired)
	r.eventually("the stamper ends", func() bool { return raisedStampMetrics(metrics) == 0 })
	if size := must(r.log.tree.NextIndex(t.Context())); size != ending.Leaves {
		t.Errorf("the log ended with %d leaves, and has %d", ending.Leaves, size)
	}
	if must(r.client.ReadStampProof(t.Context(), index, index)) != nil {
		t.Error("the retired log has a stamp")
	}
}
