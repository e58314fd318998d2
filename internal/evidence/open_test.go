package evidence

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/anchorlog/anchorlog/internal/source"
)

func TestAPathThroughALinkLeadsWhereTheSystemSays(t *testing.T) {
	dir := t.TempDir()
	for _, side := range []string{"meant", "decoy"} {
		err := errors.Join(
			os.MkdirAll(filepath.Join(dir, side, "home"), 0o700),
			os.WriteFile(filepath.Join(dir, side, "home", "audit.jsonl"), []byte(side), 0o600),
		)
		if err != nil {
			t.Fatal(err)
		}
	}
	link := filepath.Join(dir, "decoy", "link")
	if err := os.Symlink(filepath.Join(dir, "meant", "home"), link); err != nil {
		t.Skip("cannot make a link:", err)
	}
	for _, path := range []string{link + "/../home", link + "/../home/audit.jsonl"} {
		e, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		var read []byte
		err = e.ReadChain(func(chain *source.Content) (err error) {
			read, err = io.ReadAll(chain)
			return err
		})
		named, _ := os.ReadFile(e.ChainFile)
		if err != nil || string(read) != "meant" || string(named) != "meant" {
			t.Errorf("%s: read %q, and the file that it names has %q: %v", path, read, named, err)
		}
	}
}
