package a2a

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const maxKeyFileSize = 16 << 10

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
	file := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	return key, durable.Create(path, file, 0o600)
}

// ReadKey reads a key that CreateKey or "openssl genpkey -algorithm ed25519" made.
func ReadKey(path string) (ed25519.PrivateKey, error) {
	file, err := durable.ReadFile(path, maxKeyFileSize)
	if err != nil {
		return nil, err
	}
	// Whatever is wrong with the file, the advice is the same, so the errors on the way are dropped.
	text, _ := textfile.Decode(file)
	block, _ := pem.Decode(text)
	if block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(ed25519.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, remedy.Errorf(remedy.NotACallKey, "%s is not an Ed25519 private key in PEM", path)
}
