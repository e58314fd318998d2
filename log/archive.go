package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/internal/tile"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/storage"
	"github.com/anchorlog/anchorlog/log/internal/storage/folder"
)

// ArchiveConfig is what an archive needs. Only History is required.
type ArchiveConfig struct {
	// History has the log's end.
	History *policy.Policy
	// Origin names the log. It may be empty if the mirror can be of only one of the history's ended logs.
	Origin string
	// Progress is told how many leaves have been replayed.
	Progress func(done, total int64)
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// An Archive serves a log that has ended from a mirror, with no key and no witness. It gives the answers of a retired log.
type Archive struct {
	// log has no guard and never runs: its state is set once, to what the history says.
	log *Log
}

// OpenArchive replays a mirror up to the history's pin, and ignores any leaves after that. The mirror is a tlog-tiles
// folder, or the folder of a monitor, a keeping witness or the log itself. It is only read: the
// archive keeps its own files in a temporary folder. If the mirror is short or damaged, the error wraps [ErrDamaged].
func OpenArchive(ctx context.Context, mirror string, cfg ArchiveConfig) (*Archive, error) {
	ended, tiles, err := findEndedLog(mirror, cfg.History, cfg.Origin)
	if err != nil {
		return nil, err
	}
	last := ended.End.Checkpoint
	still := storage.Still{Source: tiles, Checkpoint: last.Note, Size: last.Size}
	logger := cmp.Or(cfg.Logger, slog.Default())
	lastPolicy := *cfg.History.Earlier[len(cfg.History.Earlier)-last.EarlierPolicy()].Policy
	lastPolicy.Logs = []*policy.Log{{Origin: ended.Origin, URL: ended.URL, Keys: ended.Keys}}
	life, stop := context.WithCancelCause(context.Background())
	l := &Log{
		cfg:       Config{Policy: cfg.History, Logger: logger, Metrics: cfg.Metrics},
		state:     newState(life, logger, limit.NewRates(0, 0)),
		driver:    folder.New(mirror, logdir.Settings{}), // is only ever asked about peers, and has none
		tree:      still.Tree(),
		witnesses: &cosign.Witnesses{},
		gates:     newGates(),
		life:      life,
		stop:      stop,
	}
	l.policies.Store(&policies{given: cfg.History, own: &lastPolicy})
	if err := l.loadArchive(ctx, ended.End, cfg.Progress); err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("replaying the %d leaves of %s in %s: %w", last.Size, ended.Origin, tiles, err)
	}
	return &Archive{l}, nil
}

// Origin returns the name of the log.
func (a *Archive) Origin() string { return a.log.origin() }

// ServeHTTP serves the log's routes.
func (a *Archive) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.log.ServeHTTP(w, r) }

// Close removes the archive's temporary files.
func (a *Archive) Close() error { return a.log.Close() }

// findEndedLog returns the ended log that a mirror is of, with the folder of its tiles.
func findEndedLog(mirror string, history *policy.Policy, origin string) (*policy.Log, registry.Folder, error) {
	if _, err := os.Stat(mirror); err != nil {
		return nil, "", err
	}
	var candidates, found []*policy.Log
	for _, log := range history.Logs {
		if log.End != nil && (origin == "" || log.Origin == origin) {
			candidates = append(candidates, log)
		}
	}
	for _, log := range candidates {
		if tilesIn(mirror, log) != "" {
			found = append(found, log)
		}
	}
	switch {
	case len(candidates) == 0 && origin != "":
		return nil, "", fmt.Errorf("the policy has no end for a log named %q; give the history that ends it", origin)
	case len(candidates) == 0:
		return nil, "", errors.New("the policy has no log that has ended; give the history that ends it")
	case len(found) == 0:
		return nil, "", fmt.Errorf("%s has no tiles of %s; name the folder of a monitor, a keeping witness or the log",
			mirror, candidates[0].Origin)
	case len(found) > 1:
		return nil, "", fmt.Errorf("%s may be a mirror of %s or of %s; give the origin of the one to serve",
			mirror, found[0].Origin, found[1].Origin)
	}
	return found[0], tilesIn(mirror, found[0]), nil
}

// tilesIn returns the folder within a mirror that has a log's tiles, or "". The replay decides whether they are the right ones.
func tilesIn(mirror string, log *policy.Log) registry.Folder {
	for _, dir := range tile.Folders(mirror, log.Origin) {
		if _, err := os.Stat(filepath.Join(dir, "tile")); err != nil {
			continue
		}
		signed, _ := durable.ReadFile(filepath.Join(dir, layout.CheckpointPath), policy.MaxCheckpointSize)
		head, err := policy.ParseHead(signed)
		if err != nil || head.Origin == log.Origin {
			return registry.Folder(dir)
		}
	}
	return ""
}

// loadArchive is load for an archive.
func (l *Log) loadArchive(ctx context.Context, end *policy.End, progress storage.Progress) error {
	scratch, err := os.MkdirTemp("", "anchorlog-archive-")
	if err != nil {
		return err
	}
	l.cleanup = append(l.cleanup, func() { _ = os.RemoveAll(scratch) })
	files, empty, err := derived.Open(scratch, l.origin(), l.cfg.Logger)
	if err != nil {
		return err
	}
	l.cleanup = append(l.cleanup, files.Close)
	l.derived = files
	l.state.resume(empty, files)
	err = l.foldArchive(ctx, end, progress)
	_, isFork := errors.AsType[*registry.Fork](err)
	if isFork || tile.IsDamage(err) {
		return storage.Damaged(err)
	}
	if err != nil {
		return err
	}

	return l.prepareRoutes()
}

// foldArchive checks and folds every leaf, but leaves the map as the last epoch has it. Nothing else has the state yet.
// A leaf that proves cheating is passed over, as it was when the history was made: such a log needs an archive too.
func (l *Log) foldArchive(ctx context.Context, end *policy.End, progress storage.Progress) error {
	data, err := receipts.NewReader(ctx, l.tree.Tiles, l.derived, end.Checkpoint).Leaf(end.EpochIndex)
	if err != nil {
		return err
	}
	// This is judged only after the replay, which tells a damaged mirror from a wrong history.
	epoch, about, epochErr := anchor.ParseEpoch(data)

	s := l.state
	mapRoot := s.registry.Commit()
	node := l.tree.Tiles.Nodes(ctx, end.Checkpoint.Size)
	const checkSignatures = true
	err = registry.Read(ctx, l.tree, anchor.Tree{}, end.Checkpoint.Head, checkSignatures, func(leaves []registry.Leaf) error {
		for i := range leaves {
			if err := storage.CheckHashTiles(node, &leaves[i]); err != nil {
				return err
			}
			s.registry.Fold(&leaves[i])
			l.derived.Append(&leaves[i])
			size := s.registry.Size()
			if size == about.Size || size < about.Size && s.registry.Uncommitted() > catchUpCommit {
				mapRoot = s.registry.Commit()
			}
		}
		l.derived.Flush()
		if progress != nil {
			progress(int64(s.registry.Size()), int64(end.Checkpoint.Size))
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	if epochErr != nil || anchor.LeafHash(data) != end.EpochHash || epoch.Map != mapRoot {
		return fmt.Errorf("the history takes leaf %d for the last epoch, and that is no true epoch with its hash; "+
			"get the history again", end.EpochIndex)
	}
	s.phase = phaseOpen
	s.retired = true
	s.checkpoint = end.Checkpoint
	s.answerUnderLocked(&receipts.Leaf{Index: end.EpochIndex, Data: data}, l.tree.Tiles)
	return nil
}
