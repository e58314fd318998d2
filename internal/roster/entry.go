package roster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gowebpki/jcs"

	"github.com/anchorlog/anchorlog/anchor"
)

// EntriesFile is the file in a fleet's folder that holds its chain.
const EntriesFile = "fleet.jsonl"

// Format is the version of the entries, which a fleet's first entry names.
const Format = "anchorlog/fleet/v1"

// The limits of sections 9.1, 9.3 and 10.7 of the specification.
const (
	MaxEntries     = 1_000_000
	maxNameSize    = 200
	maxDIDSize     = 500
	maxReasonSize  = 1000
	maxStatements  = 16
	maxNumber      = 1<<53 - 1
	maxRecordsSize = 100_000
	// MaxRetention is a hundred years.
	MaxRetention = 100 * 365 * 24 * time.Hour
	// maxEntrySize is more than the other limits allow, and only saves parsing a long line.
	maxEntrySize = maxRecordsSize + 8<<10
)

// A Kind says what an entry does.
type Kind string

// The kinds of entry.
const (
	KindFleet  Kind = "fleet"
	KindEnrol  Kind = "enrol"
	KindRetire Kind = "retire"
	KindLost   Kind = "lost"
	KindErased Kind = "erased"
	KindRetain Kind = "retain"
)

// An Entry is one record of a fleet's chain. It is one line of JSON, spelled as RFC 8785 does:
//
//	{"entry":"enrol","id":"9f2c…41d7","machine":"Ana's laptop"}
//
// Each kind has only some of the fields. Its texts are a stranger's.
type Entry struct {
	Kind Kind `json:"entry"`
	// ID is the fleet's own in the first entry, zero in a retention, and an install's in all others.
	ID anchor.ID `json:"id,omitzero"`

	// The first entry has Format. If the fleet takes over from another, Last is the last entry of that one which it stands by.
	Format   string    `json:"format,omitempty"`
	Succeeds anchor.ID `json:"succeeds,omitzero"`
	Last     uint64    `json:"last,omitempty"`

	// These are an enrolment's.
	Machine  string `json:"machine,omitempty"`
	Job      bool   `json:"job,omitempty"`
	NewChain bool   `json:"newChain,omitempty"`
	DID      string `json:"did,omitempty"`
	With     string `json:"with,omitempty"`

	// Reason says why a key is retired, or why records are gone.
	Reason string `json:"reason,omitempty"`
	// The records after number After are lost. Statements are the install's latest at that time, one for each log that has lost records.
	After      *uint64          `json:"after,omitempty"`
	Statements []NamedStatement `json:"statements,omitempty"`

	// Records were erased, and are spelled as in "7,12-40". Statement, the install's latest at that time, covers them.
	Records   string          `json:"records,omitempty"`
	Statement *NamedStatement `json:"statement,omitempty"`
	// Seconds is the age at which a retention lets records expire.
	Seconds uint64 `json:"seconds,omitempty"`
}

// A NamedStatement is how an entry refers to a statement. Nobody can know its root before its records exist.
type NamedStatement struct {
	Records uint64
	Root    anchor.Hash
}

// namedStatementJSON has the root as bytes, which JSON writes in base64 as a statement does.
type namedStatementJSON struct {
	Records uint64 `json:"records"`
	Root    []byte `json:"root"`
}

// MarshalJSON implements [json.Marshaler].
func (s NamedStatement) MarshalJSON() ([]byte, error) {
	return json.Marshal(namedStatementJSON{s.Records, s.Root[:]})
}

// UnmarshalJSON implements [json.Unmarshaler]. [ParseEntry] refuses a root of another length, as it is spelled differently.
func (s *NamedStatement) UnmarshalJSON(doc []byte) error {
	var parsed namedStatementJSON
	err := json.Unmarshal(doc, &parsed)
	s.Records = parsed.Records
	copy(s.Root[:], parsed.Root)
	return err
}

// ParseEntry parses a line, without its line end. It accepts only the one spelling that [Entry.Bytes] gives.
func ParseEntry(line []byte) (Entry, error) {
	if len(line) > maxEntrySize {
		return Entry{}, errors.New("it is longer than any entry")
	}
	var e Entry
	if err := json.Unmarshal(line, &e); err != nil {
		return Entry{}, errors.New("it is not a JSON object with the members of an entry")
	}
	spelled, err := e.Bytes()
	if err != nil {
		return Entry{}, err
	}
	if !bytes.Equal(spelled, line) {
		return Entry{}, errors.New("it has an unknown member, or is not spelled in the one way that an entry is")
	}
	return e, nil
}

