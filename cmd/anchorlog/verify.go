package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/gzfile"
	"github.com/anchorlog/anchorlog/internal/receiptcheck"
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
	asJSON := cli.AddJSONFlag(cmd)
	policyPath := cli.AddPolicyFlag(cmd)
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

// verifyHome checks a home, or a chain file alone.
func verifyHome(cmd *cobra.Command, path string, schema, asJSON bool) error {
	start := cli.StartOfFile(path, 24)
	switch {
	case bytes.Contains(start, []byte("c2sp.org/tlog-proof")):
		return cli.Usagef(cmd, "%s is a receipt, and checking one takes --policy FILE", path)
	case bytes.Contains(start, []byte("anchorlog/disclosure/")):
		return fmt.Errorf(`%s is a disclosure; check it with "anchorlog audit"`, path)
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return fmt.Errorf(`%s is a zip file; check a pack with "anchorlog audit"`, path)
	case gzfile.HasMagic(start):
		return fmt.Errorf(`%s is compressed with gzip; unpack it first, or give it as it is to "anchorlog audit"`, path)
	}
	progress, finish := cli.NewProgress("reading the chain")
	v, err := oatr.Verify(cmd.Context(), path, oatr.VerifyOptions{Schema: schema, Progress: progress})
	finish()
	if err != nil {
		return fmt.Errorf("%w; name a home, or its %s", err, oatr.ChainFile)
	}
	if v.Warning != "" {
		// There were no records. If that is because the install anchors another file, an OK would mislead.
		in, err := install.Open(path, "")
		if err == nil && in.Plain() {
			return fmt.Errorf(`%s anchors a plain log, which has no links or seal to verify; `+
				`"anchorlog status" checks it against its anchor`, path)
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
	switch {
	case !v.OK:
		fmt.Fprintf(w, "FAILED: %s\n", v.Reason)
	case v.Dropped > 0:
		fmt.Fprintf(w, "OK: %s, with only hashes of %s that the chain says it pruned or erased.\n",
			display.Count(v.Records, "record"), display.Number(v.Dropped))
	default:
		fmt.Fprintf(w, "OK: %s.\n", display.Count(v.Records, "record"))
	}
	for _, f := range v.Findings {
		fmt.Fprintf(w, "  %s: %s%s\n", f.Reason, display.Text(f.Error()), cli.SealKeyHint(f))
	}
	if v.Omitted > 0 {
		fmt.Fprintf(w, "  and %d more\n", v.Omitted)
	}
	printWhatWasChecked(w, v)
	if v.OK && v.Checked.HeadHash && !v.Checked.HMAC {
		fmt.Fprintf(w, "A copy needs no %s, but recording does. %s.\n", oatr.KeyFile, cli.HintNewSealKey)
	}
	if v.OK {
		fmt.Fprintln(w, `Whoever holds this machine can cut or rewrite the chain and seal it again; `+
			`"anchorlog audit" catches that.`)
	}
}

func printWhatWasChecked(w io.Writer, v *oatr.Verdict) {
	var checked, notChecked []string
	add := func(wasChecked bool, what string) {
		if wasChecked {
			checked = append(checked, what)
		} else {
			notChecked = append(notChecked, what)
		}
	}
	add(v.Checked.Links, "the links")
	add(v.Checked.HeadHash, "the seal's count and head hash")
	if v.Checked.HeadHash && !v.Checked.HMAC {
		add(false, "the seal's HMAC (no readable "+oatr.KeyFile+")")
	} else {
		add(v.Checked.HMAC, "the seal's HMAC")
	}
	add(v.Checked.Schema, "the records' fields (--schema)")
	add(false, "the anchor")
	if len(checked) > 0 {
		fmt.Fprintf(w, "Checked: %s.\n", strings.Join(checked, "; "))
	}
	fmt.Fprintf(w, "Not checked: %s.\n", strings.Join(notChecked, "; "))
}

// maxLeafSize bounds the file that --leaf names.
const maxLeafSize = 16 << 20

// A receiptVerdict is what verify says of a receipt.
type receiptVerdict struct {
	cli.Envelope[*oatr.Fault]
	receiptcheck.Facts
}

func verifyReceipt(cmd *cobra.Command, path, policyPath, leafPath string, asJSON bool) error {
	p, err := cli.ReadPolicy(cmd, policyPath)
	if err != nil {
		return err
	}
	receipt, err := readReceiptWithLeaf(cmd, path, leafPath)
	if err != nil {
		return err
	}
	facts, fault := receiptcheck.Judge(receipt, p)
	v := &receiptVerdict{Envelope: cli.EnvelopeOf(fault), Facts: facts}
	if asJSON {
		return cmp.Or(cli.PrintJSON(cmd, v), cli.ExitFor(v.Reason))
	}
	v.print(cmd.OutOrStdout())
	return cli.ExitFor(v.Reason)
}

// readReceiptWithLeaf reads a receipt. If leafPath is set, that file takes the place of any leaf that the receipt holds.
func readReceiptWithLeaf(cmd *cobra.Command, path, leafPath string) (*anchor.Receipt, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return nil, cli.Usagef(cmd,
			`with --policy, PATH is a receipt, such as %s; to hold a home against its anchor, use "anchorlog audit"`,
			filepath.Join(path, "anchor", "receipt.tlog-proof"))
	}
	file, err := durable.ReadFile(path, anchor.MaxReceiptSize)
	if err != nil {
		return nil, err
	}
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if leafPath != "" {
		receipt.Leaf, err = durable.ReadFile(leafPath, maxLeafSize)
		if err != nil {
			return nil, err
		}
	} else if receipt.Leaf == nil {
		return nil, cli.Usagef(cmd,
			"%s has no extra line, so it does not say which leaf it is about; give the leaf with --leaf FILE", path)
	}
	return receipt, nil
}

func (v *receiptVerdict) print(w io.Writer) {
	if !v.OK {
		fmt.Fprintf(w, "NOT VERIFIED (%s): %s\n", v.Reason, display.Text(v.Findings[0].Detail))
		return
	}
	what := "the leaf"
	if v.Statement != nil {
		what = "a statement of " + display.Count(v.Statement.Records, "record")
	}
	when := "by " + display.Time(v.Time) + report.UnderPolicy(v.Policy)
	if v.Time.IsZero() {
		when = "at some time, for which this policy asks no witness"
	}
	fmt.Fprintf(w, "OK: %s was in the log %s.\n", what, when)
	row := func(name string, value any) { fmt.Fprintf(w, "  %-10s %s\n", name, display.Text(fmt.Sprint(value))) }
	if v.Statement != nil {
		row("install", v.Statement.ID)
		row("root", v.Statement.Root)
		if v.Statement.Head != "" {
			row("head", v.Statement.Head)
		}
		if v.Statement.Closed {
			row("close", "it ends the series")
		}
	}
	row("log", v.Log)
	row("index", v.Index)
	row("cosigners", cmp.Or(strings.Join(v.Cosigners, ", "), "none"))
	fmt.Fprintln(w, `A receipt never shows completeness: later statements may exist, and this one may not have been accepted. `+
		`"anchorlog audit" checks both, and the records.`)
}
