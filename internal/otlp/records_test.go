package otlp

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	wholeResource = `"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}],"droppedAttributesCount":1,
		"entityRefs":[{"schemaUrl":"e","type":"service","idKeys":["service.name"],"descriptionKeys":["d"]}]},"schemaUrl":"r"`
	wholeScope = `"scope":{"name":"lib","version":"2","attributes":[{"key":"a","value":{"boolValue":true}}],"droppedAttributesCount":2},"schemaUrl":"s"`
	wantOrigin = `"scope":{"name":"lib","version":"2","attributes":{"a":true},"droppedAttributesCount":2,"schemaUrl":"s"},` +
		`"resource":{"attributes":{"service.name":"shop"},"droppedAttributesCount":1,` +
		`"entityRefs":[{"type":"service","idKeys":["service.name"],"descriptionKeys":["d"],"schemaUrl":"e"}],"schemaUrl":"r"}`

	wholeTraces = `{"new":[{"x":1}],"resourceSpans":[{` + wholeResource + `,"scopeSpans":[{` + wholeScope + `,"spans":[{
		"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174","parentSpanId":"0102030405060708","traceState":"a=b","flags":257,
		"name":"chat <x>","kind":3,"startTimeUnixNano":"1785662047000000001","endTimeUnixNano":1785662048000000003,"newer":null,
		"attributes":[{"key":"big","value":{"intValue":"9007199254740993"}},{"key":"small","value":{"intValue":-4}},
			{"key":"twice","value":{"stringValue":"a"}},{"key":"twice","value":{"doubleValue":1.5}},{"key":"twice"},
			{"key":"nan","value":{"doubleValue":"NaN"}},{"key":"bytes","value":{"bytesValue":"AQL/"}},
			{"key":"list","value":{"arrayValue":{"values":[{"boolValue":false},{},{"kvlistValue":{}},{"arrayValue":{}}]}}}],
		"events":[{"timeUnixNano":"1785662047000000002","name":"e","attributes":[{"key":"k","value":{"stringValue":""}}],"droppedAttributesCount":3}],
		"links":[{"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"0102030405060708","traceState":"c=d","flags":1,
			"attributes":[{"key":"l","value":{"intValue":0}}],"droppedAttributesCount":4}],
		"droppedAttributesCount":5,"droppedEventsCount":6.0,"droppedLinksCount":"7","status":{"code":2,"message":"no"}}]}]}]}`
	wantSpan = `"event":"otlp.span","detail":{"name":"chat <x>","status":"error","statusMessage":"no",` +
		`"attributes":{"big":9007199254740993,"bytes":"AQL/","list":[false,null,{},[]],"nan":"NaN","small":-4,"twice":["a",1.5,null]},` +
		`"events":[{"name":"e","time":"2026-08-02T09:14:07.000000002Z","attributes":{"k":""},"droppedAttributesCount":3}],` +
		`"links":[{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"0102030405060708","traceState":"c=d","flags":1,"attributes":{"l":0},"droppedAttributesCount":4}],` +
		`"kind":"client","start":"2026-08-02T09:14:07.000000001Z","end":"2026-08-02T09:14:08.000000003Z","sessionId":"5b8efff798038103d269b633813fc60c",` +
		`"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","traceState":"a=b","flags":257,"parentSpanId":"0102030405060708",` +
		`"droppedAttributesCount":5,"droppedEventsCount":6,"droppedLinksCount":7,` + wantOrigin + `}`

	wholeLogs = `{"resourceLogs":[{` + wholeResource + `,"scopeLogs":[{` + wholeScope + `,"logRecords":[{
		"timeUnixNano":"1785662047000000000","observedTimeUnixNano":"1785662048000000000","severityNumber":9,"severityText":"INFO","eventName":"said",
		"body":{"kvlistValue":{"values":[{"key":"content","value":{"stringValue":"hi"}}]}},"droppedAttributesCount":3,"flags":1,
		"attributes":[{"key":"session.id","value":{"stringValue":"s1"}}],"traceId":"5B8EFFF798038103D269B633813FC60C","spanId":"eee19b7ec3c1b174"}]}]}]}`
	wantLog = `"event":"otlp.log","detail":{"name":"said","body":{"content":"hi"},"attributes":{"session.id":"s1"},"severityText":"INFO","severityNumber":9,` +
		`"time":"2026-08-02T09:14:07Z","observedTime":"2026-08-02T09:14:08Z","sessionId":"s1",` +
		`"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","flags":1,"droppedAttributesCount":3,` + wantOrigin + `}`
)

