package log

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
	"github.com/anchorlog/anchorlog/log/internal/wake"
)

// A phase is how far a front end is in its life. It only moves forward.
type phase int

const (
	phaseStarting phase = iota // it reads its leaves, and waits for its witnesses
	phaseOpen                  // the checks at start have passed, and it takes statements
	phaseDraining              // it finishes the writes under way, and takes no more
)

// The state is all that the handlers, the sequencer and the follower share, under one lock.
//
// Only its own methods take the lock, and one whose name ends in Locked needs it held.
// Those that belong to one step of the write path are in that step's file.
type state struct {
	life    context.Context // the log's
	logger  *slog.Logger
	derived *derived.Files // is appended to in step with the registry
	queued  wake.Signal    // wakes the sequencer

	mu sync.Mutex // guards the rest

	// Run changes the phase.
	phase phase

	// The follower changes these.
	registry   *registry.Registry
	checkpoint *policy.Checkpoint // holds every folded leaf; nil until one has been read
	seenAt     time.Time          // when checkpoint was first seen
	epoch      *epoch             // commits to the registry's map as it stands; nil until the first
	newEpoch   chan struct{}      // closed when epoch is replaced
	servedAt   time.Time          // when an epoch that can answer lookups was last published
	nextRead   *read              // the read that has yet to begin
	staleErr   error              // why other front ends' leaves cannot be seen, if they cannot

	// Handlers add to these. The sequencer empties the queue, and a write leaves writes once it is settled.
	writes map[anchor.ID]*write // each install's one write under way
	queue  []*write             // statements and epochs that Tessera has not been given
	stamp  *write               // the last time stamp that this front end queued, or nil
	rates  *limit.Rates

	// retired is set by whoever first hears it from storage, and is never cleared.
	retired bool

	// Whoever meets the trouble, or sees it end, changes these.
	storageErr error         // why storage last failed, until a batch succeeds
	outage     chan struct{} // closed while there is no quorum
}

func newState(life context.Context, logger *slog.Logger, rates *limit.Rates) *state {
	return &state{
		life:     life,
		logger:   logger,
		queued:   wake.NewSignal(),
		newEpoch: make(chan struct{}),
		nextRead: newRead(),
		writes:   map[anchor.ID]*write{},
		rates:    rates,
		outage:   make(chan struct{}),
	}
}

// resume gives a new state the registry of the last snapshot, and the files that go with it.
// It comes before any other method.
func (s *state) resume(snapshot *registry.Registry, files *derived.Files) {
	s.registry = snapshot
	s.derived = files
}

// open starts to take statements, unless the log was told to stop while it was starting.
func (s *state) open(origin string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == phaseStarting {
		s.phase = phaseOpen
	}
	s.logger.Info("the log is open", "origin", origin, "size", s.registry.Size())
}

// stopIntake takes no more statements, and returns the writes to wait for.
func (s *state) stopIntake() []*write {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.phase = phaseDraining
	var writes []*write
	for _, w := range s.writes {
		writes = append(writes, w)
	}
	if s.epoch != nil {
		writes = append(writes, s.epoch.write)
	}
	return writes
}

// commitLast brings the map up to date for the snapshot of a log whose goroutines have stopped.
func (s *state) commitLast() *registry.Registry {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.epoch = nil // the map is about to move on from it
	s.registry.Commit()
	return s.registry
}

// ready is [Log.Ready].
func (s *state) ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.life.Err() != nil || s.phase == phaseDraining:
		return errors.New("the log is stopping")
	case isClosed(s.outage):
		return errors.New("the log has no quorum of witnesses")
	case s.phase == phaseStarting:
		return errors.New("the log is reading its leaves, or waiting for its witnesses")
	case s.storageErr != nil:
		return errors.New("the log's storage is failing")
	case s.servedAt.IsZero():
		return errors.New("the log is waiting for its first epoch")
	}
	return nil
}

// whyClosedLocked returns nil if the log is open, and otherwise the problem to refuse a request with.
func (s *state) whyClosedLocked() error {
	switch {
	case s.phase == phaseDraining || s.life.Err() != nil:
		return reply.ErrStopping
	case s.phase == phaseOpen:
		return nil
	case isClosed(s.outage):
		return reply.ErrNoQuorum
	}
	return reply.ErrStarting
}

// await waits for done, or for a reason to give up, which it returns as a problem.
func (s *state) await(ctx context.Context, done <-chan struct{}) error {
	s.mu.Lock()
	outage := s.outage
	s.mu.Unlock()
	var err error
	select {
	case <-done:
	case <-outage:
		err = reply.ErrNoQuorum
	case <-s.life.Done():
		err = reply.ErrStopping
	case <-ctx.Done():
		err = reply.ErrSlow
	}
	// If several were ready, select picked one at random, and done should win.
	if isClosed(done) {
		return nil
	}
	return err
}

// SetOutage records why the last checkpoint missed its quorum, or with nil that it had one.
func (s *state) SetOutage(cause error) {
	if s.life.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	inOutage := isClosed(s.outage)
	switch {
	case cause != nil && !inOutage:
		close(s.outage)
		s.logger.Error("waiting for a quorum of witnesses; nothing is published until there is one", "cause", cause)
	case cause == nil && inOutage:
		s.outage = make(chan struct{})
		s.logger.Info("the quorum of witnesses is there")
	}
}

// Folded returns the tree of the folded leaves, and when the latest checkpoint was first seen.
func (s *state) Folded() (policy.Head, time.Time) {
	s.mu.Lock()
	tree := s.registry.Tree()
	seenAt := s.seenAt
	s.mu.Unlock()
	return policy.Head{Size: tree.Size(), Root: tree.Root()}, seenAt
}

// A status is a copy of the state's figures at one moment, for those who only report them.
type status struct {
	checkpoint       *policy.Checkpoint
	leaves           uint64 // that are folded
	installs         uint64
	pending          int // statements under way
	hasQuorum        bool
	retired          bool
	seenAt, servedAt time.Time
}

func (s *state) status() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return status{
		checkpoint: s.checkpoint,
		leaves:     s.registry.Size(),
		installs:   uint64(s.registry.Installs()),
		pending:    len(s.writes),
		hasQuorum:  s.phase == phaseOpen && !isClosed(s.outage),
		retired:    s.retired,
		seenAt:     s.seenAt,
		servedAt:   s.servedAt,
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
