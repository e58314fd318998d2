package mcpproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// In each direction, this much may have been read and not yet passed on. Lines that wait together share a commit.
const (
	maxWaitingBytes = 2 * maxMessageSize
	maxWaitingLines = 1024
)

// A piece is a line with its end, or a part of one that is too long.
type piece struct {
	bytes []byte
	// frames is what there is to record, and is empty for the later parts of a long line.
	frames []*frame
	// isUnfinished says that more of the line follows.
	isUnfinished bool
}

// pump reads lines until the input ends, and returns once all are delivered. It calls begin as soon as it has a piece.
// What that returns is called on another goroutine, in the order of the pieces, and may wait.
func pump(in io.Reader, joinLines bool, begin func(piece) (deliver func())) {
	room := semaphore.NewWeighted(maxWaitingBytes)
	deliveries := make(chan func(), maxWaitingLines)
	go func() {
		defer close(deliveries)
		lines := lineReader{in: bufio.NewReaderSize(in, 64<<10), joinLines: joinLines}
		for p := lines.next(); p != nil; p = lines.next() {
			size := int64(len(p.bytes))
			_ = room.Acquire(context.Background(), size) // only a context makes it fail
			deliver := begin(*p)
			deliveries <- func() {
				deliver()
				room.Release(size)
			}
		}
	}()
	for deliver := range deliveries {
		deliver()
	}
}

// A lineReader cuts a stream into pieces, and loses no byte.
type lineReader struct {
	in           *bufio.Reader
	isInLongLine bool
	hasEnded     bool

	// Some peers read JSON without regard to lines. For joinLines, unfinished is a value that began on an earlier line.
	joinLines  bool
	unfinished []byte
	depth      int
}

// next returns nil at the end of the input.
func (r *lineReader) next() *piece {
	if r.hasEnded {
		return nil
	}
	p := &piece{}
	for {
		part, err := r.in.ReadSlice('\n')
		p.bytes = append(p.bytes, part...)
		p.isUnfinished = errors.Is(err, bufio.ErrBufferFull)
		r.hasEnded = err != nil && !p.isUnfinished
		if !p.isUnfinished || r.isInLongLine || len(p.bytes) > maxMessageSize {
			break
		}
	}
	switch {
	case r.isInLongLine:
	case len(p.bytes) > maxMessageSize:
		p.frames = []*frame{oversizeFrame(p.bytes)}
	default:
		p.frames = r.framesOf(p.bytes)
	}
	r.isInLongLine = p.isUnfinished
	return p
}

// framesOf returns a line's frame, and then that of a message which began on an earlier line and ends on this one.
func (r *lineReader) framesOf(line []byte) []*frame {
	f := readFrame(line)
	// Python's text streams end a line there too, and so can find a message inside another.
	if f.flaw == "" && bytes.ContainsRune(bytes.Trim(line, jsonskim.Space), '\r') {
		f.flaw = "it has a carriage return inside, which some take for the end of a line"
	}
	frames := []*frame{f}
	if !r.joinLines || f.isUnread {
		return frames
	}
	addition := line
	if r.unfinished == nil {
		addition = f.rest
	}
	for _, bracket := range jsonskim.Brackets(addition) {
		r.depth += depthChange(bracket)
	}
	endsEarlierValue := r.unfinished != nil && r.depth <= 0
	r.unfinished = append(r.unfinished, addition...)
	if endsEarlierValue {
		joined := readFrame(r.unfinished)
		for i := range joined.messages {
			joined.messages[i].isJoined = true
		}
		if len(joined.messages) > 0 {
			frames = append(frames, joined)
		}
	}
	if r.depth <= 0 || len(r.unfinished) > maxMessageSize {
		r.unfinished = nil
		r.depth = 0
	}
	return frames
}
