package pack

import (
	"archive/zip"
	"errors"
	"io"
	"sync/atomic"
)

// A postponedEntry is one whose end was not checked when the zip was opened. Reading it to its end makes the same check.
type postponedEntry struct {
	*zip.File
	passed atomic.Bool
}

// CheckUnread completes [OpenZipForOnePass]: it checks the entries that nobody has read to their end.
// Its error is the one that [OpenZip] gives.
func (p *Pack) CheckUnread() error {
	for _, entry := range p.postponed {
		if entry.passed.Load() {
			continue
		}
		if err := checkEnd(entry.File); err != nil {
			return unusable(p.path, ambiguous(err))
		}
		entry.passed.Store(true)
	}
	return nil
}

// watchForEnd takes an entry's content from package strictzip, which gives io.EOF only if the end is sound.
func (p *Pack) watchForEnd(entry *zip.File, content io.Reader) io.Reader {
	for _, postponed := range p.postponed {
		if postponed.File == entry {
			return &endWatcher{content: content, entry: postponed}
		}
	}
	return content
}

type endWatcher struct {
	content io.Reader
	entry   *postponedEntry
	// failed keeps a caller that reads on after an error from making the entry pass.
	failed bool
}

func (w *endWatcher) Read(b []byte) (int, error) {
	n, err := w.content.Read(b)
	if errors.Is(err, io.EOF) {
		w.entry.passed.Store(!w.failed)
	} else if err != nil {
		w.failed = true
	}
	return n, err
}
