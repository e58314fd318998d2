package install

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/source"
)

var big = strings.Repeat("x", source.SmallChain)

func TestSubmitAndClose(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.submit(0)
	f.record("a", "b", "c")
	first := f.submit(3)
	if seal, _ := oatr.ReadSeal(f.home); !first.Logged || first.Added != 3 || !first.Checked.HMAC || *f.saved().Head != seal.Head {
		t.Fatalf("%+v", first)
	}
	if again := f.submit(3); again.Logged || *again.Index != *first.Index || !again.Checked.Log {
		t.Fatalf("with nothing new: %+v", again)
	}
	f.record("d")
	for _, logged := range []bool{true, false} {
		s, err := f.Close(t.Context(), client.Options{})
		if err != nil || !s.Closed || s.Anchored != 4 || s.Logged != logged {
			t.Fatalf("%+v, %v", s, err)
		}
	}
	f.record("e")
	f.submitFails("closed")
	old := f.ID()
	f.init(theLog.Policy, InitOptions{NewKey: true})
	f.submit(5)
	if ids, err := f.RetiredIDs(); err != nil || len(ids) != 1 || ids[0] != old {
		t.Fatal(ids, err)
	}
}

func TestAnchorsExactlyWhatIsSealed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record(big, "b")
	seal := f.read(oatr.SealFile)
	f.record("c")
	chain, later := f.read(oatr.ChainFile), f.read(oatr.SealFile)
	f.write(oatr.SealFile, seal)
	f.write(oatr.ChainFile, chain+"\n"+`{"v":1,"prev`)
	f.submit(2)

	// Neither a missing final newline nor empty lines at the end upset the saved offset.
	f.write(oatr.SealFile, later)
	f.write(oatr.ChainFile, strings.TrimSpace(chain))
	f.submit(3)
	f.record("d")
	if f.submit(4).Checked.WholeChain {
		t.Error("read the whole chain for one record")
	}
	f.write(oatr.ChainFile, f.read(oatr.ChainFile)+"\n\n")
	f.submit(4)
	f.record("e")
	f.submit(5)

	f.write(oatr.SealFile, later) // as after a power cut
	if s := f.submit(5); len(s.Warnings) != 1 || s.Warnings[0].Reason != "seal-behind" {
		t.Fatalf("%+v", s)
	}
}

func TestBrokenLinkIsReportedAndAnchored(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	f.setChain(strings.Repeat(f.read(oatr.ChainFile), 2))
	if s := f.submit(2); len(s.Warnings) != 1 || s.Warnings[0].Reason != "broken-link" || s.Warnings[0].Line != 2 {
		t.Fatalf("%+v", s)
	}
}

func TestAlarms(t *testing.T) {
	t.Parallel()
	edit := strings.NewReplacer(`"first"`, `"other"`).Replace
	for name, c := range map[string]struct {
		reason string
		change func(f *fixture, chain string)
	}{
		"cut":     {"truncated", func(f *fixture, chain string) { f.setChain(strings.SplitAfter(chain, "\n")[0]) }},
		"erased":  {"erased", func(f *fixture, _ string) { f.remove(oatr.ChainFile, oatr.SealFile, oatr.KeyFile) }},
		"no seal": {"chain-head-missing", func(f *fixture, _ string) { f.remove(oatr.SealFile) }},
		"forged":  {"chain-head-forged", func(f *fixture, _ string) { f.write(oatr.KeyFile, strings.Repeat("k", 32)) }},
		"CRLF":    {"crlf-line-ends", func(f *fixture, chain string) { f.write(oatr.ChainFile, strings.ReplaceAll(chain, "\n", "\r\n")) }},
		"sealed record gone": {"chain-head-mismatch", func(f *fixture, chain string) {
			f.record("d")
			f.write(oatr.ChainFile, chain)
		}},
		"edited in place": {"rewritten", func(f *fixture, chain string) { f.write(oatr.ChainFile, edit(chain)) }},
		"replaced and grown": {"rewritten", func(f *fixture, chain string) {
			f.write("new", edit(chain))
			must(f.t, os.Rename(filepath.Join(f.home, "new"), f.ChainPath()))
			f.record("d")
		}},
		"relinked and grown": {"rewritten", func(f *fixture, _ string) {
			f.setChain("")
			f.record("other", big, "c", "d")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, InitOptions{})
			f.record("first", big, "c")
			f.submit(3)
			good := f.clone()
			c.change(f, f.read(oatr.ChainFile))
			f.submitFails(c.reason)
			for _, name := range []string{oatr.ChainFile, oatr.SealFile, oatr.KeyFile} {
				f.write(name, good.read(name))
			}
			f.record("after")
			f.submit(4)
		})
	}
}

