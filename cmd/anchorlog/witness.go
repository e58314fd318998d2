package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/witness"
)

func newWitnessInitCommand() *cobra.Command {
	var name, url, keyType string
	cmd := &cobra.Command{
		Use:     "init DIR --name NAME --url URL",
		Short:   "Make a witness's key and state, and print its policy line",
		Example: "  anchorlog witness init /var/lib/witness --name witness.example/w1 --url https://witness.example",
		Args:    cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&name, "name", "", "the `NAME` in its cosignatures, such as witness.example/w1")
	cmd.Flags().StringVar(&url, "url", "", "the `URL` at which logs and monitors reach it")
	cmd.Flags().StringVar(&keyType, "key-type", "ed25519", "the key's `TYPE`: ed25519 or ml-dsa-44")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir := args[0]
		unfit := func(r rune) bool {
			return !unicode.IsGraphic(r) || unicode.IsSpace(r) || r == '+' || r == unicode.ReplacementChar
		}
		if name == "" || name == "none" || name[0] == '#' || len(name) > 255 || strings.ContainsFunc(name, unfit) {
			return cli.Usagef(cmd, "--name must be at most 255 bytes with no space or plus sign, such as witness.example/w1")
		}
		if err := checkURL("--url", url); err != nil {
			return cli.UsageError(cmd, err)
		}
		private, public, err := generateWitnessKey(name, keyType)
		if err != nil {
			return cli.UsageError(cmd, err)
		}
		// New state under an old key would be a witness that forgot what it cosigned.
		if _, err := os.Lstat(keyPath(dir)); err == nil {
			return fmt.Errorf("%s has a key already, and nothing was changed; its policy line is in %s. For a new witness, name a new folder", dir, witnessLinePath(dir))
		}
		if err := witness.Init(dir); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s has a witness's state but no key; restore the key, or name a new folder", dir)
		} else if err != nil {
			return err
		}
		line := fmt.Sprintf("witness %s %s %s\n", name, public, strings.TrimRight(url, "/"))
		if err := durable.WriteFile(witnessLinePath(dir), []byte(line), 0o644); err != nil {
			return err
		}
		if err := durable.Create(keyPath(dir), []byte(private+"\n"), 0o600); err != nil {
			return err
		}
		fmt.Fprint(cmd.OutOrStdout(), line)
		fmt.Fprintf(cmd.ErrOrStderr(), "Give that line to each log's operator, then run:\n  anchorlog witness serve %s --policy FILE\n", display.ShellWord(dir))
		return nil
	}
	return cmd
}

func witnessLinePath(dir string) string { return filepath.Join(dir, "policy-line") }

func generateWitnessKey(name, keyType string) (private, public string, err error) {
	switch strings.ToLower(keyType) {
	case "ed25519":
		if private, public, err = note.GenerateKey(rand.Reader, name); err == nil {
			public, err = cosignature.VKeyToCosignatureV1(public)
		}
		return private, public, err
	case "ml-dsa-44":
		return cosignature.GenerateMLDSAKey(name)
	}
	return "", "", fmt.Errorf("--key-type is ed25519 or ml-dsa-44, not %q", keyType)
}

func newWitnessServeCommand() *cobra.Command {
	var server serve.ServerFlags
	var requests cli.ClientFlags
	cmd := &cobra.Command{
		Use:   "serve DIR --policy FILE",
		Short: "Cosign for the policy's logs",
		Long: `Cosign for the policy's logs. Only its log lines are needed.

With --replay, the witness fetches each log's leaves from the URL on its line,
and cosigns only checkpoints whose statements and epochs it has checked.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	replay := cmd.Flags().Bool("replay", false, "check every leaf before cosigning")
	server.Add(cmd, "127.0.0.1:8341")
	requests.Add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		cfg := witness.Config{Replay: *replay, Metrics: server.Metrics}
		if cfg.Logger, err = server.Logger(cmd); err != nil {
			return err
		}
		if cfg.Policy, err = readLogLines(cmd, *policyPath); err != nil {
			return err
		}
		if cfg.Signer, err = readKey(args[0], "witness init", cosignature.NewSignerForCosignatureV1); err != nil {
			return err
		}
		options, err := requests.Options()
		if err != nil {
			return err
		}
		cfg.HTTP = options.HTTP
		w, err := witness.Open(args[0], cfg)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, w.Close()) }()
		l, err := server.Listen()
		if err != nil {
			return err
		}
		cfg.Logger.Info("cosigning", "name", cfg.Signer.Name(), "logs", len(cfg.Policy.Logs), "replay", cfg.Replay)
		return server.Serve(cmd, l, serve.Service{Handler: w, Run: w.Run, Ready: w.Ready})
	}
	return cmd
}

// readLogLines reads a policy for its logs alone. A witness is set up before
// the policy that names it is complete, and evidence needs no quorum.
func readLogLines(cmd *cobra.Command, path string) (*policy.Policy, error) {
	if path == "" {
		return nil, cli.Usagef(cmd, "--policy FILE is required")
	}
	text, err := readText(path, policy.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		// A line with a CR inside may hide a log line, and is left for the parser to refuse.
		if words := strings.Fields(line); len(words) > 0 && slices.Contains([]string{"witness", "group", "quorum"}, words[0]) && !strings.Contains(strings.TrimSpace(line), "\r") {
			lines[i] = ""
		}
	}
	p, err := policy.Parse([]byte(strings.Join(append(lines, "quorum none"), "\n")))
	if err != nil {
		return nil, fmt.Errorf("policy %s: %w", path, err)
	}
	if len(p.Logs) == 0 {
		return nil, fmt.Errorf(`policy %s has no log line; add the one that "anchorlog log init" printed`, path)
	}
	return p, nil
}
