package outcome

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// maxEventSize is the size of the largest event that is read. Nothing else of a stream is held, however long it is.
const maxEventSize = 16 << 20

// A Stream reads a text/event-stream as it passes.
type Stream struct {
	reading *Reading
	// ThroughFinal is the SHA-256 of the stream up to the end of its latest event, if that is a final one.
	// An event ends with the CR or LF that first follows its last line's end.
	ThroughFinal string

	digest hash.Hash
	// event holds the lines of the event that has not ended yet, each with an LF.
	event    []byte
	tooLarge bool
	// midLine says that the present line is not empty, and afterCR that an LF now would only complete a CRLF.
	midLine, afterCR bool
}

// Stream returns the reader for a response that is an event stream.
func (r *Reading) Stream() *Stream { return &Stream{reading: r, digest: sha256.New()} }

// Take reads the stream's next piece.
func (s *Stream) Take(piece []byte) {
	for len(piece) > 0 {
		size := bytes.IndexAny(piece, "\r\n")
		if size < 0 {
			size = len(piece)
		}
		if size > 0 {
			s.digest.Write(piece[:size])
			s.hold(piece[:size])
			s.midLine, s.afterCR = true, false
			piece = piece[size:]
			continue
		}
		s.digest.Write(piece[:1])
		s.takeLineEnd(piece[0])
		piece = piece[1:]
	}
}

func (s *Stream) takeLineEnd(c byte) {
	completesCRLF := s.afterCR && c == '\n'
	s.afterCR = c == '\r'
	switch {
	case completesCRLF:
	case s.midLine:
		s.hold([]byte("\n"))
		s.midLine = false
	default:
		s.endEvent()
	}
}

func (s *Stream) hold(part []byte) {
	s.tooLarge = s.tooLarge || len(s.event)+len(part) > maxEventSize
	if s.tooLarge {
		s.event = nil
		return
	}
	s.event = append(s.event, part...)
}

func (s *Stream) endEvent() {
	name, data := parseEvent(s.event)
	wasTooLarge := s.tooLarge
	s.event, s.tooLarge = nil, false
	isKeepAlive := len(data) == 0 && name != "error" && !wasTooLarge
	if isKeepAlive {
		return
	}
	isFinal := json.Valid(data) && s.reading.message(data, true)
	if name == "error" {
		s.reading.failInStream()
		isFinal = true
	}
	// An event that follows a final one shows that it was not. Otherwise two streams that differ after it would match.
	s.ThroughFinal = ""
	if isFinal {
		s.ThroughFinal = hex.EncodeToString(s.digest.Sum(nil))
	}
}

// parseEvent returns an event's name, and its data without white space in front.
func parseEvent(event []byte) (name string, data []byte) {
	for line := range bytes.Lines(bytes.TrimPrefix(event, []byte("\ufeff"))) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch string(field) {
		case "event":
			name = string(bytes.TrimSpace(value))
		case "data":
			data = append(data, value...)
		}
	}
	return name, jsonskim.SkipSpace(data)
}
