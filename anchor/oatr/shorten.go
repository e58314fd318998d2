package oatr

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

const (
	// shortened stands where something was left out to make a record fit its line.
	shortened = "***SHORTENED***"
	// noteRoom is enough for that word with a count of bytes, as a member of its own.
	noteRoom = 64
	// A value of up to minShare bytes is never cut: it stays whole or is left out.
	minShare = 256
	// Each level reads all that is inside it again, so values below maxShortenDepth are cut as text.
	maxShortenDepth = 8
)

// shortenMembers cuts a list of members, each after a comma, to at most room bytes.
func shortenMembers(members []byte, room int) []byte {
	object := slices.Concat([]byte("{"), members[len(","):], []byte("}"))
	object = shorten(nil, object, room, 0)
	object[0] = ','
	return object[:len(object)-len("}")]
}

// shorten appends a compact JSON value to out in at most room bytes, which is minShare or more.
// The longest parts are cut first, so that a long result never pushes out its command.
func shorten(out, value []byte, room, depth int) []byte {
	switch {
	case len(value) <= room:
		return append(out, value...)
	case value[0] == '"':
		return cutString(out, value, room)
	case (value[0] == '{' || value[0] == '[') && depth < maxShortenDepth:
		return shortenContainer(out, value, room, depth)
	}
	return cutString(out, quote(string(value)), room)
}

// shortenContainer cuts each child of an object or an array to a fair share of room. A child
// that still does not fit is left out, and a note at the end counts the bytes of all such.
func shortenContainer(out, value []byte, room, depth int) []byte {
	isObject := value[0] == '{'
	room -= len("{}") + noteRoom
	share := fairShare(value, room)
	out = append(out, value[0])
	limit := len(out) + room
	leftOut := 0
	for name, child := range children(value) {
		start := len(out)
		if isObject {
			out = append(out, name...)
			out = append(out, ':')
		}
		out = shorten(out, child, share, depth+1)
		out = append(out, ',')
		if len(out) > limit {
			out = out[:start]
			leftOut += len(name) + len(child)
		}
	}
	switch {
	case leftOut == 0:
		out = out[:len(out)-len(",")]
	case isObject:
		out = fmt.Appendf(out, `"%s":"%d bytes"`, shortened, leftOut)
	default:
		out = fmt.Appendf(out, `"%s %d bytes"`, shortened, leftOut)
	}
	return append(out, value[len(value)-1])
}

// fairShare returns the greatest size to which a container's children can be cut
// so that all fit in room, or minShare if there is none.
func fairShare(container []byte, room int) int {
	// Names and short children stay whole. The long children share the room that remains.
	var longSizes []int
	for name, child := range children(container) {
		room -= len(name) + len(":,")
		if len(child) > minShare {
			longSizes = append(longSizes, len(child))
		} else {
			room -= len(child)
		}
	}
	tooLarge := sort.Search(max(room, 0), func(share int) bool {
		total := 0
		for _, size := range longSizes {
			total += min(size, share)
		}
		return total > room
	})
	return max(tooLarge-1, minShare)
}

// cutString keeps the start of a raw string that is longer than room, up to a whole character.
func cutString(out, raw []byte, room int) []byte {
	end := len(`"`)
	for end < room-noteRoom {
		end += characterSize(raw[end:])
	}
	out = append(out, raw[:end]...)
	leftOut := len(raw) - len(`"`) - end
	return fmt.Appendf(out, `%s %d bytes"`, shortened, leftOut)
}

// characterSize returns the size of the character or the escape that a string's raw content starts with.
func characterSize(raw []byte) int {
	const escape = len(`\u0000`)
	if raw[0] != '\\' {
		_, size := utf8.DecodeRune(raw)
		return size
	}
	if raw[1] != 'u' {
		return len(`\n`)
	}
	// The two halves of a surrogate pair stay together. The first is from D800 to DBFF.
	const lowerCase = 0x20 // the bit that makes a letter lower case, and that a digit has already
	first, second := raw[2]|lowerCase, raw[3]|lowerCase
	isFirstHalf := first == 'd' && '8' <= second && second <= 'b'
	if isFirstHalf && raw[escape] == '\\' && raw[escape+1] == 'u' {
		return 2 * escape
	}
	return escape
}

// children yields the raw names and values of an object, or the elements of an array with no names.
func children(container []byte) iter.Seq2[[]byte, []byte] {
	if container[0] == '{' {
		return jsonskim.Members(container)
	}
	return func(yield func(name, value []byte) bool) {
		for value := range jsonskim.Elements(container) {
			if !yield(nil, value) {
				return
			}
		}
	}
}
