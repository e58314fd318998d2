package pack

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/anchorlog/anchorlog/anchor"
)

// FleetLookupsFile is in a fleet's pack only. It has a lookup of every enrolled id, one JSON string a line.
// They share a file because a zip may have only MaxEntries.
const FleetLookupsFile = "fleet.lookups"

const maxLookupLine = 1 << 20

// EachFleetLookup calls visit with each of a fleet's lookups, unparsed. It skips the lines that are no JSON string.
func (p *Pack) EachFleetLookup(visit func(lookup []byte) error) error {
	file, _, err := p.open(FleetLookupsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLookupLine+len("\n"))
	for lines.Scan() {
		var lookup string
		if json.Unmarshal(lines.Bytes(), &lookup) != nil {
			continue
		}
		if err := visit([]byte(lookup)); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading %s: %s: %w; get the pack again", p.path, FleetLookupsFile, err)
	}
	return nil
}

// StartFleetLookups returns the function that adds the next of a fleet's lookups.
func (w *Writer) StartFleetLookups() (add func(*anchor.Lookup) error, err error) {
	file, err := w.start(FleetLookupsFile)
	if err != nil {
		return nil, err
	}
	lines := json.NewEncoder(file)
	return func(lookup *anchor.Lookup) error { return lines.Encode(string(lookup.Bytes())) }, nil
}
