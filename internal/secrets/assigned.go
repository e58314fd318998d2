package secrets

import (
	"slices"
	"strings"
)

// This file finds the value that is assigned to a secret's name, and tells it from source code that only handles a secret.

// These match the value in an assignment, each as a group. What a shell would run is
// never part of a value, or an assignment could hide a command from the record.
const (
	backtick = "`"

	// A double quote may have a backslash before it, as in JSON that is itself in a string.
	// Between double quotes, a value may have spaces or dollar signs, but not both.
	doubleQuotedWords = `\\?"([^"\\$` + backtick + `\n]{4,})\\?"`
	doubleQuotedWord  = `\\?"([^"\\\s$(` + backtick + `][^"\\\s(` + backtick + `]{3,})\\?"`
	singleQuoted      = `'([^'\n]{4,})'`
	quotedValue       = doubleQuotedWords + `|` + singleQuoted + `|` + doubleQuotedWord

	// bareChar is a character that does not end a word without quotes.
	bareChar  = `[^\s"'\\;&|<>()` + backtick + `]`
	bareValue = `([^\s"'\\;&|<>()$={` + backtick + `]` + bareChar + `{3,})`
)

var (
	assignedValue = anchored(`\\?["']? {0,9}(?::=|[:=]) {0,9}(?:` + quotedValue + `)` +
		`|=` + bareValue +
		// With a space before it, a bare value needs a digit, or most source code would count.
		`| {0,9}[:=] {1,9}([\wÀ-ž+/.-]{0,40}\d[\wÀ-ž+/=.!@#%^*~-]{5,}|[\wÀ-ž+/.-]{6,40}\d` + bareChar + `*)`)
	// valueInJSON is the whole of a string, whatever it holds, or a number.
	valueInJSON = anchored(`" ?: ?(?:"((?:[^"\\\n]|\\.){4,256})"|(\d{4,40})[,}\s])`)
	// wordInYAML is a value without a digit that ends its line.
	wordInYAML = anchored(`: {1,9}([a-z][a-zA-Z_-]{5,63})\r?(?:\n|$)`)
)

// isAssignedTo reports whether = or : follows a name, perhaps after its closing quote.
func isAssignedTo(text string, name Span) bool {
	const maxGap = 12
	after := text[name.End:min(len(text), name.End+maxGap)]
	return isIn(byteAt(strings.TrimLeft(after, `\"' `), 0), ":=")
}

// findAssigned finds the value that is assigned to the name that a trigger ends.
func (s *search) findAssigned(trigger Span) int {
	if !isAssignedTo(s.text, trigger) {
		return trigger.Start
	}
	name := s.nameAround(trigger)
	nameText := s.text[name.Start:name.End]
	isShortName := isOneOf(nameText, "pass pwd")
	if !isShortName && secrecyOf(nameText) != alwaysSecret {
		return trigger.Start
	}
	value, end, found := s.valueAssignedTo(name)
	if !found {
		return trigger.Start
	}
	text := s.text[value.Start:value.End]
	isQuoted := isIn(s.text[value.Start-1], `"'`)
	switch {
	case isShortName && (!isQuoted || !fitsShortName(text)):
	case isCount(nameText, strings.TrimRight(text, ",")), isVersion(nameText, text):
	case nameText == "--secret" && namesStoredSecret(s.before(name.Start)):
	case !isQuoted && s.isCode(name, value):
	default:
		s.values = append(s.values, value)
	}
	return end
}

// fitsShortName reports whether a value under "pass" or "pwd" is a password, and not a test's result or the working directory.
func fitsShortName(value string) bool {
	return hasDigit(value) && !isNumber(value) && !strings.ContainsAny(value, `/\ `)
}

// namesStoredSecret reports whether a text ends within a command whose --secret takes the name of one.
func namesStoredSecret(before string) bool {
	command := before[strings.LastIndexAny(before, ";&|()`\n")+1:]
	return strings.Contains(command, "gcloud secrets ")
}

