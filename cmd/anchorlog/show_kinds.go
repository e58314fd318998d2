package main

import (
	"bufio"
	"fmt"
	"io"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/source"
)

// telltaleSize is how much of a file's start tells its kind.
const telltaleSize = 512

// peekAt returns the start of a chain's content, and leaves it to be read.
func peekAt(content *source.Content) []byte {
	buffered := bufio.NewReader(content.ReadCloser)
	content.ReadCloser = struct {
		io.Reader
		io.Closer
	}{buffered, content.ReadCloser}
	start, _ := buffered.Peek(telltaleSize) // a failure shows when the chain is read
	return start
}

// refuseOtherKinds returns an error if a file that begins with start holds no records, but
// something else that is kept or handed over with them. The error never quotes the file.
func refuseOtherKinds(path string, start []byte) error {
	file := evidence.Sample{Path: path, Start: start}
	var problem string
	switch {
	case file.IsSecretKey():
		problem = "looks like a secret key, and is not shown; name a home, or its " + oatr.ChainFile
	case file.IsZip():
		problem = `is a zip file; to list a pack's records, unzip it, check the folder with "anchorlog audit", ` +
			"and show its " + oatr.ChainFile
	case file.IsGzip():
		problem = "is compressed with gzip; unpack it and show what is inside"
	case file.IsDisclosure():
		problem = `is a disclosure; "anchorlog audit" checks it and prints its records`
	case file.IsReceipt():
		problem = `is a receipt, which holds no records; check it with "anchorlog verify --policy FILE"`
	case file.IsSeal():
		problem = "is a seal, which holds no records; show its folder"
	default:
		return nil
	}
	return fmt.Errorf("%s %s", path, problem)
}
