package listing

import (
	"fmt"
	"testing"
)

func TestOutcomesAreToldApart(t *testing.T) {
	for _, c := range []struct{ source, member, context, reason, want string }{
		{"mcp", "other", "{}", "requested", "a"},
		{"mcp", "result", "{}", "completed", "(result) a"},
		{"mcp", "error", "{}", "failed", "(failed) a"},
		{"mcp", "result", "{}", "interim: became a task", "(interim: became a task) a"},
		{"mcp", "result", "{}", "interim: input required", "(interim: input required) a"},
		{"mcp", "error", "{}", "cancelled", "(cancelled) a"},
		{"mcp", "error", "{}", "unanswered", "(unanswered) a"},
		{"mcp", "result", `{"idReused":true}`, "completed", "(result, perhaps another request's) a"},
		{"codex", "result", "{}", "cancelled", "(result) a"},
	} {
		const record = `{"action":{"source":%q,"payload":{"tool":"a",%q:1},"context":%s},"decision":{"reason":%q}}`
		if got := Summarise(fmt.Appendf(nil, record, c.source, c.member, c.context, c.reason)).What; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
