package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/cmd/internal/report"
)

// This file decides what "audit --html" and "lookup -o" may do to a file that is already there.

func isReport(path string) bool { return report.IsPage(cli.StartOfFile(path, report.HeadSize)) }

// isStatementReceipt is false for the proofs of other programs, which share the format.
func isStatementReceipt(path string) bool {
	receipt, err := anchor.ParseReceipt(cli.StartOfFile(path, anchor.MaxReceiptSize))
	return err == nil && anchor.IsStatement(receipt.Leaf)
}

// checkReplaceable lets output replace only an empty file, or an earlier one of its kind.
// A mistyped name could be that of the evidence, of a key, or of somebody's own page.
func checkReplaceable(path string, isOurs func(path string) bool) error {
	if path == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if info.Mode().IsRegular() && (info.Size() == 0 || isOurs(path)) {
		return nil
	}
	return fmt.Errorf("%s exists, and is not an earlier output of this command; remove it or choose another name", path)
}

// withdrawReport removes an earlier report before an audit does anything else. However
// the audit then ends, even by a kill, the old verdict cannot be taken for its own.
func withdrawReport(path string) error {
	if err := checkReplaceable(path, isReport); err != nil {
		return err
	}
	if !isReport(path) {
		return nil
	}
	err := os.Remove(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A file in a read-only folder can still be emptied.
	if os.Truncate(path, 0) == nil {
		return fmt.Errorf("cannot replace the earlier report, which has been emptied: %w; choose a folder that you can write to", err)
	}
	return fmt.Errorf("%s still holds an earlier report, which says nothing of this audit: %w; remove it or choose another name", path, err)
}

// withdrawAfterFlagError handles a flag that audit cannot parse. Parsing stops there, perhaps
// before --html, so the arguments are read again with no value checked.
func withdrawAfterFlagError(cmd *cobra.Command, cause error) error {
	lenient := pflag.NewFlagSet("", pflag.ContinueOnError)
	lenient.AddFlagSet(cmd.Flags())
	lenient.ParseErrorsAllowlist.UnknownFlags = true
	page, _ := cmd.Flags().GetString("html")
	// An error here is the cause again, or another mistake in the same call.
	_ = lenient.ParseAll(os.Args[1:], func(flag *pflag.Flag, value string) error {
		if flag.Name == "html" {
			page = value
		}
		return nil
	})
	return errors.Join(cli.UsageError(cmd, cause), withdrawReport(page))
}

// savePage does nothing if path is empty.
func savePage(path string, page *report.Page) error {
	if path == "" {
		return nil
	}
	// An audit can take long enough for another file to have taken the name.
	if err := checkReplaceable(path, isReport); err != nil {
		return err
	}
	return durable.Write(path, 0o600, func(w io.Writer) error { return page.Write(w, buildVersion()) })
}

// saveReceipt does nothing if path is empty.
func saveReceipt(path string, receipt []byte) error {
	if path == "" {
		return nil
	}
	if receipt == nil {
		return cli.Fail(cli.ExitUnknown, errors.New("the log gave no receipt with the policy's quorum; try again"))
	}
	return durable.WriteFile(path, receipt, 0o644)
}

// warnOfOldReceipt follows a lookup that saved nothing. Unlike a report, the earlier receipt
// is kept: it stays true, says itself what it is about, and may be the last copy.
func warnOfOldReceipt(cmd *cobra.Command, path string) {
	if isStatementReceipt(path) {
		cli.Warnf(cmd, "no receipt was saved; %s still holds an earlier one, which may be about another install or other records", path)
	}
}
