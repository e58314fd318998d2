package gap

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const pendingSample = "testdata/pending-v1"

func TestPendingGapsAreOnlyForTheirChain(t *testing.T) {
	chain, err := os.ReadFile(filepath.Join(pendingSample, "audit.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{string(chain): "1,3-4", "{}\n" + string(chain): "", "": ""} {
		gaps, err := Opener(os.Open).Beside(strings.NewReader(content), pendingSample)
		if err != nil || gaps.Records().String() != want {
			t.Errorf("a chain of %d bytes has the gaps %q, want %q: %v", len(content), gaps.Records(), want, err)
		}
	}
}

func TestDamagedPendingGaps(t *testing.T) {
	dir := t.TempDir()
	hash := strings.Repeat("0", 64)
	for _, first := range []string{"", "v2 0 1 " + hash, "v1 -1 1 " + hash, "v1 0 0 " + hash, "v1 0 1 00"} {
		write(t, filepath.Join(dir, PendingFile), "anchorlog/pending-gaps/"+first+"\n")
		_, err := Opener(os.Open).Beside(strings.NewReader(""), dir)
		if _, ok := errors.AsType[*FormatError](err); !ok {
			t.Errorf("%q: %v", first, err)
		}
	}
}

func TestChainIsReplacedWhileItsGapsAreRead(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "audit.jsonl")
	write(t, path, "old\n")
	write(t, path+".next", "")
	gapsFile, _ := List{gapOf(1, 1)}.Format()
	open := func(name string) (*os.File, error) {
		file, err := os.Open(name)
		if os.Rename(path+".next", path) == nil {
			write(t, filepath.Join(dir, File), string(gapsFile))
		}
		return file, err
	}
	chain, gaps, err := Opener(open).OpenChain(path)
	if err != nil {
		t.Fatal(err)
	}
	defer chain.Close()
	info, _ := chain.Stat()
	if info.Size() > 0 && len(gaps) > 0 {
		t.Error("the old chain came with the new gaps")
	}
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
