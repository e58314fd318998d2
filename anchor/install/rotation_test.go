package install

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

var logrotateStyles = [][]string{
	{"create"},
	{"nocreate", "missingok"},
	{"copytruncate"},
	{"create", "compress"},
	{"create", "compress", "delaycompress"},
	{"copytruncate", "compress"},
	{"create", "dateext"},
	{"copytruncate", "dateext", "compress", "delaycompress"},
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestLogrotate(t *testing.T) {
	for _, style := range logrotateStyles {
		t.Run(strings.Join(style, ","), func(t *testing.T) {
			t.Parallel()
			l := newRotatingLog(t, "app.log?*")
			rotate := func() { l.logrotate(append([]string{"rotate 4"}, style...)...) }
			l.log("header")
			l.anchorAll()
			// Three rotations go unseen, one of an empty file. The live file grows past the old offset.
			l.log("a")
			rotate()
			l.appendText("app.log", "")
			rotate()
			l.log("header", "b")
			rotate()
			l.log("header", "c", "d")
			if r := l.audit(l.home); r.Records != 7 || len(r.Files) != 3 {
				t.Fatalf("%d records in %q", r.Records, r.Files)
			}
			l.anchorAll()
			rotate()
			l.audit(l.copyOfFolder())
			l.log("header", "e")
			rotate()
			l.audit(l.home, "withheld 1-2")
			l.anchorAll()
			l.audit(l.copyOfFolder(), "withheld 1-2")
			_, err := l.Close(t.Context(), client.Options{})
			must(t, err)
		})
	}
}

// Files have few different lines, so many are alike or begin alike.
func TestRotationAgainstTheTruth(t *testing.T) {
	for seed := range uint64(2 * len(logrotateStyles)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 15))
			const kept = 3
			style := append([]string{fmt.Sprint("rotate ", kept)}, logrotateStyles[seed%uint64(len(logrotateStyles))]...)
			l := newRotatingLog(t, "app.log?*")
			var ends []int // of each rotated file, in the truth
			unseen, inLive := 0, 0
			for range 30 {
				switch step := random.IntN(10); {
				case step < 4 && inLive == 0:
					// A copy keeps no time, so nothing could tell it from an equal one that was deleted.
					l.log("header", fmt.Sprint("file ", len(ends)))
					inLive++
				case step < 4:
					l.log([]string{"a", "b", ""}[random.IntN(3)], "a")
				case step < 7 && unseen < kept:
					l.appendText("app.log", "")
					l.logrotate(style...)
					ends = append(ends, len(l.truth))
					inLive = 0
					unseen++
				default:
					l.anchorAll()
					unseen = 0
				}
			}
			l.anchorAll()
			var findings []string
			if len(ends) > kept && ends[len(ends)-kept-1] > 0 {
				findings = append(findings, fmt.Sprint("withheld 1-", ends[len(ends)-kept-1]))
			}
			l.audit(l.home, findings...)
			l.audit(l.copyOfFolder(), findings...)
		})
	}
}

func TestFilesWithTheSameLines(t *testing.T) {
	for _, style := range logrotateStyles {
		t.Run(strings.Join(style, ","), func(t *testing.T) {
			t.Parallel()
			l := newRotatingLog(t, "app.log?*")
			for range 5 {
				l.log("same", "again")
				l.anchorAll()
				l.logrotate(append([]string{"rotate 3"}, style...)...)
			}
			l.anchorAll()
			l.audit(l.home, "withheld 1-4")
			l.audit(l.copyOfFolder(), "withheld 1-4")
		})
	}
}

func TestTheEndOfARotatedFile(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a")
	l.appendText("app.log", "ha")
	l.rename("app.log", "app.log.1")
	l.anchorAll() // the writer has yet to move on
	l.appendText("app.log.1", "lf")
	l.truth = append(l.truth, "half")
	l.log("", "b")
	l.appendText("app.log", "\n\n")
	l.anchorAll()
	l.rename("app.log.1", "app.log.2")
	l.rename("app.log", "app.log.1")
	l.log("c")
	l.anchorAll()
	l.audit(l.home)
}

func TestLateLinesAreAnchored(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a")
	l.rename("app.log", "app.log.1")
	l.log("b")
	l.anchorAll()
	l.logTo("app.log.1", "late")
	l.log("c")
	if r := l.audit(l.home); r.Records != 4 || r.Anchored != 2 {
		t.Fatalf("%+v", r)
	}
	l.anchorAll()
	l.audit(l.copyOfFolder())
	// Only a gap at the start can expire, so it takes in the record that got ahead.
	l.remove("app.log.1")
	l.anchorAll()
	l.audit(l.home, "withheld 1-3")
}

