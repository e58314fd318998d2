// Package disclosure reads and writes the file that proves some records of a chain, and reveals no other:
//
//	anchorlog/disclosure/v1
//	record <number>
//	tree <size> <base64 root>    the records tree of the longest latest statement
//	proof <base64>               the record's inclusion in that tree, one line per hash
//	lookup <size>                for every install and log: a lookup of that many bytes,
//	<the lookup>
//	proof <base64>               and the consistency of its statement with that tree
//	receipt <size>               optional: a statement that covers the record,
//	<the receipt>
//	proof <base64>               and its consistency with that tree
//
//	<the record>
//
// A disclosure of several records is a selection. It differs in these lines:
//
//	anchorlog/disclosure/v2
//	records <numbers>            such as 7,12-40
//	proof <base64>               after the tree: the subtrees that cover all other records
//	receipt <size>               there may be many
//	stamps <size>                optional, and last: the records' time stamps, as package stamp writes them
//
// The head, which is all up to the empty line, has exactly one encoding.
// This package verifies no proof: package audit does.
package disclosure

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

const (
	// Prefix starts a disclosure of any version.
	Prefix = "anchorlog/disclosure/"
	// Header is the first line of a disclosure of one record.
	Header          = Prefix + "v1"
	selectionHeader = Prefix + "v2"

	// MaxSize is the size of the largest disclosure, in bytes.
	MaxSize = maxHeadSize + oatr.MaxRecordSize
	// MaxRecords is the most records in a selection.
	MaxRecords = 100_000
	// MaxReceipts is the most receipts in a selection.
	MaxReceipts = 1000

	// maxHeadSize is for a disclosure of one record.
	maxHeadSize = 8 << 20
)

// NoteCoarseTimes is the maker's note on a selection whose records need more than MaxReceipts.
const NoteCoarseTimes = "A disclosure holds at most 1,000 receipts, so its last records are dated only by its lookups. " +
	"For their earliest times, disclose fewer at once."

// A Disclosure claims that Records are those with these Numbers, counted from 1, of the tree with that Size and Root.
type Disclosure struct {
	Numbers recordset.Set
	Records [][]byte
	Size    uint64
	Root    anchor.Hash
	// Inclusion is the proof that the records are in the tree. In a selection, it has the subtrees that cover all others.
	Inclusion []anchor.Hash
	// Lookups tie the tree to the latest statements.
	Lookups []Proved
	// Receipts give records earlier times than the lookups do. A disclosure of one record has at most one.
	Receipts []Proved
	// Stamps is a selection's block of time stamps, unparsed, or nil.
	Stamps []byte
}

// A Proved is a lookup or a receipt, with the proof that its statement is consistent with the tree.
type Proved struct {
	Data  []byte
	Proof []anchor.Hash
}

// CheckCount refuses more records than a disclosure can hold.
func CheckCount(count uint64) error {
	if count > MaxRecords {
		return fmt.Errorf("a disclosure holds at most %d records, and these are %d; make several, or a pack", MaxRecords, count)
	}
	return nil
}

// IsSelection reports whether the disclosure has the second form, as it does for several records, or for any with stamps.
func (d *Disclosure) IsSelection() bool { return d.Numbers.Count() > 1 || d.Stamps != nil }

// Bytes returns the disclosure's file.
func (d *Disclosure) Bytes() []byte {
	file := d.head()
	for _, record := range d.Records {
		file = append(file, record...)
		file = append(file, '\n')
	}
	return file
}

func (d *Disclosure) head() []byte {
	start := Header + "\nrecord"
	if d.IsSelection() {
		start = selectionHeader + "\nrecords"
	}
	head := fmt.Appendf(nil, "%s %s\ntree %d %s\n", start, d.Numbers, d.Size, d.Root)
	head = appendProof(head, d.Inclusion)
	for _, lookup := range d.Lookups {
		head = appendProved(head, "lookup", lookup)
	}
	for _, receipt := range d.Receipts {
		head = appendProved(head, "receipt", receipt)
	}
	if d.Stamps != nil {
		head = appendProved(head, "stamps", Proved{Data: d.Stamps})
	}
	return append(head, '\n')
}

func appendProved(head []byte, name string, p Proved) []byte {
	head = fmt.Appendf(head, "%s %d\n%s", name, len(p.Data), p.Data)
	return appendProof(head, p.Proof)
}

func appendProof(head []byte, proof []anchor.Hash) []byte {
	for _, hash := range proof {
		head = fmt.Appendf(head, "proof %s\n", hash)
	}
	return head
}
