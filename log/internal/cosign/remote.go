package cosign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

const (
	witnessTimeout   = 10 * time.Second
	maxWitnessReply  = 64 << 10
	witnessClockSkew = time.Minute
	// sizeTries is how often a checkpoint is offered to a witness that keeps naming another size of its own.
	sizeTries = 3
)

// errOutOfBudget is a witness that has named its size, and cannot be asked again just yet.
var errOutOfBudget = errors.New("its budget allows no further request yet")

// A remote is one witness, kept current by its own goroutine whether or not a quorum needs it.
type remote struct {
	*policy.Witness
	cfg    Config
	client *client.Client // fetches the checkpoint that the witness holds
	budget *budget

	round atomic.Pointer[round] // the latest; earlier ones are abandoned
	work  wake.Signal           // raised when the witness is to be asked about round

	failing  atomic.Bool   // the last request failed
	cosigned atomic.Uint64 // the size that it last cosigned
	lastSeen atomic.Int64  // when it did, in Unix seconds by our clock
	answered atomic.Int64  // when it last cosigned or said that it holds a later checkpoint, likewise
	// missed counts the rounds in a row that had their quorum and then waited for this witness in vain.
	missed atomic.Int32
	// rationed is set while it waits for its budget, and pausedBy while it waits after a failure.
	rationed atomic.Bool
	pausedBy atomic.Pointer[error]

	// Only the goroutine of run uses these.
	size           uint64 // of the tree that the witness is believed to hold
	pauses         pauses
	pausedUntil    time.Time // before which it is not asked again
	skewComplaints complaint.Throttle
}

// run asks the witness about each round until ctx ends. After a failure it waits, and asks again.
func (w *remote) run(ctx context.Context) {
	logger := w.cfg.Logger.With("witness", w.Name)
	var finished *round
	for {
		// The pause may be one that began under another policy.
		if !retry.Sleep(ctx, time.Until(w.pausedUntil)) {
			return
		}
		w.pausedBy.Store(nil)
		select {
		case <-ctx.Done():
			return
		case <-w.work:
		}
		if w.round.Load() == finished {
			continue // this round began during the wait below, and has had its request
		}
		w.awaitBudget(ctx)
		if ctx.Err() != nil {
			return
		}
		r := w.round.Load()
		line, err := w.cosign(ctx, r)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errOutOfBudget) {
			w.work.Raise()
			continue
		}
		a := answer{line: line, err: err}
		failed := !a.agrees()
		wasFailing := w.failing.Swap(failed)
		switch {
		case failed && !wasFailing:
			logger.Warn("a witness does not cosign", "cause", err)
		case wasFailing && !failed:
			logger.Info("a witness is back")
		}
		r.record(w, a)
		if !failed {
			finished = r
			w.answered.Store(time.Now().Unix())
			w.pauses.reset()
			continue
		}
		w.pausedBy.Store(&err)
		w.pausedUntil = time.Now().Add(w.pauses.after(err))
		w.work.Raise()
	}
}

// awaitBudget returns once the budget allows a request, or ctx has ended.
func (w *remote) awaitBudget(ctx context.Context) {
	wait := w.budget.wait(time.Now())
	if wait > 0 {
		w.rationed.Store(true)
		retry.Sleep(ctx, wait)
		w.rationed.Store(false)
	}
}

// whySilent says why the witness has given no answer in the latest round.
func (w *remote) whySilent() string {
	cause := w.pausedBy.Load()
	switch {
	case cause != nil:
		return (*cause).Error()
	case w.rationed.Load():
		return fmt.Sprintf("its budget allows the next request in %v", w.budget.wait(time.Now()).Round(time.Second))
	}
	return "no answer yet"
}

