package evidence

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/evidence/disclosure"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const receiptPrefix = "c2sp.org/tlog-proof"

var (
	// keyStart matches the keys of an install, of a log or a witness, and those in PEM.
	keyStart = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(anchorlog/install-key/|PRIVATE\+KEY\+|-----BEGIN [A-Z0-9 ]*PRIVATE KEY)`)
	})
	// hexKey matches the whole of a redaction key that is written out.
	hexKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-fA-F]{64}\s*$`) })
)

// A Sample is a file's path and its first bytes. Its methods recognise the files that are kept or
// handed over with a chain, and that people name by mistake for one. Several may say yes to one file.
type Sample struct {
	Path  string
	Start []byte
}

// IsZip reports whether the file starts as a zip does, with or without entries.
func (s Sample) IsZip() bool { return s.startsWith("PK\x03\x04") || s.startsWith("PK\x05\x06") }

// IsGzip reports whether the file is compressed with gzip.
func (s Sample) IsGzip() bool { return s.startsWith("\x1f\x8b") }

// IsSeal reports whether the file has the name of a home's seal.
func (s Sample) IsSeal() bool { return filepath.Base(s.Path) == oatr.SealFile }

// IsDisclosure reports whether the file is a disclosure of any version, even one that an editor has changed.
func (s Sample) IsDisclosure() bool { return strings.HasPrefix(s.text(), disclosure.Prefix) }

// IsReceipt reports whether the file is a receipt, even one that an editor has changed.
func (s Sample) IsReceipt() bool { return strings.HasPrefix(s.text(), receiptPrefix) }

// IsIntactReceipt reports whether the file starts, byte for byte, as a receipt does.
func (s Sample) IsIntactReceipt() bool { return s.startsWith(receiptPrefix + "@") }

// IsSecretKey reports whether the file looks like a secret key of any kind that we use.
// It needs a sample that is longer than a redaction key, unless that is the whole file.
func (s Sample) IsSecretKey() bool {
	text := s.text()
	namedAsKey := filepath.Base(s.Path) == oatr.KeyFile
	rawKey := len(s.Start) == len(oatr.Key{}) && !utf8.Valid(s.Start)
	return namedAsKey || rawKey || keyStart().MatchString(text) || hexKey().MatchString(text)
}

func (s Sample) startsWith(prefix string) bool { return bytes.HasPrefix(s.Start, []byte(prefix)) }

// text undoes what an editor may have done: added a byte-order mark or an empty line, or saved the file as UTF-16.
func (s Sample) text() string {
	// This stands for any bytes that are not UTF-8, such as the mark of UTF-16.
	const notUTF8 = string(utf8.RuneError)
	withoutZeros := strings.ReplaceAll(string(s.Start), "\x00", "")
	return strings.TrimLeft(withoutZeros, textfile.Mark+notUTF8+" \t\r\n")
}
