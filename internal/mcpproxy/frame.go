package mcpproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/internal/compose"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// A frame is what a transport delivers at once: a line, an HTTP body, or an event's data.
type frame struct {
	text     []byte
	messages []message
	isBatch  bool
	// flaw, unless empty, says why the receiver might find something other than messages in the text.
	flaw string
	// isUnread says that the frame is past a limit or in an unknown encoding. text then has at most its start.
	isUnread bool
	// rest is the end of the text from where it stops being JSON.
	rest []byte
	// tail is the end of a line that is too long, once that has been reached.
	tail []byte
}

// A message is a JSON-RPC request, notification or response. Values are as they were written, and nil if absent.
type message struct {
	id     []byte
	method string
	params []byte
	result []byte
	error  []byte
	// isSalvaged says that it is what could be made out in broken JSON, and isJoined that it was put together from several lines.
	isSalvaged, isJoined bool
}

func (m message) isResponse() bool { return m.method == "" && (m.result != nil || m.error != nil) }

func (m message) hasID() bool { return isPresent(m.id) }

func (m message) awaitsAnswer() bool { return m.hasID() && !m.isResponse() }

// isPresent reports whether a member is there, and not null.
func isPresent(value []byte) bool { return value != nil && string(value) != "null" }

// readFrame finds all the messages that a lenient receiver would. It does not change text.
func readFrame(text []byte) *frame {
	if isWide(text) {
		return unreadFrame(nil, errUnknownEncoding.Error())
	}
	f := &frame{text: text}
	rest := quoteNonNumbers(bytes.TrimPrefix(text, []byte("\ufeff")))
	rest = jsonskim.SkipSpace(recorder.QuoteDeepValues(rest))
	for len(rest) > 0 && len(f.messages) <= maxBatch {
		value := rest[:jsonskim.ValueSize(rest)]
		if !json.Valid(value) {
			f.salvage(rest)
			f.flaw = "it is not whole JSON"
			f.rest = rest
			break
		}
		f.addValue(value)
		rest = jsonskim.SkipSpace(rest[len(value):])
	}
	if len(f.messages) > maxBatch {
		return unreadFrame(text, fmt.Sprintf("it has more than %d messages, the limit", maxBatch))
	}
	return f
}

// oversizeFrame stands for a frame that is too long to read, given its start.
func oversizeFrame(head []byte) *frame {
	return unreadFrame(head, fmt.Sprintf("it is longer than %d MiB, the limit", maxMessageSize>>20))
}

func unreadFrame(head []byte, flaw string) *frame {
	head = head[:min(len(head), keptHeadSize)]
	if isWide(head) {
		head = nil // redaction would know no secret in it
	}
	return &frame{text: head, flaw: flaw, isUnread: true}
}

func (f *frame) addValue(value []byte) {
	if value[0] != '[' {
		f.addMessage(value)
		return
	}
	f.isBatch = true
	for element := range jsonskim.Elements(value) {
		if len(f.messages) > maxBatch {
			return
		}
		f.addMessage(element)
	}
}

func (f *frame) addMessage(object []byte) {
	envelope := f.pick(object, "id", "method", "params", "result", "error")
	m := message{
		id:     envelope["id"],
		method: envelope.Text("method"),
		params: envelope["params"],
		result: envelope["result"],
		error:  envelope["error"],
	}
	if f.flaw != "" {
		m.method = cmp.Or(callMethodIn(object), m.method)
	}
	if m.method == "" && !m.isResponse() {
		f.flaw = "it is not a JSON-RPC message"
		return
	}
	if m.method == methodCallTool {
		f.pick(m.params, "name", "arguments")
	}
	f.messages = append(f.messages, m)
}

// callMethodIn returns a method that makes a message a call, if it names one among several.
func callMethodIn(object []byte) string {
	for name, value := range jsonskim.Members(object) {
		method := string(jsonskim.Text(value))
		if strings.EqualFold(string(jsonskim.Text(name)), "method") && method != "" && kindOf(method) == kindCall {
			return method
		}
	}
	return ""
}

// pick returns the members that have one of the names, in any case. Readers disagree on which of two counts, and on whether
// "Method" is "method", so either is a flaw. Most take the last, and so does pick.
func (f *frame) pick(object []byte, names ...string) compose.Object {
	picked := compose.Object{}
	for rawName, value := range jsonskim.Members(object) {
		written := string(jsonskim.Text(rawName))
		at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, written) })
		if at < 0 {
			continue
		}
		name := names[at]
		if written != name || picked[name] != nil {
			f.flaw = fmt.Sprintf("it has the member %q twice, or in another case", name)
		}
		picked[name] = value
	}
	return picked
}

// objectOf returns the members of a JSON object, and none for any other value.
func objectOf(value []byte) compose.Object {
	object := compose.Object{}
	for name, member := range jsonskim.Members(value) {
		object[string(jsonskim.Text(name))] = member
	}
	return object
}

// refusal returns the JSON-RPC errors that answer a frame's requests, or nil if it has none to answer.
func (f *frame) refusal(why string) []byte {
	const internalError = -32603
	answer := func(id json.RawMessage) any {
		return map[string]any{"jsonrpc": "2.0", "id": id, "error": map[string]any{"code": internalError, "message": "anchorlog: " + why}}
	}
	var answers []any
	for _, m := range f.messages {
		if m.awaitsAnswer() {
			answers = append(answers, answer(m.id))
		}
	}
	if len(f.messages) == 0 || (answers == nil && f.flaw != "") {
		answers = append(answers, answer(f.likelyID()))
	}
	if f.isBatch && answers != nil {
		answers = []any{answers}
	}
	var lines []byte
	for _, a := range answers {
		line, _ := compose.Encode(a) // each id is valid JSON
		lines = append(lines, line...)
	}
	return lines
}

// likelyID returns the id of a request that could not be read, or nil. A client whose error has no id may wait on for an answer.
func (f *frame) likelyID() []byte {
	if jsonskim.Field(f.text, "method") == nil {
		return nil // the id of a response is the server's, and the client may have a call with the same
	}
	id := jsonskim.Field(f.text, "id")
	if id == nil {
		// The JavaScript SDK writes it last.
		last := f.tail[max(0, bytes.LastIndex(f.tail, []byte(`"id"`))):]
		object := slices.Concat([]byte("{"), last)
		if json.Valid(object) {
			id = jsonskim.Field(object, "id")
		}
	}
	if !json.Valid(id) {
		return nil
	}
	return id
}

// withoutMeta returns params without the member _meta, which is about the protocol. All else stays as it is, even a repeated member.
func withoutMeta(params []byte) []byte {
	if jsonskim.Field(params, "_meta") == nil {
		return params
	}
	var members [][]byte
	for name, value := range jsonskim.Members(params) {
		if string(jsonskim.Text(name)) != "_meta" {
			members = append(members, slices.Concat(name, []byte(":"), value))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
