package reply

import (
	"mime"
	"net/http"
	"strconv"
	"strings"
)

// WantsPage reports whether a request comes from a browser that is opening a page. Every browser then
// accepts both HTML and XHTML by name. HTML among other types is not enough, since Java's HTTP client
// asks for that by default. A request that accepts HTML and nothing else wants a page too.
func WantsPage(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	accepted := map[string]bool{}
	for item := range strings.SplitSeq(r.Header.Get("Accept"), ",") {
		mediaType, params, _ := mime.ParseMediaType(item)
		weight, err := strconv.ParseFloat(params["q"], 64)
		if err != nil || weight > 0 {
			accepted[mediaType] = true
		}
	}
	return accepted["text/html"] && (accepted["application/xhtml+xml"] || len(accepted) == 1)
}