func TestLinesThatCopytruncateLosesAreNotAnchored(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a")
	l.anchorAll()
	l.appendText("app.log", "b\nlost\n")
	must(t, os.WriteFile(l.path("app.log.1"), []byte("a\nb\n"), 0o600))
	l.anchorAll("rotation-under-way")
	if _, err := l.Close(t.Context(), client.Options{}); err == nil {
		t.Fatal("closed in the middle of a rotation")
	}
	l.write("app.log", "")
	l.truth = append(l.truth, "b")
	l.log("c", "d", "e")
	l.anchorAll()
	l.audit(l.home)
}

func TestAnArchiveThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a", "b")
	l.rename("app.log", "app.log.1")
	whole := gzipped("a\nb\n")
	for _, size := range []int{0, 1, 5, len(whole) - 4, len(whole)} {
		l.write("app.log.1.gz", whole[:size])
		l.anchorAll()
		l.audit(l.home)
	}
	l.remove("app.log.1")
	l.anchorAll()
	l.audit(l.home)
}

func TestChangedFilesAreExposed(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.logTo("app.log.2", "a")
	l.logTo("app.log.1", "b", "c")
	l.log("d")
	l.anchorAll()
	info, err := os.Stat(l.path("app.log.1"))
	must(t, err)
	for _, changed := range []string{"b\nX\n", "b\n", "x\nb\nc\n", "", gzipped("b\nc\n")[:20]} {
		l.write("app.log.1", changed)
		must(t, os.Chtimes(l.path("app.log.1"), info.ModTime(), info.ModTime()))
		l.audit(l.home, "withheld 2-3")
	}
	l.anchorAll("file-ignored")
	l.write("app.log.1", "b\nc\n")
	l.audit(l.home)
	l.anchorAll()

	// The live file is rewritten, as if it had been rotated away.
	l.write("app.log", "")
	l.log("innocent")
	l.anchorAll("lines-vanished")
	l.audit(l.home, "withheld 4-4")

	// Without the ledger, nothing accounts for the old line.
	l.remove(filepath.Join("anchor", statedir.LedgerFile))
	l.truth[3] = "innocent"
	if r := l.report(l.home); r.OK {
		t.Fatalf("%+v", r)
	}
	l.submitFails("truncated")
}

func TestOnlyAnchoredLinesBecomeAGap(t *testing.T) {
	for _, arrives := range []bool{false, true} {
		t.Run(fmt.Sprint("the statement arrives: ", arrives), func(t *testing.T) {
			t.Parallel()
			l := newRotatingLog(t, "app.log.*")
			l.log("a")
			l.anchorAll()
			l.appendText("app.log", "b\n")
			net := &network{hook: offline}
			if arrives {
				net.set(loseAnswer)
				l.truth = append(l.truth, "b")
			}
			if _, err := l.Submit(t.Context(), net.options()); err == nil {
				t.Fatal("there was an answer")
			}
			l.remove("app.log")
			l.log("c")
			gap := fmt.Sprint("withheld 1-", len(l.truth)-1)
			l.audit(l.home, gap)
			if _, err := l.Submit(t.Context(), (&network{hook: offline}).options()); err == nil {
				t.Fatal("there was an answer")
			}
			l.anchorAll("lines-vanished")
			l.audit(l.home, gap)
		})
	}
}

func TestRotationWithAStateThatFails(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a")
	l.anchorAll()
	working := l.state.Around
	l.state.Around = func(func() error) error { return os.ErrPermission }
	for i := range 2 {
		l.log("b")
		l.logrotate("rotate 5", "create", "compress")
		l.log(fmt.Sprint(i))
		status, err := l.Submit(t.Context(), client.Options{})
		if err != nil || status.Anchored != uint64(len(l.truth)) {
			t.Fatal(status, err)
		}
		l.audit(l.home)
	}
	l.state.Around = working
	l.anchorAll()

	l.write("anchor/"+statedir.LedgerFile, "{")
	l.anchorAll("ledger-damaged")
	l.remove("anchor/"+statedir.LedgerFile, "anchor/"+statedir.ReceiptFile, "anchor/"+statedir.ConfigFile, "anchor/"+statedir.FrontierFile)
	l.init(theLog.Policy, InitOptions{File: l.path("app.log"), Rotated: "app.log.*"})
	l.log("c")
	l.anchorAll()
	l.audit(l.home)
}

