package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/outcome"
)

// A callEnd is the three fields of a record that say how its call ended.
type callEnd struct {
	status       Status
	code, detail string
}

func (r *Record) setEnd(e callEnd) {
	r.Status, r.ErrorCode, r.ErrorDetail = e.status, e.code, e.detail
}

// unknownEnd is that of a call whose recorder crashed. A record needs some status; its details say that it claims none.
var unknownEnd = callEnd{StatusError, "other", "the recorder stopped during the call, so its outcome is not known"}

// errorCodeOf gives the errorCode of an HTTP status. That of any other failure is "other".
var errorCodeOf = map[int]string{
	400: "invalid-input",
	401: "unauthenticated",
	402: "insufficient-funds",
	403: "forbidden",
	404: "not-found",
	408: "deadline-exceeded",
	409: "conflict",
	413: "too-large",
	422: "invalid-input",
	429: "rate-limited",
	500: "internal",
	502: "unavailable",
	503: "unavailable",
	504: "deadline-exceeded",
}

// endOfResponse gives both sides the same reading of a response, from its HTTP status and any failure that its body reported.
func endOfResponse(code int, reported outcome.Failure) callEnd {
	var status Status
	switch {
	case code < 400 && reported.Status != "":
		return callEnd{Status(reported.Status), reported.Code, reported.Detail}
	case code < 400:
		return callEnd{status: StatusSuccess}
	case code == http.StatusRequestTimeout || code == http.StatusGatewayTimeout:
		status = StatusTimeout
	case code < 500:
		status = StatusRejected
	default:
		status = StatusError
	}
	return callEnd{status, cmp.Or(errorCodeOf[code], "other"), fmt.Sprintf("HTTP %d", code)}
}

// endOfFailure is that of a call without a whole response. It never quotes err, which may hold a URL with a secret.
func endOfFailure(role Role, err error) callEnd {
	netErr, isNetErr := errors.AsType[net.Error](err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || (isNetErr && netErr.Timeout())
	switch {
	case timedOut:
		return callEnd{status: StatusTimeout, code: "deadline-exceeded"}
	case errors.Is(err, context.Canceled):
		// A callee cannot tell a caller's deadline from its change of mind. Both are
		// therefore a timeout, so that the two sides agree on the status.
		return callEnd{status: StatusTimeout, code: "canceled"}
	case role == Caller:
		return callEnd{status: StatusError, code: "unreachable"}
	}
	return callEnd{status: StatusError, code: "internal"}
}

// plainStatus is the status that a recorder without details gives a whole response. Of a body, it reads only a JSON-RPC error.
func plainStatus(code int, body []byte) Status {
	var rpc struct {
		JSONRPC string
		Error   *struct{ Code int }
	}
	isRPC := code < 400 && json.Unmarshal(body, &rpc) == nil && rpc.JSONRPC == "2.0"
	if isRPC && rpc.Error != nil {
		return StatusError
	}
	return endOfResponse(code, outcome.Failure{}).status
}
