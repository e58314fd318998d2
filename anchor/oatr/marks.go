package oatr

import (
	"errors"
	"slices"
	"sort"
	"strings"
)

// A mark is a pointer, from the record's root, to a value that must be redacted.
type mark struct {
	pointer string
	met     bool // the value was redacted, or one around it was
}

// A markSet is sorted, so the marks inside any one value lie together. A walk
// through a record narrows them down step by step, at a cost that does not grow with their number.
type markSet struct{ marks []mark }

func newMarkSet(payload string, inPayload, inRecord []string) (*markSet, error) {
	isNoPointer := func(pointer string) bool { return pointer != "" && pointer[0] != '/' }
	if slices.ContainsFunc(inPayload, isNoPointer) {
		return nil, errors.New("a field to redact is named by an RFC 6901 pointer into the payload, such as /env/PIN")
	}
	if slices.ContainsFunc(inRecord, isNoPointer) || slices.Contains(inRecord, "") {
		return nil, errors.New("a field to redact in the whole record is named by an RFC 6901 pointer, such as /action/context/cwd")
	}
	pointers := slices.Clone(inRecord)
	for _, pointer := range inPayload {
		pointers = append(pointers, payload+pointer)
	}
	slices.Sort(pointers)
	set := new(markSet)
	for _, pointer := range slices.Compact(pointers) {
		set.marks = append(set.marks, mark{pointer: pointer})
	}
	return set, nil
}

func (s *markSet) wasMet(pointer string) bool {
	i, found := slices.BinarySearchFunc(s.marks, pointer, func(m mark, pointer string) int { return strings.Compare(m.pointer, pointer) })
	return found && s.marks[i].met
}

func (s *markSet) root() marksAt { return marksAt{inside: s.marks} }

// marksAt holds the marks that concern one value of a record.
type marksAt struct {
	here   *mark  // points to the value itself, if any does
	inside []mark // point into it
	prefix int    // the length of the value's own pointer, with which they all start
}

// child returns the marks of a member, or of an element given its index.
func (at marksAt) child(name string) marksAt {
	if len(at.inside) == 0 {
		return marksAt{}
	}
	firstFrom := func(rest string) int {
		return sort.Search(len(at.inside), func(i int) bool { return at.inside[i].pointer[at.prefix:] >= rest })
	}
	step := "/" + pointerEscaper.Replace(name)
	// "0" is the character that follows "/".
	child := marksAt{inside: at.inside[firstFrom(step+"/"):firstFrom(step+"0")], prefix: at.prefix + len(step)}
	i := firstFrom(step)
	if i < len(at.inside) && at.inside[i].pointer[at.prefix:] == step {
		child.here = &at.inside[i]
	}
	return child
}

// meet notes that the value is redacted, with all that is inside it.
func (at marksAt) meet() {
	if at.here.met {
		return
	}
	at.here.met = true
	for i := range at.inside {
		at.inside[i].met = true
	}
}
