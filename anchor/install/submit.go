package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

const (
	// DefaultHeartbeat is how often an install with nothing new shows that it is alive.
	DefaultHeartbeat = time.Hour

	// maxConflicts bounds the race with a clone that holds the same key.
	maxConflicts = 3

	minBackoff = 250 * time.Millisecond
	maxBackoff = 5 * time.Minute
)

// A request says what an attempt is to do besides anchoring new records.
type request struct {
	whole bool // read the whole chain
	// With nothing new: send a heartbeat if beat is set or the latest statement is
	// older than maxAge; or else, if confirm is set, ask the log whether it is the latest.
	beat    bool
	maxAge  time.Duration
	confirm bool

	close    bool
	atAnchor bool // leave the chain out of it
}

// Submit anchors the records that the seal covers, and saves the receipt. Its cost
// is that of the new records. With nothing new, it confirms the latest statement
// with the log or, if that is nearly an hour old, sends a heartbeat.
// An error may come with a status.
func (in *Install) Submit(ctx context.Context, opts client.Options) (*Status, error) {
	return in.persist(ctx, opts, request{confirm: true, maxAge: DefaultHeartbeat * 9 / 10})
}

// Close checks the whole chain, anchors what is new, and ends the series. It first
// seals what a crashed recorder left, and fails if such records would be left out.
func (in *Install) Close(ctx context.Context, opts client.Options) (*Status, error) {
	return in.persist(ctx, opts, request{close: true, whole: true, confirm: true})
}

// CloseAtAnchor ends the series at its latest statement without reading the
// chain, for one that was lost or no longer extends its anchor.
func (in *Install) CloseAtAnchor(ctx context.Context, opts client.Options) (*Status, error) {
	return in.persist(ctx, opts, request{close: true, atAnchor: true, confirm: true})
}

func (in *Install) persist(ctx context.Context, opts client.Options, req request) (*Status, error) {
	deadline := time.Now().Add(in.RetryFor)
	for failures := 0; ; failures++ {
		status, err := in.attempt(ctx, opts, req)
		wait := backoff(failures, err)
		if !isPassing(err) || time.Until(deadline) < wait || !sleep(ctx, wait) {
			return status, err
		}
	}
}

// isPassing reports whether the same request may succeed in a moment.
func isPassing(err error) bool {
	if p, ok := errors.AsType[*client.Problem](err); ok {
		return p.Status == http.StatusTooManyRequests || p.Status >= http.StatusInternalServerError
	}
	return errors.Is(err, client.ErrUnreachable)
}

// backoff returns a jittered wait that doubles with each failure, on top of any Retry-After.
func backoff(failures int, err error) time.Duration {
	wait := min(minBackoff<<min(failures, 20), maxBackoff)
	return retryAfter(err) + wait/2 + rand.N(wait/2)
}

