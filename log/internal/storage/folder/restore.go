package folder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// Restore replaces the tiles with a checked copy of the mirror's, and keeps the old ones beside them.
func (d *Driver) Restore(ctx context.Context, mirror string, s logdir.Settings, p *policy.Policy,
	progress storage.Progress,
) (*storage.Summary, error) {
	mirrored, err := readCheckpoint(mirror, s.Origin, p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no checkpoint of %s; name a monitor's folder, or a tlog-tiles folder of this log",
			mirror, s.Origin)
	}
	if err != nil {
		return nil, storage.DamagedUnlessUntrusted(err)
	}
	return d.RestoreFrom(ctx, Copy{Name: "the mirror in " + mirror, Tiles: registry.Folder(mirror), Checkpoint: mirrored}, s, p, progress)
}

// A Copy is a log's tiles somewhere else.
type Copy struct {
	Name  string // for errors
	Tiles registry.Source
	// Checkpoint is the tree that Tiles has. If it lacks a quorum, the restored log has no checkpoint until it is served.
	Checkpoint *policy.Checkpoint
	// Approve, if set, is shown the checked result before it is put in place.
	Approve func(tiles registry.Source, size uint64) error
}

// RestoreFrom is Restore from any copy.
func (d *Driver) RestoreFrom(ctx context.Context, from Copy, s logdir.Settings, p *policy.Policy,
	progress storage.Progress,
) (*storage.Summary, error) {
	r := &restoration{
		from: from, current: d.tiles, staged: d.tiles + ".restoring",
		origin: s.Origin, policy: p, progress: progress,
	}
	defer func() { _ = os.RemoveAll(r.staged) }()
	summary, err := r.stage(ctx)
	if err != nil {
		return nil, err
	}
	if from.Approve != nil {
		if err := from.Approve(registry.Folder(r.staged), summary.Leaves); err != nil {
			return nil, err
		}
	}
	// A crash between the two renames leaves no tiles, so the log will not start until this is run again.
	replaced := d.tiles + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := os.Rename(d.tiles, replaced); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.Rename(r.staged, d.tiles); err != nil {
		return nil, err
	}
	// Writing the settings also syncs the renames.
	return summary, d.writeSettings(s)
}

