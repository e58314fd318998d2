package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	// maxCopyInMemory is the size up to which an auditor's copy of the live file needs no temporary file.
	maxCopyInMemory = 8 << 20
	// copyWait is how long an auditor waits for the truncation that follows a copy, to keep from reading its lines twice.
	copyWait = time.Second
)

// Stream gives the files' records as one text, and gaps for the files that are gone or changed.
func (r Rotating) Stream() (*Content, error) { return r.StreamAfter(Shortcut{}) }

// StreamAfter does not open a file with only unneeded records, if it has the stamp that the ledger remembers.
func (r Rotating) StreamAfter(shortcut Shortcut) (*Content, error) {
	var s *survey
	start := time.Now()
	err := whenStill(func() error {
		ledger, err := readLedger(r.ledgerPath)
		if err != nil {
			return err
		}
		opts := surveyOptions{trusted: shortcut.Records, forAudit: true}
		s, err = r.survey(context.Background(), ledger, opts)
		if err == nil && s.copying && time.Since(start) < copyWait {
			s.close()
			return ErrRotating
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.content(max(shortcut.Records, s.goneAtStart())), nil
}

// copyLiveFile guards against a truncation. If there is no room for a copy, the file itself has to serve.
func (s *survey) copyLiveFile() {
	live := s.liveFile
	text := io.NewSectionReader(live.file, 0, live.stamp.Size)
	if live.stamp.Size <= maxCopyInMemory {
		copied, err := io.ReadAll(text)
		if err == nil {
			live.copied = bytes.NewReader(copied)
		}
		return
	}
	spool, err := os.CreateTemp("", "anchorlog")
	if err != nil {
		return
	}
	s.spool = spool
	_ = os.Remove(spool.Name()) // where the system allows that, not even a crash leaves the copy behind
	if _, err := io.Copy(spool, text); err != nil {
		_ = spool.Truncate(0)
		return
	}
	live.copied = spool
}

// goneAtStart returns the last record of the oldest files, as far as those are gone. Their late lines come after the first
// ones of a newer file, which then have to be left out too: only a gap at the chain's start can expire.
func (s *survey) goneAtStart() uint64 {
	var last uint64
	oldestThere := uint64(everyRecord)
	for _, r := range s.ledger.Runs {
		if s.found[r.File] != nil {
			oldestThere = min(oldestThere, r.File)
		} else if r.File < oldestThere && (r.File != 0 || oldestThere == everyRecord) {
			last = r.Last
		}
	}
	return last
}

func (s *survey) content(unneeded uint64) *Content {
	text := &joinedText{survey: s}
	content := &Content{ReadCloser: text, Unread: s.unread()}
	listed := map[*logFile]bool{}
	add := func(f *logFile, from, to mark) {
		part := textPart{file: f, offset: from.next(), ending: "\n", midLine: from.isOpen()}
		if part.midLine {
			part.offset = from.Offset
		}
		part.size = to.Offset - part.offset
		if to.Lines == 0 {
			part.size = toTheEnd
			content.Size += max(f.stamp.Size-part.offset, 0)
		} else {
			content.Size += part.size + 1
		}
		if f.live && to.Lines == 0 {
			part.ending = ""
		}
		text.parts = append(text.parts, part)
		if !listed[f] {
			listed[f] = true
			content.Files = append(content.Files, f.path)
		}
	}
	for _, p := range s.pieces(unneeded) {
		if p.file != nil {
			add(p.file, p.from, p.end())
			if p.runs[0].startsInLine(p.from) {
				content.Notes = append(content.Notes, fmt.Sprintf("Record %d is the rest of line %d of %s, "+
					"which was finished after its start had become a record.", p.runs[0].First, p.from.Lines, p.file.path))
			}
			continue
		}
		for _, r := range p.runs {
			content.Gaps = append(content.Gaps, r.gap())
		}
	}
	for _, f := range s.tail() {
		if f.live || f.unreadable {
			add(f, f.start(), mark{})
		} else {
			add(f, f.start(), f.end)
		}
	}
	for _, warning := range s.warnings {
		content.Notes = append(content.Notes, warning.Detail+".")
	}
	if len(s.ledger.Runs) == 0 && s.anchored > 0 {
		content.Notes = append(content.Notes, "The install's list of its files, "+s.ledgerPath+
			", is missing or empty. So the files were taken in the order of their names, and none that was deleted is accounted for.")
	}
	return content
}

// toTheEnd is the size of a part that has all the rest of its file.
const toTheEnd = 1 << 62

// A textPart is some of a file's text, and what follows it.
type textPart struct {
	file         *logFile
	offset, size int64
	ending       string
	// midLine says that it starts after a record that had no newline. If one has come since, it is that record's.
	midLine bool
}

func (p textPart) open() (io.Reader, error) {
	text, err := p.file.text(p.offset)
	if err != nil {
		return nil, err
	}
	text = io.LimitReader(text, p.size)
	if p.midLine {
		first, err := io.ReadAll(io.LimitReader(text, 1))
		if err != nil {
			return nil, err
		}
		text = io.MultiReader(bytes.NewReader(bytes.TrimPrefix(first, []byte("\n"))), text)
	}
	return io.MultiReader(text, strings.NewReader(p.ending)), nil
}

// A joinedText reads parts one after the other, so that only one file is being decompressed at a time.
type joinedText struct {
	survey  *survey
	parts   []textPart
	current io.Reader
}

func (t *joinedText) Read(p []byte) (int, error) {
	for {
		if t.current != nil {
			n, err := t.current.Read(p)
			if !errors.Is(err, io.EOF) {
				return n, err
			}
			t.current = nil
			if n > 0 {
				return n, nil
			}
		}
		if len(t.parts) == 0 {
			return 0, io.EOF
		}
		part := t.parts[0]
		t.parts = t.parts[1:]
		text, err := part.open()
		if err != nil {
			return 0, err
		}
		t.current = text
	}
}

func (t *joinedText) Close() error {
	t.survey.close()
	return nil
}
