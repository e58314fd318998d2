package callwire

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gowebpki/jcs"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// Header carries the caller's proof in a request, and the callee's in a response.
const Header = "Anchorlog-Proof"

// MaxProofSize is the size of the largest proof, in bytes. Common servers refuse a header line above 8 KiB.
const MaxProofSize = 7 << 10

// A Kind says whose proof it is. It is signed, so that one side's proof cannot pass for the other's.
type Kind string

// The kinds, as the JWS header "typ" spells them.
const (
	// Sent is the caller's proof that it made a call.
	Sent Kind = "anchorlog-sent+jws"
	// Taken is the callee's proof that it took one.
	Taken Kind = "anchorlog-taken+jws"
)

const algorithm = "EdDSA"

// Claims are what a proof's signer says of a call.
type Claims struct {
	CallID       string `json:"callId"`
	ParentCallID string `json:"parentCallId,omitempty"`
	SessionID    string `json:"sessionId,omitempty"`
	CallerDID    string `json:"callerDid"`
	CalleeDID    string `json:"calleeDid"`
	Request
	InputHash string `json:"inputHash"`
	// Time is when the proof was signed, by the signer's clock.
	Time time.Time `json:"time"`
	// Install is the one whose chain will hold the signer's record, if its home has an install.
	Install anchor.ID `json:"install,omitzero"`
	// Document is the SHA-256 of the DID document that a did:web signer has in use.
	Document string `json:"document,omitempty"`
	// Status and OutputHash are the outcome, if the callee knows that before its headers go.
	Status     string `json:"status,omitempty"`
	OutputHash string `json:"outputHash,omitempty"`
}

// A Proof is a compact JWS (RFC 7515) over claims. Nothing in it may be believed until it has been verified.
type Proof struct {
	Kind Kind
	// KeyID is a DID URL.
	KeyID string
	Claims

	signed    string
	signature []byte
}

type jwsHeader struct {
	Algorithm string `json:"alg"`
	KeyID     string `json:"kid"`
	Kind      Kind   `json:"typ"`
	// Critical would name extensions that a reader has to understand. There are none.
	Critical json.RawMessage `json:"crit,omitempty"`
}

var encoding = base64.RawURLEncoding.Strict()

// Sign returns a proof in its compact form.
func Sign(kind Kind, claims Claims, key ed25519.PrivateKey, keyID string) (string, error) {
	header, headerErr := json.Marshal(jwsHeader{Algorithm: algorithm, KeyID: keyID, Kind: kind})
	payload, payloadErr := json.Marshal(claims)
	if err := errors.Join(headerErr, payloadErr); err != nil {
		return "", err
	}
	signed := encoding.EncodeToString(header) + "." + encoding.EncodeToString(payload)
	compact := signed + "." + encoding.EncodeToString(ed25519.Sign(key, []byte(signed)))
	// Nothing is handed out that the other side would refuse.
	_, err := Parse(compact)
	return compact, err
}

// Parse reads a proof, and checks that its key belongs to the party that it speaks for. It does not check the signature.
func Parse(compact string) (*Proof, error) {
	if len(compact) > MaxProofSize {
		return nil, fmt.Errorf("the proof is larger than %d KiB, the limit", MaxProofSize>>10)
	}
	parts := strings.Split(compact, ".")
	// The decoder would skip line ends.
	if len(parts) != 3 || strings.ContainsAny(compact, "\r\n") {
		return nil, errors.New("the proof is not a compact JWS")
	}
	var header jwsHeader
	if err := decodePart(parts[0], &header); err != nil {
		return nil, fmt.Errorf("the proof's header: %w", err)
	}
	if header.Algorithm != algorithm || header.Critical != nil || (header.Kind != Sent && header.Kind != Taken) {
		return nil, fmt.Errorf("the proof's header needs the alg %s, the typ %s or %s, and no crit", algorithm, Sent, Taken)
	}
	p := &Proof{Kind: header.Kind, KeyID: header.KeyID, signed: parts[0] + "." + parts[1]}
	if err := decodePart(parts[1], &p.Claims); err != nil {
		return nil, fmt.Errorf("the proof's payload: %w", err)
	}
	signature, err := encoding.DecodeString(parts[2])
	if err != nil || len(signature) != ed25519.SignatureSize {
		return nil, errors.New("the proof's signature is not 64 bytes in unpadded base64url")
	}
	p.signature = signature
	keyOwner, _, _ := strings.Cut(p.KeyID, "#")
	if keyOwner != p.Signer() {
		return nil, fmt.Errorf("the proof speaks for %.80q, but its key belongs to %.80q", p.Signer(), keyOwner)
	}
	return p, nil
}

// decodePart refuses JSON with a repeated member, which two readers could take in two ways.
func decodePart(part string, into any) error {
	text, err := encoding.DecodeString(part)
	if err != nil {
		return err
	}
	if _, err := jcs.Transform(text); err != nil {
		return err
	}
	// encoding/json takes CALLID for callId, which other readers do not.
	for rawName := range jsonskim.Members(jsonskim.SkipSpace(text)) {
		name := string(jsonskim.Text(rawName))
		isMisspelt := func(known string) bool { return known != name && strings.EqualFold(known, name) }
		if slices.ContainsFunc(memberNames, isMisspelt) {
			return fmt.Errorf("the member %q has the wrong case", name)
		}
	}
	return json.Unmarshal(text, into)
}

// memberNames are those of a proof's header and payload.
var memberNames = strings.Fields("alg kid typ crit callId parentCallId sessionId callerDid calleeDid " +
	"method path queryHash inputHash time install document status outputHash")

// Signer returns the DID of the party that the proof speaks for.
func (p *Proof) Signer() string {
	if p.Kind == Sent {
		return p.CallerDID
	}
	return p.CalleeDID
}

// SignedBy reports whether the proof's signature is that of key.
func (p *Proof) SignedBy(key anchor.ID) bool { return key.Verify([]byte(p.signed), p.signature) }

// CalleeHeader has the callee's DID in the response to a call that named no caller. It shows that the callee takes part.
const CalleeHeader = "Anchorlog-Callee-Did"
