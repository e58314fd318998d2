package oatr

import (
	"regexp"
	"strings"
	"sync"
)

// A detector recognises one kind of secret. Its pattern is tried only where one of
// its triggers stands, and compiled only then: most records hold no trigger at all.
//
// A new pattern must not be able to run across many triggers and then fail, since it
// would be tried again from each, which takes quadratic time. BenchmarkTriggers shows that.
type detector struct {
	// triggers are how a match can start, in lower case.
	triggers []string
	// pattern matches from a trigger on. The secret is its first group that took part, or else the whole match.
	pattern func() *regexp.Regexp
	// wordStart demands that the trigger is not the middle of a word.
	wordStart bool
}

// anywhere returns a detector for a pattern, given its triggers with commas between them.
func anywhere(triggers, pattern string) detector {
	compile := func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)`) }
	return detector{triggers: strings.Split(triggers, ","), pattern: sync.OnceValue(compile)}
}

// atWordStart is anywhere for triggers that also turn up inside ordinary words, as "sk-" does in "task-1".
func atWordStart(triggers, pattern string) detector {
	d := anywhere(triggers, pattern)
	d.wordStart = true
	return d
}

// secretNames end the names of variables and fields that hold secrets.
const secretNames = "password,passwd,passphrase,_pwd,secret,token,apikey,api_key,api-key," +
	"accesskey,access_key,access-key,secretkey,secret_key,secret-key," +
	"privatekey,private_key,private-key,accountkey,secret_key_base"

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

// detectors is every kind of secret that is recognised by its text. A new kind is one more entry.
var detectors = []detector{
	// Tokens that a service starts with a prefix of its own.
	anywhere("akia,asia,abia,acca", // AWS
		`(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}`),
	anywhere("aiza,ya29.,gocspx-", // Google
		`AIza[\w-]{35,}|(?:ya29\.|GOCSPX-)[\w.-]{20,}`),
	anywhere("ghp_,gho_,ghu_,ghs_,ghr_,github_pat_", // GitHub
		`gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}`),
	anywhere("glpat-,glrt-,gldt-,glptt-", // GitLab
		`gl[a-z]+-[\w-]{20,}(?:\.[\w-]+)*`),
	anywhere("xox,xapp-,hooks.slack.com/", // Slack
		`(?:xox[abeprs]|xapp)-[\w-]{10,}|hooks\.slack\.com/[a-z]+/([\w/]{20,})`),
	anywhere("sk_live_,sk_test_,rk_live_,rk_test_,whsec_", // Stripe
		`(?:[sr]k_[a-z]{4}|whsec)_\w{16,}`),
	anywhere("npm_,pypi-age,dckr_pat_,dop_v1_", // npm, PyPI, Docker Hub and DigitalOcean
		`npm_[A-Za-z0-9]{36,}|(?:pypi-AgE|dckr_pat_|dop_v1_)[\w-]{24,}`),
	atWordStart("sk-,hf_,hvs.,alt_", // OpenAI and Anthropic, Hugging Face, Vault, and a log's own tokens
		`(?:sk-|hvs\.)[\w-]{20,}|hf_[A-Za-z0-9]{30,}|alt_[A-Z2-7]{26}`),
	atWordStart("sg.,eyj", // SendGrid, and any JSON Web Token
		`SG\.[\w-]{20,}\.[\w-]{20,}|eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*`),

	// A private key in PEM. It may be indented or numbered line by line, and one that was cut short has no END line.
	anywhere("-----begin ",
		`-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----`+
			`(?:(?:[^-]|-[^-])*-----END [A-Z0-9 ]{0,40}-----|(?:[\w\s+/=\\:,]|-\w)*)`),
	// The same in base64, as a kubeconfig holds it: "-----BEGIN ", then the key's kind.
	anywhere("ls0tls1crudjti",
		`LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)[\w+/]*=*`),
	// The private keys of age, of signed notes, and of an install.
	anywhere("age-secret-key-1,private+key+,anchorlog/install-key/",
		`AGE-SECRET-KEY-1\w{20,}|PRIVATE\+KEY\+[\w+/=.:@-]{40,}|anchorlog/install-key/v1 \w{64} (\w{64})`),

	// The password in a URL.
	anywhere("://", `://[^\s/:"]*:([^\s/"]+)@`),
	// HTTP headers.
	atWordStart("bearer ", `(?i:bearer) ([\w.~+/-]{16,}=*)`),
	anywhere("authorization", `(?i:authorization)\\?["']?[:=] ?\\?["']?(?i:basic|bearer|token) ([\w.~+/-]{4,}=*)`),
	anywhere("x-api-key: ", `(?i:x-api-key): (\w`+bareChar+`{7,})`),
	anywhere("cookie: ", `(?i:cookie): ([\w.-]{1,99}=`+bareChar+`{8,}(?:; [\w.-]+=`+bareChar+`*)*)`),
	// The signature of a signed URL.
	anywhere("?sig=,&sig=,&x-amz-signature=,&x-goog-signature=", `[?&][\w-]+=([\w%+/=-]{32,})`),
	// A login in Docker's config.json.
	anywhere(`"auth":`, `"auth": ?"([A-Za-z0-9+/]{16,}=*)"`),

	// A variable such as DB_PASS. It counts in capitals only, or a test's all_pass=true would.
	anywhere("_pass=", `_PASS=(?:`+quotedValue+`|`+bareValue+`)`),
	// A password or a token on a command line.
	atWordStart("-u ,--user ", `-(?:u|-user) ["']?[A-Za-z][\w.@-]{0,99}:(`+bareChar+`{6,})`),
	atWordStart("--password ,--token ,--api-key ", `--[a-z-]+ (?:`+quotedValue+`|(\w`+bareChar+`{5,}))`),
	// An assignment to one of secretNames, in any of three forms.
	anywhere(secretNames, `(?i:`+strings.ReplaceAll(secretNames, ",", "|")+`)(?:`+
		`\\?["']? {0,9}(?::=|[:=]) {0,9}(?:`+quotedValue+`)`+
		`|=`+bareValue+
		// With a space before it, a bare value needs a digit, or most source code would count.
		`| {0,9}[:=] {1,9}([\w+/.-]{0,40}\d[\w+/=.!@#%^*~-]{5,}|[\w+/.-]{6,40}\d`+bareChar+`*))`),
}
