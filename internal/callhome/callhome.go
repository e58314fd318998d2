// Package callhome finds a wrong home, key or key id before a party records anything.
//
// An anchored record cannot be taken back, and one under the wrong key is a bad-signature for good.
// A home has no setting that says whose it is. Its latest call records do, and latest.go reads them.
package callhome

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/patterns"
	"github.com/anchorlog/anchorlog/internal/recorder"
	"github.com/anchorlog/anchorlog/internal/remedy"
)

// briefFetch is the wait for a party's document once its chain has vouched for the key.
// A script that starts a recorder for each call should not stall while the party's web site is down.
const briefFetch = 2 * time.Second

// A Signer is who is about to record.
type Signer struct {
	Key ed25519.PrivateKey
	// KeyID is empty for a did:key.
	KeyID string
	// DID, unless empty, is the user's word for whose the home is. It overrides what the home's records say.
	DID string
	// Document is a did:web's own. If it is nil, Resolve is asked.
	Document *a2a.Document
	Resolve  func(ctx context.Context, did string) (*a2a.Document, error)
	// Warnf is told of what could not be checked. It must be set.
	Warnf func(format string, args ...any)
}

// CheckFolder refuses a folder that is no home yet, unless it is empty or mayCreate is set. Somebody has to make
// an empty folder, so that is no slip of the hand. Nor is one that holds nothing but the file keyPath and redaction patterns.
func CheckFolder(home, keyPath string, mayCreate bool) error {
	entries, err := os.ReadDir(home)
	switch {
	case errors.Is(err, fs.ErrNotExist) && mayCreate:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return remedy.Errorf(remedy.NoCallHome, "the home %s does not exist, and nothing would anchor records there", home)
	case err != nil:
		return err
	}
	keyFile, _ := os.Stat(keyPath)
	stranger := ""
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains([]string{oatr.ChainFile, oatr.KeyFile, "anchor", "payloads", "a2a-journal", CalleesDir}, name) {
			return recorder.CheckHome(home)
		}
		info, _ := entry.Info()
		isHarmless := strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".lock") || name == "lost+found" || os.SameFile(info, keyFile)
		if !isHarmless && name != patterns.File {
			stranger = cmp.Or(stranger, name)
		}
	}
	if stranger != "" && !mayCreate {
		return remedy.Errorf(remedy.NoCallHome, "%s is not a home, and holds %s", home, stranger)
	}
	return nil
}

// Check refuses a signer who is not the home's party. For a did:web it returns the document to give
// the recorder, which refuses a key that it does not list. That is nil if none could be had.
func (s Signer) Check(ctx context.Context, home string) (*a2a.Document, error) {
	did, _, _ := strings.Cut(cmp.Or(s.KeyID, s.keyDID()), "#")
	if s.DID != "" && s.DID != did {
		return nil, s.notThatOf(s.DID, did, "the party is")
	}
	latest, err := readLatestOfParty(home)
	if err != nil {
		return nil, err
	}
	owner := latest.owner()
	if s.DID == "" && owner != "" && owner != did {
		return nil, s.notThatOf(owner, did, "the call records in "+home+" are those of")
	}
	if !strings.HasPrefix(did, "did:web:") {
		return s.Document, nil
	}
	return s.findDocument(ctx, did, latest.byKeyID[s.KeyID])
}

func (s Signer) keyDID() string { return a2a.KeyDID(s.Key.Public().(ed25519.PublicKey)) }

// notThatOf is the error for a key that would sign as did, where another DID is expected.
func (s Signer) notThatOf(expected, did, source string) error {
	kind := remedy.OtherParty
	if s.KeyID == "" && strings.HasPrefix(expected, "did:web:") {
		kind = remedy.NoKeyID
	}
	return remedy.Errorf(kind, "%s %s, but this key would sign as %s; nothing was recorded", source, expected, did)
}

// findDocument falls back on the home's last record under the same key id, which may be nil.
func (s Signer) findDocument(ctx context.Context, did string, last *a2a.Record) (*a2a.Document, error) {
	if s.Document != nil {
		return s.Document, nil
	}
	signedLast := last != nil && s.hasSigned(last, did)
	if signedLast {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, briefFetch)
		defer cancel()
	}
	doc, err := s.Resolve(ctx, did)
	switch {
	case err == nil:
		return doc, nil
	case signedLast:
		s.Warnf("the DID document of %s could not be fetched, so any change to it is not put in the chain: %v", did, err)
	case last != nil:
		return nil, remedy.Errorf(remedy.NoOwnDocument, "another key signed this home's last record as %s, "+
			"and the DID document could not be fetched (%w); nothing was recorded", s.KeyID, err)
	default:
		s.Warnf("the key is not checked, and no DID document is put in the chain, as that of %s could not be fetched: %v", did, err)
	}
	return nil, nil
}

// hasSigned reports whether the key made a record's signature. A did:web's record is verified through a document, so it makes one up.
func (s Signer) hasSigned(r *a2a.Record, did string) bool {
	method := map[string]string{
		"id": s.KeyID, "controller": did, "type": "Multikey",
		"publicKeyMultibase": strings.TrimPrefix(s.keyDID(), "did:key:"),
	}
	source, _ := json.Marshal(map[string]any{"id": did, "assertionMethod": []any{method}})
	doc, err := a2a.ParseDocument(source)
	return err == nil && r.Verify(doc) == nil
}

// readError words a failure to read the chain.
func readError(home string, err error) error {
	return fmt.Errorf("finding out whose home %s is: %w", home, err)
}
