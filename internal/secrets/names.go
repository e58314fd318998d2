package secrets

import (
	"slices"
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

// passKinds are the words after which "pass" is short for password, as it is not in first_pass.
var passKinds = []string{
	"admin", "auth", "become", "database", "db", "default", "ftp", "imap", "key", "ldap", "login", "mail", "mongo", "mq", "pg",
	"postgres", "redis", "require", "root", "smtp", "sql", "ssh", "store", "sudo", "user", "vault", "wifi",
}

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
	switch {
	case endsInOneOf(name, secretEndings()...):
		if isHarmless(name) {
			return notSecret
		}
		return alwaysSecret
	case strings.HasSuffix(name, "_PASS") || endsInPair(name, passKinds, "pass"):
		return alwaysSecret
	}
	kind := secrecyOfKey(name)
	// In lower case, such a name is more often that of a table's column or a map's key.
	if kind == secretIfRandom && !strings.HasSuffix(name, "_KEY") {
		return notSecret
	}
	return kind
}

// endsInPair reports whether a name ends in one of the first words and then the last, however they are joined.
func endsInPair(name string, first []string, last string) bool {
	return endsInOneOf(name, last) && endsInOneOf(strings.TrimRight(name[:len(name)-len(last)], "_-."), first...)
}

// isHarmless knows the names that only end like a secret's. One in capitals, such as PAGE_TOKEN, is more likely a real one.
func isHarmless(name string) bool {
	name = strings.TrimLeft(name[strings.LastIndexByte(name, '.')+1:], "-")
	if name == strings.ToUpper(name) {
		return false
	}
	switch strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", "")) {
	case "pagetoken", "nextpagetoken", "nexttoken", "startingtoken", "continuationtoken", "nextcontinuationtoken", "paginationtoken",
		"cancellationtoken", "idempotencytoken", "existingsecret", "imagepullsecret",
		"eostoken", "bostoken", "padtoken", "unktoken", "septoken", "clstoken", "masktoken":
		return true
	}
	return false
}

// isCount reports whether a value is a number under a name such as max_token, which says how many.
func isCount(name, value string) bool {
	if !isNumber(value) {
		return false
	}
	name = strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
	has := func(word string) bool { return strings.Contains(name, word) }
	if strings.HasSuffix(name, "token") {
		return slices.ContainsFunc([]string{"max", "min_", "num", "total", "input", "output", "prompt", "completion", "first", "per_"}, has)
	}
	firstWord, _, _ := strings.Cut(name, "_")
	return isOneOf(firstWord, "max min num total tests")
}

// isVersion reports whether a value is the version of a package such as jsonwebtoken.
func isVersion(name, value string) bool {
	const maxSize = len("^10.100.100")
	isDotted := len(value) <= maxSize && strings.Count(value, ".") == 2
	return isDotted && strings.HasSuffix(name, "token") && strings.Trim(value, "^~.0123456789") == ""
}

// NumberByName reports whether a JSON number is a secret because of its member's name. One under
// a token's name never is, since that is nearly always a count. Nor is a short one, such as a switch's 1.
func NumberByName(name, number string) bool {
	if len(number) < 4 || secrecyOf(name) != alwaysSecret {
		return false
	}
	return isNumber(number) && !endsInOneOf(name, "token") && !isCount(name, number)
}

// IsName reports whether a name can make its value a secret.
func IsName(name string) bool { return secrecyOf(name) != notSecret }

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
	case len(name) < len("key") || flag[0] != '-' || strings.ContainsAny(name, `$%"'`):
		return notSecret
	case isOneOf(firstWord, "no ask prompt disabled disable skip with without use show print list export delete generate reset"),
		isOneOf(firstWord, "max min two first second single"):
		return notSecret // a switch or a number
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

// ByName returns the part of a string that is secret because of its member's name, if any is.
func ByName(name, value string) (Span, bool) {
	if value == "" || value == Mask || isVariable(value) {
		return Span{}, false
	}
	whole := Span{0, len(value)}
	if endsInOneOf(name, "authorization") {
		// A well-known scheme stays, as in "Bearer ***REDACTED***".
		scheme, credentials, _ := strings.Cut(value, " ")
		if credentials != "" && isOneOf(strings.ToLower(scheme), "basic bearer token") {
			return Span{len(scheme) + len(" "), len(value)}, credentials != Mask
		}
		return whole, true
	}
	if name == "pass" {
		return whole, fitsShortName(value) && looksLikePassword(value)
	}
	return whole, endsInOneOf(name, "cookie") || secrecyOf(name).holdsFor(value) && !isCount(name, value) && !isVersion(name, value)
}

// NamesCommand reports whether a member of that name holds something that is run.
func NamesCommand(name string) bool {
	return endsInOneOf(name, "command", "commands", "cmd", "command_line", "commandline", "script", "args", "argv", "arguments")
}
