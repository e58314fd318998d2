package secrets

import "strings"

// followsWord reports whether the byte before text[at] is part of a word.
func followsWord(text string, at int) bool {
	// Where JSON is itself in a string, the n of a \n is no part of a word.
	isEscape := at >= 2 && text[at-2] == '\\'
	return at > 0 && isWordByte(text[at-1]) && !isEscape
}

func isWordByte(c byte) bool {
	return isLetter(c) || isDigit(c) || c == '_' || c == '-'
}

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// endsInOneOf reports whether s ends, in either case, in one of the endings.
func endsInOneOf(s string, endings ...string) bool {
	if s == "" {
		return false
	}
	for _, ending := range endings {
		// Comparing one byte first makes this cheap enough for every member's name.
		if s[len(s)-1]|0x20 == ending[len(ending)-1]|0x20 && hasSuffixFold(s, ending) {
			return true
		}
	}
	return false
}

// isOneOf reports whether word is in a list that has spaces between its words.
func isOneOf(word, list string) bool {
	if word == "" || strings.IndexByte(word, ' ') >= 0 {
		return false
	}
	for from := 0; ; {
		skipped := strings.Index(list[from:], word)
		if skipped < 0 {
			return false
		}
		start := from + skipped
		end := start + len(word)
		if (start == 0 || list[start-1] == ' ') && (end == len(list) || list[end] == ' ') {
			return true
		}
		from = end
	}
}

// byteAt returns 0 outside the text.
func byteAt(text string, at int) byte {
	if at < 0 || at >= len(text) {
		return 0
	}
	return text[at]
}

// isIn reports whether c is one of the bytes of set.
func isIn(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// isPlainWord reports whether a text has only small letters and hyphens.
func isPlainWord(text string) bool { return strings.Trim(text, "abcdefghijklmnopqrstuvwxyz-") == "" }
