package keeper

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/roster"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// Contents are a fleet's entries as they stand in its file, whether or not all are anchored yet.
type Contents struct {
	Entries []roster.Entry
	// Roster has no times.
	Roster roster.Fleet

	fleet    anchor.ID
	file     []byte
	added    []roster.Entry
	warnings []string
}

// maxFileSize has room for the most entries that a fleet may have, at an ordinary length.
const maxFileSize = 512 << 20

// ReadContents reads the entries in a fleet's folder. It fails if any line is none, so that no such line is ever anchored.
func ReadContents(dir string, fleet anchor.ID) (*Contents, error) {
	path := entriesPath(dir)
	file, err := durable.ReadFile(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	c := &Contents{fleet: fleet, file: file}
	for line := range bytes.Lines(file) {
		entry, err := parseLine(line, c.nextNumber(), fleet)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d is not an entry: %w. The file must not be edited; "+
				"restore it from a backup, or from audit.jsonl in the fleet's latest pack", path, c.nextNumber(), err)
		}
		c.apply(entry)
	}
	return c, nil
}

// IsFolderOf reports whether dir has the entries of that fleet.
func IsFolderOf(dir string, fleet anchor.ID) bool {
	contents, err := ReadContents(dir, fleet)
	return err == nil && len(contents.Entries) > 0
}

func (c *Contents) apply(e roster.Entry) {
	c.Roster.Apply(e, roster.Place{Number: c.nextNumber()})
	c.Entries = append(c.Entries, e)
}

func (c *Contents) nextNumber() uint64 { return uint64(len(c.Entries)) + 1 }

// succession needs the first entry.
func (c *Contents) succession() Succession {
	return Succession{c.Entries[0].Succeeds, c.Entries[0].Last}
}

// add appends an entry, in memory. It takes only a line that reads back as one.
func (c *Contents) add(e roster.Entry) error {
	if len(c.Entries) >= roster.MaxEntries {
		return fmt.Errorf("the fleet has %d entries, which is the limit; start another for further machines", roster.MaxEntries)
	}
	line, err := e.Bytes()
	if err != nil {
		return err
	}
	if _, err := roster.ParseEntryAt(line, c.nextNumber(), c.fleet); err != nil {
		return err
	}
	c.file = append(append(c.file, line...), '\n')
	c.added = append(c.added, e)
	c.apply(e)
	return nil
}

// parseLine reads one line of the file of entries, with its line end. It names what an editor, or git, has done to it.
func parseLine(line []byte, number uint64, fleet anchor.ID) (roster.Entry, error) {
	text, ended := bytes.CutSuffix(line, []byte("\n"))
	switch {
	case bytes.HasPrefix(text, []byte(textfile.Mark)):
		return roster.Entry{}, errors.New("it starts with a byte-order mark")
	case bytes.IndexByte(text, 0) >= 0:
		return roster.Entry{}, errors.New("it has zero bytes, as when it is saved as UTF-16")
	case bytes.IndexByte(text, '\r') >= 0:
		return roster.Entry{}, errors.New("it has CR or CRLF line ends")
	case len(text) == 0:
		return roster.Entry{}, errors.New("it is empty")
	case !ended:
		return roster.Entry{}, errors.New("it has no line end")
	}
	return roster.ParseEntryAt(text, number, fleet)
}
