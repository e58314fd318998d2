package watchboard

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/webhook"
)

// maxFindings bounds the alarms that one message lists.
const maxFindings = 100

// A finding is one home's alarm.
type finding struct {
	Reason  string `json:"reason"`
	Detail  string `json:"detail"`
	Home    string `json:"home"`
	Install string `json:"install"`

	of *install.Install
}

// A message goes to the webhook when a home enters or leaves alarm. It has the shape of a monitor's report.
type message struct {
	Text   string `json:"text"`
	OK     bool   `json:"ok"`
	Reason string `json:"reason,omitempty"`
	Host   string `json:"host"`
	// One of these two says what has changed.
	Raised  *finding `json:"raised,omitempty"`
	Cleared *finding `json:"cleared,omitempty"`
	// Findings has the newest of the alarms that stand, the gravest first, and Omitted counts the rest.
	Findings []finding `json:"findings"`
	Omitted  int       `json:"omitted,omitempty"`
}

// alarmOf returns the place of a home's alarm in b.alarms, or -1. Like the other methods here, it needs b.mu.
func (b *Board) alarmOf(in *install.Install) int {
	return slices.IndexFunc(b.alarms, func(f finding) bool { return f.of == in })
}

// raise tells the webhook of a home's alarm, unless it has been told of one with that reason.
func (b *Board) raise(e install.Event, fault *oatr.Fault) {
	place := b.alarmOf(e.Install)
	if place >= 0 && b.alarms[place].Reason == fault.Reason {
		return
	}
	if place >= 0 {
		b.alarms = slices.Delete(b.alarms, place, place+1)
	}
	raised := finding{Reason: fault.Reason, Detail: fault.Error(), Home: e.Install.Home(), Install: e.Install.ID().String(), of: e.Install}
	// The status has the newer id if the install has had a new key since the start.
	if e.Status != nil {
		raised.Install = e.Status.ID.String()
	}
	// The reader is on another machine, where a relative path means nothing.
	absolute, err := filepath.Abs(raised.Home)
	if err == nil {
		raised.Home = absolute
	}
	b.alarms = append(b.alarms, raised)
	headline := fmt.Sprintf("anchorlog watch on %s: ALARM: %s", b.opts.Host, raised.Reason)
	b.post(message{Raised: &raised}, headline, raised.subject(), raised.Detail)
}

// clear tells the webhook that a home's alarm is over, if it had one.
func (b *Board) clear(in *install.Install) {
	place := b.alarmOf(in)
	if place < 0 {
		return
	}
	cleared := b.alarms[place]
	b.alarms = slices.Delete(b.alarms, place, place+1)
	headline := fmt.Sprintf("anchorlog watch on %s: cleared: %s", b.opts.Host, cleared.Reason)
	b.post(message{Cleared: &cleared}, headline, cleared.subject())
}

// subject has the id first, since a long path may be cut short.
func (f finding) subject() string { return fmt.Sprintf("install %s, home %s", f.Install, f.Home) }

// post completes a message with how all homes stand, and queues it.
func (b *Board) post(m message, headline string, items ...string) {
	m.Host = b.opts.Host
	m.Omitted = max(len(b.alarms)-maxFindings, 0)
	m.Findings = append([]finding{}, b.alarms[m.Omitted:]...)
	m.Reason = verdict.Conclude(m.Findings, func(f finding) string { return f.Reason })
	m.OK = m.Reason == ""
	items = append(items, fmt.Sprintf("in alarm now: %s of %s", display.Number(len(b.alarms)), display.Count(b.opts.Homes, "home")))
	m.Text = webhook.Text(headline, items, len(items))
	b.opts.Webhook.Send(m)
}
