package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

func readDisclosure(path string) *disclosure.Disclosure {
	return must(disclosure.Parse(must(os.ReadFile(path))))
}

func only(number uint64) recordset.Set { return recordset.Set{{First: number, Last: number}} }

func saveDisclosure(t testing.TB, d *disclosure.Disclosure) string {
	return saveAs(t, "disclosure", string(d.Bytes()))
}

func TestEveryRecordCanBeDisclosedAlone(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.now = time.Now().Add(-time.Minute).Truncate(time.Second)
	l.accept(o)
	var times []time.Time
	for n := 1; n <= 9; n++ {
		l.now = l.now.Add(time.Second)
		l.accept(o.record(1))
		times = append(times, l.now)
		home := o.cut(n).record(1).home(t)
		for i, line := range o.lines {
			path := disclosureOf(t, home, uint64(i+1), o.ids(), options(l))
			r := expect(t, "ok", path, o.ids(), offline(options(l)))
			if *r.Disclosed != (Disclosed{uint64(i + 1), line}) || r.Anchored != uint64(n) || !r.Ranges[0].By.Equal(times[i]) {
				t.Fatalf("record %d of %d: %+v", i+1, n, r)
			}
			if file := must(os.ReadFile(path)); bytes.Count(file, []byte("prevHash")) != 1 {
				t.Fatalf("it reveals more:\n%s", file)
			}
		}
	}
	out, home := filepath.Join(t.TempDir(), "d"), o.record(1).home(t)
	if r, written, _ := Disclose(t.Context(), out, home, 10, o.ids(), options(l)); written || gist(r) != "unanchored 10-10" {
		t.Error(gist(r))
	}
	_, _, err := Disclose(t.Context(), out, home, 11, o.ids(), options(l))
	mentions(t, err, "no record 11")
}

func TestADamagedDisclosureNeverPasses(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts, path := offline(options(l)), disclosureOf(t, o.home(t), 3, o.ids(), options(l))
	for _, change := range []func(*disclosure.Disclosure){
		func(d *disclosure.Disclosure) { d.Records[0] = []byte(o.lines[3]) },
		func(d *disclosure.Disclosure) { d.Records[0] = append(d.Records[0], ' ') },
		func(d *disclosure.Disclosure) { d.Numbers = only(4) },
		func(d *disclosure.Disclosure) { d.Size++ },
		func(d *disclosure.Disclosure) { d.Root[0] ^= 1 },
		func(d *disclosure.Disclosure) { d.Inclusion[1][0] ^= 1 },
		func(d *disclosure.Disclosure) { d.Lookups = append(d.Lookups, d.Lookups[0]) },
		func(d *disclosure.Disclosure) { d.Lookups[0].Proof = d.Inclusion },
		func(d *disclosure.Disclosure) { d.Receipts[0].Proof[0][0] ^= 1 },
		// An earlier time, from a statement that does not cover the record.
		func(d *disclosure.Disclosure) {
			d.Receipts[0] = disclosure.Proved{Data: l.receipt(0, 0).Bytes(), Proof: must(tlog.ProveTree(6, 2, &o.tree))}
		},
	} {
		d := readDisclosure(path)
		if change(d); must(Audit(t.Context(), saveDisclosure(t, d), o.ids(), opts)).Reason != BadProof {
			t.Errorf("not a bad proof:\n%s", d.Bytes())
		}
	}
	d := readDisclosure(path)
	d.Lookups = nil
	expect(t, "untrusted", saveDisclosure(t, d), o.ids(), opts)
	expect(t, "untrusted", path, newOwner("b").ids(), opts)

	text := string(must(os.ReadFile(path)))
	expect(t, "ok", saveAs(t, "d", text[:len(text)-1]), o.ids(), opts)
	expect(t, "ok", saveAs(t, "d", text+"\r\n"), o.ids(), opts)
	mentions(t, expect(t, "bad-proof 3-3", saveAs(t, "d", text[:len(text)-1]+"\r\n"), o.ids(), opts).Findings, "a CR or spaces")
	for words, file := range map[string]string{
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + text,
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"upgrade":         strings.Replace(text, "/v1", "/v3", 1),
		"one line":        text + o.lines[4] + "\n",
		"is malformed":    text[:len(text)/2],
		"encoding":        strings.Replace(text, "record 3", "record 03", 1),
	} {
		refused(t, words, saveAs(t, "d", file), o.ids(), opts)
	}
}

// Two statements raced, and both were logged. The loser has a receipt with a quorum.
func TestADisclosureAgainstAnInertStatement(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.accept(o.record(2))
	rival := o.rewrite(3, 5)
	rival.latest, rival.seq = o.latest, o.seq
	before := l.lookup(o.id)
	l.accept(o.record(2))
	receipt := l.receipt(l.add(rival.sign(l.origin)), 0)
	opts := offline(options(l))
	must(receipt.Verify(opts.Policy))

	for _, number := range []int64{3, 5} {
		d := &disclosure.Disclosure{
			Numbers: only(uint64(number)), Size: 5, Root: must(tlog.TreeHash(5, &rival.tree)), Records: [][]byte{[]byte(rival.lines[number-1])},
			Inclusion: must(tlog.ProveRecord(5, number-1, &rival.tree)), Receipts: []disclosure.Proved{{Data: receipt.Bytes()}},
		}
		expect(t, "untrusted", saveDisclosure(t, d), o.ids(), opts)
		forged := l.lookup(o.id)
		forged.Statement, forged.Proof.End.Index = receipt.Leaf, receipt.Index
		for _, lookup := range []disclosure.Proved{
			{Data: l.lookup(o.id).Bytes(), Proof: must(tlog.ProveTree(5, 4, &rival.tree))},
			{Data: before.Bytes(), Proof: must(tlog.ProveTree(5, 2, &rival.tree))},
			{Data: forged.Bytes(), Proof: nil},
		} {
			d.Lookups = []disclosure.Proved{lookup}
			if r := must(Audit(t.Context(), saveDisclosure(t, d), o.ids(), opts)); r.Reason != BadProof || r.Disclosed != nil {
				t.Errorf("record %d: %+v", number, r)
			}
		}
	}
}

func TestADisclosureFromAMillionIsUnder16KB(t *testing.T) {
	t.Parallel()
	l, dir := realLog(t), t.TempDir()
	file := saveAs(t, "app.log", "")
	in := must(install.Init(t.Context(), dir, l.Policy, install.InitOptions{File: file}))
	var text []byte
	// Odd sizes give the longest proofs.
	for n := 1; n <= 1_000_000; n++ {
		if text = append(strconv.AppendInt(text, int64(n), 10), '\n'); n == 3 || n == 524_291 || n == 1_000_000 {
			check(os.WriteFile(file, text, 0o600))
			must(in.Submit(t.Context(), client.Options{}))
		}
	}
	ids, opts := []anchor.ID{in.ID()}, Options{Policy: l.Policy}
	path := disclosureOf(t, dir, 333_333, ids, opts)
	if r := expect(t, "ok", path, ids, offline(opts)); r.Disclosed.Text != "333333" {
		t.Errorf("%+v", r.Disclosed)
	}
	// A log with a billion leaves and installs adds two inclusion proofs and a path of 30 hashes.
	size, inAHugeLog := len(must(os.ReadFile(path))), 2*30*45+30*50
	if t.Log(size, "bytes"); size+inAHugeLog > 16_000 {
		t.Errorf("%d bytes, and %d more in a huge log", size, inAHugeLog)
	}
}
