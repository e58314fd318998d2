package registry

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// The roots file has one record per leaf: the tree's root and the map's after
// that leaf, and their CRC-32, so that a damaged disk never accuses a log.
const rootsRecordSize = 2*len(anchor.Hash{}) + 4

// A Replayer checks a log from its first leaf on, trusting nothing in it: every
// root, every signature and every epoch. It is for one goroutine, and its
// folder for one process.
type Replayer struct {
	registry *Registry
	dir      string
	// An epoch may be about any earlier size, so the roots after every leaf are kept.
	roots       *os.File
	rootsWriter *bufio.Writer // appends to roots; flush it before reading
	proof       []anchor.Hash // what Proof returns
}

// OpenReplayer resumes from the last Save in dir. If there is none, or it is
// damaged, the replayer starts from the log's first leaf.
func OpenReplayer(dir, origin string, logger *slog.Logger) (*Replayer, error) {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	roots, err := os.OpenFile(filepath.Join(dir, "roots"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	r := &Replayer{dir: dir, roots: roots, rootsWriter: bufio.NewWriterSize(roots, 64<<10)}
	durable.Sweep(r.snapshotPath())
	r.registry, err = r.loadSnapshot(origin)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			logger.Warn("replaying the log from its start", "origin", origin, "cause", err)
		}
		r.registry = New(origin)
	}
	if err := r.dropExtraRoots(); err != nil {
		return nil, errors.Join(err, roots.Close())
	}
	return r, nil
}

// loadSnapshot returns the saved registry if the roots file agrees with it.
func (r *Replayer) loadSnapshot(origin string) (*Registry, error) {
	saved, err := Load(r.snapshotPath(), origin)
	if err != nil {
		return nil, err
	}
	root, _, err := r.rootsAt(saved.Size())
	if err != nil {
		return nil, err
	}
	if root != saved.tree.Root() {
		return nil, fmt.Errorf("%s and the snapshot are of different histories", r.roots.Name())
	}
	return saved, nil
}

// dropExtraRoots cuts the roots file back to the registry's size, and appends from there.
func (r *Replayer) dropExtraRoots() error {
	end := int64(r.Size()) * int64(rootsRecordSize)
	if _, err := r.roots.Seek(end, io.SeekStart); err != nil {
		return err
	}
	return r.roots.Truncate(end)
}

func (r *Replayer) snapshotPath() string { return filepath.Join(r.dir, "snapshot") }

// Size returns the number of leaves checked so far.
func (r *Replayer) Size() uint64 { return r.registry.Size() }

// Tree returns the log's tree over the leaves checked so far.
func (r *Replayer) Tree() anchor.Tree { return r.registry.Tree() }

// Installs returns the number of installs with an accepted statement among those leaves.
func (r *Replayer) Installs() int { return r.registry.Installs() }

// Latest returns an install's latest accepted statement among those leaves.
func (r *Replayer) Latest(id anchor.ID) (Latest, bool) { return r.registry.Latest(id) }

// Advance checks head, which the caller has authenticated, against the leaves
// checked so far, and then checks the leaves that it adds. A head that is not
// of the same history gives a [*Fork].
//
// With a nil visit, the first [*Fault] is returned and its leaf is not passed.
// Otherwise a faulty leaf is inert, and visit sees every leaf once it is folded.
// Progress made before an error is kept. A failure of the replayer's own files
// is an [*fs.PathError]; open the replayer again after one.
func (r *Replayer) Advance(ctx context.Context, source Source, head policy.Head, visit func(*Leaf) error) error {
	if head.Size <= r.Size() {
		return r.checkEarlier(head)
	}
	return read(ctx, source, r.Tree(), head, true, func(b batch) error {
		r.proof = nil // neither batch's proof holds if this one stops half-way
		for i := range b.leaves {
			if err := r.replay(&b.leaves[i], visit); err != nil {
				return err
			}
		}
		r.proof = b.proof
		return nil
	})
}

// checkEarlier checks a head that adds no leaves against the root that was stored for its size.
func (r *Replayer) checkEarlier(head policy.Head) error {
	root, _, err := r.rootsAt(head.Size)
	if err != nil {
		return err
	}
	if root != head.Root {
		return &Fork{Size: head.Size, Ours: root, Theirs: head.Root}
	}
	return nil
}

