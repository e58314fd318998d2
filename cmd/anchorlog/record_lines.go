package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// fromLines records each line of stdin that is not blank, and stops at the first that cannot be recorded.
func (r *recording) fromLines(stdin io.Reader) error {
	lines := scanLines(r.recorder.ReleaseOnRead(stdin), oatr.MaxRecordSize+len("\r\n"))
	number := 1 // of the line at hand
	recorded := 0
	stop := func(err error) error {
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
		}
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on",
			number, err, display.Count(recorded, "record"))
	}
	marks := oatr.Marks{Payload: slices.Compact(slices.Sorted(slices.Values(r.pointers))), Salt: r.salt}
	// A pointer is reported at its first miss, since the input may never end, and with its total at the end.
	misses := map[string]int{}
	defer func() { r.warnRepeatedMisses(misses, recorded) }()

	for ; lines.Scan(); number++ {
		line := lines.Bytes()
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if len(line) > oatr.MaxRecordSize {
			return stop(bufio.ErrTooLong)
		}
		source := fmt.Sprint("stdin line ", number)
		unmatched, err := r.append(source, recorder.QuoteDeepValues(line), marks)
		if err != nil {
			// A read that fails leaves half a line, and is then the real cause.
			return stop(cmp.Or(lines.Err(), err))
		}
		recorded++
		for _, pointer := range unmatched {
			misses[pointer]++
			if misses[pointer] == 1 {
				r.warnUnmatched(source, pointer, `A pointer starts inside "action.payload", or inside an event's "detail"`)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return stop(err)
	}
	if recorded == 0 {
		// Even with nothing to record, the command makes a new home or repairs one.
		return r.recorder.Acquire(r.cmd.Context())
	}
	return nil
}

// warnRepeatedMisses gives the total for each pointer that named nothing in more than one record.
func (r *recording) warnRepeatedMisses(misses map[string]int, recorded int) {
	for _, pointer := range slices.Sorted(maps.Keys(misses)) {
		if misses[pointer] > 1 {
			cli.Warnf(r.cmd, "--redact %s named nothing in %s of %s",
				display.ShellWord(pointer), display.Number(misses[pointer]), display.Count(recorded, "record"))
		}
	}
}
