package setup

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/hook"
	"github.com/anchorlog/anchorlog/internal/recordtime"
)

// A Report says what is in place for a home, as far as the current user's files show.
type Report struct {
	// Hooks has a row for each agent that is found, or that was set up.
	Hooks   []Hooks `json:"hooks"`
	Service Service `json:"service"`
	// LastRecordAt is the time that the last record claims or, if it has none, when the chain was last written.
	LastRecordAt time.Time `json:"lastRecordAt,omitzero"`
	// CannotRecord, unless empty, says why every record would fail, whether or not the hooks are in place.
	CannotRecord string `json:"cannotRecord,omitempty"`
}

// Hooks says whether one agent records in the home.
type Hooks struct {
	Agent string `json:"agent"`
	Title string `json:"-"`
	File  string `json:"file"`
	// State is in-place, missing, incomplete, disabled, broken or unreadable. Detail explains the last four.
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
}

// Service says whether the home is being watched.
type Service struct {
	// Installed says that the file which setup wrote for the service is there.
	Installed bool   `json:"installed"`
	File      string `json:"file,omitempty"`
	// Running says that some watch has the home now, as a service or not. It is nil for a home that was never set up.
	Running *bool `json:"running,omitempty"`
}

// Inspect changes nothing, and runs no program. m is nil for a user without a home folder.
func Inspect(m *Machine, in *install.Install, state string) *Report {
	report := &Report{Hooks: []Hooks{}, LastRecordAt: lastRecordTime(in.ChainPath())}
	report.Service.Running = isWatched(in.Home(), state)
	home, err := filepath.Abs(in.Home())
	if err != nil || in.Plain() {
		return report
	}
	if m != nil {
		m.inspectFiles(home, report)
	}
	hasHooks := slices.ContainsFunc(report.Hooks, func(h Hooks) bool { return h.State == "in-place" || h.State == "incomplete" })
	if err := checkRecordable(home, hasHooks); err != nil {
		report.CannotRecord = err.Error()
	}
	return report
}

// inspectFiles adds what the user's files say of the service and the hooks.
func (m *Machine) inspectFiles(home string, report *Report) {
	l, err := m.ledgerOf(home)
	if err != nil {
		l = &ledger{} // setup reports a damaged ledger, and the agents' files can still be read
	}
	if l.Service != nil {
		_, err := os.Stat(l.Service.Path)
		report.Service.Installed = err == nil
		report.Service.File = l.Service.Path
	}
	for _, agent := range hook.All() {
		path := m.settingsPath(agent)
		wasSetUp := slices.ContainsFunc(l.Settings, func(entry *editedFile) bool { return entry.Agent == agent.Name })
		if wasSetUp || m.has(agent) {
			row := Hooks{Agent: agent.Name, Title: agent.Title, File: path}
			row.State, row.Detail = m.inspectHooks(agent, path, home)
			report.Hooks = append(report.Hooks, row)
		}
	}
}

func (m *Machine) inspectHooks(agent *hook.Agent, path, home string) (state, detail string) {
	s, err := m.readSettings(agent, path, home)
	if err != nil {
		return "unreadable", err.Error()
	}
	ours := s.ours()
	if len(ours) == 0 {
		return "missing", ""
	}
	model, err := s.model(s.command(m.Executable))
	if err == nil {
		err = s.checkShape(model)
	}
	if err != nil {
		return "unreadable", path + ": " + err.Error()
	}
	if setting := m.switchedOff(s, path); setting != "" {
		return "disabled", "by " + setting
	}
	for _, f := range ours {
		if !f.program.hasVariable && !m.canRun(f.program.text) {
			return "broken", f.program.text + " cannot be run"
		}
	}
	lacking := slices.DeleteFunc(eventsOf(model.calls()), func(event string) bool {
		matcher := matcherOf(model.hookFor(event))
		return slices.ContainsFunc(ours, func(f found) bool { return f.event == event && (matcherOf(f) == matcher || matcherOf(f) == "") })
	})
	if len(lacking) > 0 {
		return "incomplete", "no hook for all of " + strings.Join(lacking, ", ")
	}
	return "in-place", ""
}

// lastRecordTime returns zero for a chain that is empty or cannot be read.
func lastRecordTime(chain string) time.Time {
	info, err := os.Stat(chain)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return time.Time{}
	}
	f, err := oatr.Open(chain)
	if err != nil {
		return time.Time{}
	}
	defer f.Close()
	// The file's own time serves for a last record that is longer than this.
	const tailSize = 1 << 20
	tail, _ := io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-tailSize), tailSize))
	tail = bytes.TrimRight(tail, "\r\n")
	claimed, hasTime := recordtime.Member("").Of(tail[bytes.LastIndexByte(tail, '\n')+1:])
	if hasTime {
		return claimed.UTC()
	}
	return info.ModTime().UTC()
}
