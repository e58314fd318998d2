package oatr

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

const repairEvent = "anchorlog.repair"

// findEnd finds the sealed record from the end of the file, and repairs what lies beyond it.
func (w *Writer) findEnd(seal Seal) error {
	info, err := w.chain.Stat()
	if err != nil {
		return err
	}
	w.perm = info.Mode().Perm()
	torn, start, err := lineBefore(w.chain, info.Size())
	if err != nil {
		return err
	}
	end := start
	if json.Valid(torn) || seal.Seq > 0 && sha256.Sum256(torn) == seal.Head {
		torn, end = nil, info.Size() // a whole record that only lacks its newline
	}
	if len(jsonskim.SkipSpace(torn)) == 0 {
		torn = nil
	}
	line, start, err := w.textBefore(end)
	if err != nil {
		return err
	}
	if line != nil {
		w.at = Position{Head: sha256.Sum256(line), Offset: start + int64(len(line))}
		w.size = min(w.at.Offset+1, info.Size())
	}
	unsealed, err := w.countUnsealed(seal, line, start)
	if err != nil {
		return err
	}
	w.at.Records = seal.Seq + unsealed

	needsRepair := torn != nil || unsealed > 0
	if needsRepair {
		// While no seal can be replaced, each try would leave one more unsealed record.
		durable.Sweep(w.path(SealFile))
		if err := w.writeSeal(seal); err != nil {
			return err
		}
	}
	// Empty lines at the end go too: with a record after them they would be inside the chain.
	if w.size < info.Size() {
		if err := os.Truncate(w.path(ChainFile), w.size); err != nil {
			return err
		}
	}
	if !needsRepair {
		return nil
	}
	detail := fmt.Appendf(nil, `{"sealedRecords":%d,"unsealedRecords":%d,"removedBytes":%d`, seal.Seq, unsealed, len(torn))
	if torn != nil {
		detail = fmt.Appendf(detail, `,"removedSha256":"%x"`, sha256.Sum256(torn))
	}
	err = w.AppendVerbatim(repairEvent, append(detail, '}'))
	if errors.Is(err, ErrUnsealed) {
		return w.failed // the caller must not take this for news of its own record
	}
	return err
}

// countUnsealed follows the links from the last line, which starts at start, back to the
// sealed one. A crash leaves at most one record there, and after it those of any number
// of repairs that failed in their turn.
func (w *Writer) countUnsealed(seal Seal, line []byte, start int64) (n uint64, err error) {
	for hash, isRepair := w.at.Head, true; ; n++ {
		if hash == seal.Head && (line == nil) == (seal.Seq == 0) {
			return n, nil
		}
		if line == nil {
			break
		}
		if f := checkEncoding(line, 0); f != nil {
			f.Detail = ChainFile + ": " + f.Detail
			return 0, f
		}
		prev, ok := PrevHash(line)
		if !ok || !isRepair || !json.Valid(line) {
			break
		}
		isRepair = string(jsonskim.Text(jsonskim.Field(line, "event"))) == repairEvent
		if line, hash = nil, (anchor.Hash{}); start > 0 {
			if line, start, err = lineBefore(w.chain, start-1); err != nil {
				return 0, err
			}
			hash = sha256.Sum256(line)
		}
		if hash != prev {
			break
		}
	}
	return 0, fault("chain-head-mismatch", 0, "the chain does not end with the sealed record %d, and no crash explains that, so it is not sealed again; run \"anchorlog verify\" for the cause, then restore it from a backup or record in a new folder", seal.Seq)
}

// textBefore returns the last line before end that is not empty, or nil, and where it starts.
func (w *Writer) textBefore(end int64) (line []byte, start int64, err error) {
	for ; end > 0; end = start - 1 {
		if line, start, err = lineBefore(w.chain, end); err != nil || len(jsonskim.SkipSpace(line)) > 0 {
			return line, start, err
		}
	}
	return nil, 0, nil
}

// lineBefore returns the bytes between the last newline before end and end, and where they start.
func lineBefore(f *os.File, end int64) (line []byte, start int64, err error) {
	start = end
	for step := int64(2048); start > 0; step *= 2 {
		block := make([]byte, min(step, start))
		start -= int64(len(block))
		if _, err := f.ReadAt(block, start); err != nil {
			return nil, 0, err
		}
		i := bytes.LastIndexByte(block, '\n')
		if line = slices.Concat(block[i+1:], line); len(line) > MaxRecordSize {
			return nil, 0, fault("record-too-large", 0, "%s ends with a line longer than %d MiB, the limit for a record", ChainFile, MaxRecordSize>>20)
		}
		if i >= 0 {
			return line, start + int64(i) + 1, nil
		}
	}
	return line, 0, nil
}
