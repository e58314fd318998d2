package install

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// maxConflicts bounds the race with a clone that holds the same key.
const maxConflicts = 3

// run sends what the request calls for. If the log has a later statement than the session knew, it builds on that.
func (s *session) run(ctx context.Context, key statedir.Key, req request) error {
	for conflicts := 0; ; conflicts++ {
		// A refusal is not authenticated, so after a conflict a lookup says what the log has.
		if !s.latestKnown || conflicts > 0 || s.inEndedLog() {
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		err := s.sendAndBeat(ctx, key, req)
		if !isConflict(err) || conflicts == maxConflicts {
			return err
		}
	}
}

func isConflict(err error) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	return ok && problem.Status == http.StatusConflict
}

// catchUp brings the state folder up to what the log has.
func (s *session) catchUp(ctx context.Context) error {
	if err := s.lookUp(ctx); err != nil {
		return err
	}
	s.status.Checked.Log = !s.archiveAway
	s.saveConfig()
	s.redate(ctx)
	s.saveReceipt()
	return nil
}

// saveConfig saves what the session has learnt of the install's settings.
func (s *session) saveConfig() {
	if s.config.Log != s.log.Origin || s.config.Private != s.status.Private {
		s.config.Log = s.log.Origin
		s.config.Private = s.status.Private
		if err := s.state.WriteConfig(s.config); err != nil {
			s.status.warn("settings-not-saved", 0, "%v; anchoring goes on without them", err)
		}
	}
}

// sendAndBeat is send for a state folder that may have stopped taking receipts. What
// follows the saved receipt is then the same statement each time, which the log takes
// as a repeat. So a heartbeat that is due goes on top, or the install would fall silent.
func (s *session) sendAndBeat(ctx context.Context, key statedir.Key, req request) error {
	// Sending changes both of these, so they are taken first.
	mayRepeat := !s.status.Checked.Log
	beatDue := s.isBeatDue(req)
	if err := s.send(ctx, key, req); err != nil {
		return err
	}
	needsOwnBeat := mayRepeat && beatDue && s.saveErr != nil && !s.status.Closed
	if !needsOwnBeat {
		return nil
	}
	last := s.anchored()
	heartbeat := anchor.Statement{Seq: last.Seq, Root: last.Root, Head: last.Head, Prev: anchor.LeafHash(last.Bytes())}
	return s.signAndSubmit(ctx, key, &heartbeat)
}

// isBeatDue reports whether a statement is called for even with nothing new.
func (s *session) isBeatDue(req request) bool {
	tooOld := req.maxAge > 0 && time.Since(s.status.Time).Abs() > req.maxAge
	return req.beat || tooOld
}

// send reads the chain and sends the next statement, if one is called for.
func (s *session) send(ctx context.Context, key statedir.Key, req request) error {
	if req.atAnchor {
		return s.sendNext(ctx, key, req, nil)
	}
	found, err := s.readToSend(ctx, req)
	if err != nil {
		return err
	}
	s.status.Records = found.end.Records
	if err := s.sendWithLedger(ctx, key, req, &found); err != nil {
		return err
	}
	s.status.include(found)
	s.saveFrontier(found)
	return nil
}

func (s *session) readToSend(ctx context.Context, req request) (reading, error) {
	if req.close && !s.anchored().Close {
		return s.readToClose(ctx)
	}
	return s.readChain(ctx, req.whole || s.mustMove(), toAnchor)
}

// sendNext sends the statement about what was found, if it is called for. found is nil if the chain was not read.
func (s *session) sendNext(ctx context.Context, key statedir.Key, req request, found *reading) error {
	last := s.anchored()
	next, err := s.nextStatement(found, req.close)
	if err != nil {
		return err
	}
	isFirst := s.latest == nil
	hasNews := next.Seq > last.Seq || req.close || s.isBeatDue(req)
	switch {
	case s.mustMove():
		return s.move(ctx, key, next)
	case isFirst:
		retired, _ := s.RetiredIDs() // a pack reports a folder that cannot be read
		if len(retired) > 0 {
			s.keepLookupBeforeFirst(ctx, s.log)
		}
		return s.signAndSubmit(ctx, key, next)
	case hasNews && !last.Close:
		return s.signAndSubmit(ctx, key, next)
	case req.confirm && !s.status.Checked.Log && !s.inEndedLog():
		// Only the latest statement can be sent again, so this finds out a restored backup.
		if _, err := s.submit(ctx, last.Bytes()); err != nil {
			return err
		}
		s.redate(ctx)
		s.saveReceipt()
	}
	return nil
}

