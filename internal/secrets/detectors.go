package secrets

import (
	"regexp"
	"strings"
	"sync"
)

// A detector recognises one kind of secret. It is tried only where one of its triggers
// stands, and its pattern is compiled only then: most records hold no trigger at all.
//
// A new one must not be able to run across many triggers and then fail, since it would
// be tried again from each, which takes quadratic time. BenchmarkTriggers shows that.
type detector struct {
	// triggers are how a match can start, with commas between them. Each has three bytes or more, and matches in either case.
	triggers string
	// find adds the secrets at a trigger to the search. It returns where the next trigger worth trying can start.
	find func(s *search, trigger Span) (resume int)
	// wordStart demands that the trigger is not the middle of a word.
	wordStart bool
}

// anchored returns a pattern that matches at the start of a text, and is compiled when it is first needed.
func anchored(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)`) })
}

// match tries a pattern at a place. The secret is its first group that took part, or else the whole match.
func (s *search) match(pattern *regexp.Regexp, at int) (secret Span, end int, ok bool) {
	match := pattern.FindStringSubmatchIndex(s.text[at:])
	if match == nil {
		return Span{}, at, false
	}
	start, end := firstGroup(match)
	return Span{at + start, at + end}, at + match[1], true
}

// firstGroup returns the bounds of the first group that took part in a match, or else those of the whole match.
func firstGroup(match []int) (start, end int) {
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 {
			return match[i], match[i+1]
		}
	}
	return match[0], match[1]
}

// addMatch adds the value that a pattern finds at a place, if any, and returns where the match ends.
func (s *search) addMatch(pattern *regexp.Regexp, at int) int {
	value, end, ok := s.match(pattern, at)
	if ok {
		s.values = append(s.values, value)
	}
	return end
}

// anywhere returns a detector for a pattern that matches from a trigger on.
func anywhere(triggers, pattern string) detector {
	compiled := anchored(pattern)
	return detector{triggers: triggers, find: func(s *search, trigger Span) int { return s.addMatch(compiled(), trigger.Start) }}
}

// atWordStart is anywhere for triggers that also turn up inside ordinary words, as "sk-" does in "task-1".
func atWordStart(triggers, pattern string) detector {
	d := anywhere(triggers, pattern)
	d.wordStart = true
	return d
}

// onlyIf puts a cheap test before a detector, which spares ordinary text the pattern and its compiling.
func (d detector) onlyIf(test func(text string, trigger Span) bool) detector {
	find := d.find
	d.find = func(s *search, trigger Span) int {
		if !test(s.text, trigger) {
			return trigger.Start
		}
		return find(s, trigger)
	}
	return d
}

// hasColonBeforePath reports whether the URL after "://" can hold a password.
func hasColonBeforePath(text string, slashes Span) bool {
	rest := text[slashes.End:]
	return byteAt(rest, strings.IndexAny(rest, ":/\" \n")) == ':'
}

// hasHexUser reports whether the URL after "://" has a user's name that is all hexadecimal digits.
func hasHexUser(text string, slashes Span) bool {
	return byteAt(strings.TrimLeft(text[slashes.End:], "0123456789abcdef"), 0) == '@'
}

// detectors lists every kind of secret that is recognised by its text. A new kind is one more entry.
// A command-line tool that takes a secret is an entry in tools.go instead.
func detectors() []detector {
	return []detector{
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
		{triggers: "-----begin ", find: (*search).findPEM},
		// The same in base64, as a kubeconfig holds it: "-----BEGIN ", then the key's kind.
		anywhere("ls0tls1crudjti",
			`LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)[\w+/]*=*`),
		// The private keys of age, of signed notes, and of an install.
		anywhere("age-secret-key-1,private+key+,anchorlog/install-key/",
			`AGE-SECRET-KEY-1\w{20,}|PRIVATE\+KEY\+[\w+/=.:@-]{40,}|anchorlog/install-key/v1 \w{64} (\w{64})`),

		// The password in a URL.
		anywhere("://", `://[^\s/:"]*:([^\s/"]+)@`).onlyIf(hasColonBeforePath),
		// The key in a Sentry DSN.
		anywhere("://", `://([0-9a-f]{16,64})@[\w.:-]{1,99}/\d+\b`).onlyIf(hasHexUser),
		// Connection strings of Go's MySQL driver, Oracle's JDBC driver and ODBC, and the lines of a .pgpass.
		{triggers: "@tcp(,@tcp4(,@tcp6(,@unix(,@cloudsql(,@tcp/", find: (*search).findInDSN},
		{triggers: shortDSNTriggers(), find: (*search).findInShortDSN},
		anywhere("jdbc:oracle:", `jdbc:oracle:\w{1,9}:\w{1,99}/([^\s@"']{1,99})@`),
		anywhere(";pwd=,; pwd=,;password={", `; ?(?i:pwd|password)=(?:\{([^{}\n]{1,99})\}|([^\s"'\\;/~{$][^\s"'\\;]*))`),
		{triggers: ":*:,:1543,:2543,:5543,:543,:643,:654,:2506", find: (*search).findInPgpass},
		// SQL that sets a password.
		{triggers: "identified by,identified with,password", find: (*search).findInSQL},
		// HTTP headers.
		atWordStart("bearer ", `(?i:bearer) ([\w.~+/-]{16,}=*)`),
		anywhere("authorization", `(?i:authorization)\\?["']?(?:[:=] ?\\?["']?| =>? ["'])(?i:basic|bearer|token) ([\w.~+/-]{4,}=*)`),
		anywhere("x-api-key: ", `(?i:x-api-key): (\w`+bareChar+`{7,})`),
		{triggers: "cookie: ", find: (*search).findCookies},
		// The signature of a signed URL.
		anywhere("?sig=,&sig=,&x-amz-signature=,&x-goog-signature=", `[?&][\w-]+=([\w%+/=-]{32,})`),
		// A login in Docker's config.json.
		anywhere(`"auth":`, `"auth": ?"([A-Za-z0-9+/]{16,}=*)"`),

		{triggers: "-u ,--user ", find: (*search).findAfterUser, wordStart: true},
		// A tool that takes a secret on its command line.
		{triggers: toolTriggers(), find: (*search).noteTool, wordStart: true},
		// A secret's name as a flag, an XML element, half of a pair or a word of a .netrc, or a key's name in an assignment.
		{triggers: "pass,pwd,secret,token,key,authorization", find: (*search).findByName},
		// An assignment to a name that is always a secret's.
		{triggers: secretNames + ",pass,pwd", find: (*search).findAssigned},
	}
}

