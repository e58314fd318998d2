package pack

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

// These files are in a fleet's pack only. They have a lookup of every enrolled id, and a receipt that
// dates its records, one JSON string a line. The ids share a file because a zip may have only MaxEntries.
const (
	FleetLookupsFile  = "fleet.lookups"
	FleetReceiptsFile = "fleet.receipts"
)

const maxFleetLine = 1 << 20

// EachFleetLine calls visit with each lookup or receipt in one of those files, unparsed. It skips the lines that are no JSON string.
func (p *Pack) EachFleetLine(name string, visit func([]byte) error) error {
	file, _, err := p.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxFleetLine+len("\n"))
	for lines.Scan() {
		text, err := decodeString(lines.Bytes())
		if err != nil {
			continue
		}
		if err := visit(text); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading %s: %s: %w; get the pack again", p.path, name, err)
	}
	return nil
}

// StartFleetFile returns the function that adds the next lookup or receipt to one of those files.
func (w *Writer) StartFleetFile(name string) (add func([]byte) error, err error) {
	file, err := w.start(name)
	if err != nil {
		return nil, err
	}
	lines := json.NewEncoder(file)
	return func(text []byte) error { return lines.Encode(string(text)) }, nil
}
