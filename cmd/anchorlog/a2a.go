package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callimport"
)

func newA2ACommand() *cobra.Command {
	cmd := cli.Parent("a2a", "Record calls between agents, and settle disputes about them")
	cmd.Long = `Record calls between agents, and settle disputes about them.

Caller and callee each sign their own record of a call, in their own anchored chain.
A store gathers the chains and pairs the records. STORE is its folder or its
server's URL; a server needs a token in ANCHORLOG_TOKEN.

"anchorlog demo a2a" shows a whole dispute.`
	return cmd
}

// The defaults of --skew and --grace.
const (
	defaultSkew  = 30 * time.Second
	defaultGrace = a2a.DefaultGrace
)

// A callStore is a store's folder or its server.
type callStore interface {
	store.Source
	callimport.Destination
	io.Closer
	Find(context.Context, store.Query) (*store.Found, error)
	Check(context.Context, store.CheckOptions) (*store.Checked, error)
	CheckCall(ctx context.Context, callID string, opts store.CheckOptions) (*store.Call, error)
	PutFolder(ctx context.Context, party string, from a2a.Payloads) (*store.Pushed, error)
	PutPayload(ctx context.Context, party string, payload []byte) (string, error)
	Export(ctx context.Context, party, dir string) ([]string, error)
}

func isStoreURL(name string) bool { return strings.Contains(name, "://") }

// A storeOpener is store.Open or store.Create.
type storeOpener func(dir string) (*store.Store, error)

// withStore runs do on a store's folder or server, and gives its error an exit code.
// The options that do gets are for reaching logs, and so lack the store's token.
func withStore(name string, flags *cli.ClientFlags, open storeOpener, do func(callStore, client.Options) error) error {
	opts, err := flags.Options()
	if err != nil {
		return err
	}
	var s callStore
	if isStoreURL(name) {
		s, err = store.NewClient(name, opts)
	} else {
		s, err = open(name)
	}
	if err != nil {
		return err
	}
	defer s.Close()
	return withUnknownExit(do(s, client.Options{HTTP: opts.HTTP}))
}

// withUnknownExit gives its exit code to an error which only says that something could not be established.
func withUnknownExit(err error) error {
	if errors.Is(err, client.ErrUnreachable) || errors.Is(err, store.ErrNotFound) {
		return cli.Fail(cli.ExitUnknown, err)
	}
	return err
}

// openStoreFolder is for the commands that only a store's operator can run.
func openStoreFolder(cmd *cobra.Command, name string, open storeOpener) (*store.Store, error) {
	if isStoreURL(name) {
		return nil, cli.Usagef(cmd, "this needs the store's folder, not a URL")
	}
	return open(name)
}

// callFlags belong to every command that pairs records.
type callFlags struct {
	cli.ClientFlags
	rules  a2a.Rules
	asJSON *bool
}

// Add gives cmd the flags.
func (f *callFlags) Add(cmd *cobra.Command) {
	f.ClientFlags.Add(cmd)
	f.asJSON = cli.AddJSONFlag(cmd)
	f.rules.Skew = defaultSkew
	cmd.Flags().Var(cli.TimeValue(&f.rules.Before), "before",
		"the `TIME` at which the dispute began; a record of an earlier call that was not anchored before it is late")
	cmd.Flags().Var(cli.DurationValue(&f.rules.Skew), "skew", "the `DURATION` by which the two sides' clocks may differ")
	grace := defaultGrace
	f.rules.Grace = &grace
	cmd.Flags().Var(cli.DurationValue(&grace), "grace",
		"the `DURATION` that a party has to record a call that it signed for, and to hand over what it has anchored")
}

// askLogs makes the rules ask the logs for records that should have been handed over by now.
func (f *callFlags) askLogs() { f.rules.Due = time.Now().Add(-*f.rules.Grace) }
