package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A fleetJudge finds the keys of a fleet that have stopped anchoring.
type fleetJudge struct {
	// surveys has the latest of each log, which is nil if the log was never current.
	surveys    []*survey
	maxSilence time.Duration
}

func (j fleetJudge) judge(fleet *roster.Fleet) []Finding {
	var findings []Finding
	for _, machine := range fleet.Machines {
		for _, chain := range machine.Chains {
			if chain.Replaced == nil {
				findings = append(findings, j.judgeChain(chain)...)
			}
		}
	}
	return findings
}

// A succession says what the later keys of a chain do. Each excuses the earlier keys from doing the same.
type succession struct {
	sendsStatements bool
	addsRecords     bool
	// isStarting says that one still has time to make its first statement.
	isStarting bool
}

func (s succession) excuses(reason string) bool {
	switch reason {
	case reasonNeverAnchored:
		// Otherwise a machine could stay silent for good, by enrolling one unused key after another.
		return s.sendsStatements
	case reasonIdle:
		return s.addsRecords || s.isStarting
	}
	return s.sendsStatements || s.isStarting
}

// judgeChain goes from the newest key to the oldest.
func (j fleetJudge) judgeChain(chain *roster.Chain) []Finding {
	var findings []Finding
	var later succession
	for _, key := range slices.Backward(chain.Keys) {
		if key.Retired != nil {
			continue
		}
		lapses, own := j.judgeKey(key)
		for _, lapse := range lapses {
			if !later.excuses(lapse.Reason) {
				lapse.Install = key.ID.String()
				lapse.Label = chain.Machine.Name
				findings = append(findings, lapse)
			}
		}
		later.sendsStatements = later.sendsStatements || own.sendsStatements
		later.addsRecords = later.addsRecords || own.addsRecords
		later.isStarting = later.isStarting || own.isStarting
	}
	return findings
}

// judgeKey returns the ways in which a key has stopped, whatever the other keys do, and what it still does.
func (j fleetJudge) judgeKey(key *roster.Key) (lapses []Finding, does succession) {
	anchored := false
	for _, s := range j.surveys {
		a, known := s.activityOf(key.ID)
		anchored = anchored || known
		// As in an audit, a loss does not excuse a series that has grown since it was declared.
		if !known || key.Lost.AppliesTo(a.seq, a.root) || (key.Chain.Job && a.closed) {
			continue
		}
		does.sendsStatements = does.sendsStatements || a.sendsStatements()
		does.addsRecords = does.addsRecords || a.addsRecords()
		reason, detail := a.lapse()
		if reason == reasonSilent && key.Chain.Job {
			detail = "the job was left open: " + detail + "; close it, or retire its id"
		}
		if reason != "" {
			lapses = append(lapses, Finding{Reason: reason, Detail: detail, Log: s.origin})
		}
	}
	if anchored {
		return lapses, does
	}
	if j.mayStillStart(key.ID, key.Enrolled.Time) {
		return nil, succession{isStarting: true}
	}
	detail := fmt.Sprintf("the install was enrolled at %s, and no log of the policy has a statement from it",
		key.Enrolled.Time.UTC().Format(time.RFC3339))
	return []Finding{{Reason: reasonNeverAnchored, Detail: detail}}, succession{}
}

// mayStillStart reports whether some log has not been surveyed for the id since its time for a first statement ran out.
func (j fleetJudge) mayStillStart(id anchor.ID, enrolled time.Time) bool {
	return slices.ContainsFunc(j.surveys, func(s *survey) bool {
		return s == nil || !s.list.known[id] || s.asOf.Sub(enrolled) <= j.maxSilence
	})
}
