package oatr

import (
	"path"
	"strings"
	"sync"
)

// secretNames end the names of variables and fields that hold secrets.
const secretNames = "password,passwd,passphrase,_pwd,secret,token,apikey,api_key,api-key," +
	"accesskey,access_key,access-key,secretkey,secret_key,secret-key," +
	"privatekey,private_key,private-key,accountkey,secret_key_base"

var secretEndings = sync.OnceValue(func() []string { return strings.Split(secretNames, ",") })

// The word before "key" in a name says what kind of key it is.
var (
	secretKeyKinds = []string{
		"access", "account", "admin", "aes", "api", "app", "auth", "cipher", "crypt", "crypto", "decryption", "deploy", "encryption",
		"fernet", "hmac", "jwt", "licence", "license", "master", "private", "secret", "shared", "signing", "subscription",
	}
	harmlessKeyKinds = []string{
		"cache", "dedup", "default", "foreign", "gpg", "group", "host", "idempotency", "issue", "lock", "lookup", "message", "object",
		"partition", "primary", "project", "pub", "public", "publishable", "range", "recv", "routing", "row", "s3", "site", "sort", "unique",
	}
)

// A secrecy is what a name says of its value.
type secrecy int

const (
	notSecret      secrecy = iota
	secretIfRandom         // STRIPE_KEY, but STORAGE_KEY too
	secretOrPath           // ENCRYPTION_KEY, which may name the key's file instead
	alwaysSecret           // DB_PASSWORD
)

// secrecyOf judges the name of a variable, a member or an element.
func secrecyOf(name string) secrecy {
	if endsInOneOf(name, secretEndings()...) || strings.HasSuffix(name, "_PASS") {
		return alwaysSecret
	}
	kind := secrecyOfKey(name)
	// In lower case, such a name is more often that of a table's column or a map's key.
	if kind == secretIfRandom && !strings.HasSuffix(name, "_KEY") {
		return notSecret
	}
	return kind
}

// secrecyOfKey judges a name by the word before a final "key".
func secrecyOfKey(name string) secrecy {
	if !endsInOneOf(name, "key") {
		return notSecret
	}
	kind := strings.TrimRight(name[:len(name)-len("key")], "_-.")
	switch {
	case endsInOneOf(kind, secretKeyKinds...):
		return secretOrPath
	case endsInOneOf(kind, harmlessKeyKinds...):
		return notSecret
	}
	return secretIfRandom
}

// secrecyOfFlag judges a flag such as --client-secret, or PowerShell's -Password.
func secrecyOfFlag(flag string) secrecy {
	name := strings.ToLower(strings.TrimLeft(flag, "-"))
	firstWord, _, _ := strings.Cut(name, "-")
	switch {
	case len(name) < len("key") || flag[0] != '-':
		return notSecret
	case isOneOf(firstWord, "no ask prompt disabled disable skip with without use show print list export delete generate reset"),
		isOneOf(firstWord, "max min two first second single"):
		return notSecret // a switch or a number
	case isOneOf(name, "next-token page-token starting-token continuation-token eos-token bos-token pad-token"):
		return notSecret
	case strings.HasSuffix(name, "-key") || name == "key":
		return secrecyOfKey(name)
	case name == "pass" || strings.HasSuffix(name, "-pass"):
		return alwaysSecret
	}
	return secrecyOf(name)
}

// holdsFor reports whether a value under such a name is a secret.
func (kind secrecy) holdsFor(value string) bool {
	switch kind {
	case secretIfRandom:
		return looksRandom(value) && !looksLikePath(value)
	case secretOrPath:
		return len(value) >= 4 && !looksLikePath(value) && !isProse(value) && !isReference(value)
	}
	return kind == alwaysSecret
}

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
		return strings.HasPrefix(value, "{{") || strings.HasSuffix(value, "}") && !strings.ContainsAny(value, `0123456789":`)
	case '<':
		return strings.HasSuffix(value, ">")
	}
	return false
}

// isVariable is a strict isReference, for where a dollar sign may be meant as it is. It takes $PW, ${PW} and $(PW).
func isVariable(value string) bool {
	name, hasDollar := strings.CutPrefix(value, "$")
	name = strings.Trim(name, "{}()")
	return hasDollar && isLetter(byteAt(name, 0)) && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// isPlaceholder reports whether a value stands for a secret, and is none itself.
func (s *search) isPlaceholder(value span) bool {
	text := s.text[value.start:value.end]
	// Single quotes keep a dollar sign as it is. '$PW' and '$pw' may still be inside double ones, but '$ecr3t' is a password.
	isLiteral := byteAt(s.text, value.start-1) == '\'' && text[0] == '$' && byteAt(text, 1) != '{'
	namesSecret := secrecyOf(text) != notSecret || endsInOneOf(text, "pw", "pwd", "pass")
	if isLiteral && !namesSecret && !isVariable(text) {
		return false
	}
	return text == redacted || isReference(text)
}

// secretByName returns the part of a string that is secret because of its member's name, if any is.
func secretByName(name, value string) (span, bool) {
	if value == "" || value == redacted || isVariable(value) {
		return span{}, false
	}
	whole := span{0, len(value)}
	if endsInOneOf(name, "authorization") {
		// A well-known scheme stays, as in "Bearer ***REDACTED***".
		scheme, credentials, _ := strings.Cut(value, " ")
		if credentials != "" && isOneOf(strings.ToLower(scheme), "basic bearer token") {
			return span{len(scheme) + len(" "), len(value)}, credentials != redacted
		}
		return whole, true
	}
	return whole, endsInOneOf(name, "cookie") || secrecyOf(name).holdsFor(value)
}

// namesCommand reports whether a member of that name holds something that is run.
func namesCommand(name string) bool {
	return endsInOneOf(name, "command", "commands", "cmd", "command_line", "commandline", "script", "args", "argv", "arguments")
}
