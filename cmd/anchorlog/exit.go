package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// Exit codes. An error that names none gives exitUsage.
const (
	exitOK      = int(verdict.Holds)
	exitWrong   = int(verdict.Wrong)
	exitUsage   = int(verdict.Refused)
	exitUnknown = int(verdict.NotEstablished)
)

type exitError struct {
	code int
	err  error // nil if the command has said all there is to say
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// fail ends a command with err on stderr and the given exit code.
func fail(code int, err error) error { return &exitError{code, err} }

// exitCode ends a command that has printed its verdict.
func exitCode(code int) error {
	if code == exitOK {
		return nil
	}
	return &exitError{code: code}
}

// exitFor ends a command that has printed a verdict with this reason.
func exitFor[R ~string](reason R) error { return exitCode(int(verdict.ClassOf(reason))) }

// An envelope opens every JSON object that holds a verdict.
type envelope[F any] struct {
	OK       bool   `json:"ok"`
	Reason   string `json:"reason,omitempty"`
	Findings []F    `json:"findings"`
}

// newEnvelope takes the reason of a verdict, which is empty if it holds, and its findings.
func newEnvelope[R ~string, F any](reason R, findings []F) envelope[F] {
	return envelope[F]{OK: reason == "", Reason: string(reason), Findings: append([]F{}, findings...)}
}

// envelopeOf is the envelope of a check that ends at its first fault, which is nil if it holds.
func envelopeOf(fault *oatr.Fault) envelope[*oatr.Fault] {
	if fault == nil {
		return newEnvelope[string, *oatr.Fault]("", nil)
	}
	return newEnvelope(fault.Reason, []*oatr.Fault{fault})
}

// faultError gives a fault in a chain its reason, and the exit code of wrong evidence.
func faultError(err error) error {
	if f, ok := errors.AsType[*oatr.Fault](err); ok {
		return fail(exitWrong, fmt.Errorf("%s: %w", f.Reason, err))
	}
	return err
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nusage: %s\nRun \"%s --help\" for more", err, cmd.UseLine(), cmd.CommandPath())
}

func usagef(cmd *cobra.Command, format string, args ...any) error {
	return usageError(cmd, fmt.Errorf(format, args...))
}

// positional wraps a cobra argument check so that its error shows the usage.
func positional(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageError(cmd, err)
		}
		return nil
	}
}

// report prints a command's error and returns the exit code.
func report(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitOK
	}
	code := exitUsage
	if e, ok := errors.AsType[*exitError](err); ok {
		if code = e.code; e.err == nil {
			return code
		}
	}
	complain(cmd, slog.LevelError, "anchorlog", err.Error())
	// A script that asked for JSON gets one object even when there is no verdict.
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		_ = printJSON(cmd, envelopeOf(&oatr.Fault{Reason: verdict.Error, Detail: err.Error()}))
	}
	return code
}
