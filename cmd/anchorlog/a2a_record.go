package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newA2AKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a party's signing key, and print its did:key",
		Long:  "Make a party's Ed25519 signing key in FILE, and print its did:key. If FILE holds a key\nalready, it is kept and its did:key is printed.",
		Args:  cli.Positional(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := a2a.CreateKey(args[0])
			if errors.Is(err, fs.ErrExist) {
				if key, err = a2a.ReadKey(args[0]); err != nil {
					return fmt.Errorf("%s exists and is not a signing key, so it was left alone; name another file", args[0])
				}
				cli.Warnf(cmd, "%s holds a key already, which is kept", args[0])
			} else if err != nil {
				return err
			}
			cli.SurviveClosedPipes()
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), a2a.KeyDID(key.Public().(ed25519.PublicKey))); err != nil {
				return fmt.Errorf("the key is in %s, but its did:key could not be printed: %w; run the same command again to print it", args[0], err)
			}
			return nil
		},
	}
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
	role := cmd.Flags().String("role", "", "the party's `SIDE` of these calls: caller or callee")
	cmd.Flags().StringVar(&opts.KeyID, "key-id", "", "the key's `DID-URL` for a did:web, such as did:web:example.com#key-1")
	cmd.Flags().StringVar(&opts.NetworkID, "network", "", "the party's network `ID`, for lines that lack it (default \"default\")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keyPath == "" || *role != string(a2a.Caller) && *role != string(a2a.Callee) {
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
		return cli.FaultError(recordCalls(cmd, args[0], rec, a2a.Role(*role)))
	}
	return cmd
}

func recordCalls(cmd *cobra.Command, home string, rec *a2a.Recorder, role a2a.Role) error {
	s := scanLines(stdinText(cmd), oatr.MaxRecordSize)
	line, done := 1, 0
	var printErr error
	stop := func(err error) error {
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("longer than %d MiB, the limit", oatr.MaxRecordSize>>20)
		}
		return fmt.Errorf("stdin line %d: %w; %s before it recorded, and none from there on", line, err, display.Count(done, "call"))
	}
	for ; s.Scan(); line++ {
		if len(bytes.TrimSpace(s.Bytes())) == 0 {
			continue
		}
		r, payloads, err := parseCallLine(s.Bytes())
		for _, payload := range payloads {
			if err == nil {
				_, err = rec.Keep(payload)
			}
		}
		if err == nil {
			ctx, cancel := context.WithTimeout(cmd.Context(), recordLockWait)
			err = rec.Append(ctx, role, r)
			cancel()
		}
		if errors.Is(err, oatr.ErrUnsealed) {
			warnUnsealed(cmd, fmt.Sprint("stdin line ", line), home, err)
		} else if err != nil {
			return stop(cmp.Or(s.Err(), err))
		}
		done++
		if printErr != nil {
			continue
		}
		_, printErr = fmt.Fprintln(cmd.OutOrStdout(), display.Text(r.CallID))
		if printErr != nil {
			cli.Warnf(cmd, "stdin line %d: recorded, but its callId could not be printed: %v. Recording goes on, and prints no more", line, printErr)
		}
	}
	if s.Err() != nil {
		return stop(s.Err())
	}
	return nil
}

// parseCallLine takes the payloads out of a line, and puts their hashes in its record.
func parseCallLine(line []byte) (r *a2a.Record, payloads [][]byte, err error) {
	names, given := []string{"input", "output", "pact", "attestation"}, map[string][]byte{}
	const expected = "expected one whole JSON object on each line, as jq -c writes it"
	if err := json.Unmarshal(line, new(json.RawMessage)); err != nil {
		return nil, nil, fmt.Errorf("%w; %s, with LF or CRLF line ends", err, expected)
	} else if bytes.TrimSpace(line)[0] != '{' {
		return nil, nil, errors.New(expected)
	}
	d, rest := json.NewDecoder(bytes.NewReader(line)), []byte{}
	_, _ = d.Token() // the line is valid, so nothing here fails
	for d.More() {
		start := d.InputOffset()
		token, _ := d.Token()
		var value json.RawMessage
		_ = d.Decode(&value)
		name, encoded := strings.CutSuffix(token.(string), "Base64")
		if !slices.Contains(names, name) {
			rest = append(append(rest, ','), bytes.TrimLeft(line[start:d.InputOffset()], ", \t\r\n")...)
			continue
		}
		payload := []byte(value)
		if _, twice := given[name]; twice {
			return nil, nil, fmt.Errorf("%s: given twice", name)
		} else if string(value) == "null" {
			continue
		} else if encoded && (value[0] != '"' || json.Unmarshal(value, &payload) != nil) {
			return nil, nil, fmt.Errorf("%sBase64: expected a string in padded standard base64", name)
		}
		given[name] = payload
	}
	if r, err = a2a.ParseUnsigned(fmt.Appendf(nil, "{%s}", bytes.TrimPrefix(rest, []byte(",")))); err != nil {
		return nil, nil, err
	}
	if r.Sequence() != 0 || r.Signature != "" || r.SigningKeyID != "" || !r.SignedAt.IsZero() {
		return nil, nil, errors.New("callerSequence, calleeSequence, signature, signingKeyId and signedAt are set here; leave them out")
	}
	for i, field := range []*string{&r.InputHash, &r.OutputHash, &r.PactReference, &r.AttestationFingerprint} {
		payload, ok := given[names[i]]
		if !ok {
			continue
		}
		hash, _ := a2a.HashPayload(payload)
		if *field != "" && *field != hash {
			return nil, nil, fmt.Errorf("%s: its hash is %s, but the line says %s; give only one of them", names[i], hash, *field)
		}
		*field, r.PayloadStorageRef, payloads = hash, cmp.Or(r.PayloadStorageRef, "payloads/"), append(payloads, payload)
	}
	return r, payloads, nil
}
