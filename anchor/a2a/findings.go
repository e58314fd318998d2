package a2a

import (
	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// A Reason is a fixed word for a finding.
type Reason string

// The reasons, gravest first. Unverified and Untimed say that something could not be established.
// Each serves for several doubts, since a released client takes a word that it does not know for an accusation.
const (
	BadSignature       Reason = "bad-signature"
	Late               Reason = "late"
	Suppressed         Reason = "suppressed"
	Equivocation       Reason = "equivocation"
	PartyMismatch      Reason = "party-mismatch"
	InputMismatch      Reason = "input-mismatch"
	OutputMismatch     Reason = "output-mismatch"
	StatusMismatch     Reason = "status-mismatch"
	CapabilityMismatch Reason = "capability-mismatch"
	PactMismatch       Reason = "pact-mismatch"
	ExtensionMismatch  Reason = "extension-mismatch"
	Withheld           Reason = "withheld"
	CallerOnly         Reason = "caller-only"
	CalleeOnly         Reason = "callee-only"
	SequenceGap        Reason = "sequence-gap"
	Duplicate          Reason = "duplicate"
	TimeOrder          Reason = "time-order"
	Malformed          Reason = "malformed"
	Unverified         Reason = "unverified"
	Untimed            Reason = "untimed"
	Matched            Reason = "matched"
	// OneSided is for a call whose other side takes no part in recording, or never got the request.
	// A store counts those apart from its findings.
	OneSided Reason = "one-sided"
)

// causes gives the usual cause of each reason.
var causes = map[Reason]string{
	BadSignature: "The record was edited after signing, was signed with the wrong key, or was copied from another party. " +
		"With did:web, a key may also have been replaced under the same id.",
	Late: "The record was written or changed once the dispute was known, or its install was not anchoring at the time. " +
		"Either way it is not credible, unless the party hands over an earlier receipt.",
	Suppressed: "The party signed for the call and left it out of its chains, " +
		"or its recorder was down or not anchored for longer than the grace period.",
	Equivocation: "The party told two stories, in two records or in a record and a proof, or as the caller it used one callId twice.",
	PartyMismatch: "The call reached another agent than the caller meant, somebody used the caller's name or callId, " +
		"or one side is configured with the wrong identity.",
	InputMismatch: "Something between the two changed the request, one side hashes another form of it, " +
		"or one side misreports it. Replay shows both.",
	OutputMismatch: "Something between the two changed or lost the response, one side hashes another form of it, " +
		"or one side misreports it. Replay shows both.",
	StatusMismatch: "The caller gave up, or lost the response, while the callee finished. " +
		"The work may have been done all the same.",
	CapabilityMismatch: "One side was upgraded before the other, or the call was routed to another capability.",
	PactMismatch:       "The terms were renewed on one side only.",
	ExtensionMismatch:  "The two sides saw different results outside the call, such as two settlements.",
	Withheld: "The party has stopped handing over its chain, or the store has stopped taking it. " +
		"Import it again: nothing here shows which.",
	CallerOnly: "The request never arrived, the callee did not record it, or the caller made it up. " +
		"Without the callee's proof, neither side is shown to be right.",
	CalleeOnly: "The caller crashed before it recorded, somebody used its name, or the callee made it up. " +
		"Without the caller's proof, neither side is shown to be right.",
	SequenceGap: "A record was numbered and then dropped, or removed before the chain was anchored.",
	Duplicate:   "A recorder retried a write that had succeeded.",
	TimeOrder:   "A clock is wrong or was stepped, or a time was made up.",
	Malformed:   "The party's recorder does not follow the record format.",
	Unverified: "The party's DID document could not be fetched, " +
		"or the key was rotated out before the store first fetched it.",
	Untimed: "Receipts are missing, came from a pack while the log was away, lack the policy's quorum, " +
		"or are within a second of the time that was given. Import again.",
	Matched:  "Both sides signed the same account of the call.",
	OneSided: "The other side does not record its calls, or the request never reached it.",
}

// These take the place of the usual cause where Unverified or Untimed stands for another doubt.
const (
	causeNotImported = "A chain is not on the roster, was not imported, or was imported too soon. " +
		"Import it, and ask again: a quiet log's time can be five minutes behind."
	causeSentAgain      = "A request was sent again under the same callId, or the callee told two stories."
	causeMayBeSentAgain = "The callee's chain was imported too soon to rule out a request that was sent again. " +
		"Import it again in a few minutes."
	causeSharedID = "Somebody who learned the callId used it too. " +
		"Check that the parties shown are the ones that you mean."
	causeWithinGrace = "The party still has time to record the call, or its chains were imported before that ran out. " +
		"Import them again after the grace period."
	causeUnderWay      = "The call may still be under way. Import the party's chains again once it has ended."
	causeNotesUnread   = "An earlier release of anchorlog imported the chain, and skipped its notes of open calls. Import it again."
	causeRecovered     = "A recorder stopped during the call, and recorded it later from its note of the request."
	causeNoPayload     = "The callee has not handed over its output, or that is JSON, which is kept in another form than it was sent in."
	causeStreamWentOn  = "The stream went on after the caller had stopped reading, or one side misreports it. Replay shows both."
	causeOlderRecorder = "The caller stopped reading, or the stream broke, and one side's recorder keeps nothing of such a response."
	causeResponseLost  = "The caller gave up or lost the response, or it denies having got it. The work may have been done all the same."
	causeOtherChain    = "The party recorded the call in a chain that it keeps for somebody else. Ask for that chain, and add it to a store."
	causeNearDispute   = "The call was under way when the dispute began, " +
		"or was made so close to it that the clocks cannot tell."
)

// causeInPart takes the place of the usual cause where Matched leaves something to one side's word.
const causeInPart = "The response was cut, a gateway changed the path, or one side runs the first release. " +
	"What only one side says is not confirmed."

// Cause says what usually causes the finding.
func (r Reason) Cause() string { return causes[r] }

// Compare orders reasons, gravest first.
func (r Reason) Compare(other Reason) int { return verdict.Compare(r, other) }

// Wrong reports whether r says that the evidence is wrong, as opposed to that it
// holds or that something could not be established. It also knows the words of
// audits and replays.
func (r Reason) Wrong() bool { return verdict.ClassOf(r) == verdict.Wrong }

// A Finding is one result about a call or a chain. Its text may quote strangers.
type Finding struct {
	Reason Reason `json:"reason"`
	CallID string `json:"callId,omitempty"`
	Detail string `json:"detail"`
	// Cause says what usually causes such a finding.
	Cause string `json:"cause,omitempty"`
	// Fields are those in which two records differ.
	Fields []string `json:"fields,omitempty"`
	// Party, Install and Line say whose chain and which record of it, if the finding is about one.
	Party   string    `json:"party,omitempty"`
	Install anchor.ID `json:"install,omitzero"`
	Line    uint64    `json:"line,omitempty"`
}

// MatchedInPart reports whether f is a match that leaves something, which its Detail names, to one side's word.
func (f Finding) MatchedInPart() bool { return f.Reason == Matched && f.Cause == causeInPart }
