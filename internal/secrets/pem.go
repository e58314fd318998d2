package secrets

import (
	"regexp"
	"strings"
	"sync"
)

var (
	pemKey = anchored(`-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----` +
		`(?:(?:[^-]|-[^-])*-----END [A-Z0-9 ]{0,40}-----|(?:[\w\s+/=\\:,]|-\w)*)`)
	// commandInPEM matches what a key's lines never hold, and a command between BEGIN and END would.
	commandInPEM = anchored(`(?s:.*?)(?:[;&|(` + backtick + `]|[a-z][ \t]+\S|\n[ \t]*[a-z./]+(?:\n|$))`)
	base64Runs   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9+/]+=*`) })
)

// findPEM takes a private key whole. If other text stands among its lines, it takes only their base64.
func (s *search) findPEM(trigger Span) int {
	key, end, ok := s.match(pemKey(), trigger.Start)
	if !ok {
		return end
	}
	text := s.text[key.Start:key.End]
	if !commandInPEM().MatchString(text) {
		s.found = append(s.found, key)
		return end
	}
	for _, run := range base64Runs().FindAllStringIndex(text, -1) {
		if byteAt(text, run[0]-1) == '\\' {
			run[0]++ // the n of a \n
		}
		line := text[run[0]:run[1]]
		hasBothCases := line != strings.ToLower(line) && line != strings.ToUpper(line)
		if len(line) >= 40 || hasBothCases && len(line)%4 == 0 {
			s.found = append(s.found, Span{key.Start + run[0], key.Start + run[1]})
		}
	}
	return end
}
