package main

import (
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
)

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print one JSON object")
}

func addPolicyFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("policy", "", "the C2SP tlog-policy `FILE` that names the logs and witnesses to trust")
}

// readPolicy reads the file of a --policy flag, and warns if it is a weak one.
func readPolicy(cmd *cobra.Command, path string) (*policy.Policy, error) {
	if path == "" {
		return nil, usagef(cmd, "--policy FILE is required")
	}
	file, err := durable.ReadFile(path, policy.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	p, err := policy.Parse(file)
	if err != nil {
		return nil, fmt.Errorf("policy %s: %w", path, err)
	}
	for _, warning := range p.Warnings() {
		warnf(cmd, "%s: %s", path, warning)
	}
	return p, nil
}

// warnOfDroppedValues makes every flag that takes one value say when a second
// replaces the first, as in "--policy a --policy b".
func warnOfDroppedValues(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, takesMany := flag.Value.(pflag.SliceValue)
		takesNone := flag.NoOptDefVal != ""
		if !takesMany && !takesNone {
			flag.Value = &singleValue{Value: flag.Value, cmd: cmd, name: flag.Name}
		}
	})
	for _, child := range cmd.Commands() {
		warnOfDroppedValues(child)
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
		warnf(v.cmd, "--%s takes one value and was given another, so only the last is used", v.name)
	}
	v.given = &text
	return v.Value.Set(text)
}

// clientFlags belong to every command that makes requests.
type clientFlags struct{ ca string }

func (f *clientFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.ca, "ca", "", "also trust the private CA certificates in this PEM `FILE` (or set ANCHORLOG_CA)")
}

// options returns the HTTP client, and the token in ANCHORLOG_TOKEN.
func (f *clientFlags) options() (client.Options, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.MaxResponseHeaderBytes = 64 << 10
	path := f.ca
	if path == "" {
		path = os.Getenv("ANCHORLOG_CA")
	}
	if path != "" {
		pem, err := durable.ReadFile(path, 4<<20)
		if err != nil {
			return client.Options{}, fmt.Errorf("reading the CA certificates: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			return client.Options{}, err
		}
		if !roots.AppendCertsFromPEM(pem) {
			return client.Options{}, fmt.Errorf("%s holds no certificate; it should have a line -----BEGIN CERTIFICATE-----", path)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return client.Options{HTTP: &http.Client{Transport: transport}, Token: strings.TrimSpace(os.Getenv("ANCHORLOG_TOKEN"))}, nil
}
