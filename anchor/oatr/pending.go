package oatr

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
)

const (
	// pendingFile is in a home only while a batch is being written, or after a crash at such a time.
	pendingFile    = "chain-batch.pending"
	pendingFormat  = "anchorlog/pending-batch/v1"
	maxPendingSize = 1024
)

// A pendingBatch is a writer's word that it is about to append several records. It lets the next writer tell
// what a crash left of them from records that somebody without the key has added. The zero value announces nothing.
type pendingBatch struct {
	Format string `json:"format"`
	// After is the hash of the sealed record, in hex. So the word lapses with the next seal.
	After   string `json:"after"`
	Records uint64 `json:"records"`
	// First is the hash of the batch's first record, in hex.
	First string `json:"first"`
	// Offset and Size are the batch's place in the chain's file, without its last newline. SHA256 is the hash of those bytes, in hex.
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	HMAC   string `json:"hmac"`
}

func hexOf(hash anchor.Hash) string { return hex.EncodeToString(hash[:]) }

// macWith starts its message with the format's name, so that it never gives the HMAC of a seal.
func (p pendingBatch) macWith(key *Key) string {
	message := fmt.Appendf(nil, "%s:%s:%d:%s:%d:%d:%s", pendingFormat, p.After, p.Records, p.First, p.Offset, p.Size, p.SHA256)
	return hex.EncodeToString(mac(chainKey(key), message))
}

func (p pendingBatch) isMadeWith(key *Key) bool {
	return p.Records > 0 && hmac.Equal([]byte(p.HMAC), []byte(p.macWith(key)))
}

// readPending returns the batch that was announced to follow a seal, without checking its HMAC.
// A file that cannot be used counts as none, which only makes a repair stricter.
func readPending(home string, seal Seal) pendingBatch {
	var p pendingBatch
	file, err := readStart(filepath.Join(home, pendingFile), maxPendingSize)
	if err != nil || json.Unmarshal(file, &p) != nil {
		return pendingBatch{}
	}
	if p.Format != pendingFormat || p.After != hexOf(seal.Head) || p.Offset < 0 || p.Size < 0 || p.Size > maxBatchSize {
		return pendingBatch{}
	}
	return p
}

func (w *Writer) writePending(b batch) error {
	content := b.data[:len(b.data)-1]
	first, _ := firstLine(content)
	p := pendingBatch{
		Format:  pendingFormat,
		After:   hexOf(w.end.Head),
		Records: b.end.Records - w.end.Records,
		First:   hexOf(sha256.Sum256(first)),
		Offset:  w.size,
		Size:    int64(len(content)),
		SHA256:  hexOf(sha256.Sum256(content)),
	}
	p.HMAC = p.macWith(w.key)
	file, _ := json.Marshal(p) // strings and numbers always encode
	return w.replaceFile(pendingFile, append(file, '\n'))
}

// checkPending holds the chain against an announced batch, and returns how many records of it a repair may seal. That is all or none:
// a part of a batch cannot be told from a forgery. Nobody was told that it was written, so such a part is returned as torn.
func (w *Writer) checkPending(p pendingBatch, fileSize int64) (records uint64, torn []byte, err error) {
	if p.Records == 0 || fileSize <= p.Offset {
		return 0, nil, nil
	}
	written := make([]byte, min(fileSize-p.Offset, p.Size+int64(len("\n"))))
	if _, err := w.chain.ReadAt(written, p.Offset); err != nil {
		return 0, nil, err
	}
	if int64(len(written)) >= p.Size && hexOf(sha256.Sum256(written[:p.Size])) == p.SHA256 {
		return p.Records, nil, nil
	}
	if fileSize > p.Offset+int64(len(written)) {
		return 0, nil, nil // no crash leaves more than was announced
	}
	// Other records in its place may be sealed ones, behind an old seal that was put back, and must not be lost.
	// Zeros are what a power cut leaves of a block.
	first, isWhole := firstLine(written)
	if isWhole && hexOf(sha256.Sum256(first)) != p.First && bytes.IndexByte(first, 0) < 0 {
		return 0, nil, nil
	}
	return 0, written, nil
}

// firstLine passes over the newline that a batch brings for a last record that lacks its own.
func firstLine(batch []byte) (line []byte, isWhole bool) {
	line, _, isWhole = bytes.Cut(bytes.TrimPrefix(batch, []byte("\n")), []byte("\n"))
	return line, isWhole
}

// removePending leaves the file after a failure, since the next writer needs it then.
func (w *Writer) removePending() {
	if w.failed == nil {
		_ = os.Remove(w.path(pendingFile)) // one that stays has lapsed, or will with the next record
	}
}
