package derived

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sort"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// The first release saves snapshots without keeping the file of stamps. So a mark beside
// that file says up to which leaf it is whole, and FindStamps makes up for the rest.

const (
	stampSize  = 2 * 8
	markFormat = "anchorlog/derived-stamps/v1\nleaves %d\nstamps %d\n"
)

// A Stamp is the record of one time stamp in the log.
type Stamp struct {
	Index uint64 // of the stamp's leaf
	// Reach is the most leaves that this stamp or an earlier one covers. Rival front
	// ends can log stamps out of order, and this keeps the records fit for bisection.
	Reach uint64
}

func (f *Files) stamp(n uint64) (Stamp, error) {
	b, err := f.stamps.read(n)
	if err != nil {
		return Stamp{}, f.markDamaged(err)
	}
	return Stamp{Index: binary.BigEndian.Uint64(b), Reach: binary.BigEndian.Uint64(b[8:])}, nil
}

// appendIfStamp passes over a stamp that cannot be of this log's tree, like any other leaf.
func (f *Files) appendIfStamp(index uint64, leaf []byte) {
	s, ok := stamp.Parse(leaf)
	if !ok || s.Head.Origin != f.origin || s.Head.Size > index {
		return
	}
	last, err := f.LastStamp()
	if err != nil {
		f.stamps.appendDamaged()
		return
	}
	record := binary.BigEndian.AppendUint64(nil, index)
	f.stamps.append(binary.BigEndian.AppendUint64(record, max(last.Reach, s.Head.Size)))
}

// LastStamp returns the zero record if the log has no stamp.
func (f *Files) LastStamp() (Stamp, error) {
	count := f.stamps.len()
	if count == 0 {
		return Stamp{}, nil
	}
	return f.stamp(count - 1)
}

// searchStamps returns how many stamps come before the first that is reached, and whether there is such a one.
func (f *Files) searchStamps(reached func(Stamp) bool) (before uint64, found bool, err error) {
	count := int(f.stamps.len())
	first := sort.Search(count, func(n int) bool {
		s, readErr := f.stamp(uint64(n))
		if readErr != nil {
			err = readErr
		}
		return reached(s)
	})
	return uint64(first), first < count, err
}

// EarliestStamp returns the index of the log's first stamp whose tree holds the leaf at index.
func (f *Files) EarliestStamp(index uint64) (stampIndex uint64, found bool, err error) {
	n, found, err := f.searchStamps(func(s Stamp) bool { return s.Reach > index })
	if !found || err != nil {
		return 0, false, err
	}
	s, err := f.stamp(n)
	return s.Index, true, err
}

// Statements returns how many of the first size leaves are neither epochs nor stamps.
func (f *Files) Statements(size uint64) (uint64, error) {
	if size == 0 {
		return 0, nil
	}
	last, err := f.Link(size - 1)
	if err != nil {
		return 0, err
	}
	stamps, _, err := f.searchStamps(func(s Stamp) bool { return s.Index >= size })
	return size - uint64(last.Epochs) - stamps, err
}

func (f *Files) markPath() string { return filepath.Join(f.dir, "stamps-mark") }

// cutStampsBack drops the stamps that lie beyond the mark or beyond the first size leaves.
func (f *Files) cutStampsBack(size uint64) error {
	// A mark that is missing or damaged counts as zero.
	var marked, count uint64
	mark, _ := os.ReadFile(f.markPath())
	_, err := fmt.Sscanf(string(mark), markFormat, &marked, &count)
	if err != nil || count > f.stamps.len() || size == 0 {
		marked, count = 0, 0
	}
	f.stampsKnown = min(marked, size)
	// Records beyond the mark's count were never synced, so they are not even read.
	if err := f.stamps.keep(count); err != nil {
		return err
	}
	count, _, err = f.searchStamps(func(s Stamp) bool { return s.Index >= f.stampsKnown })
	if err != nil {
		return err
	}
	return f.stamps.keep(count)
}

// saveStamps makes the stamps among the first size leaves durable.
func (f *Files) saveStamps(size uint64) error {
	count := f.stamps.len()
	if err := f.stamps.sync(); err != nil {
		return err
	}
	return durable.WriteFile(f.markPath(), fmt.Appendf(nil, markFormat, size, count), 0o644)
}

// FindStamps adds the stamps among the snapshot's leaves that a release without the file of stamps folded.
// It comes before any Append. The history tells statements and epochs apart, so it reads few leaves.
func (f *Files) FindStamps(readLeaf func(index uint64) ([]byte, error)) error {
	var epochsBefore uint32
	for index := f.stampsKnown; index < f.savedSize; index++ {
		link, err := f.Link(index)
		if err != nil {
			return nil // it is marked as damaged, so the next start rebuilds all
		}
		isEpoch := index > f.stampsKnown && link.Epochs != epochsBefore
		epochsBefore = link.Epochs
		if isEpoch || link.Seq > 0 || link.span > 0 {
			continue
		}
		leaf, err := readLeaf(index)
		if err != nil {
			return err
		}
		f.appendIfStamp(index, leaf)
	}
	return nil
}
