package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/lines"
	"github.com/anchorlog/anchorlog/internal/recorder"
	"github.com/anchorlog/anchorlog/internal/textfile"
)

const (
	// textSource is the value of --from for lines of any kind.
	textSource = "text"
	// Ctrl-C reaches the program that feeds stdin too. Reading goes on for this long, so that its last words are kept.
	lastWordsWait = 5 * time.Second
)

// fromText records every line of stdin that is not blank. Once it has begun, it reads to the
// end whatever fails, since the program that writes the lines would otherwise die of SIGPIPE.
func (r *recording) fromText(tee bool) error {
	// A home that is wrong from the start is better found at once.
	if err := recorder.Ready(r.cmd.Context(), r.home); err != nil {
		return err
	}

	reading, stopReading := context.WithCancel(context.Background())
	defer stopReading()
	context.AfterFunc(r.cmd.Context(), func() { time.AfterFunc(lastWordsWait, stopReading) })
	stdin := r.cmd.InOrStdin()
	if tee {
		stdin = io.TeeReader(stdin, &passingOn{cmd: r.cmd})
	}

	t := textRecording{lineTally: newLineTally(r), translator: lines.Translator{Pointers: r.distinctPointers()}}
	defer t.warnRepeatedMisses()
	var readErr error
	for batch := range lines.Batches(interruptible(reading, textfile.NewReader(stdin)), lines.MaxTextSize) {
		last := batch[len(batch)-1]
		if last.Err != nil {
			readErr = fmt.Errorf("stdin line %d: %w; nothing more was read", last.Number, last.Err)
		}
		t.record(slices.DeleteFunc(batch, lines.Line.IsBlank))
	}
	t.record(nil) // the last lines may be lost ones, which the chain should still tell of
	if t.lost > 0 {
		return fmt.Errorf("%s NOT RECORDED, and %s recorded; the last cause: %w",
			display.Count(t.lost, "line"), display.Number(t.recorded), t.lastCause)
	}
	return readErr
}

// A textRecording records lines, and keeps count of those that it cannot.
type textRecording struct {
	*lineTally
	translator lines.Translator

	lost      int
	lastCause error
	// untold are the lost lines of which the chain has no event yet.
	untold lines.Loss
}

func (t *textRecording) record(batch []lines.Line) {
	var entries []recorder.Entry
	tellsOfLoss := t.untold.Lines > 0
	if tellsOfLoss {
		entries = append(entries, t.untold.Entry())
	}
	for _, line := range batch {
		entries = append(entries, t.translator.Entry(line))
	}
	// A signal ends the input, and what has been read by then is still recorded.
	results := t.recorder.AppendAll(context.WithoutCancel(t.cmd.Context()), entries)
	t.recorder.Release() // more input may be long in coming
	if tellsOfLoss {
		if results[0].Err == nil {
			t.untold = lines.Loss{}
		}
		results = results[1:]
	}

	for i, result := range results {
		if result.Err == nil {
			t.add(batch[i], result)
			continue
		}
		// A full disk would otherwise bury the program's own messages.
		if t.untold.Lines == 0 {
			cli.Warnf(t.cmd, "stdin line %d is NOT RECORDED: %v. Reading goes on, and lines are recorded again once they can be",
				batch[i].Number, result.Err)
		}
		t.untold.Add(batch[i])
		t.lost++
		t.lastCause = result.Err
	}
}

// passingOn writes to stdout until that fails, and never fails itself.
type passingOn struct {
	cmd    *cobra.Command
	failed bool
}

func (p *passingOn) Write(data []byte) (int, error) {
	if p.failed {
		return len(data), nil
	}
	if _, err := p.cmd.OutOrStdout().Write(data); err != nil {
		p.failed = true
		cli.Warnf(p.cmd, "lines are no longer passed on, but are still recorded: %v", err)
	}
	return len(data), nil
}
