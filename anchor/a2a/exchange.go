package a2a

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/journal"
	"github.com/anchorlog/anchorlog/anchor/a2a/internal/outcome"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// An exchange is one side of an HTTP call on its way to being recorded. Its user calls begin,
// then beginResponse and take if a response comes, and in any case finish.
type exchange struct {
	recorder *Recorder
	terms    *Terms
	role     Role
	// record and details are filled in as the call goes on.
	record  Record
	details callwire.Details
	noted   *notedCall
	// givesProof says that this side signs a proof of the call.
	givesProof bool

	// input is the request's body.
	input []byte
	// output is the response's body so far. It becomes nil once that is too large to keep.
	output []byte
	// outputDigest covers all of the response's body, however large.
	outputDigest hash.Hash
	reading      *outcome.Reading
	// stream is set if the response is an event stream.
	stream *outcome.Stream
}

// newExchange starts from a record that names the call and its parties, and has the request's time. It writes nothing.
func newExchange(rec *Recorder, terms *Terms, role Role, input []byte, r Record) *exchange {
	noted := &notedCall{id: rand.Text(), noteContent: noteContent{Role: role}, blobs: journal.Blobs{}}
	r.Capability = terms.Capability
	r.CapabilityVersion = terms.CapabilityVersion
	r.PactVersion = terms.PactVersion
	r.VerificationTier = terms.VerificationTier
	r.PayloadStorageRef = "payloads/"
	r.InputHash = noted.keep(input)
	r.PactReference = noted.keep(terms.Pact)
	r.AttestationFingerprint = noted.keep(terms.Attestation)
	return &exchange{
		recorder: rec, terms: terms, role: role,
		record: r, details: callwire.Details{Note: noted.id}, noted: noted,
		input: input, output: []byte{}, outputDigest: sha256.New(),
	}
}

// begin notes the call on disk, so that one that cannot be recorded fails before it has any
// effect. If lastCheck is set, it may still refuse the call after all other waiting.
func (x *exchange) begin(ctx context.Context, lastCheck func() error) error {
	if err := x.terms.check(); err != nil {
		return err
	}
	if err := x.recorder.backlog.admit(ctx); err != nil {
		return err
	}
	if err := x.recorder.prepare(); err != nil {
		return err
	}
	if lastCheck != nil {
		if err := lastCheck(); err != nil {
			return err
		}
	}
	x.reading = outcome.Begin(x.details.Path, x.input)
	x.noted.Record = x.recordAfterCrash()
	return x.recorder.addNote(x.noted)
}

// noteProgress updates the note of a call that is still under way.
func (x *exchange) noteProgress() {
	x.noted.Record = x.recordAfterCrash()
	x.recorder.updateNote(x.noted)
}

// recordAfterCrash returns the record that the call gets if nothing more becomes known of it.
func (x *exchange) recordAfterCrash() plainRecord {
	x.takeTaskIDs()
	r, details := x.record, x.details
	r.setEnd(unknownEnd)
	r.roundTimes()
	details.Recovered = true
	return plainRecord(withDetails(r, x.role, details))
}

// takeTaskIDs leaves out an id that is too long or not plain text.
func (x *exchange) takeTaskIDs() {
	if checkName(x.reading.TaskID) == nil {
		x.details.TaskID = x.reading.TaskID
	}
	if checkName(x.reading.ContextID) == nil {
		x.details.ContextID = x.reading.ContextID
	}
}

func (r *Record) roundTimes() {
	for _, t := range []*time.Time{&r.RequestSentAt, &r.RequestReceivedAt, &r.ResponseSentAt, &r.ResponseReceivedAt} {
		*t = t.UTC().Truncate(time.Millisecond)
	}
}

// beginResponse takes the response's HTTP status and headers.
func (x *exchange) beginResponse(code int, header http.Header) {
	x.details.HTTPStatus = code
	if mediaTypeOf(header) == "text/event-stream" {
		x.stream = x.reading.Stream()
	}
}

