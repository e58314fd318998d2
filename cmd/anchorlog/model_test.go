package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log/devlog"
	"github.com/anchorlog/anchorlog/log/verifier/verifiertest"
)

var (
	modelLives = flag.Int("lives", 0, "how many lives TestModel plays, if not one or two for each cheat")
	firstLife  = flag.Int("first-life", 0, "the seed of the first life of TestModel and TestFleetModel")
)

// TestModel plays random lives against two real logs, and audits each as it is and after one cheat.
// The seed chooses every step. Keys and times are real, so the checks allow for any.
func TestModel(t *testing.T) {
	if *modelLives > 0 {
		closeIdleConnectionsSoon()
	}
	t.Parallel()
	w := newModelWorld(t)
	// Lives mostly wait for checkpoints, so more run at once than t.Parallel would allow.
	var lives errgroup.Group
	lives.SetLimit(12 + len(cheatsOverYears))
	// The long lives go first, and wait while the others run.
	all := slices.Concat(cheatsOverYears, cheats, cheats)
	count := *modelLives
	if count == 0 {
		count = len(all)
		if testing.Short() {
			count = len(all) / 3
		}
	}
	for seed := *firstLife; seed < *firstLife+count; seed++ {
		c := all[seed%len(all)]
		lives.Go(func() error {
			t.Run(fmt.Sprint(seed, " ", c.name), func(t *testing.T) { newLife(t, w, uint64(seed), c).playAndCheat(c) })
			return nil
		})
	}
	_ = lives.Wait()
	t.Logf("verdicts: %v", w.tally)
	w.askBrowsers(t)
}

// closeIdleConnectionsSoon keeps hundreds of lives from running out of files.
// Each command copies this transport, and no exit closes its connections.
func closeIdleConnectionsSoon() {
	http.DefaultTransport.(*http.Transport).IdleConnTimeout = 2 * time.Second
}

func (l *life) playAndCheat(c cheat) {
	if l.years {
		l.playYears()
	} else {
		l.play()
	}
	for _, e := range []exhibit{l.live(), pick(l, l.packs...)} {
		l.examineHonest(e, l.randomQuestion(e))
	}
	l.Log("cheat:", c.name)
	e := c.do(l)
	c.demand.offline = c.demand.offline && e.isPack
	c.demand.period = e.period
	for _, q := range []question{c.demand, l.randomQuestion(e)} {
		r := l.examine(e, q)
		if c.doomed && q.period == e.period && r.exit == cli.ExitOK {
			l.Error("the cheat gets exit 0")
		}
		if c.blameless {
			l.checkNoAccusation(e, q, r.Report)
		}
		l.count("cheated", r)
	}
}

func (l *life) examineHonest(e exhibit, q question) {
	r := l.examine(e, q)
	l.count("honest", r)
	l.checkNoAccusation(e, q, r.Report)
	undecided := r.exit == cli.ExitUnknown && (q.maxLag > 0 || q.maxSilence > 0 || l.mayBeUndecided(e) || l.asksForMore(e, q))
	if r.exit != cli.ExitOK && r.exit != cli.ExitWrong && !undecided {
		l.Errorf("honest evidence gets exit %d: %+v", r.exit, r.Findings)
	}
}

// A modelWorld is what all lives share.
type modelWorld struct {
	dir string
	// policies name one log each, and bothLogs is the auditor's.
	policies []string
	bothLogs string
	urls     map[string]string // by origin

	mu           sync.Mutex
	tally        map[string]int
	browserCases []verifiertest.Case
	browserWants []ruling
}

