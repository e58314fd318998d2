package policyfile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
)

// epochWindow is how many leaves are searched for an epoch at a time.
const epochWindow = 4096

// A mirror is a copy of a log. The log signed its checkpoint, which may lack a quorum.
type mirror struct {
	name       string
	source     registry.Source
	checkpoint *policy.Checkpoint
}

// openMirror finds a log's tiles in a folder, or at the URL of a log, an archive or a keeping witness.
func (p *pinner) openMirror(ctx context.Context, place string, log *policy.Log) (mirror, error) {
	originHash := fmt.Sprintf("%x", sha256.Sum256([]byte(log.Origin)))
	if strings.Contains(place, "://") {
		return p.openServedMirror(ctx, strings.TrimRight(place, "/"), originHash, log)
	}
	if _, err := os.ReadDir(place); err != nil {
		return mirror{}, fmt.Errorf("reading the mirror: %w", err)
	}
	for _, folder := range tile.Folders(place, log.Origin) {
		text, err := p.readCheckpoint(place, folder, log.Origin)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return mirror{}, fmt.Errorf("reading the mirror: %w", err)
		}
		checkpoint, err := p.old.Open(text)
		if err != nil {
			return mirror{}, fmt.Errorf("the checkpoint in %s does not hold under the old policy: %w", folder, err)
		}
		if checkpoint.Origin == log.Origin {
			return mirror{name: place, source: registry.Folder(folder), checkpoint: checkpoint}, nil
		}
	}
	return mirror{}, fmt.Errorf("%s has no copy of the log %s; name the folder of a monitor, of a keeping witness, or of the log",
		place, log.Origin)
}

// readCheckpoint returns the checkpoint of a folder of tiles within place. A keeping witness stores it apart from them.
func (p *pinner) readCheckpoint(place, folder, origin string) ([]byte, error) {
	text, err := durable.ReadFile(filepath.Join(folder, "checkpoint"), policy.MaxCheckpointSize)
	if !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	if _, err := os.Stat(filepath.Join(folder, "tile")); err != nil {
		return nil, err
	}
	return p.LastCosigned(place, origin)
}

func (p *pinner) openServedMirror(ctx context.Context, address, originHash string, log *policy.Log) (mirror, error) {
	name := withoutPassword(address)
	var failures []error
	for _, base := range []string{address, address + "/" + originHash} {
		c, err := p.clientAt(p.old, log.Origin, base)
		if err != nil {
			return mirror{}, fmt.Errorf("the mirror %s is no http(s) URL", name)
		}
		checkpoint, err := c.Checkpoint(ctx)
		if err == nil {
			return mirror{name: name, source: c, checkpoint: checkpoint}, nil
		}
		failures = append(failures, err)
	}
	return mirror{}, fmt.Errorf("the log %s %w", log.Origin, unsettled("%s serves no copy of it: %w", name, failures[0]))
}

// isPublicURL reports whether an address can stand in a policy that is published.
func isPublicURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil &&
		!strings.ContainsAny(address, " \t?#")
}

func withoutPassword(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "(a malformed URL)"
	}
	return u.Redacted()
}

// lastEpoch returns the last epoch under head whose checkpoint has the old policy's quorum, and which is not among
// the faulty leaves. It searches from the end, since a log of some years has millions of epochs.
func (p *pinner) lastEpoch(ctx context.Context, m mirror, head policy.Head, faulty map[uint64]bool) (*registry.Leaf, error) {
	for window := uint64(epochWindow); ; window *= 8 {
		from := head.Size - min(window, head.Size)
		var last *registry.Leaf
		err := m.read(ctx, from, head, func(leaf registry.Leaf) {
			if leaf.Epoch == nil || faulty[leaf.Index] || leaf.EpochHead.Origin != head.Origin || leaf.EpochHead.Size > leaf.Index {
				return
			}
			if _, err := p.old.Verify(leaf.Epoch.Checkpoint); err == nil {
				last = &leaf
			}
		})
		if err != nil || last != nil {
			return last, err
		}
		if from == 0 {
			return nil, unsettled("none of its epochs in %s has the old policy's quorum; use the policy that it last ran with", m.name)
		}
	}
}

// read passes visit the leaves from an index up to head, each proved to be under head.
func (m mirror) read(ctx context.Context, from uint64, head policy.Head, visit func(registry.Leaf)) error {
	tree, err := registry.NewTiles(m).Tree(ctx, from, head.Size)
	if err != nil {
		return m.unreadable(err)
	}
	err = registry.Read(ctx, m, tree, head, false, func(leaves []registry.Leaf) error {
		for _, leaf := range leaves {
			visit(leaf)
		}
		return nil
	})
	return m.unreadable(err)
}

func (m mirror) unreadable(err error) error {
	if err == nil {
		return nil
	}
	return unsettled("its mirror %s is damaged or incomplete, so try another: %w", m.name, err)
}

// ReadTile implements [registry.Source].
func (m mirror) ReadTile(ctx context.Context, level, number uint64, width uint8) ([]byte, error) {
	return m.cut(ctx, tile.Path{Level: level, Number: number, Width: cmp.Or(int(width), layout.TileWidth)})
}

// ReadEntryBundle implements [registry.Source].
func (m mirror) ReadEntryBundle(ctx context.Context, number uint64, width uint8) ([]byte, error) {
	return m.cut(ctx, tile.Path{Entries: true, Number: number, Width: cmp.Or(int(width), layout.TileWidth)})
}

// cut serves the tiles of smaller trees too, though a server may have only those of its latest.
func (m mirror) cut(ctx context.Context, t tile.Path) ([]byte, error) {
	return t.Read(ctx, m.source, m.checkpoint.Size)
}

// replay checks every leaf up to last, and returns the log's end there.
func (p *pinner) replay(ctx context.Context, m mirror, last *policy.Checkpoint) (*policy.End, error) {
	dir, err := os.MkdirTemp("", "anchorlog-replay-")
	if err != nil {
		return nil, unsettled("%w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	replayer, err := registry.OpenReplayer(dir, last.Origin, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, unsettled("%w", err)
	}
	defer replayer.Close()

	// A log that has cheated is one that people want to leave, so a faulty leaf is only reported.
	faulty := map[uint64]bool{}
	err = replayer.Advance(ctx, m, last.Head, func(leaf *registry.Leaf) error {
		if leaf.Fault != nil {
			if len(faulty) == 0 {
				p.warnf("the log %s has cheated, first at %v. Faulty leaves are passed over", last.Origin, leaf.Fault)
			}
			faulty[leaf.Index] = true
		}
		if p.Progress != nil && leaf.Index%epochWindow == 0 {
			p.Progress(int64(leaf.Index), int64(last.Size))
		}
		return nil
	})
	if err != nil {
		return nil, m.unreadable(err)
	}
	epoch, err := p.lastEpoch(ctx, m, last.Head, faulty)
	if err != nil {
		return nil, err
	}
	end := &policy.End{Checkpoint: last, EpochIndex: epoch.Index, EpochHash: epoch.Hash, Late: map[[32]byte]policy.LateStatement{}}
	err = m.read(ctx, epoch.EpochHead.Size, last.Head, func(leaf registry.Leaf) {
		if leaf.Statement == nil {
			return
		}
		latest, known := replayer.Latest(leaf.Statement.ID)
		if known && latest.Index == leaf.Index {
			end.Late[leaf.Statement.ID] = policy.LateStatement{Index: leaf.Index, Leaf: bytes.Clone(leaf.Data)}
		}
	})
	return end, err
}