func retryAfter(err error) time.Duration {
	if p, ok := errors.AsType[*client.Problem](err); ok {
		return p.RetryAfter
	}
	return 0
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// attempt does a request once. The lock keeps one statement in flight per install.
func (in *Install) attempt(ctx context.Context, opts client.Options, req request) (*Status, error) {
	unlock, err := in.store.lock(ctx)
	if err != nil {
		if _, cause := in.reload(); cause != nil {
			return nil, cause
		}
		// Nobody holds a lock whose file cannot be made, and the log takes only one of two rival statements anyway.
		if _, missing := os.Stat(in.store.path(lockFile)); !errors.Is(missing, fs.ErrNotExist) {
			return nil, err
		}
		unlock = func() {}
	}
	defer unlock()
	s, err := in.newSession(opts)
	if err != nil {
		return nil, err
	}
	key, err := s.store.readKey()
	if err != nil {
		return nil, err
	}
	if key.id() != s.ID() {
		return nil, fmt.Errorf(`%s is not the key of install %s; run "anchorlog init" again to go on with that key`, s.store.path(keyFile), s.ID())
	}
	s.status.Private = s.status.Private || key.private
	if req.whole {
		durable.Sweep(s.ReceiptPath())
	}
	err = s.run(ctx, key, req)
	if s.unsaved != nil {
		s.status.warn("receipt-not-saved", 0, "%v; the statement is in the log, and a later submit fetches its receipt once that can be saved", s.unsaved)
	}
	return &s.status, err
}

// run sends what the request calls for, and builds on the log's latest statement if that is news.
func (s *session) run(ctx context.Context, key installKey, req request) error {
	for conflicts := 0; ; conflicts++ {
		if !s.known || conflicts > 0 {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		err := s.sendAndBeat(ctx, key, req)
		// A refusal is not authenticated, so a lookup says what the conflict is.
		if p, ok := errors.AsType[*client.Problem](err); !ok || p.Status != http.StatusConflict || conflicts == maxConflicts {
			return err
		}
	}
}

// catchUp brings the state up to the log's.
func (s *session) catchUp(ctx context.Context) error {
	receipt, err := s.lookUp(ctx)
	if err != nil {
		return err
	}
	s.status.Checked.Log = true
	if s.config.Log != s.log.Origin || s.config.Private != s.status.Private {
		s.config.Log, s.config.Private = s.log.Origin, s.status.Private
		if err := s.store.writeConfig(s.config); err != nil {
			s.status.warn("settings-not-saved", 0, "%v; anchoring goes on without them", err)
		}
	}
	if receipt != nil {
		s.saveReceipt(receipt)
	}
	return nil
}

// saveReceipt never stops anchoring, since the log has every receipt and only the key is needed to go on.
func (s *session) saveReceipt(receipt *anchor.Receipt) {
	s.unsaved = s.store.write(receiptFile, receipt.Bytes())
	if s.unsaved != nil && s.saved.Unsent {
		// The state must stop saying that nothing was ever sent. On a full disk even a failed write does that, by emptying the file.
		s.saved = frontier{}
		_ = s.store.writeFrontier(s.saved)
	}
}

// isBeatDue reports whether a statement is called for even with nothing new.
func (s *session) isBeatDue(req request) bool {
	return req.beat || req.maxAge > 0 && time.Since(s.status.Time).Abs() > req.maxAge
}

// sendAndBeat is send for a state folder that may have stopped taking receipts. What
// follows the saved receipt is then the same statement each time, which the log takes
// as a repeat. So a heartbeat that is due goes on top, or the install would fall silent.
func (s *session) sendAndBeat(ctx context.Context, key installKey, req request) error {
	mayRepeat, beatDue := !s.status.Checked.Log, s.isBeatDue(req)
	if err := s.send(ctx, key, req); err != nil {
		return err
	}
	if !mayRepeat || !beatDue || s.unsaved == nil || s.status.Closed {
		return nil
	}
	last := s.anchored()
	heartbeat := anchor.Statement{Seq: last.Seq, Root: last.Root, Head: last.Head, Prev: anchor.LeafHash(last.Bytes())}
	return s.post(ctx, key, &heartbeat)
}

// send makes the next statement, if one is called for, and sends it.
func (s *session) send(ctx context.Context, key installKey, req request) (err error) {
	before := s.anchored()
	next := anchor.Statement{Seq: before.Seq, Root: before.Root, Head: before.Head, Close: req.close}
	r := reading{end: s.saved}
	if !req.atAnchor {
		if req.close && !before.Close {
			r, err = s.readToClose(ctx)
		} else {
			r, err = s.readChain(ctx, req.whole, toAnchor)
		}
		if err != nil {
			return err
		}
		next.Seq, next.Root, next.Head = r.end.Records, r.prover.Root(), &r.end.Head
		s.status.Records = r.end.Records
	}
	if next.Seq == 0 || s.status.Private {
		next.Head = nil
	}
	if s.latest == nil {
		next.Log = s.log.Origin
	} else if next.Prev = anchor.LeafHash(before.Bytes()); before.Seq > 0 && next.Seq > before.Seq {
		if next.Proof, err = r.prover.ConsistencyProof(); err != nil {
			return err
		}
	}

	switch {
	case s.latest == nil, !before.Close && (next.Seq > before.Seq || req.close || s.isBeatDue(req)):
		err = s.post(ctx, key, &next)
	case req.confirm && !s.status.Checked.Log:
		// Only the latest statement can be sent again, so this finds out a restored backup.
		_, err = s.submit(ctx, before.Bytes())
	}
	if err != nil || req.atAnchor {
		return err
	}
	r.report(&s.status)
	unchanged := r.end.File == s.saved.File && r.end.Records == s.saved.Records && !r.whole
	// A frontier that is ahead of the saved receipt would be of no use.
	if unchanged || s.unsaved != nil {
		return nil
	}
	if err := s.store.writeFrontier(r.end); err != nil {
		s.status.warn("frontier-not-saved", 0, "%v; so the next submit reads the whole chain", err)
	}
	return nil
}

// post sends a new statement. A crash before its receipt is saved loses nothing: see the package comment.
func (s *session) post(ctx context.Context, key installKey, next *anchor.Statement) error {
	leaf, err := next.Sign(key.PrivateKey)
	if err != nil {
		return err
	}
	logged, err := s.submit(ctx, leaf)
	if err != nil {
		return err
	}
	s.status.Added += next.Seq - s.status.Anchored
	s.status.Logged = true
	s.adopt(&latest{next, logged.Receipt.Index, logged.Checkpoint})
	s.saveReceipt(logged.Receipt)
	return nil
}

func (s *session) submit(ctx context.Context, leaf []byte) (*client.Logged, error) {
	c, err := client.New(s.policy, s.log, s.opts)
	if err != nil {
		return nil, err
	}
	logged, err := c.Submit(ctx, leaf)
	if p, ok := errors.AsType[*client.Problem](err); ok && p.Reason == "not-admitted" {
		return nil, fmt.Errorf("%w; get a token from the log's operator and set ANCHORLOG_TOKEN", err)
	}
	s.status.Checked.Log = err == nil
	return logged, err
}
