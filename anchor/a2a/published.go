package a2a

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

const (
	// Another party's document is used for documentLife. It is fetched sooner if a proof
	// names another, but only once in refetchAfter, since anybody can send such a proof.
	documentLife = 10 * time.Minute
	refetchAfter = 10 * time.Second
	// maxKnownDocuments bounds the documents that a recorder holds, and those that it knows to be in its chain.
	maxKnownDocuments = 256
)

// ownDocument returns the document of a did:web party, if it was given one or can fetch it, once it is seen to list the key.
func ownDocument(key ed25519.PrivateKey, opts RecorderOptions) (*Document, error) {
	did := didOf(opts.KeyID)
	doc := opts.Document
	if doc == nil && opts.Resolve != nil && strings.HasPrefix(did, didWeb) {
		var err error
		doc, err = opts.Resolve(context.Background(), did)
		if err != nil {
			return nil, fmt.Errorf("finding the party's own DID document: %w", err)
		}
	}
	if doc == nil {
		return nil, nil
	}
	// It is Source that goes into the chain, so that is what has to list the key.
	doc, err := ParseDocument(doc.Source)
	if err != nil {
		return nil, err
	}
	if doc.DID != did {
		return nil, fmt.Errorf("the DID document is that of %s, but the key's id is %s", doc.DID, opts.KeyID)
	}
	listed, err := findKey(opts.KeyID, doc)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; list it under assertionMethod, or check its id", opts.KeyID, err)
	}
	if listed != anchor.IDOf(key) {
		return nil, fmt.Errorf("the DID document has another key as %s than this one, %s; check the key and its id",
			opts.KeyID, KeyDID(key.Public().(ed25519.PublicKey)))
	}
	return doc, nil
}

// appendOwnDocument appends the party's document, if it has one that the chain lacks.
func (rec *Recorder) appendOwnDocument(writer *oatr.Writer) error {
	if rec.opts.Document == nil {
		return nil
	}
	return rec.appendDocument(writer, rec.DID(), rec.opts.Document.Source)
}

// appendDocument appends a DID document, unless the chain is known to have it.
func (rec *Recorder) appendDocument(writer *oatr.Writer, did string, source []byte) error {
	if slices.Contains(rec.numbers.Documents, hashBytes(source)) {
		return nil
	}
	if err := rec.appendEvent(writer, callwire.DocumentEvent, callwire.Document{DID: did, Source: source}); err != nil {
		return err
	}
	rec.numbers.includeDocument(source)
	return nil
}

// documentIn returns the source of the DID document in a line of a chain, or nil.
func documentIn(line []byte) []byte {
	if string(jsonskim.Text(jsonskim.Field(line, "event"))) != callwire.DocumentEvent {
		return nil
	}
	var doc callwire.Document
	_ = json.Unmarshal(jsonskim.Field(line, "detail"), &doc) // one that is damaged has no source
	return doc.Source
}

// peerDocuments holds the documents of other parties, as they were last fetched.
type peerDocuments struct {
	mu    sync.Mutex
	byDID map[string]*peerDocument
}

type peerDocument struct {
	// mu guards the fields below, and lets one fetch serve all who wait for it.
	mu             sync.Mutex
	doc            *Document
	hash           string
	err            error
	fetched, tried time.Time
}

func (p *peerDocuments) of(did string) *peerDocument {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byDID[did] != nil {
		return p.byDID[did]
	}
	if p.byDID == nil || len(p.byDID) >= maxKnownDocuments {
		p.byDID = map[string]*peerDocument{}
	}
	p.byDID[did] = &peerDocument{}
	return p.byDID[did]
}

// documentOf returns the document of a proof's signer, which is a did:web.
func (rec *Recorder) documentOf(ctx context.Context, proof *callwire.Proof) (*Document, error) {
	if rec.opts.Resolve == nil {
		return nil, errors.New("no DID document is looked up here")
	}
	peer := rec.peers.of(proof.Signer())
	peer.mu.Lock()
	defer peer.mu.Unlock()
	if time.Since(peer.fetched) >= documentLife {
		peer.doc = nil
	}
	_, keyErr := findKey(proof.KeyID, peer.doc)
	namesAnother := proof.Document != "" && proof.Document != peer.hash
	if (keyErr != nil || namesAnother) && time.Since(peer.tried) >= refetchAfter {
		// Others share the result, so one caller that leaves must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resolveTimeout)
		defer cancel()
		doc, err := rec.opts.Resolve(ctx, proof.Signer())
		peer.tried, peer.err = time.Now(), err
		if err == nil && doc != nil {
			peer.doc, peer.hash, peer.fetched = doc, hashBytes(doc.Source), peer.tried
		}
	}
	if peer.doc == nil {
		return nil, errors.Join(errors.New("its DID document was not found"), peer.err)
	}
	return peer.doc, nil
}
