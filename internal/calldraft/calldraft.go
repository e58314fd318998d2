// Package calldraft reads the lines in which a program in any language describes its calls.
//
// A line is a call record without its sequence number and signature. In place of
// a hash it may hold the payload itself, as JSON or in base64:
//
//	{"callId":"5f0c…","input":{"amount":"18000.00"},"outputBase64":"T0s=",…}
package calldraft

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// payloadKinds has the names under which a line may give a payload, each with the field that gets its hash.
var payloadKinds = []payloadKind{
	{"input", func(r *a2a.Record) *string { return &r.InputHash }},
	{"output", func(r *a2a.Record) *string { return &r.OutputHash }},
	{"pact", func(r *a2a.Record) *string { return &r.PactReference }},
	{"attestation", func(r *a2a.Record) *string { return &r.AttestationFingerprint }},
}

type payloadKind struct {
	name      string
	hashField func(*a2a.Record) *string
}

// A Draft is a call record that is yet to be numbered and signed, with the payloads that came in its line.
type Draft struct {
	Record   *a2a.Record
	Payloads [][]byte
}

// Parse takes the payloads out of a line, and puts their hashes in its record.
func Parse(line []byte) (*Draft, error) {
	const expected = "expected one whole JSON object on each line, as jq -c writes it"
	if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("%w; %s, with LF or CRLF line ends", err, expected)
	}
	if bytes.TrimSpace(line)[0] != '{' {
		return nil, errors.New(expected)
	}
	payloads, rest, err := cutPayloads(line)
	if err != nil {
		return nil, err
	}
	r, err := a2a.ParseUnsigned(rest)
	if err != nil {
		return nil, err
	}
	hasSignatureField := r.Signature != "" || r.SigningKeyID != "" || !r.SignedAt.IsZero()
	if r.Sequence() != 0 || hasSignatureField {
		return nil, errors.New("callerSequence, calleeSequence, signature, signingKeyId and signedAt are set here; " +
			"leave them out")
	}

	draft := &Draft{Record: r}
	for _, kind := range payloadKinds {
		payload, given := payloads[kind.name]
		if !given {
			continue
		}
		hash, _ := a2a.HashPayload(payload)
		field := kind.hashField(r)
		if *field != "" && *field != hash {
			return nil, fmt.Errorf("%s: its hash is %s, but the line says %s; give only one of them", kind.name, hash, *field)
		}
		*field = hash
		r.PayloadStorageRef = cmp.Or(r.PayloadStorageRef, "payloads/")
		draft.Payloads = append(draft.Payloads, payload)
	}
	return draft, nil
}

// cutPayloads splits a valid JSON object into its payloads, by kind, and an object of its other members.
// Those are copied as they stand, so that the record's parser sees any repeated name or oversized number.
func cutPayloads(object []byte) (payloads map[string][]byte, rest []byte, err error) {
	payloads = map[string][]byte{}
	var others [][]byte
	// The object is valid, so the decoder cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token() // the opening brace
	for decoder.More() {
		start := decoder.InputOffset()
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)

		name, isBase64 := strings.CutSuffix(key.(string), "Base64")
		isPayload := slices.ContainsFunc(payloadKinds, func(kind payloadKind) bool { return kind.name == name })
		if !isPayload {
			member := object[start:decoder.InputOffset()]
			others = append(others, bytes.TrimLeft(member, ", \t\r\n"))
			continue
		}
		if _, twice := payloads[name]; twice {
			return nil, nil, fmt.Errorf("%s: given twice", name)
		}
		switch {
		case string(value) == "null":
			// A null counts as absent, as it does in a record.
		case isBase64:
			var decoded []byte
			if value[0] != '"' || json.Unmarshal(value, &decoded) != nil {
				return nil, nil, fmt.Errorf("%sBase64: expected a string in padded standard base64", name)
			}
			payloads[name] = decoded
		default:
			payloads[name] = value
		}
	}
	return payloads, fmt.Appendf(nil, "{%s}", bytes.Join(others, []byte(","))), nil
}

// Append keeps the payloads, and then appends the record as [a2a.Recorder.Append] does.
// It waits at most lockWait for another recorder of the same home.
func (d *Draft) Append(ctx context.Context, to *a2a.Recorder, role a2a.Role, lockWait time.Duration) error {
	for _, payload := range d.Payloads {
		if _, err := to.Keep(payload); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	return to.Append(ctx, role, d.Record)
}
