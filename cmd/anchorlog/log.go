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
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/tokens"
	"github.com/anchorlog/anchorlog/log"
)

const maxOriginSize = 255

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
		public := ed25519.NewKeyFromSeed(typedSeed[1:]).Public().(ed25519.PublicKey)
		vkey, err := note.NewEd25519VerifierKey(signer.Name(), public)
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
		// The origin is also the key's name, and NewSigner is what checks a name.
		_, err = note.NewSigner(skey)
		printable := display.Text(settings.Origin) == settings.Origin
		if err != nil || !printable || len(settings.Origin) > maxOriginSize {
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

// initLog creates the log and its key, unless dir has both already.
func initLog(cmd *cobra.Command, dir string, settings log.Settings, skey string) error {
	existing, err := log.ReadSettings(dir)
	_, keyErr := os.Lstat(keyPath(dir))
	if err == nil {
		switch {
		case existing.Origin != settings.Origin:
			return fmt.Errorf("%s already holds the log %s; use another folder", dir, existing.Origin)
		case settings.S3 != "" && existing.S3 != settings.S3:
			return fmt.Errorf(`%s already holds this log, on other storage; "log move" takes a log from a folder to a bucket`, dir)
		case errors.Is(keyErr, fs.ErrNotExist):
			return fmt.Errorf("%s has a log but no key; restore the key from its backup or, "+
				"if the log was never served, start again in an empty folder", dir)
		}
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A new tree under an old key would be a second history.
	if keyErr == nil {
		return fmt.Errorf(`%s has a key but no log; bring that key's log back with "log restore", or use another folder`, dir)
	}
	if err := log.Init(cmd.Context(), dir, settings); err != nil {
		return err
	}
	return durable.Create(keyPath(dir), []byte(skey+"\n"), 0o600)
}

// logServeFlags are the flags of "log serve".
type logServeFlags struct {
	server              serve.ServerFlags
	outbound            cli.ClientFlags
	policyPath          *string
	tokensPath          string
	trustedProxies      []string
	statementsPerMinute int
	installsPerHour     int
	checkpointInterval  time.Duration
	witnessBudgets      []string
	tsa                 string
	tsaInterval         time.Duration
}

func newLogServeCommand() *cobra.Command {
	var f logServeFlags
	cmd := &cobra.Command{
		Use:   "serve DIR --policy FILE",
		Short: "Run a log",
		Long: `Run the log in DIR, and have its checkpoints cosigned by the policy's witnesses.
When the policy's file changes, the log takes it up, unless it is a bad one.
It exits with code 1, having signed nothing new, if its storage has lost leaves.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	f.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir := args[0]
		cfg, err := f.config(cmd, dir)
		if err != nil {
			return err
		}
		serve.PaceCollector()
		l, err := log.Open(dir, cfg)
		if err != nil {
			return logError(err)
		}
		defer l.Close()
		listener, err := f.server.Listen()
		if err != nil {
			return err
		}
		policyFile := serve.PolicyFile{Path: *f.policyPath, InForce: cfg.Policy, Read: cli.ParsePolicyFile, Set: l.SetPolicy}
		service := serve.Service{Handler: l, Run: policyFile.FollowDuring(l.Run), Ready: l.Ready, Remark: retirement(l), Drains: true}
		return logError(f.server.Serve(cmd, listener, service))
	}
	return cmd
}

func (f *logServeFlags) add(cmd *cobra.Command) {
	f.policyPath = cli.AddPolicyFlag(cmd)
	f.server.Add(cmd, defaultLogAddr)
	f.outbound.Add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.tokensPath, "tokens", "",
		"take a new install only with a bearer token from this `FILE` (see \"log token\"); edits apply at once")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxy", nil,
		"believe X-Forwarded-For from this address or `CIDR` range; may repeat")
	flags.IntVar(&f.statementsPerMinute, "statements-per-minute", 300,
		"allow each install `N` statements a minute; 0 for no limit")
	flags.IntVar(&f.installsPerHour, "installs-per-hour", 2000,
		"allow each address or token `N` new installs an hour; 0 for no limit")
	cli.AddDurationFlag(cmd, &f.checkpointInterval, "checkpoint-interval", 0,
		"leave at least this `DURATION`, up to 5s, between checkpoints (default: the least that storage and budgets allow)")
	flags.StringVar(&f.tsa, "tsa", "", "have checkpoints stamped by the RFC 3161 time-stamping authority at this `URL`")
	cli.AddDurationFlag(cmd, &f.tsaInterval, "tsa-interval", 5*time.Minute, "leave at least this `DURATION`, up to 1h, between time stamps")
	flags.StringArrayVar(&f.witnessBudgets, "witness-budget", nil,
		"send each witness at most `N` requests a day, retries included, or with NAME=N that one witness; may repeat; 0 for no limit")
}

// config checks the flags, and reads the files that they name and the key in dir.
func (f *logServeFlags) config(cmd *cobra.Command, dir string) (log.Config, error) {
	if f.statementsPerMinute < 0 || f.installsPerHour < 0 {
		return log.Config{}, cli.Usagef(cmd, "a limit cannot be negative")
	}
	wantsStamps := cmd.Flags().Changed("tsa") || cmd.Flags().Changed("tsa-interval")
	if wantsStamps && (f.tsa == "" || f.tsaInterval <= 0) {
		return log.Config{}, cli.Usagef(cmd, "time stamps need the authority's URL in --tsa, and a --tsa-interval above zero")
	}
	proxies, err := parseProxies(f.trustedProxies)
	if err != nil {
		return log.Config{}, cli.UsageError(cmd, err)
	}
	budget, budgets, err := parseBudgets(f.witnessBudgets)
	if err != nil {
		return log.Config{}, cli.UsageError(cmd, err)
	}
	logger, err := f.server.Logger(cmd)
	if err != nil {
		return log.Config{}, err
	}
	p, err := cli.ReadPolicy(cmd, *f.policyPath)
	if err != nil {
		return log.Config{}, err
	}
	key, err := readLogKey(dir)
	if err != nil {
		return log.Config{}, err
	}
	cfg := log.Config{
		Signer:              key,
		Policy:              p,
		StatementsPerMinute: f.statementsPerMinute,
		InstallsPerHour:     f.installsPerHour,
		TrustedProxies:      proxies,
		CheckpointInterval:  f.checkpointInterval,
		WitnessBudget:       budget,
		WitnessBudgets:      budgets,
		TSA:                 f.tsa,
		TSAInterval:         f.tsaInterval,
		Logger:              logger,
		Metrics:             f.server.Metrics,
	}
	if f.tokensPath != "" {
		find, err := tokens.Watch(f.tokensPath)
		if err != nil {
			return log.Config{}, err
		}
		cfg.Admit = func(token string) bool {
			_, ok := find(token)
			return ok
		}
		cfg.TokenLabel = find.Label
	}
	opts, err := f.outbound.Options()
	if err != nil {
		return log.Config{}, err
	}
	cfg.HTTP = opts.HTTP
	return cfg, nil
}

// parseProxies reads ranges of addresses. A single address is a range of one.
func parseProxies(values []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, value := range values {
		value = strings.TrimSpace(value)
		addr, err := netip.ParseAddr(value)
		if err == nil {
			value = fmt.Sprintf("%s/%d", addr, addr.BitLen())
		}
		prefix, err := netip.ParsePrefix(value)
		// The log sees an IPv4 address in IPv6 form as plain IPv4, so such a range would never match.
		if err != nil || prefix.Addr().Is4In6() {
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
Give it to an install as ANCHORLOG_TOKEN. To revoke it, delete its line.
The log's output names LABEL with the id of each install that the token admits.`,
		Args: cli.Positional(cobra.ExactArgs(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return addToken(cmd.Context(), cmd.OutOrStdout(), args[0], args[1])
		},
	}
}
