package main

import (
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// pointsInto reports whether a pointer names parent, or something inside it.
func pointsInto(pointer, parent string) bool {
	return pointer == parent || strings.HasPrefix(pointer, parent+"/")
}

// claudeMarks follows each pointer of --redact to every place where a record from claudeRecord can hold the same value.
func claudeMarks(record any, pointers []string) (marks oatr.Marks) {
	r, isAction := record.(actionRecord)
	// The members of the hook's input that have no place in the payload stand here.
	hook := "/detail"
	if isAction {
		hook = "/action/context"
	}
	also := func(places ...string) { marks.Record = append(marks.Record, places...) }
	for _, pointer := range pointers {
		isRenamed := pointer == "/file_path" || pointer == "/notebook_path"
		if isRenamed && r.Action.Payload[pointer[1:]] == nil && r.Action.Payload["path"] != nil {
			pointer = "/path"
		}
		marks.Payload = append(marks.Payload, pointer)

		wholePayload := pointer == ""
		if wholePayload || pointsInto(pointer, "/result") {
			also(hook + "/tool_response" + strings.TrimPrefix(pointer, "/result"))
			// A tool that fails gives all its output as the text of its error.
			also("/action/payload/error", hook+"/error")
		}
		if pointsInto(pointer, "/error") {
			also(hook + pointer)
		}
		if r.Action.Payload["tool"] != nil && (wholePayload || pointer == "/tool" || pointer == "/server") {
			also(hook + "/tool_name")
		}
		if isAction {
			continue
		}
		// An event that is not known to be about a tool call may still hold a tool's input.
		also(hook + "/tool_input" + pointer)
		if pointsInto(pointer, "/arguments") {
			also(hook + "/tool_input" + strings.TrimPrefix(pointer, "/arguments"))
		}
		if pointer == "/path" {
			also(hook+"/tool_input/file_path", hook+"/tool_input/notebook_path")
		}
	}
	return marks
}
