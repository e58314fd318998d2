package mcpproxy

import (
	"fmt"
	"strings"
	"testing"
)

// play shows an observer lines that start with ">" as the client's, and those with "<" as the server's.
func play(opts Options, lines ...string) {
	o := newObserver(opts, "server")
	ch := &channel{scope: "s", session: "s"}
	for _, line := range lines {
		if line[0] == '>' {
			o.fromClient(ch, readFrame([]byte(line[1:])))
		} else {
			o.fromServer(ch, readFrame([]byte(line[1:])))
		}
	}
	o.close("the test ended")
}

func TestPairing(t *testing.T) {
	call := func(id, tool string) string { return ">" + callLine(id, tool) }
	answer := func(id, result string) string { return "<" + answerLine(id, result) }
	ask := func(id, method, params string) string {
		return `>{"id":` + id + `,"method":"` + method + `","params":` + params + `}`
	}
	const task = `{"taskId":"t"}`
	const cancel = `>{"method":"notifications/cancelled","params":{"requestId":1}}`
	deep := strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000)
	for name, c := range map[string]struct {
		lines []string
		want  string
	}{
		"a string is no number":   {[]string{call("1", "a"), call(`"1"`, "b"), answer(`"\u0031"`, "2"), answer("1", "1")}, "call A a; call B b; completed B b 2; completed A a 1"},
		"a number rewritten":      {[]string{call("1.0", "a"), call("2.5", "b"), call("-0", "c"), answer("1", "1"), answer("2", "2"), answer("0", "3")}, "call A a; call B b; call C c; completed A a 1; completed B b 2; completed C c 3"},
		"large numbers":           {[]string{call("9007199254740992", "a"), call("9007199254740993", "b"), answer("9007199254740993", "2")}, "call A a; call B b; completed B b 2; unanswered A a"},
		"an id used again":        {[]string{call("1", "a"), answer("1", "1"), call("1", "b"), call("1", "c"), answer("1", "2"), answer("1", "3")}, "call A a; completed A a 1; call B b; call C c; completed B b 2; completed C c 3"},
		"a ping has the id":       {[]string{ask("1", "ping", "{}"), call("1", "a"), answer("1", "0"), answer("1", "1")}, "call A a; completed A a 0; completed A a 1"},
		"a ping overtakes":        {[]string{call("1", "a"), ask("1", "ping", "{}"), answer("1", "0"), ask("1", "ping", "{}"), answer("1", "0"), answer("1", "1")}, "call A a; completed A a 0; completed A a 0; completed A a 1"},
		"a ping overtakes a list": {[]string{ask("1", "tools/list", "{}"), ask("1", "ping", "{}"), answer("1", "0"), answer("1", "1")}, "list A tools/list 0; list A tools/list 1"},
		"Python's numbers":        {[]string{ask("1", "tools/call", `{"name":"NaN a","arguments":[Infinity,-Infinity]}`), answer("1", `{"x":NaN}`)}, "call A NaN a; completed A NaN a"},
		"cut off":                 {[]string{`>{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"x":"y`, answer("1", "1")}, "irregular client true; call A a; completed A a 1"},
		"a broken batch":          {[]string{">[" + callLine("null", "a") + `,{"params":{"arguments":{x},"name":"b"},"method":"tools/call","id":2}]`, answer("2", "2")}, "irregular client true; call A a; call B b; completed B b 2"},
		"the server asks":         {[]string{call("1", "a"), `<{"id":1,"method":"roots/list"}`, ">" + answerLine("1", "9"), answer("1", "1")}, "call A a; completed A a 1"},
		"batches":                 {[]string{">[" + callLine("1", "a") + "," + callLine("2", "b") + "]", "<[" + answerLine("2", "2") + "," + answerLine("1", "1") + "]"}, "call A a; call B b; completed B b 2; completed A a 1"},
		"failures":                {[]string{call("1", "a"), call("2", "b"), `<{"id":1,"error":{"code":1}}`, answer("2", `{"isError":true}`)}, "call A a; call B b; failed A a; failed B b"},
		"a null error":            {[]string{call("1", "a"), `<{"id":1,"result":1,"error":null}`}, "call A a; completed A a 1"},
		"lists":                   {[]string{ask("1", "tools/list", "{}"), answer("1", "1"), ask("2", "prompts/list", "{}")}, "list A tools/list 1"},
		"other methods":           {[]string{ask("1", "resources/read", `{"uri":"u"}`), ask("2", "Tools/Call", "[]"), answer("1", "1")}, "call A resources/read; call B Tools/Call; completed A resources/read 1; unanswered B Tools/Call"},
		"no id":                   {[]string{`>{"method":"tools/call","params":{"name":"a"}}`}, "call A a"},
		"input required":          {[]string{call("1", "a"), answer("1", `{"resultType":"input_required"}`), call("2", "a"), answer("2", "1")}, "call A a; interim: input required A a; call B a; completed B a 1"},
		"cancelled":               {[]string{call("1", "a"), cancel, cancel}, "call A a; cancelled A a"},
		"a late answer":           {[]string{call("1", "a"), cancel, answer("1", "1")}, "call A a; cancelled A a; completed A a 1"},
		"a cancelled id reused":   {[]string{call("1", "a"), cancel, call("1", "b"), answer("1", "1")}, "call A a; cancelled A a; call B b; completed B b 1"},
		"a stray answer":          {[]string{answer("1", "1")}, "answers no open call A  1"},
		"tasks/get": {[]string{call("1", "a"), answer("1", `{"resultType":"task","taskId":"t"}`), ask("2", "tasks/get", task), answer("2", `{"status":"working"}`),
			ask("3", "tasks/get", task), answer("3", `{"status":"completed","result":1}`)}, "call A a; interim: became a task A a; completed A a 1"},
		"tasks/result": {[]string{call("1", "a"), answer("1", `{"task":`+task+`}`), ask("2", "tasks/get", task), answer("2", `{"status":"completed"}`),
			ask("3", "tasks/result", task), answer("3", "1")}, "call A a; interim: became a task A a; completed A a 1"},
		"a task fails": {[]string{call("1", "a"), answer("1", `{"task":`+task+`}`), `<{"method":"notifications/tasks/status","params":{"taskId":"t","status":"failed"}}`,
			ask("2", "tasks/get", task), answer("2", `{"status":"failed"}`)}, "call A a; interim: became a task A a; failed A a"},
		"a task is cancelled": {[]string{call("1", "a"), answer("1", `{"task":`+task+`}`), ask("2", "tasks/cancel", task), answer("2", `{"status":"cancelled"}`)},
			"call A a; interim: became a task A a; call B tasks/cancel; completed B tasks/cancel; cancelled A a"},
		"a task never ends":  {[]string{call("1", "a"), answer("1", `{"task":`+task+`}`)}, "call A a; interim: became a task A a; unanswered A a"},
		"escapes":            {[]string{`>{"\u006dethod":"tools\/c\u0061ll","params":{"name":"a"}}`}, "call A a"},
		"two on a line":      {[]string{call("null", "a") + " " + callLine("null", "b")}, "call A a; call B b"},
		"a byte-order mark":  {[]string{">\ufeff" + callLine("null", "a")}, "call A a"},
		"not UTF-8":          {[]string{call("null", "a\xff")}, "call A a\ufffd"},
		"deep":               {[]string{`>{"method":"tools/call","params":{"name":"a","arguments":` + deep + `}}`}, "call A a"},
		"a repeated method":  {[]string{`>{"method":"tools/call","method":"ping","params":{"name":"a"}}`}, "irregular client true; call A a"},
		"another case":       {[]string{`>{"method":"ping","Method":"tools/call","paramſ":{"name":"a"}}`}, "irregular client true; call A a"},
		"a repeated name":    {[]string{`>{"method":"tools/call","params":{"name":"a","name":"b"}}`}, "irregular client true; call A b"},
		"broken JSON":        {[]string{`>{"method":"tools/call","params":{"name":"a","arguments":{NaN:1}}}`}, "irregular client true; call A a"},
		"junk after a call":  {[]string{call("null", "a") + "}"}, "irregular client true; call A a"},
		"too many":           {[]string{">[" + strings.Repeat(callLine("1", "a")+",", maxBatch) + callLine("1", "a") + "]"}, "irregular client false"},
		"the server's noise": {[]string{"<starting", "<[info] up", "<", `<{"id":1,"result":nan}`}, "irregular server true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := newHome(t)
			play(Options{Home: home}, c.lines...)
			wantStory(t, home, c.want)
		})
	}
}

