package policy

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
)

// Signature types of c2sp.org/signed-note.
const (
	typeEd25519            = 0x01
	typeECDSA              = 0x02
	typeEd25519Cosignature = 0x04
	typeMLDSA44            = 0x06
)

var errKeyID = errors.New("the key does not match its key id; copy the whole line again")

// parseLogKey returns the verifier of a log's vkey, and its bare public key.
func parseLogKey(text string) (note.Verifier, []byte, error) {
	key, err := splitKey(text)
	if err != nil {
		return nil, nil, err
	}
	if key.keyType != typeEd25519 {
		return nil, nil, fmt.Errorf("the log's key is %s; only Ed25519 (type 0x01) log keys are supported",
			describeType(key.keyType))
	}
	verifier, err := note.NewVerifier(text)
	if err != nil {
		return nil, nil, errKeyID
	}
	return &parsedKey{verifier, text}, key.public, nil
}

// parseWitnessKey returns the verifier of a witness's vkey, and its bare public key.
func parseWitnessKey(text string) (note.Verifier, []byte, error) {
	key, err := splitKey(text)
	if err != nil {
		return nil, nil, err
	}
	if key.keyType != typeEd25519Cosignature && key.keyType != typeMLDSA44 {
		return nil, nil, fmt.Errorf("the witness's key is %s; ask its operator for the cosignature key (type 0x04 or 0x06)",
			describeType(key.keyType))
	}
	verifier, err := cosignature.NewVerifierForCosignatureV1(text)
	// The library does not compare the key id, so a damaged key would silently never match.
	if err != nil || verifier.KeyHash() != key.id {
		return nil, nil, errKeyID
	}
	return &parsedKey{verifier, text}, key.public, nil
}

// A vkey is a verifier key of c2sp.org/signed-note, without its name. As text it
// is NAME+KEYID+BASE64, where the base64 holds the type followed by the public key.
type vkey struct {
	id      uint32
	keyType byte
	public  []byte
}

func splitKey(text string) (vkey, error) {
	if strings.HasPrefix(text, "PRIVATE+KEY+") {
		return vkey{}, errors.New("this is a private key; remove it, and use the line that init printed")
	}
	_, rest, _ := strings.Cut(text, "+")
	hexID, encoded, _ := strings.Cut(rest, "+")
	id, idErr := strconv.ParseUint(hexID, 16, 32)
	key, keyErr := base64.StdEncoding.DecodeString(encoded)
	if idErr != nil || keyErr != nil || len(key) == 0 {
		return vkey{}, errors.New("the key is not of the form NAME+KEYID+BASE64; copy the whole line again")
	}
	return vkey{id: uint32(id), keyType: key[0], public: key[1:]}, nil
}

func describeType(t byte) string {
	name := map[byte]string{
		typeEd25519:            "plain Ed25519",
		typeECDSA:              "ECDSA",
		typeEd25519Cosignature: "an Ed25519 cosignature key",
		typeMLDSA44:            "ML-DSA-44",
	}[t]
	if name == "" {
		name = "of an unknown kind"
	}
	return fmt.Sprintf("%s (type 0x%02x)", name, t)
}
