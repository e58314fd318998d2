package monitor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/anchorlog/anchorlog/witness/internal/testlog"
)

func TestAlarmsReachLogMetricsAndWebhook(t *testing.T) {
	r := newRig(t)
	reports := make(chan message, 100)
	var calls atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		report := message{Report: new(Report)}
		if calls.Add(1) == 1 || json.NewDecoder(req.Body).Decode(&report) != nil {
			panic(http.ErrAbortHandler)
		}
		reports <- report
	}))
	defer hook.Close()
	var output bytes.Buffer
	metrics := prometheus.NewRegistry()
	r.cfg.Webhook, r.cfg.Metrics, r.cfg.Logger = hook.URL+"/secret", metrics, slog.New(slog.NewTextHandler(&output, nil))
	m := r.open()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- m.Run(ctx) }()
	next := func(reason string) {
		t.Helper()
		select {
		case report := <-reports:
			if !strings.Contains(report.Text, ": "+cmp.Or(reason, "ok")) {
				t.Errorf("the text for %q is %q", reason, report.Text)
			}
			if report.Reason != reason || (m.Ready() == nil) != (reason == "") {
				t.Errorf("got %+v and %v, want %q", report, m.Ready(), reason)
			}
		case <-time.After(time.Minute):
			t.Errorf("no report with %q", reason)
		}
	}
	next("")
	r.log.Filter(withhold("/"))
	next("unreachable")
	r.log.Filter(nil)
	next("")
	testlog.Lies[0].Tell(r.log, r.a)
	r.log.Serve(r.log.Checkpoint())
	next("wrong-epoch")
	cancel()
	r.check(<-done)
	r.check(m.Close())

	r.check(testutil.GatherAndCompare(metrics, strings.NewReader(`# HELP anchorlog_monitor_ok 1 if every log is checked and current, and there is no alarm.
# TYPE anchorlog_monitor_ok gauge
anchorlog_monitor_ok 0
`), "anchorlog_monitor_ok"))
	for text, want := range map[string]int{"level=ERROR msg=alarm reason=wrong-epoch": 1, `msg="alarm cleared" reason=unreachable`: 1, "cannot deliver": 1, "secret": 0} {
		if got := strings.Count(output.String(), text); got != want {
			t.Errorf("%q is logged %d times in\n%s", text, got, &output)
		}
	}
}

func TestANewAlarmIsNotHiddenByOldOnes(t *testing.T) {
	report := &Report{Reason: reasonSilent}
	for i := range 50 {
		report.Findings = append(report.Findings, Finding{Reason: reasonSilent, Install: strconv.Itoa(i), Label: "<!here>", Detail: "gone"})
	}
	text := summarise(report, map[alarm]bool{report.Findings[40].alarm(): true}, 2)
	start := "anchorlog monitor: ALARM: silent (2 alarms cleared)\n• new: silent: &lt;!here&gt; 40: gone\n• silent: &lt;!here&gt; 0: gone\n"
	if !strings.HasPrefix(text, start) || !strings.HasSuffix(text, "and 44 more") {
		t.Fatal(text)
	}
}

func TestRoster(t *testing.T) {
	r := newRig(t)
	r.log.Become(testlog.New(t, origin))
	quiet, busy, closed, spare := r.log.Install("quiet"), r.log.Install("busy"), r.log.Install("closed"), r.log.Install("spare")
	r.log.Age = 5 * time.Hour
	for _, in := range []*testlog.Install{quiet, busy, closed} {
		r.log.Accept(in.Next(1))
	}
	r.log.Publish()
	r.log.Age = 2 * time.Hour
	r.log.Accept(busy.Next(0))
	r.log.Accept(closed.Close())
	r.log.Add(quiet.Rewrite()) // inert, so no sign of life
	r.log.Publish()
	r.cfg.Roster = []Install{{quiet.ID, "q"}, {busy.ID, "b"}, {closed.ID, "c"}, {spare.ID, "s"}}
	r.expect("stalled") // the log's silence is not the installs'

	r.log.Age = 0
	r.log.Publish()
	for i, f := range r.expect("never-anchored", "closed", "silent").Findings {
		if f.Label != "scq"[i:i+1] || !f.Wrong() {
			t.Errorf("finding %d is %+v", i, f)
		}
	}
	r.log.Accept(spare.Next(1))
	r.log.Serve(r.log.Checkpoint())
	r.cfg.Roster = []Install{{quiet.ID, "m"}, {closed.ID, "m"}, {spare.ID, "m"}}
	r.expect()
	r.cfg.Roster = []Install{{spare.ID, "m"}, {closed.ID, "m"}}
	r.expect("closed")
}

func TestThinnedEpochTimesAreNeverEarlyNorMuchLate(t *testing.T) {
	var s state
	const n = 500_000
	start := time.Unix(1_800_000_000, 0)
	for i := range uint64(n) {
		s.addEpochTime(epochTime{i + 1, start.Add(time.Duration(i) * time.Minute)})
	}
	for i := uint64(0); i < n; i += 97 {
		got, _ := s.loggedBy(i)
		if late := got.Sub(start) - time.Duration(i)*time.Minute; late < 0 || late > time.Duration(n-i)*time.Minute/32 {
			t.Fatalf("leaf %d is dated %s late", i, late)
		}
	}
	if _, ok := s.loggedBy(n); ok || len(s.EpochTimes) > maxEpochTimes {
		t.Fatalf("%d epoch times; a leaf after the last is dated: %t", len(s.EpochTimes), ok)
	}
}
