package audit

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func TestWhateverAReaderCouldTakeForARecordIsCounted(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(2)
	l.accept(o)
	forged := o.cut(2).record(2).lines[2:]
	opts := options(l)
	opts.Strict = true
	for tail, want := range map[string]string{
		forged[0] + "\r" + forged[1] + "\r":        "unanchored 3-4",
		forged[0] + forged[1]:                      "unanchored 3-4",
		forged[0] + " " + forged[1] + "\n":         "unanchored 3-4",
		forged[0] + forged[1][:40]:                 "unanchored 3-4",
		forged[0] + ",":                            "unanchored 3-3",
		forged[0] + "\x00\x00":                     "unanchored 3-3",
		strings.Replace(forged[0], "{}", "NaN", 1): "unanchored 3-3",
		`{"a":` + "\r" + forged[0] + "\r":          "broken-link 3-3, unanchored 3-4",
	} {
		expectBoth(t, want, o.homeWith(t, o.chain()+tail), o.ids(), opts)
	}
}

func TestACrashAtAnyByteIsHarmless(t *testing.T) {
	t.Parallel()
	line := `{"v":1,"detail":{"a":[1.5e-3,true,null,{}],"text":"é } {\"b\":1} \u001b"},"end":false}`
	for n := 1; n < len(line); n++ {
		for _, zeros := range []string{"", "\x00\x00\x00"} {
			if !isTorn([]byte(line[:n] + zeros)) {
				t.Errorf("%q is taken for a record", line[:n]+zeros)
			}
		}
	}
}

func TestALostStartIsNotCalledACutEnd(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(10)
	l.accept(o)
	for _, chain := range []string{strings.Join(o.lines[4:], "\n") + "\n", o.rewrite(5, 7).chain()} {
		r := must(Audit(t.Context(), o.homeWith(t, chain), o.ids(), options(l)))
		f := r.Findings[0]
		if f.Reason != Truncated || f.First != 1 || f.Last != 10 || r.Matched != 0 || strings.Contains(f.Detail, "ends at") {
			t.Errorf("%+v", f)
		}
		if strings.Contains(fmt.Sprint(r.Findings), "--accept-break") {
			t.Errorf("the auditor is invited to accept a break: %+v", r.Findings)
		}
	}
}

func TestAReportNamesTheFileThatItRead(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(2)
	l.accept(o)
	home := must(filepath.EvalSymlinks(o.home(t)))
	pack := packOf(t, home, o.ids(), options(l))
	folder := must(filepath.EvalSymlinks(unzip(pack).folder(t)))
	for path, want := range map[string]string{
		home:   filepath.Join(home, oatr.ChainFile),
		pack:   oatr.ChainFile,
		folder: filepath.Join(folder, oatr.ChainFile),
	} {
		e := expect(t, "ok", path, o.ids(), options(l)).Evidence
		if e.File != want || e.FileSHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(o.chain()))) || e.NamedBy != "" {
			t.Errorf("%+v", e)
		}
	}
}
