package a2a

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// CreateKey makes a signing key and saves it as PKCS #8 in PEM. It never overwrites a file.
func CreateKey(path string) (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, durable.Create(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

// ReadKey reads a key that CreateKey or "openssl genpkey -algorithm ed25519" made.
func ReadKey(path string) (ed25519.PrivateKey, error) {
	file, err := durable.ReadFile(path, 16<<10)
	if err != nil {
		return nil, err
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf(`%s is not an Ed25519 private key in PEM; "anchorlog a2a keygen" makes one`, path)
}

// RecorderOptions are a recorder's optional settings.
type RecorderOptions struct {
	// KeyID is the key's DID URL, such as did:web:example.com#key-1. The default is its did:key.
	KeyID string
	// NetworkID is the network that the party is on. The default is "default".
	NetworkID string
	// OnError is told of an HTTP call that took place and could not be recorded. The
	// call does not fail, since a retry might repeat its effect. The default logs it.
	// If the error wraps [oatr.ErrUnsealed], the call is recorded and only its seal is missing.
	OnError func(*Record, error)
}

// A Recorder numbers and signs one party's records and appends them to its home.
// It is safe for concurrent use, and several processes may share a home.
type Recorder struct {
	home string
	key  ed25519.PrivateKey
	opts RecorderOptions

	mu      sync.Mutex
	numbers numbers
	savedAt uint64
}

// numbers are a party's highest in a chain, up to a position. The chain is the
// truth: their file only saves reading all of it after a restart.
type numbers struct {
	Version        int
	Party          string
	At             oatr.Position
	Caller, Callee uint64
}

const (
	numbersFile = "a2a-numbers.json"
	saveEvery   = 256
)

// NewRecorder returns a recorder for a home, which its first record creates if need be.
func NewRecorder(home string, key ed25519.PrivateKey, opts RecorderOptions) (*Recorder, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("a recorder needs an Ed25519 private key")
	}
	own := KeyDID(key.Public().(ed25519.PublicKey))
	opts.KeyID, opts.NetworkID = cmp.Or(opts.KeyID, own+"#"+own[len(didKey):]), cmp.Or(opts.NetworkID, defaultNetwork)
	did := didOf(opts.KeyID)
	if err := cmp.Or(checkKeyID(opts.KeyID), CheckDID(did), checkName(opts.NetworkID)); err != nil {
		return nil, err
	}
	if _, err := findKey(opts.KeyID, nil); strings.HasPrefix(did, didKey) && (did != own || err != nil) {
		return nil, fmt.Errorf("the key is %s, not %s", own, opts.KeyID)
	}
	if opts.OnError == nil {
		opts.OnError = logFailure
	}
	rec := &Recorder{home: home, key: key, opts: opts}
	if file, err := durable.ReadFile(filepath.Join(home, numbersFile), 4096); err != nil || json.Unmarshal(file, &rec.numbers) != nil || rec.numbers.Version != 1 || rec.numbers.Party != did {
		rec.numbers = numbers{Version: 1, Party: did}
	}
	rec.savedAt = rec.numbers.At.Records
	return rec, nil
}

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
	did, network, number, last := &draft.CallerDID, &draft.CallerNetworkID, &draft.CallerSequence, &rec.numbers.Caller
	if role == Callee {
		did, network, number, last = &draft.CalleeDID, &draft.CalleeNetworkID, &draft.CalleeSequence, &rec.numbers.Callee
	}
	*did, *network, *number = cmp.Or(*did, rec.DID()), cmp.Or(*network, rec.opts.NetworkID), 1
	if draft.Role() != role {
		return fmt.Errorf("requestSentAt and callerSequence: not for a %s's record", role)
	}

	rec.mu.Lock()
	defer rec.mu.Unlock()
	w, err := oatr.OpenWriter(ctx, rec.home)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := rec.catchUp(w.Position()); err != nil {
		return err
	}
	*number = *last + 1
	if err := draft.Sign(rec.key, rec.opts.KeyID, time.Now()); err != nil {
		return &schemaError{err}
	}
	err = w.AppendVerbatim(Event, draft.Bytes())
	if errors.Is(err, oatr.ErrUnsealed) {
		*r = draft // the next call finds its number in the chain
	}
	if err != nil {
		return err
	}
	*r, *last, rec.numbers.At = draft, draft.Sequence(), w.Position()
	if rec.numbers.At.Records-rec.savedAt >= saveEvery {
		rec.savedAt = rec.numbers.At.Records
		file, _ := json.Marshal(rec.numbers)
		_ = durable.WriteFile(filepath.Join(rec.home, numbersFile), file, 0o600) // only a cache
	}
	return nil
}

// catchUp reads what others have appended, or everything if the chain is not the one that was read before.
func (rec *Recorder) catchUp(end oatr.Position) error {
	if rec.numbers.At == end {
		return nil
	}
	chain, err := oatr.Open(filepath.Join(rec.home, oatr.ChainFile))
	if err != nil {
		return err
	}
	defer chain.Close()
	for _, n := range []numbers{rec.numbers, {Version: 1, Party: rec.DID()}} {
		from, linked := n.At, true
		if from.Offset < 0 || from.Offset > end.Offset {
			continue
		}
		var reached oatr.End
		reached, err = oatr.Read(io.NewSectionReader(chain, from.Offset, end.Offset-from.Offset), oatr.ReadOptions{From: from}, func(line *oatr.Record) error {
			linked = linked && (from.Records == 0 || !line.Broken)
			if r, err := ParseLine(line.Line); err == nil && r != nil && r.Signer() == n.Party {
				n.Caller, n.Callee = max(n.Caller, r.CallerSequence), max(n.Callee, r.CalleeSequence)
			}
			return nil
		})
		if err == nil && (from.Records == 0 || linked && reached.Position == end) {
			n.At = end
			rec.numbers = n
			return nil
		}
	}
	return fmt.Errorf("finding the last number in %s: %w", rec.home, err)
}

// A schemaError means that a record was refused and nothing was written.
type schemaError struct{ error }