// nextStatement returns the unsigned statement that follows the latest.
// If found is nil, it is about the same records.
func (s *session) nextStatement(found *reading, closing bool) (*anchor.Statement, error) {
	last := s.anchored()
	next := &anchor.Statement{Seq: last.Seq, Root: last.Root, Head: last.Head, Close: closing}
	if found != nil {
		next.Seq = found.end.Records
		next.Root = found.prover.Root()
		next.Head = &found.end.Head
	}
	if next.Seq == 0 || s.status.Private {
		next.Head = nil
	}
	if s.mustMove() {
		next.Log = s.destination.Origin
		return next, nil
	}
	if s.latest == nil {
		next.Log = s.log.Origin
		return next, nil
	}
	next.Prev = anchor.LeafHash(last.Bytes())
	if last.Seq > 0 && next.Seq > last.Seq {
		proof, err := found.prover.ConsistencyProof()
		if err != nil {
			return nil, err
		}
		next.Proof = proof
	}
	return next, nil
}

// signAndSubmit sends a new statement. A crash before its receipt is saved loses nothing: see the package comment.
func (s *session) signAndSubmit(ctx context.Context, key statedir.Key, next *anchor.Statement) error {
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
	s.adoptLogged(logged)
	s.saveReceipt()
	return nil
}

// submit sends a signed statement to the install's log.
func (s *session) submit(ctx context.Context, leaf []byte) (*client.Logged, error) {
	c, err := client.New(s.policy, s.log, s.opts)
	if err != nil {
		return nil, err
	}
	var logged *client.Logged
	if s.via != nil {
		logged, err = s.via(ctx, c, leaf)
	} else {
		logged, err = c.Submit(ctx, leaf)
	}
	problem, refused := errors.AsType[*client.Problem](err)
	if refused && problem.Reason == "not-admitted" {
		return nil, fmt.Errorf("%w; get a token from the log's operator and set ANCHORLOG_TOKEN", err)
	}
	s.status.Checked.Log = err == nil
	return logged, err
}

// saveReceipt saves the latest statement's, unless it is saved already. That never stops
// anchoring, since the log has every receipt and only the key is needed to go on.
func (s *session) saveReceipt() {
	if s.latest == nil || s.latest == s.savedLatest || s.latest.Receipt == nil {
		return
	}
	s.saveErr = s.replaceReceipt()
	if s.saveErr != nil && s.saved.Unsent {
		// The state must stop saying that nothing was ever sent.
		// On a full disk even a failed write does that, by emptying the file.
		s.saved = statedir.Frontier{}
		_ = s.state.WriteFrontier(s.saved)
	}
}

// replaceReceipt first puts the saved receipt aside, if the install has left its log.
func (s *session) replaceReceipt() error {
	if s.savedLatest != nil && s.savedLatest.Log != s.latest.Log {
		if err := s.state.KeepLastReceipt(s.savedLatest); err != nil {
			return err
		}
	}
	if err := s.state.WriteReceipt(s.latest.Receipt); err != nil {
		return err
	}
	s.savedLatest = s.latest
	return nil
}

// saveFrontier lets the next submit start where this one's reading ended.
func (s *session) saveFrontier(found reading) {
	unchanged := found.end.File == s.saved.File && found.end.Records == s.saved.Records && !found.whole
	// A frontier that is ahead of the saved receipt would be of no use.
	if unchanged || s.saveErr != nil {
		return
	}
	if err := s.state.WriteFrontier(found.end); err != nil {
		s.status.warn("frontier-not-saved", 0, "%v; so the next submit reads the whole chain", err)
	}
}