// cosign speaks C2SP tlog-witness, and returns the verified cosignature line.
func (w *remote) cosign(ctx context.Context, r *round) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	w.size = max(w.size, w.cosigned.Load()) // another front end may have moved it on
	for range sizeTries {
		if w.budget.wait(time.Now()) > 0 {
			return nil, errOutOfBudget
		}
		resp, err := w.post(ctx, r)
		if err != nil {
			return nil, err
		}
		reply := resp.body
		switch resp.status {
		case http.StatusOK:
			return w.accept(r, reply)
		case http.StatusConflict: // the witness holds another size than we believed, and says which
			size, err := strconv.ParseUint(strings.TrimSuffix(string(reply), "\n"), 10, 63)
			if err != nil {
				return nil, w.examine(ctx, fmt.Errorf("HTTP 409 without a size: %.100q", reply))
			}
			if size > r.head.Size {
				return nil, w.examineLarger(ctx, size)
			}
			w.size = size
		case http.StatusUnprocessableEntity: // the proof does not lead from the witness's tree to ours
			return nil, w.examine(ctx, fmt.Errorf("%w: HTTP 422: %.100q", errDisputed, reply))
		case http.StatusNotFound, http.StatusForbidden:
			return nil, fmt.Errorf("HTTP %d: check its URL, and that its policy has this log's line", resp.status)
		default:
			return nil, &refusal{resp}
		}
	}
	return nil, errors.New("it names another size at each try")
}

// post offers the checkpoint, with a proof that it extends the tree that the witness is believed to hold.
func (w *remote) post(ctx context.Context, r *round) (response, error) {
	old := min(w.size, r.head.Size)
	proof, err := w.cfg.Tree.ProveConsistency(ctx, old, r.head.Size)
	if err != nil {
		return response{}, err
	}
	body := fmt.Appendf(nil, "old %d\n", old)
	for _, h := range proof {
		body = fmt.Appendf(body, "%s\n", h)
	}
	body = append(body, '\n')
	body = append(body, r.checkpoint...)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+"/add-checkpoint", bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	w.budget.spend(time.Now())
	resp, err := w.cfg.HTTP.Do(req)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxWitnessReply))
	if resp.StatusCode < http.StatusTooManyRequests {
		return response{status: resp.StatusCode, body: reply}, err
	}
	// Only the header is wanted of the problem, and that counts even if the body broke off.
	problem := client.ReadProblem(&http.Response{Header: resp.Header, Body: http.NoBody})
	return response{status: resp.StatusCode, body: reply, retryAfter: problem.RetryAfter}, nil
}

// accept picks the witness's own line out of its reply, and verifies it as a client will.
func (w *remote) accept(r *round, reply []byte) ([]byte, error) {
	errInvalid := errors.New("its reply holds no valid cosignature by the policy's key for it")
	n, err := note.Open(slices.Concat(r.checkpoint, reply), note.VerifierList(w.Key))
	if err != nil || n.Text != r.head.Text() {
		return nil, errInvalid
	}
	line := fmt.Appendf(nil, "— %s %s\n", n.Sigs[0].Name, n.Sigs[0].Base64)
	c, err := w.cfg.Policy.Open(slices.Concat(r.checkpoint, line))
	if err != nil || len(c.Cosignatures) != 1 {
		return nil, errInvalid
	}
	ahead := time.Until(c.Cosignatures[0].Time)
	if ahead.Abs() > witnessClockSkew && w.skewComplaints.Due() {
		w.cfg.Logger.Warn("a witness's clock and this machine's disagree; auditors discount a cosignature with the wrong time",
			"witness", w.Name, "ahead", ahead.Round(time.Second))
	}
	w.size = r.head.Size
	w.cosigned.Store(r.head.Size)
	w.lastSeen.Store(time.Now().Unix())
	return line, nil
}

// examineLarger judges a witness that holds more leaves than it was offered. That
// is normal after a crash before publication, and with several front ends.
func (w *remote) examineLarger(ctx context.Context, size uint64) error {
	stored, err := w.cfg.Tree.IntegratedSize(ctx)
	if err != nil {
		return err
	}
	if size > stored {
		return w.examine(ctx, fmt.Errorf("%w: %d leaves, where storage has %d", errDisputed, size, stored))
	}
	w.size = size
	return w.examine(ctx, errOvertaken)
}

// examine asks a witness that has refused to show its checkpoint. A bare claim proves nothing,
// and is returned as it is. But a checkpoint that this log signed, and that storage lacks, stops the log.
func (w *remote) examine(ctx context.Context, claim error) error {
	held, err := w.client.WitnessCheckpoint(ctx, w.Witness)
	if err != nil {
		return claim
	}
	err = w.cfg.Tree.CheckHolds(ctx, "our checkpoint that the witness "+w.Name+" holds", held.Head)
	if err != nil {
		w.cfg.StopIfLost(err)
		return err
	}
	return claim
}