func TestSecretsStayOut(t *testing.T) {
	const call = `>{"id":%d,"method":"tools/call","params":{"name":"a","arguments":{%q:"hunter2"}}%s}`
	for name, c := range map[string]struct {
		redact []string
		lines  []string
	}{
		"by its name": {nil, []string{fmt.Sprintf(call, 1, "password", ""), fmt.Sprintf(call, 2, "password", `,"ID":2`), fmt.Sprintf(call, 3, "password", ",")}},
		"an argument": {[]string{"/arguments/x"}, []string{fmt.Sprintf(call, 1, "x", ""), fmt.Sprintf(call, 2, "x", `,"ID":2`), fmt.Sprintf(call, 3, "x", ",")}},
		"a result": {[]string{"/result/x"}, []string{">" + callLine("1", "a"), "<" + answerLine("1", `{"x":"hunter2"}`),
			">" + callLine("2", "a"), `<{"id":2,"error":{"message":"hunter2"}}`}},
	} {
		home := newHome(t)
		play(Options{Home: home, Redact: c.redact}, c.lines...)
		if chain := string(chainOf(t, home)); strings.Contains(chain, "hunter2") || strings.Count(chain, "\n") < 4 {
			t.Errorf("%s:\n%s", name, chain)
		}
	}
}

