//go:build !unix

package folder

import (
	"context"
	"errors"
	"net/http"

	"github.com/transparency-dev/tessera"
)

func posixDriver(context.Context, string, *http.Client) (tessera.Driver, error) {
	return nil, errors.New("a log in a folder needs Linux or macOS; on Windows, run it under WSL")
}