// TestEveryFieldInEveryEncoding has protobuf's own library make the other encodings, so that they do not depend on our decoder.
func TestEveryFieldInEveryEncoding(t *testing.T) {
	r := newRig(t, Options{})
	idsToBase64 := strings.NewReplacer("5B8EFFF798038103D269B633813FC60C", "W47/95gDgQPSabYzgT/GDA==",
		"eee19b7ec3c1b174", "7uGbfsPBsXQ=", "0102030405060708", "AQIDBAUGBwg=")
	for _, c := range []struct {
		path, text, want string
		message          proto.Message
	}{
		{"/v1/traces", wholeTraces, wantSpan, &tracepb.TracesData{}},
		{"/v1/logs", wholeLogs, wantLog, &logspb.LogsData{}},
	} {
		r.ok(protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(idsToBase64.Replace(c.text)), c.message))
		wire, err := proto.Marshal(c.message)
		r.ok(err)
		ordinaryJSON, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(c.message)
		r.ok(err)
		send := func(e encoding, body, wantAnswer string, headers ...string) {
			before := len(r.records())
			got := r.post(c.path, e, body, headers...)
			if got.status != http.StatusOK || got.body != wantAnswer || got.header.Get("Content-Type") != string(e) || len(r.records()) != before+1 {
				t.Errorf("%s as %s: %v", c.path, e, got)
			}
			r.wantLast(c.want)
		}
		send(asJSON, c.text, "{}")
		send(asJSON, gzipped(c.text), "{}", "Content-Encoding", "gzip", "Content-Type", "Application/JSON; charset=utf-8")
		send(asJSON, textfile.Mark+strings.ReplaceAll(c.text, "\n", "\r\n")+"\r\n", "{}")
		send(asJSON, string(ordinaryJSON), "{}")
		send(asProtobuf, string(wire)+nest("unknown", 99), "")
		send(asProtobuf, gzipped(string(wire)), "", "Content-Encoding", "gzip")
	}
}

func TestToolCall(t *testing.T) {
	r := newRig(t, Options{})
	call := span("execute_tool weather", "gen_ai.operation.name", "execute_tool", "gen_ai.tool.name", "forecast", "gen_ai.tool.call.id", "c1",
		"gen_ai.conversation.id", "conv", argumentsName, ` {"city": "Oslo"}`, resultName, "[rain")
	before := time.Now().Truncate(time.Millisecond)
	r.want(r.post("/v1/traces", asJSON, spans(`{"startTimeUnixNano":"1000000000",`+call[1:])), 200, "")
	r.wantLast(`"action":{"id":"c1","ts":"1970-01-01T00:00:01.000Z","source":"otlp","sessionId":"conv","type":"mcp_tool_call",`+
		`"payload":{"tool":"forecast","arguments":{"city":"Oslo"},"result":"[rain"},"context":{"name":"execute_tool weather",`,
		`"decision":{"action":"allow","reason":"completed","findings":[]}`)
	var record struct{ TS time.Time }
	r.ok(json.Unmarshal([]byte(r.records()[0]), &record))
	if record.TS.Before(before) {
		t.Errorf("the record's ts is %v, which is not when it was recorded", record.TS)
	}

	mcp := span("tools/call add", "mcp.method.name", "tools/call", "mcp.session.id", "m1", "error.type", "tool_error")
	r.want(r.post("/v1/traces", asJSON, spans(`{"spanId":"0102030405060708",`+mcp[1:])), 200, "")
	r.wantLast(`"id":"0102030405060708"`, `"sessionId":"m1"`, `"payload":{"tool":"add","error":"tool_error"}`, `"reason":"failed"`)

	r.want(r.post("/v1/traces", asJSON, spans(span("tools/list", "mcp.method.name", "tools/list"))), 200, "")
	r.wantLast(`"event":"otlp.span"`)
}

