package pages

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// hexWords matches words of hex digits that have only spaces between them.
var hexWords = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b[[:xdigit:]]+( +[[:xdigit:]]+)*\b`) })

// ServeSearch sends the search box on to an install's page.
func (p *Pages) ServeSearch(_ context.Context, w http.ResponseWriter, r *http.Request) error {
	return p.search(w, r, r.URL.Query().Get("id"), "")
}

// search redirects to the page of the install that typed names, with the query if there is one.
func (p *Pages) search(w http.ResponseWriter, r *http.Request, typed, query string) error {
	id, err := findID(typed)
	if err != nil {
		return p.explain(w, r, typed, err)
	}
	location := toRoot(r) + "installs/" + id.String()
	if query != "" {
		location += "?" + query
	}
	// http.Redirect would make the path absolute, and lose a proxy's prefix.
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// findID finds the one id in pasted text. The id may be broken across lines, in quotes, in a sentence or in a URL.
func findID(pasted string) (anchor.ID, error) {
	unescaped, err := url.PathUnescape(pasted)
	if err == nil {
		pasted = unescaped
	}
	ids := map[anchor.ID]bool{}
	for _, match := range hexWords().FindAllString(strings.Map(plainSpace, pasted), -1) {
		words := strings.Fields(match)
		for _, candidate := range append(words, strings.Join(words, "")) {
			id, err := anchor.ParseID(candidate)
			if err == nil {
				ids[id] = true
			}
		}
	}
	if len(ids) > 1 {
		return anchor.ID{}, reply.Malformed("that holds more than one id or hash; paste only the install's id")
	}
	for id := range ids {
		return id, nil
	}
	return anchor.ID{}, reply.Malformed("an install's id is 64 hex digits, as anchorlog init printed it, and all of them are needed")
}

// plainSpace turns whatever a mail or chat program puts where it breaks a line into a space.
func plainSpace(r rune) rune {
	isInvisible := unicode.Is(unicode.Cf, r)
	isQuotedReply := r == '>'
	if unicode.IsSpace(r) || isInvisible || isQuotedReply {
		return ' '
	}
	return r
}
