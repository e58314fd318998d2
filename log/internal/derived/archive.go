package derived

import "encoding/binary"

const (
	epochSize = 2 * 8
	// epochLookahead is how far past the first fitting epoch an earlier checkpoint
	// is looked for. Only rival front ends put epochs out of order, and by seconds.
	epochLookahead = 64
)

// An Epoch is the archive's record of one epoch. Each epoch holds a cosigned
// checkpoint, so the epochs are the log's archive of old checkpoints.
type Epoch struct {
	Index          uint64 // of the epoch's leaf
	CheckpointSize uint64
}

func (e Epoch) bytes() []byte {
	b := binary.BigEndian.AppendUint64(nil, e.Index)
	return binary.BigEndian.AppendUint64(b, e.CheckpointSize)
}

// Epoch returns the record of the log's nth epoch, counting from 0.
func (f *Files) Epoch(n uint64) (Epoch, error) {
	b, err := f.archive.read(n)
	if err != nil {
		return Epoch{}, f.markDamaged(err)
	}
	return Epoch{Index: binary.BigEndian.Uint64(b), CheckpointSize: binary.BigEndian.Uint64(b[8:])}, nil
}

// EarliestEpoch finds, among the first logSize leaves, the epoch with the
// smallest checkpoint of at least minSize leaves, and returns its index.
func (f *Files) EarliestEpoch(minSize, logSize uint64) (index uint64, found bool, err error) {
	if minSize > f.history.len() {
		return 0, false, nil
	}
	// An epoch comes after the leaves of its checkpoint, so the search starts after the first minSize.
	last, err := f.Link(minSize - 1)
	if err != nil {
		return 0, false, err
	}
	var best Epoch
	end := f.archive.len()
	for n := uint64(last.Epochs); n < end; n++ {
		e, err := f.Epoch(n)
		if err != nil {
			return 0, false, err
		}
		if e.Index >= logSize {
			break
		}
		fits := minSize <= e.CheckpointSize && e.CheckpointSize <= e.Index
		isBetter := !found || e.CheckpointSize < best.CheckpointSize
		if !fits || !isBetter {
			continue
		}
		best = e
		found = true
		if best.CheckpointSize == minSize {
			break
		}
		end = min(end, n+epochLookahead)
	}
	return best.Index, found, nil
}
