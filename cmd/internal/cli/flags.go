package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
)

// AddJSONFlag gives cmd the flag --json.
func AddJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print one JSON object")
}

// AddPolicyFlag gives cmd the flag --policy, whose value is for [ReadPolicy].
func AddPolicyFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("policy", "", "the C2SP tlog-policy `FILE` that names the logs and witnesses to trust, or a history of them")
}

// ReadPolicy reads the file of a --policy flag, and warns if it is a weak one, or has an unconfirmed end.
func ReadPolicy(cmd *cobra.Command, path string) (*policy.Policy, error) {
	if path == "" {
		return nil, Usagef(cmd, "--policy FILE is required")
	}
	p, err := ParsePolicyFile(path)
	if err != nil {
		return nil, err
	}
	for _, warning := range p.Warnings() {
		Warnf(cmd, "%s: %s", path, warning)
	}
	for _, log := range p.Logs {
		if log.End != nil && log.End.Unconfirmed {
			Warnf(cmd, "%s: no quorum of witnesses confirmed where the log %s ended", path, log.Origin)
		}
	}
	return p, nil
}

// ParsePolicyFile is [ReadPolicy] without the warnings.
func ParsePolicyFile(path string) (*policy.Policy, error) {
	file, err := durable.ReadFile(path, policy.MaxHistorySize)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	p, err := policy.Parse(file)
	if err != nil {
		return nil, fmt.Errorf("policy %s: %w", path, err)
	}
	return p, nil
}

// WarnOfDroppedValues makes every flag that takes one value say when a second
// replaces the first, as in "--policy a --policy b".
func WarnOfDroppedValues(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, takesMany := flag.Value.(pflag.SliceValue)
		takesNone := flag.NoOptDefVal != ""
		if !takesMany && !takesNone {
			flag.Value = &singleValue{Value: flag.Value, cmd: cmd, name: flag.Name}
		}
	})
	for _, child := range cmd.Commands() {
		WarnOfDroppedValues(child)
	}
}

// A singleValue remembers what its flag was last given.
type singleValue struct {
	pflag.Value
	cmd   *cobra.Command
	name  string
	given *string
}

func (v *singleValue) Set(text string) error {
	// The values are not repeated, since one may hold a secret, as a webhook's URL does.
	if v.given != nil && *v.given != text {
		Warnf(v.cmd, "--%s takes one value and was given another, so only the last is used", v.name)
	}
	v.given = &text
	return v.Value.Set(text)
}

// ClientFlags belong to every command that makes requests.
type ClientFlags struct{ ca string }

// Add gives cmd the flags.
func (f *ClientFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.ca, "ca", "", "also trust the private CA certificates in this PEM `FILE` (or set ANCHORLOG_CA)")
}

// Options returns the HTTP client, and the token in ANCHORLOG_TOKEN.
func (f *ClientFlags) Options() (client.Options, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.MaxResponseHeaderBytes = 64 << 10
	caPath := cmp.Or(f.ca, os.Getenv("ANCHORLOG_CA"))
	if caPath != "" {
		roots, err := systemRootsWith(caPath)
		if err != nil {
			return client.Options{}, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	token := strings.TrimSpace(os.Getenv("ANCHORLOG_TOKEN"))
	explaining := httpclient.Explaining{Transport: transport, Explain: explainCertificate}
	return client.Options{HTTP: &http.Client{Transport: explaining}, Token: token}, nil
}

// systemRootsWith returns the system's CA certificates and those in a PEM file.
func systemRootsWith(path string) (*x509.CertPool, error) {
	pem, err := durable.ReadFile(path, 4<<20)
	if err != nil {
		return nil, fmt.Errorf("reading the CA certificates: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate; it should have a line -----BEGIN CERTIFICATE-----", path)
	}
	return roots, nil
}
