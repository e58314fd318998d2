package store

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// An install's tails wait in chains/ID.tails, and are joined to its pack when something needs that whole, as an export does.
// These files have a lock of their own, so that a reader does not wait for a long import.

// maxTails is how many may wait. Each repeats a lookup and a receipt, so they are not left to pile up.
const maxTails = 256

func (s *Store) tailsFolder(id anchor.ID) string {
	return filepath.Join(s.dir, chainsFolder, id.String()+".tails")
}

// tailPaths returns those of an install's tails, oldest first.
func (s *Store) tailPaths(id anchor.ID) []string {
	entries, _ := os.ReadDir(s.tailsFolder(id))
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".zip") {
			paths = append(paths, filepath.Join(s.tailsFolder(id), entry.Name()))
		}
	}
	return paths
}

func (s *Store) withPacksLocked(ctx context.Context, id anchor.ID, do func() error) error {
	unlock, err := durable.Lock(ctx, s.tailsFolder(id)+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

// keepTail adds a copy of a tail after the others.
func (s *Store) keepTail(ctx context.Context, id anchor.ID, from string) error {
	if len(s.tailPaths(id)) >= maxTails {
		if _, err := s.wholePack(ctx, id); err != nil {
			return errNeedsWhole
		}
	}
	return s.withPacksLocked(ctx, id, func() error {
		last := 0
		for _, path := range s.tailPaths(id) {
			_, _ = fmt.Sscanf(filepath.Base(path), "%d.zip", &last)
		}
		if err := durable.MkdirAll(s.tailsFolder(id), 0o700); err != nil {
			return err
		}
		return copyFile(filepath.Join(s.tailsFolder(id), fmt.Sprintf("%06d.zip", last+1)), from)
	})
}

// replacePack makes a copy of a whole pack the install's latest. Any tails are those that could not be joined.
func (s *Store) replacePack(ctx context.Context, id anchor.ID, from string) error {
	return s.withPacksLocked(ctx, id, func() error {
		if err := s.removeTails(id); err != nil {
			return err
		}
		return copyFile(s.packPath(id), from)
	})
}

// removeTails removes the oldest first, so that whatever a crash leaves still ends in the latest.
func (s *Store) removeTails(id anchor.ID) error {
	for _, path := range s.tailPaths(id) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.tailsFolder(id))
}

// wholePack joins any tails to an install's pack, and returns its path. If they cannot be joined, the next import is of the whole chain.
func (s *Store) wholePack(ctx context.Context, id anchor.ID) (string, error) {
	if len(s.tailPaths(id)) == 0 {
		return s.packPath(id), nil
	}
	err := s.withPacksLocked(ctx, id, func() error { return s.joinTails(ctx, id) })
	if err == nil || ctx.Err() != nil {
		return s.packPath(id), err
	}
	_ = s.withQuota(0).exec(ctx, `DELETE FROM settings WHERE name = ?`, endSetting+id.String())
	return s.packPath(id), fmt.Errorf("the store's pack of install %s cannot be completed; import its home again: %w", id, err)
}

func (s *Store) joinTails(ctx context.Context, id anchor.ID) error {
	tails := s.tailPaths(id)
	if len(tails) == 0 {
		return nil
	}
	joined := filepath.Join(s.tailsFolder(id), "joined")
	defer func() { _ = os.Remove(joined) }()
	write := func(method uint16) error {
		return durable.Write(joined, 0o600, func(out io.Writer) error {
			return pack.Join(ctx, out, method, id, slices.Concat([]string{s.packPath(id)}, tails))
		})
	}
	err := write(zip.Deflate)
	if errors.Is(err, pack.ErrTooDense) {
		err = write(zip.Store)
	}
	if err != nil {
		return err
	}
	whole, err := rootOfAll(ctx, joined)
	if err != nil {
		return err
	}
	latest, err := rootOfAll(ctx, tails[len(tails)-1])
	if err != nil {
		return err
	}
	if whole != latest {
		return errors.New("its parts are not of one chain")
	}
	if err := durable.Rename(joined, s.packPath(id)); err != nil {
		return err
	}
	return s.removeTails(id)
}

// rootOfAll returns the root over all the lines and gaps of a pack.
func rootOfAll(ctx context.Context, path string) (anchor.Hash, error) {
	var tree anchor.Tree
	onGap := func(g gap.Gap) error {
		g.AppendTo(&tree)
		return nil
	}
	err := readKept(path, onGap, func(r *oatr.Record) error {
		tree.Append(r.Leaf)
		return ctx.Err()
	})
	return tree.Root(), err
}

func isZip(path string) bool {
	archive, err := zip.OpenReader(path)
	return err == nil && archive.Close() == nil
}

// firstReceiptIndex returns the index of the first statement for which a zipped pack has a receipt from a log.
func firstReceiptIndex(path string, of audit.Anchor) (uint64, error) {
	p, err := pack.OpenFile(path)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	first := uint64(math.MaxUint64)
	err = p.EachReceipt(of.Install, of.Log, func(receipt *anchor.Receipt) bool {
		first = receipt.Index
		return false
	})
	return first, err
}
