package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// Exit codes. An error that names none gives ExitUsage.
const (
	ExitOK      = int(verdict.Holds)
	ExitWrong   = int(verdict.Wrong)
	ExitUsage   = int(verdict.Refused)
	ExitUnknown = int(verdict.NotEstablished)
)

type exitError struct {
	code int
	err  error // nil if the command has said all there is to say
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// Fail ends a command with err on stderr and the given exit code.
func Fail(code int, err error) error { return &exitError{code, err} }

// Exit ends a command that has printed its verdict.
func Exit(code int) error {
	if code == ExitOK {
		return nil
	}
	return &exitError{code: code}
}

// ExitFor ends a command that has printed a verdict with this reason.
func ExitFor[R ~string](reason R) error { return Exit(int(verdict.ClassOf(reason))) }

// FaultError gives a fault in a chain its reason, and the exit code of wrong evidence.
// It returns any other error as it is.
func FaultError(err error) error {
	fault, isFault := errors.AsType[*oatr.Fault](err)
	if !isFault {
		return err
	}
	return Fail(ExitWrong, fmt.Errorf("%s: %w%s", fault.Reason, err, SealKeyHint(fault)))
}

// Finish prints the error with which a command ended, if any, and returns the exit code.
func Finish(cmd *cobra.Command, err error) int {
	if err == nil {
		return ExitOK
	}
	code := ExitUsage
	exit, namesCode := errors.AsType[*exitError](err)
	if namesCode {
		code = exit.code
		if exit.err == nil {
			return code
		}
	}
	PrintError(cmd, err)
	// A script that asked for JSON gets one object even when there is no verdict.
	asJSON, _ := cmd.Flags().GetBool("json")
	if asJSON {
		_ = PrintJSON(cmd, EnvelopeOf(&oatr.Fault{Reason: verdict.Error, Detail: Explain(err)}))
	}
	return code
}
