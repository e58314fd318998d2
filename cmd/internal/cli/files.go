package cli

import (
	"io"
	"os"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/textfile"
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

// ReadText reads a file that a person may have saved with a byte-order mark.
func ReadText(path string, limit int64) (string, error) {
	file, err := durable.ReadFile(path, limit)
	if err != nil {
		return "", err
	}
	text, err := textfile.Decode(file)
	return string(text), err
}
