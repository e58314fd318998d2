package a2a

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// ErrUnknownKey means that a document does not list a record's key, which says nothing about its signature.
var ErrUnknownKey = errors.New("the key is not in the DID document")

// placeholder has the length of a signature, and stands in for it while a record is checked and put in RFC 8785 form.
var placeholder = base64.RawURLEncoding.EncodeToString(make([]byte, ed25519.SignatureSize))

// Sign checks the record against the schema and sets its three signature fields.
// keyID is a DID URL of the party in the record's role.
func (r *Record) Sign(key ed25519.PrivateKey, keyID string, now time.Time) error {
	draft := plainRecord(*r)
	draft.Signature = placeholder
	draft.SigningKeyID = keyID
	draft.SignedAt = now.UTC().Truncate(time.Millisecond)

	// Going through Parse means that nothing is signed which a reader would refuse.
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // escapes would count towards the size limit
	if err := encoder.Encode(&draft); err != nil {
		return err
	}
	parsed, err := Parse(data.Bytes())
	if err != nil {
		return err
	}
	keyOwner := didOf(keyID)
	if keyOwner != parsed.Signer() {
		return fmt.Errorf("%sDid: is %s, but the key is that of %s; a party signs only its own side of a call",
			parsed.Role(), parsed.Signer(), keyOwner)
	}

	parsed.Signature = base64.RawURLEncoding.EncodeToString(ed25519.Sign(key, parsed.signed))
	// An extension may hold the same text, but extensions sort before the signature, so the last match is the right one.
	const opening = `"signature":"`
	start := bytes.LastIndex(parsed.canonical, []byte(opening+placeholder)) + len(opening)
	copy(parsed.canonical[start:], parsed.Signature)
	*r = *parsed
	return nil
}

// Verify checks the signature of a record from [Parse] or [Record.Sign] against a
// document of its signer. A did:key needs none.
func (r *Record) Verify(doc *Document) error {
	keyOwner := didOf(r.SigningKeyID)
	if keyOwner != r.Signer() {
		return fmt.Errorf("it is the %s's record, but its key belongs to %s", r.Role(), keyOwner)
	}
	key, err := findKey(r.SigningKeyID, doc)
	if err != nil {
		return err
	}
	// The decoder skips line ends, even when it is strict. The text's length shows that there were none.
	signature, err := base64.RawURLEncoding.Strict().DecodeString(r.Signature)
	if err != nil || len(r.Signature) != len(placeholder) || len(signature) != ed25519.SignatureSize {
		return errors.New("its signature is not 64 bytes in unpadded base64url")
	}
	if r.signed == nil || !key.Verify(r.signed, signature) {
		return errors.New("its signature does not fit its content and key")
	}
	return nil
}
