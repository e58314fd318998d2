//go:build unix

package durable

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// writerOf returns Write, or Write as it works where a file cannot be without a name.
func writerOf(path string, named bool) func(func(io.Writer) error) error {
	p := publication{path: path, perm: 0o600, replace: true, streamed: true}
	if named {
		return p.publishNamed
	}
	return p.publish
}

// TestMain is also the writer that killWriter starts.
func TestMain(m *testing.M) {
	path := os.Getenv("DURABLE_TEST_PATH")
	if path == "" {
		m.Run()
		return
	}
	_ = writerOf(path, os.Getenv("DURABLE_TEST_NAMED") == "true")(func(w io.Writer) error {
		fmt.Fprint(w, "a piece of a chain")
		fmt.Println("writing")
		_, _ = io.ReadAll(os.Stdin)
		return io.ErrUnexpectedEOF
	})
}

// killWriter kills a process in the middle of writing path.
func killWriter(t *testing.T, path string, named bool) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "DURABLE_TEST_PATH="+path, fmt.Sprint("DURABLE_TEST_NAMED=", named))
	_, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	check(t, err)
	check(t, cmd.Process.Kill())
	_ = cmd.Wait()
}

func TestAKilledWriterLeavesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack.zip")
	probe, err := createUnnamed(path)
	if err != nil {
		t.Skipf("this system has no files without a name: %v", err)
	}
	check(t, probe.Close())
	check(t, WriteFile(path, []byte("old"), 0o600))
	killWriter(t, path, false)
	expectOnly(t, path, "old")
}

func TestTheNextWriterRemovesWhatAKilledOneLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack.zip")
	killWriter(t, path, true)
	if len(tempFiles(path)) != 1 {
		t.Fatal("the killed writer left no temporary file")
	}
	check(t, writerOf(path, true)(writeAll([]byte("new"))))
	expectOnly(t, path, "new")
}

func TestTheNextWriterSparesALiveOneAndOtherFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pack.zip")
	other := filepath.Join(filepath.Dir(path), ".pack.zip.tmpl")
	check(t, os.WriteFile(other, []byte("x"), 0o600))
	write := writerOf(path, true)
	check(t, write(func(w io.Writer) error {
		fmt.Fprint(w, "slow")
		return write(writeAll([]byte("quick")))
	}))
	check(t, os.Remove(other))
	expectOnly(t, path, "slow")
}
