package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	blanks = " \t\r\n"
	// maxBrackets bounds how deep the parser can recurse.
	maxBrackets = 50_000
)

// A document is a JSON object that a person keeps. It is edited by splicing its text, so all else stays byte
// for byte. Each edit parses the text anew, after which values that were found before it must not be used.
type document struct {
	mark string // the byte-order mark, if the file has one
	text string
	root *hujson.Value
	// newline and indent are the file's own. A file on one line has no newline, and stays on one line.
	newline, indent string
	// err is the first failure of an edit.
	err error
}

// parseDocument takes a blank file for an empty object. Its errors never quote the text, which may hold secrets.
func parseDocument(data []byte, commentsAllowed bool) (*document, error) {
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("it is UTF-16, or not text; save it as UTF-8")
	}
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("it has more than %d brackets", maxBrackets)
	}
	text, hasMark := strings.CutPrefix(string(data), textfile.Mark)
	if strings.Trim(text, blanks) == "" {
		text = "{}\n"
	}
	d := &document{text: text, newline: "\n", indent: "  "}
	if hasMark {
		d.mark = textfile.Mark
	}
	if err := d.parse(); err != nil {
		return nil, err
	}
	if !isObject(d.root) {
		return nil, errors.New("it is not a JSON object")
	}
	if err := d.checkDialect(commentsAllowed); err != nil {
		return nil, err
	}
	d.learnLayout()
	return d, nil
}

func (d *document) parse() error {
	// The parser wants a line end after a comment on the last line.
	root, err := hujson.Parse([]byte(d.text + "\n"))
	if err != nil {
		place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return fmt.Errorf("%s: this is not valid JSON", place)
	}
	d.root = &root
	return nil
}

// checkDialect refuses what the parser takes and the agent does not, since the agent would then run no hook.
func (d *document) checkDialect(commentsAllowed bool) error {
	for value := range d.root.All() {
		inside := items(value)
		if len(inside) > 0 && inside[len(inside)-1].value.AfterExtra != nil {
			return fmt.Errorf("line %d: JSON allows no comma after the last item", d.lineOf(inside[len(inside)-1].value.EndOffset))
		}
	}
	if !commentsAllowed && !d.root.IsStandard() {
		return errors.New("it has a comment, which this agent does not allow in its JSON")
	}
	return nil
}

func (d *document) learnLayout() {
	members := items(d.root)
	switch {
	case len(members) > 0 && !strings.Contains(d.textOf(d.root), "\n"):
		d.newline = ""
	case strings.Contains(d.text, "\r\n"):
		d.newline = "\r\n"
	}
	if len(members) > 0 && d.indentAt(members[0].start) != "" {
		d.indent = d.indentAt(members[0].start)
	}
}

func (d *document) bytes() []byte { return []byte(d.mark + d.text) }

func (d *document) textOf(v *hujson.Value) string { return d.text[v.StartOffset:v.EndOffset] }

func (d *document) lineOf(offset int) int { return 1 + strings.Count(d.text[:offset], "\n") }

// indentAt returns the blanks that start the line on which offset lies.
func (d *document) indentAt(offset int) string {
	line := d.text[strings.LastIndexByte(d.text[:offset], '\n')+1 : offset]
	return strings.TrimSuffix(line, strings.TrimLeft(line, " \t"))
}

// An item is a member of an object, or an element of an array.
type item struct {
	name  string
	start int
	value *hujson.Value
}

// items returns what an object or an array holds, and nothing for any other value or for nil.
func items(container *hujson.Value) []item {
	if container == nil {
		return nil
	}
	var all []item
	switch inner := container.Value.(type) {
	case *hujson.Object:
		for i, m := range inner.Members {
			name, _ := m.Name.Value.(hujson.Literal)
			all = append(all, item{name.String(), m.Name.StartOffset, &inner.Members[i].Value})
		}
	case *hujson.Array:
		for i, element := range inner.Elements {
			all = append(all, item{"", element.StartOffset, &inner.Elements[i]})
		}
	}
	return all
}

func isObject(v *hujson.Value) bool { return v != nil && v.Value.Kind() == '{' }
func isArray(v *hujson.Value) bool  { return v != nil && v.Value.Kind() == '[' }

// member follows names down through objects, and returns nil if one is missing. Of two with one name, the last counts.
func member(v *hujson.Value, names ...string) *hujson.Value {
	for _, name := range names {
		var found *hujson.Value
		for _, it := range items(v) {
			if it.name == name {
				found = it.value
			}
		}
		v = found
	}
	return v
}

