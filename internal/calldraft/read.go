package calldraft

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A recordsFault is an error that says nothing about the next record. A recorder has one of its own.
type recordsFault interface {
	error
	IsRecordsFault()
}

type badLine struct{ error }

func (badLine) IsRecordsFault() {}

// IsBadLine reports whether an error of [Read] or [Draft.Append] is the fault of that one line.
func IsBadLine(err error) bool {
	_, is := errors.AsType[recordsFault](err)
	return is
}

// Read parses the next line. It returns nil for a blank one, and io.EOF if there is none.
// With skipLong it reads to the end of a line that is too long, so that the next can be read.
func Read(input *bufio.Reader, skipLong bool) (*Draft, error) {
	var line []byte
	size := 0
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) && (skipLong || size <= oatr.MaxRecordSize) {
		var part []byte
		part, err = input.ReadSlice('\n')
		size += len(part)
		if size <= oatr.MaxRecordSize {
			line = append(line, part...)
		}
	}
	isLastLine := errors.Is(err, io.EOF) && size > 0
	switch {
	case err != nil && !isLastLine && !errors.Is(err, bufio.ErrBufferFull):
		return nil, err
	case size > oatr.MaxRecordSize:
		return nil, badLine{fmt.Errorf("longer than %d MiB, the limit", oatr.MaxRecordSize>>20)}
	case len(bytes.TrimSpace(line)) == 0:
		return nil, nil
	}
	draft, err := Parse(bytes.TrimRight(line, "\r\n"))
	if err != nil {
		return nil, badLine{err}
	}
	return draft, nil
}
