package callproxy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

// The test plays the seller's agent: it sees what arrives, and makes the delegated calls itself.
func TestDelegation(t *testing.T) {
	agent := startAgent(t, func(w http.ResponseWriter, req *http.Request) {
		task := req.URL.Query().Get("task")
		if task == "" {
			echo(w, req)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"task\":{\"id\":%q}}\r\n\r\n", task)
	})
	seller := newParty(t)
	buyer := startProxy(t, newParty(t), a2a.Caller, startProxy(t, seller, a2a.Callee, agent).url)
	onward := startProxy(t, seller, a2a.Caller, agent)
	id := func(name string) string { return name + strings.Repeat("-", minClueSize) }
	message := func(members string, args ...any) string { return `{"message":{` + fmt.Sprintf(members, args...) + `}}` }
	check := func(what, parent, session, body string, headers ...string) {
		t.Helper()
		sent := send("POST", onward.url, body, headers...).echoed().Header
		want(t, what+": parent", sent.Get(callwire.HeaderParent), parent)
		want(t, what+": session", sent.Get(callwire.HeaderSession), session)
		want(t, what+": our tracestate goes on", traceState(sent), "")
	}

	first := send("POST", buyer.url, message(`"messageId":%q,"contextId":"talk"`, id("first"))).echoed().Header
	call, span, state := first.Get(callwire.HeaderCall), "Traceparent: "+first.Get("Traceparent"), "Tracestate: "+first.Get("Tracestate")
	trace := first.Get("Traceparent")[3:35]
	newSpan := "Traceparent: 00-" + trace + "-0123456789abcdef-01"
	check("our headers", call, "talk", "{}", callwire.HeaderCall+": "+call, callwire.HeaderParent+": older", callwire.HeaderSession+": talk")
	check("a tracer", call, "talk", "{}", newSpan, state)
	check("a copied traceparent", call, "talk", "{}", span)
	check("the message passed on", call, "talk", message(`"messageId":%q`, id("first")))
	check("only the trace", "", trace, "{}", newSpan)
	check("only the context", "", "talk", message(`"contextId":"talk"`))
	check("nothing", "", "", "{}")
	check("a context that no header can hold", "", "", message(`"contextId":"a\nb"`))
	check("another party's tracestate", "", "", "{}", "Tracestate: anchorlog="+buyer.encodeOrigin(origin{CallID: call}))

	send("POST", buyer.url, message(`"messageId":%q`, id("first")), span)
	check("a message that came twice", "", "", message(`"messageId":%q`, id("first")))
	check("a traceparent that came twice", "", trace, "{}", span)
	check("a tracer, after that", call, "talk", "{}", span, state)

	send("POST", buyer.url, message(`"messageId":"1"`))
	check("an id that anybody might choose", "", "", message(`"messageId":"1"`))
	check("the agent's own message", "", "", message(`"messageId":%q`, id("own")))
	send("POST", buyer.url, message(`"messageId":%q`, id("own")))
	check("the same, after it came back", "", "", message(`"messageId":%q`, id("own")))

	starter := send("POST", buyer.url+"?task="+id("task"), message(`"messageId":%q`, id("second"))).Header.Get(callwire.HeaderCall)
	reference := message(`"referenceTaskIds":[%q]`, id("task"))
	check("a reference to the task", starter, "", reference)
	check("a push about it", starter, "", fmt.Sprintf(`{"statusUpdate":{"taskId":%q}}`, id("task")))
	check("two references", "", "", message(`"referenceTaskIds":[%q,"other"]`, id("task")))
	send("POST", buyer.url, message(`"messageId":"2","taskId":%q`, id("task")))
	check("a task that has had a second message", "", "", reference)
}

func TestLinksAreBounded(t *testing.T) {
	home := t.TempDir()
	writer, reader := newLinks(home), newLinks(home)
	writer.fileSize = 500
	for i := range 100 {
		name := fmt.Sprint(i)
		writer.add(origin{CallID: name}, name)
		want(t, "the newest", reader.find(name).CallID, name)
	}
	want(t, "the oldest", reader.find("0").CallID, "")
	want(t, "files", len(must(os.ReadDir(writer.dir))), 2)
	want(t, "files in memory", len(reader.files), 2)
}

func TestStoredLinks(t *testing.T) {
	stored := newLinks(filepath.Join("testdata", "v1"))
	want(t, "one call", stored.find("message one"), origin{"call-1", "talk"})
	want(t, "two calls", stored.find("message two"), origin{})
}
