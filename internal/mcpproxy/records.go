package mcpproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// source is the action.source of every record.
const source = "mcp"

// A draft is a record that is not queued yet.
type draft struct {
	entry recorder.Entry
	label label
}

// A label is what a warning needs to know of a record.
type label struct {
	recordType string
	// members are the names in the payload. A pointer into any other part is expected to name nothing.
	members map[string]bool
}

func (c *call) context() compose.Object {
	context := compose.Object{}
	setTextIfAny(context, "method", c.method)
	setIfAny(context, "requestId", c.requestID)
	setTextIfAny(context, "taskId", c.taskID)
	if c.isIDReused {
		context["idReused"] = encode(true)
	}
	return context
}

// draftOutcome records a list, or what came of a call.
func (o *observer) draftOutcome(c *call, end outcome) {
	payload := compose.Object{}
	payload.SetText("server", c.server)
	setTextIfAny(payload, "tool", c.tool)
	setIfAny(payload, "arguments", c.arguments)
	setIfAny(payload, "result", end.result)
	setIfAny(payload, "error", end.error)
	actionType := "mcp_tool_result"
	if c.kind == kindList {
		actionType = "mcp_tool_list"
	}
	o.draftAction(c, actionType, payload, c.context(), compose.Decision{Action: cmp.Or(end.decision, "allow"), Reason: end.reason})
}

func (o *observer) draftAction(c *call, actionType string, payload, context compose.Object, decision compose.Decision) {
	now := compose.Timestamp(time.Now())
	decision.Findings = []string{}
	record := compose.ActionRecord{
		TS: now,
		Action: compose.Action{
			ID:        c.actionID,
			TS:        now,
			Source:    source,
			SessionID: c.channel.session,
			Type:      actionType,
			Payload:   payload,
			Context:   context,
		},
		Decision: decision,
	}
	marks := oatr.Marks{Salt: true, Payload: o.opts.Redact}
	for _, pointer := range o.opts.Redact {
		// A tool that fails may give its output as its error.
		if firstName(pointer) == "result" {
			marks.Record = []string{"/action/payload/error"}
		}
	}
	members := map[string]bool{}
	for name := range payload {
		members[name] = actionType != "mcp_tool_list"
	}
	o.drafts = append(o.drafts, draft{recorder.Entry{Record: encode(record), Marks: marks}, label{actionType, members}})
}

// draftIrregular records the text of a frame that has a flaw. sender is "client" or "server".
func (o *observer) draftIrregular(ch *channel, sender string, f *frame, isPassedOn bool) {
	const event = source + ".irregular"
	slog.Warn("an irregular message", "from", sender, "problem", f.flaw, "passedOn", isPassedOn)
	detail := compose.Object{"passedOn": encode(isPassedOn)}
	detail.SetText("from", sender)
	detail.SetText("problem", f.flaw)
	detail.SetText("server", o.server)
	detail.SetText("sessionId", ch.session)
	detail["text"] = quote(string(f.text))
	marks := oatr.Marks{Salt: true}
	if len(o.opts.Redact) > 0 {
		// No pointer can find its value in text, so all of that goes.
		marks.Record = []string{"/detail/text"}
	}
	record := compose.EventRecord{Event: event, Detail: detail}
	o.drafts = append(o.drafts, draft{recorder.Entry{Record: encode(record), Marks: marks}, label{recordType: event}})
}

// A commit is some records on their way to the disk. A nil one has none.
type commit struct {
	ticket *recorder.Ticket
	labels []label

	once          sync.Once
	saved, failed int
}

func (o *observer) commitDrafts() *commit {
	if len(o.drafts) == 0 {
		return nil
	}
	c := &commit{}
	var entries []recorder.Entry
	for _, d := range o.drafts {
		entries = append(entries, d.entry)
		c.labels = append(c.labels, d.label)
	}
	c.ticket = o.queue.Add(entries...)
	o.drafts = nil
	o.last = c
	return c
}

// wait returns how many records are in the chain and how many are not, once it has logged all that went wrong.
func (c *commit) wait() (saved, failed int) {
	if c == nil {
		return 0, 0
	}
	c.once.Do(func() {
		for i, result := range c.ticket.Wait() {
			c.labels[i].report(result)
			if result.Err != nil {
				c.failed++
			} else {
				c.saved++
			}
		}
	})
	return c.saved, c.failed
}

func (l label) report(result recorder.Result) {
	if result.Err != nil {
		slog.Error("NOT RECORDED", "type", l.recordType, "cause", result.Err)
	}
	if result.Unsealed != nil {
		slog.Warn("recorded, but not sealed; once the cause is gone, the next record seals it", "cause", result.Unsealed)
	}
	if result.Shortened {
		slog.Warn("recorded, with its longest values cut to fit", "type", l.recordType)
	}
	for _, pointer := range result.Unmatched {
		name := firstName(pointer)
		isKnownPart := name == "arguments" || name == "inputResponses" || name == "result" || name == "error"
		if l.members[name] || !isKnownPart {
			slog.Warn("a pointer names nothing, so it hid nothing in this record; a pointer starts with /arguments or /result",
				"pointer", pointer, "type", l.recordType)
		}
	}
}

// firstName returns the member of the payload into which a pointer leads.
func firstName(pointer string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(pointer, "/"), "/")
	return name
}

// encode returns JSON in UTF-8. A tool's output can hold any bytes, and the action is worth more than they are.
func encode(value any) json.RawMessage {
	// Only a raw value could fail, and readFrame has checked those. If one did, the recorder would refuse the empty record.
	return bytes.ToValidUTF8(compose.Raw(value), []byte("\ufffd"))
}

func quote(text string) []byte { return encode(text) }

func setIfAny(object compose.Object, name string, value []byte) {
	if value != nil {
		object[name] = value
	}
}

func setTextIfAny(object compose.Object, name, text string) {
	if text != "" {
		object.SetText(name, text)
	}
}
