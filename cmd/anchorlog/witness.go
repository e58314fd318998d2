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
	"time"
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
		if !isWitnessName(name) {
			return cli.Usagef(cmd, "--name must be at most 255 bytes with no space or plus sign, such as witness.example/w1")
		}
		if err := checkURL("--url", url); err != nil {
			return cli.UsageError(cmd, err)
		}
		private, public, err := generateWitnessKey(name, keyType)
		if err != nil {
			return cli.UsageError(cmd, err)
		}
		policyLine := fmt.Sprintf("witness %s %s %s\n", name, public, strings.TrimRight(url, "/"))
		if err := createWitnessFolder(dir, private, policyLine); err != nil {
			return err
		}
		fmt.Fprint(cmd.OutOrStdout(), policyLine)
		fmt.Fprintf(cmd.ErrOrStderr(), "Give that line to each log's operator, then run:\n"+
			"  anchorlog witness serve %s --policy FILE\n", display.ShellWord(dir))
		return nil
	}
	return cmd
}

// isWitnessName reports whether name can stand both in a key and in a policy line.
func isWitnessName(name string) bool {
	if name == "" || len(name) > 255 {
		return false
	}
	if name == "none" || name[0] == '#' { // a policy gives these a meaning of their own
		return false
	}
	unfit := func(r rune) bool {
		return !unicode.IsGraphic(r) || unicode.IsSpace(r) || r == '+' || r == unicode.ReplacementChar
	}
	return !strings.ContainsFunc(name, unfit)
}

// createWitnessFolder writes a new witness's state, a copy of its policy line, and last of all its key.
func createWitnessFolder(dir, privateKey, policyLine string) error {
	linePath := filepath.Join(dir, "policy-line")
	// New state under an old key would be a witness that forgot what it cosigned.
	_, err := os.Lstat(keyPath(dir))
	if err == nil {
		return fmt.Errorf("%s has a key already, and nothing was changed; its policy line is in %s. "+
			"For a new witness, name a new folder", dir, linePath)
	}
	err = witness.Init(dir)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s has a witness's state but no key; restore the key, or name a new folder", dir)
	}
	if err != nil {
		return err
	}
	if err := durable.WriteFile(linePath, []byte(policyLine), 0o644); err != nil {
		return err
	}
	return durable.Create(keyPath(dir), []byte(privateKey+"\n"), 0o600)
}

func generateWitnessKey(name, keyType string) (private, public string, err error) {
	switch strings.ToLower(keyType) {
	case "ed25519":
		private, public, err = note.GenerateKey(rand.Reader, name)
		if err != nil {
			return "", "", err
		}
		public, err = cosignature.VKeyToCosignatureV1(public)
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
		Long: `Cosign for the policy's logs. Only its log lines are needed. When the file
changes, the witness takes it up, unless it is a bad one.

With --replay, the witness fetches each log's leaves from the URL on its line,
and cosigns only checkpoints whose statements and epochs it has checked.
With --keep as well, it has those leaves on its own disk before it cosigns, and
serves them, so that "log restore" can bring back a log that has lost its disk.

With --log-list, it also cosigns for the logs of a list from the public witness
network, and needs no --policy. A listed log is added for good and is not replayed.
No later list changes or drops it.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	replay := cmd.Flags().Bool("replay", false, "check every leaf before cosigning")
	keep := cmd.Flags().Bool("keep", false, "with --replay, store the leaves before cosigning, and serve them")
	lists := cmd.Flags().StringArray("log-list", nil, "also cosign for the logs of this logs/v0 `LIST`, a file or a URL (repeatable)")
	listInterval := cmd.Flags().Duration("log-list-interval", time.Hour, "how often to read the lists again")
	server.Add(cmd, "127.0.0.1:8341")
	requests.Add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *keep && !*replay {
			return cli.Usagef(cmd, "--keep needs --replay")
		}
		if *listInterval < time.Second {
			return cli.Usagef(cmd, "--log-list-interval must be at least 1s")
		}
		cfg := witness.Config{Replay: *replay, Keep: *keep, Metrics: server.Metrics}
		cfg.LogLists = &witness.LogLists{Sources: *lists, Interval: *listInterval}
		cfg.Logger, err = server.Logger(cmd)
		if err != nil {
			return err
		}
		cfg.Policy = &policy.Policy{}
		if *policyPath != "" || len(*lists) == 0 || *replay {
			cfg.Policy, err = readLogLines(cmd, *policyPath)
			if err != nil {
				return err
			}
		}
		cfg.Signer, err = readKey(args[0], "witness init", cosignature.NewSignerForCosignatureV1)
		if err != nil {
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
		listener, err := server.Listen()
		if err != nil {
			return err
		}
		cfg.Logger.Info("cosigning", "name", cfg.Signer.Name(), "logs", len(cfg.Policy.Today().Logs), "replay", cfg.Replay, "keep", cfg.Keep)
		policyFile := serve.PolicyFile{Path: *policyPath, InForce: cfg.Policy, Read: parseLogLines, LogsOnly: true, Set: w.SetPolicy}
		return server.Serve(cmd, listener, serve.Service{Handler: w, Run: policyFile.FollowDuring(w.Run), Ready: w.Ready})
	}
	return cmd
}

// readLogLines reads a policy for its logs alone. A witness is set up before
// the policy that names it is complete, and evidence needs no quorum.
func readLogLines(cmd *cobra.Command, path string) (*policy.Policy, error) {
	if path == "" {
		return nil, cli.Usagef(cmd, "--policy FILE is required")
	}
	return parseLogLines(path)
}

// parseLogLines is readLogLines for a path that was given. A history is read whole, for its pins and its ends.
func parseLogLines(path string) (*policy.Policy, error) {
	text, err := cli.ReadText(path, policy.MaxHistorySize)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	lines := strings.Split(text, "\n")
	if slices.ContainsFunc(lines, isHistoryHeader) {
		return cli.ParsePolicyFile(path)
	}
	for i, line := range lines {
		if isAboutWitnesses(line) {
			lines[i] = "" // and not removed, so that errors give the right line numbers
		}
	}
	lines = append(lines, "quorum none")
	p, err := policy.Parse([]byte(strings.Join(lines, "\n")))
	if err != nil {
		return nil, fmt.Errorf("policy %s: %w", path, err)
	}
	p.Source = []byte(text) // by which a running witness tells whether the file has changed, and is whole
	if len(p.Logs) == 0 {
		return nil, fmt.Errorf(`policy %s has no log line; add the one that "anchorlog log init" printed`, path)
	}
	return p, nil
}

func isHistoryHeader(line string) bool {
	return strings.HasPrefix(strings.TrimSpace(line), "anchorlog/history/")
}

// isAboutWitnesses reports whether a line of a policy is a witness, a group or the quorum.
func isAboutWitnesses(line string) bool {
	// A line with a CR inside may hide a log line, and is left for the parser to refuse.
	if strings.Contains(strings.TrimSpace(line), "\r") {
		return false
	}
	words := strings.Fields(line)
	return len(words) > 0 && slices.Contains([]string{"witness", "group", "quorum"}, words[0])
}
