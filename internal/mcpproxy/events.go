package mcpproxy

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
)

// An eventReader passes on server-sent events, each once it is whole and its records are on disk.
type eventReader struct {
	in           io.Reader
	exchange     *exchange
	isCompressed bool

	chunk   [16 << 10]byte
	ready   bytes.Buffer // what may pass
	commits []*commit    // of the events in ready
	err     error        // what follows ready

	event     []byte // the event so far, as it came
	isTooLong bool   // the event is passing unread
	isInLine  bool   // the last line has begun and not ended
	isAfterCR bool   // so a line feed would belong to the same line ending
}

func (r *eventReader) Read(p []byte) (int, error) {
	for r.ready.Len() == 0 && r.err == nil {
		n, err := r.in.Read(r.chunk[:])
		r.take(r.chunk[:n])
		if err != nil && r.err == nil {
			// Some clients act on an event that the stream's end cuts short.
			r.endEvent()
			r.err = err
		}
		for _, c := range r.commits {
			c.wait()
		}
		r.commits = nil
	}
	if r.ready.Len() == 0 {
		return 0, r.err
	}
	return r.ready.Read(p)
}

// take cuts a stream into events. An empty line ends one, and a line ends with CR, LF or both.
func (r *eventReader) take(chunk []byte) {
	for len(chunk) > 0 && r.err == nil {
		size := bytes.IndexAny(chunk, "\r\n")
		if size < 0 {
			size = len(chunk)
		}
		isText := size > 0
		completesCRLF := r.isAfterCR && chunk[0] == '\n'
		isEmptyLine := !isText && !completesCRLF && !r.isInLine
		r.isInLine = isText
		r.isAfterCR = chunk[0] == '\r'
		size = max(size, 1)
		r.add(chunk[:size])
		chunk = chunk[size:]

		// A comment that keeps the connection alive has to pass at once, and so has the last byte of an event that has passed.
		hasNoField := !r.isTooLong && len(r.event) > 0 && (r.event[0] == ':' || r.event[0] == '\n')
		if isEmptyLine || (!isText && hasNoField) {
			r.endEvent()
		}
	}
}

func (r *eventReader) add(part []byte) {
	if r.isTooLong {
		r.ready.Write(part)
		return
	}
	r.event = append(r.event, part...)
	if len(r.event) <= maxMessageSize {
		return
	}
	if r.isCompressed {
		r.fail(errInflatesTooFar)
		return
	}
	r.observe(oversizeFrame(r.event))
	r.isTooLong = true
	r.ready.Write(r.event)
	r.event = nil
}

func (r *eventReader) endEvent() {
	raw := r.event
	r.event = nil
	r.isTooLong = false
	name, id, data := parseEvent(raw)
	if id != "" {
		r.exchange.markResumable(id)
	}
	if name != "endpoint" || r.exchange.req.Method != http.MethodGet {
		r.observe(readFrame(data))
		r.ready.Write(raw)
		return
	}
	endpoint, err := r.exchange.announceEndpoint(string(data))
	switch {
	case err != nil:
		r.fail(err)
	case endpoint == string(data):
		r.ready.Write(raw)
	default:
		r.ready.WriteString("event: endpoint\ndata: " + endpoint + "\n\n")
	}
}

func (r *eventReader) observe(f *frame) {
	if len(f.text) > 0 || f.isUnread {
		r.commits = append(r.commits, r.exchange.proxy.observer.fromServer(r.exchange.channel, f))
	}
}

// fail breaks off the stream.
func (r *eventReader) fail(err error) {
	slog.Error("an event stream was cut off", "cause", err)
	r.exchange.whyUnanswered = err.Error()
	r.event = nil
	r.err = errors.Join(io.ErrUnexpectedEOF, err)
}

func parseEvent(raw []byte) (name, id string, data []byte) {
	isLineEnd := func(r rune) bool { return r == '\r' || r == '\n' }
	for line := range bytes.FieldsFuncSeq(bytes.TrimPrefix(raw, []byte("\ufeff")), isLineEnd) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			name = string(bytes.TrimSpace(value))
		case "id":
			id = string(value)
		case "data":
			data = append(data, value...)
			data = append(data, '\n')
		}
	}
	return name, id, bytes.TrimSuffix(data, []byte("\n"))
}
