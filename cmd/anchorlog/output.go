package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// printable makes a stranger's text safe for one line of a terminal: control
// characters, escape sequences and direction overrides are spelled out.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// printableLines is printable for a message of several lines. Later lines are
// indented, so that text inside the message cannot pose as a verdict.
func printableLines(s string) string {
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(s, "\t", "  "), "\n"), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n  ")
}

func printJSON(cmd *cobra.Command, v any) error {
	doc, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), printableJSON(doc))
	return err
}

// printableJSON escapes the C1 controls and direction overrides that JSON allows in a string, and a terminal obeys.
func printableJSON(doc []byte) string {
	var b strings.Builder
	for _, r := range string(doc) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func warnf(cmd *cobra.Command, format string, args ...any) {
	complain(cmd, slog.LevelWarn, "warning", fmt.Sprintf(format, args...))
}

// complain keeps to --log-format json, so that a collector can parse every line of stderr.
func complain(cmd *cobra.Command, level slog.Level, prefix, message string) {
	if format, _ := cmd.Flags().GetString("log-format"); format == "json" {
		slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)).Log(cmd.Context(), level, message)
		return
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", prefix, printableLines(message))
}

// shellQuote writes a path so that a printed command can be pasted.
func shellQuote(s string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/._-:@+=,", r)
	}
	if s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }) {
		return s
	}
	return "'" + strings.ReplaceAll(printable(s), "'", `'\''`) + "'"
}

// grouped writes 1,200.
func grouped[N int | int64 | uint64](n N) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// count writes "1 record" or "1,200 records".
func count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// newProgress returns a function that shows long work on stderr, if that is a
// terminal, and one that clears the line. Work that ends quickly shows nothing.
func newProgress(label string) (update func(done, total int64), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(int64, int64) {}, func() {}
	}
	next, shown := time.Now().Add(300*time.Millisecond), 0
	update = func(done, total int64) {
		if now := time.Now(); now.After(next) && total > 0 {
			next = now.Add(100 * time.Millisecond)
			shown, _ = fmt.Fprintf(os.Stderr, "\r%s %3d%%", label, min(100, 100*done/total))
		}
	}
	return update, func() {
		if shown > 0 {
			fmt.Fprintf(os.Stderr, "\r%*s\r", shown, "")
		}
	}
}

// logFlags set up the running commentary of a command that keeps running.
type logFlags struct {
	level  string
	format string
}

func (f *logFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "info", "least `LEVEL` to print on stderr: debug, info, warn or error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "`FORMAT` of stderr: text or json")
}

// logger also becomes the process's default, which libraries write to.
func (f *logFlags) logger(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, usagef(cmd, "--log-level is debug, info, warn or error, not %q", f.level)
	}
	opts := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), opts)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), opts)))
	default:
		return nil, usagef(cmd, "--log-format is text or json, not %q", f.format)
	}
	return slog.Default(), nil
}