func TestAPlainInstallStartsToRotate(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "")
	l.appendText("app.log.2", "from before\n")
	l.log("header")
	l.anchorAll()
	l.log("a")
	l.logrotate("rotate 5", "create", "compress")
	l.log("b")
	l.submitFails("rotated")
	if _, err := Init(t.Context(), l.home, theLog.Policy, InitOptions{Rotated: "app.log-*"}); reasonOf(err) != "rotated" {
		t.Fatal(err)
	}
	l.init(theLog.Policy, InitOptions{Rotated: "app.log.*"})
	l.audit(l.home)
	l.anchorAll()
	l.logrotate("rotate 5", "create", "compress")
	l.anchorAll()
	l.audit(l.copyOfFolder())
}

func TestAPlainInstallWhoseFileIsGoneStartsToRotate(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "")
	l.log("a", "b", "c")
	l.anchorAll()
	l.remove("app.log")
	l.log("d")
	l.init(theLog.Policy, InitOptions{Rotated: "app.log.*"})
	l.anchorAll()
	l.audit(l.home, "withheld 1-3")
}

func TestANewKeyAndAPackAfterRotation(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.log("a", "b", "c")
	l.anchorAll()
	l.init(theLog.Policy, InitOptions{NewKey: true})
	l.anchorAll()
	// These are enough statements for the ledger to join the first ones.
	for range 20 {
		l.log("d")
		l.anchorAll()
	}
	l.rename("app.log", "app.log.1")
	l.anchorAll()
	l.remove("app.log.1")
	// Receipts' times are whole seconds, and the one that the log serves may be from its next checkpoint.
	var since time.Time
	for _, line := range []string{"e", "f"} {
		since = time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(since))
		l.log(line)
		l.anchorAll()
	}
	if len(l.ids()) != 2 {
		t.Fatal(l.ids())
	}
	l.audit(l.home, "withheld 1-23")

	out := filepath.Join(t.TempDir(), "pack.zip")
	opts := audit.Options{Policy: theLog.Policy, Since: since}
	_, written, err := audit.Pack(t.Context(), out, l.home, l.ids(), opts)
	if err != nil || !written {
		t.Fatal(written, err)
	}
	opts.Offline = true
	r, err := audit.Audit(t.Context(), out, l.ids(), opts)
	if err != nil || !r.OK || r.Omitted < 23 || r.Omitted > 24 || r.Matched != 25 {
		t.Fatalf("%+v, %v", r, err)
	}
}

func TestRotationDuringAnAudit(t *testing.T) {
	for _, style := range []string{"create", "copytruncate"} {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			l := newRotatingLog(t, "app.log.*")
			// The reader looks ahead, but not as far as the live file.
			l.logTo("app.log.1", slices.Repeat([]string{strings.Repeat("x", 1<<16)}, 100)...)
			l.log("a", "b")
			l.anchorAll()
			opts := audit.Options{Policy: theLog.Policy, Record: func(number uint64, _ []byte) error {
				if number == 1 {
					l.logrotate("rotate 1", style)
					l.log("other", "lines")
				}
				return nil
			}}
			r, err := audit.Audit(t.Context(), l.home, l.ids(), opts)
			if err != nil || !r.OK || r.Matched != 102 {
				t.Fatalf("%+v, %v", r, err)
			}
		})
	}
}

func TestWatchFollowsRotation(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	ctx, stop := context.WithCancel(t.Context())
	events := make(chan Event, 1000)
	done := make(chan error)
	opts := WatchOptions{Poll: 20 * time.Millisecond, Report: func(e Event) { events <- e }}
	go func() { done <- Watch(ctx, []*Install{l.Install}, opts) }()
	defer func() {
		stop()
		must(t, <-done)
	}()
	for i, style := range []string{"create", "copytruncate", "create", "copytruncate"} {
		l.log("header", fmt.Sprint(i))
		l.logrotate("rotate 9", "compress", "delaycompress", style)
	}
	for anchored := uint64(0); anchored < uint64(len(l.truth)); {
		select {
		case e := <-events:
			must(t, e.Err)
			anchored = e.Status.Anchored
		case <-time.After(30 * time.Second):
			t.Fatalf("%d records are anchored", anchored)
		}
	}
	l.audit(l.home)
}

