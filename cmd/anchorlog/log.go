package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

// logError gives a log that refuses to sign the exit code of wrong evidence.
func logError(err error) error {
	if errors.Is(err, log.ErrLostHistory) {
		return cli.Fail(cli.ExitWrong, err)
	}
	return err
}

// A logKey is a log's signer, with the public key for its policy line.
type logKey struct {
	note.Signer
	vkey string
}

func readLogKey(dir string) (logKey, error) {
	return readKey(dir, "log init", func(skey string) (logKey, error) {
		signer, err := note.NewSigner(skey)
		if err != nil {
			return logKey{}, err
		}
		// NewSigner has checked the form: PRIVATE+KEY+name+id+base64 of a type byte and the seed.
		typedSeed, _ := base64.StdEncoding.DecodeString(strings.SplitN(skey, "+", 5)[4])
		vkey, err := note.NewEd25519VerifierKey(signer.Name(), ed25519.NewKeyFromSeed(typedSeed[1:]).Public().(ed25519.PublicKey))
		return logKey{signer, vkey}, err
	})
}

func newLogInitCommand() *cobra.Command {
	var settings log.Settings
	cmd := &cobra.Command{
		Use:   "init DIR --origin NAME --url URL",
		Short: "Create a log and its key, and print its policy line",
		Long: `Create an empty log and its key in DIR, and print the log's line for the policy.
Run again on the same log, it only prints the line. It never replaces a key.

With --s3 and a MySQL DSN, the log lives in an empty bucket and an empty
database, and every copy of DIR is a front end of it.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&settings.Origin, "origin", "", "the log's `NAME`, for ever; by custom its URL without the scheme")
	cmd.Flags().StringVar(&settings.URL, "url", "", "the `URL` at which installs and auditors reach the log")
	addClusterFlags(cmd, &settings)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir := args[0]
		skey, _, err := note.GenerateKey(rand.Reader, settings.Origin)
		if err != nil {
			return err
		}
		if _, err := note.NewSigner(skey); err != nil || len(settings.Origin) > 255 || display.Text(settings.Origin) != settings.Origin {
			return cli.Usagef(cmd, "--origin must be a name of 1 to 255 bytes with no space or plus sign, such as example.com/log")
		}
		if err := checkURL("--url", settings.URL); err != nil {
			return cli.UsageError(cmd, err)
		}
		if err := checkClusterFlags(cmd, &settings); err != nil {
			return err
		}
		settings.URL = strings.TrimRight(settings.URL, "/")
		if err := initLog(cmd, dir, settings, skey); err != nil {
			return err
		}
		key, err := readLogKey(dir)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "log %s %s\n", key.vkey, settings.URL)
		return nil
	}
	return cmd
}

func initLog(cmd *cobra.Command, dir string, settings log.Settings, skey string) error {
	existing, err := log.ReadSettings(dir)
	_, keyErr := os.Lstat(keyPath(dir))
	switch {
	case err == nil && existing.Origin != settings.Origin:
		return fmt.Errorf("%s already holds the log %s; use another folder", dir, existing.Origin)
	case err == nil && settings.S3 != "" && existing.S3 != settings.S3:
		return fmt.Errorf("%s already holds this log, on other storage; \"log move\" takes a log from a folder to a bucket", dir)
	case err == nil && errors.Is(keyErr, fs.ErrNotExist):
		return fmt.Errorf("%s has a log but no key; restore the key from its backup or, if the log was never served, start again in an empty folder", dir)
	case err == nil:
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// A new tree under an old key would be a second history.
	if keyErr == nil {
		return fmt.Errorf("%s has a key but no log; bring that key's log back with \"log restore\", or use another folder", dir)
	}
	if err := log.Init(cmd.Context(), dir, settings); err != nil {
		return err
	}
	return durable.Create(keyPath(dir), []byte(skey+"\n"), 0o600)
}

func newLogServeCommand() *cobra.Command {
	var (
		server   serve.ServerFlags
		outbound cli.ClientFlags
		cfg      log.Config
	)
	cmd := &cobra.Command{
		Use:   "serve DIR --policy FILE",
		Short: "Run a log",
		Long: `Run the log in DIR, and have its checkpoints cosigned by the policy's witnesses.
It exits with code 1, having signed nothing new, if its storage has lost leaves.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	server.Add(cmd, defaultLogAddr)
	outbound.Add(cmd)
	flags := cmd.Flags()
	tokensPath := flags.String("tokens", "", "take a new install only with a bearer token from this `FILE` (see \"log token\"); edits apply at once")
	proxies := flags.StringSlice("trusted-proxy", nil, "believe X-Forwarded-For from this address or `CIDR` range; may repeat")
	flags.IntVar(&cfg.StatementsPerMinute, "statements-per-minute", 300, "allow each install `N` statements a minute; 0 for no limit")
	flags.IntVar(&cfg.InstallsPerHour, "installs-per-hour", 2000, "allow each address or token `N` new installs an hour; 0 for no limit")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cfg.StatementsPerMinute < 0 || cfg.InstallsPerHour < 0 {
			return cli.Usagef(cmd, "a limit cannot be negative")
		}
		if cfg.TrustedProxies, err = parseProxies(*proxies); err != nil {
			return cli.UsageError(cmd, err)
		}
		if cfg.Logger, err = server.Logger(cmd); err != nil {
			return err
		}
		if cfg.Policy, err = cli.ReadPolicy(cmd, *policyPath); err != nil {
			return err
		}
		if cfg.Signer, err = readLogKey(args[0]); err != nil {
			return err
		}
		if *tokensPath != "" {
			find, err := watchTokens(*tokensPath)
			if err != nil {
				return err
			}
			cfg.Admit = func(token string) bool { _, ok := find(token); return ok }
		}
		opts, err := outbound.Options()
		if err != nil {
			return err
		}
		cfg.HTTP, cfg.Metrics = opts.HTTP, server.Metrics
		serve.PaceCollector()
		lg, err := log.Open(args[0], cfg)
		if err != nil {
			return logError(err)
		}
		defer lg.Close()
		l, err := server.Listen()
		if err != nil {
			return err
		}
		return logError(server.Serve(cmd, l, serve.Service{Handler: lg, Run: lg.Run, Ready: lg.Ready, Drains: true}))
	}
	return cmd
}

func parseProxies(values []string) (prefixes []netip.Prefix, err error) {
	for _, value := range values {
		value = strings.TrimSpace(value)
		if addr, err := netip.ParseAddr(value); err == nil {
			value = fmt.Sprintf("%s/%d", addr, addr.BitLen())
		}
		prefix, err := netip.ParsePrefix(value)
		if err != nil || prefix.Addr().Is4In6() { // the log sees such an address as IPv4
			return nil, fmt.Errorf("--trusted-proxy %q is not an IP address or a range such as 10.0.0.0/8", value)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func newLogTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token FILE LABEL",
		Short: "Make a token that admits new installs",
		Long: `Make a token, add its SHA-256 and LABEL to FILE, and print the token once.
Give it to an install as ANCHORLOG_TOKEN. To revoke it, delete its line.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return addToken(cmd.Context(), cmd.OutOrStdout(), args[0], args[1])
		},
	}
}