// valueAssignedTo returns the value after a name, and where the assignment ends.
func (s *search) valueAssignedTo(name Span) (value Span, end int, found bool) {
	value, end, found = s.match(assignedValue(), name.End)
	// A value that ends before a backslash may have ended at a quote that is part of it.
	if found && byteAt(s.text, value.End) != '\\' {
		return value, end, true
	}
	nameText := s.text[name.Start:name.End]
	switch {
	case strings.HasPrefix(s.text[name.End:], `"`):
		whole, wholeEnd, ok := s.match(valueInJSON(), name.End)
		if ok && (s.text[whole.Start-1] == '"' || NumberByName(nameText, s.text[whole.Start:whole.End])) {
			return whole, wholeEnd, true
		}
	case s.text[name.End] == ':' && s.isSettingInYAML(name):
		value, end, found = s.match(wordInYAML(), name.End)
		text := s.text[value.Start:value.End]
		// In source code, a word such as newPassword is a variable.
		isIdentifier := text != strings.ToLower(text) && (nameText != strings.ToUpper(nameText) || endsInOneOf(text, "key") || IsName(text))
		found = found && !isIdentifier && !isProse(text) && !strings.EqualFold(text, nameText) &&
			!isOneOf(text, "missing present absent optional number boolean unknown invalid expired hidden redacted masked")
	}
	return value, end, found
}

// isSettingInYAML reports whether a name starts its line, and is a password's or in capitals. A lexer's "token: comment" is neither.
func (s *search) isSettingInYAML(name Span) bool {
	text := s.text[name.Start:name.End]
	before := strings.TrimRight(s.before(name.Start), " -")
	startsLine := before == "" || strings.HasSuffix(before, "\n")
	return startsLine && (text == strings.ToUpper(text) || endsInOneOf(text, "password"))
}

// codeStarts begin the expressions with which programs commonly fetch a secret.
var codeStarts = []string{
	"self.", "this.", "os.environ", "os.getenv", "process.env", "args.", "config.", "settings.", "options.", "request.", "req.", "var.",
}

// isCode reports whether a value without quotes is an expression or a pattern, as in connect(password=password).
func (s *search) isCode(name, value Span) bool {
	text := s.text[value.Start:value.End]
	if strings.HasPrefix(text, ".*") || strings.HasPrefix(text, ".+") || strings.HasPrefix(text, "[^") {
		return true
	}
	size := 0
	for size < len(text) && (isWordByte(text[size]) && text[size] != '-' || text[size] == '.') {
		size++
	}
	expression := text[:size]
	after := s.text[value.Start+size:]
	next := byteAt(after, 0)
	isRandom := looksRandom(expression) && !strings.Contains(expression, ".")
	if size == 0 || isDigit(text[0]) || size < len(text) && !isIn(next, ",[}") || isRandom {
		return false
	}
	if isOneOf(expression, "None True False true false null nil undefined") {
		return true
	}
	if slices.ContainsFunc(codeStarts, func(start string) bool { return strings.HasPrefix(expression, start) }) {
		return true
	}
	nameText := s.text[name.Start:name.End]
	isSpaced := s.text[value.Start-1] == ' '
	if !isSpaced && (nameText[0] == '-' || nameText == strings.ToUpper(nameText)) {
		return false // a flag, or a variable of the environment
	}
	isArgument := next == ')' || next == ',' && isIn(byteAt(after, 1), " \r\n\x00")
	namesSecret := IsName(expression) || endsInOneOf(expression, "_key", ".key") || isOneOf(expression, "key pwd")
	isApplied := next == '(' || next == '[' && (isSpaced || isIn(byteAt(after, 1), `"'`) || strings.HasPrefix(after, "[0]"))
	isCompound := strings.ContainsAny(expression, "._")
	return isApplied && (isCompound || !hasDigit(expression) || isSpaced) || namesSecret && (isArgument || isSpaced && isCompound)
}

// assignedKey returns the value that is assigned to a key's name, which ends at the given place.
func (s *search) assignedKey(at int) (Span, bool) {
	const maxKeySize = 4096
	rest := s.text[at:min(len(s.text), at+maxKeySize)]
	afterSign := strings.TrimPrefix(strings.TrimLeft(rest, `\"' `)[1:], "=")
	value := strings.TrimLeft(afterSign, " ")
	start := at + len(rest) - len(value)
	if isIn(byteAt(value, 0), `"'`) {
		size := strings.IndexAny(value[1:], value[:1]+"\n")
		return Span{start + 1, start + 1 + size}, size > 0
	}
	// A second = ends the search, so that a run of assignments is not read again from each.
	size := strings.IndexAny(value, " \t\r\n\"'\\;&|<>(),=`")
	if size < 0 {
		size = len(value)
	}
	for byteAt(value, size) == '=' {
		size++
	}
	// After a space it may be source code, as in KEY = load_key.
	isCode := len(value) < len(afterSign) && !looksRandom(value[:size]) || byteAt(value, size) == '(' || byteAt(value, 0) == '='
	return Span{start, start + size}, size > 0 && !isCode
}
