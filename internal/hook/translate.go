package hook

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// A translation makes one record of one input. It takes out of the
// input what has a place of its own, and the rest becomes the context.
type translation struct {
	*dialect
	source string
	input  compose.Object
	// payload is nil for an event.
	payload compose.Object
	// moved maps the pointer to a member of a tool's arguments to the one that names its value in the payload.
	moved map[string]string
	// patchedFiles is the length of the payload's paths.
	patchedFiles int
}

// translate makes the record for one input, which it changes. pointers name the values to redact in its payload.
func (a *Agent) translate(input compose.Object, pointers []string, now time.Time) (*Record, error) {
	sender := a.senderOf(input)
	t := &translation{dialect: &sender.dialect, source: sender.Name, input: input, moved: map[string]string{}}
	event := t.event(input)
	if event == "" {
		return nil, errNotInput
	}
	if sender != a {
		// The sender's own hook may record the same input, and this tells the two records apart.
		input.SetText("anchorlog_via", a.Name)
	}
	t.decodeJSONStrings()
	stage, isAboutToolCall := t.stages[event]
	if isAboutToolCall && t.refine != nil {
		stage = t.refine(input, stage)
	}
	absent := t.absentParts()

	var record any = compose.EventRecord{Event: t.source + "." + event, Detail: input}
	tool := input.Text(t.tool.in(input))
	if isAboutToolCall && tool != "" {
		record = t.action(tool, stage, now)
	}
	line, err := compose.Encode(record)
	if err != nil {
		return nil, err
	}
	return &Record{Line: line, Marks: t.marks(pointers), absent: absent}, nil
}

// decodeJSONStrings replaces a string that holds a JSON object or array with that value.
// Inside a string, neither a pointer nor the name of a secret's member would find anything.
func (t *translation) decodeJSONStrings() {
	for _, name := range t.jsonStrings {
		text := t.input.Text(name)
		if !looksLikeJSON(text) {
			continue
		}
		value := recorder.QuoteDeepValues([]byte(text))
		if json.Valid(value) {
			t.input[name] = value
		}
	}
}

// looksLikeJSON reports whether text starts as an object or an array does.
func looksLikeJSON(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

// action makes the record of a tool call.
func (t *translation) action(tool string, stage stage, now time.Time) compose.ActionRecord {
	actionType := t.takeArguments(tool, stage)
	t.input.MoveTo(t.payload, t.result.in(t.input), "result")
	t.input.MoveTo(t.payload, t.failure.in(t.input), "error")
	ts := compose.Timestamp(now)
	return compose.ActionRecord{
		TS: ts,
		Action: compose.Action{
			// An id made from the arguments would join two calls that only look alike, and give away what is redacted.
			ID:        cmp.Or(t.input.TakeText("tool_use_id"), rand.Text()),
			TS:        ts,
			Source:    t.source,
			SessionID: t.input.TakeText(t.session.in(t.input)),
			Type:      actionType,
			Payload:   t.payload,
			Context:   t.input,
		},
		Decision: compose.Decision{
			Action:   stage.decision,
			Reason:   cmp.Or(t.input.TakeText("reason"), stage.reason),
			Findings: []string{},
		},
	}
}
