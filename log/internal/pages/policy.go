package pages

import (
	"net/url"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// devPolicyComment keeps the warning on a dev log's policy once it has been downloaded.
const devPolicyComment = "# For development only: one person holds the keys of this log and all of its witnesses.\n"

// A shownPolicy is the policy in force, with all that the pages work out from it.
type shownPolicy struct {
	given, own   *policy.Policy
	public       string                        // what visitors can download
	judgedEpochs *lru.Cache[uint64, judgement] // by the epoch's index
}

// SetPolicy replaces the two policies of the [Config].
func (p *Pages) SetPolicy(given, own *policy.Policy) {
	judgedEpochs, _ := lru.New[uint64, judgement](cachedEpochs) // fails only for a size below 1
	public := publicPolicy(given.Source)
	if isDev(own) {
		public = devPolicyComment + public
	}
	p.policy.Store(&shownPolicy{given: given, own: own, public: public, judgedEpochs: judgedEpochs})
}

// isDev reports whether the one log of a policy is a dev log.
func isDev(own *policy.Policy) bool { return strings.HasPrefix(own.Logs[0].Origin, DevOriginPrefix) }

// publicPolicy leaves out what an operator may have thought private: comments, and passwords in URLs.
func publicPolicy(source []byte) string {
	text, _ := textfile.Decode(source) // as policy.Parse did, without error
	var public strings.Builder
	for line := range strings.Lines(string(text)) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		// Two kinds of line can end with a URL: "log KEY URL" and "witness NAME KEY URL".
		endsWithURL := (fields[0] == "log" && len(fields) == 3) || (fields[0] == "witness" && len(fields) == 4)
		if endsWithURL {
			last := len(fields) - 1
			fields[last] = publicURL(fields[last])
		}
		public.WriteString(strings.TrimSpace(strings.Join(fields, " ")) + "\n")
	}
	return public.String()
}

// publicURL returns an address without its user and password, or "" if it does not parse.
func publicURL(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	u.User = nil
	return u.String()
}
