package otlp

import (
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// movedValues pairs the places that a value has in a tool's payload and in any other span or log record.
var movedValues = []struct{ inPayload, inDetail string }{
	{"/arguments", "/attributes/" + argumentsName},
	{"/result", "/attributes/" + resultName},
}

// marks follows each of the operator's pointers to the places where this record has the value. So a pointer
// such as /attributes/user.email or /arguments/pin holds for tool calls and events alike.
func (r record) marks(pointers []string) oatr.Marks {
	marks := oatr.Marks{Salt: true}
	for _, pointer := range pointers {
		if r.Action == nil {
			marks.Payload = append(marks.Payload, intoDetail(pointer))
			continue
		}
		main, others := r.Action.placesOf(pointer)
		marks.Payload = append(marks.Payload, main)
		marks.Record = append(marks.Record, "/action/context"+pointer)
		for _, other := range others {
			marks.Record = append(marks.Record, "/action/payload"+other)
		}
	}
	return marks
}

// placesOf returns where in the payload a pointer's value should be, and where else it may be.
func (a *action) placesOf(pointer string) (main string, others []string) {
	main = intoPayload(pointer)
	from := a.Payload.commandFrom
	_, isInCommand := within(main, from)
	if a.Payload.argumentsFrom != "" && !isInCommand {
		_, isInCommand = within(main, a.Payload.argumentsFrom)
	}
	_, isInResult := within(main, "/result")
	switch {
	case from != "" && (isInCommand || main == "/command"):
		return "/command", []string{from}
	case main == "/command" && a.Type == "shell": // several arguments could be the command
		for _, name := range slices.Concat(commandNames, argumentNames) {
			others = append(others, "/arguments/"+name)
		}
	case main == "/arguments":
		others = []string{"/command"}
	case main == "/attributes":
		others = []string{"/arguments", "/command", "/result"}
	case isInResult || main == "/statusMessage": // a tool that fails gives its output as the text of its error
		others = []string{"/error"}
	}
	return main, others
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
