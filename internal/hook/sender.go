package hook

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// Unknown stands in where a wrong call hides whose hook has run. Its [Agent.Sender] goes by the input.
func Unknown() *Agent { return claudeCode }

// Sender returns the agent that wrote the input of a's hook, and so waits for its answer.
// It also serves for input that is broken or cut off, by the members that come before the fault.
func (a *Agent) Sender(input Input) *Agent {
	if a != claudeCode {
		return a
	}
	return a.senderOf(leadingMembers(input.text))
}

// senderOf returns the agent that wrote an input. That is a itself, except that Cursor, Copilot and VS Code
// load Claude Code's settings, Gemini can import them, and they work if pasted into Codex's.
// Each has members that Claude Code's input lacks.
func (a *Agent) senderOf(input compose.Object) *Agent {
	has := func(name string) bool { return input[name] != nil }
	_, isGeminiTool := gemini.dialect.stages[input.Text("hook_event_name")]
	switch {
	case a != claudeCode:
		return a
	case has("cursor_version") || has("conversation_id"):
		return cursor
	case has("prompt_id"):
		return claudeCode
	case isFromCodex(input):
		return codex
	case !has("timestamp"):
		return claudeCode
	case isGeminiTool || strings.Contains(input.Text("transcript_path"), ".gemini"):
		return gemini
	}
	return copilot
}

// leadingMembers returns the members of the first object in text, as far as they can be read.
func leadingMembers(text []byte) compose.Object {
	members := compose.Object{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return members
	}
	for {
		token, _ := decoder.Token()
		name, isName := token.(string)
		var value json.RawMessage
		if !isName || decoder.Decode(&value) != nil {
			return members
		}
		members[name] = value
	}
}
