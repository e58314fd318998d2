// Package a2a makes and compares signed records of calls between agents.
//
// One party's log cannot settle a dispute between two. So caller and callee each
// sign their own [Record] of a call and append it to their own OATR chain:
//
//	{"v":1,"prevHash":"…","ts":"…","event":"a2a.call","detail":{"callId":"…",…,"signature":"…"}}
//
// The signature is Ed25519 over the RFC 8785 form of the record without
// signature, signingKeyId and signedAt. A [Recorder] writes records, by hand or
// around net/http. [Pair] says where the two sides of each call disagree.
// Package store gathers anchored chains and answers investigators.
package a2a

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/hidden"
)

// Event is the event of the OATR records that hold call records. Another schema would get another name.
const Event = "a2a.call"

// MaxRecordSize is the size of the largest call record, in bytes.
const MaxRecordSize = 64 << 10

// A Role is the side of a call that a record is from.
type Role string

// The roles.
const (
	Caller Role = "caller"
	Callee Role = "callee"
)

// A Status is how a call ended.
type Status string

// The statuses.
const (
	StatusSuccess  Status = "success"
	StatusError    Status = "error"
	StatusTimeout  Status = "timeout"
	StatusRejected Status = "rejected"
)

// A Record is one side's account of one call. Hashes are as [HashPayload] gives them.
type Record struct {
	CallID          string `json:"callId"`
	ParentCallID    string `json:"parentCallId,omitempty"`
	SessionID       string `json:"sessionId,omitempty"`
	CallerDID       string `json:"callerDid"`
	CalleeDID       string `json:"calleeDid"`
	CallerNetworkID string `json:"callerNetworkId"`
	CalleeNetworkID string `json:"calleeNetworkId"`

	Capability        string `json:"capability"`
	CapabilityVersion string `json:"capabilityVersion"`
	PactReference     string `json:"pactReference"`
	PactVersion       string `json:"pactVersion"`

	InputHash         string `json:"inputHash"`
	OutputHash        string `json:"outputHash,omitempty"`
	PayloadStorageRef string `json:"payloadStorageRef"`

	// Only the caller's record has these.
	RequestSentAt      time.Time `json:"requestSentAt,omitzero"`
	ResponseReceivedAt time.Time `json:"responseReceivedAt,omitzero"`
	CallerSequence     uint64    `json:"callerSequence,omitempty"`

	// Only the callee's record has these.
	RequestReceivedAt time.Time `json:"requestReceivedAt,omitzero"`
	ResponseSentAt    time.Time `json:"responseSentAt,omitzero"`
	CalleeSequence    uint64    `json:"calleeSequence,omitempty"`

	VerificationTier       uint64 `json:"verificationTier"`
	AttestationFingerprint string `json:"attestationFingerprint"`
	GatewayVersion         string `json:"gatewayVersion,omitempty"`

	Status      Status   `json:"status"`
	ErrorCode   string   `json:"errorCode,omitempty"`
	ErrorDetail string   `json:"errorDetail,omitempty"`
	DisputeFlag *Dispute `json:"disputeFlag,omitempty"`

	// Extensions holds any JSON, by namespace.
	Extensions map[string]json.RawMessage `json:"extensions,omitempty"`

	Signature    string `json:"signature,omitempty"`
	SigningKeyID string `json:"signingKeyId,omitempty"`
	// SignedAt is not signed, and is only a claim. The anchor gives the time.
	SignedAt time.Time `json:"signedAt,omitzero"`

	// canonical is the record as Parse or Sign saw it, and signed is what the signature covers.
	canonical, signed []byte
}

// A Dispute marks a call as disputed.
type Dispute struct {
	// RaisedBy is a DID.
	RaisedBy string `json:"raisedBy"`
	Reason   string `json:"reason,omitempty"`
}

// Role returns the side whose fields the record has.
func (r *Record) Role() Role {
	if r.CallerSequence != 0 || !r.RequestSentAt.IsZero() {
		return Caller
	}
	return Callee
}

// Signer returns the DID of the party in the record's role.
func (r *Record) Signer() string {
	if r.Role() == Caller {
		return r.CallerDID
	}
	return r.CalleeDID
}

// Sequence returns the record's number within its install and role.
func (r *Record) Sequence() uint64 { return max(r.CallerSequence, r.CalleeSequence) }

// Times returns when the request and the response passed the signer, by its own
// clock. Without a response, the second is zero.
func (r *Record) Times() (request, response time.Time) {
	if r.Role() == Caller {
		return r.RequestSentAt, r.ResponseReceivedAt
	}
	return r.RequestReceivedAt, r.ResponseSentAt
}

// Bytes returns the RFC 8785 form of the record as it was parsed or signed.
func (r *Record) Bytes() []byte { return r.canonical }

// MarshalJSON gives [Record.Bytes], so that a record still verifies after a trip through JSON.
func (r *Record) MarshalJSON() ([]byte, error) {
	if r.canonical != nil {
		return r.canonical, nil
	}
	return json.Marshal((*plainRecord)(r))
}

