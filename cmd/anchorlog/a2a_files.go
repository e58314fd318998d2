package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has the commands that move files into and out of a store.

func newA2APutCommand() *cobra.Command {
	var flags cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "put STORE PATH…",
		Short: "Hand over payloads, pacts or attestations",
		Long: `Hand over payloads, pacts or attestations that did not come with a home. A PATH is one
file, whose hash is printed, or a folder such as HOME/payloads or one that "replay -o" wrote.
Payloads that were pruned are put back, until the next prune that does not spare them.`,
		Args: cli.Positional(cobra.MinimumNArgs(2)),
	}
	flags.Add(cmd)
	party := cmd.Flags().String("party", "",
		"the `DID` that they come from; without it, only auditors can read them. A server goes by the token")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *party != "" {
			if err := a2a.CheckDID(*party); err != nil {
				return cli.Usagef(cmd, "--party: %v", err)
			}
		}
		return withStore(args[0], &flags, store.Open, func(s callStore, _ client.Options) error {
			return putPaths(cmd, s, *party, args[1:])
		})
	}
	return cmd
}

// putPaths hands over files and folders. A payload in a folder that cannot be taken stops nothing, but sets the exit code.
func putPaths(cmd *cobra.Command, s callStore, party string, paths []string) error {
	out := cmd.OutOrStdout()
	var exit error
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || !info.IsDir() {
			if err := putPayloadFile(cmd, s, party, path); err != nil {
				return err
			}
			continue
		}
		pushed, err := s.PutFolder(cmd.Context(), party, a2a.Payloads(path))
		if err != nil {
			return err
		}
		replayed, err := putReplayed(cmd, s, party, path)
		if err != nil {
			return err
		}
		if replayed > 0 && pushed.Added == 0 && pushed.OK {
			continue
		}
		fmt.Fprintf(out, "%s: took %s, of those named by their hash as in HOME/payloads\n",
			display.Text(path), display.Count(pushed.Added, "new payload"))
		printCallFindings(out, pushed.Verdict, false)
		exit = cmp.Or(exit, cli.ExitFor(pushed.Reason))
	}
	return exit
}

// putReplayed hands over the files in a folder that are named as "replay -o" names them, and counts them.
func putReplayed(cmd *cobra.Command, s callStore, party, dir string) (count int, err error) {
	replayedName := regexp.MustCompile(`^(input|output|pact|attestation)-[0-9a-f]{64}$`)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && replayedName.MatchString(entry.Name()) {
			err = putPayloadFile(cmd, s, party, filepath.Join(dir, entry.Name()))
			count++
		}
	}
	return count, err
}

// putPayloadFile hands over one file, and prints its hash.
func putPayloadFile(cmd *cobra.Command, s callStore, party, path string) error {
	payload, err := durable.ReadFile(path, a2a.MaxPayloadSize)
	if err != nil {
		return err
	}
	hash, err := s.PutPayload(cmd.Context(), party, payload)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%s  %s\n", hash, display.Text(path))
	return nil
}

func newA2AExportCommand() *cobra.Command {
	var flags cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "export STORE DID -o DIR",
		Short: "Save a party's chains, to audit them or to build another store",
		Long: `Save a party's chains as packs, DIR/ID.zip, and its DID documents. Nothing in them rests on
the store's word but the documents: audit the packs, or import them into a store of your own.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
	}
	flags.Add(cmd)
	dir := cmd.Flags().StringP("output", "o", "", "the `DIR` to write in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *dir == "" {
			return cli.Usagef(cmd, "-o DIR is required")
		}
		return withStore(args[0], &flags, store.Open, func(s callStore, _ client.Options) error {
			paths, err := s.Export(cmd.Context(), args[1], *dir)
			for _, path := range paths {
				fmt.Fprintln(cmd.OutOrStdout(), display.Text(path))
			}
			return err
		})
	}
	return cmd
}
