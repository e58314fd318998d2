// Package derived keeps the files that save a log from reading all its leaves again.
// Each can be rebuilt from the tiles, so damage to one costs only time.
//
//   - The snapshot (this file) is the registry at some size.
//   - The history (history.go) has a record for each leaf, which leads to an install's earlier statements.
//   - The archive (archive.go) has a record for each epoch, which leads to the earliest checkpoint that holds a leaf.
//   - The stamps (stamps.go) have a record for each time stamp, which leads to the earliest that covers a leaf.
//
// The last three are arrays of checksummed records (records.go). The snapshot is the
// commit point: [Open] cuts the others back to it, and the log folds the rest again.
package derived

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
)

const (
	// snapshotLeaves is the least number of new leaves that makes a snapshot due. A snapshot's
	// cost grows with the installs, so a log with more installs waits for as many leaves.
	snapshotLeaves = 100_000
	// snapshotInterval makes a snapshot due for any number of new leaves.
	snapshotInterval = 10 * time.Minute
)

// Files are one front end's derived files. One goroutine at a time may append and save. Any may read.
type Files struct {
	dir        string
	origin     string
	logger     *slog.Logger
	complaints complaint.Throttle // of failed writes
	history    *recordFile
	archive    *recordFile
	stamps     *recordFile
	broken     atomic.Bool // a record is damaged, so the next start must rebuild

	// recent has the latest links, each at its index modulo the length. It belongs to the caller of Append.
	recent [recentLinks]Link

	// stampsKnown is how many leaves the file of stamps accounted for when it was opened.
	stampsKnown uint64

	// The goroutine that saves owns these two.
	savedSize uint64
	savedAt   time.Time

	saver  sync.WaitGroup // runs while a snapshot is being written
	saving atomic.Bool
}

// Open opens or creates the files in dir, and returns the registry that the snapshot holds.
// If there is no usable snapshot, it empties the files and returns an empty registry.
func Open(dir, origin string, logger *slog.Logger) (*Files, *registry.Registry, error) {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, nil, err
	}
	history, err := openRecordFile(filepath.Join(dir, "history"), linkSize)
	if err != nil {
		return nil, nil, err
	}
	archive, err := openRecordFile(filepath.Join(dir, "archive"), epochSize)
	if err != nil {
		return nil, nil, errors.Join(err, history.file.Close())
	}
	stamps, err := openRecordFile(filepath.Join(dir, "stamps"), stampSize)
	if err != nil {
		return nil, nil, errors.Join(err, history.file.Close(), archive.file.Close())
	}
	f := &Files{dir: dir, origin: origin, logger: logger, history: history, archive: archive, stamps: stamps, savedAt: time.Now()}
	r, err := f.load(origin)
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	f.savedSize = r.Size()
	return f, r, nil
}

func (f *Files) load(origin string) (*registry.Registry, error) {
	durable.Sweep(f.snapshotPath())
	durable.Sweep(f.markPath())
	r, err := registry.Load(f.snapshotPath(), origin)
	if err == nil {
		err = f.cutBack(r.Size())
	}
	if err == nil {
		return r, nil
	}
	firstStart := errors.Is(err, fs.ErrNotExist) && f.history.len() == 0
	if !firstStart {
		f.logger.Warn("no usable snapshot, so the map is rebuilt from the log's leaves", "cause", err)
	}
	if err := f.cutBack(0); err != nil {
		return nil, err
	}
	f.broken.Store(false)
	return registry.New(origin), nil
}

func (f *Files) snapshotPath() string { return filepath.Join(f.dir, "snapshot") }

// cutBack drops the records of all leaves but the first size.
func (f *Files) cutBack(size uint64) error {
	if err := f.history.keep(size); err != nil {
		return err
	}
	if err := f.cutStampsBack(size); err != nil {
		return err
	}
	if size == 0 {
		return f.archive.keep(0)
	}
	last, err := f.Link(size - 1)
	if err != nil {
		return err
	}
	return f.archive.keep(uint64(last.Epochs))
}

// markDamaged makes the next start rebuild the folder, and returns err.
func (f *Files) markDamaged(err error) error {
	wasBroken := f.broken.Swap(true)
	if !wasBroken {
		f.logger.Error("a derived file is damaged; restart the log, which rebuilds it from the leaves", "cause", err)
	}
	_ = os.Remove(f.snapshotPath())
	return err
}

// Append records a leaf that was just folded. The records stay in memory until Flush.
func (f *Files) Append(leaf *registry.Leaf) {
	if leaf.Epoch != nil {
		f.archive.append(Epoch{Index: leaf.Index, CheckpointSize: leaf.EpochHead.Size}.bytes())
	}
	f.appendIfStamp(leaf.Index, leaf.Data)
	link, err := f.newLink(leaf)
	if err != nil {
		f.history.appendDamaged()
		return
	}
	link.Epochs = uint32(f.archive.len())
	link.Index = leaf.Index
	f.history.append(link.bytes())
	f.recent[link.Index%recentLinks] = link
}

// Flush writes the appended records, without syncing them. If it fails, it only warns, and keeps them for the next call.
func (f *Files) Flush() {
	err := errors.Join(f.history.flush(), f.archive.flush(), f.stamps.flush())
	if err != nil && f.complaints.Due() {
		f.logger.Warn("cannot write a derived file, and keeps its records in memory", "cause", err)
	}
}

// SaveIfDue may start a snapshot of r, which was just committed, in the background.
func (f *Files) SaveIfDue(r *registry.Registry) {
	newLeaves := r.Size() - f.savedSize
	dueByCount := newLeaves >= uint64(max(snapshotLeaves, r.Installs()))
	dueByTime := newLeaves > 0 && time.Since(f.savedAt) >= snapshotInterval
	if !dueByCount && !dueByTime {
		return
	}
	f.savedSize = r.Size()
	f.savedAt = time.Now()
	f.saving.Store(true)
	size := r.Size() // r folds on while it is saved
	f.saver.Go(func() {
		defer f.saving.Store(false)
		f.save(r, size)
	})
}

// Saving reports whether a snapshot is being written. The registry must not be committed meanwhile.
func (f *Files) Saving() bool { return f.saving.Load() }

// Wait waits for a snapshot that is being written.
func (f *Files) Wait() { f.saver.Wait() }

// Save writes a snapshot of r. It only warns of failure, which makes the next start slower and does no other harm.
func (f *Files) Save(r *registry.Registry) { f.save(r, r.Size()) }

func (f *Files) save(r *registry.Registry, size uint64) {
	if f.broken.Load() {
		return
	}
	err := errors.Join(f.history.sync(), f.archive.sync(), f.saveStamps(size))
	if err == nil {
		err = r.Save(f.snapshotPath())
	}
	if err != nil {
		f.logger.Warn("cannot save a snapshot, so the next start reads more leaves", "cause", err)
	}
}

// Close closes the files. It does not save.
func (f *Files) Close() {
	_ = f.history.file.Close()
	_ = f.archive.file.Close()
	_ = f.stamps.file.Close()
}

// WrapFiles lets a test put faults between the records and the disk. It must come before any other use.
func (f *Files) WrapFiles(wrap func(File) File) {
	f.history.file = wrap(f.history.file)
	f.archive.file = wrap(f.archive.file)
}