// take takes the next piece of the response's body.
func (x *exchange) take(piece []byte) {
	x.details.OutputSize += int64(len(piece))
	if x.details.OutputSize <= MaxPayloadSize {
		x.output = append(x.output, piece...)
	} else {
		x.output = nil
	}
	x.outputDigest.Write(piece)
	if x.stream != nil {
		x.stream.Take(piece)
	}
}

// finish records the call. failure is why it has no whole response, if it has none. cutAfterAll is why a response
// fell short although its handler returned, which a recorder without details does not notice.
// The call has happened, so errors go to OnError.
func (x *exchange) finish(failure, cutAfterAll error) {
	plain := plainStatus(x.details.HTTPStatus, x.output)
	if failure != nil {
		plain = endOfFailure(x.role, failure).status
	}
	x.conclude(cmp.Or(failure, cutAfterAll))
	if plain != x.record.Status {
		x.details.PlainStatus = string(plain)
	}
	// This is deferred so that an Amend that panics does not lose the call.
	defer func() {
		x.noted.Record = plainRecord(withDetails(x.record, x.role, x.details))
		x.recorder.updateNote(x.noted)
		x.recorder.file(x.noted)
	}()
	if x.terms.Amend == nil {
		return
	}
	if failure != nil && x.details.ThroughFinal == "" {
		x.amend(nil)
	} else {
		x.amend(x.output)
	}
}

// conclude gives the record its outcome and its output. cut is why the response is not whole, or nil.
func (x *exchange) conclude(cut error) {
	r, details := &x.record, &x.details
	switch {
	case x.stream != nil:
		details.ThroughFinal = x.stream.ThroughFinal
	case cut == nil:
		x.reading.Body(x.output)
	}
	x.takeTaskIDs()
	details.Cut = cut != nil && details.HTTPStatus != 0

	// Once a stream has said how the call ended, it does not matter how the stream did.
	hasSaid := details.ThroughFinal != "" || x.reading.Failure.Status != ""
	if cut == nil || hasSaid {
		r.setEnd(endOfResponse(details.HTTPStatus, x.reading.Failure))
	} else {
		r.setEnd(endOfFailure(x.role, cut))
	}
	if cut == nil || details.OutputSize > 0 {
		x.keepOutput()
	}
	r.roundTimes()
}

func (x *exchange) keepOutput() {
	r := &x.record
	if x.role == Caller {
		r.ResponseReceivedAt = nowAfter(r.RequestSentAt)
	} else {
		r.ResponseSentAt = nowAfter(r.RequestReceivedAt)
	}
	if x.output == nil {
		r.OutputHash = hex.EncodeToString(x.outputDigest.Sum(nil))
	} else {
		r.OutputHash = x.noted.keep(x.output)
	}
}

// nowAfter returns the time now, measured from start by the monotonic clock.
// A wall clock that was set back in between would put the response before the request.
func nowAfter(start time.Time) time.Time { return start.Add(time.Since(start)) }

// amend lets the terms change the record. Amend may copy text from the other side that makes the record
// invalid. That must not keep the call out of the chain, so it is then recorded without the amendments.
func (x *exchange) amend(output []byte) {
	rec, before := x.recorder, &x.record
	amended := x.record
	x.terms.Amend(&amended, x.input, output)
	rec.fillInParty(&amended, x.role)
	// A record that contradicts its party's own proof would be held against that party.
	if x.givesProof {
		amended.CallID, amended.InputHash = before.CallID, before.InputHash
		amended.CallerDID, amended.CalleeDID = before.CallerDID, before.CalleeDID
	}
	details := x.details
	if amended.Status != before.Status {
		details.PlainStatus = "" // Amend would have had its way with any recorder
	}

	trial := withDetails(amended, x.role, details)
	trial.setSequence(x.role, maxSequence)
	err := trial.Sign(rec.key, rec.opts.KeyID, time.Now())
	if err == nil && trial.Role() != x.role {
		err = errors.New("requestSentAt and callerSequence: not for a callee's record")
	}
	if err != nil {
		rec.opts.OnError(&amended, &schemaError{err})
		return
	}
	x.record, x.details = amended, details
}

// maxSequence stands in for a record's number when its size is checked. No number takes more room.
const maxSequence = 1<<53 - 1
