package callproxy

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/callhome"
)

// calleeFile has the DID of the callee at a URL, so that a restart does not let it become somebody else, or nobody.
func calleeFile(home string, to *url.URL) string {
	plain := fmt.Sprintf("%s://%s:%s%s", to.Scheme, strings.ToLower(to.Hostname()), portOf(to), strings.TrimSuffix(to.Path, "/"))
	return filepath.Join(home, callhome.CalleesDir, shortHash(plain))
}

// readCallee returns "" if the home remembers no DID for the URL.
func readCallee(home string, to *url.URL) (string, error) {
	path := calleeFile(home, to)
	text, err := durable.ReadFile(path, maxPeerFile)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	did := strings.TrimSpace(string(text))
	if err := a2a.CheckDID(did); err != nil {
		return "", fmt.Errorf("%s should hold the callee's DID (%w); name that as the proxy's peer, which writes it anew", path, err)
	}
	return did, nil
}

func writeCallee(home string, to *url.URL, did string) error {
	path := calleeFile(home, to)
	if err := durable.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(path, []byte(did+"\n"), 0o600)
}
