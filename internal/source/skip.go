package source

import (
	"bytes"
	"crypto/sha256"
	"io"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// StreamAfter makes a home a [Skipper].
func (h home) StreamAfter(shortcut Shortcut) (*Content, error) { return streamAfter(h, shortcut) }

// StreamAfter makes a plain log a [Skipper].
func (f plainFile) StreamAfter(shortcut Shortcut) (*Content, error) { return streamAfter(f, shortcut) }

// streamAfter is for a chain that is one file. It counts lines backwards from the known
// position, so its cost is that of the records which are wanted. If it cannot, it skips nothing.
func streamAfter(s Source, shortcut Shortcut) (*Content, error) {
	content, err := s.Stream()
	if err != nil {
		return nil, err
	}
	file, isFile := content.ReadCloser.(fileSection)
	skipped, known := shortcut.Tree.Size(), shortcut.Known
	usable := isFile && skipped > content.Gaps.Prefix() && !content.Gaps.Hides(skipped)
	if !usable || known.Records < skipped || known.Offset >= content.Size || !endsAt(file, known) {
		return content, nil
	}
	lines := known.Records - skipped
	if lines > 0 {
		_, shown := content.Gaps.Records().Split(recordset.Span{First: skipped + 1, Last: known.Records})
		lines = shown.Count()
	}
	start, found := linesBefore(file, known.Offset+1, lines)
	if !found {
		return content, nil
	}
	content.Size -= start
	content.ReadCloser = fileSection{io.NewSectionReader(file, start, content.Size), file.Closer}
	content.Gaps = append(gap.List{gap.Of(&shortcut.Tree)}, content.Gaps.After(skipped)...)
	return content, nil
}

// endsAt reports whether a record is still where it was. A prune or an erasure moves the records that stay.
func endsAt(file io.ReaderAt, known oatr.Position) bool {
	start, _ := linesBefore(file, known.Offset+1, 1)
	line := sha256.New()
	_, err := io.Copy(line, io.NewSectionReader(file, start, known.Offset-start))
	return err == nil && anchor.Hash(line.Sum(nil)) == known.Head
}

// linesBefore returns where that many lines start which end at the offset end, with their newlines.
func linesBefore(file io.ReaderAt, end int64, lines uint64) (start int64, found bool) {
	buffer := make([]byte, 64<<10)
	// The first newline that is met is the last line's own.
	newlines := lines + 1
	for end > 0 {
		block := buffer[:min(end, int64(len(buffer)))]
		end -= int64(len(block))
		if _, err := file.ReadAt(block, end); err != nil {
			return 0, false
		}
		for {
			last := bytes.LastIndexByte(block, '\n')
			if last < 0 {
				break
			}
			newlines--
			if newlines == 0 {
				return end + int64(last) + 1, true
			}
			block = block[:last]
		}
	}
	return 0, false
}
