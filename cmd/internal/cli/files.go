package cli

import (
	"io"
	"os"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// StartOfFile returns the first bytes of a regular file, to tell what was handed over by mistake.
func StartOfFile(path string, size int64) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := oatr.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, size))
	return start
}