// decode returns a value as encoding/json has it, with its numbers as they were written. It returns nil for nil.
func decode(v *hujson.Value) any {
	if v == nil {
		return nil
	}
	standard := v.Clone()
	standard.Minimize()
	decoder := json.NewDecoder(bytes.NewReader(standard.Pack()))
	decoder.UseNumber()
	var decoded any
	_ = decoder.Decode(&decoded) // it has been parsed once, and nil serves for what is nested too deep
	return decoded
}

// render writes a value for a line with that indent, or on one line if newline is empty.
func (d *document) render(value any, indent, newline string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if newline != "" {
		encoder.SetIndent(indent, d.indent)
	}
	d.err = errors.Join(d.err, encoder.Encode(value))
	return strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "\n", newline)
}

// setText keeps the old text if the new one does not parse, and notes that in d.err.
func (d *document) setText(text string) {
	before := d.text
	d.text = text
	if err := d.parse(); err != nil {
		d.text = before
		d.err = errors.Join(d.err, fmt.Errorf("editing it would break it: %w", err))
	}
}

// add puts a value at the end of an array or, under name, of an object.
func (d *document) add(container *hujson.Value, name string, value any) {
	inside := items(container)
	closing := container.EndOffset - 1
	outerIndent := d.indentAt(container.StartOffset)
	lastEnd, comma, indent, newline := container.StartOffset+1, "", outerIndent+d.indent, d.newline
	if len(inside) > 0 {
		last := inside[len(inside)-1]
		lastEnd, comma, indent = last.value.EndOffset, ",", d.indentAt(last.start)
		if !strings.Contains(d.textOf(container), "\n") {
			newline = ""
		}
	}

	added := d.render(value, indent, newline)
	if isObject(container) {
		added = d.render(name, "", "") + ": " + added
	}
	// A comment after the last item stays beside that.
	comments := strings.TrimRight(d.text[lastEnd:closing], blanks)
	beforeClosing := d.text[lastEnd+len(comments) : closing]
	if newline != "" {
		added = newline + indent + added
		if len(inside) == 0 && !strings.Contains(beforeClosing, "\n") {
			beforeClosing = newline + outerIndent
		}
	}
	d.setText(d.text[:lastEnd] + comma + comments + added + beforeClosing + d.text[closing:])
}

// replace puts a value in the place of another.
func (d *document) replace(old *hujson.Value, value any) {
	newline := d.newline
	if !strings.Contains(d.textOf(old), "\n") {
		newline = ""
	}
	d.replaceText(old, d.render(value, d.indentAt(old.StartOffset), newline))
}

func (d *document) replaceText(old *hujson.Value, text string) {
	d.setText(d.text[:old.StartOffset] + text + d.text[old.EndOffset:])
}

// remove takes a value out of its container, with one comma and the blanks before it. Comments around it stay.
func (d *document) remove(container, value *hujson.Value) {
	inside := items(container)
	i := slices.IndexFunc(inside, func(it item) bool { return it.value == value })
	commaAfter := func(it item) int { return it.value.EndOffset + len(it.value.AfterExtra) }
	before, after := d.text[:inside[i].start], d.text[value.EndOffset:]
	switch {
	case i < len(inside)-1:
		after = string(value.AfterExtra) + d.text[commaAfter(inside[i])+1:]
	case i > 0:
		comma := commaAfter(inside[i-1])
		before = before[:comma] + before[comma+1:]
	}

	trimmed := strings.TrimRight(before, blanks)
	lastLine := trimmed[strings.LastIndexByte(trimmed, '\n')+1:]
	wouldJoinComment := strings.Contains(lastLine, "//") && !strings.HasPrefix(strings.TrimLeft(after, " \t\r"), "\n")
	if !wouldJoinComment {
		before = trimmed
	}
	isLeftBlank := len(before) == container.StartOffset+1 && strings.Trim(d.text[value.EndOffset:container.EndOffset-1], blanks) == ""
	if isLeftBlank {
		after = strings.TrimLeft(after, blanks)
	}
	d.setText(before + after)
}

// isBlank reports whether an object or an array holds neither an item nor a comment.
func (d *document) isBlank(v *hujson.Value) bool {
	return (isObject(v) || isArray(v)) && strings.Trim(d.text[v.StartOffset+1:v.EndOffset-1], blanks) == ""
}