type plainRecord Record

// UnmarshalJSON is [Parse].
func (r *Record) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*r = *parsed
	}
	return err
}

// Parse reads a signed record and checks it against the schema. An error names
// the field. The signature is left to [Record.Verify].
func Parse(data []byte) (*Record, error) {
	r, err := decode(data, true)
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// ParseUnsigned reads a record that is yet to be numbered and signed. Its fields
// must have the right names and types; [Record.Sign] checks the rest.
func ParseUnsigned(data []byte) (*Record, error) {
	r, err := decode(data, false)
	if err != nil {
		return nil, err
	}
	r.canonical, r.signed = nil, nil
	return r, nil
}

// ParseLine is [Parse] for a line of a chain. It returns nil and no error for a line of another kind.
// It is an error if other programs could read a call record in the line that is not the whole of it.
func ParseLine(line []byte) (*Record, error) {
	if !hidden.MayName(line) {
		return nil, nil
	}
	detail, isUsual := usualDetail(line)
	if isUsual && bytes.IndexByte(line, '\r') < 0 {
		return Parse(detail)
	}
	if len(hidden.InLine(line)) > 0 {
		return nil, hidden.ErrRecord
	}
	var outer struct{ Event, Detail repeated }
	_ = json.Unmarshal(line, &outer) // a line that is not JSON has no event
	isCall := false
	for _, raw := range outer.Event {
		var event string
		isCall = isCall || json.Unmarshal(raw, &event) == nil && event == Event
	}
	if !isCall {
		return nil, nil
	}
	if len(outer.Event) != 1 || len(outer.Detail) != 1 {
		return nil, errors.New("the line needs exactly one event and one detail")
	}
	return Parse(outer.Detail[0])
}

// usualDetail spares a line as a Recorder writes it two passes of encoding/json.
func usualDetail(line []byte) (detail []byte, ok bool) {
	for _, name := range []string{`{"v":`, `,"prevHash":`, `,"ts":`, `,"event":"` + Event + `","detail":`} {
		if detail, ok = bytes.CutPrefix(line, []byte(name)); !ok {
			return nil, false
		}
		if line, ok = cutPlain(detail, maxNesting); !ok {
			return nil, false
		}
	}
	return detail[:len(detail)-len(line)], string(line) == "}"
}

// repeated collects every value of a key, where encoding/json would keep the last.
type repeated []json.RawMessage

func (r *repeated) UnmarshalJSON(value []byte) error {
	*r = append(*r, bytes.Clone(value))
	return nil
}

// Sign checks the record against the schema and sets its three signature fields.
// keyID is a DID URL of the party in the record's role.
func (r *Record) Sign(key ed25519.PrivateKey, keyID string, now time.Time) error {
	draft := plainRecord(*r)
	draft.Signature, draft.SigningKeyID, draft.SignedAt = placeholder, keyID, now.UTC().Truncate(time.Millisecond)
	var data bytes.Buffer
	e := json.NewEncoder(&data)
	e.SetEscapeHTML(false) // escapes would count towards the size limit
	if err := e.Encode(&draft); err != nil {
		return err
	}
	signed, err := Parse(data.Bytes())
	if err != nil {
		return err
	}
	if did := didOf(keyID); did != signed.Signer() {
		return fmt.Errorf("%sDid: is %s, but the key is that of %s; a party signs only its own side of a call", signed.Role(), signed.Signer(), did)
	}
	signed.Signature = base64.RawURLEncoding.EncodeToString(ed25519.Sign(key, signed.signed))
	// An extension may hold the same text, but extensions sort before the signature.
	copy(signed.canonical[bytes.LastIndex(signed.canonical, []byte(`"signature":"`+placeholder))+len(`"signature":"`):], signed.Signature)
	*r = *signed
	return nil
}

var placeholder = base64.RawURLEncoding.EncodeToString(make([]byte, ed25519.SignatureSize))

// ErrUnknownKey means that a document does not list a record's key, which says nothing about its signature.
var ErrUnknownKey = errors.New("the key is not in the DID document")

// Verify checks the signature of a record from [Parse] or [Record.Sign] against a
// document of its signer. A did:key needs none.
func (r *Record) Verify(doc *Document) error {
	if did := didOf(r.SigningKeyID); did != r.Signer() {
		return fmt.Errorf("it is the %s's record, but its key belongs to %s", r.Role(), did)
	}
	key, err := findKey(r.SigningKeyID, doc)
	if err != nil {
		return err
	}
	signature, err := base64.RawURLEncoding.Strict().DecodeString(r.Signature)
	if err != nil || len(r.Signature) != len(placeholder) || len(signature) != ed25519.SignatureSize {
		return errors.New("its signature is not 64 bytes in unpadded base64url")
	}
	if r.signed == nil || !key.Verify(r.signed, signature) {
		return errors.New("its signature does not fit its content and key")
	}
	return nil
}
