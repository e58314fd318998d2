package store

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// filesIn lists what a kill would leave in a folder at this moment, but for locks.
func filesIn(dir string) string {
	var names []string
	must(0, filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && !strings.HasSuffix(d.Name(), ".lock") {
			names = append(names, d.Name())
		}
		return err
	}))
	return strings.Join(names, " ")
}

// This test sets the temporary folder, and so is not parallel.
func TestNoCopyOfAChainHasANameWhileItIsUsed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can open a file again that has no name")
	}
	a := newParty(t)
	call("1", a, a)
	a.anchor()
	s, temp := newStore(t, a), t.TempDir()
	var seen string
	must(s.Import(ctx, a.home, a.in.ID(), ImportOptions{Progress: func(int64, int64) { seen = filesIn(filepath.Join(s.dir, "chains")) }}))
	expect(t, "during an import", seen, a.in.ID().String()+".zip")

	t.Setenv("TMPDIR", temp)
	during := make(chan string, 1)
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { during <- filesIn(temp) }))
	defer web.Close()
	_, _ = must(NewClient(web.URL, client.Options{})).Import(ctx, a.pack(t), a.in.ID(), ImportOptions{})
	expect(t, "during a push", <-during, "")
}

func TestOpeningRemovesWhatAKilledImportLeft(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	chains := filepath.Join(s.dir, "chains")
	killed, running := hashOf("killed")+".zip", hashOf("running")+".zip"
	must(0, os.Mkdir(chains, 0o700))
	for _, name := range []string{killed, "new-" + killed, ".new-" + killed + ".tmp1", "." + killed + ".tmp2", "new-" + running} {
		must(0, os.WriteFile(filepath.Join(chains, name), []byte("a chain"), 0o600))
	}
	unlock := must(durable.TryLock(filepath.Join(chains, running+".lock")))
	defer unlock()
	must(0, must(Open(s.dir)).Close())
	expect(t, "files", filesIn(chains), killed+" new-"+running)
}
