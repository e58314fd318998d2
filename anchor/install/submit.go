package install

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// DefaultHeartbeat is how often an install with nothing new shows that it is alive.
const DefaultHeartbeat = time.Hour

// The waits between failed attempts double from minBackoff to maxBackoff.
const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 5 * time.Minute
)

// A submitFunc sends a signed statement to a client's log.
type submitFunc func(ctx context.Context, c *client.Client, leaf []byte) (*client.Logged, error)

// A request says what an attempt is to do besides anchoring new records.
type request struct {
	// whole reads every record, and not only the new ones.
	whole bool
	// beat sends a statement even with nothing new, which is a heartbeat.
	beat bool
	// maxAge, unless zero, sends a heartbeat if the latest statement is older than that.
	maxAge time.Duration
	// confirm, if no statement is to be made, checks with the log that the saved one is the latest.
	confirm bool
	// close ends the series.
	close bool
	// atAnchor repeats what the latest statement says of the chain, without reading it.
	atAnchor bool
	// via, unless nil, sends statements in place of [client.Client.Submit].
	via submitFunc
}

// Submit anchors the records that the seal covers, and saves the receipt. Its cost
// is that of the new records. With nothing new, it confirms the latest statement
// with the log or, if that is nearly an hour old, sends a heartbeat.
// An error may come with a status.
func (in *Install) Submit(ctx context.Context, opts client.Options) (*Status, error) {
	return in.attemptAndKeep(ctx, opts, request{confirm: true, maxAge: DefaultHeartbeat * 9 / 10})
}

// Close checks the whole chain, anchors what is new, and ends the series. It first
// seals what a crashed recorder left, and fails if such records would be left out.
func (in *Install) Close(ctx context.Context, opts client.Options) (*Status, error) {
	return in.attemptAndKeep(ctx, opts, request{close: true, whole: true, confirm: true})
}

// CloseAtAnchor ends the series at its latest statement without reading the
// chain, for one that was lost or no longer extends its anchor.
func (in *Install) CloseAtAnchor(ctx context.Context, opts client.Options) (*Status, error) {
	return in.attemptAndKeep(ctx, opts, request{close: true, atAnchor: true, confirm: true})
}

// attemptWithRetries repeats a request while the log is away or busy, for at most RetryFor.
func (in *Install) attemptWithRetries(ctx context.Context, opts client.Options, req request) (*Status, error) {
	deadline := time.Now().Add(in.RetryFor)
	waits := newWaits()
	var status *Status
	attempt := func() (err error) {
		status, err = in.attempt(ctx, opts, req)
		return err
	}
	err := retry.Do(ctx, attempt, func(err error) (time.Duration, bool) {
		wait := retryAfter(err) + waits.NextBackOff()
		return wait, isTemporary(err) && wait <= time.Until(deadline)
	})
	return status, err
}

// newWaits returns the waits between failed attempts. Any Retry-After comes on top.
func newWaits() retry.Waits { return retry.Jittered(minBackoff, maxBackoff) }

// isTemporary reports whether the same request may succeed in a moment.
func isTemporary(err error) bool {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.Status == http.StatusTooManyRequests || problem.Status >= http.StatusInternalServerError
	}
	return errors.Is(err, client.ErrUnreachable)
}

// retryAfter returns how long the log asked to be left alone, or 0.
func retryAfter(err error) time.Duration {
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problem.RetryAfter
	}
	return 0
}

// attempt does a request once.
func (in *Install) attempt(ctx context.Context, opts client.Options, req request) (*Status, error) {
	unlock, err := in.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s, err := in.newSession(opts)
	if err != nil {
		return nil, err
	}
	s.writes = true
	s.via = req.via
	key, err := s.state.ReadKey()
	if err != nil {
		return nil, err
	}
	if key.ID() != s.ID() {
		return nil, remedy.Errorf(remedy.OtherKey, "%s is not the key of install %s", s.state.File(statedir.KeyFile), s.ID())
	}
	s.status.Private = s.status.Private || key.Private
	if req.whole {
		durable.Sweep(s.ReceiptPath())
	}
	err = s.run(ctx, key, req)
	if s.saveErr != nil {
		s.status.warn("receipt-not-saved", 0,
			"%v; the statement is in the log, and a later submit fetches its receipt once that can be saved", s.saveErr)
	}
	return &s.status, err
}

// lock keeps an install to one statement in flight, if its state folder can be locked at all.
func (in *Install) lock(ctx context.Context) (unlock func(), err error) {
	unlock, lockErr := in.state.Lock(ctx)
	if lockErr == nil {
		return unlock, nil
	}
	// If there is no install here, that explains the failure better.
	if _, err := in.reload(); err != nil {
		return nil, err
	}
	// Nobody holds a lock whose file cannot be made, and the log takes only one of two rival statements anyway.
	if in.state.LockIsMissing() {
		return func() {}, nil
	}
	return nil, lockErr
}
