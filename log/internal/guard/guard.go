// Package guard stands between Tessera and the log's key.
//
// Tessera signs whatever tree it finds in storage, even one that was restored from a
// backup, and two signed trees that differ are a fork. The guard signs only a tree that
// extends all that went before, and gives the signature back only once a quorum has cosigned.
//
// A log calls [Guard.CheckStorage] when it is opened, and [Guard.Open] once it has
// read its leaves. Until then the guard refuses all that Tessera asks.
package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// FrontEnd is what the guard asks of the running log, and what it tells it.
type FrontEnd interface {
	// Folded returns the tree of the leaves folded so far, and when the latest checkpoint was first seen.
	Folded() (head policy.Head, seenAt time.Time)
	// SetOutage is told why a checkpoint missed its quorum, or nil if it had one.
	SetOutage(cause error)
}

// Config is what [New] needs.
type Config struct {
	Signer note.Signer
	// OpenStored opens a checkpoint from storage under the policy in force, whichever of the log's keys signed it.
	// hasTodaysKey is false if that was a key of an earlier policy.
	OpenStored func(signed []byte) (_ *policy.Checkpoint, hasTodaysKey bool, _ error)
	Tree       *storage.Tree
	Peers      storage.Peers
	Witnesses  *cosign.Witnesses
	FrontEnd   FrontEnd
	// StopIfLost is given the failure of each check of a tree that was to be signed.
	StopIfLost func(error)
}

// A Guard is the [note.Signer] that Tessera is given.
type Guard struct {
	cfg  Config
	life context.Context // kept here because Sign is given no context

	mu       sync.Mutex // held while signing
	open     bool
	signed   policy.Head // the largest tree that this process has signed
	signedAt time.Time   // when it last signed
}

// New returns a guard that is closed. It signs nothing once life has ended.
func New(life context.Context, cfg Config) *Guard { return &Guard{cfg: cfg, life: life} }

// CheckStorage makes sure that storage holds what the snapshot and the last checkpoint say it once did.
// It comes before any leaf is read, when the folded tree is still that of the snapshot in snapshotDir.
func (g *Guard) CheckStorage(ctx context.Context, snapshotDir string) error {
	snapshot, _ := g.cfg.FrontEnd.Folded()
	if err := g.cfg.Tree.CheckHolds(ctx, "the snapshot in "+snapshotDir, snapshot); err != nil {
		return err
	}
	signed, err := g.cfg.Tree.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	last, _, err := g.cfg.OpenStored(signed)
	if err != nil {
		return remedy.Errorf(remedy.UnverifiedCheckpoint, "the log's stored checkpoint does not verify: %w", err)
	}
	return g.cfg.Tree.CheckHolds(ctx, "the last checkpoint", last.Head)
}

// Open waits until a quorum of witnesses agrees with storage, and then lets the guard sign. It sends
// them only a checkpoint that was signed before, or the empty one, which is part of every history.
func (g *Guard) Open(ctx context.Context) error {
	for {
		checkpoint, err := g.signedBefore(ctx)
		if err != nil {
			return err
		}
		err = g.cfg.Witnesses.Survey(ctx, checkpoint, g.cfg.FrontEnd.SetOutage)
		if !errors.Is(err, cosign.ErrNewPolicy) {
			g.setOpen(err == nil)
			return err
		}
	}
}

// signedBefore returns the stored checkpoint, or the empty one, with a signature that today's witnesses know.
func (g *Guard) signedBefore(ctx context.Context) ([]byte, error) {
	signed, err := g.cfg.Tree.ReadCheckpoint(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		empty := policy.Head{Origin: g.Name(), Root: new(anchor.Tree).Root()}
		return note.Sign(&note.Note{Text: empty.Text()}, g.cfg.Signer)
	}
	if err != nil {
		return nil, err
	}
	stored, hasTodaysKey, err := g.cfg.OpenStored(signed)
	if err != nil || hasTodaysKey {
		return signed, err
	}
	// Whoever has the earlier key could have put this there, so storage has to bear it out.
	if err := g.cfg.Tree.CheckHolds(ctx, "the last checkpoint", stored.Head); err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: stored.Text()}, g.cfg.Signer)
}

