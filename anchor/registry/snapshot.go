package registry

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// A snapshot is, with integers as big-endian uint64:
//
//	"anchorlog/snapshot/v1\n", the origin, "\n"
//	the log's size and the number of installs
//	the log's frontier
//	for each install: key, leaf hash, records root, index, seq with the top bit set if closed
//	the SHA-256 of all that
const (
	snapshotHeader = "anchorlog/snapshot/v1\n"
	entrySize      = 3*sha256.Size + 2*8
	closedBit      = 1 << 63
)

// Save writes the state at the last Commit to a snapshot file, atomically.
// It may run beside Fold, but not beside Commit.
func (r *Registry) Save(path string) error {
	return durable.Write(path, 0o644, func(file io.Writer) error {
		sum := sha256.New()
		w := bufio.NewWriterSize(io.MultiWriter(file, sum), 256<<10)
		b := []byte(snapshotHeader + r.origin + "\n")
		b = binary.BigEndian.AppendUint64(b, r.committed.Size())
		b = binary.BigEndian.AppendUint64(b, uint64(r.Installs()))
		for _, h := range r.committed.Frontier() {
			b = append(b, h[:]...)
		}
		_, _ = w.Write(b) // Flush reports every error
		for i := range r.Installs() {
			_, _ = w.Write(appendEntry(b[:0], r.installs.entries.at(i)))
		}
		if err := w.Flush(); err != nil {
			return err
		}
		_, err := file.Write(sum.Sum(nil))
		return err
	})
}

// Load reads what Save wrote. Whatever the error, the registry can be made
// again by folding the log from its start.
func Load(path, origin string) (*Registry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := readSnapshot(bufio.NewReaderSize(f, 256<<10), origin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func readSnapshot(file io.Reader, origin string) (*Registry, error) {
	sum := sha256.New()
	hashed := io.TeeReader(file, sum)
	header := snapshotHeader + origin + "\n"
	b := make([]byte, len(header)+16)
	if _, err := io.ReadFull(hashed, b); err != nil || !bytes.HasPrefix(b, []byte(header)) {
		return nil, fmt.Errorf("not a version 1 snapshot of %s", origin)
	}
	size := binary.BigEndian.Uint64(b[len(header):])
	installs := binary.BigEndian.Uint64(b[len(header)+8:])
	errDamaged := errors.New("the snapshot is damaged")

	frontier := make([]anchor.Hash, bits.OnesCount64(size))
	if binary.Read(hashed, binary.BigEndian, frontier) != nil {
		return nil, errDamaged
	}
	tree, err := anchor.NewTree(size, frontier)
	if err != nil {
		return nil, err
	}
	r := New(origin)
	r.tree = tree
	var entry [entrySize]byte
	for range installs {
		if _, err := io.ReadFull(hashed, entry[:]); err != nil {
			return nil, errDamaged
		}
		r.installs.put(parseEntry(entry[:]))
	}
	// Asking for one byte more shows whether anything follows the checksum.
	storedSum, err := io.ReadAll(io.LimitReader(file, sha256.Size+1))
	hasDuplicates := uint64(r.Installs()) != installs
	if err != nil || !bytes.Equal(storedSum, sum.Sum(nil)) || hasDuplicates {
		return nil, errDamaged
	}
	r.Commit()
	return r, nil
}

func appendEntry(b []byte, e *Latest) []byte {
	seq := e.Seq
	if e.Closed {
		seq |= closedBit
	}
	b = append(b, e.Key[:]...)
	b = append(b, e.LeafHash[:]...)
	b = append(b, e.Root[:]...)
	b = binary.BigEndian.AppendUint64(b, e.Index)
	return binary.BigEndian.AppendUint64(b, seq)
}

func parseEntry(b []byte) Latest {
	var e Latest
	e.Key = anchor.MapKey(b[0:32])
	e.LeafHash = anchor.Hash(b[32:64])
	e.Root = anchor.Hash(b[64:96])
	e.Index = binary.BigEndian.Uint64(b[96:104])
	seq := binary.BigEndian.Uint64(b[104:112])
	e.Seq = seq &^ closedBit
	e.Closed = seq&closedBit != 0
	return e
}