// An edit in place that keeps the size, followed by an append, is the one change that
// takes a full read to see. Once one has, no quick read passes over it.
func TestFullCheckSticks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("first", big, "c")
	f.submit(3)
	f.write(oatr.ChainFile, strings.Replace(f.read(oatr.ChainFile), "first", "other", 1))
	f.record("d")
	if _, err := f.Status(t.Context(), nil); reasonOf(err) != "rewritten" {
		t.Fatal(err)
	}
	f.submitFails("rewritten")
	if s, err := f.CloseAtAnchor(t.Context(), client.Options{}); err != nil || !s.Closed || s.Anchored != 3 {
		t.Fatalf("%+v, %v", s, err)
	}
}

func TestRestoredBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	f.submit(1)
	backups := []*fixture{f.clone(), f.clone(), f.clone()}
	f.record("b")
	f.submit(2)

	backups[0].submitFails("truncated")
	backups[1].record("x", "y")
	backups[1].submitFails("rewritten")
	if _, err := backups[2].Status(t.Context(), &client.Options{}); reasonOf(err) != "truncated" {
		t.Fatal(err)
	}
}

func TestLostAnswers(t *testing.T) {
	t.Parallel()
	f, net := newFixture(t, InitOptions{}), &network{hook: loseAnswer}
	var n uint64
	for _, more := range [][]string{{"x"}, nil, {"x", "y"}} {
		f.record("a")
		if _, err := f.Submit(t.Context(), net.options()); !errors.Is(err, client.ErrUnreachable) {
			t.Fatal(err)
		}
		f.record(more...)
		n += uint64(1 + len(more))
		f.submit(n)
	}
	if _, err := f.Close(t.Context(), net.options()); err == nil {
		t.Fatal("no error")
	}
	if !f.submit(n).Closed {
		t.Fatal("it did not learn that it has closed")
	}
}

func TestReplayedLookupRollsNothingBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	f.record("a")
	f.submit(1)
	c, err := client.New(f.policy, f.policy.Logs[0], client.Options{})
	must(t, err)
	old, _, err := c.Lookup(t.Context(), f.ID())
	must(t, err)
	f.record("b")
	f.submit(2)
	net := &network{hook: func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			return refusal(http.StatusConflict, 0), nil
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(old.Bytes()))}, nil
	}}
	if _, err := f.Submit(t.Context(), net.options()); !errors.Is(err, client.ErrUntrusted) || f.saved().Seq != 2 {
		t.Fatal(err)
	}
}

func refusal(status int, retryAfter time.Duration) *http.Response {
	w := httptest.NewRecorder()
	(&client.Problem{Status: status, Reason: "test", RetryAfter: retryAfter}).ServeHTTP(w, nil)
	return w.Result()
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	f, net := newFixture(t, InitOptions{}), &network{}
	var refused, retried time.Time
	net.set(func(*http.Request) (*http.Response, error) {
		refused = time.Now()
		net.set(func(r *http.Request) (*http.Response, error) {
			retried = time.Now()
			return http.DefaultTransport.RoundTrip(r)
		})
		return refusal(http.StatusTooManyRequests, time.Second), nil
	})
	f.RetryFor = time.Minute
	if _, err := f.Submit(t.Context(), net.options()); err != nil || retried.Sub(refused) < time.Second {
		t.Fatal(retried.Sub(refused), err)
	}
}

func TestBackoffStaysInBounds(t *testing.T) {
	seen := map[time.Duration]bool{}
	waits := newWaits()
	for range 20 {
		waits.NextBackOff()
	}
	for failures := 20; failures < 10_000; failures++ { // days offline
		wait := waits.NextBackOff()
		if seen[wait] = true; wait < maxBackoff/2 || wait > maxBackoff {
			t.Fatalf("after %d failures: %v", failures, wait)
		}
	}
	if len(seen) < 100 {
		t.Fatal("no jitter")
	}
}

func TestSubmitsBesideALiveRecorder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	stop := make(chan struct{})
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for {
				if _, err := f.Submit(t.Context(), client.Options{}); err != nil {
					t.Error(err)
				}
				if _, err := f.Status(t.Context(), nil); err != nil {
					t.Error(err)
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	for range 200 {
		f.record("a")
	}
	close(stop)
	wg.Wait()
	f.submit(200)
}

func TestPlainLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, InitOptions{})
	text := "\ufeffone\r\n\n" + big + "\n\n"
	f.write("app.log", text+"fi")
	f.init(theLog.Policy, InitOptions{File: filepath.Join(f.home, "app.log")})
	f.submit(4)
	f.write("app.log", text+"five\n\n")
	f.submit(5)
	f.write("app.log", text+"five")
	f.submit(5)

	for content, reason := range map[string]string{text: "truncated", text + "5\n": "rewritten", "": "rotated", "1\n2\n3\n4\n5\n6\n": "rotated"} {
		f.write("app.log", content)
		f.submitFails(reason)
	}
	f.remove("app.log")
	f.submitFails("rotated")

	f.write("app.log.1", text+"five\nsix\n")
	f.init(theLog.Policy, InitOptions{File: filepath.Join(f.home, "app.log.1")})
	f.submit(6)
}
