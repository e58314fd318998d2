// Package mcpproxy stands between an MCP client and its server, and records the calls that pass.
//
// It passes bytes on as they came, and reads a copy. A call is on disk before the server sees it, and a result before the client does.
// It takes no part in the protocol, so it needs no negotiation and serves every revision alike.
//
// What both transports share:
//
//   - frame.go reads the JSON-RPC messages in a line, a body or an event, and notices what servers might read differently.
//   - observer.go is the way in. requests.go and answers.go decide what each message means for the record.
//   - calls.go is the table of calls that await an answer.
//   - records.go makes the records, and reports those that fail.
//
// On stdio, stdio.go runs the server, pump.go moves lines in one direction, and linger.go ends the reading of a server that has gone.
//
// On HTTP, http.go routes and forwards, http_request.go and http_response.go read bodies, and events.go reads server-sent events.
// lenient.go reads what it can of text that is not JSON in UTF-8.
package mcpproxy

// Limits, which docs/mcp.md states.
const (
	// maxMessageSize bounds a line, a body or an event.
	maxMessageSize = 16 << 20
	// maxBatch bounds the messages in one of those.
	maxBatch = 1000
	// keptHeadSize is how much is recorded of what is over a limit.
	keptHeadSize = 64 << 10
	// maxOpenCalls bounds the table of calls.
	maxOpenCalls = 10_000
	// maxKeptSize bounds each value that the table keeps of a call, to repeat it beside the result.
	maxKeptSize = 4 << 10
)

// Options say where and how to record.
type Options struct {
	// Home is the folder of the chain.
	Home string
	// Name is the server's name in records. If it is empty, they have the name that the server gives itself.
	Name string
	// Redact has RFC 6901 pointers into a payload, to values that are to be hidden.
	Redact []string
	// RequireRecord refuses a call that is not on disk, and whatever cannot be read as just one thing.
	RequireRecord bool
}
