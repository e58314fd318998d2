package otlp

import (
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// movedValues pairs the places that a value has in a tool's payload and in any other span or log record.
var movedValues = []struct{ inPayload, inDetail string }{
	{"/arguments", "/attributes/" + argumentsName},
	{"/result", "/attributes/" + resultName},
}

// marks follows each of the operator's pointers to the place where this record has the value. So a pointer
// such as /attributes/user.email or /arguments/pin holds for tool calls and events alike.
func (r record) marks(pointers []string) oatr.Marks {
	marks := oatr.Marks{Salt: true}
	for _, pointer := range pointers {
		if r.Action == nil {
			marks.Payload = append(marks.Payload, intoDetail(pointer))
			continue
		}
		inPayload := intoPayload(pointer)
		from := r.Action.Payload.commandFrom
		_, isInCommand := within(inPayload, from)
		switch {
		case from != "" && (isInCommand || inPayload == "/command"):
			inPayload = "/command"
			marks.Record = append(marks.Record, "/action/payload"+from)
		case inPayload == "/arguments":
			marks.Record = append(marks.Record, "/action/payload/command")
		}
		marks.Payload = append(marks.Payload, inPayload)
		if pointer != "" {
			marks.Record = append(marks.Record, "/action/context"+pointer)
		}
		if pointer == "/attributes" {
			marks.Record = append(marks.Record, "/action/payload/arguments", "/action/payload/command", "/action/payload/result")
		}
		// A tool that fails gives its output as the text of its error.
		_, isInResult := within(inPayload, "/result")
		if isInResult || pointer == "/statusMessage" {
			marks.Record = append(marks.Record, "/action/payload/error")
		}
	}
	return marks
}

func intoDetail(pointer string) string {
	for _, moved := range movedValues {
		if rest, ok := within(pointer, moved.inPayload); ok {
			return moved.inDetail + rest
		}
	}
	return pointer
}

func intoPayload(pointer string) string {
	for _, moved := range movedValues {
		if rest, ok := within(pointer, moved.inDetail); ok {
			return moved.inPayload + rest
		}
	}
	return pointer
}

// within reports whether a pointer leads to parent or into it, and returns the rest of the way.
func within(pointer, parent string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(pointer, parent)
	return rest, ok && (rest == "" || rest[0] == '/')
}
