package a2a

import (
	"fmt"
	"iter"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// An Entry is an anchored call record, with what is known of it beyond its content.
type Entry struct {
	// CallID is the record's, or what a malformed one seems to say.
	CallID string `json:"callId,omitempty"`
	// Record is nil if the line does not parse.
	Record *Record `json:"record"`
	// Party owns the install, by the roster. Line counts the records of its chain from 1.
	Party   string    `json:"party"`
	Install anchor.ID `json:"install"`
	Line    uint64    `json:"line"`
	// Fault is Malformed, BadSignature or Unverified for a record that does not count.
	Fault       Reason `json:"fault,omitempty"`
	FaultDetail string `json:"faultDetail,omitempty"`
	// AnchoredBy is the time of a verified receipt that covers the record, or zero.
	// Earliest says that no earlier statement of the install covers it. Unconfirmed says that
	// this may rest on a pack alone, whose courier could have swapped a receipt for a later one.
	AnchoredBy  time.Time `json:"anchoredBy,omitzero"`
	Earliest    bool      `json:"earliest"`
	Unconfirmed bool      `json:"unconfirmed,omitempty"`
	// Document is the DID document that a did:web signature was checked against.
	Document *DocumentUsed `json:"didDocument,omitempty"`
	// Proof is set by a store that shows a call, if the record holds the other side's proof. Pairing does not read it.
	Proof ProofState `json:"proof,omitempty"`
	// Missing counts the numbers just below the record's that its install and role
	// lack. NumberAlsoIn is another call that has the record's number there.
	Missing      uint64 `json:"-"`
	NumberAlsoIn string `json:"-"`
	// LineBefore is the line of the record whose number comes before the missing ones. It is needed only in a chain with gaps.
	LineBefore uint64 `json:"-"`
	// MoreUnread says that the install has further records with this callId, which were left out.
	MoreUnread bool `json:"-"`
}

// DocumentUsed identifies a DID document that a store keeps.
type DocumentUsed struct {
	SHA256    string    `json:"sha256"`
	FetchedAt time.Time `json:"fetchedAt"`
	// Supplied says that the store's operator gave it as a file, at FetchedAt.
	Supplied bool `json:"supplied"`
	// Anchored says that the party put it in its own chain, and that the store has it from nowhere else.
	Anchored bool `json:"anchored,omitempty"`
	// Replaced says that the party has published another since.
	Replaced bool `json:"replaced"`
}

// Counts reports whether the record is well signed and in a chain of its signer.
func (e *Entry) Counts() bool {
	return e.Fault == "" && e.Record != nil && e.Record.Signer() == e.Party
}

// A Chain says how much of an install's chain was searched for entries. One without
// an Install stands for all of a party's, for a reader who may not learn their size.
type Chain struct {
	Party   string    `json:"party"`
	Install anchor.ID `json:"install"`
	// Records is all that the install had anchored as of AsOf, which is zero if nothing was imported.
	Records uint64    `json:"records"`
	AsOf    time.Time `json:"asOf,omitzero"`
	// SearchedUntil is the time up to which those are all that the install had written. It is
	// earlier than AsOf if records were waiting for an anchor. If it is zero, AsOf stands for it.
	SearchedUntil time.Time `json:"-"`
	// RosterAsOf, if the party has a fleet, is the time until which that enrolled no install that is not among the chains.
	RosterAsOf time.Time `json:"-"`
	// With, if the party's fleet enrols the chain for one counterparty, is that one's DID. Other calls are not looked for in it.
	With string `json:"with,omitempty"`
	// NotesUnread says that some of the first Records were taken by a release that skips notes of open calls.
	NotesUnread bool `json:"-"`
	// Lost says that the party has declared records lost that are not among the first Records.
	Lost bool `json:"lost,omitempty"`
	// Gaps is nil unless some of the first Records were not searched.
	Gaps *Gaps `json:"gaps,omitempty"`
	// Logged, if the log was asked, is how many are anchored now, and
	// NextAnchoredBy is when the first of those beyond Records was.
	Logged         uint64    `json:"logged,omitempty"`
	NextAnchoredBy time.Time `json:"nextAnchoredBy,omitzero"`
}

// Rules are what pairing demands beyond agreement.
type Rules struct {
	// Before, unless zero, is when the dispute began. A record of a call from before
	// then is credited only if it was also anchored before then.
	Before time.Time `json:"before,omitzero"`
	// Skew is how far the two sides' clocks may differ.
	Skew time.Duration `json:"skew"`
	// Due ends the grace period: records that were anchored before it should have been handed over.
	Due time.Time `json:"due,omitzero"`
	// Grace is how long a party has to record a call that it signed for. If it is nil, [DefaultGrace] applies.
	Grace *time.Duration `json:"grace,omitempty"`
	// Secondhand says that somebody other than a party may have chosen where its chains end, and have left out
	// the records that waited for an anchor. A party then gets the grace period for any record that is looked for.
	Secondhand bool `json:"-"`
}

// Pair judges calls, each given as all the entries with its callId, and then the
// chains that they came from. It holds one call at a time, and reads no clock,
// file or network. A record counts as missing, or as late, only if chains shows
// that the party's installs were searched far enough. Two records count as differing
// unless chains shows that the callee's were not.
//
// A call's findings come gravest first. Matched comes with no other finding about
// the two records but a gap in the numbers before them. It can come with findings
// about other records that have the same callId.
func Pair(calls iter.Seq[[]Entry], chains []Chain, rules Rules) iter.Seq[Finding] {
	return PairWith(noEvidence{}, calls, chains, rules)
}

// PairWith is [Pair] with what a store knows beside the entries. Without that, no call is found to be Suppressed.
func PairWith(evidence Evidence, calls iter.Seq[[]Entry], chains []Chain, rules Rules) iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		byParty := map[string][]Chain{}
		for _, chain := range chains {
			byParty[chain.Party] = append(byParty[chain.Party], chain)
		}
		for entries := range calls {
			for _, f := range judgeCall(entries, byParty, rules, evidence) {
				if !yield(f) {
					return
				}
			}
		}
		for _, chain := range chains {
			overdue := chain.Logged > chain.Records && chain.NextAnchoredBy.Before(rules.Due)
			if overdue && !yield(chain.overdueFinding()) {
				return
			}
		}
	}
}

