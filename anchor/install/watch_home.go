package install

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/retry"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const (
	// wholeEvery is how often the whole chain is read again.
	wholeEvery = 24 * time.Hour
	// maxAlarmPause bounds the pause between two full reads of a chain that is in alarm and still grows.
	maxAlarmPause = 30 * time.Second
)

// A watchedHome is one install under [Watch], with a goroutine that sleeps until there is work.
type watchedHome struct {
	// given is the install that the caller of Watch knows.
	given  *Install
	opts   WatchOptions
	shared *commons
	// wake holds at most one value, so that all changes during an attempt lead to one more attempt.
	wake chan struct{}
	// newPolicy holds a value if there is a policy that no attempt has used yet.
	newPolicy chan struct{}
	// waits gives the pause after each failure in a row. The home's goroutine owns it.
	waits retry.Waits
	// sentAt is when the last statement was sent. The home's goroutine owns it.
	sentAt time.Time
	// subscribedTo is the file whose changes wake the home. The watcher owns it.
	subscribedTo string
	// lookups is started by the first attempt that needs no retry, so that its first lookup covers that statement.
	lookups *lookupKeeper

	mu sync.Mutex // guards the rest
	// current is the install with the settings that were last read.
	current *Install
	// seen has the stamps from the start of the last attempt.
	seen homeStamps
	// beatAt is when the next heartbeat is due. It goes by the wall clock, which runs on while the machine sleeps.
	beatAt time.Time
}

// homeStamps are those of all files whose change calls for another attempt.
type homeStamps struct {
	records source.Stamps
	sealKey source.Stamp
	config  source.Stamp
}

func (in *Install) stamps() homeStamps {
	return homeStamps{
		records: in.source().Stamps(),
		sealKey: source.StampOf(filepath.Join(in.home, oatr.KeyFile)),
		config:  source.StampOf(in.state.File(statedir.ConfigFile)),
	}
}

func newWatchedHome(in *Install, opts WatchOptions, shared *commons) *watchedHome {
	return &watchedHome{
		given: in, current: in.followingPolicy(shared), opts: opts, shared: shared,
		wake: make(chan struct{}, 1), newPolicy: make(chan struct{}, 1), waits: newWaits(),
	}
}

func (h *watchedHome) install() *Install {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

func (h *watchedHome) wakeUp() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// isDue reports whether a file has changed since the last attempt began, or a heartbeat is overdue.
func (h *watchedHome) isDue() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current.stamps() != h.seen || h.isBeatOverdue()
}

// isBeatOverdue needs the caller to hold mu.
func (h *watchedHome) isBeatOverdue() bool {
	return !h.beatAt.IsZero() && time.Now().After(h.beatAt)
}

// run anchors the home until ctx ends. Its attempts run under work, so that a stop does not cut one short.
func (h *watchedHome) run(ctx, work context.Context) {
	// A request is kept, and added to, until an attempt has fulfilled it.
	req := request{whole: true, confirm: true, maxAge: h.opts.Heartbeat}
	beat := time.NewTimer(h.opts.Heartbeat)
	defer beat.Stop()
	nextWholeRead := time.Now().Add(wholeEvery)
	for {
		event := h.attempt(work, req)
		pause := event.RetryIn
		switch {
		case event.Err == nil:
			if event.Status.Logged || req.beat || req.confirm {
				beat.Reset(h.planBeat(event.Status))
			}
			if event.Status.Checked.WholeChain {
				nextWholeRead = onWallClock(time.Now().Add(wholeEvery))
			}
			req = request{}
			h.waits.Reset()
		case isAlarm(event.Err):
			beat.Reset(h.planBeat(nil))
			pause = min(h.waits.NextBackOff(), maxAlarmPause)
		case event.Status != nil && event.Status.Records > 0:
			// The chain has been read, so days offline need not read it again and again.
			req.whole = false
		}

		// A retry follows its pause at once. Anything else also waits for a reason to try again.
		goOn := h.pause(ctx, pause)
		if goOn && event.RetryIn == 0 {
			goOn = h.rest(ctx, event) && h.awaitWork(ctx, beat, &req)
		}
		if !goOn {
			h.finish(work, event)
			return
		}
		if time.Now().After(nextWholeRead) {
			req.whole = true
		}
	}
}

