package cluster

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	caVariable    = "ANCHORLOG_MYSQL_CA"
	maxCAFileSize = 4 << 20
)

// trustPrivateCA makes c demand TLS and a certificate from the CAs that the environment names, if it names any.
func trustPrivateCA(c *mysql.Config) error {
	path := strings.TrimSpace(os.Getenv(caVariable))
	if path == "" {
		return nil
	}
	verifies := c.TLSConfig == "" || c.TLSConfig == "true"
	if !verifies || c.AllowFallbackToPlaintext || c.Net == "unix" {
		return fmt.Errorf("%s is set, but the MySQL DSN would not check the server against it; "+
			"give it tls=true and a tcp address, without allowFallbackToPlaintext, or unset the variable", caVariable)
	}
	file, err := durable.ReadFile(path, maxCAFileSize)
	if err != nil {
		return fmt.Errorf("reading the certificates in %s: %w", caVariable, err)
	}
	pem, err := textfile.Decode(file)
	if err != nil {
		return fmt.Errorf("%s, which %s names, must be in PEM form: %w", path, caVariable, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s, which %s names, holds no certificate; it should have a line -----BEGIN CERTIFICATE-----", path, caVariable)
	}
	// Tessera takes nothing but a DSN, and a DSN can only name a configuration that the driver already has.
	c.TLS = nil
	c.TLSConfig = fmt.Sprintf("anchorlog-%x", sha256.Sum256(pem))
	return mysql.RegisterTLSConfig(c.TLSConfig, &tls.Config{RootCAs: roots})
}
