package witness

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

// listEntry lists a log under the key with the given name.
func listEntry(keyName, origin string) string {
	_, public := testlog.Key(keyName)
	return fmt.Sprintf("\nvkey %s\norigin %s\nqpd 24\ncontact ops (at) example.com\n", public, origin)
}

// requestAs returns l's request to cosign, signed by the key with the given name.
func (r *rig) requestAs(keyName string, l *testlog.Log, old uint64) string {
	private, _ := testlog.Key(keyName)
	signer, err := note.NewSigner(private)
	r.check(err)
	signed, err := note.Sign(&note.Note{Text: l.Head().Text()}, signer)
	r.check(err)
	proof, _, _ := strings.Cut(l.Request(old), "\n\n")
	return proof + "\n\n" + string(signed)
}

func (r *rig) follow(entries string) error {
	path := filepath.Join(r.TempDir(), "list")
	r.check(os.WriteFile(path, []byte("logs/v0\n"+entries), 0o600))
	return r.w.followList(r.Context(), path)
}

func TestAListOnlyEverAddsLogs(t *testing.T) {
	r := newRig(t)
	listed := testlog.New(t, "listed.example")
	listed.Pad(4)
	r.expect(404, r.add(r.requestAs("first", listed, 0)))
	unusable := "vkey odd.example+00000000+AgAA\nqpd 1\ncontact x\n"
	r.check(r.follow(unusable + listEntry("first", listed.Origin) + listEntry("thief", listed.Origin) + listEntry("thief", origin)))
	r.expect(200, r.add(r.requestAs("first", listed, 0)))

	for _, entries := range []string{listEntry("thief", listed.Origin), ""} {
		r.check(r.follow(entries))
		for range 2 {
			r.expect(403, r.add(r.requestAs("thief", listed, 4)))
			r.expect(403, r.add(r.requestAs("thief", r.log, 0)))
			r.expect(409, r.add(r.requestAs("first", listed, 0)))
			held := r.expect(200, r.do("GET", "/"+originHash(listed.Origin)+"/checkpoint", ""))
			if !strings.HasPrefix(held, listed.Head().Text()) || !strings.Contains(held, "— w ") {
				t.Fatal(held)
			}
			r.reopen()
		}
	}

	t.Log("the operator's policy does change a key, and drops a log that leaves it")
	r.cfg.Policy = testlog.Policy(listed)
	r.reopen()
	r.expect(403, r.add(r.requestAs("first", listed, 4)))
	r.expect(200, r.add(listed.Request(4)))
	r.cfg.Policy = testlog.Policy(r.log)
	r.reopen()
	r.check(r.follow(listEntry("first", listed.Origin)))
	r.expect(404, r.add(r.requestAs("first", listed, 4)))
}

func TestLostStateOfAListedLogStopsTheWitness(t *testing.T) {
	r := newRig(t)
	r.check(r.follow(listEntry("key", "go.sum database tree")))
	r.reopen()
	r.close()
	r.check(os.Remove(logStatePath(r.dir, "go.sum database tree")))
	r.expectRefusalToRun(logStatePath(r.dir, "go.sum database tree"))
}

func TestStoredFormatWithListedLogs(t *testing.T) {
	r := newRig(t)
	listed := testlog.New(t, "listed.example")
	listed.Pad(4)
	if *writeStored != "" {
		r.check(r.follow(listEntry("first", listed.Origin)))
		r.expect(200, r.add(r.requestAs("first", listed, 0)))
		r.check(os.CopyFS(*writeStored, os.DirFS(r.dir)))
		return
	}
	r.dir = t.TempDir()
	r.check(os.CopyFS(r.dir, os.DirFS("testdata/v2")))
	r.reopen()
	defer r.close()
	r.expect(200, r.add(r.requestAs("first", listed, 4)))
}

var listedLogs = flag.Int("listed-logs", 300, "how many logs TestLongList lists; the network's largest lists are for 40000")

func TestLongList(t *testing.T) {
	var list strings.Builder
	list.WriteString("logs/v0\n")
	for i := range *listedLogs {
		name := fmt.Sprintf("log%d.example/some/path", i)
		list.WriteString(listEntry(name, name))
	}
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		text := list.String()
		if requests.Add(1) == 1 {
			text = text[:strings.LastIndex(text, "qpd")] // cut short, and so not used
		}
		fmt.Fprint(w, text)
	}))
	defer server.Close()
	r := newRig(t)
	r.cfg.LogLists = &LogLists{Sources: []string{server.URL}, Interval: 50 * time.Millisecond}
	start := time.Now()
	stop := r.running()
	r.await("the logs are added", func() bool { return testutil.ToFloat64(r.w.metrics.logs) == float64(*listedLogs+1) })
	t.Logf("%d logs were added in %v", *listedLogs, time.Since(start))
	stop()
	r.close()
	server.Close() // a witness starts without its list

	memoryBefore, filesBefore := heapInUse(), openFiles()
	start = time.Now()
	r.reopen()
	took := time.Since(start)
	memory, files := heapInUse()-memoryBefore, openFiles()-filesBefore
	t.Logf("a start takes %v, %d KB and %d open files", took, memory>>10, files)
	if memory > 1<<20+*listedLogs<<10 || files > 5 {
		t.Error("a listed log should take under 1 KB of memory, and no open file")
	}
	last := testlog.New(t, fmt.Sprintf("log%d.example/some/path", *listedLogs-1))
	last.Pad(2)
	r.expect(200, r.add(last.Request(0)))
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// openFiles is 0 where there is no /proc.
func openFiles() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}
