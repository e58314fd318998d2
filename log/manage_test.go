package log

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

func TestClusterSettingsAreNotMistakenForAFolder(t *testing.T) {
	for doc, ok := range map[string]bool{
		`{"version": 1, "origin": "o", "url": "u"}`:                                 true,
		`{"version": 2, "origin": "o", "url": "u", "s3": "s3://abc", "claim": "C"}`: true,
		`{"version": 1, "origin": "o", "url": "u", "s3": "s3://abc", "claim": "C"}`: false,
		`{"version": 1, "origin": "o", "url": "u", "claim": "C"}`:                   false,
		`{"version": 2, "origin": "o", "url": "u"}`:                                 false,
		`{"version": 3, "origin": "o", "url": "u"}`:                                 true,
		`{"version": 3, "origin": "o", "url": "u", "s3": "s3://abc", "claim": "C"}`: false,
		`{"version": 4, "origin": "o", "url": "u"}`:                                 false,
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, logdir.SettingsFile), []byte(doc), 0o600))
		if _, err := ReadSettings(dir); (err == nil) != ok {
			t.Errorf("%s gives %v", doc, err)
		}
	}
}
