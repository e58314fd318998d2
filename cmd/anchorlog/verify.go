package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH",
		Short: "Check a home's links and seal or, with --policy, a receipt",
		Long: `Check a home's links and seal or, with --policy, a receipt. It uses no network.

Neither check shows that the records are all there were: "anchorlog audit" does.`,
		Example: `  anchorlog verify ~/agent --schema
  anchorlog verify ~/agent/anchor/receipt.tlog-proof --policy policy`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	asJSON, policyPath := cli.AddJSONFlag(cmd), cli.AddPolicyFlag(cmd)
	schema := cmd.Flags().Bool("schema", false, "also check every record's fields against the format")
	leaf := cmd.Flags().String("leaf", "", "the `FILE` that holds the leaf, for a tlog-proof without an extra line")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		isReceipt := cmd.Flags().Changed("policy") || *leaf != ""
		switch {
		case cmd.Flags().Changed("leaf") && *leaf == "":
			// An unset shell variable must not turn into an OK for whatever leaf the receipt holds.
			return cli.Usagef(cmd, "--leaf is empty; name the file that holds the leaf")
		case isReceipt && *schema:
			return cli.Usagef(cmd, "--schema is for a home or a chain, and --policy for a receipt")
		case isReceipt:
			return verifyReceipt(cmd, args[0], *policyPath, *leaf, *asJSON)
		}
		return verifyHome(cmd, args[0], *schema, *asJSON)
	}
	return cmd
}

func verifyHome(cmd *cobra.Command, path string, schema, asJSON bool) error {
	start := cli.StartOfFile(path, 24)
	switch {
	case bytes.Contains(start, []byte("c2sp.org/tlog-proof")):
		return cli.Usagef(cmd, "%s is a receipt, and checking one takes --policy FILE", path)
	case bytes.Contains(start, []byte("anchorlog/disclosure/")):
		return fmt.Errorf(`%s is a disclosure; check it with "anchorlog audit"`, path)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return fmt.Errorf(`%s is a zip file; check a pack with "anchorlog audit"`, path)
	}
	progress, finish := cli.NewProgress("reading the chain")
	v, err := oatr.Verify(cmd.Context(), path, oatr.VerifyOptions{Schema: schema, Progress: progress})
	finish()
	if err != nil {
		return fmt.Errorf("%w; name a home, or its %s", err, oatr.ChainFile)
	}
	if v.Warning != "" {
		if in, err := install.Open(path, ""); err == nil && in.Plain() {
			return fmt.Errorf(`%s anchors a plain log, which has no links or seal to verify; "anchorlog status" checks it against its anchor`, path)
		}
	}
	if asJSON {
		return cmp.Or(cli.PrintJSON(cmd, v), cli.ExitFor(v.Reason))
	}
	printVerdict(cmd.OutOrStdout(), v)
	if v.Warning != "" {
		cli.Warnf(cmd, "%s", v.Warning)
	}
	return cli.ExitFor(v.Reason)
}

func printVerdict(w io.Writer, v *oatr.Verdict) {
	if v.OK {
		fmt.Fprintf(w, "OK: %s.\n", display.Count(v.Records, "record"))
	} else {
		fmt.Fprintf(w, "FAILED: %s\n", v.Reason)
	}
	for _, f := range v.Findings {
		fmt.Fprintf(w, "  %s: %s\n", f.Reason, display.Text(f.Error()))
	}
	if v.Omitted > 0 {
		fmt.Fprintf(w, "  and %d more\n", v.Omitted)
	}
	lists := map[bool][]string{}
	add := func(done bool, what string) { lists[done] = append(lists[done], what) }
	add(v.Checked.Links, "the links")
	add(v.Checked.HeadHash, "the seal's count and head hash")
	if v.Checked.HeadHash && !v.Checked.HMAC {
		add(false, "the seal's HMAC (no readable "+oatr.KeyFile+")")
	} else {
		add(v.Checked.HMAC, "the seal's HMAC")
	}
	add(v.Checked.Schema, "the records' fields (--schema)")
	add(false, "the anchor")
	if len(lists[true]) > 0 {
		fmt.Fprintf(w, "Checked: %s.\n", strings.Join(lists[true], "; "))
	}
	fmt.Fprintf(w, "Not checked: %s.\n", strings.Join(lists[false], "; "))
	if v.OK {
		fmt.Fprintln(w, `Whoever holds this machine can cut or rewrite the chain and seal it again; "anchorlog audit" catches that.`)
	}
}

