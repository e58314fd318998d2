package listing

import (
	"cmp"
	"encoding/json"
	"strings"
)

// eventType is the Type of every event record.
const eventType = "event"

// A Summary is the gist of a record. Any line has one, though only What may be set.
type Summary struct {
	// Type is the action's type, or "event".
	Type string
	// Event is the name of an event, and Verdict is the decision on an action.
	Event   string
	Verdict string
	// Session is the sessionId of an action, or of an event's detail.
	Session string
	// What is the part that tells most about the record, such as a command or a path.
	What string
}

// Summarise returns the gist of a line.
func Summarise(line []byte) Summary {
	record := parseObject(line)
	action := parseObject(record["action"])
	event := record.text("event")
	if event != "" && action == nil {
		detail := parseObject(record["detail"])
		// An agent's hook hands its events over with its own spelling.
		session := cmp.Or(detail.text("sessionId"), detail.text("session_id"), detail.text("conversation_id"))
		return Summary{Type: eventType, Event: event, Session: session, What: joinWords(event, string(record["detail"]))}
	}
	payload := parseObject(action["payload"])
	what := cmp.Or(
		payload.text("command"),
		payload.text("url"),
		payload.text("query"),
		joinWords(payload.text("pattern"), payload.text("path")),
		joinWords(payload.text("server"), payload.text("tool"), string(payload["arguments"])),
		string(action["payload"]),
		string(line),
	)
	decision := parseObject(record["decision"])
	if outcome := outcomeOf(action, payload, decision); outcome != "" {
		what = "(" + outcome + ") " + what
	}
	return Summary{
		Type:    cmp.Or(action.text("type"), record.text("type")),
		Verdict: decision.text("action"),
		Session: cmp.Or(action.text("sessionId"), record.text("sessionId")),
		What:    what,
	}
}

// outcomeOf says how an action ended, or returns "" if the record does not tell of that.
func outcomeOf(action, payload, decision object) string {
	outcome := ""
	if payload["error"] != nil {
		outcome = "failed"
	} else if payload["result"] != nil {
		outcome = "result"
	}
	if outcome == "" || action.text("source") != "mcp" {
		return outcome
	}
	// These are the reasons with which the MCP proxy records what is not a call's final answer.
	switch reason := decision.text("reason"); reason {
	case "interim: input required", "interim: became a task", "cancelled", "unanswered", "refused", "answers no open call":
		outcome = reason
	}
	if string(parseObject(action["context"])["idReused"]) == "true" && payload["result"] != nil {
		outcome += ", perhaps another request's"
	}
	return outcome
}

// joinWords puts spaces between words, and none around them. It returns "" if all are empty.
func joinWords(words ...string) string {
	return strings.TrimSpace(strings.Join(words, " "))
}

// An object finds its members by their exact names, where a struct would ignore their case.
type object map[string]json.RawMessage

// parseObject returns nil, which has no members, for anything but a JSON object.
func parseObject(raw []byte) object {
	var o object
	_ = json.Unmarshal(raw, &o)
	return o
}

// text returns the content of a member that is a string. Anything else counts as "".
func (o object) text(name string) string {
	var s string
	_ = json.Unmarshal(o[name], &s)
	return s
}
