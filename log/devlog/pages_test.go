//go:build unix

package devlog_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/log/devlog"
)

func TestADevLogSaysThatItIsOne(t *testing.T) {
	server, err := devlog.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	for path, want := range map[string]string{
		"/":         "This is a dev log",
		"/installs": "This is a dev log",
		"/policy":   "# For development only",
	} {
		resp, err := http.Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if err != nil || !strings.Contains(string(body), want) || strings.Contains(string(body), "nobody can cut") {
			t.Errorf("%s should say %q, and promise nothing: %v\n%s", path, want, err, body)
		}
	}
}
