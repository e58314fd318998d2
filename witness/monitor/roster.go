package monitor

import (
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// An Install is one line of a roster.
type Install struct {
	ID anchor.ID
	// Label names the machine. Its installs, one for each key that it has had, share it.
	Label string
}

// activity is an install's standing in one log.
type activity struct {
	seq    uint64
	closed bool
	// silentSince is set if the latest statement is older than MaxSilence.
	silentSince time.Time
	// idleSince is set if the latest statement that added records is older than MaxIdle.
	idleSince time.Time
}

// activity measures silence and idleness by the witnesses' clocks, up to asOf.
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
	for _, install := range f.cfg.Roster {
		latest, ok := f.replayer.Latest(install.ID)
		if !ok {
			continue
		}
		a := activity{seq: latest.Seq, closed: latest.Closed, silentSince: overdue(latest.Index, f.cfg.MaxSilence)}
		if f.cfg.MaxIdle > 0 {
			a.idleSince = overdue(f.state.Growths[install.ID].Index, f.cfg.MaxIdle)
		}
		installs[install.ID] = a
	}
	return installs
}

// judgeRoster goes by each log's latest known activity, which is nil if the log was never current.
func judgeRoster(roster []Install, logs []*status) (findings []Finding) {
	var lapsed []Finding
	// These say, by label, whether some install sends statements, and whether one also adds records.
	live, busy := map[string]bool{}, map[string]bool{}
	for _, install := range roster {
		absent := true
		for _, log := range logs {
			a, known := log.installs[install.ID]
			absent = absent && log.installs != nil && !known
			finding := Finding{Log: log.Origin, Install: install.ID.String(), Label: install.Label}
			switch {
			case !known:
				continue
			case a.closed:
				finding.Reason, finding.Detail = reasonClosed, fmt.Sprintf("the install closed its series at record %d", a.seq)
			case !a.silentSince.IsZero():
				finding.Reason, finding.Detail = reasonSilent, fmt.Sprintf("the install has anchored nothing since %s, at record %d", a.silentSince.Format(time.RFC3339), a.seq)
			case !a.idleSince.IsZero():
				live[install.Label] = true
				finding.Reason = reasonIdle
				finding.Detail = fmt.Sprintf("the install has anchored no new record since %s, at record %d; check that its agent and its recorder run",
					a.idleSince.Format(time.RFC3339), a.seq)
			default:
				live[install.Label], busy[install.Label] = true, true
				continue
			}
			lapsed = append(lapsed, finding)
		}
		if absent {
			findings = append(findings, Finding{Reason: reasonNeverAnchored, Install: install.ID.String(), Label: install.Label, Detail: "no log of the policy has a statement from the install"})
		}
	}
	// A roster keeps a machine's earlier keys. Listing the new one acknowledges that they ended.
	last := map[string]string{}
	for _, install := range roster {
		last[install.Label] = install.ID.String()
	}
	for _, finding := range lapsed {
		succeeded := live[finding.Label]
		if finding.Reason == reasonIdle {
			succeeded = busy[finding.Label]
		}
		if !succeeded || last[finding.Label] == finding.Install {
			findings = append(findings, finding)
		}
	}
	return findings
}
