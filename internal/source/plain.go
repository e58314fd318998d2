package source

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// PlainFile returns the source for a log of lines that any program writes.
// A line there may be anchored once it has its newline.
func PlainFile(path string) Source { return plainFile{path} }

type plainFile struct{ path string }

func (f plainFile) Path() string { return f.path }

func (plainFile) Sealed() bool { return false }

func (plainFile) Rotates() bool { return true }

func (f plainFile) Stamps() Stamps { return Stamps{Chain: StampOf(f.path)} }

// FileToWatch follows a link, since a change is announced for the file that it leads to.
func (f plainFile) FileToWatch() string {
	target, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return f.path
	}
	return target
}

func (f plainFile) Stream() (*Content, error) {
	return streamFile(f.path)
}

func (f plainFile) Snapshot(anchored uint64) (Snapshot, error) {
	// Once lines are anchored, a missing file has lost them, which the install raises as an alarm.
	mayBeMissing := anchored > 0
	file, err := snapshotFile(f.path, mayBeMissing)
	if err != nil {
		return nil, err
	}
	return &plainSnapshot{fileSnapshot: file, anchored: anchored}, nil
}

type plainSnapshot struct {
	fileSnapshot
	anchored uint64
}

func (*plainSnapshot) SealVerified() bool { return false }

func (s *plainSnapshot) CanResume(_ uint64, end Bookmark) bool { return s.canResume(end) }

// Read leaves out a last line that has no newline, since it may yet grow. It makes an exception for
// a line that is anchored already, and for a whole JSON object when a close cannot wait for the newline.
func (s *plainSnapshot) Read(_ context.Context, opts ReadOptions, visit func(*oatr.Record) error) (Ending, error) {
	var ending Ending
	_, err := s.read(oatr.ReadOptions{From: opts.From, Plain: true}, opts.OnGap, func(record *oatr.Record) error {
		if record.Unterminated && record.Records > s.anchored {
			takeAnyway := opts.Closing && !MayGrow(record.Line)
			if !takeAnyway {
				ending.Unfinished = true
				return oatr.SkipRest
			}
		}
		return visit(record)
	})
	return ending, err
}

// MayGrow reports whether a plain log's last line, which has no newline, may still be added to.
// Only a whole JSON object will not be. The line must not be empty.
func MayGrow(line []byte) bool {
	return line[0] != '{' || !json.Valid(line)
}
