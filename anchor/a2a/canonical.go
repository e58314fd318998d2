package a2a

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/gowebpki/jcs"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// RFC 8785 reads every number as a double.
const (
	// exactDigits is how many decimal digits a double always keeps.
	exactDigits = 15
	// printedDigits is the most that programs use to print a double.
	printedDigits = 17
	// maxExactInteger is where doubles begin to skip whole numbers.
	maxExactInteger = 1 << 53
)

// canonicalize returns the RFC 8785 form of JSON that has one and loses nothing by it.
func canonicalize(data []byte) ([]byte, error) {
	rest, isPlain := cutPlain(data, maxNesting)
	if isPlain && len(rest) == 0 {
		return bytes.Clone(data), nil
	}
	if !json.Valid(data) {
		// Unmarshal says what is wrong, which Valid does not.
		var value json.RawMessage
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(data, &value))
	}
	number := firstRounded(data)
	if number != nil {
		return nil, fmt.Errorf("the number %.40s would be rounded when it is signed; write it as a string", number)
	}
	return jcs.Transform(data)
}

// cutPlain returns what follows the value that data starts with, if that value is plainly in RFC 8785
// form already and nests no deeper than depth. Plain means sorted keys, no spaces, printable ASCII
// without escapes, and short whole numbers.
//
// Nearly every signed record is plain. This saves it the library's work, which costs as much as a
// signature. A value that is not plain may still be canonical: that is left to the library.
func cutPlain(data []byte, depth int) (rest []byte, ok bool) {
	if len(data) == 0 || depth == 0 {
		return nil, false
	}
	switch data[0] {
	case '"':
		return cutPlainString(data)
	case '[':
		return cutPlainArray(data, depth)
	case '{':
		return cutPlainObject(data, depth)
	}
	return cutPlainNumber(data)
}

func cutPlainString(data []byte) (rest []byte, ok bool) {
	if len(data) == 0 || data[0] != '"' {
		return nil, false
	}
	inside := data[1:]
	for i, c := range inside {
		if c == '"' {
			return inside[i+1:], true
		}
		if c == '\\' || c < ' ' || c > '~' {
			break
		}
	}
	return nil, false
}

func cutPlainNumber(data []byte) (rest []byte, ok bool) {
	rest = bytes.TrimLeft(data, "0123456789")
	digits := len(data) - len(rest)
	leadingZero := digits > 1 && data[0] == '0'
	return rest, digits >= 1 && digits <= exactDigits && !leadingZero
}

func cutPlainArray(data []byte, depth int) (rest []byte, ok bool) {
	rest, isEmpty := cutByte(data[1:], ']')
	if isEmpty {
		return rest, true
	}
	for more := true; more; {
		rest, ok = cutPlain(rest, depth-1)
		if !ok {
			return nil, false
		}
		rest, more = cutByte(rest, ',')
	}
	return cutByte(rest, ']')
}

func cutPlainObject(data []byte, depth int) (rest []byte, ok bool) {
	rest, isEmpty := cutByte(data[1:], '}')
	if isEmpty {
		return rest, true
	}
	var previousKey []byte
	for more := true; more; {
		afterKey, ok := cutPlainString(rest)
		if !ok {
			return nil, false
		}
		key := rest[1 : len(rest)-len(afterKey)-1] // without its quotes
		inOrder := previousKey == nil || bytes.Compare(previousKey, key) < 0
		fromValue, hasColon := cutByte(afterKey, ':')
		if !inOrder || !hasColon {
			return nil, false
		}
		previousKey = key

		rest, ok = cutPlain(fromValue, depth-1)
		if !ok {
			return nil, false
		}
		rest, more = cutByte(rest, ',')
	}
	return cutByte(rest, '}')
}

// cutByte is bytes.CutPrefix for one byte.
func cutByte(data []byte, c byte) (rest []byte, found bool) {
	if len(data) == 0 || data[0] != c {
		return data, false
	}
	return data[1:], true
}

// splitObject returns the members of an object in RFC 8785 form, by name.
func splitObject(object []byte) map[string][]byte {
	members := make(map[string][]byte, len(fields))
	for name, value := range jsonskim.Members(object) {
		members[string(jsonskim.Text(name))] = value
	}
	return members
}

// nestingOf returns how deep the arrays and objects of valid JSON go.
func nestingOf(value []byte) int {
	depth, deepest := 0, 0
	for _, bracket := range jsonskim.Brackets(value) {
		if bracket == '[' || bracket == '{' {
			depth++
		} else {
			depth--
		}
		deepest = max(deepest, depth)
	}
	return deepest
}

// firstRounded returns the first number in valid JSON that a double cannot stand for, without its sign, or nil.
func firstRounded(data []byte) []byte {
	for len(data) > 0 {
		size := 1
		switch {
		case data[0] == '"':
			size = jsonskim.StringSize(data)
			if size == 0 {
				return nil
			}
		case data[0] >= '0' && data[0] <= '9':
			size = len(data) - len(bytes.TrimLeft(data, "0123456789.eE+-"))
			if isRounded(data[:size]) {
				return data[:size]
			}
		}
		data = data[size:]
	}
	return nil
}

// isRounded reports whether a number, given without its sign, would lose digits as a double.
// Two amounts could then have the same hash.
func isRounded(number []byte) bool {
	if len(number) <= exactDigits {
		return false
	}
	mantissa, _, hasExponent := bytes.Cut(bytes.ToLower(number), []byte("e"))
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	wholeValue, err := strconv.ParseUint(string(whole), 10, 64)
	if err != nil || wholeValue > maxExactInteger {
		return true
	}
	significant := len(bytes.Trim(slices.Concat(whole, fraction), "0"))
	if significant > printedDigits {
		return true
	}
	// With 16 or 17 digits the number is taken for a double that a program printed, unless
	// its exponent makes it one of the large whole numbers that are refused above.
	if significant > exactDigits && hasExponent {
		value, _ := strconv.ParseFloat(string(number), 64)
		return math.Abs(value) >= maxExactInteger
	}
	return false
}
