package audit

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

func receiptsIn(path string) (count int) {
	for name, text := range unzip(path) {
		if strings.HasSuffix(name, receiptsSuffix) {
			count += strings.Count(text, "\n")
		}
	}
	return count
}

func thinned(opts Options, resolution time.Duration) Options {
	opts.Resolution = resolution
	return opts
}

// auditWithTimes audits offline, and also returns the time that each record got.
func auditWithTimes(t *testing.T, path string, o *owner, opts Options) (*Report, map[uint64]time.Time) {
	times := map[uint64]time.Time{}
	opts.Range = func(r Range) error {
		for number := r.First; number <= r.Last; number++ {
			times[number] = r.By
		}
		return nil
	}
	return must(Audit(t.Context(), path, o.ids(), offline(opts))), times
}

// checkOnlyCoarser compares the times of the records that two packs show. It returns the thinned one's report.
func checkOnlyCoarser(t *testing.T, whole, thin string, o *owner, opts Options, resolution time.Duration) *Report {
	t.Helper()
	_, exact := auditWithTimes(t, whole, o, opts)
	r, coarse := auditWithTimes(t, thin, o, opts)
	var stated time.Duration
	if r.Resolution != nil {
		stated = r.Resolution.duration()
		if !r.Resolution.Bounded || stated > resolution {
			t.Fatalf("asked for %v, and got %+v", resolution, *r.Resolution)
		}
	}
	for number, was := range exact {
		isHidden := slices.ContainsFunc(r.Gaps, func(g Gap) bool { return g.First <= number && number <= g.Last })
		if later := coarse[number].Sub(was); later < 0 || later > stated && !isHidden {
			t.Fatalf("record %d is %v later, and the report says %v", number, later, stated)
		}
	}
	return r
}

func TestThinningLeapsOverADenseHistory(t *testing.T) {
	l, o := newScripted("log.example"), newOwner("dense")
	l.now = l.now.Add(-24 * time.Hour)
	const statements = 3000
	for i := range statements {
		l.now = l.now.Add(10 * time.Second)
		if i == 2000 {
			l.now = l.now.Add(5 * time.Hour)
		}
		l.accept(o.recordAt(l.now, 1, "event"))
	}
	l.now = time.Now()
	fetched := 0
	l.filter = func(w http.ResponseWriter, r *http.Request, log http.HandlerFunc) {
		if r.URL.Query().Get("limit") == "256" {
			fetched += 255
		}
		fetched++
		log(w, r)
	}
	opts := options(l)
	thin := packOf(t, o.home(t), o.ids(), thinned(opts, time.Hour))
	if kept := receiptsIn(thin); kept > 16 || fetched > statements/2 {
		t.Errorf("of %d receipts over 8 hours, it fetched up to %d and kept %d", statements, fetched, kept)
	}
	r, times := auditWithTimes(t, thin, o, opts)
	if !r.OK || r.WholeHistory || !r.Resolution.Bounded || r.Resolution.Seconds > 3600 {
		t.Fatalf("%+v", r)
	}
	mentions(t, r.Notes, "its times are coarse")
	for i, leaf := range l.leaves[:statements] {
		later := times[uint64(i+1)].Sub(leaf.time.Truncate(time.Second))
		if later < 0 || later > r.Resolution.duration() {
			t.Fatalf("record %d is dated %v after its anchor, and the report says %+v", i+1, later, *r.Resolution)
		}
	}
}

func TestThinnedPackAsksForAFinerOne(t *testing.T) {
	l, o := newScripted("log.example"), newOwner("steady")
	l.now = l.now.Add(-time.Hour)
	for range 12 {
		l.now = l.now.Add(5 * time.Minute)
		l.accept(o.recordAt(l.now, 1, "event"))
	}
	opts := options(l)
	thin := packOf(t, o.home(t), o.ids(), thinned(opts, 20*time.Minute))
	lag, silence, generous := opts, opts, opts
	lag.MaxLag, silence.MaxSilence, generous.MaxLag = 5*time.Minute, time.Hour, 21*time.Minute
	expect(t, "ok", thin, o.ids(), offline(generous))
	for _, demands := range []Options{lag, silence} {
		r := must(Audit(t.Context(), thin, o.ids(), offline(demands)))
		if r.Reason != Untrusted {
			t.Fatalf("%+v", r)
		}
		for _, f := range r.Findings {
			mentions(t, f.Advice, "ask for a finer pack")
		}
		expect(t, "ok", thin, o.ids(), demands)
	}

	// A pack that loses nothing is an ordinary one, and a failing chain keeps the receipts that locate its change.
	fine := packOf(t, o.home(t), o.ids(), thinned(opts, time.Minute))
	mentions(t, unzip(fine)[manifestName], "pack/v1")
	expect(t, "rewritten 7-7", packOf(t, o.rewrite(7, 12).home(t), o.ids(), thinned(opts, time.Hour)), o.ids(), offline(opts))
}

