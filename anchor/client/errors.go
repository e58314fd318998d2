package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Every error from a request wraps one of these.
var (
	// ErrUnreachable means that there was no answer, or a [Problem] in place of one.
	ErrUnreachable = errors.New("no answer")
	// ErrUntrusted means that the answer does not verify, or that its signers are not the policy's.
	ErrUntrusted = errors.New("the answer does not verify")
)

// maxRetryAfter keeps a broken or hostile server from silencing an install.
const maxRetryAfter = time.Hour

// A Problem is a server's refusal: an RFC 9457 document. It is not
// authenticated, and Detail is a stranger's text.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Reason is empty if the refusal did not come from an anchorlog server.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// RetryAfter is the Retry-After header, or zero.
	RetryAfter time.Duration `json:"-"`
}

func (p *Problem) Error() string {
	if p.Reason == "" {
		return fmt.Sprintf("HTTP %d %s", p.Status, http.StatusText(p.Status))
	}
	return fmt.Sprintf("%.500s (HTTP %d %.40s)", p.Detail, p.Status, p.Reason)
}

// Is makes a refusal count as [ErrUnreachable]: it establishes nothing.
func (p *Problem) Is(target error) bool { return target == ErrUnreachable }

// ServeHTTP sends the problem as a response.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	doc := *p
	doc.Title = http.StatusText(p.Status)
	h := w.Header()
	h.Set("Content-Type", "application/problem+json")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	if p.RetryAfter > 0 {
		seconds := (p.RetryAfter + time.Second - 1) / time.Second // rounded up
		h.Set("Retry-After", strconv.Itoa(int(seconds)))
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(doc)
}

// ReadProblem reads a refusal, and leaves its body to be closed. A page from a proxy gives one without a Reason.
func ReadProblem(resp *http.Response) *Problem {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxProblemSize))
	p := &Problem{}
	if json.Unmarshal(body, p) != nil {
		p = &Problem{}
	}
	p.Status = resp.StatusCode
	p.RetryAfter = min(parseRetryAfter(resp.Header.Get("Retry-After")), maxRetryAfter)
	return p
}

// parseRetryAfter reads a number of seconds or a date. Anything else gives zero.
func parseRetryAfter(header string) time.Duration {
	seconds, err := strconv.ParseUint(header, 10, 32)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(header)
	if err == nil {
		return max(0, time.Until(date))
	}
	return 0
}
