package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// telltaleSize is how much of a file's start tells its kind.
const telltaleSize = 512

var (
	// keyStart matches the keys of an install, of a log or a witness, and those in PEM.
	keyStart = regexp.MustCompile(`^(anchorlog/install-key/|PRIVATE\+KEY\+|-----BEGIN [A-Z0-9 ]*PRIVATE KEY)`)
	// hexKey matches the whole of a redaction key that is written out.
	hexKey = regexp.MustCompile(`^[0-9a-fA-F]{64}\s*$`)
)

// refuseOtherKinds returns an error if a file that begins with start holds no records, but
// something else that is kept or handed over with them. The error never quotes the file.
func refuseOtherKinds(path string, start []byte) error {
	// An editor may have added a byte-order mark or an empty line, or saved it as UTF-16.
	// U+FFFD stands for bytes that are not UTF-8, such as the mark of UTF-16.
	text := strings.TrimLeft(strings.ReplaceAll(string(start), "\x00", ""), "\ufeff\ufffd \t\r\n")
	rawKey := len(start) == len(oatr.Key{}) && !utf8.Valid(start)
	var problem string
	switch {
	case filepath.Base(path) == oatr.KeyFile, keyStart.MatchString(text), hexKey.MatchString(text), rawKey:
		problem = "looks like a secret key, and is not shown; name a home, or its " + oatr.ChainFile
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("PK\x05\x06")):
		problem = `is a zip file; to list a pack's records, unzip it, check the folder with "anchorlog audit", and show its ` + oatr.ChainFile
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		problem = "is compressed with gzip; unpack it and show what is inside"
	case strings.HasPrefix(text, "anchorlog/disclosure/"):
		problem = `is a disclosure; "anchorlog audit" checks it and prints its record`
	case strings.HasPrefix(text, "c2sp.org/tlog-proof"):
		problem = `is a receipt, which holds no records; check it with "anchorlog verify --policy FILE"`
	case filepath.Base(path) == oatr.SealFile:
		problem = "is a seal, which holds no records; show its folder"
	default:
		return nil
	}
	return fmt.Errorf("%s %s", path, problem)
}