var userAndPassword = anchored(`-(?:u|-user) ["']?[A-Za-z][\w.@-]{0,99}:(` + bareChar + `{6,})`)

// findAfterUser finds the password in -u user:password, whatever the tool. A group with its user's name is none.
func (s *search) findAfterUser(trigger Span) int {
	next := s.text[trigger.End:min(len(s.text), trigger.End+maxLookBack)]
	if byteAt(next, strings.IndexAny(next, ": ")) != ':' {
		return trigger.End
	}
	password, end, ok := s.match(userAndPassword(), trigger.Start)
	if !ok {
		return end
	}
	text := s.text[password.Start:password.End]
	isGroup := s.text[trigger.End:password.Start-1] == text || isPlainWord(text) && startsContainer(s.before(trigger.Start))
	isURL := strings.HasPrefix(text, "//")
	if !isGroup && !isURL {
		s.values = append(s.values, password)
	}
	return end
}

// startsContainer reports whether a text ends in the like of "docker run --rm ", where -u takes a user and a group.
func startsContainer(before string) bool {
	words := strings.Fields(before)
	for len(words) > 0 && strings.HasPrefix(words[len(words)-1], "-") {
		words = words[:len(words)-1]
	}
	return endsInOneOf(strings.Join(words, " "), "docker run", "docker exec", "podman run", "podman exec", "compose run", "compose exec")
}

var cookies = anchored(`(?i:cookie): ([\w.-]{1,99}=` + bareChar + `{8,}(?:; [\w.-]+=` + bareChar + `*)*)`)

// findCookies takes a header's semicolons too. What follows each is an assignment, and so no command.
func (s *search) findCookies(trigger Span) int {
	secret, end, ok := s.match(cookies(), trigger.Start)
	if ok {
		s.found = append(s.found, secret)
	}
	return end
}