func TestCommands(t *testing.T) {
	r := newRig(t, Options{})
	for _, c := range []struct{ tool, arguments, want string }{
		{"Bash", `{"command":"ls","timeout":5}`, `"shell","payload":{"command":"ls","tool":"Bash","arguments":{"timeout":5}}`},
		{"run_shell_command", `{"command":"git status"}`, `"git","payload":{"command":"git status","tool":"run_shell_command"}`},
		{"exec_command", `{"cmd":"npm ci"}`, `"package_install","payload":{"command":"npm ci","tool":"exec_command"}`},
		{"runInTerminal", `ls -l`, `"shell","payload":{"command":"ls -l","tool":"runInTerminal"}`},
		{"terminal", `{"commands":["git pull","make"]}`, `"shell","payload":{"command":"git pull\nmake","tool":"terminal"}`},
		{"shell", `{"command":["bash","-lc","git log"]}`, `"git","payload":{"command":"git log","shell":"bash -lc","tool":"shell"}`},
		{"shell", `{"command":["./bash","-c","git log"]}`, `"shell","payload":{"command":"./bash -c 'git log'","tool":"shell"}`},
		{"shell", `{"command":["ssh","a","PASSWORD='hunter2' b"]}`, `"shell","payload":{"command":"ssh a 'PASSWORD=`},
		{"shell", `{"command":[1]}`, `"mcp_tool_call","payload":{"tool":"shell","arguments":{"command":[1]}}`},
		{"shell", `{"command":"git log","cmd":"rm x"}`, `"shell","payload":{"tool":"shell","arguments":{"command":"git log","cmd":"rm x"}}`},
		{"shell", `{"command":"git log","command":"rm x"}`, `"shell","payload":{"tool":"shell","arguments":{"command":"git log","command":"rm x"}}`},
		{"exec", `{"command":"rm","args":["-rf","/x y",1],"cwd":"/"}`, `"shell","payload":{"command":"rm -rf '/x y' 1","tool":"exec","arguments":{"cwd":"/"}}`},
		{"exec", `{"command":"npm","args":["install","x"]}`, `"package_install","payload":{"command":"npm install x","tool":"exec"}`},
		{"exec", `{"cmd":"git","arguments":"log; rm x"}`, `"shell","payload":{"command":"git log; rm x","tool":"exec"}`},
		{"exec", `{"command":"bash","argv":["-c","git log"]}`, `"git","payload":{"command":"git log","shell":"bash -c","tool":"exec"}`},
		{"exec", `{"command":"mysql","args":["-phunter2"]}`, `"shell","payload":{"command":"mysql -p`},
		{"exec", `{"command":"mysql","args":["-phunter2","-e","select 'a'"]}`, `"shell","payload":{"command":"mysql -p`},
		{"exec", `{"command":"git","args":{"a":1}}`, `"shell","payload":{"tool":"exec","arguments":{"command":"git","args":{"a":1}}}`},
		{"shell", ``, `"mcp_tool_call"`},
		{"publish_editor", `{"command":"view"}`, `"mcp_tool_call","payload":{"tool":"publish_editor","arguments":{"command":"view"}}`},
	} {
		r.want(r.post("/v1/traces", asJSON, spans(span("execute_tool "+c.tool, argumentsName, c.arguments))), 200, "")
		r.wantLast(`"type":` + c.want)
	}
}

