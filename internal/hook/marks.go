package hook

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// marks follows each pointer into the payload to every place where the record can hold the same value.
func (t *translation) marks(pointers []string) oatr.Marks {
	marks := oatr.Marks{Salt: true}
	for _, given := range pointers {
		for _, pointer := range t.afterMoves(given) {
			marks.Payload = append(marks.Payload, pointer)
			marks.Record = append(marks.Record, t.otherPlaces(pointer)...)
		}
	}
	return marks
}

// afterMoves returns the pointers to what has become of a value in the payload.
func (t *translation) afterMoves(pointer string) (pointers []string) {
	for from, to := range t.moved {
		if pointsInto(pointer, from) {
			return []string{to}
		}
	}
	for _, part := range []string{"arguments", "result"} {
		// No pointer reaches into broken JSON that has stayed a string, so all of that is hidden.
		if pointsInto(pointer, "/"+part) && looksLikeJSON(t.payload.Text(part)) {
			return []string{"/" + part}
		}
	}
	namesFiles := pointer == "/path" || pointer == "/paths"
	if !namesFiles || t.patchedFiles == 0 {
		return []string{pointer}
	}
	// Marked one by one, the names are also removed from the patch and the result.
	for i := range t.patchedFiles {
		pointers = append(pointers, "/paths/"+strconv.Itoa(i))
	}
	return pointers
}

// otherPlaces returns pointers, from the record's root, to where else the value at a pointer into the payload may stand.
func (t *translation) otherPlaces(pointer string) (places []string) {
	// leftovers points to the members of the input that did not move to the payload.
	leftovers := "/action/context/"
	if t.payload == nil {
		leftovers = "/detail/"
	}
	also := func(members names, rest string) {
		for _, name := range members {
			places = append(places, leftovers+name+rest)
		}
	}

	wholePayload := pointer == ""
	if wholePayload || pointsInto(pointer, "/result") {
		also(t.result, strings.TrimPrefix(pointer, "/result"))
		// A tool that fails gives all its output as the text of its error.
		also(t.failure, "")
		places = append(places, "/action/payload/error")
	}
	if pointsInto(pointer, "/error") {
		also(t.failure, strings.TrimPrefix(pointer, "/error"))
		if t.payload["error"] != nil {
			// A result beside an error says the same in other words.
			places = append(places, "/action/payload/result")
		}
	}
	namesTool := wholePayload || pointer == "/tool" || pointer == "/server"
	if namesTool && t.payload["tool"] != nil {
		also(t.tool, "")
		also(t.toolEchoes, "")
	}
	if pointer == "/prompt" {
		also(t.promptEchoes, "")
	}
	if t.payload != nil {
		return places
	}

	// An event that is not known to be about a tool call may still hold a tool's arguments.
	also(t.arguments, pointer)
	if pointsInto(pointer, "/arguments") {
		also(t.arguments, strings.TrimPrefix(pointer, "/arguments"))
	}
	for _, name := range map[string]names{"/path": t.path, "/command": t.command, "/patch": t.patch}[pointer] {
		also(t.arguments, "/"+name)
		also(names{name}, "")
	}
	return places
}

// absentParts points to the parts of a payload that this kind of input does not have. It is for an input that is still whole.
func (t *translation) absentParts() (absent []string) {
	for part, members := range map[string]names{"/result": t.result, "/error": t.failure, "/prompt": {"prompt"}} {
		if t.input[members.in(t.input)] == nil {
			absent = append(absent, part)
		}
	}
	return absent
}

// MayMiss reports whether it is normal for a pointer to name nothing in this record. One set
// of pointers serves every input, and most inputs have no result, error or prompt to hide.
func (r *Record) MayMiss(pointer string) bool {
	return slices.ContainsFunc(r.absent, func(part string) bool { return pointsInto(pointer, part) })
}

// pointsInto reports whether a pointer names parent, or something inside it.
func pointsInto(pointer, parent string) bool {
	return pointer == parent || strings.HasPrefix(pointer, parent+"/")
}
