package evidence

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/anchorlog/anchorlog/internal/gzfile"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/source"
)

const (
	// streamName is the path of evidence that came as a stream.
	streamName = "stdin"
	// maxSpooled bounds the disk that a pack or a disclosure takes, since those cannot be read from start to end.
	maxSpooled = 4 << 30
)

// OpenStream is [Open] for evidence that can be read only once. Of a chain it reads only the first
// bytes, so the caller can still make its lookups first. A chain takes no disk, and little memory.
func OpenStream(stream io.Reader) (*Evidence, error) {
	buffered := bufio.NewReader(stream)
	start, err := buffered.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("reading %s: %w", streamName, err)
	}
	sample := Sample{Path: streamName, Start: start}
	switch {
	case len(start) == 0:
		// A command that failed at the pipe's other end must not pass for a chain that was erased.
		return nil, fmt.Errorf("%s is empty; check the command that feeds it. "+
			"If the evidence is really gone, audit an empty folder to put that on record", streamName)
	case sample.IsZip() || sample.IsDisclosure():
		return openSpooled(buffered, sample.IsZip())
	case sample.IsIntactReceipt():
		return nil, remedy.Errorf(remedy.ReceiptForEvidence, "%s is a receipt, which holds no records", streamName)
	}
	return &Evidence{Kind: KindChain, Path: streamName, ChainFile: streamName, Gzip: sample.IsGzip(), stream: buffered}, nil
}

// takeStream gives out the chain. Damage to gzip data shows as an error of reading, so the caller has to read to the end.
func (e *Evidence) takeStream() (*source.Content, error) {
	if e.streamTaken {
		return nil, fmt.Errorf("%s cannot be read twice; save it to a file first", streamName)
	}
	e.streamTaken = true
	text := e.stream
	if e.Gzip {
		text = bufio.NewReader(gzfile.NewReader(io.TeeReader(e.stream, e.gzipHash), streamName))
		start, _ := text.Peek(tarMarkOffset + len(tarMark)) // a failure comes again when the chain is read
		if err := refuseWrapped(streamName, start); err != nil {
			return nil, err
		}
	}
	return &source.Content{ReadCloser: io.NopCloser(text)}, nil
}

// openSpooled copies a pack or a disclosure to a temporary file. They carry their own lookups, so it does not matter when they are read.
func openSpooled(stream io.Reader, isZip bool) (*Evidence, error) {
	file, err := os.CreateTemp("", "anchorlog-stdin-")
	if err != nil {
		return nil, fmt.Errorf("%s needs a temporary file: %w", streamName, err)
	}
	// Where an open file can be removed, not even a crash leaves it behind.
	stillThere := os.Remove(file.Name()) != nil
	discard := func() {
		_ = file.Close()
		if stillThere {
			_ = os.Remove(file.Name())
		}
	}
	e, err := spool(file, stream, isZip)
	if err != nil {
		discard()
		return nil, err
	}
	e.discard = discard
	return e, nil
}

func spool(file *os.File, stream io.Reader, isZip bool) (*Evidence, error) {
	size, err := io.Copy(file, io.LimitReader(stream, maxSpooled+1))
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("copying %s to a temporary file: %w", streamName, err)
	case size > maxSpooled:
		return nil, fmt.Errorf("%s has more than %d GiB; save it to a file, and audit that", streamName, maxSpooled>>30)
	case isZip:
		return checkedNow(openZip(streamName, file, size))
	}
	return readDisclosure(streamName, file)
}
