package audit

import (
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// lifeWith makes a statement, with a record, at each of these times before now.
func lifeWith(agos ...time.Duration) (*scripted, *owner) {
	l, o, now := newScripted("log.test"), newOwner("a"), time.Now().Truncate(time.Second)
	for _, ago := range agos {
		l.now = now.Add(-ago)
		l.accept(o.recordAt(l.now, 1, "event"))
	}
	l.now = now
	return l, o
}

func silence(l *scripted, limit time.Duration) Options {
	opts := options(l)
	opts.MaxSilence = limit
	return opts
}

func TestSilenceUpToTheAsOfTime(t *testing.T) {
	t.Parallel()
	l, o := lifeWith(4*time.Hour, 3*time.Hour)
	if r := expectBoth(t, "ok", o.home(t), o.ids(), silence(l, 3*time.Hour)); !r.LastStatement.Equal(l.now.Add(-3*time.Hour)) || r.Closed {
		t.Errorf("%+v", r)
	}
	opts := silence(l, 3*time.Hour-time.Second)
	expectBoth(t, "silent", o.home(t), o.ids(), opts)
	if r, _, _ := Lookup(t.Context(), o.id, 0, opts); gist(r) != "silent" {
		t.Errorf("a lookup gives %s", gist(r))
	}
	disclosure := disclosureOf(t, o.home(t), 1, o.ids(), options(l))
	expect(t, "silent", disclosure, o.ids(), opts)
	expect(t, "untrusted", disclosure, o.ids(), offline(opts))

	// The owner swaps every receipt for today's, or leaves them out, to look alive.
	pack := unzip(packOf(t, o.home(t), o.ids(), opts))
	l.under[0], l.under[1] = uint64(len(l.leaves)), uint64(len(l.leaves))
	swapped := pack.with(receiptsSuffix, l.receiptLines(0, 1)).zip(t)
	clear(l.under)
	for _, path := range []string{swapped, pack.with(receiptsSuffix, l.receiptLines()).zip(t)} {
		expect(t, "untrusted", path, o.ids(), offline(opts))
		expect(t, "silent", path, o.ids(), opts)
	}
}

func TestSilenceInTheMiddle(t *testing.T) {
	t.Parallel()
	l, o := lifeWith(5*time.Hour, 4*time.Hour, time.Hour, 0)
	expectBoth(t, "ok", o.home(t), o.ids(), silence(l, 3*time.Hour))
	opts := silence(l, 2*time.Hour)
	pack := packOf(t, o.home(t), o.ids(), opts)
	mentions(t, expect(t, "silent", o.home(t), o.ids(), opts).Findings, "3h0m0s")
	expect(t, "silent", pack, o.ids(), opts)
	expect(t, "untrusted", pack, o.ids(), offline(opts))

	// A second key that was alive meanwhile speaks for the same chain.
	other := newOwner("b")
	other.line(o.lines[0])
	second := newScripted("second.test")
	second.now = l.now.Add(-150 * time.Minute)
	second.accept(other)
	second.now = l.now
	opts = options(l, second)
	opts.MaxSilence = 2 * time.Hour
	expectBoth(t, "ok", o.home(t), []anchor.ID{o.id, other.id}, opts)
}

func TestALogCannotMakeAnInstallSilent(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.now = time.Now().Add(-time.Hour)
	l.accept(o.record(1))
	l.accept(o)
	l.add((&anchor.Epoch{Checkpoint: l.checkpoint(2)}).Bytes())
	l.now = time.Now()
	l.under[1] = l.add([]byte("a later leaf")) + 1
	mentions(t, expect(t, "untrusted", o.home(t), o.ids(), silence(l, 30*time.Minute)).Findings, "not the earliest")
}
