package a2a

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/journal"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// RecorderOptions are a recorder's optional settings.
type RecorderOptions struct {
	// KeyID is the key's DID URL, such as did:web:example.com#key-1. The default is its did:key.
	KeyID string
	// NetworkID is the network that the party is on. The default is "default".
	NetworkID string
	// OnError is told of an HTTP call that took place and could not be recorded. The
	// call does not fail, since a retry might repeat its effect. The default logs it.
	// The call stays in the home's journal, and the recorder tries again by itself.
	// If the error wraps [oatr.ErrUnsealed], the call is recorded and only its seal is missing.
	OnError func(*Record, error)
	// WriteBehind lets an HTTP call wait for one sync only, that of its note in the home's journal. Its payloads
	// and its record are written soon after it ends. New calls wait while too many are behind. Call [Recorder.Close].
	WriteBehind bool
	// Document is the party's own, if it is a did:web. It must list the key, and goes into the chain before its first use.
	Document *Document
	// Resolve finds the document of a did:web, as [Resolver.Resolve] does. It is asked for the party's own if Document
	// is nil, and for that of whoever a proof names, who may be a stranger. Without it, no proof of a did:web verifies.
	Resolve func(ctx context.Context, did string) (*Document, error)
}

// A Recorder numbers and signs one party's records and appends them to its home.
// It is safe for concurrent use, and several processes may share a home.
type Recorder struct {
	home string
	key  ed25519.PrivateKey
	opts RecorderOptions

	journal *journal.Journal
	backlog backlog
	peers   peerDocuments
	// chainEnd is the latest position that the chain is known to have reached. It is never nil.
	chainEnd atomic.Pointer[oatr.Position]
	// preparing guards isPrepared, which says that prepare has done its work.
	preparing  sync.Mutex
	isPrepared bool

	// mu lets one Append run at a time, and guards the fields below. Other processes are kept out by the home's lock.
	mu      sync.Mutex
	numbers numbers
	// savedAt is how many records the chain had when numbers was last saved.
	savedAt uint64
}

// NewRecorder returns a recorder for a home, which its first record creates if need be. It records the calls
// that a crash left noted there, so make one soon after a crash: until then, the chain seems to deny them.
func NewRecorder(home string, key ed25519.PrivateKey, opts RecorderOptions) (*Recorder, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("a recorder needs an Ed25519 private key")
	}
	keyDID := KeyDID(key.Public().(ed25519.PublicKey))
	opts.KeyID = cmp.Or(opts.KeyID, keyDID+"#"+strings.TrimPrefix(keyDID, didKey))
	opts.NetworkID = cmp.Or(opts.NetworkID, defaultNetwork)
	if opts.OnError == nil {
		opts.OnError = logFailure
	}
	did := didOf(opts.KeyID)
	if err := cmp.Or(checkKeyID(opts.KeyID), CheckDID(did), checkName(opts.NetworkID)); err != nil {
		return nil, err
	}
	// A did:key spells its key out, so a wrong one shows here. That of a did:web shows only against its document.
	if strings.HasPrefix(did, didKey) {
		_, err := findKey(opts.KeyID, nil)
		if did != keyDID || err != nil {
			return nil, fmt.Errorf("the key is %s, not %s", keyDID, opts.KeyID)
		}
	}
	var err error
	opts.Document, err = ownDocument(key, opts)
	if err != nil {
		return nil, err
	}

	saved := loadNumbers(home, did)
	rec := &Recorder{home: home, key: key, opts: opts, numbers: saved, savedAt: saved.At.Records}
	rec.journal = journal.New(filepath.Join(home, journalDir))
	rec.backlog = backlog{unrecorded: map[*notedCall]*tracked{}, progress: make(chan struct{})}
	rec.chainEnd.Store(&saved.At)
	// What fails here is tried again, and reported, before the first HTTP call.
	_ = rec.adoptNotes()
	_ = rec.drain()
	if opts.WriteBehind {
		if err := rec.prepareToWriteBehind(); err != nil {
			return nil, err
		}
	}
	return rec, nil
}

// prepare does what has to come before the first proof is signed or taken. The ids of the calls that a crash
// left must be known, or one could be replayed, and the party's document must be in the chain.
func (rec *Recorder) prepare() error {
	rec.preparing.Lock()
	defer rec.preparing.Unlock()
	if rec.isPrepared {
		return nil
	}
	err := rec.adoptNotes()
	if err == nil && rec.opts.Document != nil {
		err = rec.withChainSoon(rec.appendOwnDocument)
	}
	rec.isPrepared = err == nil
	return err
}

