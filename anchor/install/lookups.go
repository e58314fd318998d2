package install

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// Only a lookup from the time shows that nothing more had been anchored by then, so a pack for a past
// period has to end at one. This file keeps the first of each interval, from each log of the policy.
// It takes no lock and comes second to anchoring, which none of its failures touch.

// DefaultLookupInterval keeps one lookup a day. Days start at midnight UTC.
const DefaultLookupInterval = 24 * time.Hour

const (
	// lookupPatience is how long Submit and Close wait for their lookups. After a statement, one takes about a second.
	lookupPatience = 3 * time.Second
	// idleLookupAge is a little more than the age that an idle log lets its lookups reach.
	idleLookupAge = 6 * time.Minute
	// maxLookupPause bounds the pauses of Watch between failures, which double.
	maxLookupPause = time.Hour
	// maxLookupsAtOnce bounds the homes under Watch that are waiting for lookups.
	maxLookupsAtOnce = 16
)

// errLookupTooOld is normal at an interval's start, if the log is idle.
var errLookupTooOld = errors.New("its lookup is still from before the interval")

// An interval is a stretch of time of which one lookup is kept.
type interval struct{ start, end time.Time }

func presentInterval(length time.Duration) interval {
	start := time.Now().Truncate(length)
	return interval{start: start, end: start.Add(length)}
}

func (i interval) holds(t time.Time) bool { return !t.Before(i.start) && t.Before(i.end) }

// lookupPause is the least time from an interval's start to the first request of Watch, and between two tries.
func lookupPause(length time.Duration) time.Duration { return min(length/8, idleLookupAge) }

// logsWithoutLookup returns the policy's logs from which no lookup of the interval is kept.
// A log that has ended has only its final lookups to give.
func (in *Install) logsWithoutLookup(now interval) []*policy.Log {
	return slices.DeleteFunc(slices.Clone(in.policy.Logs), func(log *policy.Log) bool {
		if log.End != nil {
			return len(in.idsWithoutFinalLookup(log)) == 0
		}
		kept, _ := in.state.KeptLookups(in.ID(), log.Origin) // a folder that cannot be read fails again when it is written
		return slices.ContainsFunc(kept, func(file statedir.KeptLookup) bool { return now.holds(file.AsOf) })
	})
}

