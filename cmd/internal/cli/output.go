package cli

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/display"
)

// An Envelope opens every JSON object that holds a verdict.
type Envelope[F any] struct {
	OK       bool   `json:"ok"`
	Reason   string `json:"reason,omitempty"`
	Findings []F    `json:"findings"`
}

// NewEnvelope takes the reason of a verdict, which is empty if it holds, and its findings.
func NewEnvelope[R ~string, F any](reason R, findings []F) Envelope[F] {
	return Envelope[F]{OK: reason == "", Reason: string(reason), Findings: append([]F{}, findings...)}
}

// EnvelopeOf is the envelope of a check that ends at its first fault, which is nil if it holds.
func EnvelopeOf(fault *oatr.Fault) Envelope[*oatr.Fault] {
	if fault == nil {
		return NewEnvelope[string, *oatr.Fault]("", nil)
	}
	return NewEnvelope(fault.Reason, []*oatr.Fault{fault})
}

// PrintJSON prints v on stdout, indented and safe for a terminal.
func PrintJSON(cmd *cobra.Command, v any) error {
	doc, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), display.JSON(doc))
	return err
}

// PrintError prints an error on stderr. Most commands return theirs instead, and leave this to [Finish].
func PrintError(cmd *cobra.Command, err error) {
	complain(cmd, slog.LevelError, "anchorlog", Explain(err))
}

// Warnf prints a warning on stderr. An error that it formats with %w gets its hint.
func Warnf(cmd *cobra.Command, format string, args ...any) {
	complain(cmd, slog.LevelWarn, "warning", Explain(fmt.Errorf(format, args...)))
}

// complain keeps to --log-format json, so that a collector can parse every line of stderr.
func complain(cmd *cobra.Command, level slog.Level, prefix, message string) {
	format, _ := cmd.Flags().GetString("log-format")
	if format == "json" {
		slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)).Log(cmd.Context(), level, message)
		return
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", prefix, display.Lines(message))
}

// SurviveClosedPipes makes a write to a closed stdout or stderr fail with an error.
// By default it ends the process, which then cannot say what it has done.
func SurviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// NewProgress returns a function that shows long work on stderr, if that is a
// terminal, and one that clears the line. Work that ends quickly shows nothing.
func NewProgress(label string) (update func(done, total int64), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(int64, int64) {}, func() {}
	}
	nextUpdate := time.Now().Add(300 * time.Millisecond)
	shownWidth := 0
	update = func(done, total int64) {
		now := time.Now()
		if now.After(nextUpdate) && total > 0 {
			nextUpdate = now.Add(100 * time.Millisecond)
			shownWidth, _ = fmt.Fprintf(os.Stderr, "\r%s %3d%%", label, min(100, 100*done/total))
		}
	}
	finish = func() {
		if shownWidth > 0 {
			fmt.Fprintf(os.Stderr, "\r%*s\r", shownWidth, "")
		}
	}
	return update, finish
}
