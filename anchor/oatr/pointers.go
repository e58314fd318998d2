package oatr

import (
	"errors"
	"slices"
	"sort"
	"strings"
)

// pointerEscaper turns a member's name into one step of an RFC 6901 pointer.
var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// isWithin reports whether pointer names the value at parent, or something inside that.
func isWithin(pointer, parent string) bool {
	rest, ok := strings.CutPrefix(pointer, parent)
	return ok && (rest == "" || rest[0] == '/')
}

// A target is a value that the caller has asked to have redacted.
type target struct {
	pointer  string // from the record's root
	redacted bool   // the value was found and redacted, or one around it was
}

// A targetSet holds the targets of one record, sorted by pointer, so that those inside any one
// value lie together. A walk through the record narrows them down by binary search at each
// step, which keeps a record with thousands of pointers cheap.
type targetSet []target

// newTargetSet joins pointers into the payload, which is at payloadPath, and pointers into the whole record.
func newTargetSet(payloadPath string, inPayload, inRecord []string) (targetSet, error) {
	isNoPointer := func(pointer string) bool { return pointer != "" && pointer[0] != '/' }
	if slices.ContainsFunc(inPayload, isNoPointer) {
		return nil, errors.New("a field to redact is named by an RFC 6901 pointer into the payload, such as /env/PIN")
	}
	// The empty pointer would name the whole record, and leave nothing to write.
	if slices.ContainsFunc(inRecord, isNoPointer) || slices.Contains(inRecord, "") {
		return nil, errors.New(
			"a field to redact in the whole record is named by an RFC 6901 pointer, such as /action/context/cwd")
	}
	pointers := slices.Clone(inRecord)
	for _, pointer := range inPayload {
		pointers = append(pointers, payloadPath+pointer)
	}
	slices.Sort(pointers)
	var set targetSet
	for _, pointer := range slices.Compact(pointers) {
		set = append(set, target{pointer: pointer})
	}
	return set, nil
}

// wasRedacted reports whether the target with that pointer, from the record's root, was found.
func (s targetSet) wasRedacted(pointer string) bool {
	i, found := slices.BinarySearchFunc(s, pointer, func(t target, pointer string) int {
		return strings.Compare(t.pointer, pointer)
	})
	return found && s[i].redacted
}

// root returns the targets as seen from the record itself, where a walk starts.
func (s targetSet) root() targetsAt { return targetsAt{inside: s} }

// targetsAt is the part of a targetSet that concerns one value of the record. It shares the set's memory.
type targetsAt struct {
	here   *target  // the value itself, or nil if it is not a target
	inside []target // the targets within the value
	prefix int      // the length of the value's own pointer, with which all of theirs start
}

// child returns the targets of a member, or of an element given its number.
func (at targetsAt) child(name string) targetsAt {
	if len(at.inside) == 0 {
		return targetsAt{}
	}
	step := "/" + pointerEscaper.Replace(name)
	// Pointers into the child go on with step+"/". They sort before step+"0", since "0" is the character after "/".
	from := at.search(step + "/")
	to := at.search(step + "0")
	child := targetsAt{inside: at.inside[from:to], prefix: at.prefix + len(step)}
	i := at.search(step)
	if i < len(at.inside) && at.inside[i].pointer[at.prefix:] == step {
		child.here = &at.inside[i]
	}
	return child
}

// search returns the place of the first target inside the value whose pointer, from there, does not sort before rest.
func (at targetsAt) search(rest string) int {
	return sort.Search(len(at.inside), func(i int) bool { return at.inside[i].pointer[at.prefix:] >= rest })
}

// noteRedacted notes that the value, which is a target, is redacted with all that is inside it.
func (at targetsAt) noteRedacted() {
	if at.here.redacted {
		return // a member can be repeated any number of times, and once is enough
	}
	at.here.redacted = true
	for i := range at.inside {
		at.inside[i].redacted = true
	}
}
