// Package stamptest runs "openssl ts" as a time-stamping authority, for tests.
package stamptest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// A Signer says how an authority signs. The zero value is a good ECDSA certificate.
type Signer struct {
	RSA bool
	// Settings are further lines for the authority's section in openssl's configuration.
	Settings string
	// Change may alter the certificate before it is issued.
	Change func(*x509.Certificate)
}

// An Authority has a root, an intermediate that is not for time stamping, and a signer below that.
type Authority struct {
	// URL is where it is served, and Dir has its files: root.pem, issuer.pem, signer.pem and signer.key.
	URL, Dir string
	Roots    []*x509.Certificate

	t         testing.TB
	issuer    *x509.Certificate
	issuerKey crypto.Signer
	mu        sync.Mutex // guards the files
}

// Start serves a new authority on loopback until the test ends. It skips the test if there is no openssl.
func Start(t testing.TB, signer Signer) *Authority {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("it needs openssl")
	}
	a := &Authority{t: t, Dir: t.TempDir()}
	rootKey := a.newKey(false)
	root := template("Test Root", true)
	root = a.issue("root.pem", root, rootKey, root, rootKey)
	a.Roots = []*x509.Certificate{root}
	a.issuerKey = a.newKey(false)
	issuer := template("Test Issuer", true)
	issuer.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}
	a.issuer = a.issue("issuer.pem", issuer, a.issuerKey, root, rootKey)
	a.Use(signer)

	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

// Usage returns the extension for these extended key usages, where 8 is time stamping.
func Usage(critical bool, usages ...int) []pkix.Extension {
	var ids []asn1.ObjectIdentifier
	for _, usage := range usages {
		ids = append(ids, asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, usage})
	}
	value, _ := asn1.Marshal(ids) // identifiers always encode
	return []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: critical, Value: value}}
}

// Use gives the authority a new key and certificate.
func (a *Authority) Use(signer Signer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	certificate := template("Test Notary", false)
	certificate.ExtraExtensions = Usage(true, 8)
	if signer.Change != nil {
		signer.Change(certificate)
	}
	key := a.newKey(signer.RSA)
	a.issue("signer.pem", certificate, key, a.issuer, a.issuerKey)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	a.check(err)
	a.write("signer.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	a.write("tsa.cnf", []byte("[tsa]\ndefault_tsa = own\n[own]\nserial = serial\nsigner_cert = signer.pem\nsigner_key = signer.key\n"+
		"certs = issuer.pem\nsigner_digest = sha256\ndefault_policy = 1.2.3.4\ndigests = sha256\n"+signer.Settings+"\n"))
}

// OpenSSL runs openssl in the authority's folder.
func (a *Authority) OpenSSL(input []byte, args ...string) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := os.WriteFile(filepath.Join(a.Dir, "input"), input, 0o600); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command("openssl", args...)
	cmd.Dir = a.Dir
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", cmd.Args, err, &stderr)
	}
	return output, nil
}

// Reply answers a query.
func (a *Authority) Reply(query []byte) ([]byte, error) {
	return a.OpenSSL(query, "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "input")
}

func (a *Authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query, _ := io.ReadAll(r.Body) // openssl refuses one that is cut short
	reply, err := a.Reply(query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(reply)
}

func template(name string, isCA bool) *x509.Certificate {
	usage := x509.KeyUsageDigitalSignature
	if isCA {
		usage = x509.KeyUsageCertSign
	}
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: isCA, KeyUsage: usage,
	}
}

func (a *Authority) newKey(isRSA bool) crypto.Signer {
	if isRSA {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		a.check(err)
		return key
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.check(err)
	return key
}

func (a *Authority) issue(
	file string, subject *x509.Certificate, key crypto.Signer, issuer *x509.Certificate, issuerKey crypto.Signer,
) *x509.Certificate {
	der, err := x509.CreateCertificate(rand.Reader, subject, issuer, key.Public(), issuerKey)
	a.check(err)
	a.write(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	certificate, err := x509.ParseCertificate(der)
	a.check(err)
	return certificate
}

func (a *Authority) write(name string, data []byte) {
	a.check(os.WriteFile(filepath.Join(a.Dir, name), data, 0o600))
}

func (a *Authority) check(err error) {
	if err != nil {
		a.t.Fatal(err)
	}
}
