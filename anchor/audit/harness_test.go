package audit

import (
	"archive/zip"
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// Many tests have a variable called pack, which hides the package.
const (
	manifestName   = pack.ManifestFile
	lookupSuffix   = pack.LookupSuffix
	receiptsSuffix = pack.ReceiptsSuffix
	maxEntries     = pack.MaxEntries
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// realLog starts a log with four witnesses.
func realLog(t testing.TB) *devlog.Server {
	l := must(devlog.Start(t.TempDir()))
	t.Cleanup(func() { check(l.Close()) })
	return l
}

// A tree keeps every node, and shares no code with anchor.Tree.
type tree struct {
	size   int64
	hashes []tlog.Hash
}

func (t *tree) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	for _, i := range indexes {
		hashes = append(hashes, t.hashes[i])
	}
	return hashes, nil
}

func (t *tree) add(leaf []byte) {
	t.hashes = append(t.hashes, must(tlog.StoredHashes(t.size, leaf, t))...)
	t.size++
}

// An owner holds an install's key and its chain, and does with them as it likes.
type owner struct {
	closing bool // its statements end the series
	key     ed25519.PrivateKey
	id      anchor.ID
	lines   []string
	tree    tree
	// latest is the last statement that it made, of seq records.
	latest []byte
	seq    int64
}

func newOwner(name string) *owner {
	seed := sha256.Sum256([]byte(name))
	key := ed25519.NewKeyFromSeed(seed[:])
	return &owner{key: key, id: anchor.IDOf(key)}
}

func (o *owner) ids() []anchor.ID { return []anchor.ID{o.id} }

func (o *owner) head() (h anchor.Hash) {
	if n := len(o.lines); n > 0 {
		h = sha256.Sum256([]byte(o.lines[n-1]))
	}
	return h
}

func (o *owner) line(text string) *owner {
	o.lines = append(o.lines, text)
	head := o.head()
	o.tree.add(head[:])
	return o
}

func (o *owner) recordAt(ts time.Time, n int, event string) *owner {
	for range n {
		head := o.head()
		o.line(fmt.Sprintf(`{"v":1,"prevHash":"%x","ts":%q,"event":"%s %d","detail":{}}`, head[:], formatTime(ts), event, len(o.lines)+1))
	}
	return o
}

func (o *owner) record(n int) *owner { return o.recordAt(time.Now(), n, "event") }

// cut returns the owner with only its first n records, from which it can write others.
func (o *owner) cut(n int) *owner {
	other := &owner{key: o.key, id: o.id}
	for _, line := range o.lines[:n] {
		other.line(line)
	}
	return other
}

// rewrite returns the owner with a well-linked chain of n records that differs from record first on.
func (o *owner) rewrite(first, n int) *owner {
	return o.cut(first-1).recordAt(time.Now(), n-first+1, "harmless")
}

// sign returns the next statement.
func (o *owner) sign(origin string) []byte {
	s := anchor.Statement{Seq: uint64(o.tree.size), Root: must(tlog.TreeHash(o.tree.size, &o.tree)), Log: origin, Close: o.closing}
	if s.Seq > 0 {
		s.Head = new(o.head())
	}
	if o.latest != nil {
		if s.Log, s.Prev = "", anchor.LeafHash(o.latest); o.seq > 0 && o.seq < o.tree.size {
			s.Proof = must(tlog.ProveTree(o.tree.size, o.seq, &o.tree))
		}
	}
	o.latest, o.seq = must(s.Sign(o.key)), o.tree.size
	return o.latest
}

func (o *owner) submit(t testing.TB, l *devlog.Server) *owner {
	log := l.Policy.Logs[0]
	must(must(client.New(l.Policy, log, client.Options{})).Submit(t.Context(), o.sign(log.Origin)))
	return o
}

func (o *owner) chain() string { return strings.Join(append(slices.Clone(o.lines), ""), "\n") }

// home writes the chain with a good seal.
func (o *owner) home(t testing.TB) string { return o.homeWith(t, o.chain()) }

func (o *owner) homeWith(t testing.TB, chain string) string {
	key := oatr.Key([]byte("the redaction key, 32 bytes long"))
	return files{oatr.ChainFile: chain, oatr.KeyFile: string(key[:]), oatr.SealFile: string(oatr.NewSeal(&key, uint64(len(o.lines)), o.head()).Bytes())}.folder(t)
}

// files are the contents of a folder or a zip.
type files map[string]string

func (f files) folder(t testing.TB) string {
	dir := t.TempDir()
	for name, data := range f {
		path := filepath.Join(dir, name)
		check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(data), 0o600)))
	}
	return dir
}

