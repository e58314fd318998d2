package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

var errNotInput = errors.New("stdin is not a hook's JSON object, with a hook_event_name")

// An Input is what a hook was given on stdin, up to the limit for a record.
type Input struct {
	text      []byte
	isTooLong bool
}

// A Record is what one JSON object of an input becomes, before it is redacted.
type Record struct {
	Line []byte
	// Marks point to each place in Line where a value to redact may stand.
	Marks oatr.Marks

	// absent points to the parts of a payload that this kind of input does not have.
	absent []string
}

// ReadInput reads a hook's stdin. With an error it returns what it has read so far, for [Agent.Sender].
func ReadInput(stdin io.Reader) (Input, error) {
	text, err := io.ReadAll(io.LimitReader(stdin, oatr.MaxRecordSize+1))
	isTooLong := len(text) > oatr.MaxRecordSize
	// A tool's output can hold any bytes, and the action is worth more than they are.
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	return Input{text: recorder.QuoteDeepValues(text), isTooLong: isTooLong}, err
}

// Records calls write with a record for each JSON object in an input, however that is laid out.
// It stops at the first error. pointers are RFC 6901 pointers into the payload, to redact.
func (a *Agent) Records(input Input, pointers []string, write func(*Record) error) error {
	record := func(members compose.Object) error {
		made, err := a.translate(members, pointers, time.Now())
		if err != nil {
			return err
		}
		return write(made)
	}
	decoder := json.NewDecoder(bytes.NewReader(input.text))
	for written := 0; ; written++ {
		rest := input.text[decoder.InputOffset():]
		var members compose.Object
		err := decoder.Decode(&members)
		if errors.Is(err, io.EOF) && written > 0 && !input.isTooLong {
			return nil
		}
		if err != nil {
			return stoppedAfter(written, recordPart(rest, input.explain(err), record))
		}
		if err := record(members); err != nil {
			return stoppedAfter(written, err)
		}
	}
}

// explain says why an input could not be decoded. It quotes none of it, since it may hold a secret.
func (in Input) explain(err error) error {
	_, isBroken := errors.AsType[*json.SyntaxError](err)
	switch {
	case in.isTooLong:
		return fmt.Errorf("the hook's input is longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
	case errors.Is(err, io.EOF):
		return errors.New("stdin is empty, where an agent gives its hook a JSON object")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the hook's input ends in the middle of its JSON")
	case isBroken:
		return errors.New("the hook's input is not valid JSON")
	}
	return errNotInput
}

// recordPart records the members of an object that come before its fault, if they name an event, so
// that the chain shows that something happened. It returns the fault, with what has become of the object.
func recordPart(text []byte, fault error, record func(compose.Object) error) error {
	members := leadingMembers(text)
	if members.Text("hook_event_name") == "" {
		// Told from half its members, a result would pass for a call.
		return fault
	}
	members.SetText("anchorlog_incomplete", fault.Error())
	if err := record(members); err != nil {
		return fmt.Errorf("%w; and its first members could not be recorded: %w", fault, err)
	}
	return fmt.Errorf("%w; the chain has only its first members, marked anchorlog_incomplete", fault)
}

// stoppedAfter adds to an error how many records were written before it, if any were.
func stoppedAfter(written int, err error) error {
	if written == 0 {
		return err
	}
	return fmt.Errorf("stdin object %d: %w; %s before it recorded, and none after it",
		written+1, err, display.Count(written, "record"))
}
