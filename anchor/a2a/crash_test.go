package a2a

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// copyOf returns a home as a crash now would leave it.
func copyOf(t *testing.T, home string) string {
	copied := t.TempDir()
	must(0, os.CopyFS(copied, os.DirFS(home)))
	return copied
}

func notesIn(home string) []string {
	return must(filepath.Glob(filepath.Join(home, journalDir, "*.notes")))
}

// holdChain keeps a home's recorders from appending, until the result is called.
func holdChain(t *testing.T, home string) (release func()) {
	release = sync.OnceFunc(must(durable.Lock(t.Context(), filepath.Join(home, oatr.LockFile))))
	t.Cleanup(release)
	return release
}

func checkNumbers(t *testing.T, records []*Record) {
	t.Helper()
	last := map[Role]uint64{}
	for _, r := range records {
		last[r.Role()]++
		if r.Sequence() != last[r.Role()] {
			t.Fatalf("%s has the number %d, want %d", r.CallID, r.Sequence(), last[r.Role()])
		}
	}
}

func TestACrashAtEachStepLeavesOneRecord(t *testing.T) {
	for role, party := range map[Role]testParty{Caller: alice, Callee: bob} {
		t.Run(string(role), func(t *testing.T) {
			t.Parallel()
			behind := RecorderOptions{WriteBehind: true}
			caller, callee := recorderWith(t, t.TempDir(), alice, behind), recorderWith(t, t.TempDir(), bob, behind)
			rec := map[Role]*Recorder{Caller: caller, Callee: callee}[role]
			var whileActing string
			var header http.Header
			act := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				whileActing, header = copyOf(t, rec.home), req.Header
				fmt.Fprint(w, "paid")
			})
			release := holdChain(t, rec.home)
			transport := caller.Transport(Party{DID: bob.did}, testTerms, directlyTo(callee.Handler(testTerms, nil, act)))
			must(postTo(t.Context(), transport, bobURL, "pay"))
			notes := must(os.ReadFile(notesIn(rec.home)[0]))
			synced := len(must(os.ReadFile(notesIn(whileActing)[0])))
			release()
			must(0, rec.Close())

			// check recovers a home whose journal has the first size bytes of the notes.
			check := func(step, home string, size int, wantRecovered bool) {
				must(0, os.RemoveAll(filepath.Join(home, journalDir))) // a power cut also takes the ids that were seen
				must(0, os.Mkdir(filepath.Join(home, journalDir), 0o700))
				var again *Recorder
				// The second round is a crash of the recovery, just before it ends the note.
				for range 2 {
					must(0, os.WriteFile(filepath.Join(home, journalDir, "old.notes"), notes[:size], 0o600))
					again = recorderWith(t, home, party, RecorderOptions{})
				}
				r, details := onlyRecord(t, again)
				input, _ := HomePayloads(home).Get(r.InputHash)
				output, _ := HomePayloads(home).Get(r.OutputHash)
				hasOutcome := r.Status == StatusSuccess && string(output) == "paid"
				if details.Recovered != wantRecovered || hasOutcome == wantRecovered || string(input) != "pay" || r.Sequence() != 1 {
					t.Errorf("%s: %s", step, r.Bytes())
				}
				knowsProof := role == Callee || size > bytes.LastIndexByte(notes, '\n')
				if knowsProof && CheckProof(r, nil) != ProofVerified {
					t.Errorf("%s: the other side's proof is lost", step)
				}
				if role == Callee && statusFrom(again.Handler(testTerms, nil, answering("")), requestWith(header)) != http.StatusConflict {
					t.Errorf("%s: the call can be replayed", step)
				}
				if left := notesIn(home); len(left) != 0 {
					t.Errorf("%s: %v is left", step, left)
				}
			}
			check("noted", copyOf(t, whileActing), synced, true)
			check("the next entry torn", copyOf(t, whileActing), synced+20, true)
			check("the outcome torn", copyOf(t, whileActing), len(notes)-1, true)
			check("ended", copyOf(t, whileActing), len(notes), false)
			check("recorded", copyOf(t, rec.home), len(notes), false)
			check("recorded, and the outcome's entry lost", copyOf(t, rec.home), synced, false)

			chain := must(os.ReadFile(filepath.Join(rec.home, oatr.ChainFile)))
			for step, written := range map[string][]byte{"the record torn": chain[:len(chain)/2], "the record unsealed": chain} {
				home := copyOf(t, whileActing)
				must(0, os.WriteFile(filepath.Join(home, oatr.ChainFile), written, 0o600))
				check(step, home, len(notes), false)
			}
		})
	}
}

