package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/serve"
	"github.com/anchorlog/anchorlog/internal/callserver"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/tokens"
)

func newA2ATokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token FILE (--party DID | --auditor NAME) [--payloads]",
		Short: "Make a token for a store's server",
		Long: `Make a token, add its SHA-256 and its role to FILE, and print the token once.
Its holder puts it in ANCHORLOG_TOKEN. To revoke it, delete its line.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	party := cmd.Flags().String("party", "",
		"push the chains and payloads of this `DID`, and see the calls that it took part in")
	auditor := cmd.Flags().String("auditor", "", "see all records; `NAME` is one word that says whose token it is")
	payloads := cmd.Flags().Bool("payloads", false, "also read the payloads of those calls")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var words []string
		switch {
		case *party != "" && *auditor == "":
			if err := a2a.CheckDID(*party); err != nil {
				return cli.Usagef(cmd, "--party: %v", err)
			}
			words = callserver.PartyWords(*party, *payloads)
		case *party == "" && isOneWord(*auditor):
			words = callserver.AuditorWords(*auditor, *payloads)
		default:
			return cli.Usagef(cmd, "give either --party DID, or --auditor with a one-word name")
		}
		return addToken(cmd.Context(), cmd.OutOrStdout(), args[0], words...)
	}
	return cmd
}

// isOneWord reports whether a name is not empty, and would need no quotes in a shell.
func isOneWord(name string) bool { return name != "" && display.ShellWord(name) == name }

// defaultQuotaMiB leaves room for a pack of the largest size, with its records.
const defaultQuotaMiB = 64 << 10

// a2aServeFlags are those of "a2a serve".
type a2aServeFlags struct {
	server     serve.ServerFlags
	clients    cli.ClientFlags
	policyPath *string
	fleets     fleetFlags
	tokensPath string
	maxPackMiB int64
	quotaMiB   int64
	// config gets the flags that need no reading or converting. run fills in the rest.
	config callserver.Config
}

func newA2AServeCommand() *cobra.Command {
	flags := a2aServeFlags{config: callserver.Config{CheckEvery: time.Hour, Grace: defaultGrace, Skew: defaultSkew}}
	cmd := &cobra.Command{
		Use:   "serve STORE --tokens FILE [--fleet DID=ID --fleet-pack PATH…] [--roster FILE] [--policy FILE]",
		Short: "Serve a store to parties and auditors",
		Long: `Serve a store. Parties push to it with "a2a import", and the other commands take its URL.
It answers only to the tokens that "a2a token" makes. A new store needs --policy, and
either --roster or a --fleet and a --fleet-pack for each party, in the same order.
Changes to the tokens, the roster and the fleets' packs or folders need no restart.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	flags.server.Add(cmd, "127.0.0.1:7480")
	flags.clients.Add(cmd)
	flags.policyPath = cli.AddPolicyFlag(cmd)
	cmd.Flags().StringVar(&flags.config.RosterPath, "roster", "", "the `FILE` that says which installs are whose")
	flags.fleets.add(cmd, partyFleetUsage)
	cmd.Flags().StringVar(&flags.tokensPath, "tokens", "", "the `FILE` that \"a2a token\" writes")
	cmd.Flags().Int64Var(&flags.maxPackMiB, "max-pack", store.DefaultMaxPack>>20,
		"refuse a pushed chain whose pack is larger than `N` MiB")
	cmd.Flags().Int64Var(&flags.quotaMiB, "quota", defaultQuotaMiB, "let each party fill at most `N` MiB of the disk; 0 sets no limit")
	cmd.Flags().Var(cli.DurationValue(&flags.config.CheckEvery), "check-every",
		"the `DURATION` between two pairing passes")
	cmd.Flags().Var(cli.DurationValue(&flags.config.Grace), "grace",
		"the `DURATION` that a party has to hand over what it has anchored")
	cmd.Flags().Var(cli.DurationValue(&flags.config.Skew), "skew",
		"the `DURATION` by which two sides' clocks may differ")
	cmd.Flags().Var(cli.DurationValue(&flags.config.Retain), "retain",
		"remove payloads this `DURATION` after their last anchor, as \"a2a prune\" does; the default keeps them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) }
	return cmd
}

func (f *a2aServeFlags) run(cmd *cobra.Command, storeName string) error {
	if f.tokensPath == "" {
		return cli.Usagef(cmd, "--tokens FILE is required; \"anchorlog a2a token\" writes it")
	}
	// The upper bound keeps the size in bytes from overflowing.
	if f.config.CheckEvery <= 0 || f.maxPackMiB < 1 || f.maxPackMiB > 1<<30 {
		return cli.Usagef(cmd, "--check-every and --max-pack must be above zero")
	}
	if f.quotaMiB < 0 || f.quotaMiB > 1<<40 {
		return cli.Usagef(cmd, "--quota takes a number of MiB, or 0 for no limit")
	}
	_, err := f.server.Logger(cmd)
	if err != nil {
		return err
	}
	cfg := f.config
	cfg.MaxPack = f.maxPackMiB << 20
	cfg.Quota = f.quotaMiB << 20
	cfg.Metrics = f.server.Metrics
	cfg.Explain = cli.Explain
	cfg.Fleets, err = f.fleets.partyFleets(cmd)
	if err != nil {
		return err
	}
	cfg.Tokens, err = tokens.Watch(f.tokensPath)
	if err != nil {
		return err
	}
	cfg.Logs, err = f.clients.Options()
	if err != nil {
		return err
	}
	cfg.Logs.Token = "" // in these commands the token is a store's, and must not go to a log

	open := store.Open
	namesParties := cfg.RosterPath != "" || f.fleets.given()
	if namesParties && *f.policyPath != "" {
		open = store.Create
	}
	cfg.Store, err = openStoreFolder(cmd, storeName, open)
	if err != nil {
		return err
	}
	defer cfg.Store.Close()
	if err := f.keepPolicy(cmd, cfg.Store); err != nil {
		return err
	}
	server, err := callserver.New(cmd.Context(), cfg)
	if err != nil {
		return withFleetExit(err)
	}
	listener, err := f.server.Listen()
	if err != nil {
		return err
	}
	return f.server.Serve(cmd, listener, serve.Service{Handler: server.Handler(), Run: server.Run})
}

// keepPolicy gives the store the policy of --policy, if there is one.
func (f *a2aServeFlags) keepPolicy(cmd *cobra.Command, s *store.Store) error {
	if *f.policyPath == "" {
		return nil
	}
	p, err := cli.ReadPolicy(cmd, *f.policyPath)
	if err != nil {
		return err
	}
	warnOfDroppedLogs(cmd, s, p)
	return s.Configure(cmd.Context(), nil, p)
}
