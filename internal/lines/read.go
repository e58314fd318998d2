// Package lines reads the lines that a program sends to be recorded.
//
// read.go reads ahead, so that the lines which arrive during one sync can share the next.
// text.go makes a record of any line, JSON or not, and key.go follows a private key over its lines.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"sync"
)

// Reading pauses while this many bytes, or this many lines, wait to be taken.
const (
	maxWaitingBytes = 4 << 20
	maxWaitingLines = 16 << 10
)

// A Line is a line of input, or a piece of one that is too long.
type Line struct {
	// Number counts from 1.
	Number int
	// Text has no line end.
	Text []byte
	// Continues says that the next Line has more of this one.
	Continues bool
	// Err, if not nil, is why the input ends here. Text is what came of the line before that.
	Err error
}

// IsBlank reports whether the line has nothing but white space.
func (l Line) IsBlank() bool { return len(bytes.TrimSpace(l.Text)) == 0 }

// Batches yields all the lines that have arrived since it last did, as soon as there is one.
// A line of more than limit bytes comes in pieces of that size.
func Batches(input io.Reader, limit int) iter.Seq[[]Line] {
	return func(yield func([]Line) bool) {
		var w waiting
		w.changed.L = &w.mu
		defer w.close()
		go func() {
			defer w.close()
			read(input, limit, w.put)
		}()
		for {
			batch := w.take()
			if batch == nil || !yield(batch) {
				return
			}
		}
	}
}

// read calls put with each line, until that returns false.
func read(input io.Reader, limit int, put func(Line) bool) {
	reader := bufio.NewReaderSize(input, 64<<10)
	line := Line{Number: 1}
	for {
		part, err := reader.ReadSlice('\n')
		line.Text = append(line.Text, part...)
		// The CR of a CRLF may be the last byte so far, so it does not count towards the limit.
		text := bytes.TrimSuffix(bytes.TrimSuffix(line.Text, []byte("\n")), []byte("\r"))
		for len(text) > limit {
			if !put(Line{Number: line.Number, Text: text[:limit:limit], Continues: true}) {
				return
			}
			text = text[limit:]
			line.Text = line.Text[limit:]
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		line.Text = text
		if errors.Is(err, io.EOF) && len(text) == 0 {
			return
		}
		if !errors.Is(err, io.EOF) {
			line.Err = err
		}
		if !put(line) || err != nil {
			return
		}
		line = Line{Number: line.Number + 1}
	}
}

// waiting holds the lines that are read and not yet taken. Either side may close it.
type waiting struct {
	mu      sync.Mutex
	changed sync.Cond
	lines   []Line
	size    int
	closed  bool
}

// put returns false if nobody will take the line.
func (w *waiting) put(line Line) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, line)
	w.size += len(line.Text)
	w.changed.Broadcast()
	for !w.closed && (w.size >= maxWaitingBytes || len(w.lines) >= maxWaitingLines) {
		w.changed.Wait()
	}
	return !w.closed
}

// take returns nil once there will be no more lines.
func (w *waiting) take() []Line {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed && w.lines == nil {
		w.changed.Wait()
	}
	lines := w.lines
	w.lines = nil
	w.size = 0
	w.changed.Broadcast()
	return lines
}

func (w *waiting) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.changed.Broadcast()
}
