package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/anchorlog/anchorlog/anchor/client"
)

// DefaultMinInterval is the [WatchOptions.MinInterval] of the commands. Witnesses give times in whole seconds,
// so statements that come more often would date no record better.
const DefaultMinInterval = time.Second

const (
	defaultPoll = 10 * time.Second
	// stopGrace is how long a stop waits for the last records to be anchored.
	stopGrace = 10 * time.Second
)

// WatchOptions are the optional settings of Watch.
type WatchOptions struct {
	Client client.Options
	// Heartbeat is the longest time without a statement. The default is DefaultHeartbeat.
	Heartbeat time.Duration
	// MinInterval is how long a home's new records wait after a statement that added some. Records that come later
	// than that, and those that are left at a stop, are anchored at once. With zero, none wait.
	// A shorter Heartbeat takes its place. See [DefaultMinInterval].
	MinInterval time.Duration
	// Poll is how often files are looked at in case a change was not announced. The default is 10 seconds.
	Poll time.Duration
	// LookupInterval is how often a lookup is kept from each log, for packs of past periods.
	// It is at least a second. The default is DefaultLookupInterval.
	LookupInterval time.Duration
	// LookupFailed, if set, is told when one could not be kept, from many goroutines. It is tried again later.
	LookupFailed func(*Install, error)
	// Report, if set, gets the outcome of every attempt, from many goroutines.
	Report func(Event)
}

// An Event is the outcome of one attempt to anchor a home.
type Event struct {
	// Install is the one that was given to Watch.
	Install *Install
	// Status may be nil if Err is not.
	Status *Status
	Err    error
	// Took is how long the attempt took, and RetryIn how long until the next, after an error that is no alarm.
	Took, RetryIn time.Duration
}

// Watch anchors each install whenever its seal or its plain log changes, until ctx
// ends, and then anchors what is left. Alarms and a log that is away do not end it.
// It reads each whole chain at the start and once a day. It takes up a new policy in
// an install's state folder within one poll, and reports a bad one to the default logger.
// Statements that several homes have for one log at the same time share a request.
func Watch(ctx context.Context, installs []*Install, opts WatchOptions) error {
	opts.Heartbeat = cmp.Or(opts.Heartbeat, DefaultHeartbeat)
	opts.Poll = cmp.Or(opts.Poll, defaultPoll)
	if opts.Heartbeat < 0 || opts.Poll < 0 {
		return errors.New("the times between heartbeats and between polls must be positive")
	}
	if opts.MinInterval < 0 {
		return errors.New("the least time between statements must not be negative")
	}
	opts.LookupInterval = cmp.Or(opts.LookupInterval, DefaultLookupInterval)
	if opts.LookupInterval < time.Second {
		return errors.New("the time between kept lookups must be at least a second")
	}
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching files: %w; raise the limit on open files, or on Linux fs.inotify.max_user_instances", err)
	}
	defer notify.Close()

	w := &watcher{opts: opts, notify: notify, byFile: map[string][]*watchedHome{}}
	shared := newCommons()
	lookupSlots := make(chan struct{}, maxLookupsAtOnce)
	for _, in := range installs {
		home := newWatchedHome(in, opts, shared)
		home.lookups = newLookupKeeper(in, opts, lookupSlots)
		home.lookups.following = home.current
		w.homes = append(w.homes, home)
		// If the folder is not there yet, the poll tries again.
		err := w.subscribe(home)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("watching %s: %w; raise the limit on open files, or on Linux fs.inotify.max_user_watches", in.home, err)
		}
	}

	// Attempts run under work, which outlasts ctx by stopGrace.
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var running sync.WaitGroup
	for _, home := range w.homes {
		running.Go(func() { home.run(ctx, work) })
		running.Go(func() { home.lookups.run(ctx) })
	}
	w.dispatch(ctx)
	grace := time.AfterFunc(stopGrace, abandon)
	defer grace.Stop()
	running.Wait()
	return nil
}

// A watcher wakes each home when its files change. Only the goroutine that called Watch uses it.
type watcher struct {
	opts   WatchOptions
	notify *fsnotify.Watcher
	homes  []*watchedHome
	// byFile has the homes to wake when a file changes, by its absolute path without links.
	byFile map[string][]*watchedHome
}

// dispatch wakes homes until ctx ends.
func (w *watcher) dispatch(ctx context.Context) {
	poll := time.NewTicker(w.opts.Poll)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.notify.Events:
			for _, home := range w.byFile[event.Name] {
				home.wakeUp()
			}
		case err := <-w.notify.Errors:
			// An error may mean that events were lost.
			if err != nil {
				w.poll()
			}
		case <-poll.C:
			w.poll()
		}
	}
}

// poll wakes the homes that have work to do, whether or not a change was announced.
func (w *watcher) poll() {
	for _, home := range w.homes {
		home.notePolicy()
		if home.isDue() {
			// Its folder may have been replaced. If the new one cannot be watched, the poll still serves.
			_ = w.subscribe(home)
			home.wakeUp()
		}
	}
}

// subscribe asks to be told of changes to a home. It watches the folder, since the file itself may be replaced.
func (w *watcher) subscribe(home *watchedHome) error {
	file := home.install().source().FileToWatch()
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	file = filepath.Join(dir, filepath.Base(file))
	if file != home.subscribedTo {
		home.subscribedTo = file
		w.byFile[file] = append(w.byFile[file], home)
	}
	return w.notify.Add(dir)
}
