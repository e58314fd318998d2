package a2a

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// An account is one side's record, with its details if it has any.
type account struct {
	*Record
	details *callwire.Details
}

func accountOf(r *Record) account { return account{r, seenOfCall(r)} }

// accountOf reads a record's details only once.
func (j *judge) accountOf(r *Record) account {
	i := slices.IndexFunc(j.accounts, func(a account) bool { return a.Record == r })
	if i < 0 {
		i = len(j.accounts)
		j.accounts = append(j.accounts, accountOf(r))
	}
	return j.accounts[i]
}

// A claimedEnd is what a side says that a call ended with. The hash is empty if there was no output.
type claimedEnd struct {
	status Status
	output string
}

func (a account) end() claimedEnd { return claimedEnd{a.Status, a.OutputHash} }

// plainEnd is the end that a recorder without details would have written.
func (a account) plainEnd() claimedEnd {
	plain := a.end()
	if a.details != nil {
		plain.status = cmp.Or(Status(a.details.PlainStatus), a.Status)
	}
	if isCut(a.details) {
		plain.output = ""
	}
	return plain
}

func (a account) throughFinal() string {
	if a.details == nil {
		return ""
	}
	return a.details.ThroughFinal
}

// brokeOff reports whether the status is about the connection, as the body was cut before it could tell how the call went.
func (a account) brokeOff() bool {
	return isCut(a.details) && a.throughFinal() == "" && a.Status != StatusSuccess
}

// compareEndings returns how two accounts differ in status and output.
func compareEndings(caller, callee account, evidence Evidence) []mismatch {
	switch {
	case isRecovered(caller.details) || isRecovered(callee.details):
		return compareRecovered(caller, evidence)
	case (caller.details == nil) != (callee.details == nil):
		return compareAcrossVersions(caller, callee, evidence)
	case isCut(caller.details) || isCut(callee.details):
		return compareCut(caller, callee, evidence)
	}
	return compareWhole(caller.end(), callee.end())
}

func compareWhole(caller, callee claimedEnd) []mismatch {
	output := valuePair{"outputHash", caller.output, callee.output}
	if caller.status != callee.status {
		// A side that timed out has no output to disagree about.
		output = ifBothHave("outputHash", caller.output, callee.output)
	}
	found := appendMismatch(nil, StatusMismatch, valuePair{"status", string(caller.status), string(callee.status)})
	return appendMismatch(found, OutputMismatch, output)
}

// compareRecovered is for a pair of which a side claims no outcome. The callee's proof can make up for that.
func compareRecovered(caller account, evidence Evidence) []mismatch {
	proof, _ := heldProof(caller.Record)
	signedTheSame := proof != nil && claimedEnd{Status(proof.Status), proof.OutputHash} == caller.end()
	if signedTheSame && !isRecovered(caller.details) && CheckProof(caller.Record, evidence) == ProofVerified {
		return nil
	}
	who := "the callee"
	if isRecovered(caller.details) {
		who = "the caller"
	}
	return doubtOf(causeRecovered, who+" recorded the call after a crash, and claims no outcome, so the two sides do not confirm one")
}

// compareCut is for a pair of which a body did not reach its end.
func compareCut(caller, callee account, evidence Evidence) []mismatch {
	sameFinal := caller.throughFinal() != "" && caller.throughFinal() == callee.throughFinal()
	isPrefix, known := outputIsPrefix(caller, callee, evidence)
	var found []mismatch
	// Two sides that signed the same stream up to its final event need no payload, though one can still refute them.
	if known || !sameFinal {
		found = unlessPrefix(caller, isPrefix, known)
	}
	switch {
	case caller.Status == callee.Status || caller.brokeOff() || callee.brokeOff():
		return found
	case sameFinal || caller.OutputHash == callee.OutputHash || caller.OutputHash == "":
		return appendMismatch(found, StatusMismatch, valuePair{"status", string(caller.Status), string(callee.Status)})
	}
	// The stream may have gone on, after an event that the caller took for the final one.
	detail := fmt.Sprintf("status is %s for the caller and %s for the callee, but the caller did not receive all of the output",
		caller.Status, callee.Status)
	return append(found, doubtOf(causeStreamWentOn, detail)...)
}

// outputIsPrefix reports whether what the caller received is the start of what the callee sent.
func outputIsPrefix(caller, callee account, evidence Evidence) (yes, known bool) {
	switch {
	case caller.OutputHash == callee.OutputHash || caller.OutputHash == "" || caller.OutputHash == hashBytes(nil):
		return true, true
	case callee.OutputHash == "":
		return false, true
	}
	return evidence.StartsWith(callee.Record, caller.details.OutputSize, caller.OutputHash)
}

func unlessPrefix(caller account, isPrefix, known bool) []mismatch {
	received := fmt.Sprintf("the %d bytes that the caller received", caller.details.OutputSize)
	const start = "the start of the callee's output"
	switch {
	case !known:
		return doubtOf(causeNoPayload, "the response was cut, and the store cannot tell whether "+received+" are "+start)
	case !isPrefix:
		return []mismatch{{reason: OutputMismatch, fields: []string{"outputHash"}, detail: received + " are not " + start}}
	}
	return nil
}

// compareAcrossVersions is for a pair of which one side has no details. That side may call a failed
// task a success, and has no output of a body that was cut, and neither is held against anybody.
func compareAcrossVersions(caller, callee account, evidence Evidence) []mismatch {
	asPlain := compareWhole(caller.plainEnd(), callee.plainEnd())
	switch {
	case len(asPlain) == 0 || caller.end() == callee.end():
		return nil
	case isCut(caller.details) && callee.OutputHash != "":
		isPrefix, known := outputIsPrefix(caller, callee, evidence)
		return unlessPrefix(caller, isPrefix, known)
	case isCut(caller.details) || isCut(callee.details) || (caller.OutputHash == "" && callee.throughFinal() != ""):
		return doubtOf(causeOlderRecorder, "the response was not whole for both sides, and one does not record how far it got")
	}
	return asPlain
}

func doubtOf(cause, detail string) []mismatch {
	return []mismatch{{reason: Unverified, detail: detail, cause: cause}}
}

// limitOfAgreement says what two records that match do not confirm, in words that go on from "agree". It is usually empty.
func limitOfAgreement(caller, callee account) string {
	switch {
	case isRecovered(callee.details):
		return "; the callee's was recovered after a crash, and the outcome is that of its proof"
	case !isCut(caller.details) && !isCut(callee.details):
		return ""
	case caller.throughFinal() != "" && caller.throughFinal() == callee.throughFinal():
		return " up to the stream's final event"
	case caller.details == nil:
		return "; the response was cut"
	}
	return fmt.Sprintf(" as far as the response got: it was cut, and the caller received %d bytes", caller.details.OutputSize)
}
