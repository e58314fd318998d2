package oatr

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/owner"
	"github.com/anchorlog/anchorlog/internal/patterns"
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
	pending := readPending(w.home, seal)
	if !pending.isMadeWith(w.key) {
		pending = pendingBatch{}
	}
	left, err := w.findEnd(seal, pending)
	if err != nil || !left.needRepair() {
		return err
	}
	// The seal of this record covers the unsealed ones too.
	if err := w.appendOwnEvent(repairEvent, fmt.Appendf(nil, "{%s}", left.members(seal))); err != nil {
		return err
	}
	w.removePending()
	return nil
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
	own, err := patterns.Load(w.home)
	if err != nil {
		return nil, err
	}
	return prepare(w.key, own, record, marks)
}

// AppendDraft is the second half of Append, for a draft from any writer of the same home.
func (w *Writer) AppendDraft(d *Draft) error {
	_, err := w.AppendDrafts([]*Draft{d})
	return err
}

// AppendDrafts is AppendDraft for many drafts, which share their syncs and their seal. It returns how
// many of them are in the chain, from the first on. If the error wraps [ErrUnsealed], some of those lack a seal.
func (w *Writer) AppendDrafts(drafts []*Draft) (appended int, err error) {
	most := len(drafts)
	for appended < len(drafts) {
		next := drafts[appended:min(appended+most, len(drafts))]
		count, err := w.appendBatch(next)
		appended += count
		if err != nil && (w.failed != nil || len(next) == 1) {
			return appended, err
		}
		if err != nil {
			most = len(next) / 2 // a disk that is nearly full may have room for fewer
		}
	}
	return appended, nil
}

// AppendVerbatim adds an event record whose detail, one line of JSON, is written
// byte for byte and never redacted. It is for content that is signed. The record
// gets a salt. Its errors mean what those of Append do.
func (w *Writer) AppendVerbatim(event string, detail []byte) error {
	if !json.Valid(detail) || !utf8.Valid(detail) || bytes.ContainsAny(detail, "\r\n") {
		return errors.New("an event's detail must be UTF-8 JSON on one line")
	}
	return w.AppendDraft(&Draft{rest: fmt.Appendf(nil, `,"event":%s,"detail":%s%s`, quote(event), detail, newSaltMember())})
}

func (w *Writer) writeSeal(seal Seal) error {
	return w.replaceFile(SealFile, seal.Bytes())
}

func (w *Writer) replaceFile(name string, content []byte) error {
	return durable.Write(w.path(name), w.perm, func(file io.Writer) error { return w.fill(file, content) })
}

// fill writes a new file of the home. One that root kept for itself would lock the home's recorder out.
func (w *Writer) fill(file io.Writer, content []byte) error {
	if w.chainInfo != nil && os.Geteuid() == 0 {
		_ = owner.Give(file, w.chainInfo) // where root may not, the record matters more
	}
	_, err := file.Write(content)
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
