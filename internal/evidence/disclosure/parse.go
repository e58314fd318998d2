package disclosure

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	maxProofHashes = 64
	// numberBits keeps numbers to what JavaScript can hold exactly.
	numberBits = 53

	getOriginal = "it must be copied byte for byte, so get the original again"
)

// Parse reads a disclosure's file. White space may follow the records, and a single record's newline may be missing.
func Parse(file []byte) (*Disclosure, error) {
	if err := checkHeader(file); err != nil {
		return nil, err
	}
	d, body, err := parseHead(file)
	if err != nil {
		return nil, err
	}
	head := file[:len(file)-len(body)]
	if !bytes.Equal(d.head(), head) {
		return nil, errors.New("it is not in the one allowed encoding; " + getOriginal)
	}
	if err := d.parseRecords(body); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Disclosure) parseRecords(body []byte) error {
	count := d.Numbers.Count()
	isSelection := d.IsSelection()
	for range count {
		record, rest, whole := bytes.Cut(body, []byte("\n"))
		// Otherwise a file that was cut short would be taken for one with a false record.
		if isSelection && !whole {
			return fmt.Errorf("it names %d records, and has whole lines for %d; %s", count, len(d.Records), getOriginal)
		}
		d.Records = append(d.Records, record)
		body = rest
	}
	if len(bytes.Trim(body, " \t\r\n")) > 0 {
		return errors.New("more than one line for each record follows the proofs; " + getOriginal)
	}
	return nil
}

func isHeader(line []byte) bool { return string(line) == Header || string(line) == selectionHeader }

// checkHeader names what an editor did to the file, if it can tell from the first line.
func checkHeader(file []byte) error {
	first, _, _ := bytes.Cut(file, []byte("\n"))
	switch {
	case isHeader(first):
		return nil
	case bytes.IndexByte(first, 0) >= 0:
		return errors.New("it was saved as UTF-16; " + getOriginal)
	case bytes.HasPrefix(first, []byte(textfile.Mark)):
		return errors.New("it starts with a byte-order mark; " + getOriginal)
	case bytes.IndexByte(first, '\r') >= 0:
		return errors.New("it has CR or CRLF line ends; " + getOriginal)
	case isHeader(bytes.TrimSpace(first)):
		return errors.New("its first line has added white space; " + getOriginal)
	}
	return fmt.Errorf("line 1: expected %q or %q; upgrade anchorlog, or get the original again", Header, selectionHeader)
}

// parseHead returns all but the records, and the bytes after the empty line.
func parseHead(file []byte) (*Disclosure, []byte, error) {
	d := &Disclosure{}
	p := headParser{d: d, rest: file, proof: &d.Inclusion, maxHashes: maxProofHashes, maxReceipts: 1}
	maxHead := maxHeadSize
	p.selection = bytes.HasPrefix(file, []byte(selectionHeader))
	if p.selection {
		// Only the file's size bounds the head and the first proof.
		maxHead = MaxSize
		p.maxHashes = MaxSize
		p.maxReceipts = MaxReceipts
	}
	for position := 1; ; position++ {
		offset := len(file) - len(p.rest)
		line, rest, whole := bytes.Cut(p.rest, []byte("\n"))
		if !whole || offset > maxHead {
			return nil, nil, fmt.Errorf("expected at most %d MiB of proofs, an empty line and the records; %s", maxHead>>20, getOriginal)
		}
		if len(line) == 0 {
			return d, rest, nil
		}
		p.rest = rest
		if err := p.parseLine(position, string(line)); err != nil {
			lineNumber := 1 + bytes.Count(file[:offset], []byte("\n"))
			return nil, nil, fmt.Errorf("line %d is malformed, over a limit, or in another encoding; %s", lineNumber, getOriginal)
		}
	}
}

// A headParser fills in a disclosure, line by line. Parse checks the order and the spelling of the lines, by writing them again.
type headParser struct {
	d           *Disclosure
	selection   bool
	maxReceipts int
	// rest is the file after the line that is being parsed.
	rest []byte
	// proof is the one that the next proof line belongs to, and maxHashes is its limit.
	proof     *[]anchor.Hash
	maxHashes int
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
	case position == recordLine && (name == "record" || name == "records"):
		d.Numbers, err = parseNumbers(value)
	case position == treeLine && name == "tree":
		d.Size, d.Root, err = parseTree(value)
	case position <= treeLine:
		err = strconv.ErrSyntax
	case name == "proof" && len(*p.proof) < p.maxHashes:
		var hash anchor.Hash
		hash, err = tlog.ParseHash(value)
		*p.proof = append(*p.proof, hash)
	case name == "lookup" && len(d.Receipts) == 0:
		err = p.startProved(&d.Lookups, value)
	case name == "receipt" && len(d.Receipts) < p.maxReceipts:
		err = p.startProved(&d.Receipts, value)
	case name == "stamps" && p.selection:
		d.Stamps, err = p.takeBlock(value)
	default:
		err = strconv.ErrSyntax
	}
	return err
}

func parseNumbers(value string) (recordset.Set, error) {
	// A longer line cannot be within the limit, so it is not worth parsing.
	const longestItem = len("9007199254740991,")
	if len(value) > MaxRecords*longestItem {
		return nil, strconv.ErrRange
	}
	numbers, err := recordset.Parse(value)
	if err != nil {
		return nil, err
	}
	return numbers, CheckCount(numbers.Count())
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

// startProved adds a lookup or a receipt of that size to a list. The proof lines that follow are its own.
func (p *headParser) startProved(list *[]Proved, size string) error {
	data, err := p.takeBlock(size)
	if err != nil {
		return err
	}
	*list = append(*list, Proved{Data: data})
	p.proof = &(*list)[len(*list)-1].Proof
	p.maxHashes = maxProofHashes
	return nil
}

// takeBlock takes as many bytes as size says, which must end a line.
func (p *headParser) takeBlock(size string) ([]byte, error) {
	n, err := strconv.Atoi(size)
	if err != nil || n < 1 || n > len(p.rest) || p.rest[n-1] != '\n' {
		return nil, strconv.ErrRange
	}
	block := p.rest[:n]
	p.rest = p.rest[n:]
	return block, nil
}
