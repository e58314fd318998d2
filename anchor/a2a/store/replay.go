package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// The findings of a replay.
const (
	payloadMismatch a2a.Reason = "payload-mismatch"
	payloadMissing  a2a.Reason = "payload-missing"
	payloadAgedOut  a2a.Reason = "payload-aged-out"
	payloadRedacted a2a.Reason = "payload-redacted"
)

// emptyHash is that of no bytes, which need no fetching.
var emptyHash, _ = a2a.HashPayload(nil)

// A partKind is one of the payloads that a record can name.
type partKind struct {
	name string
	// hashIn returns "" if the record names none.
	hashIn func(*a2a.Record) string
}

// partKinds is in the order in which a replay lists them.
var partKinds = []partKind{
	{"input", func(r *a2a.Record) string { return r.InputHash }},
	{"output", func(r *a2a.Record) string { return r.OutputHash }},
	{"pact", func(r *a2a.Record) string { return r.PactReference }},
	{"attestation", func(r *a2a.Record) string { return r.AttestationFingerprint }},
}

// A Part is a payload that records of a call name.
type Part struct {
	// Name is input, output, pact or attestation.
	Name    string  `json:"name"`
	Hash    string  `json:"hash"`
	NamedBy []Namer `json:"namedBy"`
	// State is verified, missing, aged-out, redacted or mismatch. Only a verified part has Content.
	State   string `json:"state"`
	Content []byte `json:"base64"`
	// Redaction is set for a part that is redacted. Remainder is what that left, if anything, and is only the store's word.
	Redaction *Redaction `json:"redaction,omitempty"`
	Remainder []byte     `json:"remainderBase64,omitempty"`
}

// A Namer is a record that names a payload.
type Namer struct {
	Role       a2a.Role  `json:"role"`
	Party      string    `json:"party"`
	Install    anchor.ID `json:"install"`
	Line       uint64    `json:"line"`
	AnchoredBy time.Time `json:"anchoredBy,omitzero"`
}

// Replayed is the result of a replay. Its verdict is about the payloads, and not about whether the two sides agree.
type Replayed struct {
	Verdict
	CallID string `json:"callId"`
	Parts  []Part `json:"payloads"`
	// Pairing holds the call's own findings.
	Pairing []a2a.Finding `json:"pairing"`
}

// A Source is a [Store] or a [Client].
type Source interface {
	Show(ctx context.Context, callID string, rules a2a.Rules) (*Call, error)
	Payload(ctx context.Context, callID, hash string) ([]byte, error)
}

// maxReplayed bounds the memory that a call with many records can take.
const maxReplayed = 16 * a2a.MaxPayloadSize

// Replay fetches every payload that a call's records name, and checks it against its
// hash. Pacts and attestations are often kept elsewhere, so their absence is no finding.
func Replay(ctx context.Context, from Source, callID string, rules a2a.Rules) (*Replayed, error) {
	call, err := from.Show(ctx, callID, rules)
	if err != nil {
		return nil, err
	}
	result := &Replayed{Verdict: newVerdict(), CallID: callID, Parts: partsOf(call), Pairing: call.Findings}
	if len(result.Parts) == 0 {
		const detail = "no record of the call counts, so there is no hash to go by"
		result.add(a2a.Finding{Reason: payloadMissing, CallID: callID, Detail: detail}, DefaultLimit)
	}
	size := 0
	for i := range result.Parts {
		part := &result.Parts[i]
		content, err := fetchPayload(ctx, from, callID, part.Hash)
		if errors.Is(err, errAgedOut) {
			err = cmp.Or(part.fetchRedaction(ctx, from, call), err)
		}
		size += len(content) + len(part.Remainder)
		if size > maxReplayed {
			return nil, fmt.Errorf("the call's payloads take more than %d MiB, the limit", maxReplayed>>20)
		}
		switch {
		case err == nil:
			part.State = "verified"
			part.Content = content
		case errors.Is(err, a2a.ErrWrongPayload):
			part.State = "mismatch"
			result.addAbout(part, payloadMismatch, "is not what the store has under that hash",
				"The store's copy was damaged or edited. Get the party's, and put it again.")
		case errors.Is(err, errAgedOut) && part.Redaction != nil:
			part.State = "redacted"
			result.addAbout(part, payloadRedacted, "was redacted, so nothing of it is verified",
				"The store's operator removed it. The signed hash stays, and a party's own copy can be checked against that.")
		case errors.Is(err, errAgedOut):
			part.State = "aged-out"
			result.addAbout(part, payloadAgedOut, "was aged out",
				"Retention removed it. A party's copy can be put again, and is checked against the hash.")
		case errors.Is(err, ErrNotFound):
			part.State = "missing"
			result.addAbout(part, payloadMissing, "is not in the store",
				"No party has handed it over. The record's payloadStorageRef says where it was kept.")
		default:
			return nil, err
		}
	}
	return result, nil
}

// fetchRedaction gives a part that the source no longer has its redaction, if any, and what that left.
func (part *Part) fetchRedaction(ctx context.Context, from Source, call *Call) error {
	i := slices.IndexFunc(call.Redactions, func(r Redaction) bool { return r.Hash == part.Hash })
	if i < 0 {
		return nil
	}
	part.Redaction = &call.Redactions[i]
	keeper, keepsRemainders := from.(interface {
		Remainder(ctx context.Context, callID, hash string) ([]byte, error)
	})
	if !keepsRemainders {
		return nil
	}
	var err error
	part.Remainder, err = keeper.Remainder(ctx, call.CallID, part.Hash)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// fetchPayload does not take the source's word that a payload has its hash.
// If it has not, the content comes with the error.
func fetchPayload(ctx context.Context, from Source, callID, hash string) ([]byte, error) {
	if hash == emptyHash {
		return []byte{}, nil
	}
	content, err := from.Payload(ctx, callID, hash)
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(content)) != hash {
		return content, a2a.ErrWrongPayload
	}
	return content, err
}

// addAbout reports what is wrong with a part, unless that is only the absence of a pact or an attestation.
func (r *Replayed) addAbout(part *Part, reason a2a.Reason, problem, cause string) {
	mayBeAbsent := part.Name != "input" && part.Name != "output"
	if mayBeAbsent && reason != payloadMismatch {
		return
	}
	detail := fmt.Sprintf("the %s %s %s", part.Name, part.Hash, problem)
	r.add(a2a.Finding{Reason: reason, CallID: r.CallID, Detail: detail, Cause: cause}, DefaultLimit)
}

// partsOf lists the payloads that a call's records name, each once. Records that do not count name none.
func partsOf(call *Call) []Part {
	entries := []*a2a.Entry{call.Caller, call.Callee}
	for i := range call.Others {
		entries = append(entries, &call.Others[i])
	}
	entries = slices.DeleteFunc(entries, func(e *a2a.Entry) bool { return e == nil || !e.Counts() })

	parts := []Part{}
	for _, kind := range partKinds {
		for _, e := range entries {
			hash := kind.hashIn(e.Record)
			if hash == "" {
				continue
			}
			i := slices.IndexFunc(parts, func(p Part) bool { return p.Name == kind.name && p.Hash == hash })
			if i < 0 {
				i = len(parts)
				parts = append(parts, Part{Name: kind.name, Hash: hash})
			}
			namer := Namer{Role: e.Record.Role(), Party: e.Party, Install: e.Install, Line: e.Line, AnchoredBy: e.AnchoredBy}
			parts[i].NamedBy = append(parts[i].NamedBy, namer)
		}
	}
	return parts
}
