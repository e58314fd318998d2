package main

import (
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callhome"
	"github.com/anchorlog/anchorlog/internal/httpclient"
)

// createHomeVariable does what --create does, for scripts that cannot be edited.
const createHomeVariable = "ANCHORLOG_CREATE_HOME"

// partyFlags say who records. They belong to every command that signs call records.
type partyFlags struct {
	keyPath, keyID, did, documentPath, network string
	create                                     bool
}

func (f *partyFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.keyPath, "key", "", "the party's signing key `FILE`")
	cmd.Flags().StringVar(&f.keyID, "key-id", "", "the key's `DID-URL` for a did:web, such as did:web:example.com#key-1")
	cmd.Flags().StringVar(&f.did, "did", "",
		"refuse a key that would not sign as this `DID` (default: that of the home's latest call records)")
	cmd.Flags().StringVar(&f.documentPath, "did-document", "", "the party's own did:web document `FILE`, in place of fetching it")
	cmd.Flags().StringVar(&f.network, "network", "", "the party's network `ID`, for calls that lack it (default \"default\")")
	cmd.Flags().BoolVar(&f.create, "create", false, "make HOME if it is no home yet (or set "+createHomeVariable+"=1)")
}

// check reads the key, and refuses a wrong one or a wrong home. It writes nothing. The options are for [a2a.NewRecorder].
func (f *partyFlags) check(cmd *cobra.Command, home string, web client.Options) (ed25519.PrivateKey, a2a.RecorderOptions, error) {
	opts := a2a.RecorderOptions{KeyID: f.keyID, NetworkID: f.network}
	key, err := a2a.ReadKey(f.keyPath)
	if err != nil {
		return nil, opts, err
	}
	if err := callhome.CheckFolder(home, f.keyPath, f.create || os.Getenv(createHomeVariable) == "1"); err != nil {
		return nil, opts, err
	}
	did, keyName, _ := strings.Cut(f.keyID, "#")
	if strings.HasPrefix(did, "did:web:") && keyName == "" {
		return nil, opts, cli.Usagef(cmd, "--key-id needs the key's id after the DID, such as %s#key-1", did)
	}
	signer := callhome.Signer{
		Key: key, KeyID: f.keyID, DID: f.did,
		Resolve: a2a.NewResolver([]string{did}, onlyRoots(web)).Resolve,
		Warnf:   func(format string, args ...any) { cli.Warnf(cmd, format, args...) },
	}
	if f.documentPath != "" {
		signer.Document, err = readDocument(f.documentPath)
		if err != nil {
			return nil, opts, err
		}
	}
	opts.Document, err = signer.Check(cmd.Context(), home)
	return key, opts, err
}

// onlyRoots returns TLS settings with nothing but the CAs that a client trusts, or nil for the system's.
func onlyRoots(opts client.Options) *tls.Config {
	config := httpclient.TLSConfig(opts.HTTP)
	if config == nil {
		return nil
	}
	return &tls.Config{RootCAs: config.RootCAs}
}

func readDocument(path string) (*a2a.Document, error) {
	text, err := cli.ReadText(path, a2a.MaxDocumentSize)
	if err != nil {
		return nil, err
	}
	doc, err := a2a.ParseDocument([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}
