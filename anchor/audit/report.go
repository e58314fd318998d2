package audit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// A Reason is a fixed word for a finding.
type Reason string

// The reasons, gravest first.
const (
	Erased        Reason = "erased"
	Truncated     Reason = "truncated"
	Rewritten     Reason = "rewritten"
	NeverAnchored Reason = "never-anchored"
	BadProof      Reason = "bad-proof"
	BrokenLink    Reason = "broken-link"
	AfterClose    Reason = "after-close"
	Late          Reason = "late"
	Unanchored    Reason = "unanchored"
	Silent        Reason = "silent"
	Withheld      Reason = "withheld"
	Stale         Reason = "stale"
	Untrusted     Reason = "untrusted"
	Unreachable   Reason = "unreachable"
	Declared      Reason = "declared"
	Partial       Reason = "partial"
)

// Wrong reports whether r says that the evidence is wrong, as opposed to that
// something could not be established.
func (r Reason) Wrong() bool { return verdict.ClassOf(r) == verdict.Wrong }

// Compare orders reasons, gravest first.
func (r Reason) Compare(other Reason) int { return verdict.Compare(r, other) }

// A Finding is one thing that keeps an audit from passing. Its text may quote strangers.
type Finding struct {
	Reason Reason `json:"reason"`
	Detail string `json:"detail"`
	// Advice says what to do.
	Advice  string    `json:"advice,omitempty"`
	Install anchor.ID `json:"install,omitzero"`
	Log     string    `json:"log,omitempty"`
	// First and Last bound the records concerned, counting from 1.
	First uint64 `json:"first,omitempty"`
	Last  uint64 `json:"last,omitempty"`
}

// A Report is an audit's result.
type Report struct {
	OK bool `json:"ok"`
	// Reason is that of the first finding, which is the gravest.
	Reason   Reason    `json:"reason,omitempty"`
	Findings []Finding `json:"findings"`
	// Notes are worth reading, and change no verdict.
	Notes []string `json:"notes"`

	// Records is the number in the evidence, Anchored the most that a latest
	// statement covers, and Unanchored how many follow those. The first Matched
	// records are as some statement says; in a report that is OK, that is Anchored.
	Records    uint64 `json:"records"`
	Anchored   uint64 `json:"anchored"`
	Unanchored uint64 `json:"unanchored"`
	Matched    uint64 `json:"matched"`
	// Omitted is how many of the anchored records are in Gaps, and so not shown. The numbers above count them too.
	Omitted uint64 `json:"omitted,omitempty"`
	Gaps    []Gap  `json:"gaps,omitempty"`
	// Since is the start of the period that the auditor asked about, or zero.
	Since time.Time `json:"since,omitzero"`
	// TimeMember is the member from which the records' times were taken, if the auditor named one.
	TimeMember string `json:"timeMember,omitempty"`
	// AsOf is the time of the oldest lookup, or zero if one is missing.
	AsOf time.Time `json:"asOf,omitzero"`
	// LastStatement is a time by which the installs' most recent statement was in its
	// log. It is zero if they have made none, or if no receipt dates it.
	LastStatement time.Time `json:"lastStatement,omitzero"`
	// Closed says that there is a series, and that every series is closed.
	Closed bool `json:"closed"`
	// MatchedSince is how many of a pack's unanchored records the logs have since anchored as they stand in it.
	MatchedSince uint64 `json:"matchedSince,omitempty"`
	// AnchoredSince is how many more records the logs now hold than a pack or a
	// disclosure shows. It is nil if they did not say, and for other evidence.
	AnchoredSince *uint64 `json:"anchoredSince,omitempty"`

	// Ranges says by when the matched records existed. A long history is given in coarser ranges.
	Ranges     []Range  `json:"ranges"`
	LongestLag *Lag     `json:"longestLag,omitempty"`
	Anchors    []Anchor `json:"anchors"`
	// Notary has the times that time stamps give. It is nil unless the auditor brought roots for them.
	Notary *Notary `json:"notary,omitempty"`
	// WholeHistory says that every accepted statement was seen, apart from those about a gap at the chain's start.
	WholeHistory bool `json:"wholeHistory"`
	// Resolution is nil unless the times are coarser because a pack lacks receipts. It is worked out from those that are there.
	Resolution *Resolution `json:"resolution,omitempty"`
	// Disclosed is the record of a disclosure whose proofs hold.
	Disclosed *Disclosed `json:"disclosed,omitempty"`
	// Selection takes its place for a disclosure of several records. Nothing proves that a selection is complete.
	Selection []Disclosed `json:"selection,omitempty"`

	Evidence *Evidence `json:"evidence,omitempty"`
	// Files has the paths that were read, oldest first, if the chain is a log whose files rotate.
	Files        []string `json:"files,omitempty"`
	PolicySHA256 string   `json:"policySha256"`
	Offline      bool     `json:"offline"`
}

// A Gap is a run of anchored records that the evidence does not show. If it has neither an
// Excuse nor a Reason, it was not judged, because the audit failed before that.
type Gap struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// By is a time by which its records were anchored.
	By time.Time `json:"by,omitzero"`
	// Excuse is ExcusePeriod, ExcuseRetention, ExcuseErasure or empty. It holds only if there is no Reason.
	Excuse string `json:"excuse,omitempty"`
	// Reason is that of the finding which the gap gives, if it gives one.
	Reason Reason `json:"reason,omitempty"`
	// Exception is the fleet's entry behind a retention or an erasure.
	Exception *Exception `json:"exception,omitempty"`
}

