package oatr

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

// This file finds the secrets of configuration files, connection strings and SQL. A detector
// here may look at what stands before its trigger, but only so far, which keeps its time linear.
const (
	maxNameSize  = 64
	maxLookBack  = 256
	anyQuoted    = `"([^"\\\n]{1,256})"|'([^'\n]{1,256})'`
	assignSign   = `["']?\s{0,9}[:=]\s{0,9}`
	otlpWrapper  = `(?:\{\s{0,99}["']string_?[vV]alue` + assignSign + `)?`
	valueOfAPair = `(?i:(?:parameter)?value)` + assignSign + otlpWrapper
)

var (
	elementContent = anchored(`(?:\s[^<>]{0,200})?>\s{0,99}(?:<!\[CDATA\[([^\n<]{1,256}?)\]\]>|([^\s<](?:[^\n<]{0,254}[^\s<])?))\s{0,99}</`)
	valueAfterName = anchored(`["']?[,\s]{1,99}["']?` + valueOfAPair + `(?:` + anyQuoted + `|` + bareValue + `)` +
		`|["']>(?:\s{0,99}<value>)?([^\n<]{1,256})</`)
	valueBeforeName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(valueOfAPair + `(?:` + anyQuoted + `)(?:\s*\})?[,\s]+["']?(?i:parameter)?$`)
	})
	secondArgument = anchored(`["'], ?(?:` + anyQuoted + `)`)
	netrcPassword  = anchored(`[ \t]{1,99}(?:"([^"\n]{1,256})"|([^\s"'\\]{1,256}))`)
	sqlPassword    = anchored(`(?i:identified (?:with \w{1,40} )?by(?: password)?|password(?: for [^\s=]{1,99} ?=| ?=)?)` +
		`\s{0,9}(?:\(|[NE])?(?:'((?:[^'\n]|''){1,256})'|"([^"\\\n]{1,256})")|(?i:identified by) ([\w#$]{1,99})`)
)

// before returns the text that leads up to a place, as far as a detector may look.
func (s *search) before(at int) string { return s.text[max(0, at-maxLookBack):at] }

// nameAround returns the name that a trigger is part of.
func (s *search) nameAround(trigger span) span {
	name := trigger
	for name.end-trigger.end < maxNameSize && isWordByte(byteAt(s.text, name.end)) {
		name.end++
	}
	for trigger.start-name.start < maxNameSize && (followsWord(s.text, name.start) || byteAt(s.text, name.start-1) == '.') {
		name.start--
	}
	return name
}

// findByName looks at what surrounds a name such as "password", to tell where its value stands.
func (s *search) findByName(trigger span) int {
	name := s.nameAround(trigger)
	text := s.text[name.start:name.end]
	if text[0] == '-' {
		s.hasCommand = s.hasCommand || secrecyOfFlag(text) != notSecret
		return name.end
	}
	kind := secrecyOf(text)
	if endsInOneOf(text, "authorization") {
		kind = alwaysSecret
	}
	if kind == notSecret {
		return name.end
	}
	value, found := s.valueNamed(name, kind)
	if !found {
		return name.end
	}
	secret, isSecret := secretByName(text, s.text[value.start:value.end])
	if isSecret {
		s.values = append(s.values, span{value.start + secret.start, value.start + secret.end})
	}
	return name.end
}

// valueNamed returns the value that goes with a secret's name.
func (s *search) valueNamed(name span, kind secrecy) (value span, found bool) {
	before := s.before(name.start)
	label, isLabelled := labelBefore(before)
	switch {
	case opensElement(before):
		value, _, found = s.match(elementContent(), name.end)
	case isLabelled:
		value, _, found = s.match(valueAfterName(), name.end)
		if !found {
			return valueBefore(label, name.start-len(before))
		}
	case endsInOneOf(strings.TrimRight(before, `"'`), "SetEnvironmentVariable(", "setenv(", "putenv(", "setProperty("):
		value, _, found = s.match(secondArgument(), name.end)
	case s.text[name.start:name.end] == "password" && isInNetrc(before):
		value, _, found = s.match(netrcPassword(), name.end)
	case kind != alwaysSecret && isAssignedTo(s.text, name): // the others have a detector of their own
		return s.assignedKey(name.end)
	}
	return value, found
}

// opensElement reports whether a name after this text is that of an XML element, as after "<" or "<wsse:".
func opensElement(before string) bool {
	if prefix, hasPrefix := strings.CutSuffix(before, ":"); hasPrefix {
		before = strings.TrimRightFunc(prefix, func(r rune) bool { return r < 0x80 && isWordByte(byte(r)) })
	}
	return strings.HasSuffix(before, "<")
}

// labelBefore reports whether the text ends in the like of name=" or "key":", and returns what precedes that word.
func labelBefore(before string) (string, bool) {
	before = strings.TrimRight(before, `"' `)
	if !endsInOneOf(before, ":", "=") {
		return "", false
	}
	before = strings.TrimRight(before[:len(before)-1], `"' `)
	for _, label := range []string{"name", "key"} {
		if hasSuffixFold(before, label) {
			return before[:len(before)-len(label)], true
		}
	}
	return "", false
}

