package audit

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
)

const (
	disclosurePrefix  = "anchorlog/disclosure/"
	disclosureHeader  = disclosurePrefix + "v1"
	maxDisclosureHead = 8 << 20
	maxDisclosureSize = maxDisclosureHead + oatr.MaxRecordSize
	maxProofSize      = 64
)

// A disclosure proves one record of a chain:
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
type disclosure struct {
	number, size uint64
	root         anchor.Hash
	inclusion    []anchor.Hash
	lookups      []proved
	receipt      *proved
	record       []byte
}

// A proved is a lookup or a receipt, with the consistency proof for its statement.
type proved struct {
	data  []byte
	proof []anchor.Hash
}

func (d *disclosure) bytes() []byte {
	b := fmt.Appendf(nil, "%s\nrecord %d\ntree %d %s\n", disclosureHeader, d.number, d.size, d.root)
	addProof := func(proof []anchor.Hash) {
		for _, h := range proof {
			b = fmt.Appendf(b, "proof %s\n", h)
		}
	}
	add := func(name string, p proved) {
		b = fmt.Appendf(b, "%s %d\n%s", name, len(p.data), p.data)
		addProof(p.proof)
	}
	addProof(d.inclusion)
	for _, l := range d.lookups {
		add("lookup", l)
	}
	if d.receipt != nil {
		add("receipt", *d.receipt)
	}
	return slices.Concat(b, []byte("\n"), d.record, []byte("\n"))
}

// looksLikeDisclosure also knows one that was saved in another encoding, so that it is not judged as a chain.
func looksLikeDisclosure(start []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(bytes.ReplaceAll(start, []byte{0}, nil), "\xef\xbb\xbf\xff\xfe \t\r\n"), []byte(disclosurePrefix))
}

func parseDisclosure(file []byte) (*disclosure, error) {
	const again = "it must be copied byte for byte, so get the original again"
	switch first, _, _ := bytes.Cut(file, []byte("\n")); {
	case string(first) == disclosureHeader:
	case bytes.IndexByte(first, 0) >= 0:
		return nil, errors.New("it was saved as UTF-16; " + again)
	case bytes.HasPrefix(first, []byte("\xef\xbb\xbf")):
		return nil, errors.New("it starts with a byte-order mark; " + again)
	case bytes.IndexByte(first, '\r') >= 0:
		return nil, errors.New("it has CR or CRLF line ends; " + again)
	case string(bytes.TrimSpace(first)) == disclosureHeader:
		return nil, errors.New("its first line has added white space; " + again)
	default:
		return nil, fmt.Errorf("line 1: expected %q; upgrade anchorlog, or get the original again", disclosureHeader)
	}
	d, rest := &disclosure{}, file
	proof := &d.inclusion
	for n := 1; ; n++ {
		at := len(file) - len(rest)
		line, after, ok := bytes.Cut(rest, []byte("\n"))
		if !ok || at > maxDisclosureHead {
			return nil, errors.New("expected at most 8 MiB of proofs, an empty line and one record; " + again)
		}
		if rest = after; len(line) == 0 {
			break
		}
		var err error
		switch name, value, _ := strings.Cut(string(line), " "); {
		case n == 1:
		case n == 2 && name == "record":
			d.number, err = strconv.ParseUint(value, 10, 53)
		case n == 3 && name == "tree":
			size, root, _ := strings.Cut(value, " ")
			if d.size, err = strconv.ParseUint(size, 10, 53); err == nil {
				d.root, err = tlog.ParseHash(root)
			}
		case n > 3 && name == "proof" && len(*proof) < maxProofSize:
			var h anchor.Hash
			h, err = tlog.ParseHash(value)
			*proof = append(*proof, h)
		case n > 3 && name == "lookup" && d.receipt == nil:
			d.lookups = append(d.lookups, proved{})
			l := &d.lookups[len(d.lookups)-1]
			l.data, rest, err = cutSized(rest, value)
			proof = &l.proof
		case n > 3 && name == "receipt" && d.receipt == nil:
			d.receipt = &proved{}
			d.receipt.data, rest, err = cutSized(rest, value)
			proof = &d.receipt.proof
		default:
			err = strconv.ErrSyntax
		}
		if err != nil {
			return nil, fmt.Errorf("line %d is malformed; %s", 1+bytes.Count(file[:at], []byte("\n")), again)
		}
	}
	head := file[:len(file)-len(rest)]
	if d.record, rest, _ = bytes.Cut(rest, []byte("\n")); len(bytes.Trim(rest, " \t\r\n")) > 0 {
		return nil, errors.New("more than one line follows the proofs; " + again)
	}
	if d.number == 0 || !bytes.HasPrefix(d.bytes(), head) {
		return nil, errors.New("it is not in the one allowed encoding; " + again)
	}
	return d, nil
}

// cutSized takes as many bytes as size says, which end a line.
func cutSized(b []byte, size string) (data, rest []byte, err error) {
	n, err := strconv.Atoi(size)
	if err != nil || n < 1 || n > len(b) || b[n-1] != '\n' {
		return nil, nil, strconv.ErrRange
	}
	return b[:n], b[n:], nil
}
