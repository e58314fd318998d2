package secrets

import (
	"path"
	"strings"
)

// This file judges a value by its looks.

// looksRandom reports whether a value is one long word in which digits and letters take turns, as in no name.
func looksRandom(value string) bool {
	turns := 0
	for i := range len(value) {
		c := value[i]
		if !isWordByte(c) && !isIn(c, "+/=.:~!@#%^*") {
			return false
		}
		if isDigit(c) && isLetter(byteAt(value, i+1)) {
			turns++
		}
	}
	return len(value) >= 12 && turns >= 2 || len(value) >= 20 && turns >= 1
}

// looksLikePassword reports whether a word in a sentence has a digit and small letters, and is not the name of a method.
func looksLikePassword(word string) bool {
	method := strings.ToLower(strings.TrimRight(word, "0123456789"))
	return hasDigit(word) && word != strings.ToUpper(word) && !isOneOf(method, "base sha argon argon2id argon2i pbkdf utf")
}

// looksLikePath tells a file's name from base64, which has slashes too.
func looksLikePath(value string) bool {
	for _, start := range []string{"~/", "./", "../", `.\`, "/home/", "/Users/", "/etc/", `C:\`} {
		if strings.HasPrefix(value, start) {
			return true
		}
	}
	hasPlainFolders := strings.Contains(value, "/") && value == strings.ToLower(value)
	return hasPlainFolders || isOneOf(path.Ext(value), ".pem .key .crt .pub .der .p8 .p12 .pfx .jks .asc .gpg .json .txt .csv .gz .zip .tar")
}

// isProse reports whether a word after a secret's name is more likely part of a sentence or a manual than its value.
func isProse(word string) bool {
	return isOneOf(strings.ToLower(strings.TrimRight(word, ".,:")), "true false none null string value text flag flags option options "+
		"argument parameter instead when with from that this must will should cannot requires required takes sets handling")
}

// isReference reports whether a value only says where the secret comes from, as $PW, %PW%, {{ pw }} and <pw> do.
func isReference(value string) bool {
	switch byteAt(value, 0) {
	case '$':
		return len(value) <= len("$1") || isLetter(value[1]) || isIn(value[1], "_{(")
	case '%':
		return value == "%s" || value == "%v" || strings.HasSuffix(value, "%") || strings.HasPrefix(value, "%(")
	case '{':
		return strings.HasPrefix(value, "{{") ||
			strings.HasSuffix(value, ")}") || strings.HasSuffix(value, "}") && !strings.ContainsAny(value, `0123456789":`)
	case '<':
		return strings.HasSuffix(value, ">")
	}
	return strings.HasPrefix(value, "file://") || strings.HasPrefix(value, "fileb://") || strings.HasPrefix(value, "op://")
}

// isLabel reports whether a value is a message about a secret, such as "Forgot your password?" or "Token is required".
func isLabel(value string) bool {
	first, rest, _ := strings.Cut(strings.TrimRight(value, ".?!:"), " ")
	if isOneOf(first, "Password Token") {
		second, _, _ := strings.Cut(rest, " ")
		return isOneOf(second, "is must has cannot should required expired")
	}
	const firstWords = "Enter Forgot Confirm Repeat Reset Change Show Hide Invalid Incorrect Wrong Missing Expired Please Your New Current"
	return isOneOf(first, firstWords) && !hasDigit(rest) && endsInOneOf(" "+rest, " password", " token", " secret", " key")
}

// isVariable is a strict isReference, for where a dollar sign may be meant as it is. It takes $PW, ${PW} and $(PW).
func isVariable(value string) bool {
	name, hasDollar := strings.CutPrefix(value, "$")
	name = strings.Trim(name, "{}()")
	return hasDollar && isLetter(byteAt(name, 0)) && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// isPlaceholder reports whether a value stands for a secret, and is none itself.
func (s *search) isPlaceholder(value Span) bool {
	text := s.text[value.Start:value.End]
	// Single quotes keep a dollar sign as it is. '$PW' and '$pw' may still be inside double ones, but '$ecr3t' is a password.
	isLiteral := byteAt(s.text, value.Start-1) == '\'' && text[0] == '$' && byteAt(text, 1) != '{'
	namesSecret := secrecyOf(text) != notSecret || endsInOneOf(text, "pw", "pwd", "pass")
	if isLiteral && !namesSecret && !isVariable(text) {
		return false
	}
	return text == Mask || isReference(text) || isLabel(text)
}
