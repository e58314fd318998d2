package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/evidence"
)

// These are the reasons that only a fleet's rows can have.
const (
	// NoVerdict is the reason of a row whose audit ended with an error, such as a path that does not exist.
	NoVerdict audit.Reason = verdict.Error
	// NotAudited is the reason of a row without a path, under a demand that only its records could meet.
	NotAudited audit.Reason = "not-audited"
)

// A Row is a roster's line, or all the lines that name one chain: one for each key that it has had.
type Row struct {
	Labels   []string    `json:"labels"`
	Installs []anchor.ID `json:"installs"`
	Path     string      `json:"path,omitempty"`
	// Audited says that records were read. Without it, the report's counts of records in the evidence mean nothing.
	Audited bool `json:"audited"`
	// SilentSeconds, for a row without a path, is how long before the lookup its latest statement is known to have existed.
	SilentSeconds *float64 `json:"silentSeconds,omitempty"`
	*audit.Report
}

// An Outcome is the heading under which a row is counted.
type Outcome int

// The outcomes, gravest first.
const (
	Failed Outcome = iota
	NotEstablished
	OnlyLookedUp
	Passed
)

// Outcome classes a row that has its report.
func (row *Row) Outcome() Outcome {
	switch {
	case row.Reason.Wrong():
		return Failed
	case row.OK && row.Audited:
		return Passed
	case row.OK || row.Reason == NotAudited:
		return OnlyLookedUp
	}
	return NotEstablished
}

// audit gives the row its report. An error that keeps it from having a verdict becomes a finding.
func (row *Row) audit(ctx context.Context, o audit.Options, explain func(error) string) {
	var err error
	var advice string
	switch {
	case row.Path != "":
		err = row.auditPath(ctx, o)
		advice = "Check this line's path in the roster, or ask the owner for the evidence, and audit again."
	case o.Offline:
		err = errors.New("a line without a path cannot be audited offline")
		advice = "Ask the owner for a pack, and add its path to this line of the roster."
	default:
		err = row.lookUp(ctx, o)
		advice = "Check the policy, and audit again."
	}
	if err != nil {
		finding := audit.Finding{Reason: NoVerdict, Detail: explain(err), Advice: advice}
		row.Report = &audit.Report{Reason: NoVerdict, Findings: []audit.Finding{finding}}
	}
}

func (row *Row) auditPath(ctx context.Context, o audit.Options) error {
	r, err := audit.Audit(ctx, row.Path, row.Installs, o)
	if err != nil {
		return err
	}
	if !evidence.Kind(r.Evidence.Kind).HasChain() {
		return errors.New(row.Path + " is a disclosure; a fleet needs homes, chains or packs")
	}
	row.Report = r
	row.Audited = true
	return nil
}

// lookUp does what can be done for a row without a path: it asks the logs for the install's latest statement.
func (row *Row) lookUp(ctx context.Context, o audit.Options) error {
	r, _, err := audit.Lookup(ctx, row.Installs[0], 0, o)
	if err != nil {
		return err
	}
	row.Report = r
	row.SilentSeconds = shortestSilence(r.Anchors)

	unchecked := demandsOnRecords(o)
	if len(unchecked) == 0 {
		return nil
	}
	const detail = "the roster gives no path, so no record was read and %s could not be checked"
	r.Findings = append(r.Findings, audit.Finding{
		Reason:  NotAudited,
		Install: row.Installs[0],
		Detail:  fmt.Sprintf(detail, strings.Join(unchecked, " and ")),
		Advice:  `Ask the owner for the output of "anchorlog pack", add its path to this line of the roster, and audit again.`,
	})
	r.Reason = conclude(r.Findings)
	r.OK = false
	return nil
}

// shortestSilence returns the seconds from the latest statement to the lookup, in the
// log where they are fewest. It returns nil if no statement has a known time.
func shortestSilence(anchors []audit.Anchor) *float64 {
	var shortest *float64
	for _, a := range anchors {
		if a.Latest == nil || a.Latest.Time.IsZero() {
			continue
		}
		seconds := max(0, a.AsOf.Sub(a.Latest.Time)).Seconds()
		if shortest == nil || seconds < *shortest {
			shortest = &seconds
		}
	}
	return shortest
}

// demandsOnRecords names the auditor's demands that a lookup alone cannot meet.
func demandsOnRecords(o audit.Options) []string {
	var demands []string
	if o.Strict {
		demands = append(demands, "--strict")
	}
	if o.MaxLag > 0 {
		demands = append(demands, "--max-lag")
	}
	if len(o.TSARoots) > 0 {
		demands = append(demands, "--tsa-roots")
	}
	return demands
}
