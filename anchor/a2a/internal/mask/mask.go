// Package mask replaces chosen values in JSON with a visible mark.
package mask

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Mark stands in the place of a value.
const Mark = "[redacted]"

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// Values masks the value at each RFC 6901 pointer, and returns the result and the pointers that found one.
// Numbers keep their digits. Of a repeated member only the last is kept, so no copy of a masked one stays.
func Values(source []byte, pointers []string) (masked []byte, found []string, err error) {
	if !json.Valid(source) {
		return nil, nil, errors.New("it is not JSON, so it can only be redacted whole")
	}
	var document any
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		return nil, nil, err
	}
	// All are looked up before any is masked, since one may lead into the value of another.
	var changes []func()
	for _, pointer := range pointers {
		path, isPointer := strings.CutPrefix(pointer, "/")
		if !isPointer {
			return nil, nil, fmt.Errorf("%.200q is not a pointer to a value in it, such as /card/number", pointer)
		}
		change := find(document, strings.Split(path, "/"))
		if change != nil {
			changes = append(changes, change)
			found = append(found, pointer)
		}
	}
	for _, change := range changes {
		change()
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(document)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), found, err
}

// find returns a function that masks the value at a path, or nil if there is none.
func find(value any, path []string) (change func()) {
	step := unescape.Replace(path[0])
	var next any
	switch container := value.(type) {
	case map[string]any:
		member, exists := container[step]
		if !exists {
			return nil
		}
		next, change = member, func() { container[step] = Mark }
	case []any:
		i, err := strconv.Atoi(step)
		if err != nil || i < 0 || i >= len(container) {
			return nil
		}
		next, change = container[i], func() { container[i] = Mark }
	default:
		return nil
	}
	if len(path) == 1 {
		return change
	}
	return find(next, path[1:])
}