func TestTheTableIsBounded(t *testing.T) {
	home := newHome(t)
	lines := []string{">" + callLine(`"first"`, "a")}
	for id := range maxOpenCalls {
		lines = append(lines, fmt.Sprintf(`>{"id":%d,"method":"ping"}`, id))
	}
	play(Options{Home: home}, append(lines, "<"+answerLine(`"first"`, "1"))...)
	wantStory(t, home, "call A a; unanswered A a; answers no open call B  1")
}

// FuzzFrame demands that nothing passes as regular without a message, and that any input can be refused.
func FuzzFrame(f *testing.F) {
	for _, seed := range []string{callLine("1", "a"), "[", "[]", "[1]", `{"id":"`, "}", ",", "1", `{"id":1,"params":{"_meta":1}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		read := readFrame(text)
		if read.flaw == "" && len(read.messages) == 0 && strings.Trim(string(text), "[] \t\r\n\ufeff") != "" {
			t.Error("neither a message nor a flaw")
		}
		if len(read.messages) == 0 && len(read.refusal("no")) == 0 {
			t.Error("no refusal")
		}
	})
}

func TestPythonsNumbersBecomeStrings(t *testing.T) {
	home := newHome(t)
	play(Options{Home: home, RequireRecord: true}, `>{"method":"tools/call","params":{"name":"a","arguments":[NaN,-Infinity,"\"NaN"]}}`)
	if got := string(recordsOf(t, home)[0].Action.Payload["arguments"]); got != `["NaN","-Infinity","\"NaN"]` {
		t.Errorf("the arguments are %s", got)
	}
}

func TestARefusedCallIsNamed(t *testing.T) {
	home := newHome(t)
	play(Options{Home: home, RequireRecord: true}, `>{"id":1,"method":"tools/call","params":{"name":"a",}}`)
	wantStory(t, home, "irregular client false; call A a; refused A a")
}