func saveAs(t testing.TB, name, data string) string {
	return filepath.Join(files{name: data}.folder(t), name)
}

func (f files) zip(t testing.TB, more ...func(*zip.Writer)) string {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(io.WriteString(must(z.Create(name)), f[name]))
	}
	for _, add := range more {
		add(z)
	}
	check(z.Close())
	return saveAs(t, "pack.zip", b.String())
}

// with returns a copy in which the file whose name has that ending is changed.
func (f files) with(ending string, change func(string) string) files {
	f = maps.Clone(f)
	for name := range f {
		if strings.HasSuffix(name, ending) {
			f[name] = change(f[name])
			return f
		}
	}
	panic("no file ends in " + ending)
}

func unzip(path string) files {
	z, f := must(zip.OpenReader(path)), files{}
	defer z.Close()
	for _, entry := range z.File {
		f[entry.Name] = string(must(io.ReadAll(must(entry.Open()))))
	}
	return f
}

func packOf(t testing.TB, path string, ids []anchor.ID, opts Options) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "pack.zip")
	if r, written, err := Pack(t.Context(), out, path, ids, opts); !written {
		t.Fatalf("no pack: %+v, %v", r, err)
	}
	return out
}

func disclosureOf(t testing.TB, path string, number uint64, ids []anchor.ID, opts Options) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "disclosure")
	if r, written, err := Disclose(t.Context(), out, path, number, ids, opts); !written {
		t.Fatalf("no disclosure: %+v, %v", r, err)
	}
	return out
}

func offline(opts Options) Options {
	opts.Offline = true
	opts.Client.HTTP = &http.Client{Transport: transport(func(*http.Request) (*http.Response, error) { panic("a request, offline") })}
	return opts
}

// gist writes a report's findings as "truncated 4-6, stale", or "ok".
func gist(r *Report) string {
	var parts []string
	for _, f := range r.Findings {
		if parts = append(parts, string(f.Reason)); f.First > 0 {
			parts[len(parts)-1] += fmt.Sprintf(" %d-%d", f.First, f.Last)
		}
	}
	if r.OK {
		parts = append(parts, "ok")
	}
	return strings.Join(parts, ", ")
}

// expect audits, and demands a gist.
func expect(t testing.TB, want, path string, ids []anchor.ID, opts Options) *Report {
	t.Helper()
	r, err := Audit(t.Context(), path, ids, opts)
	if err != nil {
		t.Fatalf("want %s, got the error %v", want, err)
	}
	if got := gist(r); got != want {
		t.Fatalf("want %s, got %s: %+v %q", want, got, r.Findings, r.Notes)
	}
	return r
}

// expectBoth demands the same of a home and, offline, of its pack.
func expectBoth(t testing.TB, want, home string, ids []anchor.ID, opts Options) *Report {
	t.Helper()
	packed, r := expect(t, want, packOf(t, home, ids, opts), ids, offline(opts)), expect(t, want, home, ids, opts)
	if packed.Records != r.Records || packed.Anchored != r.Anchored || packed.Unanchored != r.Unanchored || packed.Matched != r.Matched {
		t.Fatalf("the pack gives %+v, and the home %+v", packed, r)
	}
	return r
}

// refused demands an error, which accuses nobody, with some words.
func refused(t testing.TB, words, path string, ids []anchor.ID, opts Options) {
	t.Helper()
	if r, err := Audit(t.Context(), path, ids, opts); err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want an error with %q, got %v and %+v", words, err, r)
	}
}

func mentions(t testing.TB, text any, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(text), words) {
		t.Fatalf("%q is not in %v", words, text)
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func joinPolicies(logs ...*devlog.Server) *policy.Policy {
	text, group := "", "group either any"
	for i, l := range logs {
		own := strings.NewReplacer(" w1", fmt.Sprint(" a", i), " w2", fmt.Sprint(" b", i), " w3", fmt.Sprint(" c", i), " w4", fmt.Sprint(" d", i),
			"group dev", fmt.Sprint("group dev", i), "quorum dev", "")
		text, group = text+own.Replace(string(l.Policy.Source)), group+fmt.Sprint(" dev", i)
	}
	return must(policy.Parse([]byte(text + group + "\nquorum either\n")))
}
