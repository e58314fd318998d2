package witness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/keeping"
)

var (
	errUnstored   = errors.New("the witness cannot store its state; its operator's log has the cause")
	errClosed     = errors.New("the witness is stopping, or taking up a new policy")
	errCannotSign = errors.New("the witness cannot sign; its operator's log has the cause")
)

// A conflict is the size that the witness holds, when a request names another.
type conflict uint64

func (c conflict) Error() string { return fmt.Sprintf("the witness holds size %d", uint64(c)) }

// refusal returns an error that is also the answer to send.
func refusal(status int, reason string, cause error) *client.Problem {
	p := &client.Problem{Status: status, Reason: reason, Detail: cause.Error()}
	if status == http.StatusServiceUnavailable {
		p.RetryAfter = time.Second
	}
	return p
}

func (w *Witness) serveAddCheckpoint(rw http.ResponseWriter, r *http.Request) {
	start := time.Now()
	result := "cosigned"
	cosignature, err := w.addCheckpoint(r.Context(), rw.Header(), http.MaxBytesReader(rw, r.Body, maxRequestSize))
	if err != nil {
		result = w.refuse(rw, r, err)
	} else {
		rw.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = rw.Write(cosignature)
	}
	w.metrics.requests.WithLabelValues(result).Inc()
	w.metrics.latency.Observe(time.Since(start).Seconds())
}

// refuse sends the answer for an error of addCheckpoint, and returns the word under which it is counted.
func (w *Witness) refuse(rw http.ResponseWriter, r *http.Request, err error) string {
	if size, ok := errors.AsType[conflict](err); ok {
		rw.Header().Set("Content-Type", "text/x.tlog.size")
		rw.WriteHeader(http.StatusConflict)
		fmt.Fprintln(rw, uint64(size))
		return "conflict"
	}
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok {
		w.logger.Error("cannot cosign", "cause", err)
		problem = refusal(http.StatusInternalServerError, "internal", errCannotSign)
	}
	problem.ServeHTTP(rw, r)
	return problem.Reason
}