// SetAside renames the tiles of a log that has moved to other storage, if they are still there.
func (d *Driver) SetAside() error {
	err := os.Rename(d.tiles, d.tiles+".moved")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// A restoration builds a new folder of tiles from a copy and the log's current tiles.
type restoration struct {
	from            Copy
	current, staged string // folders of tiles
	origin          string
	policy          *policy.Policy
	progress        storage.Progress

	// These are set by readCheckpoints. Of the copy's checkpoint and the log's own,
	// later is the one to publish, and earlier has to be of the same history.
	later, earlier *policy.Checkpoint
}

// stage fills the staged folder, and checks it.
func (r *restoration) stage(ctx context.Context) (*storage.Summary, error) {
	r.readCheckpoints()
	// Witnesses may have cosigned leaves that were never published, so those are kept if they can be.
	tree, err := ReadTreeState(r.current)
	hasUnpublished := err == nil && tree.Size > r.later.Size
	if !hasUnpublished {
		tree = r.later.Head
	}
	summary, err := r.stageTree(ctx, tree)
	if hasUnpublished && errors.Is(err, storage.ErrDamaged) {
		summary, err = r.stageTree(ctx, r.later.Head)
	}
	switch {
	case err == nil:
		return summary, nil
	case r.later == r.from.Checkpoint:
		return nil, fmt.Errorf("%s: %w", r.from.Name, err)
	default:
		return nil, fmt.Errorf("the %d leaves of %s, with the later ones in %s: %w", r.from.Checkpoint.Size, r.from.Name, r.current, err)
	}
}

func (r *restoration) readCheckpoints() {
	mirrored := r.from.Checkpoint
	signed, _ := durable.ReadFile(filepath.Join(r.current, layout.CheckpointPath), policy.MaxCheckpointSize)
	own, err := r.policy.Open(signed)
	switch {
	case err != nil || own.Origin != r.origin:
		// The log's own checkpoint is gone or damaged, which is what a restore is for.
		r.earlier, r.later = mirrored, mirrored
	case own.Size > mirrored.Size:
		r.earlier, r.later = mirrored, own
	default:
		r.earlier, r.later = own, mirrored
	}
}

// stageTree is one attempt, with tree as the integrated tree.
func (r *restoration) stageTree(ctx context.Context, tree policy.Head) (*storage.Summary, error) {
	err := r.copyTiles(ctx, tree)
	if tile.IsDamage(err) {
		return nil, storage.Damaged(err)
	}
	if err != nil {
		return nil, err
	}
	summary, err := r.check(ctx, tree)
	if err != nil {
		return nil, err
	}
	earlier, err := registry.NewTiles(registry.Folder(r.staged)).Tree(ctx, r.earlier.Size, tree.Size)
	if err != nil {
		return nil, err
	}
	if earlier.Root() != r.earlier.Root {
		return nil, fmt.Errorf("%w: its checkpoint and the mirror's differ within their first %d leaves",
			storage.ErrDamaged, r.earlier.Size)
	}
	return summary, nil
}

// publishes reports whether the restored log gets a checkpoint. One that a witness holds may lack a quorum.
func (r *restoration) publishes() bool {
	return r.later != r.from.Checkpoint || r.later.CheckQuorum() == nil
}

func (r *restoration) check(ctx context.Context, tree policy.Head) (*storage.Summary, error) {
	if r.publishes() {
		return check(ctx, r.staged, r.origin, r.policy, r.progress)
	}
	summary, err := storage.Replay(ctx, registry.Folder(r.staged), tree, r.later.Head, r.progress)
	if err != nil {
		return nil, err
	}
	summary.Published = 0
	return summary, nil
}

// copyTiles makes the staged folder one that Tessera's POSIX driver can carry on from.
func (r *restoration) copyTiles(ctx context.Context, tree policy.Head) error {
	if err := os.RemoveAll(r.staged); err != nil {
		return err
	}
	if err := createTree(ctx, r.staged); err != nil {
		return err
	}
	source := splice{mirror: r.from.Tiles, own: registry.Folder(r.current), mirrorSize: r.from.Checkpoint.Size}
	noProgress := func(int64, int64) {}
	if err := tile.Copy(ctx, source, tree.Size, r.later.Size, noProgress, r.writeTile); err != nil {
		return err
	}
	if err := writeTreeState(r.staged, tree); err != nil {
		return err
	}
	if !r.publishes() {
		return nil
	}
	return durable.WriteFile(filepath.Join(r.staged, layout.CheckpointPath), r.later.Note, 0o644)
}

func (r *restoration) writeTile(_ context.Context, t tile.Path, data []byte) error {
	path := filepath.Join(r.staged, t.String())
	if err := durable.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o644)
}

// A splice reads from a mirror what that holds, and later tiles from the log's own folder.
type splice struct {
	mirror, own registry.Source
	mirrorSize  uint64
}

func (s splice) folderOf(level, number uint64, width uint8) registry.Source {
	t := tile.Path{Level: level, Number: number, Width: cmp.Or(int(width), layout.TileWidth)}
	if t.Within(s.mirrorSize) {
		return s.mirror
	}
	return s.own
}

func (s splice) ReadTile(ctx context.Context, level, number uint64, width uint8) ([]byte, error) {
	return s.folderOf(level, number, width).ReadTile(ctx, level, number, width)
}

func (s splice) ReadEntryBundle(ctx context.Context, number uint64, width uint8) ([]byte, error) {
	return s.folderOf(0, number, width).ReadEntryBundle(ctx, number, width)
}