// MayHold reports whether a call with that counterparty belongs in the chain.
func (c Chain) MayHold(counterparty string) bool { return c.With == "" || c.With == counterparty }

// rosterEndsBefore reports whether the party's fleet may have enrolled another install by t.
func (c Chain) rosterEndsBefore(t time.Time) bool {
	return !c.RosterAsOf.IsZero() && c.RosterAsOf.Before(t)
}

// overdueFinding is the finding for a chain whose further records should have been handed over.
func (c Chain) overdueFinding() Finding {
	f := Finding{Party: c.Party, Install: c.Install}
	var why string
	switch {
	case c.Records == 0 && c.AsOf.IsZero():
		f.Reason, f.Cause = Unverified, causeNotImported
		why = "its chain has not been imported"
	case c.NextAnchoredBy.IsZero():
		f.Reason, f.Cause = Untimed, Untimed.Cause()
		why = fmt.Sprintf("record %d has no receipt that says whether it is overdue", c.Records+1)
	default:
		f.Reason, f.Cause = Withheld, Withheld.Cause()
		why = fmt.Sprintf("record %d was anchored by %s", c.Records+1, formatTime(c.NextAnchoredBy))
	}
	f.Detail = fmt.Sprintf("the log holds an anchor for %d records of install %s, and the store has %d; %s",
		c.Logged, c.Install, c.Records, why)
	return f
}

// placeOf names a record in a finding.
func placeOf(e *Entry) string { return fmt.Sprintf("record %d of install %.8s…", e.Line, e.Install) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
