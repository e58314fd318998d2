package install

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// maxLookupAge is how old a log's word that it does not know the install may be.
const maxLookupAge = 15 * time.Minute

// A session is one operation on an install. It has its own copy of the Install, read at its start.
type session struct {
	*Install
	opts client.Options
	// via is that of the request.
	via submitFunc
	// offline forbids any request.
	offline bool
	// writes says that the session holds the lock, and may save what it learns.
	writes bool
	// log is the one that holds the install's series, or nil until that is known.
	log *policy.Log
	// latest is nil if the install has made no statement, or if the session does not know of one.
	latest *statedir.Latest
	// latestKnown says that latest may be relied on, even if nil, until the log says otherwise.
	latestKnown bool
	// ends has the install's last known statement in each log that has ended (move.go).
	ends []*statedir.Latest
	// destination is the live log to move to, and archiveAway says that a log which has ended gave no final lookup.
	destination *policy.Log
	archiveAway bool
	// savedLatest is what the saved receipt holds, or nil.
	savedLatest *statedir.Latest
	// saved is the frontier in the state folder.
	saved statedir.Frontier
	// status is what the operation will return.
	status Status
	// saveErr is why the latest statement's receipt could not be saved, if it could not.
	saveErr error
}

// newSession reads the state folder. It makes no request.
func (in *Install) newSession(opts client.Options) (*session, error) {
	in, err := in.reload()
	if err != nil {
		return nil, err
	}
	s := &session{
		Install: in,
		opts:    opts,
		log:     in.policy.Log(in.config.Log),
		saved:   in.state.ReadFrontier(),
		status:  Status{ID: in.ID(), Private: in.config.Private},
	}
	latest, err := in.state.ReadReceipt(in.ID(), in.policy)
	switch {
	case err == nil:
		s.savedLatest = latest
		s.adopt(latest)
	case errors.Is(err, fs.ErrNotExist):
		s.latestKnown = s.saved.Unsent && s.log != nil
	case errors.Is(err, fs.ErrPermission):
		return nil, err
	default:
		s.status.warn("receipt-damaged", 0, "%v; the next statement replaces it with the log's copy", err)
	}
	s.recallEnds()
	if s.log != nil {
		s.status.Log = s.log.Origin
		s.status.LogEnded = s.inEndedLog()
	}
	return s, nil
}

// adopt takes a statement as the latest.
func (s *session) adopt(latest *statedir.Latest) {
	s.latest = latest
	s.latestKnown = true
	s.log = latest.Log

	s.status.Log = s.log.Origin
	s.status.LogEnded = s.inEndedLog()
	s.status.Anchored = latest.Seq
	s.status.Index = &latest.Index
	s.status.Closed = latest.Close
	s.status.Time = time.Time{}
	if latest.Checkpoint != nil {
		s.status.Time, _ = latest.Checkpoint.Time()
	}
	// A series that has left heads out never starts to publish them.
	if latest.Seq > 0 && latest.Head == nil {
		s.status.Private = true
	}
}

// adoptLogged is adopt for a statement that a log has just given with its receipt.
func (s *session) adoptLogged(logged *client.Logged) {
	s.adopt(&statedir.Latest{
		Statement: logged.Statement, Index: logged.Receipt.Index, Log: logged.Checkpoint.Log,
		Receipt: logged.Receipt, Checkpoint: logged.Checkpoint,
	})
}

// anchored returns the latest statement, or one of no records.
func (s *session) anchored() *anchor.Statement {
	if s.latest == nil {
		return &anchor.Statement{Root: new(anchor.Tree).Root()}
	}
	return s.latest.Statement
}

// lookUp asks the log for the latest statement, and adopts it if the session did not have that one.
func (s *session) lookUp(ctx context.Context) error {
	answer, err := s.askOwnLog(ctx)
	if err != nil || s.inEndedLog() {
		return err
	}
	had := s.latest
	if had != nil && had.Log != s.log {
		had = nil // the install has moved since
	}
	wentBack := had != nil && (answer.Statement == nil || answer.Index < had.Index)
	if wentBack {
		return fmt.Errorf("%s: %w: it leaves out the statement at index %d, for which %s is the log's own receipt; "+
			"keep that file, and ask the operator whether the answer came from a cache or the log lost data",
			s.log.Origin, client.ErrUntrusted, had.Index, s.ReceiptPath())
	}
	s.latestKnown = true
	if s.latest == nil {
		s.status.Log = s.log.Origin
		s.status.LogEnded = false
	}

	alreadyHad := had != nil && answer.Index == had.Index
	if answer.Statement == nil || alreadyHad {
		return nil
	}
	logged, err := s.fetchReceipt(ctx, answer.Statement, answer.Index, answer.Checkpoint.Size)
	if err != nil {
		return err
	}
	s.adoptLogged(logged)
	return nil
}

