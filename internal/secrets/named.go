package secrets

import (
	"regexp"
	"strings"
	"sync"
)

// This file finds the value that goes with a secret's name, as in a configuration file. A detector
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
	valueAfterName = anchored(`["']?[,\s]{1,99}(?:["']?[Tt]ype` + assignSign + `["']?\w{1,40}["']?[,\s]{1,99})?` +
		`["']?` + valueOfAPair + `(?:` + anyQuoted + `|` + bareValue + `)` +
		`|["']>(?:\s{0,99}<value>)?([^\n<]{1,256})</`)
	valueBeforeName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(valueOfAPair + `(?:` + anyQuoted + `)(?:\s*\})?[,\s]+["']?(?i:parameter)?$`)
	})
	nextElement    = anchored(`</(?:name|key)>\s{0,99}<(?:value|string)>([^\n<]{1,256})</`)
	nextWord       = anchored(`[ \t]{1,99}(?:` + anyQuoted + `|` + bareValue + `)`)
	wordInProse    = anchored(` is:? ["'` + backtick + `]?([\w!@#%^*+]{6,64})(?:[\s,.;"'` + backtick + `]|$)`)
	secondArgument = anchored(`["'], ?(?:` + anyQuoted + `)`)
	secondOfPair   = anchored(`["'], ?(?:` + anyQuoted + `)[\])]`)
	nextString     = anchored(`[ \t]{1,99}(?:` + anyQuoted + `)`)
	afterArrow     = anchored(`["']? {0,40}=> {0,9}["']([^\s"'\\|:]{4,256})["']`)
	sedReplacement = anchored(`=\.\*\$?[/#][\w.-]{1,64}=([\w.+=!@%^*~-]{4,256})[/#]`)
	netrcPassword  = anchored(`[ \t]{1,99}(?:"([^"\n]{1,256})"|([^\s"'\\]{1,256}))`)
)

// before returns the text that leads up to a place, as far as a detector may look.
func (s *search) before(at int) string { return s.text[max(0, at-maxLookBack):at] }

// nameAround returns the name that a trigger is part of.
func (s *search) nameAround(trigger Span) Span {
	name := trigger
	for name.End-trigger.End < maxNameSize && isWordByte(byteAt(s.text, name.End)) {
		name.End++
	}
	for trigger.Start-name.Start < maxNameSize && (followsWord(s.text, name.Start) || byteAt(s.text, name.Start-1) == '.') {
		name.Start--
	}
	return name
}

// findByName looks at what surrounds a name such as "password", to tell where its value stands.
func (s *search) findByName(trigger Span) int {
	name := s.nameAround(trigger)
	text := s.text[name.Start:name.End]
	if text[0] == '-' {
		s.hasCommand = s.hasCommand || secrecyOfFlag(text) != notSecret
		return name.End
	}
	kind := secrecyOf(text)
	if endsInOneOf(text, "authorization") {
		kind = alwaysSecret
	}
	if kind == notSecret {
		return name.End
	}
	value, found := s.valueNamed(name, kind)
	if !found {
		return name.End
	}
	secret, isSecret := ByName(text, s.text[value.Start:value.End])
	if isSecret {
		s.values = append(s.values, Span{value.Start + secret.Start, value.Start + secret.End})
	}
	return name.End
}

