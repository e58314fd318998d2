package stamp

import (
	"bytes"
	"crypto"
	_ "crypto/sha1" // RFC 3161 names the signer's certificate by this hash; nothing is signed with it
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	tsp "github.com/notaryproject/tspclient-go"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// The library parses a token. Its own Verify is not used, since it cannot tell a false signature from
// an unknown root, and refuses the authorities that name their certificate as RFC 3161 itself does.

const (
	maxTokenSize       = 32 << 10
	maxAccuracySeconds = 24 * 60 * 60
	lastYear           = 9999
)

// ErrNotVouched means that a token may be honest, but does not count. Any other error means that it is false.
var ErrNotVouched = errors.New("nothing vouches for its authority")

var (
	oidContentType     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 3}
	oidMessageDigest   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 4}
	oidSigningCert     = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 2, 12}
	oidSigningCertV2   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 2, 47}
	oidExtendedKeyUses = asn1.ObjectIdentifier{2, 5, 29, 37}

	digests = map[string]crypto.Hash{
		"2.16.840.1.101.3.4.2.1": crypto.SHA256,
		"2.16.840.1.101.3.4.2.2": crypto.SHA384,
		"2.16.840.1.101.3.4.2.3": crypto.SHA512,
	}
	// signatures has, for each algorithm's identifier, the digests that can go with it.
	signatures = map[string]map[crypto.Hash]x509.SignatureAlgorithm{
		"1.2.840.113549.1.1.1": {crypto.SHA256: x509.SHA256WithRSA, crypto.SHA384: x509.SHA384WithRSA, crypto.SHA512: x509.SHA512WithRSA},
		"1.2.840.113549.1.1.10": {
			crypto.SHA256: x509.SHA256WithRSAPSS, crypto.SHA384: x509.SHA384WithRSAPSS, crypto.SHA512: x509.SHA512WithRSAPSS,
		},
		"1.2.840.113549.1.1.11": {crypto.SHA256: x509.SHA256WithRSA},
		"1.2.840.113549.1.1.12": {crypto.SHA384: x509.SHA384WithRSA},
		"1.2.840.113549.1.1.13": {crypto.SHA512: x509.SHA512WithRSA},
		"1.2.840.10045.4.3.2":   {crypto.SHA256: x509.ECDSAWithSHA256},
		"1.2.840.10045.4.3.3":   {crypto.SHA384: x509.ECDSAWithSHA384},
		"1.2.840.10045.4.3.4":   {crypto.SHA512: x509.ECDSAWithSHA512},
	}
)

// A Token is one that its Signer did sign, about the stamp's checkpoint. Anybody can make such a one: see [Token.Vouch].
type Token struct {
	// Issued is the token's own time. By is that plus its stated accuracy, rounded up to a second.
	Issued, By time.Time
	Signer     *x509.Certificate

	certificates []*x509.Certificate
	nonce        *big.Int
}

// OpenToken checks the stamp's token by itself.
func (s *Stamp) OpenToken() (*Token, error) { return s.openTokenOnce(nil) }

// openTokenOnce does not check a signature again that memo, unless nil, has seen. One token serves every install in its log.
func (s *Stamp) openTokenOnce(memo *sigmemo.Memo) (*Token, error) {
	signed, err := tsp.ParseSignedToken(s.Token)
	if err != nil {
		return nil, fmt.Errorf("the token is malformed: %w", err)
	}
	info, err := signed.Info()
	if err != nil {
		return nil, fmt.Errorf("the token is malformed: %w", err)
	}
	stated, err := info.Validate([]byte(s.Head.Text()))
	if err != nil {
		return nil, fmt.Errorf("the token is not about this checkpoint: %w", err)
	}
	accuracy := info.Accuracy
	inRange := min(accuracy.Seconds, accuracy.Milliseconds, accuracy.Microseconds) >= 0 &&
		accuracy.Seconds <= maxAccuracySeconds && max(accuracy.Milliseconds, accuracy.Microseconds) < 1000
	by := stated.Value.Add(stated.Accuracy + time.Second - 1).Truncate(time.Second).UTC()
	if !inRange || by.Year() > lastYear {
		return nil, errors.New("the token's time or accuracy is out of range")
	}
	signer, err := findSigner(signed)
	if err != nil {
		return nil, err
	}
	if err := checkSignature(signed, signer, memo); err != nil {
		return nil, err
	}
	return &Token{Issued: stated.Value.UTC(), By: by, Signer: signer, certificates: signed.Certificates, nonce: info.Nonce}, nil
}

