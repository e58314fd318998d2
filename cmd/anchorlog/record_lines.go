package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/lines"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// fromLines records each line of stdin that is not blank, and stops at the first that cannot be recorded.
func (r *recording) fromLines(stdin io.Reader) error {
	// A signal ends the input, and what has been read by then is still recorded.
	ctx := context.WithoutCancel(r.cmd.Context())
	marks := oatr.Marks{Payload: r.distinctPointers(), Salt: r.salt}
	tally := newLineTally(r)
	defer tally.warnRepeatedMisses()
	stop := func(line lines.Line, err error) error {
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on",
			line.Number, err, display.Count(tally.recorded, "record"))
	}

	for batch := range lines.Batches(stdin, oatr.MaxRecordSize) {
		whole, broken := wholeLines(batch)
		entries := make([]recorder.Entry, len(whole))
		for i, line := range whole {
			entries[i] = recorder.Entry{Record: recorder.QuoteDeepValues(line.Text), Marks: marks}
		}
		results := r.recorder.AppendUntilRefusal(ctx, entries)
		r.recorder.Release() // more input may be long in coming
		for i, result := range results {
			if result.Refused && !startsAsJSON(whole[i].Text) {
				return fmt.Errorf("%w. To record any lines, JSON or not, add --from %s", stop(whole[i], result.Err), textSource)
			}
			if result.Err != nil {
				return stop(whole[i], result.Err)
			}
			tally.add(whole[i], result)
		}
		if broken != nil {
			return stop(*broken, cmp.Or(broken.Err, fmt.Errorf("longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)))
		}
	}
	if tally.recorded == 0 {
		// Even with nothing to record, the command makes a new home or repairs one.
		return recorder.Ready(r.cmd.Context(), r.home)
	}
	return nil
}

// wholeLines returns the lines that are not blank, as far as the first that is too long or that a failed read has cut.
func wholeLines(batch []lines.Line) (whole []lines.Line, broken *lines.Line) {
	for i, line := range batch {
		if line.Continues || line.Err != nil {
			return whole, &batch[i]
		}
		if !line.IsBlank() {
			whole = append(whole, line)
		}
	}
	return whole, nil
}

func startsAsJSON(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) }

func (r *recording) distinctPointers() []string {
	return slices.Compact(slices.Sorted(slices.Values(r.pointers)))
}

// A lineTally counts the lines that are recorded, and warns of what is amiss with them.
// A pointer is reported at its first miss, since the input may never end, and with its total at the end.
type lineTally struct {
	*recording
	recorded int
	misses   map[string]int
}

func newLineTally(r *recording) *lineTally { return &lineTally{recording: r, misses: map[string]int{}} }

func (t *lineTally) add(line lines.Line, result recorder.Result) {
	t.recorded++
	source := fmt.Sprint("stdin line ", line.Number)
	t.warnOf(source, result)
	for _, pointer := range result.Unmatched {
		t.misses[pointer]++
		if t.misses[pointer] == 1 {
			t.warnUnmatched(source, pointer, `A pointer starts inside "action.payload", or inside an event's "detail"`)
		}
	}
}

// warnRepeatedMisses gives the total for each pointer that named nothing in more than one record.
func (t *lineTally) warnRepeatedMisses() {
	for _, pointer := range slices.Sorted(maps.Keys(t.misses)) {
		if t.misses[pointer] > 1 {
			cli.Warnf(t.cmd, "--redact %s named nothing in %s of %s",
				display.ShellWord(pointer), display.Number(t.misses[pointer]), display.Count(t.recorded, "record"))
		}
	}
}
