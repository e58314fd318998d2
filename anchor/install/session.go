package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// maxLookupAge is how old a log's word that it does not know the install may be.
const maxLookupAge = 15 * time.Minute

// A latest is the install's latest statement, as far as it knows.
type latest struct {
	*anchor.Statement
	index      uint64
	checkpoint *policy.Checkpoint // of its receipt
}

// A session is one operation on an install, with the state as it was at its start.
type session struct {
	*Install
	opts   client.Options
	log    *policy.Log // nil until it is known
	latest *latest     // nil if there is none, or if unknown
	known  bool        // latest may be relied on, until the log says otherwise
	saved  frontier
	status Status
	// unsaved is why the latest statement's receipt could not be saved, if it could not.
	unsaved error
}

func (in *Install) newSession(opts client.Options) (*session, error) {
	in, err := in.reload()
	if err != nil {
		return nil, err
	}
	s := &session{Install: in, opts: opts, log: in.policy.Log(in.config.Log), saved: in.store.readFrontier()}
	s.status.ID, s.status.Private = in.ID(), in.config.Private
	switch l, err := in.store.readReceipt(in.ID(), in.policy); {
	case err == nil:
		s.adopt(l)
	case errors.Is(err, fs.ErrNotExist):
		s.known = s.saved.Unsent && s.log != nil
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	default:
		s.status.warn("receipt-damaged", 0, "%v; the next statement replaces it with the log's copy", err)
	}
	if s.log != nil {
		s.status.Log = s.log.Origin
	}
	return s, nil
}

// adopt takes l as the latest statement.
func (s *session) adopt(l *latest) {
	s.latest, s.known, s.log = l, true, l.checkpoint.Log
	st := &s.status
	st.Log, st.Anchored, st.Index, st.Closed = s.log.Origin, l.Seq, &l.index, l.Close
	st.Time, _ = l.checkpoint.Time()
	// A series that has left heads out never starts to publish them.
	st.Private = st.Private || l.Seq > 0 && l.Head == nil
}

// anchored returns the latest statement, or one of no records.
func (s *session) anchored() *anchor.Statement {
	if s.latest == nil {
		return &anchor.Statement{Root: new(anchor.Tree).Root()}
	}
	return s.latest.Statement
}

// lookUp asks the log for the latest statement. If that is news, it returns its receipt.
func (s *session) lookUp(ctx context.Context) (*anchor.Receipt, error) {
	answer, err := s.ask(ctx)
	if err != nil {
		return nil, err
	}
	had := s.latest
	if had != nil && (answer.Statement == nil || answer.Index < had.index) {
		return nil, fmt.Errorf("%s: %w: it leaves out the statement at index %d, for which %s is the log's own receipt; keep that file, and ask the operator whether the answer came from a cache or the log lost data",
			s.log.Origin, client.ErrUntrusted, had.index, s.ReceiptPath())
	}
	s.known, s.status.Log = true, s.log.Origin
	if answer.Statement == nil || had != nil && answer.Index == had.index {
		return nil, nil
	}
	c, err := client.New(s.policy, s.log, s.opts)
	if err != nil {
		return nil, err
	}
	// The earliest receipt has the best time, but may predate the policy's witnesses.
	logged, err := c.Receipt(ctx, answer.Index, 0)
	if err == nil && logged.Checkpoint.CheckQuorum() != nil {
		logged, err = c.Receipt(ctx, answer.Index, answer.Checkpoint.Size)
	}
	if err != nil {
		return nil, err
	}
	if string(logged.Receipt.Leaf) != string(answer.Statement.Bytes()) {
		return nil, fmt.Errorf("%s: %w: its receipt for index %d is not for the statement in its lookup", s.log.Origin, client.ErrUntrusted, answer.Index)
	}
	s.adopt(&latest{answer.Statement, answer.Index, logged.Checkpoint})
	return logged.Receipt, nil
}

