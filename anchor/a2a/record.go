package a2a

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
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

	// canonical is the RFC 8785 form of the whole record, as Parse or Sign saw it.
	canonical []byte
	// signed is what the signature covers: canonical without the three signature fields.
	signed []byte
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

// A plainRecord is a Record without its methods, which encoding/json writes field by field.
type plainRecord Record

// UnmarshalJSON is [Parse].
func (r *Record) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err != nil {
		return err
	}
	*r = *parsed
	return nil
}

// A Field is one member of a record, as text.
type Field struct{ Name, Value string }

// Fields lists all members in reading order, with an empty value for those that
// the record lacks. Times are in UTC, and each extension is a field of its own.
func (r *Record) Fields() []Field {
	var all []Field
	for _, f := range fields {
		text := ""
		switch value := f.in(r).(type) {
		case *string:
			text = *value
		case *time.Time:
			if !value.IsZero() {
				text = value.UTC().Format(time.RFC3339Nano)
			}
		case *uint64:
			if *value != 0 || f.required {
				text = strconv.FormatUint(*value, 10)
			}
		case **Dispute:
			dispute := *value
			if dispute != nil {
				text = strings.TrimSuffix("raised by "+dispute.RaisedBy+": "+dispute.Reason, ": ")
			}
		case *map[string]json.RawMessage:
			extensions := *value
			for _, namespace := range slices.Sorted(maps.Keys(extensions)) {
				all = append(all, Field{"extensions." + namespace, string(extensions[namespace])})
			}
			continue
		}
		all = append(all, Field{f.name, text})
	}
	return all
}
