package gap

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// The events that a home records before it drops records (section 2.10 of the specification).
const (
	PruneEvent = "anchorlog.prune"
	EraseEvent = "anchorlog.erase"
)

// An Event is the detail of one of those.
type Event struct {
	// Records has the numbers of those that go.
	Records string `json:"records"`
	// Before is the time that a prune was given.
	Before time.Time `json:"before,omitzero"`
	Binding
	// BrokenLinks has the records whose broken link can no longer be seen once these are gone.
	BrokenLinks string `json:"brokenLinks,omitempty"`
	// CallNumbers has, by DID, the highest numbers in the call records that go, so that none is used again.
	CallNumbers map[string]CallNumbers `json:"callNumbers,omitempty"`
}

// CallNumbers are the highest that a party has used in each role, or 0.
type CallNumbers struct {
	Caller uint64 `json:"caller"`
	Callee uint64 `json:"callee"`
}

// A Binding ties a chain's gaps to its seal. Links do not reach across a
// gap, so it also covers the records that are shown before the last one.
type Binding struct {
	// Gaps is the SHA-256 of the file of gaps in its exact form, in hex.
	Gaps string `json:"gapsSha256"`
	// Root is the root over the records up to the end of the last gap, in base64.
	Root string `json:"root"`
}

// Bind returns the binding of a list, given the root at the end of its last gap.
func (l List) Bind(root anchor.Hash) (Binding, error) {
	file, err := l.Format()
	sum := sha256.Sum256(file)
	return Binding{Gaps: hex.EncodeToString(sum[:]), Root: root.String()}, err
}

// ownEvent returns the name and the raw detail of a line that may be one of the recorder's own events.
func ownEvent(line []byte) (name string, detail []byte) {
	// This spares nearly all records a walk through their members. The second test is for a name that is spelled with escapes.
	if !bytes.Contains(line, []byte(`"anchorlog.`)) && !bytes.Contains(line, []byte(`\u00`)) {
		return "", nil
	}
	return string(jsonskim.Text(jsonskim.Field(line, "event"))), jsonskim.Field(line, "detail")
}

// ParseEvent returns the detail of a prune's or an erasure's event, and nil for any other line.
func ParseEvent(line []byte) *Event {
	name, detail := ownEvent(line)
	if name != PruneEvent && name != EraseEvent {
		return nil
	}
	event := new(Event)
	if json.Unmarshal(detail, event) != nil || event.Gaps == "" {
		return nil
	}
	return event
}

// A Search looks for the first event that holds a binding, among the records after the last gap.
type Search struct {
	Binding
	// Found is that event's number, or 0.
	Found uint64
}

// Add takes the next record.
func (s *Search) Add(number uint64, line []byte) {
	name, detail := ownEvent(line)
	switch name {
	case PruneEvent, EraseEvent:
		member := func(name string) string { return string(jsonskim.Text(jsonskim.Field(detail, name))) }
		if s.Found == 0 && member("gapsSha256") == s.Gaps && member("root") == s.Root {
			s.Found = number
		}
	case "anchorlog.repair", "anchorlog.new-seal-key":
		// A recorder seals what it finds unsealed, as a crash leaves it. Anybody could have put that there.
		sealed, err := strconv.ParseUint(string(jsonskim.Field(detail, "sealedRecords")), 10, 64)
		if err == nil && sealed < s.Found {
			s.Found = 0
		}
	}
}

// A Check finds out whether a home's gaps are its recorder's own: whether an event after the last of them holds their binding.
// It has to be given all of the chain's records and gaps, in order.
type Check struct {
	gaps List
	// tree grows up to the end of the last gap, where the search starts.
	tree   anchor.Tree
	search *Search
	// sawEvent is kept only if there are no gaps.
	sawEvent bool
}

// NewCheck starts the check of a chain with these gaps, of which there may be none.
func NewCheck(gaps List) *Check { return &Check{gaps: gaps} }

// AddGap takes the next gap.
func (c *Check) AddGap(g Gap) error {
	if len(c.gaps) == 0 {
		return nil
	}
	g.AppendTo(&c.tree)
	if g.Last < c.gaps[len(c.gaps)-1].Last {
		return nil
	}
	binding, err := c.gaps.Bind(c.tree.Root())
	c.search = &Search{Binding: binding}
	return err
}

// AddRecord takes the next record.
func (c *Check) AddRecord(number uint64, line []byte, leaf anchor.Hash) {
	if c.search != nil {
		c.search.Add(number, line)
	} else if len(c.gaps) > 0 {
		c.tree.Append(leaf)
	} else if ParseEvent(line) != nil {
		c.sawEvent = true
	}
}

// LacksFile reports whether there are no gaps, though a record tells of a prune or an erasure. That is no fault by
// itself, since a crash may have come before anything was dropped. But it is the likely cause of any other.
func (c *Check) LacksFile() bool { return c.sawEvent }

// MissingFile says that to anybody, and RestoreFile to the chain's owner.
const (
	MissingFile = "the chain tells of a prune or an erasure, but its " + File + " was not found"
	RestoreFile = MissingFile + ". Put that file back beside the chain, from the same backup"
)

// Holds reports whether the event has been found, or none is needed.
func (c *Check) Holds() bool { return len(c.gaps) == 0 || c.search != nil && c.search.Found > 0 }

// Unrecorded is the reason of a home that fails the check, and UnrecordedDetail explains it.
const (
	Unrecorded       = "gaps-unrecorded"
	UnrecordedDetail = "no prune or erasure in the chain left the gaps in " + File + " with these records before them: " +
		"that file or a record was changed, or lines were removed in some other way; restore the home from a backup. " +
		`If this is a pack for a period, check it with "anchorlog audit"`
)
