package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callbundle"
	"github.com/anchorlog/anchorlog/internal/display"
)

// replayShown is how many bytes of a payload are printed.
const replayShown = 4096

func newA2AReplayCommand() *cobra.Command {
	var flags arbiterFlags
	cmd := &cobra.Command{
		Use:   "replay STORE CALLID",
		Short: "Fetch a call's payloads, and check them against the signed hashes",
		Long: `Fetch the payloads that a call's records name, and check them against the signed hashes.
Nothing is sent to any agent. The exit code is about the payloads; "show" judges the call.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
	}
	flags.Add(cmd)
	dir := cmd.Flags().StringP("output", "o", "", "also save each payload as `DIR`/NAME-HASH")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		finish := func(replayed *store.Replayed, err error) error {
			if err != nil {
				return err
			}
			if *dir != "" {
				if err := saveReplayed(*dir, replayed.Parts); err != nil {
					return err
				}
			}
			if *flags.asJSON {
				err = cli.PrintJSON(cmd, replayed)
			} else {
				printReplay(cmd.OutOrStdout(), replayed)
			}
			return cmp.Or(err, cli.ExitFor(replayed.Reason))
		}
		return flags.with(cmd, args[0],
			func(c *callbundle.Case) error { return finish(c.Replay(cmd.Context(), args[1])) },
			func(s callStore, _ client.Options) error {
				return finish(store.Replay(cmd.Context(), s, args[1], flags.rules))
			})
	}
	return cmd
}

// saveReplayed saves the parts that were verified, and under another name what is left of redacted ones.
// If there are none, it makes no folder.
func saveReplayed(dir string, parts []store.Part) error {
	for _, part := range parts {
		name, content := part.Name+"-"+part.Hash, part.Content
		if part.Remainder != nil {
			name, content = name+".redacted", part.Remainder
		}
		if content == nil {
			continue
		}
		if err := durable.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := durable.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// printReplay prints each payload with who signed for it, and then what is wrong with any.
func printReplay(w io.Writer, replayed *store.Replayed) {
	var reasons []a2a.Reason
	for _, f := range replayed.Pairing {
		reasons = append(reasons, f.Reason)
	}
	fmt.Fprintf(w, "Call %s: %s\n", display.Text(replayed.CallID), display.Text(joinReasons(slices.Compact(reasons))))
	for _, part := range replayed.Parts {
		// An empty pact or attestation only means that there was none.
		isEmpty := part.Content != nil && len(part.Content) == 0
		if isEmpty && part.Name != "input" && part.Name != "output" {
			continue
		}
		fmt.Fprintf(w, "\n%s %s: %s\n", part.Name, part.Hash, part.State)
		for _, namer := range part.NamedBy {
			fmt.Fprintf(w, "  signed by the %s, %s, in record %d, anchored by %s%s\n",
				namer.Role, abbreviateDID(namer.Party), namer.Line, anchorTime(namer.AnchoredBy),
				latenessNote(namer, replayed.Pairing))
		}
		printPayload(w, part.Content)
		if part.Redaction != nil {
			fmt.Fprintf(w, "  %s\n", describeRedaction(*part.Redaction))
		}
		if part.Remainder != nil {
			fmt.Fprintln(w, "  What is left is NOT verified, and is only the store's word:")
			printPayload(w, part.Remainder)
		}
	}
	if len(replayed.Findings) > 0 {
		fmt.Fprintln(w)
	}
	printCallFindings(w, replayed.Verdict, false)
}

// latenessNote returns ": late" or ": untimed" for a record that is not credited, and otherwise "".
func latenessNote(record store.Namer, findings []a2a.Finding) string {
	note := ""
	for _, f := range findings {
		isAboutRecord := f.Install == record.Install && f.Line == record.Line
		if isAboutRecord && (f.Reason == a2a.Late || f.Reason == a2a.Untimed) {
			note = ": " + string(f.Reason)
		}
	}
	return note
}

// printPayload quotes the start of a payload that is text. Of any other it gives only the size.
func printPayload(w io.Writer, content []byte) {
	var shown []byte
	if utf8.Valid(content) {
		shown = content[:min(len(content), replayShown)]
	}
	// The cut may have split a character.
	for line := range strings.Lines(strings.ToValidUTF8(string(shown), "")) {
		fmt.Fprintf(w, "  | %s\n", display.Text(strings.TrimSuffix(line, "\n")))
	}
	if len(shown) < len(content) {
		fmt.Fprintf(w, "  (%s in all; -o DIR saves them)\n", display.Count(len(content), "byte"))
	}
}
