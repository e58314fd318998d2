package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// fleetLabel is the label of a finding about a fleet's own id.
const fleetLabel = "fleet"

// A keeper keeps the roster up to date, and has the findings about the roster itself: that its copy is
// behind or false, or that it lacks an id. Apart from list and hasRoster, it is for one goroutine.
type keeper struct {
	cfg *Config
	// list is the last good roster. hasRoster is closed once there is one.
	list      atomic.Pointer[watchlist]
	hasRoster chan struct{}
	// entries counts those of each fleet that list accounts for.
	entries map[anchor.ID]uint64

	// faults are from the last reading of the copy, at readAt. stamp and logged are how the copy and the logs stood before it.
	faults []roster.FeedFault
	readAt time.Time
	stamp  string
	logged []map[anchor.ID]uint64

	// wasGood says that the copy has been up to date at some time. If it is not now,
	// troubleSince is when that began, and owed counts the entries that the logs had then.
	wasGood      bool
	troubleSince time.Time
	owed         map[anchor.ID]uint64

	// last is what review last returned.
	last review
}

// A review is the keeper's part of a report.
type review struct {
	findings []Finding
	// complete says that every log has been surveyed for a roster.
	complete bool
}

func newKeeper(cfg *Config) *keeper {
	k := &keeper{cfg: cfg, hasRoster: make(chan struct{})}
	if cfg.Fleet != nil {
		k.list.Store(&watchlist{})
		return k
	}
	k.list.Store(textWatchlist(cfg.Roster))
	close(k.hasRoster)
	k.last.complete = !cfg.OnlyEnrolled
	return k
}

// refresh reads a fleet's copy again, if it or the fleet's statements have changed, or if the last reading came to no answer.
func (k *keeper) refresh(ctx context.Context, surveys []*survey) {
	if k.cfg.Fleet == nil {
		return
	}
	logged := make([]map[anchor.ID]uint64, len(surveys))
	for i, s := range surveys {
		if s != nil {
			logged[i] = s.entries
		}
	}
	stamp := k.cfg.Fleet.Stamp()
	unchanged := !k.readAt.IsZero() && stamp == k.stamp && slices.EqualFunc(logged, k.logged, maps.Equal)
	if unchanged && !k.retryIsDue() {
		return
	}
	reading := k.cfg.Fleet.Read(ctx, k.cfg.Policy)
	k.faults = reading.Faults
	k.readAt = time.Now()
	k.stamp = stamp
	k.logged = logged
	// An old copy that takes the place of a newer one must not take machines off the roster.
	if reading.Fleet != nil && covers(reading.Entries, k.entries) {
		k.adopt(reading)
	}
	if len(k.faults) == 0 {
		k.noteUnreadEntries()
	}
}

// retryIsDue reports whether the last reading failed, a while ago, in a way that can pass with nothing changed.
func (k *keeper) retryIsDue() bool {
	mayPass := func(f roster.FeedFault) bool {
		return verdict.ClassOf(f.Reason) != verdict.Wrong && f.Reason != reasonBehind && f.Reason != reasonDeclared
	}
	return time.Since(k.readAt) >= k.cfg.gracePeriod && slices.ContainsFunc(k.faults, mayPass)
}

func (k *keeper) adopt(reading roster.Reading) {
	isNewer := !maps.Equal(reading.Entries, k.entries)
	k.entries = reading.Entries
	// The copy of a busy fleet is always a little behind. That is no trouble while it keeps catching up.
	if isNewer && covers(k.entries, k.owed) {
		k.troubleSince = time.Time{}
	}
	before := k.list.Swap(fleetWatchlist(reading.Fleet, k.cfg.Fleet.IDs))
	if before.fleet == nil {
		close(k.hasRoster)
	}
	if isNewer {
		k.cfg.Logger.Info("the fleet's roster is proved", "machines", len(reading.Fleet.Machines), "installs", len(k.list.Load().lines))
	}
}

// noteUnreadEntries holds a reading against the monitor's own replay, since a reading takes a log's word for what is the latest.
func (k *keeper) noteUnreadEntries() {
	anchored := k.anchored()
	for _, id := range k.cfg.Fleet.IDs {
		if k.entries[id] < anchored[id] {
			detail := fmt.Sprintf("the log's leaves have %d of the fleet's entries, and its lookup proved only %d", anchored[id], k.entries[id])
			k.faults = append(k.faults, roster.FeedFault{Fleet: id, Reason: reasonUntrusted, Detail: detail})
		}
	}
}

// anchored counts the entries of each fleet that the replay had shown before the last reading.
func (k *keeper) anchored() map[anchor.ID]uint64 {
	anchored := map[anchor.ID]uint64{}
	for _, entries := range k.logged {
		for id, count := range entries {
			anchored[id] = max(anchored[id], count)
		}
	}
	return anchored
}

// covers reports whether have counts at least as many entries of each fleet as want.
func covers(have, want map[anchor.ID]uint64) bool {
	for id, count := range want {
		if have[id] < count {
			return false
		}
	}
	return true
}

// review follows refresh, with the same surveys or newer ones of the same leaves.
// With grace, it leaves out what an honest enrolment causes for a moment.
func (k *keeper) review(surveys []*survey, withGrace bool) review {
	next := review{complete: !slices.ContainsFunc(surveys, func(s *survey) bool { return s == nil || s.list.known == nil })}
	for _, f := range k.faults {
		next.findings = append(next.findings, Finding{Reason: f.Reason, Detail: f.Detail, Install: f.Fleet.String(), Label: fleetLabel})
	}
	// Entries that a successor disowns never arrive, so they do not keep the roster from being judged.
	inTrouble := slices.ContainsFunc(next.findings, func(f Finding) bool { return f.Reason != reasonDeclared })
	if !inTrouble {
		k.wasGood = true
		k.troubleSince = time.Time{}
		if next.complete {
			next.findings = append(next.findings, judgeStrangers(k.list.Load(), surveys, withGrace)...)
		}
		k.last = next
		return next
	}

	if k.troubleSince.IsZero() {
		k.troubleSince = time.Now()
		k.owed = k.anchored()
	}
	isRecent := k.wasGood && time.Since(k.troubleSince) < k.cfg.rosterGrace()
	if !withGrace || !isRecent || slices.ContainsFunc(next.findings, Finding.Wrong) {
		k.last = next
	}
	return k.last
}
