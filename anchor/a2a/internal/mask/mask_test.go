package mask

import (
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	for _, c := range []struct{ source, pointers, want, found string }{
		{`{"a/b":{"~":[1,2]},"n":9007199254740993}`, "/a~1b/~0/1", `{"a/b":{"~":[1,"[redacted]"]},"n":9007199254740993}`, "/a~1b/~0/1"},
		{`{"pin":1,"pin":2}`, "/pin", `{"pin":"[redacted]"}`, "/pin"},
		{`{"card":{"pin":1}}`, "/card /card/pin", `{"card":"[redacted]"}`, "/card /card/pin"},
		{`["<"]`, "/1 /-1 /0/x /x", `["<"]`, ""},
		{`data: {}`, "/a", "", ""},
		{`{"a":1}`, "a", "", ""},
	} {
		masked, found, err := Values([]byte(c.source), strings.Fields(c.pointers))
		if string(masked) != c.want || strings.Join(found, " ") != c.found || (err != nil) != (c.want == "") {
			t.Errorf("%s in %s: got %s, %q, %v", c.pointers, c.source, masked, found, err)
		}
	}
}
