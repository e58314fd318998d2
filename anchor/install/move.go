package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// An install whose log has ended moves: it starts a series in a live log, with the same id and the same chain.
//
// Until it has, its last statement in the ended log counts as its latest, so the chain is held against that as
// against any other. The move is then one first statement, and nothing is written to announce it. After a crash the
// state folder still points at the ended log, and the next session finds that a live log knows the id already.

var errNotFinal = errors.New("its lookup is not against the last epoch that the history names")

// endedLogs returns the policy's logs that have ended, the one that did so last first.
func endedLogs(p *policy.Policy) []*policy.Log { return p.Logs[len(p.Today().Logs):] }

// inEndedLog reports whether the log that the session takes for the install's has ended.
func (s *session) inEndedLog() bool { return s.log != nil && s.log.End != nil }

// mustMove reports whether the next statement has to start a series in a live log.
func (s *session) mustMove() bool { return s.inEndedLog() && !s.anchored().Close }

// recallEnds takes in what the history and the state folder say of the install in the logs that have ended.
func (s *session) recallEnds() {
	if s.latest != nil && s.inEndedLog() {
		s.noteEnd(s.latest)
	}
	for _, log := range endedLogs(s.policy) {
		kept, err := s.state.LastReceipt(s.ID(), s.policy, log)
		if err == nil {
			s.noteEnd(kept)
		}
		_, answer, err := s.state.FinalLookup(s.ID(), s.policy, log)
		if err == nil && answer.Statement != nil {
			s.noteEnd(&statedir.Latest{Statement: answer.Statement, Index: answer.Index, Log: log})
		}
		late := log.End.Late[s.ID()]
		statement, err := anchor.OpenStatement(late.Leaf)
		if err == nil && statement.ID == s.ID() {
			s.noteEnd(&statedir.Latest{Statement: statement, Index: late.Index, Log: log})
		}
	}
	if s.latest != nil && s.inEndedLog() {
		s.adopt(s.furthestEnd())
	}
}

// noteEnd takes in a statement from a log that has ended, unless that one or a later one is known from there.
func (s *session) noteEnd(statement *statedir.Latest) {
	i := slices.IndexFunc(s.ends, func(known *statedir.Latest) bool { return known.Log == statement.Log })
	if i < 0 {
		s.ends = append(s.ends, statement)
	} else if statement.Index > s.ends[i].Index {
		s.ends[i] = statement
	}
}

// furthestEnd returns the end with most records and, of several, the one in the log that ended last. There must be one.
func (s *session) furthestEnd() *statedir.Latest {
	age := func(end *statedir.Latest) int { return slices.Index(s.policy.Logs, end.Log) }
	return slices.MaxFunc(s.ends, func(a, b *statedir.Latest) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(age(b), age(a)))
	})
}

// findSeries is askOwnLog for an install that is not known to be in a live log. It returns nil if the install's
// series is in a log that has ended. It has then adopted the last statement, and chosen where to move unless that is a close.
func (s *session) findSeries(ctx context.Context) (*anchor.Answer, error) {
	remembers := s.latestKnown || len(s.ends) > 0
	archiveErr := s.askArchives(ctx)
	if len(s.ends) > 0 {
		s.adopt(s.furthestEnd())
	}
	if !s.anchored().Close {
		log, answer, err := s.findLog(ctx)
		if err != nil {
			return nil, err
		}
		// An install that remembers nothing cannot tell whether it would anchor a cut chain anew, or reopen a closed one.
		if answer.Statement == nil && archiveErr != nil && !remembers {
			return nil, fmt.Errorf("finding the log that knows this key: %w", archiveErr)
		}
		if answer.Statement != nil || s.latest == nil {
			s.log = log
			return answer, nil
		}
		s.destination = log
	}
	if archiveErr != nil && !s.archiveAway {
		s.archiveAway = true
		s.status.warn("archive-away", 0, "%v; so the chain is held against the last statement that the install remembers there", archiveErr)
	}
	return nil, nil
}

// askArchives completes s.ends with the final lookups. It returns the failures.
func (s *session) askArchives(ctx context.Context) error {
	// An archive that hangs must leave time for the live logs.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	var failures []error
	for _, log := range endedLogs(s.policy) {
		lookup, answer, err := s.finalLookup(ctx, s.opts, log, s.ID())
		if err != nil {
			failures = append(failures, fmt.Errorf("the archive of %s: %w", log.Origin, err))
			continue
		}
		if answer.Statement != nil {
			s.noteEnd(&statedir.Latest{Statement: answer.Statement, Index: answer.Index, Log: log})
		}
		if s.writes {
			_ = s.state.KeepFinalLookup(lookup, log.Origin) // keepLookups tries again
		}
	}
	return errors.Join(failures...)
}

// finalLookup returns an ended log's last word about an id: the one that was kept, or else the archive's.
func (in *Install) finalLookup(
	ctx context.Context, opts client.Options, log *policy.Log, id anchor.ID,
) (*anchor.Lookup, *anchor.Answer, error) {
	lookup, answer, err := in.state.FinalLookup(id, in.policy, log)
	if err == nil {
		return lookup, answer, nil
	}
	c, err := client.New(in.policy, log, opts)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", client.ErrUnreachable, err)
	}
	err = logsearch.RetryWhileBusy(ctx, func() (err error) {
		lookup, answer, err = c.Lookup(ctx, id)
		return err
	})
	if err == nil && !answer.Final {
		err = fmt.Errorf("%w: %w", client.ErrUntrusted, errNotFinal)
	}
	return lookup, answer, err
}

// idsWithoutFinalLookup returns those of the install's ids, earlier ones included, whose final lookup from a log is not kept.
func (in *Install) idsWithoutFinalLookup(log *policy.Log) []anchor.ID {
	retired, _ := in.RetiredIDs() // a pack reports a folder that cannot be read
	return slices.DeleteFunc(append(retired, in.ID()), func(id anchor.ID) bool {
		_, _, err := in.state.FinalLookup(id, in.policy, log)
		return err == nil
	})
}

// keepFinalLookups keeps all that a pack needs of a log that has ended.
func (in *Install) keepFinalLookups(ctx context.Context, opts client.Options, log *policy.Log) error {
	for _, id := range in.idsWithoutFinalLookup(log) {
		lookup, _, err := in.finalLookup(ctx, opts, log, id)
		if err != nil {
			return err
		}
		if err := in.state.KeepFinalLookup(lookup, log.Origin); err != nil {
			return err
		}
	}
	return nil
}

// move sends the first statement of the series in a live log.
func (s *session) move(ctx context.Context, key statedir.Key, first *anchor.Statement) error {
	s.keepLookupBeforeFirst(ctx, s.destination)
	from := s.log
	s.log = s.destination
	if err := s.signAndSubmit(ctx, key, first); err != nil {
		s.log = from
		return err
	}
	s.status.MovedFrom = from.Origin
	s.saveConfig()
	return nil
}
