package monitor

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// docs/monitor.md says what each reason means, and package verdict how grave it is.
const (
	reasonFork          = "fork"
	reasonForged        = "forged-statement"
	reasonWrongEpoch    = "wrong-epoch"
	reasonRollback      = "rollback"
	reasonNeverAnchored = "never-anchored"
	reasonClosed        = "closed"
	reasonSilent        = "silent"
	reasonIdle          = "idle"
	reasonNotEnrolled   = "not-enrolled"
	reasonRewritten     = "rewritten"
	reasonDeclared      = "declared"
	reasonUntrusted     = "untrusted"
	reasonUnreachable   = "unreachable"
	reasonStorage       = "storage"
	reasonStalled       = "stalled"
	reasonBehind        = "behind"
)

// reasons are listed so that each has a metric before its first alarm. The audit of a fleet's copy can give others.
var reasons = []string{
	reasonFork, reasonForged, reasonWrongEpoch, reasonRollback,
	reasonNeverAnchored, reasonClosed, reasonSilent, reasonIdle, reasonNotEnrolled,
	reasonRewritten, reasonDeclared, verdict.Error,
	reasonUntrusted, reasonUnreachable, reasonStorage, reasonStalled, reasonBehind,
}

// A Report is a monitor's verdict on every log of its policy.
type Report struct {
	OK bool `json:"ok"`
	// Reason is that of the gravest finding, which comes first.
	Reason   string      `json:"reason,omitempty"`
	Findings []Finding   `json:"findings"`
	Logs     []LogReport `json:"logs"`
	// Enrolled counts the installs of a fleet's roster, whether or not they are still in use.
	Enrolled int `json:"enrolled,omitempty"`
}

// A Finding is one alarm.
type Finding struct {
	Reason string `json:"reason"`
	// Detail may quote a stranger's text, and Label is one.
	Detail  string `json:"detail"`
	Log     string `json:"log,omitempty"`
	Install string `json:"install,omitempty"`
	Label   string `json:"label,omitempty"`
	// Evidence is the path of a file for [ParseEvidence].
	Evidence string `json:"evidence,omitempty"`
}

// Wrong reports whether the finding shows something wrong. The others say that
// something could not be established.
func (f Finding) Wrong() bool { return verdict.ClassOf(f.Reason) == verdict.Wrong }

// A LogReport says how far one log was checked.
type LogReport struct {
	Origin string `json:"origin"`
	// Size is that of the checkpoint that the log served, and Checked is how many leaves were replayed.
	Size    uint64 `json:"size"`
	Checked uint64 `json:"checked"`
	// AsOf is when a quorum cosigned that checkpoint, and Epoch is that time for the latest epoch.
	AsOf  *time.Time `json:"asOf,omitempty"`
	Epoch *time.Time `json:"epoch,omitempty"`
	// Ended says that a history ends the log. Its last checkpoint then holds as of now, and it has no Epoch.
	Ended bool `json:"ended,omitempty"`
	// Mirror is the path of the log's tlog-tiles folder.
	Mirror      string        `json:"mirror"`
	NotCompared []NotCompared `json:"notCompared,omitempty"`
}

// NotCompared is a witness that gave no checkpoint of a log. That is no alarm:
// its route is optional, and the log's checkpoint shows that a quorum is alive.
type NotCompared struct {
	Witness string `json:"witness"`
	Cause   string `json:"cause"`
}

// surveysOf returns the latest survey of each log, which is nil if the log was never current.
func surveysOf(logs []*logStatus) []*survey {
	surveys := make([]*survey, len(logs))
	for i, s := range logs {
		surveys[i] = s.survey
	}
	return surveys
}

// newReport needs m.mu, once the monitor is open.
func (m *Monitor) newReport() *Report {
	r := &Report{Findings: []Finding{}}
	for _, s := range m.statuses {
		r.Logs = append(r.Logs, s.LogReport)
		r.Findings = append(r.Findings, s.findings...)
	}
	r.Findings = append(r.Findings, m.review.findings...)
	list := m.keeper.list.Load()
	surveys := withoutMoved(surveysOf(m.statuses))
	if list.fleet != nil {
		r.Enrolled = len(list.lines)
		r.Findings = append(r.Findings, fleetJudge{surveys, m.cfg.MaxSilence}.judge(list.fleet)...)
	} else {
		r.Findings = append(r.Findings, judgeRoster(list.lines, surveys)...)
	}
	if len(r.Findings) == 0 && !m.review.complete {
		r.Findings = append(r.Findings, Finding{Reason: reasonBehind, Detail: rosterNotYetChecked})
	}
	r.Reason = verdict.Conclude(r.Findings, func(f Finding) string { return f.Reason })
	r.OK = r.Reason == ""
	return r
}
