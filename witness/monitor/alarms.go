package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// An alarm is a finding without its wording, which may change while it lasts.
type alarm struct{ reason, log, install string }

func (f Finding) alarm() alarm { return alarm{f.Reason, f.Log, f.Install} }

// announce logs each alarm when it is raised and when it clears. If anything
// has changed, it also queues the report for the webhook.
func (m *Monitor) announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	raised := map[alarm]bool{}
	fresh := map[alarm]bool{}
	for _, f := range m.report.Findings {
		if f.Detail == notYetChecked || f.Detail == rosterNotYetChecked {
			continue
		}
		raised[f.alarm()] = true
		if m.raised[f.alarm()] {
			continue
		}
		fresh[f.alarm()] = true
		level := slog.LevelWarn
		if f.Wrong() {
			level = slog.LevelError
		}
		m.logFinding(level, "alarm", f)
	}
	cleared := 0
	for a := range m.raised {
		if !raised[a] {
			cleared++
			m.logFinding(slog.LevelInfo, "alarm cleared", Finding{Reason: a.reason, Log: a.log, Install: a.install})
		}
	}
	becameOK := m.report.OK && !m.wasOK
	if becameOK {
		m.cfg.Logger.Info("every log is checked and current")
	}
	// The first all-clear is sent too, since it ends the alarms of an earlier run.
	if becameOK || !maps.Equal(raised, m.raised) {
		m.webhook.Send(message{Text: summarise(m.report, fresh, cleared), Report: m.report})
	}
	m.raised = raised
	m.wasOK = m.report.OK
}

// A message is what the webhook gets.
type message struct {
	Text string `json:"text"`
	*Report
}

// summarise is a report for a chat. Only a few findings fit, so those that have just been raised come first.
func summarise(report *Report, fresh map[alarm]bool, cleared int) string {
	headline := "anchorlog monitor: "
	switch {
	case report.OK:
		headline += "ok: every log is checked and current, with no alarm"
	case report.Findings[0].Wrong():
		headline += "ALARM: " + report.Reason
	default:
		headline += "could not be established: " + report.Reason
	}
	if cleared > 0 {
		headline += fmt.Sprintf(" (%s cleared)", display.Count(cleared, "alarm"))
	}
	var news, older []string
	for _, f := range report.Findings {
		if fresh[f.alarm()] && len(news) < webhook.MaxItems {
			news = append(news, "new: "+f.summary())
		} else if len(older) < webhook.MaxItems {
			older = append(older, f.summary())
		}
	}
	return webhook.Text(headline, append(news, older...), len(report.Findings))
}

func (f Finding) summary() string {
	subject := cmp.Or(strings.TrimSpace(f.Label+" "+f.Install), f.Log)
	return fmt.Sprintf("%s: %s: %s", f.Reason, subject, f.Detail)
}

// logFinding leaves out the fields that are empty.
func (m *Monitor) logFinding(level slog.Level, message string, f Finding) {
	attrs := []slog.Attr{
		slog.String("reason", f.Reason),
		slog.String("origin", f.Log),
		slog.String("install", f.Install),
		slog.String("label", f.Label),
		slog.String("detail", f.Detail),
		slog.String("evidence", f.Evidence),
	}
	attrs = slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.String() == "" })
	m.cfg.Logger.LogAttrs(context.Background(), level, message, attrs...)
}
