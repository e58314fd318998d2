package mcpproxy

import (
	"cmp"
	"crypto/rand"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// An outcome is what came of a call.
type outcome struct {
	decision string // "allow" if it is empty
	reason   string
	result   []byte
	error    []byte
}

// outcomeOf reads a final answer.
func outcomeOf(result, rpcError []byte) outcome {
	switch {
	case isPresent(rpcError):
		return outcome{reason: "failed", result: result, error: rpcError}
	case string(objectOf(result)["isError"]) == "true":
		return outcome{reason: "failed", result: result, error: quote("the result has isError")}
	}
	return outcome{reason: "completed", result: result}
}

// serverMessage handles whatever a server sends. Its own requests have ids of their own, and are not recorded.
func (o *observer) serverMessage(ch *channel, m message) {
	switch {
	case m.isResponse():
		o.answer(ch, m)
	case m.method == "notifications/tasks" || m.method == "notifications/tasks/status":
		task := objectOf(m.params)
		o.taskStatus(ch, clip(task.Text("taskId")), task)
	}
}

func (o *observer) answer(ch *channel, m message) {
	c := o.calls.findRequest(ch, m.id)
	if c == nil {
		// The client may well act on it, so it is worth a record.
		stray := o.unknownCall(ch)
		stray.requestID = m.id
		end := outcomeOf(m.result, m.error)
		end.reason = "answers no open call"
		o.draftOutcome(stray, end)
		return
	}
	o.calls.remove(c)
	o.answerRequest(ch, c, m)
	// Nothing tells which of two requests with one id is answered, and a tool's answer must not be lost as that of a ping.
	if c.rival != nil {
		o.answerRequest(ch, c.rival, m)
	}
}

func (o *observer) answerRequest(ch *channel, c *call, m message) {
	switch c.kind {
	case kindCall:
		o.answerCall(c, m)
		if c.method == methodCancelTask {
			o.taskStatus(ch, c.taskID, objectOf(m.result))
		}
	case kindList:
		o.draftOutcome(c, outcomeOf(m.result, m.error))
	case kindGreeting:
		o.learnName(objectOf(m.result))
	case kindTaskStatus:
		o.taskStatus(ch, c.taskID, objectOf(m.result))
	case kindTaskResult:
		o.settleTask(ch, c.taskID, outcomeOf(m.result, m.error))
	}
}

func (o *observer) answerCall(c *call, m message) {
	end := outcomeOf(m.result, m.error)
	result := objectOf(m.result)
	// Revision 2025-11-25 has the task inside the result. Since then, the result is the task.
	taskID := objectOf(result["task"]).Text("taskId")
	if result.Text("resultType") == "task" {
		taskID = result.Text("taskId")
	}
	switch {
	case end.error != nil:
	case result.Text("resultType") == "input_required":
		end.reason = "interim: input required"
	case taskID != "":
		end.reason = "interim: became a task"
		c.kind = kindTask
		c.taskID = clip(taskID)
		c.key = taskKey(c.channel.session, c.taskID)
		c.isSettled = false
		o.keep(c)
	}
	o.draftOutcome(c, end)
}

// taskStatus records the end of a task, if its status tells of one.
func (o *observer) taskStatus(ch *channel, taskID string, task compose.Object) {
	if isPresent(task["result"]) || isPresent(task["error"]) {
		o.settleTask(ch, taskID, outcomeOf(task["result"], task["error"]))
		return
	}
	// A status of "completed" without a result ends nothing, since tasks/result is still to come.
	status := task.Text("status")
	c := o.calls.findTask(ch, taskID)
	if c != nil && !c.isSettled && (status == "failed" || status == "cancelled") {
		text := cmp.Or(task.Text("statusMessage"), "the task's status is "+status)
		o.settleTask(ch, taskID, outcome{reason: status, error: quote(text)})
	}
}

// settleTask records a task's result under the call that began it. The task stays known, since a client may ask again.
func (o *observer) settleTask(ch *channel, taskID string, end outcome) {
	c := o.calls.findTask(ch, taskID)
	if c == nil {
		c = o.unknownCall(ch)
		c.taskID = taskID
	}
	c.isSettled = true
	o.draftOutcome(c, end)
}

// unknownCall stands in for a call that the table does not have.
func (o *observer) unknownCall(ch *channel) *call {
	return &call{channel: ch, actionID: rand.Text(), server: o.server}
}

func (o *observer) learnName(result compose.Object) {
	inMeta := objectOf(result["_meta"])["io.modelcontextprotocol/serverInfo"]
	given := cmp.Or(objectOf(result["serverInfo"]).Text("name"), objectOf(inMeta).Text("name"))
	o.server = cmp.Or(o.opts.Name, clip(given), o.server)
}
