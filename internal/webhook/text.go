package webhook

import (
	"regexp"
	"strings"

	"github.com/anchorlog/anchorlog/internal/display"
)

// Slack advises at most 4,000 characters for a message, and these limits keep a text below that.
const (
	// MaxItems is the number of items that a text shows.
	MaxItems = 6
	// maxLineSize is in bytes, after escaping.
	maxLineSize = 550
)

// Text makes a message for a chat: a headline, and a list of total items of which
// the first few are shown. The headline and the items may hold anybody's text.
func Text(headline string, items []string, total int) string {
	lines := []string{plain(headline)}
	items = items[:min(len(items), MaxItems)]
	for _, item := range items {
		lines = append(lines, "• "+plain(item))
	}
	if total > len(items) {
		lines = append(lines, "… and "+display.Number(total-len(items))+" more")
	}
	return strings.Join(lines, "\n")
}

var (
	// Slack writes mentions and links as <!channel> and <https://example.com|words>.
	escapes = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;"}
	// It also makes a link of anything that looks like a URL or a domain, and
	// other chats take a bare @name as a mention. This matches where those can be split.
	linkOrMention = regexp.MustCompile(`:/|\.\pL|@`)
)

const zeroWidthSpace = "\u200b"

// plain makes one line, of bounded length, that can neither mention nor link.
func plain(text string) string {
	text = linkOrMention.ReplaceAllStringFunc(display.Text(text), func(match string) string {
		return match[:1] + zeroWidthSpace + match[1:]
	})
	var line strings.Builder
	for _, r := range text {
		escaped, ok := escapes[r]
		if !ok {
			escaped = string(r)
		}
		if line.Len()+len(escaped) > maxLineSize {
			return line.String() + "…"
		}
		line.WriteString(escaped)
	}
	return line.String()
}
