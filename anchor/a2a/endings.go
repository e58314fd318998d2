package a2a

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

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
	// Such a recorder finds no failure in a whole response that is a success.
	if a.details != nil && (a.details.Cut || a.Status != StatusSuccess) {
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

// httpStatus is for a record with details.
func (a account) httpStatus() string {
	if a.details.HTTPStatus == 0 {
		return "absent"
	}
	return strconv.Itoa(a.details.HTTPStatus)
}

// hasOutput reports whether any byte of a response passed.
func (a account) hasOutput() bool { return a.OutputHash != "" && a.OutputHash != hashBytes(nil) }

// blamesConnection reports whether a record ends as [endOfFailure] has it, and so says nothing of how the work went.
func (a account) blamesConnection() bool {
	transportError := endOfFailure(a.Role(), nil)
	return a.Status == StatusTimeout || (a.Status == transportError.status && a.ErrorCode == transportError.code)
}

// brokeOff reports whether the status is about the connection, as the body was cut before it could tell how the call went.
func (a account) brokeOff() bool {
	return isCut(a.details) && a.throughFinal() == "" && a.blamesConnection()
}

// sawNoResponse reports whether a record claims nothing but that the connection failed before any response began.
func (a account) sawNoResponse() bool {
	d := a.details
	if d == nil || d.Recovered || d.Cut {
		return false
	}
	_, response := a.Times()
	// The callee's proof comes with the response.
	holdsAnswer := a.Role() == Caller && d.Proof != ""
	return d.HTTPStatus == 0 && d.ThroughFinal == "" && a.OutputHash == "" && response.IsZero() && !holdsAnswer && a.blamesConnection()
}

// mayLackTheRest reports whether a cut explains a short output. Only a final event can have told such a side of a success.
func (a account) mayLackTheRest() bool {
	return isCut(a.details) && (a.Status != StatusSuccess || (a.throughFinal() != "" && a.hasOutput()))
}

// compareEndings returns how two accounts differ in status and output.
func compareEndings(caller, callee account, evidence Evidence) []mismatch {
	switch {
	case isRecovered(caller.details) || isRecovered(callee.details):
		return compareRecovered(caller, evidence)
	case caller.sawNoResponse():
		return compareUnanswered(caller, callee)
	case (caller.details == nil) != (callee.details == nil):
		return compareAcrossVersions(caller, callee, evidence)
	case isCut(caller.details) || isCut(callee.details):
		return compareCut(caller, callee, evidence)
	}
	return compareWhole(caller.end(), callee.end())
}

// compareUnanswered is for a caller that got no response. Nothing can show whether one arrived, so that accuses nobody.
func compareUnanswered(caller, callee account) []mismatch {
	if caller.end() == callee.end() || callee.sawNoResponse() || callee.brokeOff() {
		return nil
	}
	return lostOutcome(callee, "no response arrived")
}

func lostOutcome(callee account, callersWord string) []mismatch {
	detail := fmt.Sprintf("the callee took the call and says that it ended with the status %s; the caller says that %s",
		callee.Status, callersWord)
	return doubtOf(causeResponseLost, detail)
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

// compareCut is for a pair of which a body did not reach its end. Anybody can claim that,
// so it excuses only what a broken or abandoned connection explains.
func compareCut(caller, callee account, evidence Evidence) []mismatch {
	found := compareCutOutputs(caller, callee, evidence)
	codes := valuePair{"httpStatus", caller.httpStatus(), callee.httpStatus()}
	statuses := valuePair{"status", string(caller.Status), string(callee.Status)}
	sameOutput := caller.OutputHash == callee.OutputHash
	sameFinal := caller.throughFinal() == callee.throughFinal()
	switch {
	case codes.caller != codes.callee:
		return appendMismatch(found, StatusMismatch, statuses, codes)
	case caller.Status == callee.Status:
		return found
	case callee.brokeOff() && caller.throughFinal() == "" && (caller.brokeOff() || !isCut(caller.details)):
		return found
	case caller.brokeOff() && (sameFinal || !sameOutput):
		return append(found, unlessPartArrived(caller, callee)...)
	case !caller.mayLackTheRest() || !caller.hasOutput() || sameOutput || (sameFinal && caller.throughFinal() != ""):
		return appendMismatch(found, StatusMismatch, statuses)
	}
	// The stream may have gone on, after an event that the caller took for the final one.
	detail := fmt.Sprintf("status is %s for the caller and %s for the callee, but the caller did not receive all of the output",
		caller.Status, callee.Status)
	return append(found, doubtOf(causeStreamWentOn, detail)...)
}

// unlessPartArrived doubts a caller that broke off, if it confirms nothing of the response or was told the outcome.
func unlessPartArrived(caller, callee account) []mismatch {
	proof, _ := heldProof(caller.Record)
	switch {
	case proof != nil && proof.Status != "":
		return lostOutcome(callee, "the response broke off, though it holds the callee's proof of an outcome")
	case !caller.hasOutput():
		return lostOutcome(callee, "nothing of the response's body arrived")
	}
	return nil
}

// compareCutOutputs lets the callee's output be the longer one only if the caller did not read to the end.
func compareCutOutputs(caller, callee account, evidence Evidence) []mismatch {
	if !caller.hasOutput() && !callee.hasOutput() {
		return nil
	}
	if !caller.mayLackTheRest() {
		return appendMismatch(nil, OutputMismatch, valuePair{"outputHash", caller.OutputHash, callee.OutputHash})
	}
	isPrefix, known := outputIsPrefix(caller, callee, evidence)
	// No payload is needed if the callee signed just what the caller received as its stream up to the final event.
	if !known && caller.OutputHash == callee.throughFinal() {
		return nil
	}
	return unlessPrefix(caller, isPrefix, known)
}

// outputIsPrefix reports whether what the caller received is the start of what the callee sent.
func outputIsPrefix(caller, callee account, evidence Evidence) (yes, known bool) {
	switch {
	case caller.OutputHash == callee.OutputHash || !caller.hasOutput():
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

// compareAcrossVersions is for a pair of which one side has no details. The first release gives no proofs,
// so a party that gave one cannot pass for it by leaving its details out.
func compareAcrossVersions(caller, callee account, evidence Evidence) []mismatch {
	asWritten := compareWhole(caller.end(), callee.end())
	if len(asWritten) == 0 {
		return nil
	}
	detailed := caller
	if caller.details == nil {
		detailed = callee
	}
	state := CheckProof(detailed.Record, evidence)
	if state == ProofVerified {
		return asWritten
	}
	found := compareWithFirstRelease(caller, callee, evidence)
	if len(found) == 0 && (state == ProofSeenOnly || state == ProofUnknownKey) {
		return doubtOf(Unverified.Cause(), fmt.Sprintf(
			"the two agree only if the %s's recorder is of the first release, which gives no proofs; its proof %s",
			otherRole(detailed.Role()), state.Describe()))
	}
	return found
}

// compareWithFirstRelease allows for a side that may call a failed task a success, and has no output of a body that was cut.
func compareWithFirstRelease(caller, callee account, evidence Evidence) []mismatch {
	asPlain := compareWhole(caller.plainEnd(), callee.plainEnd())
	notWhole := doubtOf(causeOlderRecorder, "the response was not whole for both sides, and one does not record how far it got")
	wasCut := isCut(caller.details) || isCut(callee.details)
	switch {
	case len(asPlain) == 0 && (!wasCut || caller.brokeOff() || callee.brokeOff()):
		return nil
	case caller.mayLackTheRest() && callee.OutputHash != "":
		isPrefix, known := outputIsPrefix(caller, callee, evidence)
		found := unlessPrefix(caller, isPrefix, known)
		sawTaskFail := caller.throughFinal() != "" && caller.hasOutput() && callee.Status == StatusSuccess
		switch {
		case len(found) > 0 || caller.Status == callee.Status || sawTaskFail:
			return found
		case caller.brokeOff():
			return unlessPartArrived(caller, callee)
		}
		return notWhole
	case wasCut || (caller.OutputHash == "" && callee.throughFinal() != ""):
		return notWhole
	}
	return asPlain
}

func doubtOf(cause, detail string) []mismatch {
	return []mismatch{{reason: Unverified, detail: detail, cause: cause}}
}
