package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

const (
	// recordLockWait bounds how long an agent waits on another recorder.
	recordLockWait = 30 * time.Second
	// A long input gives other recorders a turn this often.
	recordTurn = 500 * time.Millisecond
	// A record of more than longRecord bytes is redacted without the lock, since that can take longer than others wait.
	longRecord = 256 << 10
)

func newRecordCommand() *cobra.Command {
	var r recorder
	cmd := &cobra.Command{
		Use:   "record HOME",
		Short: "Append records from stdin to a home's chain",
		Long: `Append one record per JSON line of stdin to a home's chain, and seal it.

It adds v and prevHash, and ts if that is missing, and redacts the secrets that it
recognises. It makes the home if need be. Many may record in one home at once.`,
		Example: `  echo '{"event":"deploy","detail":{"version":"1.4"}}' | anchorlog record ~/agent
  anchorlog record ~/agent --from claude-code --print-settings`,
		Args: func(cmd *cobra.Command, args []string) error {
			return neverBlockAgent(cli.Positional(cobra.ExactArgs(1))(cmd, args))
		},
	}
	from := cmd.Flags().String("from", "", "read the hook input of this `AGENT`, which is claude-code")
	printSettings := cmd.Flags().Bool("print-settings", false, "print the settings that make that agent record here, and record nothing")
	cmd.Flags().StringArrayVar(&r.secret, "redact", nil, "also redact the value at this RFC 6901 `POINTER` into the payload; may be repeated")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return neverBlockAgent(cli.UsageError(cmd, err)) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r.cmd, r.home = cmd, args[0]
		switch {
		case *from != "" && *from != claudeCode:
			return neverBlockAgent(cli.Usagef(cmd, "--from knows only %s", claudeCode))
		case *printSettings && *from == "":
			return cli.Usagef(cmd, "--print-settings needs --from %s", claudeCode)
		case slices.ContainsFunc(r.secret, func(pointer string) bool { return pointer != "" && pointer[0] != '/' }):
			return neverBlockAgent(cli.Usagef(cmd, "--redact takes an RFC 6901 pointer into the payload, such as /env/PIN"))
		case *printSettings:
			return printClaudeSettings(cmd, r.home, r.secret)
		}
		if err := refusePlain(r.home); err != nil {
			return neverBlockAgent(err)
		}
		read := r.lines
		if *from != "" {
			read = r.hookInput
		}
		cli.SurviveClosedPipes()
		defer r.release()
		return neverBlockAgent(cli.FaultError(read(stdinText(cmd))))
	}
	return cmd
}

// refusePlain keeps a chain from starting in a folder whose install anchors another
// file. Nothing would anchor the chain, and an audit would take it for that file.
func refusePlain(home string) error {
	chain := filepath.Join(home, oatr.ChainFile)
	if _, err := os.Stat(chain); err == nil {
		return nil
	}
	if in, err := install.Open(home, ""); err == nil && in.ChainPath() != chain {
		return fmt.Errorf("%s anchors the plain log %s, so records here would never be anchored; append to that file, or record in another folder", home, in.ChainPath())
	}
	return nil
}

// neverBlockAgent changes the exit code of a hook's failure. Claude Code takes 2 as
// "block this action", and shows any other failure to the user and goes on. The
// arguments are searched because a failure may come before the flags are parsed.
func neverBlockAgent(err error) error {
	if err == nil || !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "--from") }) {
		return err
	}
	return cli.Fail(cli.ExitWrong, fmt.Errorf("NOT RECORDED: %w", err))
}

// A recorder holds a home's lock only while it has something to write.
type recorder struct {
	cmd    *cobra.Command
	home   string
	secret []string // the pointers of --redact
	w      *oatr.Writer
	since  time.Time
}

func (r *recorder) acquire() (err error) {
	if r.w != nil && time.Since(r.since) > recordTurn {
		r.release()
		time.Sleep(15 * time.Millisecond)
	}
	if r.w == nil {
		ctx, cancel := context.WithTimeout(r.cmd.Context(), recordLockWait)
		defer cancel()
		r.w, err = oatr.OpenWriter(ctx, r.home)
		r.since = time.Now()
	}
	return err
}

func (r *recorder) release() {
	if r.w != nil {
		_ = r.w.Close() // every record is on disk already, so a failure here must not invite a retry
		r.w = nil
	}
}

// append returns an error only if the record is not in the chain. Otherwise it
// returns the pointers into the payload that named nothing. source names the input in warnings.
func (r *recorder) append(source string, record []byte, marks oatr.Marks) (unmatched []string, err error) {
	if err := r.acquire(); err != nil {
		return nil, err
	}
	w := r.w
	if len(record) > longRecord {
		r.release()
	}
	draft, err := w.Prepare(record, marks)
	if err != nil {
		return nil, err
	}
	if err := r.acquire(); err != nil {
		return nil, err
	}
	err = r.w.AppendDraft(draft)
	if errors.Is(err, oatr.ErrUnsealed) {
		r.release() // the next writer tries to seal it
		warnUnsealed(r.cmd, source, r.home, err)
	} else if err != nil {
		return nil, err
	}
	if draft.Shortened {
		cli.Warnf(r.cmd, "%s: recorded, with its longest values cut to keep the record within %d MiB", source, oatr.MaxRecordSize>>20)
	}
	return draft.Unmatched, nil
}

func warnUnsealed(cmd *cobra.Command, source, home string, err error) {
	cli.Warnf(cmd, "%s: %v. Do not send it again; once the cause is gone, the next record in %s seals it", source, err, home)
}

func (r *recorder) warnUnmatched(source, pointer, hint string) {
	cli.Warnf(r.cmd, "%s: --redact %s names nothing, so it hid nothing in this record. %s", source, display.ShellWord(pointer), hint)
}

// readFunc is an io.Reader.
type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (r *recorder) lines(in io.Reader) error {
	s := scanLines(readFunc(func(p []byte) (int, error) {
		r.release() // more input may be long in coming
		return in.Read(p)
	}), oatr.MaxRecordSize+len("\r\n"))
	line, done := 1, 0
	stop := func(err error) error {
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("longer than %d MiB, the limit for a record", oatr.MaxRecordSize>>20)
		}
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on", line, err, display.Count(done, "record"))
	}
	pointers := slices.Compact(slices.Sorted(slices.Values(r.secret)))
	// A pointer is reported at its first miss, since the input may never end, and with its total at the end.
	misses := map[string]int{}
	defer func() {
		for _, pointer := range pointers {
			if misses[pointer] > 1 {
				cli.Warnf(r.cmd, "--redact %s named nothing in %s of %s", display.ShellWord(pointer), display.Number(misses[pointer]), display.Count(done, "record"))
			}
		}
	}()
	for ; s.Scan(); line++ {
		if len(bytes.TrimSpace(s.Bytes())) == 0 {
			continue
		}
		if len(s.Bytes()) > oatr.MaxRecordSize {
			return stop(bufio.ErrTooLong)
		}
		source := fmt.Sprint("stdin line ", line)
		unmatched, err := r.append(source, quoteDeepValues(s.Bytes()), oatr.Marks{Payload: pointers})
		if err != nil {
			return stop(cmp.Or(s.Err(), err))
		}
		done++
		for _, pointer := range unmatched {
			misses[pointer]++
			if misses[pointer] == 1 {
				r.warnUnmatched(source, pointer, `A pointer starts inside "action.payload", or inside an event's "detail"`)
			}
		}
	}
	if s.Err() != nil {
		return stop(s.Err())
	}
	if done == 0 {
		return r.acquire() // which makes a new home, or repairs one
	}
	return nil
}