// A signingCertificate is the signed attribute that names the signer by its hash, in either version (RFC 2634 and RFC 5035).
type signingCertificate struct {
	Certificates []struct {
		Algorithm pkix.AlgorithmIdentifier `asn1:"optional"`
		Hash      []byte
	}
}

// findSigner returns the certificate that the signed attributes name, so that no other with the same key can stand in.
func findSigner(signed *tsp.SignedToken) (*x509.Certificate, error) {
	if len(signed.SignerInfos) != 1 {
		return nil, fmt.Errorf("the token has %d signers, and must have one", len(signed.SignerInfos))
	}
	attributes := signed.SignerInfos[0].SignedAttributes
	var named signingCertificate
	hash := crypto.SHA256
	err := attributes.Get(oidSigningCertV2, &named)
	if err != nil {
		hash = crypto.SHA1
		err = attributes.Get(oidSigningCert, &named)
	}
	if err != nil || len(named.Certificates) == 0 {
		return nil, errors.New("the token does not name its signer's certificate")
	}
	id := named.Certificates[0]
	if id.Algorithm.Algorithm != nil {
		hash = digests[id.Algorithm.Algorithm.String()]
	}
	if !hash.Available() {
		return nil, fmt.Errorf("%w: the hash %s is not known here", ErrNotVouched, id.Algorithm.Algorithm)
	}
	i := slices.IndexFunc(signed.Certificates, func(c *x509.Certificate) bool { return bytes.Equal(digest(hash, c.Raw), id.Hash) })
	if i < 0 {
		return nil, errors.New("the token does not hold the certificate that it names as its signer's")
	}
	return signed.Certificates[i], nil
}

// checkSignature follows RFC 5652 section 5.6.
func checkSignature(signed *tsp.SignedToken, signer *x509.Certificate, memo *sigmemo.Memo) error {
	info := signed.SignerInfos[0]
	hash := digests[info.DigestAlgorithm.Algorithm.String()]
	algorithm, known := signatures[info.SignatureAlgorithm.Algorithm.String()][hash]
	if !known {
		return fmt.Errorf("%w: the signature algorithm %s with the hash %s is not known here",
			ErrNotVouched, info.SignatureAlgorithm.Algorithm, info.DigestAlgorithm.Algorithm)
	}
	var contentType asn1.ObjectIdentifier
	var contentDigest []byte
	err := errors.Join(info.SignedAttributes.Get(oidContentType, &contentType), info.SignedAttributes.Get(oidMessageDigest, &contentDigest))
	if err != nil || !contentType.Equal(signed.ContentType) || !bytes.Equal(contentDigest, digest(hash, signed.Content)) {
		return errors.New("the token's content is not what was signed")
	}
	attributes, err := asn1.MarshalWithParams(info.SignedAttributes, "set")
	check := func() bool {
		sigmemo.Checks.Add(1)
		return signer.CheckSignature(algorithm, attributes, info.Signature) == nil
	}
	// No vkey has a space, so this names no other kind of key.
	key := fmt.Sprintf("x509 %d %s", algorithm, signer.RawSubjectPublicKeyInfo)
	if err != nil || !memo.Verify(key, attributes, info.Signature, check) {
		return errors.New("the token's signature is false")
	}
	return nil
}

func digest(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}
