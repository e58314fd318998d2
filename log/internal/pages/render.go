package pages

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/anchorlog/anchorlog/log/internal/reply"
)

//go:embed web/*.tmpl
var templateFiles embed.FS

//go:embed web/page.css
var style string

// templates are parsed at first use, so that no other command pays for them.
var templates = sync.OnceValue(func() *template.Template {
	funcs := template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"number": formatNumber,
		"count":  formatCount,
		"ago":    formatAge,
	}
	return template.Must(template.New("").Funcs(funcs).ParseFS(templateFiles, "web/*.tmpl"))
})

// securityPolicy allows the one style sheet and the icon, both inline, and no script.
var securityPolicy = sync.OnceValue(func() string {
	hash := sha256.Sum256([]byte(style))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
})

// A frame is what every page has around it.
type frame struct {
	Title  string
	Origin string
	Dev    bool
	// Retired is true of an archive too.
	Retired, IsArchive bool
	// Root leads to the log's own URL. Links are relative, since a proxy may put the log under a path.
	Root string
	// Typed is what the search box shows.
	Typed string
	Now   time.Time
}

func (p *Pages) frame(r *http.Request, title string) frame {
	own := p.policy.Load().own
	return frame{
		Title:  title,
		Origin: own.Logs[0].Origin,
		Root:   "./" + toRoot(r),
		Dev:    isDev(own),
		Now:    time.Now().UTC(),

		Retired:   p.cfg.Source.Retired(),
		IsArchive: p.cfg.IsArchive,
	}
}

// toRoot returns the relative path from a request's up to the log's own URL.
func toRoot(r *http.Request) string {
	// Every link repeats the result, so a very long path must not make a very long page.
	const maxDepth = 32
	depth := strings.Count(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")
	return strings.Repeat("../", min(depth, maxDepth))
}

func render(name string, data any) ([]byte, error) {
	var page bytes.Buffer
	err := templates().ExecuteTemplate(&page, name, data)
	return page.Bytes(), err
}

func sendPage(w http.ResponseWriter, status int, page []byte) error {
	h := w.Header()
	h.Set("Content-Type", reply.TextHTML)
	h.Set("Content-Security-Policy", securityPolicy())
	h.Set("Cache-Control", reply.NoCache)
	if status != http.StatusOK {
		h.Set("Cache-Control", reply.NoStore) // a program would get JSON from the same URL
	}
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(page) // a client that has left is no fault of ours
	return nil
}

// formatNumber groups digits in threes. No count on a page, and no number that a visitor may type, needs the 64th bit.
func formatNumber(n uint64) string { return humanize.Comma(int64(n)) }

// formatCount returns "1 record" or "2 records".
func formatCount(n uint64, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case noun == "leaf":
		return formatNumber(n) + " leaves"
	default:
		return formatNumber(n) + " " + noun + "s"
	}
}

func formatAge(now, t time.Time) string {
	age := now.Sub(t)
	switch {
	case age < 2*time.Second:
		return "just now"
	case age < 2*time.Minute:
		return fmt.Sprintf("%d s ago", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/(24*time.Hour))
	}
}
