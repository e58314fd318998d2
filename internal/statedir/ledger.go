package statedir

import (
	"bytes"
	"os"

	"github.com/anchorlog/anchorlog/internal/source"
)

// LedgerFile lists the files of a log that rotates. Package source has its format, and reads it.
const LedgerFile = "rotation.json"

// HasLedger reports whether a ledger is saved, whatever it holds.
func (d Dir) HasLedger() bool {
	_, err := os.Stat(d.File(LedgerFile))
	return err == nil
}

// WriteLedger saves a ledger, unless it is saved already.
func (d Dir) WriteLedger(ledger *source.Ledger) error {
	doc, err := ledger.Bytes()
	if err != nil {
		return err
	}
	if source.StampOf(d.File(LedgerFile)).Size == int64(len(doc)) {
		saved, err := os.ReadFile(d.File(LedgerFile))
		if err == nil && bytes.Equal(saved, doc) {
			return nil
		}
	}
	return d.write(LedgerFile, doc)
}