func TestBadPatternsAndArchives(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.write("other.log.1", "x\n")
	for pattern, want := range map[string]string{
		"app.log*":            "matches the live file",
		l.path("*"):           "matches the live file",
		"*.log.*":             "other.log.1 is not named like a rotated app.log",
		"app.log.[":           "syntax error",
		l.path("*/app.log.*"): "wildcard in its folder",
	} {
		_, err := Init(t.Context(), l.home, theLog.Policy, InitOptions{Rotated: pattern})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", pattern, err)
		}
	}
	whole := gzipped("a\nb\n")
	for want, archive := range map[string]string{
		"is truncated":       whole[:len(whole)-3],
		"is damaged":         whole[:len(whole)-8] + "12345678",
		"inflates endlessly": strings.Repeat(gzipped(strings.Repeat("x", 1<<20)+"\n"), 1000),
	} {
		l.write("app.log.1.gz", archive)
		_, err := l.Submit(t.Context(), client.Options{})
		if err == nil || !strings.Contains(err.Error(), "app.log.1.gz: the gzip data "+want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// A writer with a buffer leaves half a line in the renamed file, while another has moved on to the new one.
func TestALineThatIsFinishedLate(t *testing.T) {
	type flush struct {
		text    string
		records []string
	}
	for name, flushes := range map[string][]flush{
		"the rest":         {{"lf\nmore\n", []string{"lf", "more"}}},
		"only the newline": {{"\n", nil}, {"\nmore\n", []string{"", "more"}}},
		"piece by piece":   {{"l", []string{"l"}}, {"f\nag", []string{"f", "ag"}}, {"ain\n", []string{"ain"}}},
	} {
		for _, before := range [][]string{nil, {"a"}} {
			t.Run(fmt.Sprint(name, before), func(t *testing.T) {
				t.Parallel()
				l := newRotatingLog(t, "app.log.*")
				for _, line := range before {
					l.log(line)
				}
				l.appendText("app.log", "ha")
				l.truth = append(l.truth, "ha")
				l.rename("app.log", "app.log.1")
				l.log("half of another line")
				l.anchorAll()
				for _, f := range flushes {
					l.appendText("app.log.1", f.text)
					l.truth = append(l.truth, f.records...)
					if r := l.audit(l.home); r.Records != uint64(len(l.truth)) {
						t.Fatalf("%d records for %q", r.Records, l.truth)
					}
					l.anchorAll()
					l.audit(l.copyOfFolder())
				}
				// A new key reads the records again, and the statements make the ledger join what it can.
				l.init(theLog.Policy, InitOptions{NewKey: true})
				l.anchorAll()
				l.logrotate("rotate 5", "create", "compress", "delaycompress")
				l.anchorAll()
				l.audit(l.copyOfFolder())
			})
		}
	}
}

func TestASplitLineOutlastsJoiningAndHidesNoChange(t *testing.T) {
	t.Parallel()
	l := newRotatingLog(t, "app.log.*")
	l.appendText("app.log.1", "ha")
	l.truth = []string{"ha"}
	l.appendText("app.log", "b") // not yet a record, so both halves are neighbours in the chain
	l.anchorAll()
	l.logTo("app.log.1", "lf")
	l.anchorAll()
	l.write("app.log", "")
	for range 18 {
		l.log("b")
		l.anchorAll()
	}
	if r := l.audit(l.home); !strings.Contains(fmt.Sprint(r.Notes), "Record 2 is the rest of line 1 of") {
		t.Fatal(r.Notes)
	}
	for _, changed := range []string{"ha\n", "haXX\n", "XXlf\n", "halfX\n"} {
		l.write("app.log.1", changed)
		l.audit(l.home, "withheld 1-2")
	}
}

func TestAFileThatCannotBeUsedIsNamed(t *testing.T) {
	for name, test := range map[string]struct{ text, cause string }{
		"app.log.1.gz":     {gzipped("a\nb\n")[:25], "app.log.1.gz: the gzip data is truncated"},
		"app.log.1.xz":     {"\xfd7zXZ", "app.log.1.xz is compressed with something other than gzip"},
		"app.log-20261231": {"a\nb\n", "app.log-20261231 does not match the install's pattern"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newRotatingLog(t, "app.log.*")
			l.log("a", "b")
			l.anchorAll()
			l.rename("app.log", "app.log.1")
			l.write("app.log", "")
			isGzip := strings.HasSuffix(name, ".gz")
			if isGzip {
				l.log("c")
				l.anchorAll()
			}
			l.rename("app.log.1", name)
			l.write(name, test.text)
			l.log("d")
			status, err := l.Submit(t.Context(), client.Options{})
			if err != nil || len(status.Warnings) == 0 || !strings.Contains(status.Warnings[0].Detail, test.cause) {
				t.Fatal(status, err)
			}
			if r := l.audit(l.home, "withheld 1-2"); r.OK || !strings.Contains(r.Findings[0].Detail, test.cause) {
				t.Fatalf("%+v", r.Findings)
			}
			status, err = l.Status(t.Context(), nil)
			if err != nil || len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0].Detail, test.cause) {
				t.Fatal(status, err)
			}
			if test.text == "a\nb\n" {
				l.init(theLog.Policy, InitOptions{Rotated: "app.log?*"})
				l.anchorAll()
				l.audit(l.home)
			}
		})
	}
}
