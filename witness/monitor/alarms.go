package monitor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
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
	for _, f := range m.report.Findings {
		if f.Detail == notYetChecked {
			continue
		}
		raised[f.alarm()] = true
		if m.raised[f.alarm()] {
			continue
		}
		level := slog.LevelWarn
		if f.Wrong() {
			level = slog.LevelError
		}
		m.logFinding(level, "alarm", f)
	}
	for a := range m.raised {
		if !raised[a] {
			m.logFinding(slog.LevelInfo, "alarm cleared", Finding{Reason: a.reason, Log: a.log, Install: a.install})
		}
	}
	becameOK := m.report.OK && !m.wasOK
	if becameOK {
		m.cfg.Logger.Info("every log is checked and current")
	}
	// The first all-clear is sent too, since it ends the alarms of an earlier run.
	if becameOK || !maps.Equal(raised, m.raised) {
		m.webhook.enqueue(m.report)
	}
	m.raised = raised
	m.wasOK = m.report.OK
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