// redate fetches the latest statement's receipt again if it has no time under a history. The new one
// has the proof under which the policy of its day counts. If the log gives none, the statement stays undated.
func (s *session) redate(ctx context.Context) {
	if s.latest == nil || !s.status.Time.IsZero() || len(s.policy.Earlier) == 0 || s.archiveAway {
		return
	}
	logged, err := s.fetchReceipt(ctx, s.latest.Statement, s.latest.Index, 0)
	if err == nil && logged.Checkpoint.CheckQuorum() == nil {
		s.adoptLogged(logged)
	}
}

// fetchReceipt gets the receipt for a statement. laterSize, unless 0, is that of a checkpoint which has the policy's quorum.
func (s *session) fetchReceipt(ctx context.Context, statement *anchor.Statement, index, laterSize uint64) (*client.Logged, error) {
	c, err := client.New(s.policy, s.log, s.opts)
	if err != nil {
		return nil, err
	}
	// The earliest receipt has the best time, but may predate the policy's witnesses.
	logged, err := c.Receipt(ctx, index, 0)
	if err == nil && logged.Checkpoint.CheckQuorum() != nil && laterSize > 0 {
		logged, err = c.Receipt(ctx, index, laterSize)
	}
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(logged.Receipt.Leaf, statement.Bytes()) {
		return nil, fmt.Errorf("%s: %w: its receipt for index %d is not for the statement in its lookup",
			s.log.Origin, client.ErrUntrusted, index)
	}
	return logged, nil
}

// askOwnLog looks the install up in its log, which it may have to find first.
func (s *session) askOwnLog(ctx context.Context) (*anchor.Answer, error) {
	if s.log == nil || s.inEndedLog() {
		return s.findSeries(ctx)
	}
	return s.askLog(ctx, s.log, s.ID(), s.opts)
}

// findLog returns the live log that knows the install, so that adding a log to the policy moves
// nobody. Only once all have said that they do not know it does it choose the one that ranks first.
func (s *session) findLog(ctx context.Context) (*policy.Log, *anchor.Answer, error) {
	logs := rankLogs(s.policy, s.ID())
	if len(logs) == 0 {
		return nil, nil, remedy.Errorf(remedy.WrongSavedPolicy, "%s names no log", s.state.File(statedir.PolicyFile))
	}
	var doubt error
	for _, log := range logs {
		answer, err := s.askLog(ctx, log, s.ID(), s.opts)
		if err == nil && answer.Statement != nil {
			return log, answer, nil
		}
		if err == nil && len(logs) > 1 {
			err = checkFresh(answer)
		}
		if err != nil {
			doubt = fmt.Errorf("finding the log that knows this key: %w", err)
		}
	}
	if doubt != nil {
		return nil, nil, doubt
	}
	return logs[0], &anchor.Answer{}, nil
}

// askLog returns one log's verified answer about an id.
func (in *Install) askLog(ctx context.Context, log *policy.Log, id anchor.ID, opts client.Options) (*anchor.Answer, error) {
	c, err := client.New(in.policy, log, opts)
	if err != nil {
		return nil, err
	}
	_, answer, err := c.Lookup(ctx, id)
	return answer, err
}

// checkFresh refuses an answer that may be from before the install's first statement.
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

// rankLogs orders the policy's live logs by SHA-256(id ‖ origin), highest first, which spreads installs over them.
func rankLogs(p *policy.Policy, id anchor.ID) []*policy.Log {
	score := func(log *policy.Log) []byte {
		sum := sha256.Sum256(append(id[:], log.Origin...))
		return sum[:]
	}
	return slices.SortedFunc(slices.Values(p.Today().Logs), func(a, b *policy.Log) int {
		return bytes.Compare(score(b), score(a))
	})
}
