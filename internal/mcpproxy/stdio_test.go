package mcpproxy

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

type output struct{ bytes.Buffer }

func (*output) Close() error { return nil }

// through returns what comes back from a server. That of the role "echo" sends all that reaches it.
func through(t *testing.T, opts Options, role, input string) string {
	var out output
	ended, err := RunStdio(opts, serverCommand(role), Stdio{In: strings.NewReader(input), Out: &out, Err: os.Stderr})
	must(t, err)
	if !ended.Success() {
		t.Fatal(ended)
	}
	return out.String()
}

func TestBytesPassUnchanged(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	input := " " + callLine("1", "a") + "\r\n\n\r\nnoise \xff\x00\n" + callLine("2", "b")
	if got := through(t, Options{Home: home}, "echo", input); got != input {
		t.Errorf("got %q", got)
	}
	wantStory(t, home, "call A a; irregular client true; call B b; unanswered A a; unanswered B b")
}

// The input is far more than the pipes and the queues hold, in both directions at once.
func TestOrderIsKeptWhenAllIsFull(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	var input strings.Builder
	const calls = 100
	for id := range calls {
		input.WriteString(callLine("null", fmt.Sprint(id)) + "\n")
		for range 50 {
			fmt.Fprintf(&input, `{"method":"notifications/progress","params":"%d %s"}`+"\n", id, strings.Repeat("x", 500))
		}
	}
	if through(t, Options{Home: home}, "echo", input.String()) != input.String() {
		t.Error("the output differs")
	}
	records := recordsOf(t, home)
	for i, r := range records {
		if r.Action.Payload.Text("tool") != fmt.Sprint(i) || len(records) != calls {
			t.Fatalf("record %d of %d is %s", i, len(records), r.Action.Payload)
		}
	}
}

func TestMessagesAcrossLines(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"{\"method\":\"tools/call\",\n\"params\":{\"name\":\"a\"}}\n":          "irregular client true; irregular client true; call A a",
		"{\"id\":1,\"method\":\"tools/call\",\n\"params\":{\"name\":\"a\"}}\n": "irregular client true; call A tools/call; irregular client true; call A a; unanswered A a",
		"{\"method\":\"ping\",\"params\":\r" + callLine("1", "a") + "\r}\n":    "irregular client true",
	} {
		home := newHome(t)
		if got := through(t, Options{Home: home}, "echo", input); got != input {
			t.Errorf("got %q", got)
		}
		// The echo is irregular too.
		told := strings.ReplaceAll(strings.Join(story(t, home), "; "), "; irregular server true", "")
		if told != want {
			t.Errorf("%q: got %s", input, told)
		}

		got := through(t, Options{Home: newHome(t), RequireRecord: true}, "echo", input)
		if strings.Contains(got, "tools/call") || strings.Count(got, "-32603") != strings.Count(input, "\n") {
			t.Errorf("%q was not refused: %s", input, got)
		}
	}
}

func TestRequireRecordRefusesOnlyCalls(t *testing.T) {
	t.Parallel()
	const ping = `{"id":3,"method":"ping"}` + "\n"
	input := "[" + callLine("1", "a") + "," + callLine(`"2"`, "b") + "]\n" + ping
	refusal := `{"error":{"code":-32603,"message":"anchorlog: the call was not passed on, since it could not be recorded"},"id":%s,"jsonrpc":"2.0"}`
	want := fmt.Sprintf("["+refusal+","+refusal+"]\n", "1", `"2"`) + ping
	if got := through(t, Options{Home: brokenHome(t), RequireRecord: true}, "echo", input); got != want {
		t.Errorf("got %s", got)
	}
}

func TestOversizeLines(t *testing.T) {
	skipLongMessagesIfShort(t)
	t.Parallel()
	home := newHome(t)
	next := callLine("null", "b") + "\n"
	got := through(t, Options{Home: home}, "echo", callLine("7", strings.Repeat("x ", maxMessageSize/2+100_000))+"\n"+next)
	if !strings.HasSuffix(got, `16 MiB, the limit"},"id":7,"jsonrpc":"2.0"}`+"\n"+next) || strings.Count(got, "\n") != 2 {
		t.Errorf("got %.500s", got)
	}
	wantStory(t, home, "irregular client false; call A b")

	idLast := `{"method":"tools/call","params":{"id":1,"text":"` + strings.Repeat("x ", maxMessageSize/2+100_000) + `"},"id":8}` + "\n"
	if got := through(t, Options{Home: newHome(t)}, "echo", idLast); !strings.Contains(got, `"id":8,`) {
		t.Errorf("got %.500s", got)
	}

	home = newHome(t)
	got = through(t, Options{Home: home}, "long", "")
	if strings.Count(got, "x ") != maxMessageSize/2+100_000 || !strings.HasSuffix(got, "\"}\nafter\n") {
		t.Errorf("got %d bytes", len(got))
	}
	wantStory(t, home, "irregular server true")
}
