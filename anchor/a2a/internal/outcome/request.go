package outcome

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"strings"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

var (
	// sendPath and taskPath match the ends of A2A's REST paths. The groups are a task's id and what is done to it.
	sendPath = regexp.MustCompile(`/message(?::|%3[aA])(?:send|stream)$`)
	taskPath = regexp.MustCompile(`/tasks/([^/]+?)(?:(?::|%3[aA])(cancel|subscribe)|/pushNotificationConfigs(?:/[^/]+)?)?$`)
)

// Begin starts the reading of a call with its request. path is escaped.
func Begin(path string, body []byte) *Reading {
	r := &Reading{isREST: sendPath.MatchString(path)}
	body = jsonskim.SkipSpace(body)
	if !json.Valid(body) {
		body = nil
	}
	if isRPC(body) {
		r.isREST = false
		r.rpcRequest(text(body, "method"), member(body, "params"))
		return r
	}
	match := taskPath.FindStringSubmatch(path)
	if match != nil {
		r.isREST = true
		r.TaskID, _ = url.PathUnescape(match[1])
		r.isCancel = match[2] == "cancel"
	}
	// This is a message that is sent, or else a push notification, which may go to any path.
	kind, object := unwrap(body)
	if kind != "" {
		r.takeIDs(kind, object)
	}
	return r
}

func (r *Reading) rpcRequest(method string, params []byte) {
	r.isCancel = method == "tasks/cancel" || method == "CancelTask"
	r.takeIDs(kindMessage, member(params, "message"))
	isAboutTask := strings.HasPrefix(method, "tasks/") || strings.Contains(method, "Task")
	if isAboutTask {
		// Where there are both, id is that of a push notification's settings.
		r.TaskID = cmp.Or(r.TaskID, text(params, "taskId"), text(params, "id"))
	}
}