// A receiptVerdict is what verify says of a receipt.
type receiptVerdict struct {
	cli.Envelope[*oatr.Fault]
	Log       string            `json:"log,omitempty"`
	Index     uint64            `json:"index"`
	Time      time.Time         `json:"time,omitzero"`
	Cosigners []string          `json:"cosigners,omitempty"`
	Statement *receiptStatement `json:"statement,omitempty"`
}

type receiptStatement struct {
	ID      anchor.ID   `json:"install"`
	Records uint64      `json:"records"`
	Root    anchor.Hash `json:"root"`
	Head    string      `json:"head,omitempty"`
	Closed  bool        `json:"closed"`
}

func verifyReceipt(cmd *cobra.Command, path, policyPath, leafPath string, asJSON bool) error {
	p, err := cli.ReadPolicy(cmd, policyPath)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		receipt := filepath.Join(path, "anchor", "receipt.tlog-proof")
		return cli.Usagef(cmd, `with --policy, PATH is a receipt, such as %s; to hold a home against its anchor, use "anchorlog audit"`, receipt)
	}
	file, err := durable.ReadFile(path, anchor.MaxReceiptSize)
	if err != nil {
		return err
	}
	r, err := anchor.ParseReceipt(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if leafPath != "" {
		if r.Leaf, err = durable.ReadFile(leafPath, 16<<20); err != nil {
			return err
		}
	} else if r.Leaf == nil {
		return cli.Usagef(cmd, "%s has no extra line, so it does not say which leaf it is about; give the leaf with --leaf FILE", path)
	}

	v := &receiptVerdict{Index: r.Index}
	switch err := v.check(r, p); {
	case err == nil:
		v.Envelope = cli.EnvelopeOf(nil)
	case errors.Is(err, policy.ErrUntrusted):
		v.Envelope = cli.EnvelopeOf(&oatr.Fault{Reason: "untrusted", Detail: err.Error() + "; check that this is the policy of that log and time"})
	default:
		v.Envelope = cli.EnvelopeOf(&oatr.Fault{Reason: "bad-proof", Detail: err.Error()})
	}
	if asJSON {
		return cmp.Or(cli.PrintJSON(cmd, v), cli.ExitFor(v.Reason))
	}
	v.print(cmd.OutOrStdout())
	return cli.ExitFor(v.Reason)
}

func (v *receiptVerdict) check(r *anchor.Receipt, p *policy.Policy) error {
	c, err := r.Verify(p)
	if err != nil {
		return err
	}
	if anchor.IsStatement(r.Leaf) {
		s, err := anchor.OpenStatement(r.Leaf)
		if err != nil {
			return fmt.Errorf("the log holds a false statement, which proves that it cheated; keep this file: %w", err)
		}
		v.Statement = &receiptStatement{ID: s.ID, Records: s.Seq, Root: s.Root, Closed: s.Close}
		if s.Head != nil {
			v.Statement.Head = fmt.Sprintf("%x", s.Head[:])
		}
	}
	v.Log = c.Origin
	v.Time, _ = c.Time()
	for _, s := range c.Cosignatures {
		v.Cosigners = append(v.Cosigners, s.Witness.Name)
	}
	return nil
}

func (v *receiptVerdict) print(w io.Writer) {
	if !v.OK {
		fmt.Fprintf(w, "NOT VERIFIED (%s): %s\n", v.Reason, display.Text(v.Findings[0].Detail))
		return
	}
	what, when := "the leaf", "by "+display.Time(v.Time)
	if v.Statement != nil {
		what = "a statement of " + display.Count(v.Statement.Records, "record")
	}
	if v.Time.IsZero() {
		when = "at some time, for which this policy asks no witness"
	}
	fmt.Fprintf(w, "OK: %s was in the log %s.\n", what, when)
	row := func(name string, value any) { fmt.Fprintf(w, "  %-10s %s\n", name, display.Text(fmt.Sprint(value))) }
	if s := v.Statement; s != nil {
		row("install", s.ID)
		row("root", s.Root)
		if s.Head != "" {
			row("head", s.Head)
		}
		if s.Closed {
			row("close", "it ends the series")
		}
	}
	row("log", v.Log)
	row("index", v.Index)
	row("cosigners", cmp.Or(strings.Join(v.Cosigners, ", "), "none"))
	fmt.Fprintln(w, `A receipt never shows completeness: later statements may exist, and this one may not have been accepted. `+
		`"anchorlog audit" checks both, and the records.`)
}
