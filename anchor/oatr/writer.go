package oatr

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/owner"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// ErrUnsealed means that a record is in the chain, though its seal could not be
// written. Do not send it again: close the writer, and the next one seals it.
var ErrUnsealed = errors.New("the record is in the chain, but not sealed yet")

// A Writer appends to a home's chain. It holds the home's lock from OpenWriter to
// Close, so other processes wait meanwhile: keep it open only while there is
// something to write. It is not safe for concurrent use.
type Writer struct {
	home   string
	key    *Key
	chain  *os.File
	unlock func()

	end  Position    // just after the last record
	size int64       // of the file: end.Offset, and one more if the last record has its newline
	perm fs.FileMode // the chain's, which seals take, so that whoever may read one may read both
	// chainInfo has the chain's owner, who keeps the seal if root appends. It is nil until the chain is open.
	chainInfo fs.FileInfo
	// failed, once set, is why nothing more can be appended before the home is opened again.
	failed error
}

// OpenWriter locks a home, waiting until ctx ends, and creates it if need be.
// It repairs what a crash left, and records that. It refuses, with a [Fault], a
// chain that does not end as its seal says. Its cost does not grow with the chain.
func OpenWriter(ctx context.Context, home string) (*Writer, error) {
	if err := durable.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	unlock, err := durable.Lock(ctx, filepath.Join(home, LockFile))
	if err != nil {
		return nil, err
	}
	w := &Writer{home: home, unlock: unlock, perm: 0o600}
	if err := w.open(); err != nil {
		_ = w.Close()
		return nil, fmt.Errorf("%s: %w", home, err)
	}
	return w, nil
}

func (w *Writer) path(name string) string { return filepath.Join(w.home, name) }

// open reads the seal, opens the chain and finds its end. The home is locked already.
func (w *Writer) open() error {
	seal, err := w.readSeal()
	if err != nil {
		return err
	}
	if err := w.openChain(seal); err != nil {
		return err
	}
	left, err := w.findEnd(seal)
	if err != nil || !left.needRepair() {
		return err
	}
	// The seal of this record covers the unsealed ones too.
	return w.appendOwnEvent(repairEvent, fmt.Appendf(nil, "{%s}", left.members(seal)))
}

// openChain creates the chain's file only if the seal counts no records.
func (w *Writer) openChain(seal Seal) (err error) {
	flags := os.O_RDWR | os.O_APPEND
	if seal.Seq == 0 {
		flags |= os.O_CREATE
	}
	w.chain, err = os.OpenFile(w.path(ChainFile), flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return seal.Mismatch(0)
	}
	return err
}

// readSeal returns the home's verified seal, after initialising the home if it is new.
func (w *Writer) readSeal() (Seal, error) {
	key, keyErr := ReadKey(w.home)
	seal, sealErr := ReadSeal(w.home)
	if keyErr == nil && sealErr == nil {
		w.key = key
		return seal, seal.Verify(key)
	}
	for _, err := range []error{keyErr, sealErr} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return seal, err
		}
	}
	info, err := os.Stat(w.path(ChainFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return seal, err
	}
	// The key is missing, or the seal, or both. Only a home that was never used may lack either.
	hasKey := keyErr == nil
	hasSeal := sealErr == nil
	hasLines := err == nil && info.Size() > 0
	switch {
	case !hasSeal && (hasLines || hasKey):
		return seal, MissingSeal(hasLines)
	case hasLines || seal.Seq > 0:
		return seal, fault("key-missing", 0,
			"there is no %s, so nothing more can be sealed; restore it from a backup", KeyFile)
	}
	return Seal{}, w.initialise()
}

// initialise gives a new home its key, and the seal of an empty chain.
//
// The key is the commit point. A crash before it leaves only the seal, which is
// made again. In the other order it would leave what looks like an erased home.
func (w *Writer) initialise() error {
	w.key = new(Key)
	_, _ = rand.Read(w.key[:]) // it never fails
	if err := w.writeSeal(NewSeal(w.key, 0, anchor.Hash{})); err != nil {
		return err
	}
	return durable.Create(w.path(KeyFile), w.key[:], 0o600)
}

// Position returns the end of the chain. Nobody else can append until Close, so
// a caller can [Read] up to here and number its records by what it finds.
func (w *Writer) Position() Position { return w.end }

// Append adds a record, given as a JSON object. It sets v and prevHash, adds ts
// if that is missing, and redacts secrets. Each secret is an RFC 6901 pointer
// into the payload, or an event's detail, to a value to redact whatever it holds.
// The record may list more in a member "redactPaths", which is not written.
//
// When it returns nil, the record and its seal are on disk. After any error but
// [ErrUnsealed], the record is not in the chain and never will be.
func (w *Writer) Append(record []byte, secret ...string) error {
	if len(record) > MaxRecordSize {
		return errTooLarge
	}
	d, err := w.Prepare(record, Marks{Payload: secret})
	if err != nil {
		return err
	}
	return w.AppendDraft(d)
}