// ask looks the install up. If its log is not known, that becomes the first that
// knows it, so that adding a log moves nobody; or, once all have said no, the first.
func (s *session) ask(ctx context.Context) (*anchor.Answer, error) {
	if s.log != nil {
		return s.askLog(ctx, s.log)
	}
	logs := rankLogs(s.policy, s.ID())
	if len(logs) == 0 {
		return nil, fmt.Errorf(`%s names no log; run "anchorlog init" again with the right policy`, s.store.path(policyFile))
	}
	var doubt error
	for _, log := range logs {
		answer, err := s.askLog(ctx, log)
		if err == nil && answer.Statement != nil {
			s.log = log
			return answer, nil
		}
		if err == nil && len(logs) > 1 {
			err = checkFresh(answer)
		}
		if err != nil {
			doubt = fmt.Errorf("finding the log that knows this key: %w", err)
		}
	}
	if doubt != nil {
		return nil, doubt
	}
	s.log = logs[0]
	return &anchor.Answer{}, nil
}

func (s *session) askLog(ctx context.Context, log *policy.Log) (*anchor.Answer, error) {
	c, err := client.New(s.policy, log, s.opts)
	if err != nil {
		return nil, err
	}
	_, answer, err := c.Lookup(ctx, s.ID())
	return answer, err
}

func checkFresh(answer *anchor.Answer) error {
	asOf, err := answer.Checkpoint.AsOf(time.Now())
	if err == nil && time.Since(asOf) > maxLookupAge {
		err = fmt.Errorf("it is as old as %s", asOf.Format(time.RFC3339))
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %w", answer.Checkpoint.Origin, client.ErrUntrusted, err)
	}
	return nil
}

// readChain holds the chain against the latest statement.
func (s *session) readChain(ctx context.Context, whole bool, purpose purpose) (reading, error) {
	p := pass{Install: s.Install, anchored: s.anchored(), saved: s.saved, purpose: purpose}
	r, err := p.read(ctx, whole)
	if isAlarm(err) {
		s.status.Records = r.end.Records
		if s.saved.Records > 0 {
			// What a full read found, a quick one must not pass over later.
			s.saved = frontier{First: s.saved.First}
			_ = s.store.writeFrontier(s.saved) // the alarm matters more than a failure here
		}
	}
	if err == nil && s.status.Closed && r.end.Records > s.latest.Seq {
		s.status.Records = r.end.Records
		err = alarm("closed", `the series was closed at record %d, so the %d after it cannot be anchored; start a new series with "anchorlog init --new-key", and keep both ids in the roster. If you did not close it, somebody else holds the key`,
			s.latest.Seq, r.end.Records-s.latest.Seq)
	}
	return r, err
}

// statusTimeout bounds the lookup of Status, which can do without it.
const statusTimeout = 10 * time.Second

// Status checks the whole chain against the latest statement, and says how far
// behind that is. It sends no statement and needs no key.
//
// It asks the log which statement is the latest, unless opts is nil. If the log is
// away, the saved receipt serves, with a warning. An error may come with a status.
func (in *Install) Status(ctx context.Context, opts *client.Options) (*Status, error) {
	s, err := in.newSession(client.Options{})
	if err != nil {
		return nil, err
	}
	var doubt error
	if opts != nil {
		s.opts = *opts
		// The log comes before the chain, or a live chain would look cut.
		lookupCtx, cancel := context.WithTimeout(ctx, statusTimeout)
		_, doubt = s.lookUp(lookupCtx)
		cancel()
		s.status.Checked.Log = doubt == nil
		if s.known && errors.Is(doubt, client.ErrUnreachable) {
			s.status.warn("unreachable", 0, "%v; so this is by what the install remembers, and the log may know of more", doubt)
			doubt = nil
		}
	} else if !s.known {
		doubt = fmt.Errorf("%w: there is no saved receipt, so only the log can say what is anchored", client.ErrUnreachable)
	}
	r, err := s.readChain(ctx, true, toLook)
	if err != nil {
		return &s.status, err
	}
	r.report(&s.status)
	return &s.status, doubt
}
