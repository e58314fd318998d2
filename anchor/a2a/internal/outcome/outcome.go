// Package outcome reads how a call ended, and which task it was about, from what A2A and MCP put in HTTP bodies.
//
// Both protocols report most failures under HTTP 200. It knows A2A 0.2 to 1.0, as JSON-RPC and as REST, and MCP over
// HTTP. What it reads depends only on the bytes, not on the pieces in which they come, so two sides read alike.
//
// outcome.go reads a response's messages, request.go the request, and stream.go cuts an event stream into messages.
package outcome

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A Failure is how a call failed, in the words of a call record. The zero value is no failure.
type Failure struct{ Status, Code, Detail string }

// A Reading is what one call has shown so far.
type Reading struct {
	// Failure is the first that the response reported.
	Failure Failure
	// TaskID and ContextID are the first that the request or the response named. They are a stranger's text.
	TaskID, ContextID string

	// isREST says that the path is one of A2A's. Elsewhere, only a JSON-RPC message is taken to be about a task.
	isREST bool
	// isCancel says that the call asks for a task to be cancelled, so that a cancelled task is its success.
	isCancel bool
}

// Body reads the whole body of a response that is not an event stream.
func (r *Reading) Body(body []byte) {
	if json.Valid(body) {
		r.message(jsonskim.SkipSpace(body), false)
	}
}

// message reads a valid JSON value. It reports whether a client expects nothing after it.
func (r *Reading) message(value []byte, inStream bool) (final bool) {
	if value[0] != '[' {
		return r.single(value, inStream)
	}
	for element := range jsonskim.Elements(value) {
		if isRPC(element) {
			final = r.single(element, inStream)
		}
	}
	return final
}

// single is message for one that is not a batch.
func (r *Reading) single(value []byte, inStream bool) (final bool) {
	failure := member(value, "error")
	switch {
	case isRPC(value) && failure != nil:
		// Only a number is quoted: the message may hold a secret.
		code, _ := strconv.ParseInt(string(member(failure, "code")), 10, 64)
		r.fail("error", "other", "JSON-RPC error "+strconv.FormatInt(code, 10))
		return true
	case isRPC(value):
		result := member(value, "result")
		return result != nil && r.result(result)
	case inStream && isObject(failure):
		r.failInStream()
		return true
	case r.isREST:
		return r.result(value)
	}
	return false
}

// result reads what a method returned.
func (r *Reading) result(result []byte) (final bool) {
	if string(member(result, "isError")) == "true" {
		r.fail("error", "other", "the tool reported an error")
		return true
	}
	kind, object := unwrap(result)
	r.takeIDs(kind, object)
	state := stateOf(object)
	switch {
	case state == "failed":
		r.fail("error", "other", "the task failed")
	case state == "rejected":
		r.fail("rejected", "other", "the task was rejected")
	case state == "canceled" && !r.isCancel:
		r.fail("error", "canceled", "the task was cancelled")
	}
	hasEnded := state == "completed" || state == "failed" || state == "rejected" || state == "canceled"
	switch kind {
	case kindTask:
		return hasEnded
	case kindStatusUpdate:
		return hasEnded || state == "input-required" || string(member(object, "final")) == "true"
	case kindArtifactUpdate:
		return false
	case kindMessage:
		return true
	}
	// Any other result is all that a JSON-RPC request gets.
	return !r.isREST
}

func (r *Reading) fail(status, code, detail string) {
	r.Failure = cmp.Or(r.Failure, Failure{status, code, detail})
}

func (r *Reading) failInStream() { r.fail("error", "other", "the stream reported an error") }

// The kinds of A2A's objects, as JSON-RPC spelled them before 1.0.
const (
	kindTask           = "task"
	kindMessage        = "message"
	kindStatusUpdate   = "status-update"
	kindArtifactUpdate = "artifact-update"
)

// wrappers are the members in which A2A 1.0, and REST before it, wrap each kind.
var wrappers = []struct{ name, kind string }{
	{"task", kindTask},
	{"statusUpdate", kindStatusUpdate},
	{"status_update", kindStatusUpdate},
	{"artifactUpdate", kindArtifactUpdate},
	{"artifact_update", kindArtifactUpdate},
	{"message", kindMessage},
	{"msg", kindMessage},
}

// unwrap returns the A2A object in a value, and its kind. Otherwise it returns "" and the value, or the MCP task in it.
func unwrap(value []byte) (kind string, object []byte) {
	kind = text(value, "kind")
	if kind == kindTask || kind == kindMessage || kind == kindStatusUpdate || kind == kindArtifactUpdate {
		return kind, value
	}
	for _, wrapper := range wrappers {
		inner := member(value, wrapper.name)
		if isMCPTask(inner) {
			return "", inner
		}
		if isObject(inner) {
			return wrapper.kind, inner
		}
	}
	if text(value, "id") != "" && text(member(value, "status"), "state") != "" {
		return kindTask, value
	}
	return "", value
}

func isMCPTask(object []byte) bool {
	return text(object, "taskId") != "" && text(object, "status") != ""
}

// stateOf returns the state of a task in one spelling: TASK_STATE_INPUT_REQUIRED becomes input-required.
func stateOf(object []byte) string {
	state := text(member(object, "status"), "state")
	if isMCPTask(object) {
		state = text(object, "status")
	}
	state = strings.ToLower(strings.TrimPrefix(state, "TASK_STATE_"))
	state = strings.ReplaceAll(state, "_", "-")
	return strings.Replace(state, "cancelled", "canceled", 1)
}

func (r *Reading) takeIDs(kind string, object []byte) {
	if kind == kindTask {
		r.TaskID = cmp.Or(r.TaskID, text(object, "id"))
	}
	r.TaskID = cmp.Or(r.TaskID, text(object, "taskId"), text(object, "task_id"))
	r.ContextID = cmp.Or(r.ContextID, text(object, "contextId"), text(object, "context_id"))
}

func isRPC(value []byte) bool { return text(value, "jsonrpc") == "2.0" }

func isObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }

// member returns the value of a member, or nil if that is null or missing. Of two it takes the last, as clients do.
func member(object []byte, name string) (found []byte) {
	for rawName, value := range jsonskim.Members(object) {
		if string(jsonskim.Text(rawName)) == name {
			found = value
		}
	}
	if string(found) == "null" {
		return nil
	}
	return found
}

func text(object []byte, name string) string { return string(jsonskim.Text(member(object, name))) }
