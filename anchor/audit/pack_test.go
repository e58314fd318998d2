package audit

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func (f files) renamed(rename func(string) string, clutter ...string) files {
	out := files{}
	for name, data := range f {
		out[rename(name)] = data
	}
	for _, name := range clutter {
		out[name] = ""
	}
	return out
}

func under(top string) func(string) string { return func(name string) string { return top + name } }

func TestAPackAsPeopleHandItOver(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts := offline(options(l))
	for want, owner := range map[string]*owner{"ok": o, "rewritten 3-5": o.rewrite(4, 6)} {
		pack := unzip(packOf(t, owner.home(t), o.ids(), options(l)))
		mac := pack.renamed(under("trail/"), "__MACOSX/trail/._audit.jsonl", "__MACOSX/trail/._manifest.json", "trail/.DS_Store", ".DS_Store")
		for name, path := range map[string]string{
			"unzipped":             pack.folder(t),
			"unzipped in folders":  pack.renamed(under("anchor/trail (1)/"), "desktop.ini").folder(t),
			"unzipped from macOS":  mac.folder(t),
			"zipped by macOS":      mac.zip(t, func(z *zip.Writer) { must(z.Create("trail/")) }),
			"zipped by PowerShell": pack.renamed(func(name string) string { return strings.ReplaceAll("trail/"+name, "/", `\`) }).zip(t),
			"zipped by Explorer":   pack.renamed(under("Pr\x81fung/"), "Pr\x81fung/Thumbs.db").zip(t),
			"zipped by tar":        pack.renamed(under("./")).zip(t),
			"renamed":              saveAs(t, "attachment", string(must(os.ReadFile(pack.zip(t))))),
		} {
			t.Run(name, func(t *testing.T) {
				if r := expect(t, want, path, o.ids(), opts); len(r.Notes) > 0 && want == "ok" {
					t.Errorf("%q", r.Notes)
				}
			})
		}
		pack["audit (final).jsonl"] = "{}"
		mentions(t, expect(t, want, pack.zip(t), o.ids(), opts).Notes, "audit (final).jsonl")
		mentions(t, expect(t, want, pack.folder(t), o.ids(), opts).Notes, "audit (final).jsonl")
	}
}

func TestAPackZippedAgainByRealTools(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	folder := unzip(packOf(t, o.home(t), o.ids(), options(l))).folder(t)
	for _, script := range []string{
		`zip -qr "$0" .`,
		`zip -qr -0 "$0" .`,
		`zip -qr -fz "$0" .`,
		`zip -qr - . | cat > "$0"`,
		`zip -qr "$0" . && echo for the auditor | zip -qz "$0"`,
		`python3 -m zipfile -c "$0" .`,
	} {
		t.Run(script, func(t *testing.T) {
			_, err := exec.LookPath(strings.Fields(script)[0])
			if err != nil {
				t.Skip(err)
			}
			path := filepath.Join(t.TempDir(), "again.zip")
			tool := exec.Command("sh", "-ec", script, path)
			tool.Dir = folder
			output, err := tool.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			expect(t, "ok", path, o.ids(), offline(options(l)))
		})
	}
}

func TestHostileZips(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	opts, path := offline(options(l)), packOf(t, o.home(t), o.ids(), options(l))
	pack, whole := unzip(path), string(must(os.ReadFile(path)))
	entry := func(h zip.FileHeader, data string) func(*zip.Writer) {
		return func(z *zip.Writer) { must(io.WriteString(must(z.CreateHeader(&h)), data)) }
	}
	link := zip.FileHeader{Name: "link"}
	link.SetMode(fs.ModeSymlink)
	for words, names := range map[string][]string{
		"appears twice": {"audit.jsonl", "AUDIT.jsonl", "./audit.jsonl", "audit.jsonl. "},
		"escapes":       {"../x", "/etc/x", `..\x`, `C:\x`, "anchors/../audit.jsonl", "a//b"},
		"several packs": {"other/manifest.json"},
	} {
		for _, name := range names {
			refused(t, words, pack.zip(t, entry(zip.FileHeader{Name: name}, "x")), o.ids(), opts)
		}
	}
	// lying rewrites the pack with a false header for one file.
	lying := func(ending string, lie func(*zip.FileHeader)) string {
		return files{}.zip(t, func(z *zip.Writer) {
			for _, f := range must(zip.NewReader(strings.NewReader(whole), int64(len(whole)))).File {
				h := f.FileHeader
				if strings.HasSuffix(h.Name, ending) {
					lie(&h)
				}
				must(io.Copy(must(z.CreateRaw(&h)), must(f.OpenRaw())))
			}
		})
	}
	// No audit reads these receipts, and the chain is erased. The zip is refused all the same.
	unread := pack.with(oatr.ChainFile, func(string) string { return "" }).zip(t, func(z *zip.Writer) {
		const hasDescriptor = 8
		h := zip.FileHeader{Name: "anchors/other/log" + receiptsSuffix, Flags: hasDescriptor, CompressedSize64: 4, UncompressedSize64: 4}
		must(io.WriteString(must(z.CreateRaw(&h)), "PK\x07\x08"))
	})
	refused(t, "end this entry early", unread, o.ids(), opts)
	piped := opts
	piped.Stdin = strings.NewReader(string(must(os.ReadFile(unread))))
	refused(t, "end this entry early", "-", o.ids(), piped)
	if _, _, err := PackInstalls(unread); err == nil {
		t.Error("a zip with an ambiguous entry names its installs")
	}
	for _, c := range [][2]string{
		{"is not a usable pack", lying(receiptsSuffix, func(h *zip.FileHeader) { h.UncompressedSize64-- })},
		{"a link", pack.zip(t, entry(link, "audit.jsonl"))},
		{"password", pack.zip(t, entry(zip.FileHeader{Name: "x", Flags: 1}, ""))},
		{"outside", pack.renamed(under("top/"), "audit.jsonl").zip(t)},
		{"no manifest.json", files{"audit.jsonl": o.chain()}.zip(t)},
		{"cut short", saveAs(t, "pack.zip", whole[:len(whole)/2])},
		{"cut short", saveAs(t, "pack.zip", "")},
		{"upgrade", pack.with(manifestName, func(s string) string { return strings.Replace(s, "pack/v1", "pack/v9", 1) }).zip(t)},
		{"larger than", pack.with(lookupSuffix, func(s string) string { return strings.Repeat(s, 1000) }).zip(t)},
		{"inflates", pack.with(oatr.ChainFile, func(string) string { return strings.Repeat("\n", 24<<20) }).zip(t)},
		{"inflates", lying(oatr.ChainFile, func(h *zip.FileHeader) { h.UncompressedSize64 = 1 << 63 })},
		{"not a valid zip", lying(oatr.ChainFile, func(h *zip.FileHeader) { h.UncompressedSize64 = 200 })},
		{"Deflate", lying(oatr.ChainFile, func(h *zip.FileHeader) { h.Method = 9 })},
		{"checksum", lying(oatr.ChainFile, func(h *zip.FileHeader) { h.CRC32++ })},
		{"checksum", lying(lookupSuffix, func(h *zip.FileHeader) { h.CRC32++ })},
		{"checksum", lying(receiptsSuffix, func(h *zip.FileHeader) { h.CRC32++ })},
		{"entries", pack.zip(t, func(z *zip.Writer) {
			for i := range maxEntries {
				entry(zip.FileHeader{Name: fmt.Sprint(i)}, "")(z)
			}
		})},
	} {
		refused(t, c[0], c[1], o.ids(), opts)
	}
}

func TestNothingInAPackIsTrusted(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	other := l.accept(newOwner("b").record(1))
	opts, pack := offline(options(l)), unzip(packOf(t, o.home(t), o.ids(), options(l)))
	later := l.accept(o.cut(6).record(1))
	set := func(text string) func(string) string { return func(string) string { return text } }
	for _, c := range []struct {
		want, file string
		change     func(string) string
	}{
		{"ok", manifestName, set(`{"format":"anchorlog/pack/v1","records":1}`)},
		{"ok", oatr.SealFile, set("")},
		{"ok", receiptsSuffix, set("")},
		{"ok", receiptsSuffix, func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n\r\n") }},
		{"truncated 6-6", oatr.ChainFile, set(o.cut(5).chain())},
		{"rewritten 1-2", oatr.ChainFile, set(o.rewrite(1, 6).chain())},
		{"bad-proof", lookupSuffix, set("")},
		{"bad-proof", lookupSuffix, func(s string) string { return strings.Replace(s, "index 2\n", "index 1\n", 1) }},
		{"bad-proof", lookupSuffix, set(string(l.lookup(newOwner("b").id).Bytes()))},
		{"bad-proof", receiptsSuffix, set("{}\n")},
		{"bad-proof", receiptsSuffix, set(strings.Repeat("x", 1<<20))},
		{"bad-proof", receiptsSuffix, l.receiptLines(1, 0, 2)},
		{"bad-proof", receiptsSuffix, l.receiptLines(0, 1, 2, 2)},
		{"bad-proof", receiptsSuffix, l.receiptLines(0, 1, 2, later)},
		{"bad-proof", receiptsSuffix, l.receiptLines(other)},
	} {
		expect(t, c.want, pack.with(c.file, c.change).zip(t), o.ids(), opts)
	}
	expect(t, "untrusted", pack.zip(t), newOwner("b").ids(), opts)
	expect(t, "untrusted", pack.zip(t), o.ids(), offline(options(newScripted("elsewhere.test"))))
	opts.AsOf = time.Now().Add(time.Hour)
	asOf := expect(t, "stale", pack.zip(t), o.ids(), opts).AsOf
	opts.AsOf = asOf
	expect(t, "ok", pack.zip(t), o.ids(), opts)
	opts.AsOf = asOf.Add(time.Second)
	expect(t, "stale", pack.zip(t), o.ids(), opts)
}

func TestAnInertStatementCannotMoveAChange(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a").record(3)
	cheat := o.rewrite(1, 3)
	inert := l.add(cheat.sign(l.origin))
	l.accept(o)
	last := l.accept(o.record(3))
	pack := unzip(packOf(t, cheat.record(3).home(t), o.ids(), options(l)))
	expect(t, "rewritten 1-3", pack.zip(t), o.ids(), offline(options(l)))
	if r := expect(t, "rewritten 1-6", pack.with(receiptsSuffix, l.receiptLines(inert, last)).zip(t), o.ids(), offline(options(l))); r.Matched != 0 || len(r.Ranges) != 0 {
		t.Errorf("%+v", r)
	}
}

func TestTheManifest(t *testing.T) {
	t.Parallel()
	l, o, _ := threeAnchors()
	for _, owner := range []*owner{o, o.rewrite(1, 6)} {
		path := packOf(t, owner.home(t), o.ids(), options(l))
		var m struct {
			ExternallyVerifiable map[string]any
			ExternalAnchor       struct{ Anchored int }
		}
		check(json.Unmarshal([]byte(unzip(path)[manifestName]), &m))
		v := m.ExternallyVerifiable
		if v["hashChainLinkage"] != true || v["headHashMatchesLastLine"] != true || v["d18HmacTailSeal"] != false || v["d18Note"] == nil || v["externalAnchor"] != (owner == o) || m.ExternalAnchor.Anchored != 6 {
			t.Errorf("%+v", m)
		}
		if ids, isPack, err := PackInstalls(path); !slices.Equal(ids, o.ids()) || !isPack || err != nil {
			t.Error(ids, isPack, err)
		}
		_, _, err := Pack(t.Context(), filepath.Join(t.TempDir(), "again.zip"), path, o.ids(), options(l))
		mentions(t, err, "already a pack")
	}
}

func TestOurOwnPackIsNeverTakenForABomb(t *testing.T) {
	t.Parallel()
	l, o := newScripted("log.test"), newOwner("a")
	l.accept(o.line(strings.Repeat("x", 24<<20)))
	expectBoth(t, "ok", saveAs(t, "app.log", o.chain()), o.ids(), options(l))
}
