package a2a

import (
	"cmp"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// A ProofState says what became of checking the other side's proof, which a record may hold.
type ProofState string

// The states. Only a verified proof is held against its signer.
const (
	// ProofVerified says that the other side signed the proof, for this call.
	ProofVerified ProofState = "verified"
	// ProofSeenOnly says that it verifies only with a DID document that its holder claims to have seen.
	ProofSeenOnly ProofState = "seen-only"
	// ProofUnknownKey says that no DID document at hand lists its key.
	ProofUnknownKey ProofState = "unknown-key"
	// ProofFalse says that it is no proof, is of another call, or has a wrong signature.
	ProofFalse ProofState = "false"
)

// Describe returns words that go on from "the proof".
func (s ProofState) Describe() string {
	switch s {
	case ProofVerified:
		return "is verified"
	case ProofSeenOnly:
		return "verifies only with a DID document that its holder says it saw"
	case ProofUnknownKey:
		return "has a key that no DID document in the store lists"
	}
	return "is false, or is of another call"
}

// CheckProof checks the other side's proof in a record, and returns "" if the record holds none. evidence may be nil.
func CheckProof(holder *Record, evidence Evidence) ProofState {
	proof, holdsOne := heldProof(holder)
	switch {
	case !holdsOne:
		return ""
	case proof == nil:
		return ProofFalse
	}
	return checkProofSignature(proof, holder, cmp.Or[Evidence](evidence, noEvidence{}))
}

// seenOfCall returns a record's details, or nil if its recorder writes none.
func seenOfCall(r *Record) *callwire.Details {
	return callwire.ReadDetails(r.Extensions, string(r.Role()))
}

// heldProof returns the proof in a record, which is yet to be verified. It is nil unless it is the other side's, of this call.
func heldProof(holder *Record) (proof *callwire.Proof, holdsOne bool) {
	details := seenOfCall(holder)
	if details == nil || details.Proof == "" {
		return nil, false
	}
	proof, err := callwire.Parse(details.Proof)
	if err != nil {
		return nil, true
	}
	isOtherSides := (proof.Kind == callwire.Taken) == (holder.Role() == Caller)
	isOfCall := proof.CallID == holder.CallID && proof.CallerDID == holder.CallerDID && proof.CalleeDID == holder.CalleeDID
	if !isOtherSides || !isOfCall {
		return nil, true
	}
	return proof, true
}

// checkProofSignature tries every key that the proof's signer answers for, since a party may have used one id for several.
func checkProofSignature(proof *callwire.Proof, holder *Record, evidence Evidence) ProofState {
	state := ProofUnknownKey
	verifiesWith := func(doc *Document) bool {
		key, err := findKey(proof.KeyID, doc)
		if err != nil {
			return false
		}
		state = ProofFalse
		return proof.SignedBy(key)
	}
	if verifiesWith(nil) {
		return ProofVerified
	}
	for doc := range evidence.Documents(proof.Signer(), proof.Document) {
		if verifiesWith(doc) {
			return ProofVerified
		}
	}
	if verifiesWith(evidence.DocumentSeenBy(holder.Signer(), proof.Document)) {
		return ProofSeenOnly
	}
	return state
}

// contradictions names the fields in which a record tells another story than its signer's own proof.
func contradictions(r account, proof *callwire.Claims) []string {
	pairs := []valuePair{
		{"callerDid", r.CallerDID, proof.CallerDID},
		{"calleeDid", r.CalleeDID, proof.CalleeDID},
		{"inputHash", r.InputHash, proof.InputHash},
	}
	details := r.details
	if details != nil {
		pairs = append(pairs, requestPairs(details.Request, proof.Request)...)
	}
	if proof.Status != "" && !isRecovered(details) {
		pairs = append(pairs, valuePair{"status", string(r.Status), proof.Status})
	}
	if proof.OutputHash != "" && !isRecovered(details) {
		pairs = append(pairs, valuePair{"outputHash", r.OutputHash, proof.OutputHash})
	}
	var names []string
	for _, pair := range pairs {
		if pair.caller != pair.callee {
			names = append(names, pair.name)
		}
	}
	return names
}

func requestPairs(a, b callwire.Request) []valuePair {
	return []valuePair{{"method", a.Method, b.Method}, {"path", a.Path, b.Path}, {"queryHash", a.QueryHash, b.QueryHash}}
}

// isRecovered and isCut take the details of any record, which may be nil.
func isRecovered(details *callwire.Details) bool { return details != nil && details.Recovered }
func isCut(details *callwire.Details) bool       { return details != nil && details.Cut }