// prepareToWriteBehind spares the first call all syncs but its own. A chain that cannot be written shows here, before any call.
func (rec *Recorder) prepareToWriteBehind() error {
	if err := rec.withChainSoon(rec.appendOwnDocument); err != nil {
		return err
	}
	if err := cmp.Or(rec.prepare(), rec.journal.Prepare()); err != nil {
		return err
	}
	rec.backlog.mu.Lock()
	defer rec.backlog.mu.Unlock()
	rec.tendLater()
	return nil
}

// logFailure is the default of OnError.
func logFailure(r *Record, err error) {
	if errors.Is(err, oatr.ErrUnsealed) {
		slog.Warn("a call was recorded, and is not sealed yet", "callId", r.CallID, "cause", err)
		return
	}
	slog.Error("a call was not recorded", "callId", r.CallID, "cause", err)
}

// DID returns the party's DID.
func (rec *Recorder) DID() string { return didOf(rec.opts.KeyID) }

// Keep puts a payload, a pact or an attestation in the home, and returns its hash.
// One larger than MaxPayloadSize is only hashed.
func (rec *Recorder) Keep(payload []byte) (hash string, err error) {
	hash, hashed := HashPayload(payload)
	if len(hashed) > MaxPayloadSize {
		return hash, nil
	}
	return hash, HomePayloads(rec.home).Put(hash, hashed)
}

// Append gives r the role's next number, signs it and appends it. It fills in the
// party's own DID and network if r lacks them. When it returns nil, r is on disk.
// After any error but [oatr.ErrUnsealed], r is not in the chain and never will be.
func (rec *Recorder) Append(ctx context.Context, role Role, r *Record) error {
	draft := *r
	rec.fillInParty(&draft, role)
	// Any number will do here. It shows whether the record has fields of the other side, before the chain is locked.
	draft.setSequence(role, 1)
	if draft.Role() != role {
		return &schemaError{fmt.Errorf("requestSentAt and callerSequence: not for a %s's record", role)}
	}

	return rec.withChain(ctx, func(writer *oatr.Writer) error {
		err := rec.appendRecord(writer, role, &draft)
		if err == nil || errors.Is(err, oatr.ErrUnsealed) {
			*r = draft
		}
		return err
	})
}

// withChain locks the home, and lets use append to a chain of which rec.numbers is up to date.
func (rec *Recorder) withChain(ctx context.Context, use func(*oatr.Writer) error) error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	writer, err := oatr.OpenWriter(ctx, rec.home)
	if err != nil {
		return err
	}
	defer writer.Close()
	if err := rec.catchUp(writer.Position()); err != nil {
		return err
	}
	err = use(writer)
	end := writer.Position()
	rec.chainEnd.Store(&end)
	rec.saveNumbersIfDue()
	return err
}

// appendRecord numbers, signs and appends r, within withChain.
func (rec *Recorder) appendRecord(writer *oatr.Writer, role Role, r *Record) error {
	r.setSequence(role, rec.numbers.next(role))
	if err := r.Sign(rec.key, rec.opts.KeyID, time.Now()); err != nil {
		return &schemaError{err}
	}
	if err := rec.appendOwnDocument(writer); err != nil {
		return err
	}
	// After oatr.ErrUnsealed the record is in the chain. The writer takes no more, and the next one finds its number.
	if err := writer.AppendVerbatim(Event, r.Bytes()); err != nil {
		return err
	}
	rec.numbers.include(r)
	rec.numbers.At = writer.Position()
	return nil
}

// fillInParty gives r the recorder's DID and network in a role, where it has none.
func (rec *Recorder) fillInParty(r *Record, role Role) {
	if role == Callee {
		r.CalleeDID = cmp.Or(r.CalleeDID, rec.DID())
		r.CalleeNetworkID = cmp.Or(r.CalleeNetworkID, rec.opts.NetworkID)
		return
	}
	r.CallerDID = cmp.Or(r.CallerDID, rec.DID())
	r.CallerNetworkID = cmp.Or(r.CallerNetworkID, rec.opts.NetworkID)
}

func (r *Record) setSequence(role Role, number uint64) {
	if role == Callee {
		r.CalleeSequence = number
	} else {
		r.CallerSequence = number
	}
}

// A schemaError means that a record was refused and nothing was written.
type schemaError struct{ error }

// IsRecordsFault tells the error from one of the home, after which no other record could be written either.
func (*schemaError) IsRecordsFault() {}
