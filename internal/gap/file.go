package gap

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

// File is the name of the file beside a chain that holds its gaps. It has a line for each:
//
//	anchorlog/gaps/v1
//	<first> <last> <base64 hash> ...
const File = "chain-gaps.txt"

const header = "anchorlog/gaps/v1"

// The limits are far above what years of rotation and erasure leave.
const (
	// MaxFileSize bounds the file, in bytes.
	MaxFileSize = 32 << 20
	// MaxGaps bounds their number.
	MaxGaps = 200_000
	// MaxRecord is the greatest number in a gap: 30,000 records a second, for a year.
	MaxRecord = 1 << 40
)

// Parse reads the file. Nothing signs its bytes, so it may have been saved with other line ends or in UTF-16.
func Parse(file []byte) (List, error) {
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	var list List
	number := 0
	hasHeader := false
	for line := range strings.Lines(string(text)) {
		number++
		line = strings.Trim(line, " \t\r\n")
		switch {
		case line == "":
		case hasHeader:
			list, err = list.appendLine(line)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
		case line == header:
			hasHeader = true
		default:
			return nil, fmt.Errorf("it starts with %.40q, and this release reads %q", line, header)
		}
	}
	if !hasHeader {
		return nil, fmt.Errorf("it is empty, and should start with %q", header)
	}
	return list, nil
}

func (l List) appendLine(line string) (List, error) {
	if len(l) == MaxGaps {
		return nil, fmt.Errorf("there are more than %d gaps, which is the limit", MaxGaps)
	}
	g, err := parseGap(line)
	if err != nil {
		return nil, err
	}
	if len(l) > 0 && g.First <= l[len(l)-1].Last {
		return nil, fmt.Errorf("the gap of records %s overlaps that of records %s, or is out of order", g.Span, l[len(l)-1].Span)
	}
	return append(l, g), nil
}

func parseGap(line string) (Gap, error) {
	firstText, rest, _ := strings.Cut(line, " ")
	lastText, hashes, _ := strings.Cut(rest, " ")
	var g Gap
	var firstErr, lastErr error
	g.First, firstErr = parseNumber(firstText)
	g.Last, lastErr = parseNumber(lastText)
	switch {
	case firstErr != nil:
		return Gap{}, firstErr
	case lastErr != nil:
		return Gap{}, lastErr
	case g.Last < g.First:
		return Gap{}, errors.New("the gap ends before it starts")
	}
	needed := len(subtrees(g.Span))
	if strings.Count(hashes, " ")+1 != needed {
		return Gap{}, fmt.Errorf("the number of hashes for records %s has to be %d", g.Span, needed)
	}
	for text := range strings.SplitSeq(hashes, " ") {
		hash, err := base64.StdEncoding.Strict().DecodeString(text)
		if err != nil || len(hash) != len(anchor.Hash{}) || len(text) != base64.StdEncoding.EncodedLen(len(hash)) {
			return Gap{}, fmt.Errorf("%.60q is not a hash in base64", text)
		}
		g.Hashes = append(g.Hashes, anchor.Hash(hash))
	}
	return g, nil
}

func parseNumber(text string) (uint64, error) {
	number, err := strconv.ParseUint(text, 10, 64)
	if errors.Is(err, strconv.ErrRange) || number > MaxRecord {
		return 0, fmt.Errorf("a gap reaches record %.30s, and the limit is %d", text, uint64(MaxRecord))
	}
	if err != nil || text[0] == '0' {
		return 0, fmt.Errorf("%.30q is not a record's number", text)
	}
	return number, nil
}

// Format writes the file. It refuses one that Parse would.
func (l List) Format() ([]byte, error) {
	var file bytes.Buffer
	file.WriteString(header + "\n")
	for _, g := range l {
		fmt.Fprintf(&file, "%d %d", g.First, g.Last)
		for _, hash := range g.Hashes {
			fmt.Fprintf(&file, " %s", hash)
		}
		file.WriteByte('\n')
	}
	if len(l) > MaxGaps || file.Len() > MaxFileSize {
		return nil, fmt.Errorf("there would be %d gaps in %d bytes, and the limits are %d and %d MiB",
			len(l), file.Len(), MaxGaps, MaxFileSize>>20)
	}
	return file.Bytes(), nil
}
