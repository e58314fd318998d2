package monitor

import (
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// An Install is one line of a roster.
type Install struct {
	ID anchor.ID
	// Label names the machine. Its installs, one for each key that it has had, share it.
	Label string
}

// activity is an install's standing in one log.
type activity struct {
	// seq, root and closed are those of its latest statement.
	seq    uint64
	root   anchor.Hash
	closed bool
	// silentSince is set if the latest statement is older than MaxSilence.
	silentSince time.Time
	// idleSince is set if the latest statement that added records is older than MaxIdle.
	idleSince time.Time
}

// sendsStatements reports whether the install still anchors, if only heartbeats.
func (a activity) sendsStatements() bool { return !a.closed && a.silentSince.IsZero() }

// addsRecords reports whether the install still anchors new records.
func (a activity) addsRecords() bool { return a.sendsStatements() && a.idleSince.IsZero() }

// lapse says in what way the install has stopped. The reason is empty if it has not.
func (a activity) lapse() (reason, detail string) {
	switch {
	case a.closed:
		return reasonClosed, fmt.Sprintf("the install closed its series at record %d", a.seq)
	case !a.silentSince.IsZero():
		return reasonSilent, fmt.Sprintf("the install has anchored nothing since %s, at record %d",
			a.silentSince.Format(time.RFC3339), a.seq)
	case !a.idleSince.IsZero():
		return reasonIdle, fmt.Sprintf("the install has anchored no new record since %s, at record %d; "+
			"check that its agent and its recorder run", a.idleSince.Format(time.RFC3339), a.seq)
	}
	return "", ""
}

// activity returns the standing of each install of the roster that the log knows.
// It measures silence and idleness by the witnesses' clocks, up to asOf.
func (f *follower) activity(asOf time.Time) map[anchor.ID]activity {
	// overdue returns the time of a leaf if it is older than limit, and the zero time otherwise.
	overdue := func(index uint64, limit time.Duration) time.Time {
		logged, ok := f.state.loggedBy(index)
		if !ok || asOf.Sub(logged) <= limit {
			return time.Time{}
		}
		return logged
	}
	installs := map[anchor.ID]activity{}
	for _, line := range f.list.lines {
		latest, ok := f.replayer.Latest(line.ID)
		if !ok {
			continue
		}
		a := activity{seq: latest.Seq, root: latest.Root, closed: latest.Closed, silentSince: overdue(latest.Index, f.cfg.MaxSilence)}
		if f.cfg.MaxIdle > 0 {
			a.idleSince = overdue(f.state.Growths[line.ID].Index, f.cfg.MaxIdle)
		}
		installs[line.ID] = a
	}
	return installs
}

// activityOf reports whether the log knows an install. It takes the nil survey of a log that was never current.
func (s *survey) activityOf(id anchor.ID) (a activity, known bool) {
	if s != nil {
		a, known = s.installs[id]
	}
	return a, known
}

// judgeRoster returns the findings about the installs of a text roster. It goes by each log's latest survey.
func judgeRoster(lines []roster.Line, logs []*survey) []Finding {
	var findings []Finding
	owners := findOwners(lines, logs)
	for _, line := range lines {
		about := Finding{Install: line.ID.String(), Label: line.Label}
		if isInNoLog(line.ID, logs) {
			finding := about
			finding.Reason = reasonNeverAnchored
			finding.Detail = "no log of the policy has a statement from the install"
			findings = append(findings, finding)
		}
		for _, log := range logs {
			a, known := log.activityOf(line.ID)
			if !known {
				continue
			}
			finding := about
			finding.Log = log.origin
			finding.Reason, finding.Detail = a.lapse()
			if finding.Reason != "" && !owners[line.Label].excuses(line.ID, finding.Reason) {
				findings = append(findings, finding)
			}
		}
	}
	return findings
}

// isInNoLog reports whether every log is known to have no statement from the install.
func isInNoLog(id anchor.ID, logs []*survey) bool {
	for _, log := range logs {
		_, known := log.activityOf(id)
		if known || log == nil {
			return false
		}
	}
	return true
}

// An owner is the machine that a label names, with all the keys that it has had.
type owner struct {
	currentKey anchor.ID
	// These say whether any of its installs does so, in any log.
	sendsStatements bool
	addsRecords     bool
}

// findOwners returns the owner of each label.
func findOwners(lines []roster.Line, logs []*survey) map[string]*owner {
	owners := map[string]*owner{}
	for label, id := range roster.CurrentKeys(lines) {
		owners[label] = &owner{currentKey: id}
	}
	for _, line := range lines {
		o := owners[line.Label]
		for _, log := range logs {
			if a, ok := log.activityOf(line.ID); ok {
				o.sendsStatements = o.sendsStatements || a.sendsStatements()
				o.addsRecords = o.addsRecords || a.addsRecords()
			}
		}
	}
	return owners
}

// excuses reports whether a lapse of one of the owner's installs is no cause for alarm.
// Listing a newer key acknowledges that the earlier ones have ended, but only while
// the owner goes on doing what they stopped. The current key is never excused.
func (o *owner) excuses(id anchor.ID, reason string) bool {
	if id == o.currentKey {
		return false
	}
	if reason == reasonIdle {
		return o.addsRecords
	}
	return o.sendsStatements
}
