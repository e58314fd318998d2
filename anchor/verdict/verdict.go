// Package verdict says what a reason means for a verdict: its class, which is
// also an exit code, and its gravity.
//
// A reason is the fixed word of a finding, such as "truncated". Every check in
// anchorlog takes both from here, so that the findings of audits, call records,
// monitors and installs can be merged and still give one answer. The functions
// take any string type, since each of those packages has its own.
//
// A new reason gets its place in the table gravestFirst. One that is not listed
// there counts as [Wrong].
package verdict

import (
	"cmp"
	"slices"
)

// A Class is a kind of verdict. Its value is the exit code of a command that reaches it.
type Class int

// The classes.
const (
	// Holds means that nothing was found.
	Holds Class = 0
	// Wrong means that the evidence is shown to be wrong.
	Wrong Class = 1
	// Refused means a wrong call or unreadable input, about which there is no verdict.
	Refused Class = 2
	// NotEstablished means that the evidence could be honest, but is not shown to be.
	NotEstablished Class = 3
)

// String gives the words that open a report.
func (c Class) String() string {
	switch c {
	case Holds:
		return "OK"
	case Wrong:
		return "FAILED"
	}
	return "NOT ESTABLISHED"
}

// Error is the reason of input that was refused.
const Error = "error"

// anyOther stands for every word that is not listed, such as the many ways in which a home can be damaged.
const anyOther = "*"

// gravestFirst lists the reasons. All of one class come before any of the next,
// so that trouble with one piece of evidence never hides that another is wrong.
var gravestFirst = []struct {
	class   Class
	reasons []string
}{
	{Wrong, []string{
		// A log cheated, or lost data.
		"fork", "forged-statement", "wrong-epoch", "rollback", "damaged",
		// A chain is not as anchored.
		"erased", "truncated", "rewritten", "never-anchored", "bad-proof", "broken-link", "after-close", anyOther,
		// A record is false, or a demand was not met.
		"bad-signature", "late", "unanchored", "closed", "silent", "idle", "not-enrolled",
		// Two accounts of a call differ, or one is missing.
		"suppressed", "equivocation", "party-mismatch", "input-mismatch", "output-mismatch", "status-mismatch",
		"capability-mismatch", "pact-mismatch", "extension-mismatch", "withheld", "caller-only", "callee-only",
		"sequence-gap", "duplicate", "time-order", "malformed",
	}},
	{Refused, []string{Error}},
	{NotEstablished, []string{
		"stale", "untrusted", "unreachable", "declared", "partial", "not-admitted", "retired", "unproved", "not-audited",
		"storage", "stalled", "behind",
		"unverified", "payload-missing", "payload-aged-out", "payload-redacted", "untimed",
	}},
	{Holds, []string{"matched", "one-sided", ""}},
}

// A grade is a reason's class, and its place among all reasons.
type grade struct {
	class Class
	place int
}

// grades holds the grade of every listed reason.
var grades = func() map[string]grade {
	all := map[string]grade{}
	for _, group := range gravestFirst {
		for _, reason := range group.reasons {
			all[reason] = grade{group.class, len(all)}
		}
	}
	return all
}()

func gradeOf(reason string) grade {
	if g, listed := grades[reason]; listed {
		return g
	}
	return grades[anyOther]
}

// ClassOf returns a reason's class. The empty reason holds.
func ClassOf[R ~string](reason R) Class { return gradeOf(string(reason)).class }

// Compare orders reasons, gravest first.
func Compare[R ~string](a, b R) int {
	return cmp.Compare(gradeOf(string(a)).place, gradeOf(string(b)).place)
}

// Merge returns the reason of two verdicts taken together: the graver one, or
// the empty reason if both hold.
func Merge[R ~string](a, b R) R {
	graver := a
	if Compare(b, a) < 0 {
		graver = b
	}
	if ClassOf(graver) == Holds {
		return ""
	}
	return graver
}

// Conclude sorts findings, gravest first and otherwise as they arose, and returns
// the reason of their verdict. That is empty if the verdict holds.
func Conclude[F any, R ~string](findings []F, reasonOf func(F) R) R {
	slices.SortStableFunc(findings, func(a, b F) int { return Compare(reasonOf(a), reasonOf(b)) })
	if len(findings) == 0 {
		return ""
	}
	return Merge(reasonOf(findings[0]), "")
}
