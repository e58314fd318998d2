package audit

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// retire returns the log's present policy as a part of a history, pinned at the log's present size.
func (l *scripted) retire() string {
	head := must(policy.ParseHead(l.checkpoint(uint64(len(l.leaves)))))
	return fmt.Sprintf("earlier %s\n%spin %s %d %s\n", formatTime(l.now), options(l).Policy.Source, l.origin, head.Size, head.Root)
}

func withHistory(opts Options, today Options, earlier ...string) Options {
	opts.Policy = must(policy.Parse([]byte("anchorlog/history/v1\n" + string(today.Policy.Source) + strings.Join(earlier, ""))))
	return opts
}

func TestOldRecordsKeepTheirTimesUnderAHistory(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	start := time.Now().Truncate(time.Second).Add(-1000 * day)
	var earlier []string
	var oldPack string
	for i, witness := range []string{"first", "second", "third"} {
		l.witness, l.now = witness, start.Add(time.Duration(i)*400*day)
		l.accept(o.recordAt(l.now, 2, "event"))
		if i == 0 {
			oldPack = packOf(t, o.home(t), o.ids(), options(l))
		}
		l.add([]byte("more"))
		earlier = append([]string{l.retire()}, earlier...)
	}
	l.now = time.Now()
	plain := options(l)
	plain.MaxLag = time.Minute
	history := withHistory(plain, plain, earlier[1:]...)

	expectBoth(t, "untrusted 1-1", o.home(t), o.ids(), plain)
	r := expectBoth(t, "ok", o.home(t), o.ids(), history)
	if len(r.Ranges) != 3 || !r.Ranges[0].By.Equal(start) || r.Ranges[0].Policy != 1 || r.Ranges[1].Policy != 2 || r.Ranges[2].Policy != 0 {
		t.Errorf("%+v", r.Ranges)
	}
	expect(t, "ok", disclosureOf(t, o.home(t), 1, o.ids(), history), o.ids(), offline(history))
	// A pack that was made without the history needs the log for the proofs. One with them is none the worse for a plain policy.
	expect(t, "untrusted 1-1", packOf(t, o.home(t), o.ids(), plain), o.ids(), offline(history))
	expect(t, "untrusted 1-1", packOf(t, o.home(t), o.ids(), history), o.ids(), offline(plain))
	history.AsOf = start
	mentions(t, expect(t, "untrusted", oldPack, o.ids(), offline(history)).Findings, "nothing proves that it is from before")
	expect(t, "ok", oldPack, o.ids(), history)

	// The first witness's key leaks, and vouches that a new record is as old as its ts says.
	l.witness, l.now = "first", start
	l.accept(o.recordAt(start, 1, "backdated"))
	l.witness, l.now = "third", time.Now()
	expectBoth(t, "untrusted 7-7", o.home(t), o.ids(), history)
}

func TestOldWitnessesCannotVouchForALaterTime(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(1)
	l.now = time.Now().Add(-10 * day)
	index := l.accept(o)
	l.add([]byte("more"))
	earlier := l.retire()
	l.leaves[index].time = time.Now()
	l.witness, l.now = "new", time.Now()
	history := withHistory(options(l), options(l), earlier)
	if r := expectBoth(t, "ok", o.home(t), o.ids(), history); r.Ranges[0].Policy != 0 || !r.LastStatement.IsZero() {
		t.Errorf("%+v", r)
	}
}

func TestALogThatHasEnded(t *testing.T) {
	t.Parallel()
	old, live, o := newScripted("old.test"), newScripted("live.test"), newOwner("a")
	old.now = time.Now().Truncate(time.Second).Add(-400 * day)
	old.accept(o.recordAt(old.now, 2, "event"))
	stale := old.lookup(o.id)
	beforeLate := old.lookup(o.id)
	late := old.accept(o.recordAt(old.now, 2, "event"))
	// An archive gives the last epoch under the last checkpoint.
	final := new(*beforeLate)
	final.Epoch = old.receipt(beforeLate.Epoch.Index, late+1)
	encode := base64.StdEncoding.EncodeToString
	end := fmt.Sprintf("end old.test %d %s %s unconfirmed\nlate old.test %s %d %s\n", final.Epoch.Index, anchor.LeafHash(final.Epoch.Leaf),
		encode(old.checkpoint(late+1)), o.id, late, encode(o.latest))
	history := withHistory(options(live, old), options(live), old.retire()+end)
	served := final
	old.filter = func(w http.ResponseWriter, r *http.Request, log http.HandlerFunc) {
		if strings.HasSuffix(r.URL.Path, o.id.String()) {
			must(w.Write(served.Bytes()))
			return
		}
		log(w, r)
	}

	history.MaxLag = time.Minute
	r := expectBoth(t, "ok", o.home(t), o.ids(), history)
	if r.Anchored != 4 || !r.Anchors[1].Ended || !r.Ranges[1].By.Equal(old.now) || time.Since(r.AsOf) > time.Hour {
		t.Errorf("%+v", r)
	}
	mentions(t, r.Notes, "No quorum of witnesses confirmed")
	expectBoth(t, "truncated 3-4", o.cut(2).home(t), o.ids(), history)
	served = stale
	expect(t, "stale", o.cut(2).home(t), o.ids(), history)
	served = beforeLate
	expect(t, "stale", o.cut(2).home(t), o.ids(), history)
	served = final

	moved := o.cut(4)
	moved.closing = true
	live.accept(moved)
	if r := expectBoth(t, "ok", moved.home(t), o.ids(), history); !r.Closed {
		t.Error("the series in the log that has ended keeps the chain open")
	}
	history.MaxLag = 0
	pack := packOf(t, moved.home(t), o.ids(), history)
	expectBoth(t, "after-close 5-5", moved.cut(4).record(1).home(t), o.ids(), history)

	old.filter = func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(http.StatusBadGateway) }
	expect(t, "unreachable", moved.home(t), o.ids(), history)
	expect(t, "ok", pack, o.ids(), history)
}