// Offline a hole before a gap leaves its excuse open. Online the log settles it either way.
func TestTheLogSettlesAGapBehindAHole(t *testing.T) {
	l, o := newScripted("log.example"), newOwner("pruned")
	l.now = l.now.Add(-time.Hour)
	for range 6 {
		l.now = l.now.Add(5 * time.Minute)
		l.accept(o.recordAt(l.now, 1, "event"))
	}
	l.now = time.Now()
	opts := options(l)
	holed := unzip(packOf(t, homeWithout(t, o, 1, 3), o.ids(), opts))
	for name, text := range holed {
		if strings.HasSuffix(name, receiptsSuffix) {
			receipts := strings.SplitAfter(text, "\n")
			holed[name] = strings.Join(slices.Delete(receipts, 1, 4), "")
		}
	}
	path := holed.folder(t)
	for statement, online := range map[int]string{1: "withheld 1-3", 3: "ok"} {
		opts.Since = l.leaves[statement].time
		expect(t, "untrusted 1-3", path, o.ids(), offline(opts))
		expect(t, online, path, o.ids(), opts)
	}
}

// Each life has bursts, pauses, heartbeats, records with wrong times, and perhaps gaps and a period.
func TestThinningOnlyCoarsens(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			minutes := func(most int) time.Duration { return time.Duration(1+random.IntN(most)) * time.Minute }
			l, o := newScripted("log.example"), newOwner("lived")
			l.now = l.now.Add(-48 * time.Hour)
			odd := random.IntN(40)
			for i := range 40 {
				l.now = l.now.Add(minutes([]int{3, 3, 10, 90}[random.IntN(4)]))
				ts := l.now
				if i == odd {
					ts = ts.Add(minutes(100) - 30*time.Minute)
				}
				l.accept(o.recordAt(ts, random.IntN(4), "event"))
			}
			l.now = l.now.Add(time.Minute)
			opts := options(l)
			opts.AsOf = l.now.Add(-time.Minute)
			if seed%2 == 1 {
				opts.Since = l.leaves[5+random.IntN(10)].time
			}
			home := o.home(t)
			if seed%3 == 0 {
				home = homeWithout(t, o, 25, 25+uint64(random.IntN(6)))
			}
			const resolution = 30 * time.Minute
			whole, thin := packOf(t, home, o.ids(), opts), packOf(t, home, o.ids(), thinned(opts, resolution))
			if receiptsIn(thin) >= receiptsIn(whole) {
				t.Fatal("nothing was left out")
			}
			coarse := checkOnlyCoarser(t, whole, thin, o, opts, resolution)
			exact := must(Audit(t.Context(), whole, o.ids(), offline(opts)))
			if gist(coarse) != gist(exact) || !slices.Equal(coarse.Gaps, exact.Gaps) || !coarse.LastStatement.Equal(exact.LastStatement) {
				t.Fatalf("thinned it gives %+v, and whole %+v", coarse, exact)
			}
			for range 6 {
				opts.MaxLag, opts.MaxSilence = minutes(80), minutes(200)*time.Duration(random.IntN(2))
				exact := must(Audit(t.Context(), whole, o.ids(), offline(opts)))
				coarse := must(Audit(t.Context(), thin, o.ids(), offline(opts)))
				if coarse.OK && !exact.OK || coarse.Reason.Wrong() != exact.Reason.Wrong() {
					t.Fatalf("with %v and %v, thinned it gives %s, and whole %s", opts.MaxLag, opts.MaxSilence, gist(coarse), gist(exact))
				}
			}
		})
	}
}

// homeWithout writes a chain with one gap.
func homeWithout(t *testing.T, o *owner, first, last uint64) string {
	builder := gap.NewBuilder(first)
	for _, line := range o.lines[first-1 : last] {
		builder.AddRecord(anchor.RecordLeafHash(sha256.Sum256([]byte(line))))
	}
	shown := slices.Concat(o.lines[:first-1], o.lines[last:], []string{""})
	return files{oatr.ChainFile: strings.Join(shown, "\n"), gap.File: string(must(gap.List{builder.Cut()}.Format()))}.folder(t)
}