// keepLookups asks the logs all at once, and keeps each answer whose as-of time is not before from.
// It returns the failures.
func (in *Install) keepLookups(ctx context.Context, opts client.Options, logs []*policy.Log, from time.Time) []error {
	failures := make([]error, len(logs))
	var asking sync.WaitGroup
	for i, log := range logs {
		asking.Go(func() {
			if err := in.keepLookup(ctx, opts, log, from); err != nil {
				failures[i] = fmt.Errorf("no lookup from %s was kept: %w", log.Origin, err)
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}

func (in *Install) keepLookup(ctx context.Context, opts client.Options, log *policy.Log, from time.Time) error {
	if log.End != nil {
		return in.keepFinalLookups(ctx, opts, log)
	}
	c, err := client.New(in.policy, log, opts)
	if err != nil {
		return err
	}
	lookup, answer, err := c.Lookup(ctx, in.ID())
	if err != nil {
		return err
	}
	asOf, err := answer.Checkpoint.AsOf(time.Now())
	if err != nil {
		return err
	}
	if asOf.Before(from) {
		return errLookupTooOld
	}
	return in.state.KeepLookup(lookup, log.Origin, asOf)
}

// keepLookupBeforeFirst keeps a log's word that it does not know the id yet, for a chain that was anchored elsewhere or under another
// key before. A pack of an earlier period can end there. Any later lookup would make it reveal all records up to this first statement.
func (s *session) keepLookupBeforeFirst(ctx context.Context, log *policy.Log) {
	kept, err := s.state.KeptLookups(s.ID(), log.Origin)
	if err == nil && len(kept) == 0 {
		_ = s.keepLookup(ctx, s.opts, log, time.Time{}) // a pack says where its end fell
	}
}

// attemptAndKeep does a request, and keeps the lookups that are due. A close keeps one even if none is.
func (in *Install) attemptAndKeep(ctx context.Context, opts client.Options, req request) (*Status, error) {
	fresh, err := in.reload()
	if err != nil || in.LookupInterval <= 0 {
		return in.attemptWithRetries(ctx, opts, req)
	}
	now := presentInterval(in.LookupInterval)
	firstTries, laterTries := fresh.policy.Logs, []*policy.Log(nil)
	if !req.close {
		firstTries, laterTries = fresh.logsToAsk(now)
	}

	// A log that spaces out its checkpoints may never answer in time just after a
	// statement, but does at once before it. So a later try starts with the attempt.
	var early sync.WaitGroup
	defer early.Wait()
	early.Go(func() { fresh.tryLookups(ctx, opts, laterTries, now.start) })

	status, err := in.attemptWithRetries(ctx, opts, req)
	if err == nil {
		fresh.tryLookups(ctx, opts, firstTries, now.start)
	}
	return status, err
}

// logsToAsk returns the logs whose lookup is due, by whether it was tried before in the interval. It leaves out those just tried.
func (in *Install) logsToAsk(now interval) (firstTries, laterTries []*policy.Log) {
	for _, log := range in.logsWithoutLookup(now) {
		tried := in.state.LookupTried(in.ID(), log.Origin)
		if !now.holds(tried) {
			firstTries = append(firstTries, log)
		} else if time.Since(tried).Abs() >= 2*lookupPause(in.LookupInterval) {
			laterTries = append(laterTries, log)
		}
	}
	return firstTries, laterTries
}

// tryLookups is keepLookups for a caller that waits. A failure only moves the end of a pack, and the pack says where that fell.
func (in *Install) tryLookups(ctx context.Context, opts client.Options, logs []*policy.Log, from time.Time) {
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	var worthAsking []*policy.Log
	for _, log := range logs {
		// A folder that cannot take the note could not take the lookup either.
		if in.state.NoteLookupTried(in.ID(), log.Origin) == nil {
			worthAsking = append(worthAsking, log)
		}
	}
	_ = in.keepLookups(ctx, opts, worthAsking, from)
}

// A lookupKeeper keeps one home's lookups under [Watch], on a goroutine of its own so that no record waits for it.
type lookupKeeper struct {
	given *Install
	// following is that install as its home has it, with the last good policy.
	following *Install
	opts      WatchOptions
	// slots is shared by all homes, and holds one value for each that is asking.
	slots chan struct{}
	// started is closed by start.
	started chan struct{}
	start   func()
}

func newLookupKeeper(in *Install, opts WatchOptions, slots chan struct{}) *lookupKeeper {
	k := &lookupKeeper{given: in, following: in, opts: opts, slots: slots, started: make(chan struct{})}
	k.start = sync.OnceFunc(func() { close(k.started) })
	return k
}

// run keeps lookups from when start is called until ctx ends.
func (k *lookupKeeper) run(ctx context.Context) {
	select {
	case <-k.started:
	case <-ctx.Done():
		return
	}
	pause := lookupPause(k.opts.LookupInterval)
	waits := retry.Jittered(pause, maxLookupPause)
	for {
		now := presentInterval(k.opts.LookupInterval)
		next := now.end.Add(pause + rand.N(pause))
		if k.keep(ctx, now) {
			waits.Reset()
		} else {
			next = time.Now().Add(min(pause+waits.NextBackOff(), time.Until(next)))
		}
		if !sleepUntil(ctx, next) {
			return
		}
	}
}

// keep reports whether the interval now has a lookup from every log.
func (k *lookupKeeper) keep(ctx context.Context, now interval) bool {
	k.slots <- struct{}{}
	defer func() { <-k.slots }()
	// Init may have brought another key or policy. If the state cannot be read, the home's attempts say so.
	in, err := k.following.reload()
	if err != nil {
		return false
	}
	failures := in.keepLookups(ctx, k.opts.Client, in.logsWithoutLookup(now), now.start)
	for _, err := range failures {
		if k.opts.LookupFailed != nil && ctx.Err() == nil && !errors.Is(err, errLookupTooOld) {
			k.opts.LookupFailed(k.given, err)
		}
	}
	return len(failures) == 0
}

// sleepUntil reports false if ctx ends first. It sleeps in short steps, since a timer may stop while the machine sleeps.
func sleepUntil(ctx context.Context, t time.Time) bool {
	t = onWallClock(t)
	for time.Now().Before(t) {
		if !retry.Sleep(ctx, min(time.Until(t), time.Minute)) {
			return false
		}
	}
	return ctx.Err() == nil
}
