package devlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log"
	"github.com/anchorlog/anchorlog/log/internal/pages"
	"github.com/anchorlog/anchorlog/witness"
)

const maxKeyFileSize = 4096

// loadPolicy returns the policy for serving dir at url. In a new folder, it first makes the log and the witnesses.
func loadPolicy(dir, url string) (*policy.Policy, error) {
	// The public keys are kept apart from the policy, which its user may well edit.
	path := filepath.Join(dir, "public-keys")
	file, err := durable.ReadFile(path, maxKeyFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = create(dir, url)
		if err == nil {
			err = durable.Create(path, file, 0o644)
		}
	}
	if err != nil {
		return nil, err
	}
	keys := strings.Fields(string(file))
	if len(keys) != 1+witnessCount {
		return nil, fmt.Errorf("%s should have %d lines; delete %s to start afresh", path, 1+witnessCount, dir)
	}

	text := "# For development only: one process runs this log and all of its witnesses.\n"
	text += fmt.Sprintf("log %s %s\n", keys[0], url)
	group := fmt.Sprintf("group dev %d", quorum)
	for i := 1; i <= witnessCount; i++ {
		text += fmt.Sprintf("witness w%d %s %s/witness/%d\n", i, keys[i], url, i)
		group += fmt.Sprintf(" w%d", i)
	}
	p, err := policy.Parse([]byte(text + group + "\nquorum dev\n"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// create makes the log and the witnesses, and returns their public keys, a line each.
func create(dir, url string) ([]byte, error) {
	if _, err := os.Stat(logDir(dir)); err == nil {
		return nil, fmt.Errorf("%s has a log that is not a whole dev log; delete the folder to start afresh, or use another", dir)
	}
	// The name is random, since two logs must never share an origin.
	origin := pages.DevOriginPrefix + strings.ToLower(rand.Text()[:8])
	if err := log.Init(context.Background(), logDir(dir), log.Settings{Origin: origin, URL: url}); err != nil {
		return nil, err
	}
	keys, err := createKey(logDir(dir), origin)
	if err != nil {
		return nil, err
	}
	for i := 1; i <= witnessCount; i++ {
		vkey, err := createWitness(witnessDir(dir, i), fmt.Sprintf("%s/w%d", origin, i))
		if err != nil {
			return nil, err
		}
		keys += "\n" + vkey
	}
	return []byte(keys + "\n"), nil
}

// createWitness makes a witness's folder and key, and returns the public key in the form that a policy has it.
func createWitness(dir, name string) (string, error) {
	if err := witness.Init(dir); err != nil {
		return "", err
	}
	vkey, err := createKey(dir, name)
	if err != nil {
		return "", err
	}
	return cosignature.VKeyToCosignatureV1(vkey)
}

// createKey writes a new private key into dir, and returns the public one.
func createKey(dir, name string) (vkey string, err error) {
	skey, vkey, err := note.GenerateKey(rand.Reader, name)
	if err != nil {
		return "", err
	}
	return vkey, durable.Create(filepath.Join(dir, "key"), []byte(skey+"\n"), 0o600)
}

func readKey[S any](dir string, parse func(string) (S, error)) (signer S, err error) {
	path := filepath.Join(dir, "key")
	file, err := durable.ReadFile(path, maxKeyFileSize)
	if err != nil {
		return signer, err
	}
	signer, err = parse(strings.TrimSpace(string(file)))
	if err != nil {
		return signer, fmt.Errorf("%s: %w", path, err)
	}
	return signer, nil
}