// valueNamed returns the value that goes with a secret's name.
func (s *search) valueNamed(name Span, kind secrecy) (value Span, found bool) {
	before := s.before(name.Start)
	after := s.text[name.End:min(len(s.text), name.End+maxNameSize)]
	label, isLabelled := labelBefore(before)
	switch {
	case opensElement(before):
		value, _, found = s.match(elementContent(), name.End)
		found = found && !isOrdinaryContent(s.text[name.Start:name.End], s.text[value.Start:value.End])
	case endsInOneOf(before, "<name>", "<key>"):
		value, _, found = s.match(nextElement(), name.End)
	case setsVariable(before):
		value, _, found = s.match(nextWord(), name.End)
	case endsInOneOf(before, "#define ") || isGradleSetting(s.text[name.Start:name.End], after):
		// In C and in Gradle, only a string is a value. One such as "access_token" is a field's name.
		value, _, found = s.match(nextString(), name.End)
		found = found && value.End-value.Start >= 4 && !IsName(s.text[value.Start:value.End])
	case isLabelled:
		value, _, found = s.match(valueAfterName(), name.End)
		if !found {
			return valueBefore(label, name.Start-len(before))
		}
		isElement := s.text[value.Start-1] == '>'
		found = !isElement || !isOrdinaryContent(s.text[name.Start:name.End], s.text[value.Start:value.End])
	case endsInOneOf(strings.TrimRight(before, `"' `), "SetEnvironmentVariable(", "setenv(", "putenv(", "setProperty(", "define("):
		value, _, found = s.match(secondArgument(), name.End)
	case opensPair(before) && isIn(byteAt(s.text, name.End), `"'`) && byteAt(s.text, name.End+1) == ',':
		value, _, found = s.match(secondOfPair(), name.End)
		found = found && IsPair(s.text[name.Start:name.End], s.text[value.Start:value.End])
	case s.text[name.Start:name.End] == "password" && isInNetrc(before):
		value, _, found = s.match(netrcPassword(), name.End)
	case strings.HasPrefix(strings.TrimLeft(after, `"' `), "=>"):
		// PHP gives a field its rules in the same way, as in 'password' => 'required|min:8'.
		value, _, found = s.match(afterArrow(), name.End)
		found = found && looksLikePassword(s.text[value.Start:value.End])
	case strings.HasPrefix(after, "=.*"):
		value, _, found = s.match(sedReplacement(), name.End)
		found = found && looksLikePassword(s.text[value.Start:value.End])
	case kind != alwaysSecret && isAssignedTo(s.text, name): // the others have a detector of their own
		value, found = s.assignedKey(name.End)
		found = found && (isIn(s.text[value.Start-1], `"'`) || !s.isCode(name, value))
	case endsInOneOf(s.text[name.Start:name.End], "password") && strings.HasPrefix(after, " is"):
		value, _, found = s.match(wordInProse(), name.End)
		found = found && looksLikePassword(s.text[value.Start:value.End])
	}
	return value, found
}

// opensPair reports whether a name after this text starts a list within a list, as after [[" or ), ('.
func opensPair(before string) bool {
	if !endsInOneOf(before, `["`, `['`, `("`, `('`) {
		return false
	}
	return endsInOneOf(strings.TrimRight(before[:len(before)-len(`["`)], " \t\r\n"), "[", "],", "),")
}

// IsPair reports whether a list of two strings is a secret's name and a value, and not two names as in ["password","email"].
func IsPair(name, value string) bool {
	if !IsName(name) && !endsInOneOf(name, "authorization", "cookie") {
		return false
	}
	areFields := name != strings.ToUpper(name) && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz_") == ""
	areVariables := strings.Contains(value, "_") && strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	return len(value) >= 4 && !areFields && !areVariables && !isOneOf(value, "Password Token TEXT") && !isLabel(value)
}

// isOrdinaryContent reports whether an XML element holds a switch, a caption, or the name of a token in a grammar.
func isOrdinaryContent(name, content string) bool {
	isGrammar := name == "token" && strings.Trim(content, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	return isGrammar || isOneOf(content, "true false Password")
}

// setsVariable reports whether a line so far is an instruction that takes a name and then a value, as in a Dockerfile.
func setsVariable(before string) bool {
	if !endsInOneOf(before, "env ", "arg ") {
		return false
	}
	instruction := strings.TrimLeft(before[strings.LastIndexByte(before, '\n')+1:len(before)-1], " \t+")
	return isOneOf(instruction, "ENV ARG SetEnv setenv")
}

// isGradleSetting reports whether a name is one of the passwords for signing an app, with a string after it.
func isGradleSetting(name, after string) bool {
	return isOneOf(name, "storePassword keyPassword") && byteAt(after, 0) == ' ' && isIn(byteAt(after, 1), `"'`)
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
func valueBefore(text string, offset int) (Span, bool) {
	if !strings.Contains(text, "alue") {
		return Span{}, false
	}
	match := valueBeforeName().FindStringSubmatchIndex(text)
	if match == nil {
		return Span{}, false
	}
	start, end := firstGroup(match)
	return Span{offset + start, offset + end}, true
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
