package a2a

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net"
	"net/http"
	"time"
)

// recordTimeout bounds the wait for the home's lock.
const recordTimeout = time.Minute

// An exchange is one side of an HTTP call on its way to being recorded. Its user calls begin with the
// request, Write with each piece of the response, and then either recordResponse or recordFailure.
type exchange struct {
	recorder *Recorder
	terms    *Terms
	role     Role
	// record is filled in as the call goes on.
	record Record
	// input is the request's body.
	input []byte
	// output is the response's body so far. It becomes nil once that is too large to keep.
	output []byte
	// outputSize and outputDigest cover all of the response's body, however large.
	outputSize   int64
	outputDigest hash.Hash
}

// begin keeps the request, so that a call that cannot be recorded fails before it has any effect.
func (x *exchange) begin(input []byte) error {
	x.input = input
	x.output = []byte{}
	x.outputDigest = sha256.New()

	r := &x.record
	r.Capability = x.terms.Capability
	r.CapabilityVersion = x.terms.CapabilityVersion
	r.PactVersion = x.terms.PactVersion
	r.VerificationTier = x.terms.VerificationTier
	r.PayloadStorageRef = "payloads/"
	if err := x.terms.check(); err != nil {
		return err
	}
	var inputErr, pactErr, attestationErr error
	r.InputHash, inputErr = x.recorder.Keep(input)
	r.PactReference, pactErr = x.recorder.Keep(x.terms.Pact)
	r.AttestationFingerprint, attestationErr = x.recorder.Keep(x.terms.Attestation)
	return errors.Join(inputErr, pactErr, attestationErr)
}

// Write takes the next piece of the response's body. It never fails.
func (x *exchange) Write(p []byte) (int, error) {
	x.outputSize += int64(len(p))
	if x.outputSize <= MaxPayloadSize {
		x.output = append(x.output, p...)
	} else {
		x.output = nil
	}
	return x.outputDigest.Write(p)
}

// recordResponse records a call that had a whole response, with an HTTP status.
func (x *exchange) recordResponse(code int) {
	r := &x.record
	if x.role == Caller {
		r.ResponseReceivedAt = nowAfter(r.RequestSentAt)
	} else {
		r.ResponseSentAt = nowAfter(r.RequestReceivedAt)
	}
	r.Status, r.ErrorCode, r.ErrorDetail = outcome(code, x.output)
	if x.output == nil {
		r.OutputHash = hex.EncodeToString(x.outputDigest.Sum(nil))
	} else {
		var err error
		r.OutputHash, err = x.recorder.Keep(x.output)
		if err != nil {
			x.recorder.opts.OnError(r, fmt.Errorf("keeping the response: %w", err))
		}
	}
	x.finish(x.output)
}

// nowAfter returns the time now, measured from start by the monotonic clock.
// A wall clock that was set back in between would put the response before the request.
func nowAfter(start time.Time) time.Time { return start.Add(time.Since(start)) }

// recordFailure records a call without a whole response. It never quotes err, which may hold a URL with a secret.
func (x *exchange) recordFailure(err error) {
	r := &x.record
	netErr, isNetErr := errors.AsType[net.Error](err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || (isNetErr && netErr.Timeout())
	switch {
	case timedOut:
		r.Status, r.ErrorCode = StatusTimeout, "deadline-exceeded"
	case errors.Is(err, context.Canceled):
		// A callee cannot tell a caller's deadline from its change of mind. Both are
		// therefore a timeout, so that the two sides agree on the status.
		r.Status, r.ErrorCode = StatusTimeout, "canceled"
	case x.role == Caller:
		r.Status, r.ErrorCode = StatusError, "unreachable"
	default:
		r.Status, r.ErrorCode = StatusError, "internal"
	}
	x.finish(nil)
}

// finish lets the terms amend the record, and appends it. The call has happened, so errors go to OnError.
func (x *exchange) finish(output []byte) {
	r := &x.record
	for _, t := range []*time.Time{&r.RequestSentAt, &r.RequestReceivedAt, &r.ResponseSentAt, &r.ResponseReceivedAt} {
		*t = t.UTC().Truncate(time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(context.Background(), recordTimeout)
	defer cancel()
	unamended := *r
	if x.terms.Amend != nil {
		x.terms.Amend(r, x.input, output)
	}
	err := x.recorder.Append(ctx, x.role, r)
	if err == nil {
		return
	}
	x.recorder.opts.OnError(r, err)

	// Amend may have copied text from the other side that makes the record invalid.
	// That must not keep the call out of the chain, so it is recorded without the amendments.
	_, invalid := errors.AsType[*schemaError](err)
	if !invalid || x.terms.Amend == nil {
		return
	}
	if err := x.recorder.Append(ctx, x.role, &unamended); err != nil {
		x.recorder.opts.OnError(&unamended, err)
	}
}

// errorCodeOf gives the errorCode of an HTTP status. That of any other failure is "other".
var errorCodeOf = map[int]string{
	400: "invalid-input",
	401: "unauthenticated",
	402: "insufficient-funds",
	403: "forbidden",
	404: "not-found",
	408: "deadline-exceeded",
	409: "conflict",
	413: "too-large",
	422: "invalid-input",
	429: "rate-limited",
	500: "internal",
	502: "unavailable",
	503: "unavailable",
	504: "deadline-exceeded",
}

// outcome gives both sides the same reading of a response.
func outcome(code int, body []byte) (status Status, errorCode, detail string) {
	if code < 400 {
		// JSON-RPC reports failure with HTTP 200.
		var rpc struct {
			JSONRPC string
			Error   *struct{ Code int }
		}
		isRPC := json.Unmarshal(body, &rpc) == nil && rpc.JSONRPC == "2.0"
		if isRPC && rpc.Error != nil {
			return StatusError, "other", fmt.Sprintf("JSON-RPC error %d", rpc.Error.Code)
		}
		return StatusSuccess, "", ""
	}
	switch {
	case code == http.StatusRequestTimeout || code == http.StatusGatewayTimeout:
		status = StatusTimeout
	case code < 500:
		status = StatusRejected
	default:
		status = StatusError
	}
	return status, cmp.Or(errorCodeOf[code], "other"), fmt.Sprintf("HTTP %d", code)
}