// rest waits out the least interval after a statement that added records, so that the next covers all that come meanwhile.
// A heartbeat holds no record back. It reports false if ctx ends first.
func (h *watchedHome) rest(ctx context.Context, last Event) bool {
	if last.Status == nil || last.Status.Added == 0 {
		return true
	}
	earliestBeat := h.opts.Heartbeat - h.opts.Heartbeat/10
	wait := min(h.opts.MinInterval, earliestBeat) - time.Since(h.sentAt)
	return wait <= 0 || retry.Sleep(ctx, wait)
}

// finish makes one more attempt at a stop if the last one left something to anchor,
// unless the log has asked to be left alone.
func (h *watchedHome) finish(work context.Context, last Event) {
	var worthTrying bool
	if last.RetryIn > 0 {
		worthTrying = retryAfter(last.Err) == 0
	} else {
		worthTrying = h.isDue() || len(h.wake) > 0
	}
	if worthTrying {
		h.waits.Reset()
		h.attempt(work, request{})
	}
}

// awaitWork waits for a change or for the heartbeat, which it adds to req. It reports false if ctx ends first.
func (h *watchedHome) awaitWork(ctx context.Context, beat *time.Timer, req *request) bool {
	select {
	case <-ctx.Done():
		return false
	case <-beat.C:
		req.beat = true
	case <-h.wake:
		h.mu.Lock()
		req.beat = req.beat || h.isBeatOverdue()
		h.mu.Unlock()
	}
	return true
}

// planBeat returns the time to the next heartbeat, jittered so that a fleet spreads out.
// status is that of the last attempt, or nil after an alarm.
func (h *watchedHome) planBeat(status *Status) time.Duration {
	wait := h.opts.Heartbeat - rand.N(h.opts.Heartbeat/10+1)
	// If the attempt made no statement, the wait began when the latest one was made.
	beganEarlier := status != nil && !status.Logged && !status.Closed && !status.Time.IsZero()
	if beganEarlier {
		waited := max(time.Since(status.Time), 0)
		wait -= min(waited, wait)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.beatAt = onWallClock(time.Now().Add(wait))
	return wait
}

// onWallClock drops a time's monotonic reading, since that clock may stop while the machine sleeps.
func onWallClock(t time.Time) time.Time { return t.Round(0) }

// attempt does a request once, when there is room, and reports the outcome.
func (h *watchedHome) attempt(ctx context.Context, req request) Event {
	end := h.shared.beginAttempt()
	defer end()
	req.via = h.submit
	// This attempt covers whatever has changed so far.
	select {
	case <-h.wake:
	default:
	}
	in := h.refresh()

	start := time.Now()
	event := Event{Install: h.given, Err: ctx.Err()}
	if event.Err == nil {
		event.Status, event.Err = in.attempt(ctx, h.opts.Client, req)
	}
	event.Took = time.Since(start)
	if event.Err != nil && !isAlarm(event.Err) {
		event.RetryIn = retryAfter(event.Err) + h.waits.NextBackOff()
	} else {
		h.lookups.start()
	}
	if h.opts.Report != nil {
		h.opts.Report(event)
	}
	return event
}

// submit is the home's [submitFunc].
func (h *watchedHome) submit(ctx context.Context, c *client.Client, leaf []byte) (*client.Logged, error) {
	h.sentAt = time.Now()
	return h.shared.submit(ctx, c, leaf)
}

// refresh notes the files' stamps, and returns the install with today's settings.
func (h *watchedHome) refresh() *Install {
	h.mu.Lock()
	defer h.mu.Unlock()
	stamps := h.current.stamps()
	if stamps.config != h.seen.config || h.current.hasNewPolicy() {
		// Init has run again, perhaps with another file. The attempt reports any error.
		reloaded, err := h.current.reload()
		if err == nil {
			h.current = reloaded
		}
		select {
		case <-h.newPolicy:
		default:
		}
	}
	h.seen = stamps
	return h.current
}
