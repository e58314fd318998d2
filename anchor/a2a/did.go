package a2a

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mr-tron/base58"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	didKey = "did:key:"
	didWeb = "did:web:"

	maxDIDSize = 512
	// MaxDocumentSize is the size of the largest DID document, in bytes.
	MaxDocumentSize = 256 << 10

	// maxBase58Size is more than any Ed25519 key needs. Decoding base58 takes quadratic time, so longer text is not tried.
	maxBase58Size = 63

	alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
)

// multicodec is the prefix of an Ed25519 public key.
var multicodec = []byte{0xed, 0x01}

// KeyDID returns the did:key of a key.
func KeyDID(key ed25519.PublicKey) string {
	return didKey + "z" + base58.Encode(append(bytes.Clone(multicodec), key...))
}

// parseMultibase reads a key as a did:key spells it: a "z" for base58, and then multicodec and the key.
func parseMultibase(s string) (anchor.ID, error) {
	digits, isBase58 := strings.CutPrefix(s, "z")
	if isBase58 && len(digits) <= maxBase58Size {
		raw, _ := base58.Decode(digits)
		key, isEd25519 := bytes.CutPrefix(raw, multicodec)
		if isEd25519 && len(key) == ed25519.PublicKeySize {
			return anchor.ID(key), nil
		}
	}
	return anchor.ID{}, fmt.Errorf("%.80q is not an Ed25519 key, which starts z6Mk", s)
}

// didOf returns the DID in a key's id: did:web:example.com in did:web:example.com#key-1.
func didOf(keyID string) string {
	did, _, _ := strings.Cut(keyID, "#")
	return did
}

// checkDIDSyntax takes any method: the other side of a call need not be able to sign.
func checkDIDSyntax(did string) error {
	rest, hasScheme := strings.CutPrefix(did, "did:")
	method, id, _ := strings.Cut(rest, ":")
	hasAllParts := hasScheme && method != "" && id != "" && !strings.HasSuffix(id, ":")
	if !hasAllParts || len(did) > maxDIDSize || !consistsOf(rest, alphanumerics+".-_%:") {
		return fmt.Errorf("%.80q is not a DID, such as did:key:z6Mk… or did:web:example.com", did)
	}
	return nil
}

// consistsOf reports whether s has none but the allowed characters.
func consistsOf(s, allowed string) bool { return strings.Trim(s, allowed) == "" }

// CheckDID checks that a DID is one that can sign: a did:key of Ed25519, or a did:web.
func CheckDID(did string) error {
	if err := checkDIDSyntax(did); err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(did, didKey):
		_, err := parseMultibase(did[len(didKey):])
		return err
	case strings.HasPrefix(did, didWeb):
		_, err := documentURL(did)
		return err
	}
	return fmt.Errorf("%.80q: only did:key and did:web are supported", did)
}

// checkKeyID checks the form of a signingKeyId. A did:web can have several keys, so it has to name one.
func checkKeyID(keyID string) error {
	did, fragment, _ := strings.Cut(keyID, "#")
	isNamedWebKey := strings.HasPrefix(did, didWeb) && checkName(fragment) == nil
	if !strings.HasPrefix(did, didKey) && !isNamedWebKey {
		return fmt.Errorf("%.80q is not a did:key, or a did:web with the key's id, such as did:web:example.com#key-1", keyID)
	}
	return checkDIDSyntax(did)
}

// findKey returns the key with an id: from the id itself for a did:key, and otherwise from doc, which may be nil.
func findKey(keyID string, doc *Document) (anchor.ID, error) {
	did, fragment, _ := strings.Cut(keyID, "#")
	multibase, isKeyDID := strings.CutPrefix(did, didKey)
	if isKeyDID {
		if fragment != "" && fragment != multibase {
			return anchor.ID{}, errors.New("its signingKeyId names a key that its did:key does not have")
		}
		return parseMultibase(multibase)
	}
	if doc != nil && doc.DID == did {
		if key, ok := doc.keys[keyID]; ok {
			return key, nil
		}
	}
	return anchor.ID{}, ErrUnknownKey
}

// A Document is a DID document of a did:web.
type Document struct {
	DID string
	// Source is the document as it was published.
	Source []byte
	// keys holds those that can sign records, by their whole id.
	keys map[string]anchor.ID
}

// A verificationMethod is a key in a DID document, in any of three encodings.
type verificationMethod struct {
	ID        string `json:"id"`
	Type      string `json:"type"`
	Multibase string `json:"publicKeyMultibase"`
	Base58    string `json:"publicKeyBase58"`
	JWK       struct {
		Kty, Crv, X string
	} `json:"publicKeyJwk"`
}

// key reports false for a key that is not Ed25519, or is damaged.
func (m *verificationMethod) key() (anchor.ID, bool) {
	var raw []byte
	switch {
	case m.Multibase != "":
		key, err := parseMultibase(m.Multibase)
		return key, err == nil
	case m.JWK.Kty == "OKP" && m.JWK.Crv == "Ed25519":
		raw, _ = base64.RawURLEncoding.DecodeString(m.JWK.X)
	case m.Type == "Ed25519VerificationKey2018" && len(m.Base58) <= maxBase58Size:
		raw, _ = base58.Decode(m.Base58)
	}
	if len(raw) != ed25519.PublicKeySize {
		return anchor.ID{}, false
	}
	return anchor.ID(raw), true
}

// ParseDocument reads a DID document. Only the Ed25519 keys under assertionMethod can sign records.
func ParseDocument(source []byte) (*Document, error) {
	if len(source) > MaxDocumentSize {
		return nil, fmt.Errorf("the DID document is larger than %d KiB, the limit", MaxDocumentSize>>10)
	}
	var parsed struct {
		ID         string               `json:"id"`
		Methods    []verificationMethod `json:"verificationMethod"`
		Assertions []json.RawMessage    `json:"assertionMethod"`
	}
	canonical, err := canonicalize(bytes.TrimPrefix(source, []byte(textfile.Mark)))
	if err == nil {
		err = json.Unmarshal(canonical, &parsed)
	}
	if err == nil {
		_, err = documentURL(parsed.ID)
	}
	if err != nil {
		return nil, fmt.Errorf("not a DID document of a did:web: %w", err)
	}
	methods := map[string]verificationMethod{}
	for _, method := range parsed.Methods {
		id := wholeKeyID(parsed.ID, method.ID)
		if _, twice := methods[id]; twice {
			return nil, fmt.Errorf("the DID document lists the key %.80q twice", method.ID)
		}
		methods[id] = method
	}
	doc := &Document{DID: parsed.ID, Source: bytes.Clone(source), keys: map[string]anchor.ID{}}
	for _, assertion := range parsed.Assertions {
		// An assertion is either the id of one of those methods, or a method of its own.
		var method verificationMethod
		var reference string
		if json.Unmarshal(assertion, &reference) == nil {
			method = methods[wholeKeyID(doc.DID, reference)]
		} else if json.Unmarshal(assertion, &method) != nil {
			continue
		}
		key, ok := method.key()
		if ok {
			doc.keys[wholeKeyID(doc.DID, method.ID)] = key
		}
	}
	return doc, nil
}

// wholeKeyID puts a document's DID before an id such as #key-1, which is relative to it.
func wholeKeyID(did, id string) string {
	if strings.HasPrefix(id, "#") {
		return did + id
	}
	return id
}