// Bytes checks an entry and returns its line, without a line end.
func (e Entry) Bytes() ([]byte, error) {
	own, err := e.ownFields()
	if err != nil {
		return nil, err
	}
	// An id of zeros is spelled out like any other, in each kind that has an id.
	spelled := struct {
		Entry
		ID *anchor.ID `json:"id,omitempty"`
	}{Entry: own}
	if own.Kind != KindRetain {
		spelled.ID = &own.ID
	}
	doc, err := json.Marshal(spelled)
	if err != nil {
		return nil, err
	}
	return jcs.Transform(doc)
}

// ownFields checks the fields that go with the entry's kind, and returns an entry with only those.
func (e Entry) ownFields() (Entry, error) {
	own := Entry{Kind: e.Kind, ID: e.ID}
	switch e.Kind {
	case KindFleet:
		own.Format, own.Succeeds, own.Last = e.Format, e.Succeeds, e.Last
		return own, e.checkFirst()
	case KindEnrol:
		own.Machine, own.Job, own.NewChain = e.Machine, e.Job, e.NewChain
		own.DID, own.With = e.DID, e.With
		return own, e.checkEnrolment()
	case KindRetire:
		own.Reason = e.Reason
		return own, checkText("the reason", e.Reason, maxReasonSize)
	case KindLost:
		own.Reason, own.After, own.Statements = e.Reason, e.After, e.Statements
		return own, e.checkLoss()
	case KindErased:
		own.Reason, own.Records, own.Statement = e.Reason, e.Records, e.Statement
		return own, e.checkErasure()
	case KindRetain:
		own.Reason, own.Seconds = e.Reason, e.Seconds
		return own, e.checkRetention()
	}
	return Entry{}, fmt.Errorf("this release does not know entries of the kind %.40q", e.Kind)
}

func (e Entry) checkFirst() error {
	if e.Format != Format {
		return fmt.Errorf("its format is %.40q, and this release reads %q", e.Format, Format)
	}
	succeeds := e.Succeeds != anchor.ID{}
	if succeeds != (e.Last > 0) || e.Last > maxNumber {
		return errors.New("a fleet that succeeds another names both its id and its last good entry, counting from 1")
	}
	return nil
}

func (e Entry) checkEnrolment() error {
	if err := checkText("the machine's name", e.Machine, maxNameSize); err != nil {
		return err
	}
	if e.With != "" && e.DID == "" {
		return errors.New("a counterparty is named, but not the party itself")
	}
	for _, did := range []string{e.DID, e.With} {
		if did == "" {
			continue
		}
		if err := checkText("the DID", did, maxDIDSize); err != nil {
			return err
		}
	}
	return nil
}

func (e Entry) checkLoss() error {
	if e.After == nil || len(e.Statements) == 0 || len(e.Statements) > maxStatements {
		return fmt.Errorf("a loss names the last record that is left, and from 1 to %d statements", maxStatements)
	}
	for _, s := range e.Statements {
		if s.Records <= *e.After || s.Records > maxNumber {
			return errors.New("a loss names a statement that covers no lost record")
		}
	}
	return checkText("the reason", e.Reason, maxReasonSize)
}

func checkText(what, text string, limit int) error {
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	switch {
	case text == "":
		return fmt.Errorf("%s is empty", what)
	case len(text) > limit:
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s is not UTF-8", what)
	case strings.ContainsFunc(text, isControl):
		return fmt.Errorf("%s has a control character, such as a line break or a tab", what)
	}
	return nil
}

// ParseEntryAt is [ParseEntry] for the record with that number in the chain of a fleet.
func ParseEntryAt(line []byte, number uint64, fleet anchor.ID) (Entry, error) {
	e, err := ParseEntry(line)
	switch {
	case err != nil:
		return Entry{}, err
	case (number == 1) != (e.Kind == KindFleet):
		return Entry{}, errors.New("a fleet's first entry, and no other, says which fleet it is")
	case number == 1 && e.ID != fleet:
		return Entry{}, fmt.Errorf("it starts the roster of another fleet, %s", e.ID)
	}
	return e, nil
}