func TestTheSampleJournalIsRecovered(t *testing.T) {
	t.Parallel()
	home := copyOf(t, filepath.Join("testdata", "crashed"))
	recorderWith(t, home, carol, RecorderOptions{})
	if len(recordsIn(home)) != 0 {
		t.Fatal("another party recorded the call")
	}
	r, details := onlyRecord(t, recorderWith(t, home, bob, RecorderOptions{}))
	if input, _ := HomePayloads(home).Get(r.InputHash); !details.Recovered || string(input) != "pay" || CheckProof(r, nil) != ProofVerified {
		t.Errorf("got %s", r.Bytes())
	}
}

const killedHomeVariable = "A2A_TEST_KILLED_HOME"

// callUntilKilled has a party call itself, and prints the role and id of each call once its proof is out.
func callUntilKilled(home string) {
	rec := must(NewRecorder(home, alice.key, RecorderOptions{WriteBehind: true}))
	handler := rec.Handler(testTerms, nil, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		fmt.Println(Callee, CallID(req.Context()))
	}))
	transport := rec.Transport(Party{DID: alice.did}, testTerms, directlyTo(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Println(Caller, req.Header.Get(callwire.HeaderCall))
		handler.ServeHTTP(w, req)
	})))
	for count := 1; ; count++ {
		must(postTo(context.Background(), transport, bobURL, newCallID()))
		// The kill should find the records at any stage, and not only far behind.
		if count%3 == 0 {
			must(0, rec.drain())
		}
	}
}

func TestProcessesThatShareAHomeAreKilled(t *testing.T) {
	if home := os.Getenv(killedHomeVariable); home != "" {
		callUntilKilled(home)
	}
	t.Parallel()
	home := t.TempDir()
	var mu sync.Mutex
	proven := map[string]bool{}
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for _, killAt := range []int{1, 4, 11, 30} {
				child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
				child.Env = append(os.Environ(), killedHomeVariable+"="+home)
				child.Stderr = os.Stderr
				lines := bufio.NewScanner(must(child.StdoutPipe()))
				must(0, child.Start())
				for count := 1; lines.Scan(); count++ {
					mu.Lock()
					proven[lines.Text()] = true
					mu.Unlock()
					if count == killAt {
						must(0, child.Process.Kill())
					}
				}
				_ = child.Wait()
			}
		})
	}
	wg.Wait()
	recorderWith(t, home, alice, RecorderOptions{})
	records := recordsIn(home)
	checkNumbers(t, records)
	counts := map[string]int{}
	for _, r := range records {
		key := fmt.Sprint(r.Role(), " ", r.CallID)
		counts[key]++
		if _, err := HomePayloads(home).Get(r.InputHash); err != nil || counts[key] > 1 {
			t.Errorf("%s is recorded %d times: %v", key, counts[key], err)
		}
	}
	for key := range proven {
		if counts[key] == 0 {
			t.Errorf("%s is not recorded", key)
		}
	}
	if len(proven) < 2*(1+4+11+30) || len(notesIn(home)) != 0 {
		t.Errorf("%d proofs, and %v is left", len(proven), notesIn(home))
	}
}

