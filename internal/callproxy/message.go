package callproxy

import (
	"cmp"
	"encoding/json"
	"regexp"
)

// A message is what the proxy reads of a request or a response. A body that is not A2A's or MCP's leaves it empty.
type message struct {
	// method is the JSON-RPC method.
	method string
	// messageID, contextID and references are those of an A2A message that is being sent.
	messageID, contextID string
	references           []string
	// taskID is the task that such a message goes on with, and reported is one whose state the body tells.
	taskID, reported string
}

// wireObject has the members of A2A's objects that matter here, as JSON-RPC and REST have them before and since version 1.0.
type wireObject struct {
	JSONRPC, Method string
	Params, Result  *wireObject

	Message, Task, StatusUpdate, ArtifactUpdate *wireObject

	Kind, ID, TaskID, ContextID, MessageID string
	ReferenceTaskIDs                       []string
}

// plainMethod matches a method that can stand as a capability.
var plainMethod = regexp.MustCompile(`^[\w./-]{1,128}$`)

func readMessage(body []byte) message {
	var m message
	object := &wireObject{}
	_ = json.Unmarshal(body, object) // a member of another type, such as a number for an id, is passed over
	if object.JSONRPC == "2.0" {
		if plainMethod.MatchString(object.Method) {
			m.method = object.Method
		}
		object = cmp.Or(object.Params, object.Result, &wireObject{})
	}
	if sent := object.Message; sent != nil {
		m.messageID, m.contextID, m.taskID, m.references = sent.MessageID, sent.ContextID, sent.TaskID, sent.ReferenceTaskIDs
	}
	update := cmp.Or(object.StatusUpdate, object.ArtifactUpdate)
	switch {
	case object.Task != nil:
		m.reported = object.Task.ID
	case update != nil:
		m.reported = update.TaskID
	case object.Kind == "task":
		m.reported = object.ID
	case object.Kind == "status-update" || object.Kind == "artifact-update":
		m.reported = object.TaskID
	}
	return m
}