// valueBefore returns the value that ends the text, as in a pair whose name comes second. The text starts at offset.
func valueBefore(text string, offset int) (span, bool) {
	if !strings.Contains(text, "alue") {
		return span{}, false
	}
	match := valueBeforeName().FindStringSubmatchIndex(text)
	if match == nil {
		return span{}, false
	}
	start, end := firstGroup(match)
	return span{offset + start, offset + end}, true
}

// assignedKey returns the value that is assigned to a key's name, which ends at the given place.
func (s *search) assignedKey(at int) (span, bool) {
	const maxKeySize = 4096
	rest := s.text[at:min(len(s.text), at+maxKeySize)]
	afterSign := strings.TrimPrefix(strings.TrimLeft(rest, `\"' `)[1:], "=")
	value := strings.TrimLeft(afterSign, " ")
	start := at + len(rest) - len(value)
	if isIn(byteAt(value, 0), `"'`) {
		size := strings.IndexAny(value[1:], value[:1]+"\n")
		return span{start + 1, start + 1 + size}, size > 0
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
	return span{start, start + size}, size > 0 && !isCode
}

// isInNetrc reports whether the text ends as an entry of a .netrc does before its password.
func isInNetrc(before string) bool {
	if !strings.Contains(before, "machine") && !strings.Contains(before, "default") {
		return false
	}
	words := strings.Fields(before)
	fromEnd := func(n int) string {
		if n > len(words) {
			return ""
		}
		word := words[len(words)-n]
		return word[strings.LastIndexAny(word, `"'`)+1:]
	}
	if fromEnd(2) == "login" {
		return fromEnd(4) == "machine" || fromEnd(3) == "default"
	}
	return fromEnd(2) == "machine" && strings.Contains(strings.Trim(fromEnd(1), "."), ".")
}

// findInSQL finds the password after IDENTIFIED BY or PASSWORD, in a statement that can set one.
func (s *search) findInSQL(trigger span) int {
	if followsWord(s.text, trigger.start) || !isIn(byteAt(s.text, trigger.end), " (='\n") {
		return trigger.end
	}
	statement := s.before(trigger.start)
	statement = strings.ToLower(statement[strings.LastIndexByte(statement, ';')+1:])
	has := func(words string) bool { return strings.Contains(statement, words) }
	isAboutAccount := (has("create ") || has("alter ")) && (has(" user ") || has(" role ") || has(" login ") || has(" link "))
	if !isAboutAccount && !has("grant ") && !has("set password ") && !strings.HasSuffix(statement, "set ") {
		return trigger.end
	}
	value, end, found := s.match(sqlPassword(), trigger.start)
	isBare := !isIn(byteAt(s.text, value.start-1), `"'`)
	isKeyword := isBare && isOneOf(strings.ToLower(s.text[value.start:value.end]), "random values password")
	if found && !isKeyword {
		s.values = append(s.values, value)
	}
	return end
}

// findInDSN finds the password in user:password@tcp(host)/database.
func (s *search) findInDSN(trigger span) int {
	login := s.before(trigger.start)
	login = login[strings.LastIndexAny(login, " \t\n\"'`")+1:]
	if _, afterScheme, found := strings.Cut(login, "://"); found {
		login = afterScheme
	}
	_, password, found := strings.Cut(login, ":")
	if found {
		s.values = append(s.values, span{trigger.start - len(password), trigger.start})
	}
	return trigger.end
}

// findInPgpass finds the password in host:port:database:user:password. The trigger is the colon before the port.
func (s *search) findInPgpass(trigger span) int {
	const delimiters = " \t\r\n\"'"
	host := s.before(trigger.start)
	host = host[strings.LastIndexAny(host, delimiters)+1:]
	// Without these tests, a line of grep -n could count.
	isFile := strings.IndexByte(host, '/') > 0 || isOneOf(path.Ext(host), ".go .py .js .ts .c .h .rs .rb .java .log .txt .md .json")
	if host == "" || isFile || strings.Contains(host, ":") {
		return trigger.start
	}
	rest := s.text[trigger.start+1 : min(len(s.text), trigger.start+maxLookBack)]
	if end := strings.IndexAny(rest, delimiters); end >= 0 {
		rest = rest[:end]
	}
	fields := strings.SplitN(rest, ":", 4)
	if len(fields) < 4 || fields[0] != "*" && strings.Trim(fields[0], "0123456789") != "" || fields[1] == "" || fields[2] == "" {
		return trigger.start
	}
	end := trigger.start + 1 + len(rest)
	password := strings.TrimSuffix(fields[3], `\n`)
	if strings.Count(password, ":") == strings.Count(password, `\:`) && password != "*" {
		start := end - len(fields[3])
		s.values = append(s.values, span{start, start + len(password)})
	}
	return end
}