func TestAFullBacklogHoldsCallsUpAndCloseDrainsIt(t *testing.T) {
	t.Parallel()
	rec := recorderWith(t, t.TempDir(), alice, RecorderOptions{WriteBehind: true})
	transport := rec.Transport(Party{DID: bob.did}, testTerms, directlyTo(answering("ok")))
	release := holdChain(t, rec.home)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for range maxBacklog / 16 {
				must(postTo(t.Context(), transport, bobURL, "pay"))
			}
		})
	}
	wg.Wait()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := postTo(impatient, transport, bobURL, "pay"); !errors.Is(err, context.Canceled) {
		t.Errorf("a call beyond the backlog: %v", err)
	}
	release()
	must(postTo(t.Context(), transport, bobURL, "pay"))
	must(0, rec.Close())
	records := recordsIn(rec.home)
	checkNumbers(t, records)
	if _, err := postTo(t.Context(), transport, bobURL, "pay"); !errors.Is(err, errClosed) || len(records) != maxBacklog+1 {
		t.Errorf("%d records; after Close: %v", len(records), err)
	}
}

func TestACallThatCannotBeWrittenIsTriedAgain(t *testing.T) {
	t.Parallel()
	for _, blocked := range []string{"payloads", oatr.SealFile} {
		home := t.TempDir()
		reports := 0
		rec := recorderWith(t, home, alice, RecorderOptions{OnError: func(*Record, error) { reports++ }})
		must(0, os.WriteFile(filepath.Join(home, blocked), []byte("in the way"), 0o600))
		must(postTo(t.Context(), rec.Transport(Party{DID: bob.did}, testTerms, directlyTo(answering("ok"))), bobURL, "pay"))
		if err := rec.drain(); err == nil {
			t.Errorf("%s: no error", blocked)
		}
		must(0, os.Remove(filepath.Join(home, blocked)))
		rec.tend(time.Now())
		r, _ := onlyRecord(t, rec)
		if output, _ := HomePayloads(home).Get(r.OutputHash); string(output) != "ok" || reports != 1 {
			t.Errorf("%s: output %q after %d reports", blocked, output, reports)
		}
	}
}

func TestACallThatCannotBeNotedIsNotMade(t *testing.T) {
	t.Parallel()
	rec := recorderWith(t, t.TempDir(), bob, RecorderOptions{OnError: func(*Record, error) {}})
	must(0, os.WriteFile(filepath.Join(rec.home, journalDir), nil, 0o600))
	never := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the call was made") })
	_, err := postTo(t.Context(), rec.Transport(Party{DID: alice.did}, testTerms, directlyTo(never)), bobURL, "")
	code := statusFrom(rec.Handler(testTerms, nil, never), requestWith(signedHeaders(t)))
	if err == nil || !strings.Contains(err.Error(), "not sent") || code != http.StatusServiceUnavailable {
		t.Errorf("got %v and HTTP %d", err, code)
	}
}

func TestALongCallIsSaidToBeOpen(t *testing.T) {
	t.Parallel()
	rec := recorderWith(t, t.TempDir(), bob, RecorderOptions{})
	long := http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		now := time.Now()
		for after, want := range []int{1, 1, 2} {
			rec.tend(now.Add(firstOpenAfter + time.Duration(after)*openAgainAfter/2))
			_, notes := inChain(rec.home, callwire.OpenEvent)
			if len(notes) != want {
				t.Fatalf("%d open notes, want %d", len(notes), want)
			}
			var open callwire.Open
			must(0, json.Unmarshal(notes[0], &open))
			if open.Calls[0] != (callwire.OpenCall{CallID: CallID(req.Context()), CallerDID: alice.did, CalleeDID: bob.did, Role: "callee"}) {
				t.Errorf("got %s", notes[0])
			}
		}
	})
	statusFrom(rec.Handler(testTerms, nil, long), requestWith(signedHeaders(t)))
	rec.tend(time.Now().Add(time.Hour))
	if records, notes := inChain(rec.home, callwire.OpenEvent); len(records) != 1 || len(notes) != 2 {
		t.Errorf("%d records and %d open notes", len(records), len(notes))
	}
}
