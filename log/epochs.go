package log

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

const (
	// busyEpochInterval is the least time between two epochs, and idleEpochInterval the most.
	busyEpochInterval = time.Second
	idleEpochInterval = 5 * time.Minute
)

// An epoch is one that this front end wrote. The map stands still until the
// next, so any install that has not changed since is looked up at once.
type epoch struct {
	*write
	// about is the checkpoint inside the epoch. The write's checkpoint is a later one, which holds the epoch.
	about   *policy.Checkpoint
	created time.Time
	// usable says that the epoch can answer lookups. It is false for one that only archives the checkpoint
	// found at start, which is too old or was cosigned under another policy. The state's lock guards it.
	usable bool
	// outdated says that the policy has changed since the epoch was made. The same lock guards it.
	outdated bool
	// receipt may be called once the write has its checkpoint. It builds the receipt once, for all lookups.
	receipt func() (*anchor.Receipt, error)
}

// commitEpoch commits the map and queues an epoch for it, if one is due.
func (s *state) commitEpoch(tiles *registry.Tiles, signer note.Signer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	about := s.checkpoint
	fullyFolded := about != nil && about.Size == s.registry.Size()
	if s.phase != phaseOpen || s.retired || !fullyFolded || s.derived.Saving() || !s.epochDueLocked() {
		return
	}
	leaf := (&anchor.Epoch{Map: s.registry.Commit(), Checkpoint: about.Note}).Bytes()
	cosigned, hasTime := about.Time()
	fromBeforeStart := s.epoch == nil && hasTime && time.Since(cosigned) > 2*storage.RepublishInterval
	// A history that drops the earlier key could not open a lookup under such an epoch.
	fromEarlierKey := s.epoch == nil && !isSignedBy(about, signer)
	e := &epoch{
		write:   newWrite(anchor.ID{}, leaf),
		about:   about,
		created: time.Now(),
		usable:  about.CheckQuorum() == nil && !fromBeforeStart && !fromEarlierKey,
	}
	s.replaceEpochLocked(e, tiles)
	s.enqueueLocked(e.write)
	s.derived.SaveIfDue(s.registry)
}

// isSignedBy reports whether a checkpoint was signed with this one of its log's keys.
func isSignedBy(c *policy.Checkpoint, signer note.Signer) bool {
	return slices.ContainsFunc(c.Log.Keys, func(key note.Verifier) bool {
		_, err := note.Open(c.Note, note.VerifierList(key))
		return err == nil && key.KeyHash() == signer.KeyHash()
	})
}

// replaceEpochLocked has lookups answered under an epoch that commits to the map as it now stands.
func (s *state) replaceEpochLocked(e *epoch, tiles *registry.Tiles) {
	e.receipt = sync.OnceValues(func() (*anchor.Receipt, error) { return e.prove(s.life, tiles) })
	s.epoch = e
	close(s.newEpoch)
	s.newEpoch = make(chan struct{})
}

func (s *state) epochDueLocked() bool {
	last := s.epoch
	if last == nil {
		return true
	}
	age := time.Since(last.created)
	if !isClosed(last.done) || age < busyEpochInterval {
		return false
	}
	// Our own clock may have stood still, as in a suspended machine; the witnesses' did not.
	witnessedThen, _ := last.about.Time()
	witnessedNow, _ := s.checkpoint.Time()
	tooOld := age >= idleEpochInterval || witnessedNow.Sub(witnessedThen) > idleEpochInterval+storage.RepublishInterval
	// Only a write shows that storage works again, and a front end that is not ready is sent no statements.
	probeStorage := s.storageErr != nil
	answersNoLookups := last.checkpoint == nil || !last.usable
	mapChanged := s.registry.Uncommitted() > 0
	return tooOld || probeStorage || answersNoLookups || mapChanged || last.outdated
}

// lookup answers under an epoch that holds the install's latest statement at the time of the call.
func (l *Log) lookup(ctx context.Context, id anchor.ID) (*anchor.Lookup, error) {
	if _, err := l.catchUp(ctx); err != nil {
		return nil, err
	}
	e, proof, err := l.state.awaitEpoch(ctx, id)
	if err != nil {
		return nil, err
	}
	epochReceipt, err := e.receipt()
	if err != nil {
		l.state.abandon(e)
		return nil, err
	}
	lookup := &anchor.Lookup{ID: id, Proof: proof, Epoch: epochReceipt}
	inMap := proof.End != nil && proof.End.Key == id.MapKey()
	if !inMap {
		return lookup, nil
	}
	err = l.readLeaves(ctx, e.checkpoint, func(r *receipts.Reader) (err error) {
		lookup.Statement, err = r.Leaf(proof.End.Index)
		return err
	})
	if err != nil {
		return nil, err
	}
	if anchor.LeafHash(lookup.Statement) != proof.End.LeafHash {
		return nil, receipts.DamagedLeaf(proof.End.Index)
	}
	return lookup, nil
}

// abandon has an epoch replaced whose receipt could not be built.
func (s *state) abandon(e *epoch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.usable = false
}

// awaitEpoch waits for a published epoch whose map has the install's latest statement
// at the time of the call, and returns it with the install's proof in that map.
func (s *state) awaitEpoch(ctx context.Context, id anchor.ID) (*epoch, anchor.MapProof, error) {
	s.mu.Lock()
	latest, known := s.registry.Latest(id)
	err := s.whyClosedLocked()
	s.mu.Unlock()
	if err != nil {
		return nil, anchor.MapProof{}, err
	}
	for {
		// The proof is taken together with the epoch, since the map moves on with the next one.
		s.mu.Lock()
		e := s.epoch
		replaced := s.newEpoch
		covers := e != nil && e.usable && (!known || latest.Index < e.about.Size)
		var proof anchor.MapProof
		if covers {
			proof = s.registry.Prove(id)
		}
		s.mu.Unlock()

		if covers {
			if err := s.await(ctx, e.done); err != nil {
				return nil, anchor.MapProof{}, err
			}
			if e.checkpoint != nil {
				return e, proof, nil
			}
		}
		if err := s.await(ctx, replaced); err != nil {
			return nil, anchor.MapProof{}, err
		}
	}
}
