package main

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
)

// keyPath is where a log or a witness keeps its signing key: one line, as package note writes it.
func keyPath(dir string) string { return filepath.Join(dir, "key") }

const maxKeyFileSize = 4096

// readKey opens the key in dir with parse. initCommand is the command that makes
// such a key, for the hint if there is none. No error shows the file's content.
func readKey[S any](dir, initCommand string, parse func(string) (S, error)) (S, error) {
	var none S
	text, err := cli.ReadText(keyPath(dir), maxKeyFileSize)
	if err != nil {
		return none, fmt.Errorf(`%w; restore the key from its backup or, if this is a new folder, run "anchorlog %s"`,
			err, initCommand)
	}
	signer, err := parse(strings.TrimSpace(text))
	if err != nil {
		return none, fmt.Errorf("%s: line 1: not a signing key of the right kind; restore it from its backup", keyPath(dir))
	}
	return signer, nil
}

// checkURL checks the value of a flag that gives a server's URL for a policy line.
func checkURL(flag, value string) error {
	if !isServerURL(value) {
		return fmt.Errorf("%s must be the http(s) URL at which others reach this server, "+
			"such as https://example.com/path", flag)
	}
	return nil
}

// isServerURL refuses credentials, which a policy would publish, a space, which would
// end the field, and a query or a fragment, after which no path can be appended.
func isServerURL(value string) bool {
	u, err := url.Parse(value)
	if err != nil {
		return false
	}
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && u.User == nil && !strings.ContainsAny(value, " ?#")
}
