package main

import (
	"bufio"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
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
	var party partyFlags
	var web cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "record HOME --key FILE --role caller|callee",
		Short: "Number, sign and append call records from stdin",
		Long: `Number, sign and append one call record per JSON line of stdin, and print each
callId once its record is on disk.

In place of inputHash, outputHash, pactReference and attestationFingerprint, a line
may hold input, output, pact and attestation as JSON, or inputBase64 and so on for
other bytes. They are hashed and kept in HOME/payloads.

A key that is not that of the home's party is refused, and so is a HOME that does not
exist. A did:web's document is fetched, has to list the key, and is put in the chain.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	party.add(cmd)
	web.Add(cmd)
	side := cmd.Flags().String("role", "", "the party's `SIDE` of these calls: caller or callee")
	keepGoing := cmd.Flags().Bool("keep-going", false,
		"report a bad line, print an empty line for it, and go on; the exit code is then 2 at the end")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		role := a2a.Role(*side)
		if party.keyPath == "" || (role != a2a.Caller && role != a2a.Callee) {
			return cli.Usagef(cmd, "--key FILE is required, and so is --role caller or --role callee")
		}
		clientOptions, err := web.Options()
		if err != nil {
			return err
		}
		key, opts, err := party.check(cmd, args[0], clientOptions)
		if err != nil {
			return err
		}
		rec, err := a2a.NewRecorder(args[0], key, opts)
		if err != nil {
			return cli.UsageError(cmd, err)
		}
		cli.SurviveClosedPipes()
		r := &callRecording{cmd: cmd, home: args[0], recorder: rec, role: role, keepGoing: *keepGoing}
		return cli.FaultError(r.run())
	}
	return cmd
}

// A callRecording is one run of "a2a record".
type callRecording struct {
	cmd       *cobra.Command
	home      string
	recorder  *a2a.Recorder
	role      a2a.Role
	keepGoing bool

	// number is that of the present line of stdin.
	number            int
	recorded, skipped int
	cannotPrint       bool
}

// run records each line of stdin. A failure that is not the line's own always stops it, since the next line would fail too.
func (r *callRecording) run() error {
	input := bufio.NewReaderSize(stdinText(r.cmd), 64<<10)
	for r.number = 1; ; r.number++ {
		err := r.recordNext(input)
		switch {
		case err == nil:
		case err == io.EOF && r.skipped > 0: //nolint:errorlint // a wrapped one would be a line's fault
			return fmt.Errorf("%s skipped, and %s recorded", display.Count(r.skipped, "bad line"), display.Count(r.recorded, "call"))
		case err == io.EOF: //nolint:errorlint // likewise
			return nil
		case r.keepGoing && calldraft.IsBadLine(err):
			r.skipped++
			cli.Warnf(r.cmd, "stdin line %d: not recorded: %v", r.number, err)
			r.answer("")
		default:
			return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on",
				r.number, err, display.Count(r.recorded, "call"))
		}
	}
}

func (r *callRecording) recordNext(input *bufio.Reader) error {
	draft, err := calldraft.Read(input, r.keepGoing)
	if err != nil || draft == nil {
		return err
	}
	err = draft.Append(r.cmd.Context(), r.recorder, r.role, recorder.LockWait)
	if errors.Is(err, oatr.ErrUnsealed) {
		warnUnsealed(r.cmd, fmt.Sprint("stdin line ", r.number), r.home, err)
	} else if err != nil {
		return err
	}
	r.recorded++
	r.answer(draft.Record.CallID)
	return nil
}

// answer confirms a line of stdin, or with "" says that it was skipped. If it cannot, it only
// warns: a reader that has gone is no reason to leave calls unrecorded.
func (r *callRecording) answer(callID string) {
	if r.cannotPrint {
		return
	}
	_, err := fmt.Fprintln(r.cmd.OutOrStdout(), display.Text(callID))
	r.cannotPrint = err != nil
	if err != nil && callID != "" {
		cli.Warnf(r.cmd, "stdin line %d: recorded, but its callId could not be printed: %v. "+
			"Recording goes on, and prints no more", r.number, err)
	}
}