// replay checks and folds one leaf, as Advance describes.
func (r *Replayer) replay(leaf *Leaf, visit func(*Leaf) error) error {
	if err := r.checkEpoch(leaf); err != nil {
		return err
	}
	if leaf.Fault != nil && visit == nil {
		return leaf.Fault
	}
	if err := r.fold(leaf); err != nil {
		return err
	}
	if visit == nil {
		return nil
	}
	return visit(leaf)
}

// Proof shows that the head of the last Advance that added leaves extends Tree,
// even if the source failed before that head was reached. There is none after
// a [*Fault], or an error from visit or from the replayer's own files.
func (r *Replayer) Proof() []anchor.Hash { return r.proof }

// fold gives a leaf to the registry, and records both roots after it.
func (r *Replayer) fold(leaf *Leaf) error {
	r.registry.Fold(leaf)
	treeRoot := r.registry.tree.Root()
	mapRoot := r.registry.Commit()

	record := r.rootsWriter.AvailableBuffer()
	record = append(record, treeRoot[:]...)
	record = append(record, mapRoot[:]...)
	record = binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(record))
	// A bufio.Writer keeps its first error, so after a failed write nothing
	// is saved until the replayer is opened again.
	_, err := r.rootsWriter.Write(record)
	return err
}

// checkEpoch sets the Fault of a wrong epoch. It returns an error only if the roots file fails.
func (r *Replayer) checkEpoch(leaf *Leaf) error {
	if leaf.Epoch == nil {
		return nil
	}
	wrong := func(format string, args ...any) error {
		leaf.Fault = &Fault{Reason: "wrong-epoch", Index: leaf.Index, Cause: fmt.Errorf(format, args...)}
		return nil
	}
	head := leaf.EpochHead
	if head.Origin != r.registry.origin {
		return wrong("its checkpoint is of another log, %.200q", head.Origin)
	}
	if head.Size > leaf.Index {
		return wrong("its checkpoint has %d leaves, more than come before it", head.Size)
	}
	treeRoot, mapRoot, err := r.rootsAt(head.Size)
	switch {
	case err != nil:
		return err
	case head.Root != treeRoot:
		return wrong("it gives the tree root %s at size %d, where the leaves give %s", head.Root, head.Size, treeRoot)
	case leaf.Epoch.Map != mapRoot:
		return wrong("it gives the map root %s at size %d, where the leaves give %s", leaf.Epoch.Map, head.Size, mapRoot)
	}
	return nil
}

// rootsAt returns the roots of the tree and of the map after the first size leaves.
func (r *Replayer) rootsAt(size uint64) (treeRoot, mapRoot anchor.Hash, err error) {
	if size == 0 {
		return new(anchor.Tree).Root(), anchor.Hash{}, nil
	}
	if err := r.rootsWriter.Flush(); err != nil {
		return anchor.Hash{}, anchor.Hash{}, err
	}
	var record [rootsRecordSize]byte
	_, err = r.roots.ReadAt(record[:], int64(size-1)*int64(rootsRecordSize))
	roots, checksum := record[:64], record[64:]
	if err != nil || crc32.ChecksumIEEE(roots) != binary.BigEndian.Uint32(checksum) {
		cause := fmt.Errorf("damaged at leaf %d; delete the folder %s to replay the log from its start", size-1, r.dir)
		return anchor.Hash{}, anchor.Hash{}, &fs.PathError{Op: "read", Path: r.roots.Name(), Err: cause}
	}
	return anchor.Hash(roots[:32]), anchor.Hash(roots[32:]), nil
}

// Save makes the progress so far durable. Its cost grows with the number of installs.
func (r *Replayer) Save() error {
	// Roots first: a crash between the two leaves extra roots, which opening drops.
	if err := r.rootsWriter.Flush(); err != nil {
		return err
	}
	if err := r.roots.Sync(); err != nil {
		return err
	}
	return r.registry.Save(r.snapshotPath())
}

// Close releases the replayer's files. It does not save.
func (r *Replayer) Close() error { return r.roots.Close() }
