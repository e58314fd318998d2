// Package disclosure reads and writes the file that proves one record of a chain, and reveals no other:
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
// The head, which is all up to the empty line, has exactly one encoding.
// This package verifies no proof: package audit does.
package disclosure

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	// Prefix starts a disclosure of any version.
	Prefix = "anchorlog/disclosure/"
	// Header is the first line of the version that this package knows.
	Header = Prefix + "v1"
	// MaxSize is the size of the largest disclosure, in bytes.
	MaxSize = maxHeadSize + oatr.MaxRecordSize

	maxHeadSize    = 8 << 20
	maxProofHashes = 64
	// numberBits keeps numbers to what JavaScript can hold exactly.
	numberBits = 53

	getOriginal = "it must be copied byte for byte, so get the original again"
)

// A Disclosure claims that Record is record Number, counted from 1, of the tree with that Size and Root.
type Disclosure struct {
	Number uint64
	Record []byte
	Size   uint64
	Root   anchor.Hash
	// Inclusion is the proof that the record is in the tree.
	Inclusion []anchor.Hash
	// Lookups tie the tree to the latest statements.
	Lookups []Proved
	// Receipt, unless nil, gives the record an earlier time than the lookups do.
	Receipt *Proved
}

// A Proved is a lookup or a receipt, with the proof that its statement is consistent with the tree.
type Proved struct {
	Data  []byte
	Proof []anchor.Hash
}

// Bytes returns the disclosure's file.
func (d *Disclosure) Bytes() []byte {
	head := fmt.Appendf(nil, "%s\nrecord %d\ntree %d %s\n", Header, d.Number, d.Size, d.Root)
	head = appendProof(head, d.Inclusion)
	for _, lookup := range d.Lookups {
		head = appendProved(head, "lookup", lookup)
	}
	if d.Receipt != nil {
		head = appendProved(head, "receipt", *d.Receipt)
	}
	return slices.Concat(head, []byte("\n"), d.Record, []byte("\n"))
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

// Parse reads a disclosure's file. The record's newline may be missing, and white space may follow it.
func Parse(file []byte) (*Disclosure, error) {
	if err := checkHeader(file); err != nil {
		return nil, err
	}
	d, body, err := parseHead(file)
	if err != nil {
		return nil, err
	}
	record, extra, _ := bytes.Cut(body, []byte("\n"))
	if len(bytes.Trim(extra, " \t\r\n")) > 0 {
		return nil, errors.New("more than one line follows the proofs; " + getOriginal)
	}
	d.Record = record
	head := file[:len(file)-len(body)]
	if d.Number == 0 || !bytes.HasPrefix(d.Bytes(), head) {
		return nil, errors.New("it is not in the one allowed encoding; " + getOriginal)
	}
	return d, nil
}

// checkHeader names what an editor did to the file, if it can tell from the first line.
func checkHeader(file []byte) error {
	first, _, _ := bytes.Cut(file, []byte("\n"))
	switch {
	case string(first) == Header:
		return nil
	case bytes.IndexByte(first, 0) >= 0:
		return errors.New("it was saved as UTF-16; " + getOriginal)
	case bytes.HasPrefix(first, []byte(textfile.Mark)):
		return errors.New("it starts with a byte-order mark; " + getOriginal)
	case bytes.IndexByte(first, '\r') >= 0:
		return errors.New("it has CR or CRLF line ends; " + getOriginal)
	case string(bytes.TrimSpace(first)) == Header:
		return errors.New("its first line has added white space; " + getOriginal)
	}
	return fmt.Errorf("line 1: expected %q; upgrade anchorlog, or get the original again", Header)
}

// parseHead returns all but the record, and the bytes after the empty line.
func parseHead(file []byte) (*Disclosure, []byte, error) {
	d := &Disclosure{}
	p := headParser{d: d, rest: file, proof: &d.Inclusion}
	for position := 1; ; position++ {
		offset := len(file) - len(p.rest)
		line, rest, whole := bytes.Cut(p.rest, []byte("\n"))
		if !whole || offset > maxHeadSize {
			return nil, nil, errors.New("expected at most 8 MiB of proofs, an empty line and one record; " + getOriginal)
		}
		if len(line) == 0 {
			return d, rest, nil
		}
		p.rest = rest
		if err := p.parseLine(position, string(line)); err != nil {
			lineNumber := 1 + bytes.Count(file[:offset], []byte("\n"))
			return nil, nil, fmt.Errorf("line %d is malformed; %s", lineNumber, getOriginal)
		}
	}
}

// A headParser fills in a disclosure, line by line.
type headParser struct {
	d *Disclosure
	// rest is the file after the line that is being parsed.
	rest []byte
	// proof is the one that the next proof line belongs to.
	proof *[]anchor.Hash
}

// parseLine takes a line with its position in the head, which does not count the lines inside lookups and receipts.
func (p *headParser) parseLine(position int, line string) error {
	const headerLine, recordLine, treeLine = 1, 2, 3
	d := p.d
	name, value, _ := strings.Cut(line, " ")
	var err error
	switch {
	case position == headerLine:
		// checkHeader has seen it.
	case position == recordLine && name == "record":
		d.Number, err = strconv.ParseUint(value, 10, numberBits)
	case position == treeLine && name == "tree":
		d.Size, d.Root, err = parseTree(value)
	case position <= treeLine:
		err = strconv.ErrSyntax
	case name == "proof" && len(*p.proof) < maxProofHashes:
		var hash anchor.Hash
		hash, err = tlog.ParseHash(value)
		*p.proof = append(*p.proof, hash)
	case name == "lookup" && d.Receipt == nil:
		d.Lookups = append(d.Lookups, Proved{})
		err = p.startProved(&d.Lookups[len(d.Lookups)-1], value)
	case name == "receipt" && d.Receipt == nil:
		d.Receipt = &Proved{}
		err = p.startProved(d.Receipt, value)
	default:
		err = strconv.ErrSyntax
	}
	return err
}

func parseTree(value string) (uint64, anchor.Hash, error) {
	sizeText, rootText, _ := strings.Cut(value, " ")
	size, err := strconv.ParseUint(sizeText, 10, numberBits)
	if err != nil {
		return 0, anchor.Hash{}, err
	}
	root, err := tlog.ParseHash(rootText)
	return size, root, err
}

// startProved takes as many bytes as size says, which must end a line. The proof lines that follow are theirs.
func (p *headParser) startProved(proved *Proved, size string) error {
	n, err := strconv.Atoi(size)
	if err != nil || n < 1 || n > len(p.rest) || p.rest[n-1] != '\n' {
		return strconv.ErrRange
	}
	proved.Data = p.rest[:n]
	p.rest = p.rest[n:]
	p.proof = &proved.Proof
	return nil
}