// Close waits for a signature that is under way, and allows no other.
func (g *Guard) Close() { g.setOpen(false) }

func (g *Guard) setOpen(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open = open
}

// Name implements [note.Signer].
func (g *Guard) Name() string { return g.cfg.Signer.Name() }

// KeyHash implements [note.Signer].
func (g *Guard) KeyHash() uint32 { return g.cfg.Signer.KeyHash() }

// Sign checks the checkpoint whose text Tessera offers, signs it, and has it cosigned.
// After an error Tessera publishes nothing, and soon asks again.
func (g *Guard) Sign(text []byte) ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.open || g.life.Err() != nil {
		return nil, storage.ErrNotSigning
	}
	head, err := policy.ParseHead(text)
	if err != nil {
		return nil, err
	}
	folded, lastCheckpoint := g.cfg.FrontEnd.Folded()
	// The interval is kept here, and not by Tessera, which would then also look for new leaves only that often.
	interval := g.cfg.Witnesses.Interval()
	tooSoon := min(time.Since(lastCheckpoint), time.Since(g.signedAt)) < interval
	if tooSoon || g.cfg.Peers.AboutToGrow(g.life, head.Size, lastCheckpoint) {
		return nil, storage.ErrNotSigning
	}
	peers, err := g.peerHead()
	if err != nil {
		return nil, err
	}
	if interval > 0 && peers.Size > folded.Size {
		return nil, storage.ErrNotSigning // another front end has published since lastCheckpoint
	}
	for _, earlier := range slices.Compact([]policy.Head{g.signed, folded, peers}) {
		if err := g.cfg.Tree.CheckExtends(g.life, "an earlier checkpoint", earlier, head); err != nil {
			g.cfg.StopIfLost(err)
			return nil, err
		}
	}

	if !g.cfg.Witnesses.Surveyed() {
		if err := g.surveyAgain(); err != nil {
			return nil, g.noQuorum(err)
		}
	}

	g.signed = head
	g.signedAt = time.Now()
	signature, err := g.cfg.Signer.Sign(text)
	if err != nil {
		return nil, err
	}
	checkpoint, err := note.Sign(&note.Note{Text: string(text)}, presigned{g.cfg.Signer, signature})
	if err != nil {
		return nil, err
	}
	err = g.cfg.Witnesses.Gather(g.life, head, checkpoint)
	if err != nil {
		return nil, g.noQuorum(err)
	}
	g.cfg.FrontEnd.SetOutage(nil)
	return signature, nil
}

// surveyAgain has the witnesses of a new policy agree with storage.
func (g *Guard) surveyAgain() error {
	checkpoint, err := g.signedBefore(g.life)
	if err != nil {
		return err
	}
	return g.cfg.Witnesses.SurveyAgain(g.life, checkpoint)
}

// noQuorum tells the front end why a round failed, and returns the error for Tessera.
func (g *Guard) noQuorum(cause error) error {
	if !errors.Is(cause, cosign.ErrNewPolicy) {
		g.cfg.FrontEnd.SetOutage(cause)
	}
	return fmt.Errorf("%w: %w", storage.ErrNotSigning, cause)
}

// peerHead returns the latest tree that another front end may have published, which
// this one may not have folded yet. If there is none, it returns a tree of no leaves.
func (g *Guard) peerHead() (policy.Head, error) {
	signed, err := g.cfg.Peers.PeerCheckpoint(g.life)
	if errors.Is(err, fs.ErrNotExist) {
		return policy.Head{}, nil
	}
	if err != nil {
		return policy.Head{}, err
	}
	checkpoint, _, err := g.cfg.OpenStored(signed)
	if err != nil {
		return policy.Head{}, err
	}
	return checkpoint.Head, nil
}

// presigned lets package note format a signature that was already made.
type presigned struct {
	note.Signer
	signature []byte
}

func (p presigned) Sign([]byte) ([]byte, error) { return p.signature, nil }
