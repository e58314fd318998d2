package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/calldraft"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

func newA2AKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a party's signing key, and print its did:key",
		Long: `Make a party's Ed25519 signing key in FILE, and print its did:key. If FILE holds a key
already, it is kept and its did:key is printed.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return runA2AKeygen(cmd, args[0]) },
	}
}

func runA2AKeygen(cmd *cobra.Command, path string) error {
	key, err := a2a.CreateKey(path)
	if errors.Is(err, fs.ErrExist) {
		key, err = a2a.ReadKey(path)
		if err != nil {
			return fmt.Errorf("%s exists and is not a signing key, so it was left alone; name another file", path)
		}
		cli.Warnf(cmd, "%s holds a key already, which is kept", path)
	} else if err != nil {
		return err
	}
	cli.SurviveClosedPipes()
	did := a2a.KeyDID(key.Public().(ed25519.PublicKey))
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), did); err != nil {
		return fmt.Errorf("the key is in %s, but its did:key could not be printed: %w; "+
			"run the same command again to print it", path, err)
	}
	return nil
}

func newA2ARecordCommand() *cobra.Command {
	var opts a2a.RecorderOptions
	cmd := &cobra.Command{
		Use:   "record HOME --key FILE --role caller|callee",
		Short: "Number, sign and append call records from stdin",
		Long: `Number, sign and append one call record per JSON line of stdin, and print each
callId once its record is on disk.

In place of inputHash, outputHash, pactReference and attestationFingerprint, a line
may hold input, output, pact and attestation as JSON, or inputBase64 and so on for
other bytes. They are hashed and kept in HOME/payloads.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	keyPath := cmd.Flags().String("key", "", "the party's signing key `FILE`")
	side := cmd.Flags().String("role", "", "the party's `SIDE` of these calls: caller or callee")
	cmd.Flags().StringVar(&opts.KeyID, "key-id", "",
		"the key's `DID-URL` for a did:web, such as did:web:example.com#key-1")
	cmd.Flags().StringVar(&opts.NetworkID, "network", "",
		"the party's network `ID`, for lines that lack it (default \"default\")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role := a2a.Role(*side)
		if *keyPath == "" || (role != a2a.Caller && role != a2a.Callee) {
			return cli.Usagef(cmd, "--key FILE is required, and so is --role caller or --role callee")
		}
		key, err := a2a.ReadKey(*keyPath)
		if err != nil {
			return err
		}
		rec, err := a2a.NewRecorder(args[0], key, opts)
		if err != nil {
			return cli.UsageError(cmd, err)
		}
		cli.SurviveClosedPipes()
		return cli.FaultError(recordCalls(cmd, args[0], rec, role))
	}
	return cmd
}

// recordCalls records each line of stdin, and stops at the first that cannot be recorded.
func recordCalls(cmd *cobra.Command, home string, rec *a2a.Recorder, role a2a.Role) error {
	lines := scanLines(stdinText(cmd), oatr.MaxRecordSize)
	number := 1
	recorded := 0
	canPrint := true
	stop := func(err error) error {
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("longer than %d MiB, the limit", oatr.MaxRecordSize>>20)
		}
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on",
			number, err, display.Count(recorded, "call"))
	}
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		draft, err := calldraft.Parse(lines.Bytes())
		if err == nil {
			err = draft.Append(cmd.Context(), rec, role, recorder.LockWait)
		}
		if errors.Is(err, oatr.ErrUnsealed) {
			warnUnsealed(cmd, fmt.Sprint("stdin line ", number), home, err)
		} else if err != nil {
			// If reading failed, the line was cut short, and that is the real cause.
			return stop(cmp.Or(lines.Err(), err))
		}
		recorded++
		if canPrint {
			canPrint = printCallID(cmd, number, draft.Record.CallID)
		}
	}
	if err := lines.Err(); err != nil {
		return stop(err)
	}
	return nil
}

// printCallID confirms a line of stdin. If it cannot, it warns and reports false:
// a reader that has gone is no reason to leave calls unrecorded.
func printCallID(cmd *cobra.Command, line int, callID string) bool {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), display.Text(callID))
	if err != nil {
		cli.Warnf(cmd, "stdin line %d: recorded, but its callId could not be printed: %v. "+
			"Recording goes on, and prints no more", line, err)
	}
	return err == nil
}
