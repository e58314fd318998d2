package callfile

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBytes(t *testing.T, data []byte) (*File, error) {
	path := filepath.Join(t.TempDir(), "calls.zip")
	check(t, os.WriteFile(path, data, 0o600))
	f, err := Open(path)
	if err == nil {
		t.Cleanup(f.Close)
	}
	return f, err
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	var out bytes.Buffer
	w, err := NewWriter(&out, Manifest{})
	check(t, err)
	// A payload may look like a part of a zip.
	payload := []byte("PK\x07\x08PK\x03\x04PK\x05\x06")
	check(t, w.Add(Payloads, payload))
	check(t, w.Add(Payloads, payload))
	check(t, w.Finish())

	f, err := openBytes(t, out.Bytes())
	check(t, err)
	hash := fmt.Sprintf("%x", sha256.Sum256(payload))
	got, err := f.Read(Payloads, hash, 100)
	if err != nil || !bytes.Equal(got, payload) || len(f.Keys(Payloads)) != 1 {
		t.Errorf("%q, %v, %v", got, err, f.Keys(Payloads))
	}
	if _, err := f.Read(Payloads, hash, 3); err == nil {
		t.Error("the limit was ignored")
	}
	if _, err := f.Read(Documents, hash, 100); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestAWriterKeepsToTheLimits(t *testing.T) {
	w, err := NewWriter(&bytes.Buffer{}, Manifest{})
	check(t, err)
	for i := range Documents.most {
		check(t, w.Add(Documents, fmt.Append(nil, i)))
	}
	if w.Add(Documents, []byte("one more")) == nil {
		t.Error("it wrote what no reader takes")
	}
}

func TestUnusableFiles(t *testing.T) {
	const manifest = `{"format":"` + Format + `"}`
	payload := Payloads.name(strings.Repeat("ab", 32))
	zipOf := func(manifest, content string, headers ...zip.FileHeader) []byte {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		add := func(header zip.FileHeader, content string) {
			header.Method = zip.Deflate
			entry, err := archive.CreateHeader(&header)
			check(t, err)
			_, err = entry.Write([]byte(content))
			check(t, err)
		}
		add(zip.FileHeader{Name: manifestName}, manifest)
		for _, header := range headers {
			add(header, content)
		}
		check(t, archive.Close())
		return out.Bytes()
	}
	named := func(name string) zip.FileHeader { return zip.FileHeader{Name: name} }
	link := named(payload)
	link.SetMode(fs.ModeSymlink)
	renamed := named(payload)
	renamed.Extra = []byte("up\x06\x00\x01\x00\x00\x00\x00x")
	var many []zip.FileHeader
	for i := range Fleets.most + 1 {
		many = append(many, named(Fleets.name(fmt.Sprintf("%064x", i))))
	}
	good := zipOf(manifest, "x", named(payload))
	_, err := openBytes(t, good)
	check(t, err)

	for _, c := range []struct {
		want string
		file []byte
	}{
		{"cut short", nil},
		{"cut short", good[:len(good)/2]},
		{"upgrade", zipOf(`{"format":"anchorlog/bundle/v2"}`, "", named("new"))},
		{manifestName, zipOf("[", "")},
		{"larger than", zipOf(manifest+strings.Repeat(" ", maxManifestSize), "")},
		{"no part of the format", zipOf(manifest, "x", named("verdict.html"))},
		{"no part of the format", zipOf(manifest, "x", named("payloads/../x"))},
		{"no part of the format", zipOf(manifest, "x", named(strings.ToUpper(payload)))},
		{"twice", zipOf(manifest, "x", named(payload), named(payload))},
		{"twice", zipOf(manifest, "x", named(manifestName))},
		{"not a plain file", zipOf(manifest, "x", link)},
		{"not a plain file", zipOf(manifest, "x", zip.FileHeader{Name: payload, Flags: 1})},
		{"second name", zipOf(manifest, "x", renamed)},
		{"more than 100 entries", zipOf(manifest, "x", many...)},
		{"inflates", zipOf(manifest, strings.Repeat("x", 17<<20), named(payload))},
		{"Unzip tools", append([]byte("hidden"), good...)},
	} {
		_, err := openBytes(t, c.file)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