// The excuses for a gap.
const (
	// ExcusePeriod means that the records were anchored before Options.Since.
	ExcusePeriod = "period"
	// ExcuseRetention means that they have expired, at an age that the fleet declared.
	ExcuseRetention = "retention"
	// ExcuseErasure means that the fleet declared them erased.
	ExcuseErasure = "erasure"
)

// An Exception is what a fleet declared, and by when. Reason is a stranger's text.
type Exception struct {
	Reason   string    `json:"reason"`
	Declared time.Time `json:"declared"`
	// Seconds is the age at which records expire, for a retention.
	Seconds uint64 `json:"seconds,omitempty"`
}

// Evidence identifies what was audited.
type Evidence struct {
	Path string `json:"path"`
	// Kind is home, chain, pack or disclosure.
	Kind string `json:"kind"`
	// SHA256 is that of a zip, a disclosure, or else the chain file, in hex.
	SHA256 string `json:"sha256,omitempty"`
	// File is where the records were read: the path of a chain file, with links resolved, or
	// a chain's name in a zip. FileSHA256 is that of its bytes. Both are empty if there is no such file.
	File       string `json:"file,omitempty"`
	FileSHA256 string `json:"fileSha256,omitempty"`
	// Gzip says that the chain file is compressed. SHA256 is then that of the file as it came, and FileSHA256 that of the text inside.
	Gzip bool `json:"gzip,omitempty"`
	// NamedBy is the owner's install.json, if that chose the file and the auditor did not.
	NamedBy string `json:"namedBy,omitempty"`
	// Root is that of the tree over all records, which identifies a chain of any size.
	Root anchor.Hash `json:"root,omitzero"`
	// LinksChecked is false for a plain log.
	LinksChecked bool `json:"linksChecked"`
}

// An Anchor is what one log's lookup says of one install.
type Anchor struct {
	Install anchor.ID `json:"install"`
	Log     string    `json:"log"`
	// Latest is nil if the log proves that it does not know the install.
	Latest    *Statement `json:"latest"`
	AsOf      time.Time  `json:"asOf"`
	Cosigners []Cosigner `json:"cosigners"`
	// Policy is the number of the history's earlier policy that names those cosigners, or 0 for today's.
	Policy int `json:"policy,omitempty"`
	// Ended says that this is the last word of a log that has ended. AsOf is then the time of the audit.
	Ended bool `json:"ended,omitempty"`
}

// A Statement is the gist of a statement in a log.
type Statement struct {
	Index   uint64      `json:"index"`
	Records uint64      `json:"records"`
	Root    anchor.Hash `json:"root"`
	Closed  bool        `json:"closed"`
	// Time is a moment by which it was in the log. It is zero if no receipt dates it.
	Time time.Time `json:"time,omitzero"`
}

// A Cosigner is a witness, by its name in the policy and that of its key.
type Cosigner struct {
	Name string    `json:"name"`
	Key  string    `json:"key"`
	Time time.Time `json:"time"`
}

// A Range says that records First to Last existed by a time, as the receipt for
// the statement at Index in Log shows.
type Range struct {
	First uint64    `json:"first"`
	Last  uint64    `json:"last"`
	By    time.Time `json:"by"`
	Log   string    `json:"log"`
	Index uint64    `json:"index"`
	// Policy is the number of the history's earlier policy under which that receipt counts, or 0 for today's.
	Policy int `json:"policy,omitempty"`
	// Oldest and Newest bound the records' own ts, which proves nothing. They are zero if none has one.
	Oldest time.Time `json:"-"`
	Newest time.Time `json:"-"`
	// Exact says that no earlier receipt covers the records, which only the log can tell. It is
	// set only in the ranges that Options.Range gets, and counts only if the report has WholeHistory.
	Exact bool `json:"-"`
	// EarliestIndex is that of the first statement in Log that was seen to cover any of the records, or 0
	// if that is not proved. EndsCheckpoint says that the statement at Index is the last leaf of its receipt's
	// checkpoint, so that no receipt is earlier. Both are for the ranges that Options.Range gets.
	EarliestIndex  uint64 `json:"-"`
	EndsCheckpoint bool   `json:"-"`
}

// A Lag is how long after its own ts a record was anchored.
type Lag struct {
	Record  uint64  `json:"record"`
	Seconds float64 `json:"seconds"`
	// Exact is false if a receipt that was not seen could make it shorter.
	Exact bool `json:"exact"`
}

// Disclosed is record Number of a chain. Text is a stranger's.
type Disclosed struct {
	Number uint64 `json:"number"`
	Text   string `json:"text"`
}

// setFile says which file the records were read from, if there was one.
func (e *Evidence) setFile(file, sha256 string) {
	if file == "" {
		return
	}
	e.File = file
	e.FileSHA256 = sha256
	e.SHA256 = cmp.Or(e.SHA256, sha256)
}

func (r *Report) add(f Finding) { r.Findings = append(r.Findings, f) }

func (r *Report) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// conclude puts the gravest finding first, and gives the verdict.
func (r *Report) conclude() {
	r.Reason = verdict.Conclude(r.Findings, func(f Finding) Reason { return f.Reason })
	r.OK = r.Reason == ""
}

// describeRecords writes "record 3" or "records 3 to 5".
func describeRecords(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("record %d", first)
	}
	return fmt.Sprintf("records %d to %d", first, last)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
