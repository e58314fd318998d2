//go:build unix

package folder

import (
	"context"
	"net/http"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"
)

func posixDriver(ctx context.Context, path string, witnesses *http.Client) (tessera.Driver, error) {
	return posix.New(ctx, posix.Config{Path: path, HTTPClient: witnesses})
}
