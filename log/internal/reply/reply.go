// Package reply holds what the log's routes and pages answer with: a body with
// its headers, or one of the problems that docs/spec/api.md describes.
package reply

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
)

// Values of the headers Content-Type and Cache-Control.
const (
	TextPlain = "text/plain; charset=utf-8"
	TextHTML  = "text/html; charset=utf-8"
	NoStore   = "no-store"
	NoCache   = "no-cache"
)

// Send answers with HTTP 200 and a body. It returns nil, so that a route can end with it.
func Send(w http.ResponseWriter, contentType, cacheControl string, body []byte) error {
	h := w.Header()
	h["Content-Type"] = []string{contentType}
	h["Cache-Control"] = []string{cacheControl}
	h["X-Content-Type-Options"] = []string{"nosniff"}
	h["Content-Length"] = []string{strconv.Itoa(len(body))}
	_, _ = w.Write(body) // a client that has left is no fault of ours
	return nil
}

// The problems that are the same for every request.
var (
	ErrNotAdmitted = Problem(http.StatusForbidden, "not-admitted",
		"this log takes a new install only with a token; get one from its operator and set ANCHORLOG_TOKEN")
	// ErrRetired is no 409, which an install would take to be about its chain. Its text is for installs of any release.
	ErrRetired = Problem(http.StatusGone, "retired",
		"this log has ended and takes no more statements; nothing is wrong with your records. "+
			"Get the history that names its successor from the operator, upgrade anchorlog if yours cannot read that, "+
			"and run: anchorlog init HOME --policy HISTORY")
	ErrTooLarge      = Problem(http.StatusRequestEntityTooLarge, "too-large", "a statement has at most 4096 bytes")
	ErrBatchTooLarge = Problem(http.StatusRequestEntityTooLarge, "too-large", "a batch has at most 256 statements and 1 MiB")

	ErrNoQuorum   = unavailable("no-quorum", 5*time.Second, "too few of the log's witnesses are cosigning; try again later")
	ErrOverloaded = unavailable("overloaded", time.Second, "the log has too many requests under way; try again shortly")
	ErrAnswerFull = unavailable("overloaded", time.Second, "the batch's answer has no room for this receipt; send the statement again")
	ErrSlow       = unavailable("overloaded", 5*time.Second, "the log did not get to this in time; send the same request again")
	ErrStorage    = unavailable("overloaded", 5*time.Second, "the log's storage failed; send the same request again later")
	ErrStarting   = unavailable("overloaded", time.Second, "the log is starting; try again shortly")
	ErrStopping   = unavailable("overloaded", time.Second, "the log is stopping; try again shortly")
)

// Problem returns a refusal that waiting will not change.
func Problem(status int, reason, detail string) *client.Problem {
	return &client.Problem{Status: status, Reason: reason, Detail: detail}
}

func unavailable(reason string, retryAfter time.Duration, detail string) *client.Problem {
	return &client.Problem{Status: http.StatusServiceUnavailable, Reason: reason, Detail: detail, RetryAfter: retryAfter}
}

// RateLimited refuses a sender that has used up its allowance.
func RateLimited(retryAfter time.Duration, detail string) *client.Problem {
	return &client.Problem{Status: http.StatusTooManyRequests, Reason: "rate-limited", Detail: detail, RetryAfter: retryAfter}
}

// Malformed refuses a request that cannot be understood.
func Malformed(format string, args ...any) *client.Problem {
	return Problem(http.StatusBadRequest, "malformed", fmt.Sprintf(format, args...))
}

// NotFound refuses a request for something that the log does not have.
func NotFound(format string, args ...any) *client.Problem {
	return Problem(http.StatusNotFound, "not-found", fmt.Sprintf(format, args...))
}
