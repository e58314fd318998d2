package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
)

// LogFlags set up the running commentary of a command that keeps running.
type LogFlags struct {
	level  string
	format string
}

// Add gives cmd the flags.
func (f *LogFlags) Add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", "info", "least `LEVEL` to print on stderr: debug, info, warn or error")
	cmd.Flags().StringVar(&f.format, "log-format", "text", "`FORMAT` of stderr: text or json")
}

// Logger returns the logger that the flags ask for. It also becomes the process's default, which libraries write to.
func (f *LogFlags) Logger(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, Usagef(cmd, "--log-level is debug, info, warn or error, not %q", f.level)
	}
	opts := &slog.HandlerOptions{Level: level, ReplaceAttr: explainAttr}
	switch f.format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), opts)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), opts)))
	default:
		return nil, Usagef(cmd, "--log-format is text or json, not %q", f.format)
	}
	return slog.Default(), nil
}

// explainAttr gives an error that a library logs the hint that it would get if it ended the command.
func explainAttr(_ []string, attr slog.Attr) slog.Attr {
	if err, ok := attr.Value.Any().(error); ok {
		return slog.String(attr.Key, Explain(err))
	}
	return attr
}