func TestSecrets(t *testing.T) {
	r := newRig(t, Options{})
	r.want(r.post("/v1/traces", asJSON, spans(span("chat",
		"db.password", "hunter2-a", "db.password", "hunter2-b",
		"client_secret", `{"k":"hunter2-c"}`,
		"gen_ai.input.messages", `[{"parts":[{"arguments":{"api\u005fkey":"hunter2-d"}}]}]`,
		"other", `{"password":"hunter2-e"}`,
		"url.full", "https://ann:hunter2-f@example.com/",
	))), 200, "")
	r.wantLast(`"db.password":["***REDACTED***","***REDACTED***"]`, `"client_secret":"***REDACTED***"`, `[{"parts":[{"arguments":{`)
}

// TestPointers uses values that are too short to be found again by their text.
func TestPointers(t *testing.T) {
	r := newRig(t, Options{Redact: []string{"/arguments/pin", "/attributes/user", "/arguments/cmd", "/command", "/attributes/" + resultName}})
	for _, s := range []string{
		span("execute_tool bash", argumentsName, `{"pin":"Z!","cmd":"Z!","keep":1}`, "user", "Z!", resultName, "Z!"),
		span("execute_tool bash", argumentsName, `{"cmd":["echo","'Z!'"],"keep":1}`),
		span("execute_tool bash", argumentsName, `{"command":"Z!","script":"Z!","keep":1}`),
		`{"status":{"code":2,"message":"Z!"},` + span("execute_tool x", argumentsName, `{"keep":1}`)[1:],
		span("other", argumentsName, `{"pin":"Z!","cmd":"Z!","keep":1}`, "user", "Z!", resultName, "Z!"),
	} {
		r.want(r.post("/v1/traces", asJSON, spans(s)), 200, "")
		r.wantLast(`"keep":1`, "***REDACTED***")
	}
	if chain := strings.Join(r.records(), ""); strings.Contains(chain, "Z!") {
		t.Errorf("a value is left:\n%s", chain)
	}
}

// TestOddValuesAreRecorded has values that a tool or a model controls, none of which may keep a batch off the record.
func TestOddValuesAreRecorded(t *testing.T) {
	r := newRig(t, Options{})
	r.want(r.post("/v1/traces", asProtobuf, nest("a\xffb", 1, 2, 2, 5)), 200, "")
	r.wantLast(`"name":"a?b"`)
	r.want(r.post("/v1/traces", asJSON, spans("{\"name\":\"a\xff\\ud83d\"}")), 200, "")
	r.wantLast("\"name\":\"a?\ufffd\"")
	deep := strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)
	r.want(r.post("/v1/traces", asJSON, spans(span("execute_tool x", argumentsName, deep))), 200, "")
	r.wantLast(`"arguments":"` + deep + `"`)

	long := strings.Repeat("x ", maxNameSize)
	r.want(r.post("/v1/traces", asJSON, spans(span("execute_tool "+long, "session.id", long))), 200, "")
	r.wantLast(`"sessionId":""`, `"tool":""`, `"name":"execute_tool `+long, `"session.id":"`+long)

	// Each level has a repeated key, and so is as deep in the record as it can be.
	const levels = maxDepth/3 - 3
	value := strings.Repeat(`{"kvlistValue":{"values":[{},{"value":`, levels) + "{}" + strings.Repeat("}]}}", levels)
	r.want(r.post("/v1/traces", asJSON, spans(`{"attributes":[{"value":`+value+`}]}`)), 200, "{}")
	r.wantLast(strings.Repeat(`{"":[null,`, levels))
}

func TestAPointerFollowsArgumentsIntoTheCommand(t *testing.T) {
	r := newRig(t, Options{Redact: []string{"/arguments/args/0"}})
	r.want(r.post("/v1/traces", asJSON, spans(span("execute_tool exec", argumentsName, `{"command":"a","args":["Z!","'"]}`))), 200, "")
	if chain := strings.Join(r.records(), ""); strings.Contains(chain, "Z!") || !strings.Contains(chain, "REDACTED") {
		t.Errorf("the chain is %s", chain)
	}
}
