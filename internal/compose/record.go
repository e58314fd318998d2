// Package compose puts together the records that anchorlog itself makes of what an agent did.
//
//   - record.go has the two kinds of record to fill in.
//   - object.go moves JSON values from an input to a record, without changing them.
//   - shell.go gives a command line its action type.
package compose

import (
	"bytes"
	"encoding/json"
	"time"
)

// Timestamp writes a time in the form that oatr.Writer gives a ts.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// An EventRecord is for whatever is not a tool call. The writer adds v and prevHash, and ts if that is empty.
type EventRecord struct {
	TS     string `json:"ts,omitempty"`
	Event  string `json:"event"`
	Detail Object `json:"detail"`
}

// An ActionRecord is a decision record, which is about one tool call. The writer adds v and prevHash.
type ActionRecord struct {
	TS       string   `json:"ts"`
	Action   Action   `json:"action"`
	Decision Decision `json:"decision"`
}

// An Action is what an agent did, or meant to do.
type Action struct {
	ID        string `json:"id"`
	TS        string `json:"ts"`
	Source    string `json:"source"` // the agent's name
	SessionID string `json:"sessionId"`
	Type      string `json:"type"` // one of oatr.ActionTypes
	// Payload is what the tool was given, and what came of it.
	Payload Object `json:"payload"`
	// Context is all of the input that has no place of its own, so that nothing is lost.
	Context Object `json:"context"`
}

// A Decision is what was decided about an action.
type Decision struct {
	Action   string   `json:"action"` // one of oatr.Decisions
	Reason   string   `json:"reason"`
	Findings []string `json:"findings"` // must not be nil, since the schema wants an array
}

// Encode writes a record as a line, leaving <, > and & as people expect to read them.
func Encode(record any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		return nil, err
	}
	return line.Bytes(), nil
}

// Raw is Encode without the newline, for values that always encode, such as strings and what was decoded from JSON.
// Any other gives nil.
func Raw(value any) json.RawMessage {
	line, _ := Encode(value)
	return bytes.TrimSuffix(line, []byte("\n"))
}