func newModelWorld(t *testing.T) *modelWorld {
	w := &modelWorld{dir: t.TempDir(), urls: map[string]string{}, tally: map[string]int{}}
	var both string
	for _, name := range []string{"a", "b"} {
		server, err := devlog.Start(filepath.Join(w.dir, name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Close() })
		w.policies = append(w.policies, server.PolicyPath)
		w.urls[server.Policy.Logs[0].Origin] = server.URL
		both += strings.NewReplacer("quorum dev\n", "", "group dev", "group "+name, " w", " "+name+"w").Replace(string(server.Policy.Source))
	}
	w.bothLogs = filepath.Join(w.dir, "policy")
	err := os.WriteFile(w.bothLogs, []byte(both+"group either any a b\nquorum either\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func (w *modelWorld) count(kind string, r ruling) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally[fmt.Sprintf("%s/%d/%s", kind, r.exit, r.Reason)]++
}

// A question is what the auditor demands.
type question struct {
	offline, strict    bool
	maxLag, maxSilence time.Duration
	period
}

func (l *life) randomQuestion(e exhibit) question {
	q := question{
		offline:    e.isPack && l.oneIn(2),
		strict:     l.oneIn(3),
		maxLag:     pick(l, 0, 0, 0, time.Hour, 2*time.Second),
		maxSilence: pick(l, 0, 0, 0, time.Hour, 2*time.Second),
		period:     e.period,
	}
	if l.years && (q.since.IsZero() || l.oneIn(4)) {
		q.since = pick(l, time.Time{}, l.days[0].start, l.today().start, l.today().start)
	}
	if q.since.After(q.until) {
		q.until = time.Time{}
	}
	return q
}

func typed(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func typedTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return display.Time(t)
}

func (q question) asOf() string { return cmp.Or(typedTime(q.until), typedTime(q.since), "1h") }

func (q question) flags() []string {
	flags := []string{"--as-of=" + q.asOf(), fmt.Sprint("--offline=", q.offline), fmt.Sprint("--strict=", q.strict)}
	if !q.since.IsZero() {
		flags = append(flags, "--since="+typedTime(q.since))
	}
	if q.maxLag > 0 {
		flags = append(flags, "--max-lag="+typed(q.maxLag))
	}
	if q.maxSilence > 0 {
		flags = append(flags, "--max-silence="+typed(q.maxSilence))
	}
	return flags
}

// isSteady says whether the answer is the same a few seconds later.
func (q question) isSteady() bool {
	isShort := func(d time.Duration) bool { return d > 0 && d < time.Hour }
	return q.offline || !isShort(q.maxLag) && !isShort(q.maxSilence)
}

// A ruling is an audit's JSON and exit code.
type ruling struct {
	*audit.Report
	exit int
	life string
}

var (
	verdictWords = map[int]string{cli.ExitOK: "OK", cli.ExitWrong: "FAILED", cli.ExitUnknown: "NOT ESTABLISHED"}
	verdictBox   = regexp.MustCompile(`data-verdict="([^"]*)" data-reason="([^"]*)"`)
)

// examine audits evidence, and checks that an OK is true and that every form of the report says the same.
func (l *life) examine(e exhibit, q question) ruling {
	demands := append(q.flags(), "--policy", l.auditorPolicy)
	single := append([]string{"audit", e.path, "--install", strings.Join(e.ids, ",")}, demands...)
	page := l.newPath(".html")
	exit, stdout := l.try("", append(single, "--json", "--html", page)...)
	r := ruling{Report: &audit.Report{}, exit: exit, life: l.Name()}
	l.check(json.Unmarshal([]byte(stdout), r.Report))
	l.checkPage(r, page)

	textExit, text := l.try("", single...)
	l.Log(text)
	headline, _, _ := strings.Cut(text, "\n")
	if r.exit == cli.ExitOK {
		l.checkOK(e, q, r.Report, headline)
	}
	if q.isSteady() {
		opening := strings.TrimSpace(verdictWords[r.exit] + " " + string(r.Reason))
		if textExit != r.exit || r.exit != cli.ExitUsage && !strings.HasPrefix(headline, opening+":") {
			l.Errorf("the text has exit %d, and the JSON %d with %q", textExit, r.exit, r.Reason)
		}
		l.checkFleet(e, r, demands)
	}
	if q.offline && e.chain == "" {
		l.keepForBrowsers(e, q, r, l.auditorPolicy)
	}
	return r
}

func (l *life) checkPage(r ruling, path string) {
	page := l.read(path)
	if r.exit == cli.ExitUsage && page == "" {
		return
	}
	box := verdictBox.FindStringSubmatch(page)
	if box == nil || box[1] != verdictWords[r.exit] || box[2] != string(r.Reason) {
		l.Errorf("the page has %q, and the JSON exit %d with %q", box, r.exit, r.Reason)
	}
	if r.Evidence != nil && !strings.Contains(page, r.Evidence.FileSHA256) {
		l.Error("the page lacks the hash of the file")
	}
}

func (l *life) checkFleet(e exhibit, r ruling, demands []string) {
	var lines string
	for _, id := range e.ids {
		lines += id + " machine " + e.path + "\n"
	}
	roster := l.newPath(".roster")
	l.write(roster, lines)
	args := append([]string{"audit", "--roster", roster}, demands...)
	exit, table := l.try("", args...)
	if exit != r.exit || !strings.HasPrefix(table, verdictWords[r.exit]) {
		l.Errorf("the fleet has exit %d, and the single audit %d:\n%s", exit, r.exit, table)
	}
	for _, f := range r.Findings {
		if !strings.Contains(table, string(f.Reason)) {
			l.Errorf("the fleet's table lacks %s:\n%s", f.Reason, table)
		}
	}
	_, sheet := l.try("", append(args, "--csv")...)
	rows, err := csv.NewReader(strings.NewReader(sheet)).ReadAll()
	l.check(err)
	want := map[string]any{"reason": r.Reason}
	if r.exit == cli.ExitOK {
		want = map[string]any{"verdict": "OK", "anchored": r.Anchored, "unanchored": r.Unanchored, "fileSha256": r.Evidence.FileSHA256}
	}
	if r.exit == cli.ExitOK && r.Omitted > 0 {
		want["omitted"] = r.Omitted
	}
	for column, value := range want {
		if len(rows) != 2 || rows[1][slices.Index(rows[0], column)] != fmt.Sprint(value) {
			l.Errorf("the CSV's %s is not %v:\n%s", column, value, sheet)
		}
	}
}

func (w *modelWorld) keepForBrowsers(e exhibit, q question, r ruling, policy string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.browserWants = append(w.browserWants, r)
	w.browserCases = append(w.browserCases, verifiertest.Case{
		Evidence: e.path, Policy: policy, Installs: e.ids, Now: time.Now(),
		Since: typedTime(q.since), AsOf: q.asOf(), MaxLag: typed(q.maxLag), MaxSilence: typed(q.maxSilence), Strict: q.strict,
	})
}

func gapsOf(r *audit.Report) (gaps []string) {
	for _, g := range r.Gaps {
		gaps = append(gaps, fmt.Sprint(g.First, g.Last, g.By.Unix(), g.Excuse, g.Reason))
	}
	return gaps
}

// askBrowsers puts every zip that was audited offline to the page.
func (w *modelWorld) askBrowsers(t *testing.T) {
	colours := []verifiertest.Colour{cli.ExitOK: verifiertest.Green, cli.ExitWrong: verifiertest.Red, cli.ExitUsage: verifiertest.Grey, cli.ExitUnknown: verifiertest.Amber}
	gist := func(r *audit.Report) string {
		return fmt.Sprint(r.Reason, r.Records, r.Anchored, r.Matched, r.Unanchored, r.Closed, r.LastStatement.Unix(), len(r.Findings), gapsOf(r))
	}
	for _, shown := range verifiertest.Check(t, w.browserCases) {
		want := w.browserWants[shown.Case]
		var got audit.Report
		err := json.Unmarshal(shown.Report, &got)
		agrees := want.exit == cli.ExitUsage || err == nil && gist(&got) == gist(want.Report)
		overclaims := want.Unanchored > 0 && strings.Contains(strings.ToLower(shown.Headline), "complete")
		if shown.Colour != colours[want.exit] || !agrees || overclaims {
			t.Errorf("%s: %s is %s with %q and %s (%v); the command has exit %d and %s",
				want.life, shown.Browser, shown.Colour, shown.Headline, gist(&got), err, want.exit, gist(want.Report))
		}
	}
}
