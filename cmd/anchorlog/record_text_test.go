package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// afterRecords is an empty reader that ends once a home's chain has so many lines.
type afterRecords struct {
	home  string
	count int
}

func (a afterRecords) Read([]byte) (int, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		chain, _ := os.ReadFile(filepath.Join(a.home, oatr.ChainFile))
		if bytes.Count(chain, []byte("\n")) >= a.count {
			return 0, io.EOF
		}
	}
	return 0, errors.New("the records never came")
}

// step is an empty reader that does something when its turn comes.
type step func()

func (s step) Read([]byte) (int, error) {
	s()
	return 0, io.EOF
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func recordText(t *testing.T, home string, stdin io.Reader, stdout, stderr io.Writer) (chain string, err error) {
	t.Helper()
	root := newRoot()
	root.SetArgs([]string{"record", home, "--from", "text", "--tee"})
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err = root.ExecuteContext(t.Context())
	verdict, verifyErr := oatr.Verify(t.Context(), home, oatr.VerifyOptions{Schema: true})
	if verifyErr != nil || !verdict.OK {
		t.Fatalf("%+v, %v", verdict, verifyErr)
	}
	file, _ := os.ReadFile(filepath.Join(home, oatr.ChainFile))
	return string(file), err
}

func TestTeePassesEveryByteOn(t *testing.T) {
	const input = "\ufeffstarting\r\n\n{\"level\":\"info\"}\n{broken\nPASSWORD=hunter22 \x00\x1b[1m\nno end"
	var stdout strings.Builder
	chain, err := recordText(t, t.TempDir(), strings.NewReader(input), &stdout, io.Discard)
	if err != nil || stdout.String() != input {
		t.Fatalf("%q, %v", stdout.String(), err)
	}
	if strings.Count(chain, "\n") != 5 || strings.Contains(chain, "hunter22") || !strings.Contains(chain, `{"text":"starting"}`) {
		t.Error(chain)
	}
}

func TestTextIsStillRecordedWhenStdoutCloses(t *testing.T) {
	var stderr strings.Builder
	closed := writerFunc(func([]byte) (int, error) { return 0, os.ErrClosed })
	chain, err := recordText(t, t.TempDir(), strings.NewReader(strings.Repeat("a line\n", 2000)), closed, &stderr)
	if err != nil || strings.Count(chain, "\n") != 2000 || strings.Count(stderr.String(), "no longer passed on") != 1 {
		t.Fatalf("%v, %s", err, stderr.String())
	}
}

func TestLostLinesAreToldOfInTheChain(t *testing.T) {
	home := t.TempDir()
	key := filepath.Join(home, oatr.KeyFile)
	warned := make(chan string, 1)
	stdin := io.MultiReader(
		strings.NewReader("first\n"), afterRecords{home, 1},
		step(func() { _ = os.Rename(key, key+".away") }),
		strings.NewReader("second\n"),
		step(func() {
			if warning := <-warned; !strings.Contains(warning, "stdin line 2 is NOT RECORDED") {
				t.Error(warning)
			}
			_ = os.Rename(key+".away", key)
		}),
		strings.NewReader("third\n"))
	var stdout strings.Builder
	chain, err := recordText(t, home, stdin, &stdout, writerFunc(func(data []byte) (int, error) {
		warned <- string(data)
		return len(data), nil
	}))
	if err == nil || !strings.Contains(err.Error(), "1 line NOT RECORDED, and 2 recorded") || stdout.String() != "first\nsecond\nthird\n" {
		t.Errorf("%v, %q", err, stdout.String())
	}
	records := strings.Split(chain, "\n")
	if len(records) != 4 || !strings.Contains(records[1], `"text.lost","detail":{"lines":1,"first":2,"last":2}`) {
		t.Error(chain)
	}
}
