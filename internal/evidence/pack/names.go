package pack

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Unzip tools and file systems change names. This file knows which names could end up as the chain's.

var (
	// chainsName matches the chain's name anywhere, in either case. It is spelled out, as (?i) would fold more than ASCII.
	chainsName = compileOnUse(`[aA][uU][dD][iI][tT]\.[jJ][sS][oO][nN][lL]`)
	// chainsAlias matches the chain's name, and its short names on Windows.
	chainsAlias = compileOnUse(`^audit(\.jsonl|~[0-9]+\.jso)$`)
	// chainsRemnant matches the chain's name with any of its characters left out.
	chainsRemnant = compileOnUse(`^a?u?d?i?t?\.?j?s?o?n?l?$`)
)

// compileOnUse keeps the cost of a pattern out of every command's start.
func compileOnUse(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func isControl(r rune) bool  { return r < ' ' }
func isNotASCII(r rune) bool { return r > unicode.MaxASCII }

// looksLikeChain reports whether some tool or file system would save a file of this name over the chain.
// Info-ZIP drops control characters and a version after ";", and NTFS takes ":" for a stream.
// Code pages and macOS turn some other letters into ASCII, so those could stand for any.
func looksLikeChain(name string) bool {
	saved := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	saved, _, _ = strings.Cut(strings.ReplaceAll(saved, ":", ";"), ";")
	saved = strings.TrimRight(saved, ". ")
	couldBeFilledIn := strings.ContainsFunc(name, isNotASCII) && chainsRemnant().MatchString(saved)
	return chainsAlias().MatchString(saved) || couldBeFilledIn
}

// isSameName reports whether second could be the first name in another encoding, and is as harmless.
func isSameName(first, second string) bool {
	lastPart := func(name string) string { return name[strings.LastIndexAny(name, `/\`)+1:] }
	if strings.ContainsFunc(second, isControl) {
		return false
	}
	if strings.ContainsFunc(lastPart(first), isNotASCII) {
		return !looksLikeChain(lastPart(second))
	}
	return lastPart(second) == lastPart(first)
}
