package stamp

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// MaxRootsSize is the size of the largest file of roots, in bytes.
const MaxRootsSize = 4 << 20

const beginCertificate = "-----BEGIN CERTIFICATE-----"

// ParseRoots reads certificates in PEM, with any text around them, or in DER.
func ParseRoots(file []byte) ([]*x509.Certificate, error) {
	roots, err := x509.ParseCertificates(file)
	if err == nil && len(roots) > 0 {
		return roots, nil
	}
	decoded, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	// Editors and mail change line ends and add white space. No certificate's text has any that matters.
	var text strings.Builder
	for _, line := range strings.FieldsFunc(string(decoded), func(r rune) bool { return r == '\r' || r == '\n' }) {
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	// Each is cut out first, since pem.Decode would silently pass over one that is damaged.
	for i, body := range strings.Split(text.String(), beginCertificate)[1:] {
		block, _ := pem.Decode([]byte(beginCertificate + body))
		if block == nil || block.Type != "CERTIFICATE" {
			return nil, fmt.Errorf("certificate %d is damaged or cut short; get it again from the authority", i+1)
		}
		root, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w; get it again from the authority", i+1, err)
		}
		roots = append(roots, root)
	}
	if len(roots) == 0 {
		return nil, errors.New("it holds no certificate; give the authority's root certificates, each starting with " + beginCertificate)
	}
	return roots, nil
}

// Vouch returns the root that vouches for the token's signer. Certificates are judged at the token's own
// time, since a stamp has to outlive them. Its error wraps [ErrNotVouched].
func (t *Token) Vouch(roots []*x509.Certificate) (*x509.Certificate, error) {
	if err := t.checkSigner(); err != nil {
		return nil, err
	}
	chains, err := t.Signer.Verify(x509.VerifyOptions{
		Roots:         poolOf(roots),
		Intermediates: poolOf(t.certificates),
		CurrentTime:   t.Issued,
		// checkSigner has demanded time stamping of the signer, and its issuers need not repeat that.
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil {
		return nil, fmt.Errorf("%w, %.200q: %w", ErrNotVouched, t.Signer.Subject, err)
	}
	return chains[0][len(chains[0])-1], nil
}

// checkSigner refuses a certificate for which no root could vouch.
func (t *Token) checkSigner() error {
	c := t.Signer
	onlyStamps := slices.Equal(c.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping}) && len(c.UnknownExtKeyUsage) == 0
	critical := slices.ContainsFunc(c.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(oidExtendedKeyUses) && e.Critical })
	maySign := c.KeyUsage == 0 || c.KeyUsage&(x509.KeyUsageDigitalSignature|x509.KeyUsageContentCommitment) != 0
	var fault string
	switch {
	case c.IsCA:
		fault = "is a certificate authority's"
	case !onlyStamps || !critical:
		fault = "does not have time stamping as its one, critical, extended key usage"
	case !maySign:
		fault = "is not for signing"
	case t.Issued.IsZero() || t.Issued.Before(c.NotBefore) || t.Issued.After(c.NotAfter):
		fault = "was not valid at the token's time, " + t.Issued.Format(time.RFC3339)
	default:
		return nil
	}
	return fmt.Errorf("%w: the certificate of %.200q %s", ErrNotVouched, c.Subject, fault)
}

// poolOf never returns nil, which would stand for the system's roots.
func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, c := range certificates {
		pool.AddCert(c)
	}
	return pool
}