// addCheckpoint makes the specification's checks in the specification's order,
// and returns the witness's signature line. It adds to the answer's header.
func (w *Witness) addCheckpoint(ctx context.Context, header http.Header, body io.Reader) ([]byte, error) {
	req, err := readRequest(body)
	if err != nil {
		return nil, err
	}
	l := w.log(originHash(req.head.Origin))
	if l == nil {
		cause := fmt.Errorf("the witness's policy has no log %.200q; send its operator the log's policy line", req.head.Origin)
		return nil, refusal(http.StatusNotFound, "unknown-log", cause)
	}
	if l.tilesDir != "" {
		defer func() { header.Set(keeping.Header, strconv.FormatUint(l.head().Size, 10)) }()
	}
	checkpoint, err := authenticate(l.log, req)
	if err != nil {
		return nil, err
	}
	if req.oldSize > req.head.Size {
		cause := fmt.Errorf("the old size %d is above the checkpoint's, %d", req.oldSize, req.head.Size)
		return nil, refusal(http.StatusBadRequest, "malformed", cause)
	}
	var generation uint64
	if l.replay != nil {
		// The lock is not held while replaying, so this check is made again below.
		l.mu.Lock()
		err := w.checkExtends(l, req)
		l.mu.Unlock()
		if err != nil {
			return nil, err
		}
		generation, err = l.replay.check(ctx, checkpoint)
		if err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := w.checkExtends(l, req); err != nil {
		return nil, err
	}
	// A keeper changes its generation, and then reads the cosigned head under this lock. So it
	// either sees this checkpoint and keeps its leaves, or is noticed here.
	if l.replay != nil && l.replay.checker.generation() != generation {
		return nil, refusal(http.StatusServiceUnavailable, "behind", errStillReplaying)
	}
	return w.cosign(l, checkpoint)
}

// readRequest returns the parsed body, or a refusal.
func readRequest(body io.Reader) (*request, error) {
	data, err := io.ReadAll(body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		cause := fmt.Errorf("the request is larger than %d bytes", maxRequestSize)
		return nil, refusal(http.StatusRequestEntityTooLarge, "too-large", cause)
	}
	if err != nil {
		return nil, refusal(http.StatusBadRequest, "malformed", err)
	}
	req, err := parseRequest(data)
	if err != nil {
		return nil, refusal(http.StatusBadRequest, "malformed", err)
	}
	return req, nil
}

// authenticate returns the request's checkpoint if its log signed it, or else a refusal.
func authenticate(log *policy.Log, req *request) (*policy.Checkpoint, error) {
	checkpoint, err := policyOf(log).Open(req.checkpoint)
	_, forged := errors.AsType[*note.InvalidSignatureError](err)
	if forged || errors.Is(err, policy.ErrUntrusted) {
		return nil, refusal(http.StatusForbidden, "bad-signature", err)
	}
	if err != nil {
		return nil, refusal(http.StatusBadRequest, "malformed", err)
	}
	return checkpoint, nil
}

// policyOf returns a policy of one log and no witnesses, so that no other cosignature can fail a request or cost time.
func policyOf(log *policy.Log) *policy.Policy { return &policy.Policy{Logs: []*policy.Log{log}} }

// checkExtends checks that the request leads from the checkpoint that the witness
// holds to the new one. The caller holds l.mu.
func (w *Witness) checkExtends(l *witnessedLog, req *request) error {
	held := l.latest
	if req.oldSize != held.Size {
		return conflict(held.Size)
	}
	err := anchor.VerifyConsistency(held.Size, req.head.Size, req.proof, held.Root, req.head.Root)
	if err == nil {
		return nil
	}
	// Anybody can send a false proof. Only two roots at one size convict the log by themselves.
	if req.head.Size == held.Size && req.head.Root != held.Root {
		err = fmt.Errorf("the witness holds the root %s at size %d, and this checkpoint has %s",
			held.Root, held.Size, req.head.Root)
		w.logger.Error("the log signed two histories",
			"origin", held.Origin, "held", string(l.cosigned()), "offered", string(req.checkpoint))
		return refusal(http.StatusUnprocessableEntity, "fork", err)
	}
	w.logger.Debug("refused a checkpoint", "origin", held.Origin, "cause", err)
	return refusal(http.StatusUnprocessableEntity, "inconsistent", err)
}

// cosign stores the checkpoint, and only then returns our signature line. The caller holds l.mu.
func (w *Witness) cosign(l *witnessedLog, checkpoint *policy.Checkpoint) ([]byte, error) {
	n, err := note.Open(checkpoint.Note, note.VerifierList(checkpoint.Log.Keys...))
	if err != nil {
		return nil, err
	}
	n.UnverifiedSigs = nil // a stranger's lines are not stored or served
	// The note is encoded without our signature and with it. The difference is our line.
	signed, err := note.Sign(n)
	if err != nil {
		return nil, err
	}
	cosigned, err := note.Sign(n, w.cfg.Signer)
	if err != nil {
		return nil, err
	}
	if err := w.store(l, logState{checkpoint.Head, cosigned}); err != nil {
		return nil, err
	}
	return cosigned[len(signed):], nil
}

// store makes next the log's latest state, or returns a refusal. The caller holds l.mu.
func (w *Witness) store(l *witnessedLog, next logState) error {
	if l.closed {
		return refusal(http.StatusServiceUnavailable, "unavailable", errClosed)
	}
	if err := w.write(l, next); err != nil {
		return refusal(http.StatusServiceUnavailable, "unavailable", errUnstored)
	}
	if l.listed {
		return nil
	}
	w.metrics.size.WithLabelValues(next.Origin).Set(float64(next.Size))
	w.metrics.cosignedAt.WithLabelValues(next.Origin).SetToCurrentTime()
	return nil
}

// serveCheckpoint gives monitors the latest checkpoint that the witness cosigned for a log.
func (w *Witness) serveCheckpoint(rw http.ResponseWriter, r *http.Request) {
	var latest logState
	l := w.log(r.PathValue("hash"))
	if l != nil {
		l.mu.Lock()
		latest = logState{l.latest.Head, l.cosigned()}
		l.mu.Unlock()
	}
	switch {
	case len(latest.cosigned) > 0:
		rw.Header().Set("Content-Type", "text/plain; charset=utf-8")
		rw.Header().Set("Cache-Control", "no-store")
		rw.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = rw.Write(latest.cosigned)
	case latest.Size > 0:
		cause := errors.New("a crash lost the copy of the checkpoint; the next cosignature restores it")
		refusal(http.StatusServiceUnavailable, "unavailable", cause).ServeHTTP(rw, r)
	default:
		cause := errors.New("the witness has cosigned nothing for a log with this origin hash")
		refusal(http.StatusNotFound, "unknown-log", cause).ServeHTTP(rw, r)
	}
}
