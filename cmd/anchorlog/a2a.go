package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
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

const (
	defaultSkew  = 30 * time.Second
	defaultGrace = time.Hour
)

// A callStore is a store's folder or its server.
type callStore interface {
	store.Source
	io.Closer
	Find(context.Context, store.Query) (*store.Found, error)
	Check(context.Context, store.CheckOptions) (*store.Checked, error)
	Import(context.Context, string, anchor.ID, store.ImportOptions) (*store.Imported, error)
	PushPayloads(context.Context, string, a2a.Payloads) (*store.Pushed, error)
	PutPayload(context.Context, string, []byte) (string, error)
	Export(ctx context.Context, party, dir string) ([]string, error)
}

func isStoreURL(name string) bool { return strings.Contains(name, "://") }

// withStore runs do on a store, and gives its error an exit code. The options that
// do gets are for reaching logs, and so lack the store's token.
func withStore(name string, flags *cli.ClientFlags, open func(string) (*store.Store, error), do func(callStore, client.Options) error) error {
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
	err = do(s, client.Options{HTTP: opts.HTTP})
	if errors.Is(err, client.ErrUnreachable) || errors.Is(err, store.ErrNotFound) {
		return cli.Fail(cli.ExitUnknown, err)
	}
	return err
}

// openStoreFolder is for the commands that only a store's operator can run.
func openStoreFolder(cmd *cobra.Command, name string, open func(string) (*store.Store, error)) (*store.Store, error) {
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

func (f *callFlags) Add(cmd *cobra.Command) {
	f.ClientFlags.Add(cmd)
	f.asJSON, f.rules.Skew = cli.AddJSONFlag(cmd), defaultSkew
	cmd.Flags().Var(cli.TimeValue(&f.rules.Before), "before",
		"the `TIME` at which the dispute began; a record of an earlier call that was not anchored before it is late")
	cmd.Flags().Var(cli.DurationValue(&f.rules.Skew), "skew", "the `DURATION` by which the two sides' clocks may differ")
}

// printCallFindings gives each reason's causes once, after its findings.
func printCallFindings(w io.Writer, v store.Verdict, withCallID bool) {
	listed := uint64(0)
	var causes []string
	for i, f := range v.Findings {
		subject := ""
		if withCallID && f.CallID != "" {
			subject = "call " + f.CallID + ": "
		}
		fmt.Fprintf(w, "%s: %s\n", display.Text(string(f.Reason)), display.Text(subject+f.Detail))
		listed++
		if f.Cause != "" && f.Reason != a2a.Matched && !slices.Contains(causes, f.Cause) {
			causes = append(causes, f.Cause)
		}
		if i+1 < len(v.Findings) && v.Findings[i+1].Reason == f.Reason {
			continue
		}
		if total := v.Counts[f.Reason]; total > listed {
			fmt.Fprintf(w, "  … and %s.\n", display.Count(total-listed, "more such finding"))
		}
		label := "Usual cause: "
		if f.Reason.Cause() == "" {
			label = ""
		}
		for _, cause := range causes {
			fmt.Fprintf(w, "  %s%s\n", label, display.Text(cause))
		}
		listed, causes = 0, nil
	}
}

// abbreviate keeps both ends of a long value, such as a hash or a did:key.
func abbreviate(s string, width int) string {
	if r := []rune(s); len(r) > width {
		s = string(r[:width-9]) + "…" + string(r[len(r)-8:])
	}
	return cmp.Or(display.Text(s), "-")
}