// Marks say what to hide of a record. Their RFC 6901 pointers name values that are redacted whatever they hold.
type Marks struct {
	// Payload points into the payload, or an event's detail.
	Payload []string
	// Record points into the whole record. It is for other places where the same
	// values may stand, so nothing is said about one that names nothing.
	Record []string
	// Salt adds a random member "salt", so that the record cannot be guessed from its hash.
	// If the record has a member of that name, that one is kept as "ownSalt".
	Salt bool
}

// Prepare is the first half of Append, which redacts a record under the home's key. It also
// works after Close, so that others need not wait while a long record is searched.
// It refuses no record for its size, so the caller must bound what it reads.
func (w *Writer) Prepare(record []byte, marks Marks) (*Draft, error) {
	return prepare(w.key, record, marks)
}

// AppendDraft is the second half of Append, for a draft from any writer of the same home.
func (w *Writer) AppendDraft(d *Draft) error { return w.appendRecord(d.ts, d.rest) }

// AppendVerbatim adds an event record whose detail, one line of JSON, is written
// byte for byte and never redacted. It is for content that is signed. The record
// gets a salt. Its errors mean what those of Append do.
func (w *Writer) AppendVerbatim(event string, detail []byte) error {
	if !json.Valid(detail) || !utf8.Valid(detail) || bytes.ContainsAny(detail, "\r\n") {
		return errors.New("an event's detail must be UTF-8 JSON on one line")
	}
	return w.appendRecord(nil, fmt.Appendf(nil, `,"event":%s,"detail":%s%s`, quote(event), detail, newSaltMember()))
}

// lineStart returns the members that the writer puts first. A nil ts is the present time.
func lineStart(prev anchor.Hash, ts []byte) []byte {
	if ts == nil {
		ts = quote(time.Now().UTC().Format(timeLayout))
	}
	return fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":%s`, prev[:], ts)
}

// appendRecord writes a record, given its ts, if any, and its other members, each after a comma.
func (w *Writer) appendRecord(ts, rest []byte) error {
	if w.failed != nil {
		return w.failed
	}
	data := slices.Concat([]byte("\n"), lineStart(w.end.Head, ts), rest, []byte("}\n"))
	line := data[1 : len(data)-1]
	if len(line) > MaxRecordSize {
		return errTooLarge
	}
	// The newline in front is only for a last record that lacks its own.
	lacksNewline := w.size > 0 && w.size <= w.end.Offset
	if !lacksNewline {
		data = data[1:]
	}
	next := Position{
		Records: w.end.Records + 1,
		Head:    sha256.Sum256(line),
		Offset:  w.size + int64(len(data)) - 1,
	}
	// The new seal is written before the line and takes its place after it, so a full
	// disk or a read-only folder shows while the chain is still untouched. A crash
	// leaves half a line, or a whole one that is not sealed, and findEnd repairs both.
	inChain := false
	err := durable.Write(w.path(SealFile), w.perm, func(seal io.Writer) error {
		err := w.fillSeal(seal, NewSeal(w.key, next.Records, next.Head))
		if err != nil {
			return err
		}
		inChain, err = w.writeLine(data)
		return err
	})
	if !inChain {
		return err
	}
	w.end = next
	w.size = next.Offset + 1
	if err != nil {
		// A second unsealed record would be more than a crash can explain.
		w.failed = err
		return fmt.Errorf("%w: %w", ErrUnsealed, err)
	}
	return nil
}

// writeLine appends a line with its newline, or takes back what it wrote of it.
// If that fails too, the record may be in the chain in spite of the error.
func (w *Writer) writeLine(data []byte) (inChain bool, err error) {
	written, err := w.chain.Write(data)
	if err == nil {
		err = w.chain.Sync()
	}
	if err == nil {
		return true, nil
	}
	if written == 0 {
		return false, err
	}
	if os.Truncate(w.path(ChainFile), w.size) == nil {
		// Without this sync, a power cut could bring back a record that was reported as not written.
		_ = w.chain.Sync()
		return false, err
	}
	w.failed = err
	// A line that lacks only its newline is a record.
	return written >= len(data)-1, err
}

func (w *Writer) writeSeal(seal Seal) error {
	return durable.Write(w.path(SealFile), w.perm, func(file io.Writer) error { return w.fillSeal(file, seal) })
}

// fillSeal writes the new file of a seal. One that root kept for itself would lock the home's recorder out.
func (w *Writer) fillSeal(file io.Writer, seal Seal) error {
	if w.chainInfo != nil && os.Geteuid() == 0 {
		_ = owner.Give(file, w.chainInfo) // where root may not, the record matters more
	}
	_, err := file.Write(seal.Bytes())
	return err
}

// Close releases the home. Every append is on disk already.
func (w *Writer) Close() error {
	defer w.unlock()
	w.failed = fs.ErrClosed
	if w.chain == nil {
		return nil
	}
	return w.chain.Close()
}

// quote writes a JSON string, leaving <, > and & as people expect to read them.
func quote(s string) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(s) // a string always encodes
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
