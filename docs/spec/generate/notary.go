package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"strings"
	"time"
)

// A notary is a time-stamping authority with a root of its own. Both keys follow from its name.
type notary struct {
	name string
	// accuracy is in seconds.
	accuracy int
	// change, if set, alters the signer's certificate before it is issued.
	change func(*x509.Certificate)
	// withoutCertificate leaves that certificate out of its tokens.
	withoutCertificate bool
}

// A steadyKey signs without randomness, as in RFC 6979, so that the cases are the same at every run.
type steadyKey struct{ *ecdsa.PrivateKey }

func newSteadyKey(name string) steadyKey {
	return steadyKey{must(ecdsa.ParseRawPrivateKey(elliptic.P256(), []byte(key(name).seed())))}
}

func (k steadyKey) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return k.PrivateKey.Sign(nil, digest, opts)
}

func der(v any) string { return string(must(asn1.Marshal(v))) }

func oid(parts ...int) string { return der(asn1.ObjectIdentifier(parts)) }

func compound(class, tag int, parts []string) string {
	return der(asn1.RawValue{Class: class, Tag: tag, IsCompound: true, Bytes: []byte(strings.Join(parts, ""))})
}

func sequence(parts ...string) string { return compound(asn1.ClassUniversal, asn1.TagSequence, parts) }
func setOf(parts ...string) string    { return compound(asn1.ClassUniversal, asn1.TagSet, parts) }
func tagZero(parts ...string) string  { return compound(asn1.ClassContextSpecific, 0, parts) }

// timeStampingUsage is the extension that allows a certificate that use alone.
func timeStampingUsage(critical bool) []pkix.Extension {
	usages := sequence(oid(1, 3, 6, 1, 5, 5, 7, 3, 8))
	return []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: critical, Value: []byte(usages)}}
}

// certificateOf is valid from time 0 to time 800, so it has expired by the time of an audit.
func certificateOf(name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, SubjectKeyId: []byte(hashOf(name)[:20]),
		NotBefore: time.Unix(startTime, 0), NotAfter: time.Unix(startTime+800, 0), BasicConstraintsValid: true,
	}
}

func (n notary) issue(subject, issuer *x509.Certificate) *x509.Certificate {
	public := newSteadyKey(subject.Subject.CommonName).Public()
	return must(x509.ParseCertificate(must(x509.CreateCertificate(nil, subject, issuer, public, newSteadyKey(n.name+" root")))))
}

func (n notary) root() *x509.Certificate {
	root := certificateOf(n.name + " root")
	root.IsCA = true
	root.KeyUsage = x509.KeyUsageCertSign
	return n.issue(root, root)
}

func (n notary) rootFile() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.root().Raw}))
}

func (n notary) signer() *x509.Certificate {
	signer := certificateOf(n.name)
	signer.KeyUsage = x509.KeyUsageDigitalSignature
	signer.ExtraExtensions = timeStampingUsage(true)
	if n.change != nil {
		n.change(signer)
	}
	return n.issue(signer, n.root())
}

// token writes the TimeStampToken for a text (RFC 3161 section 2.4.2). Its last bytes are the signature's.
func (n notary) token(text string, seconds int64) string {
	sha256 := sequence(oid(2, 16, 840, 1, 101, 3, 4, 2, 1))
	infoType := oid(1, 2, 840, 113549, 1, 9, 16, 1, 4)
	issued := string(must(asn1.MarshalWithParams(time.Unix(startTime+seconds, 0).UTC(), "generalized")))
	var accuracy string
	if n.accuracy > 0 {
		accuracy = sequence(der(n.accuracy))
	}
	info := sequence(der(1), oid(1, 2, 3, 4), sequence(sha256, der([]byte(hashOf(text)))), der(seconds), issued, accuracy)

	signer := n.signer()
	signerID := sequence(sequence(sequence(der([]byte(hashOf(string(signer.Raw)))))))
	// A set is sorted by its members' bytes, which here is by their lengths.
	attributes := []string{
		sequence(oid(1, 2, 840, 113549, 1, 9, 3), setOf(infoType)),
		sequence(oid(1, 2, 840, 113549, 1, 9, 4), setOf(der([]byte(hashOf(info))))),
		sequence(oid(1, 2, 840, 113549, 1, 9, 16, 2, 47), setOf(signerID)),
	}
	signature := must(newSteadyKey(n.name).Sign(nil, []byte(hashOf(setOf(attributes...))), crypto.SHA256))
	signerInfo := sequence(der(1), sequence(string(signer.RawIssuer), der(signer.SerialNumber)), sha256,
		tagZero(attributes...), sequence(oid(1, 2, 840, 10045, 4, 3, 2)), der(signature))
	certificates := tagZero(string(signer.Raw))
	if n.withoutCertificate {
		certificates = ""
	}
	signed := sequence(der(3), setOf(sha256), sequence(infoType, tagZero(der([]byte(info)))), certificates, setOf(signerInfo))
	return sequence(oid(1, 2, 840, 113549, 1, 7, 2), tagZero(signed))
}

// stampedHead is that of the tree that ends with the leaf at index.
func (l *log) stampedHead(index int) string {
	return fmt.Sprintf("%s\n%d\n%s\n", l.origin, index+1, b64(l.leaves[:index+1].root()))
}

func (l *log) stampLeaf(index int, token string) string {
	return "anchorlog/timestamp/v1\ntoken " + b64(token) + "\n\n" + l.stampedHead(index)
}

// stampProof proves a leaf in the tree that ends with it, whatever the token is about.
func (l *log) stampProof(index int, token string) string {
	proof := hashLines("proof ", l.leaves[:index+1].inclusion(index))
	return fmt.Sprintf("anchorlog/stamped/v1\nleaf %s\nindex %d\n%s%s", b64(l.leaves[index]), index, proof, l.stampLeaf(index, token))
}

// stamp is [log.stampProof] with a true token of that time.
func (n notary) stamp(l *log, index int, seconds int64) string {
	return l.stampProof(index, n.token(l.stampedHead(index), seconds))
}
