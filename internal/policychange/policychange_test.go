package policychange

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/reload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func publicKey(name string) string {
	_, public, _ := note.GenerateKey(rand.Reader, name)
	return public
}

// messages collects what is logged.
type messages struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (m *messages) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text.Write(p)
}

func (m *messages) take() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.text.Reset()
	return m.text.String()
}

// The clock here is synctest's, so the waits are exact.
func TestFollow(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	synctest.Test(t, func(t *testing.T) {
		var output messages
		slog.SetDefault(slog.New(slog.NewTextHandler(&output, nil)))
		members := "log " + publicKey("one.example") + "\n"
		for _, name := range []string{"a", "b", "c"} {
			members += fmt.Sprintf("witness %s %s\n", name, must(cosignature.VKeyToCosignatureV1(publicKey(name))))
		}
		all := members + "group abc all a b c\nquorum abc\n"
		most := members + "group abc 2 a b c\nquorum abc\n"
		secondLog := "log " + publicKey("two.example") + "\n"

		path := filepath.Join(t.TempDir(), "policy")
		write := func(text string) {
			// The file system's clock is too coarse to tell one write from the next.
			if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, time.Now(), time.Now())); err != nil {
				t.Fatal(err)
			}
		}
		write(all)
		var inForce atomic.Value
		inForce.Store(all)
		var diskIsFull atomic.Bool
		writtenDuringRead := make(chan string, 1)
		file := File{Path: path, InForce: must(policy.Parse([]byte(all)))}
		file.Read = func(path string) (*policy.Policy, error) {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			if len(writtenDuringRead) > 0 {
				write(<-writtenDuringRead)
			}
			return policy.Parse(text)
		}
		file.Set = func(p *policy.Policy) error {
			if diskIsFull.Load() {
				return errors.New("the disk is full")
			}
			inForce.Store(string(p.Source))
			return nil
		}
		ctx, stop := context.WithCancel(t.Context())
		var following sync.WaitGroup
		following.Go(func() { Follow(ctx, file) })
		defer following.Wait()
		defer stop()
		wait := func(d time.Duration) {
			synctest.Wait()
			time.Sleep(d)
			synctest.Wait()
		}
		expect := func(text string, messages ...string) {
			t.Helper()
			wait(10 * reload.Interval)
			got := output.take()
			if inForce.Load() != text || strings.Count(got, "\n") != len(messages) {
				t.Fatalf("in force is\n%s\nwant\n%s\nand %q in\n%s", inForce.Load(), text, messages, got)
			}
			for _, message := range messages {
				if !strings.Contains(got, message) {
					t.Fatalf("no %q in\n%s", message, got)
				}
			}
		}
		const taken = "a new policy is in force"
		expect(all)

		// No start of the file is ever taken for a policy, though one of them parses as "quorum a".
		for size := range len(all) {
			write(all[:size])
			expect(all, "cannot reload")
		}
		write(members + "quorum none\n")
		expect(all, "it takes a restart")
		write(members + "group abc any a b c\nquorum abc\n")
		expect(all, "it takes a restart")
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		expect(all, "cannot reload")
		write(all)
		expect(all)

		// A file that is still growing is not read, even where it parses.
		for i := range 5 {
			write(most + strings.Repeat("# more to come\n", i))
			wait(reload.Interval)
		}
		write(all + secondLog)
		expect(all+secondLog, taken)

		write(most)
		writtenDuringRead <- all + secondLog
		expect(all + secondLog)

		write(most)
		expect(most, taken, "make a quorum went from 3 to 2", "it lacks the log two.example")

		diskIsFull.Store(true)
		saved := "\ufeff" + strings.ReplaceAll(all, "\n", " \r\n")
		write(saved)
		expect(most, "the disk is full")
		diskIsFull.Store(false)
		expect(saved, taken)
	})
}
