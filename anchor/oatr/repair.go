package oatr

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// repairEvent names the record in which a writer says what it repaired.
const repairEvent = "anchorlog.repair"

// repairLine matches a repair's or a new key's event exactly as a writer spells it. Any number
// of those are sealed when they are found unsealed, so they must have no room for anything else.
var repairLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\{"v":1,"prevHash":"[0-9a-f]{64}","ts":"[0-9TZ:.-]{24}","event":"anchorlog\.(repair|new-seal-key)",` +
		`"detail":\{("cause":"(key-missing|key-unparseable|chain-head-forged)","anchoredRecords":\d{1,16},)?` +
		`"sealedRecords":\d{1,16},"unsealedRecords":\d{1,16},"removedBytes":\d{1,16}(,"removedSha256":"[0-9a-f]{64}")?\}` +
		`(,"salt":"[0-9a-f]{32}")?\}$`)
})

// leftovers are what a crash left after the sealed record.
type leftovers struct {
	unsealed uint64 // the number of whole records
	torn     []byte // half a line, a part of a batch, or nil
}

func (l leftovers) needRepair() bool { return l.torn != nil || l.unsealed > 0 }

// members describes the leftovers for an event's detail, without the braces.
func (l leftovers) members(seal Seal) []byte {
	members := fmt.Appendf(nil, `"sealedRecords":%d,"unsealedRecords":%d,"removedBytes":%d`, seal.Seq, l.unsealed, len(l.torn))
	if l.torn != nil {
		members = fmt.Appendf(members, `,"removedSha256":"%x"`, sha256.Sum256(l.torn))
	}
	return members
}

// findEnd sets where the writer appends. It reads the file backwards as far as the sealed record,
// removes half a line, and returns what a crash left. The caller has to record that.
func (w *Writer) findEnd(seal Seal, pending pendingBatch) (leftovers, error) {
	info, err := w.chain.Stat()
	if err != nil {
		return leftovers{}, err
	}
	w.perm = info.Mode().Perm()
	w.chainInfo = info
	batchRecords, torn, err := w.checkPending(pending, info.Size())
	wholeSize := info.Size() - int64(len(torn))
	if err == nil && torn == nil {
		torn, wholeSize, err = w.findTornLine(seal, info.Size())
	}
	if err != nil {
		return leftovers{}, err
	}
	last, lastStart, err := w.textLineBefore(wholeSize)
	if err != nil {
		return leftovers{}, err
	}
	if last != nil {
		w.end = Position{Head: sha256.Sum256(last), Offset: lastStart + int64(len(last))}
		w.size = min(w.end.Offset+1, wholeSize)
	}
	unsealed, err := w.countUnsealed(seal, max(1, batchRecords), last, lastStart)
	if err != nil {
		return leftovers{}, err
	}
	w.end.Records = seal.Seq + unsealed

	left := leftovers{unsealed: unsealed, torn: torn}
	if left.needRepair() {
		// Writing the same seal again shows that a seal can be replaced at all.
		// While none can, each try at a repair would leave one more unsealed record.
		durable.Sweep(w.path(SealFile))
		if err := w.writeSeal(seal); err != nil {
			return leftovers{}, err
		}
	}
	// Empty lines at the end go too: with a record after them they would be inside the chain.
	if w.size < info.Size() {
		if err := os.Truncate(w.path(ChainFile), w.size); err != nil {
			return leftovers{}, err
		}
	}
	// Left in place, the announcement would make the next unsealed record look like a part of its batch.
	if pending.Records > 0 && batchRecords == 0 {
		if err := w.chain.Sync(); err != nil {
			return leftovers{}, err
		}
		w.removePending()
	}
	return left, nil
}

// findTornLine returns the half-written line at the end of the file, or nil,
// and the size of the part of the file in which every line is whole.
func (w *Writer) findTornLine(seal Seal, fileSize int64) (torn []byte, wholeSize int64, err error) {
	tail, tailStart, err := lineBefore(w.chain, fileSize)
	if err != nil {
		return nil, 0, err
	}
	isSealed := seal.Seq > 0 && sha256.Sum256(tail) == seal.Head
	if json.Valid(tail) || isSealed {
		// It is a whole record that only lacks its newline.
		return nil, fileSize, nil
	}
	if len(jsonskim.SkipSpace(tail)) == 0 {
		return nil, tailStart, nil
	}
	return tail, tailStart, nil
}

// appendOwnEvent appends an event that is the writer's, and not its caller's.
func (w *Writer) appendOwnEvent(event string, detail []byte) error {
	err := w.AppendVerbatim(event, detail)
	if errors.Is(err, ErrUnsealed) {
		// The caller would take ErrUnsealed to mean that its own record is in the chain, so it gets only the cause.
		return w.failed
	}
	return err
}

// countUnsealed follows the links from the last line, which starts at start, back to the
// sealed one. A nil line stands for the start of the chain.
//
// A crash leaves at most the records of one batch after the sealed one, and after that the records
// of any number of repairs and changes of key that failed in their turn. Anything else is a Fault,
// since sealing it would vouch for records that somebody else added.
func (w *Writer) countUnsealed(seal Seal, batchRecords uint64, line []byte, start int64) (uint64, error) {
	hash := w.end.Head // of line
	var ofBatch uint64 // the lines so far, without the repairs at the end
	for unsealed := uint64(0); ; unsealed++ {
		atChainStart := line == nil
		sealedAtStart := seal.Seq == 0
		if hash == seal.Head && atChainStart == sealedAtStart {
			return unsealed, nil
		}
		if atChainStart {
			return 0, notLeftByCrash(seal)
		}
		f := checkEncoding(line, 0)
		if f != nil {
			f.Detail = ChainFile + ": " + f.Detail
			return 0, f
		}
		prevHash, hasPrev := PrevHash(line)
		if !hasPrev || ofBatch == batchRecords || !json.Valid(line) {
			return 0, notLeftByCrash(seal)
		}
		if ofBatch > 0 || !repairLine().Match(line) {
			ofBatch++
		}

		if start == 0 {
			line = nil
			hash = anchor.Hash{}
		} else {
			var err error
			line, start, err = lineBefore(w.chain, start-1)
			if err != nil {
				return 0, err
			}
			hash = sha256.Sum256(line)
		}
		if hash != prevHash {
			return 0, notLeftByCrash(seal)
		}
	}
}

func notLeftByCrash(seal Seal) *Fault {
	return fault("chain-head-mismatch", 0,
		"the chain does not end with the sealed record %d, and no crash explains that, so it is not sealed again; "+
			`run "anchorlog verify" for the cause, then restore it from a backup or record in a new folder`,
		seal.Seq)
}

// textLineBefore returns the last line before end that holds more than white space, or nil, and where it starts.
func (w *Writer) textLineBefore(end int64) ([]byte, int64, error) {
	for end > 0 {
		line, start, err := lineBefore(w.chain, end)
		if err != nil {
			return nil, 0, err
		}
		if len(jsonskim.SkipSpace(line)) > 0 {
			return line, start, nil
		}
		end = start - 1
	}
	return nil, 0, nil
}

// lineBefore reads backwards from the offset end until it meets a newline or the start
// of the file. It returns the bytes in between, and where they start.
func lineBefore(f *os.File, end int64) ([]byte, int64, error) {
	var line []byte
	start := end
	for blockSize := int64(2048); start > 0; blockSize *= 2 {
		block := make([]byte, min(blockSize, start))
		start -= int64(len(block))
		if _, err := f.ReadAt(block, start); err != nil {
			return nil, 0, err
		}
		newline := bytes.LastIndexByte(block, '\n') // -1 makes the whole block part of the line
		line = slices.Concat(block[newline+1:], line)
		if len(line) > MaxRecordSize {
			return nil, 0, fault("record-too-large", 0,
				"%s ends with a line longer than %d MiB, the limit for a record", ChainFile, MaxRecordSize>>20)
		}
		if newline >= 0 {
			return line, start + int64(newline) + 1, nil
		}
	}
	return line, 0, nil
}
