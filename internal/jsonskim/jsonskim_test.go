package jsonskim

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

func TestSizes(t *testing.T) {
	for _, c := range []struct {
		input             string
		asString, asValue int
	}{
		{``, 0, 0},
		{`"`, 0, 0},
		{`"",`, 2, 2},
		{`"a\"b"c"`, 6, 6},
		{`"a\\"b"`, 5, 5},
		{`"a\\\"`, 0, 0},
		{`12`, 0, 0},
		{`12,"a"`, 0, 2},
		{`true}`, 0, 4},
		{`{"a":["}",{}]} 1`, 0, 14},
		{`{"a":["}",{}]`, 0, 0},
		{`["a]`, 0, 0},
	} {
		if got := StringSize([]byte(c.input)); got != c.asString {
			t.Errorf("StringSize(%s) = %d, want %d", c.input, got, c.asString)
		}
		if got := ValueSize([]byte(c.input)); got != c.asValue {
			t.Errorf("ValueSize(%s) = %d, want %d", c.input, got, c.asValue)
		}
	}
}

func TestField(t *testing.T) {
	for _, c := range []struct{ object, raw, text string }{
		{`{"a":"x"}`, `"x"`, "x"},
		{` { "b" : {"a":1} , "\u0061" : "x\n" } `, `"x\n"`, "x\n"},
		{`{"a":1,"a":2}`, `1`, ""},
		{`{"a":"\q"}`, `"\q"`, ""},
		{`{"a":[1],"b":"cut`, `[1]`, ""},
		{`{"b" 1,"a":1}`, ``, ""},
		{`{:1,"a":1}`, ``, ""},
		{`{"a":}`, ``, ""},
		{`["a",1]`, ``, ""},
	} {
		raw := Field([]byte(c.object), "a")
		if string(raw) != c.raw || string(Text(raw)) != c.text {
			t.Errorf("a in %s is %s with the text %q, want %s and %q", c.object, raw, Text(raw), c.raw, c.text)
		}
	}
}

func TestFieldDoesNotAllocate(t *testing.T) {
	record := []byte(`{"v":1,"detail":{"ts":[1,"\""]},"ts":"now"}`)
	if n := testing.AllocsPerRun(10, func() { Text(Field(record, "ts")) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzSkim holds Members and Elements against encoding/json, and Brackets against a walk byte by byte.
func FuzzSkim(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[ ]`, ` [ 1 , "]\\" , [ {} ] , null ] `, `{"a":1,"b\"":{"c":"}"},"\u0064" : true }`, `\"{"}`, `{"a":"\`, `]}{"[`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var brackets []int
		for offset := range Brackets(input) {
			brackets = append(brackets, offset)
		}
		if want := bracketsByteByByte(input); !slices.Equal(brackets, want) {
			t.Errorf("brackets at %v, want %v", brackets, want)
		}

		var got [][]byte
		for name, value := range Members(input) {
			got = append(got, name, value)
		}
		got = slices.AppendSeq(got, Elements(input))
		if !json.Valid(input) {
			return
		}
		if want := decodedChildren(t, input); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func bracketsByteByByte(input []byte) (offsets []int) {
	inString := false
	for i := 0; i < len(input); i++ {
		switch {
		case inString && input[i] == '\\':
			i++
		case input[i] == '"':
			inString = !inString
		case !inString && bytes.IndexByte([]byte("{}[]"), input[i]) >= 0:
			offsets = append(offsets, i)
		}
	}
	return offsets
}

// decodedChildren returns the raw elements of a valid array, or the raw names and values of a valid object in turn.
func decodedChildren(t *testing.T, input []byte) (children [][]byte) {
	d := json.NewDecoder(bytes.NewReader(input))
	opening, _ := d.Token() // only a number that is too large fails, and it has no children
	for d.More() {
		if opening == json.Delim('{') {
			start := d.InputOffset()
			if _, err := d.Token(); err != nil {
				t.Fatal(err)
			}
			children = append(children, bytes.TrimLeft(input[start:d.InputOffset()], Space+","))
		}
		var value json.RawMessage
		if err := d.Decode(&value); err != nil {
			t.Fatal(err)
		}
		children = append(children, value)
	}
	return children
}
