package derived

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
)

const crcSize = 4

var errDamagedRecord = errors.New("damaged record")

// A recordFile is an append-only array of fixed-size records, each with a
// CRC-32. Records that cannot be written yet, as on a full disk, wait in memory.
type recordFile struct {
	file File
	size int // of a record with its checksum

	mu      sync.RWMutex
	written uint64 // the number of records in the file
	pending []byte // the records that follow those
}

// A File is an [os.File], or a test's that fails.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Name() string
	Sync() error
	Truncate(size int64) error
}

func openRecordFile(path string, payloadSize int) (*recordFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	size := payloadSize + crcSize
	return &recordFile{file: file, size: size, written: uint64(info.Size()) / uint64(size)}, nil
}

// keep drops all but the first n records. It is for opening only.
func (f *recordFile) keep(n uint64) error {
	if n > f.written {
		return fmt.Errorf("%s has %d records, and should have %d", f.file.Name(), f.written, n)
	}
	f.written = n
	return f.file.Truncate(int64(n) * int64(f.size))
}

func (f *recordFile) len() uint64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.written + uint64(len(f.pending)/f.size)
}

func (f *recordFile) append(payload []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, payload...)
	f.pending = binary.BigEndian.AppendUint32(f.pending, crc32.ChecksumIEEE(payload))
}

// appendDamaged adds a record whose checksum is wrong, to keep the place of one that could not be made.
func (f *recordFile) appendDamaged() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, make([]byte, f.size)...)
}

// read returns record i's payload.
func (f *recordFile) read(i uint64) ([]byte, error) {
	record := make([]byte, f.size)
	err := f.readInto(record, i)
	payload, checksum := record[:f.size-crcSize], record[f.size-crcSize:]
	if err != nil || crc32.ChecksumIEEE(payload) != binary.BigEndian.Uint32(checksum) {
		return nil, fmt.Errorf("%s: %w %d", f.file.Name(), errors.Join(errDamagedRecord, err), i)
	}
	return payload, nil
}

// readInto leaves record zeroed if there is no record i, and zeros fail the checksum.
func (f *recordFile) readInto(record []byte, i uint64) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if i < f.written {
		_, err := f.file.ReadAt(record, int64(i)*int64(f.size))
		return err
	}
	offset := (i - f.written) * uint64(f.size)
	if offset < uint64(len(f.pending)) {
		copy(record, f.pending[offset:])
	}
	return nil
}

func (f *recordFile) flush() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pending) == 0 {
		return nil
	}
	if _, err := f.file.WriteAt(f.pending, int64(f.written)*int64(f.size)); err != nil {
		return err
	}
	f.written += uint64(len(f.pending) / f.size)
	f.pending = f.pending[:0]
	return nil
}

func (f *recordFile) sync() error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.file.Sync()
}
