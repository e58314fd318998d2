package hook

import (
	"bytes"
	"encoding/json"
)

// timeLayout is the form that oatr.Writer gives a ts.
const timeLayout = "2006-01-02T15:04:05.000Z"

// An eventRecord is for whatever is not a tool call. The writer adds v, prevHash and ts.
type eventRecord struct {
	Event  string     `json:"event"`
	Detail jsonObject `json:"detail"`
}

// An actionRecord is a decision record, which is about one tool call. The writer adds v and prevHash.
type actionRecord struct {
	TS       string   `json:"ts"`
	Action   action   `json:"action"`
	Decision decision `json:"decision"`
}

type action struct {
	ID        string `json:"id"`
	TS        string `json:"ts"`
	Source    string `json:"source"` // the agent's name
	SessionID string `json:"sessionId"`
	Type      string `json:"type"` // one of oatr.ActionTypes
	// Payload is what the tool was given, and what came of it.
	Payload jsonObject `json:"payload"`
	// Context is all of the hook's input that has no place of its own, so that nothing is lost.
	Context jsonObject `json:"context"`
}

type decision struct {
	Action   string   `json:"action"` // one of oatr.Decisions
	Reason   string   `json:"reason"`
	Findings []string `json:"findings"` // must not be nil, since the schema wants an array
}

// encode writes a record as a line, leaving <, > and & as people expect to read them.
func encode(record any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		return nil, err
	}
	return line.Bytes(), nil
}
