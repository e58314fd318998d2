package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

func newLogCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Verify a stopped log",
		Long: `Verify a stopped log: its checkpoint, every tile, every statement's signature and
every epoch. With --policy, the checkpoint must also have its quorum; without,
the log's public key is taken from DIR/key. A log in a bucket may be running.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath, asJSON := cli.AddPolicyFlag(cmd), cli.AddJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := logPolicy(cmd, args[0], *policyPath)
		if err != nil {
			return err
		}
		update, finish := cli.NewProgress("checking the log")
		summary, err := log.Check(cmd.Context(), args[0], p, update)
		finish()
		return printLogVerdict(cmd, *asJSON, summary, err)
	}
	return cmd
}

// logPolicy reads a policy or, without one, trusts the key in dir alone.
func logPolicy(cmd *cobra.Command, dir, path string) (*policy.Policy, error) {
	if path != "" {
		return cli.ReadPolicy(cmd, path)
	}
	key, err := readLogKey(dir)
	if err != nil {
		return nil, err
	}
	return policy.Parse([]byte("log " + key.vkey + "\nquorum none\n"))
}

func printLogVerdict(cmd *cobra.Command, asJSON bool, summary *log.Summary, err error) error {
	var fault *oatr.Fault
	var advice string
	switch {
	case err == nil:
	case errors.Is(err, log.ErrDamaged):
		fault = &oatr.Fault{Reason: "damaged", Detail: err.Error()}
		advice = `Do not serve it. Bring it back with "log restore".`
	case errors.Is(err, policy.ErrUntrusted):
		fault = &oatr.Fault{Reason: "untrusted", Detail: err.Error()}
		advice = "Use the policy that the log last ran with."
	default:
		return err
	}
	doc := struct {
		cli.Envelope[*oatr.Fault]
		*log.Summary
	}{Envelope: cli.EnvelopeOf(fault)}
	if doc.OK {
		doc.Summary = summary
	}
	switch {
	case asJSON:
		return cmp.Or(cli.PrintJSON(cmd, doc), cli.ExitFor(doc.Reason))
	case !doc.OK:
		fmt.Fprintf(cmd.OutOrStdout(), "%s (%s): %s\n%s\n", verdict.ClassOf(doc.Reason), doc.Reason, display.Lines(fault.Detail), advice)
	default:
		fmt.Fprintf(cmd.OutOrStdout(), "OK: %s is whole: %s\n", display.Text(summary.Origin), describeLog(summary))
	}
	return cli.ExitFor(doc.Reason)
}

func describeLog(s *log.Summary) string {
	return fmt.Sprintf("size %d (%d published), with %s from %s, %s and %d inert",
		s.Leaves, s.Published, display.Count(s.Accepted, "statement"), display.Count(s.Installs, "install"), display.Count(s.Epochs, "epoch"), s.Inert)
}

func newLogRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore DIR [--from MIRROR] --policy FILE",
		Short: "Bring a lost or outdated log back from a monitor's mirror",
		Long: `Bring a lost or outdated log back. DIR must hold the log's key. MIRROR is a
monitor's folder, or any tlog-tiles folder of this log. Leaves that DIR has beyond
the mirror's are kept. The copy is verified in full before it replaces DIR/tiles,
and the old tiles are kept beside it.

"log serve" then asks the witnesses whether the mirror was recent enough.

For a log in a bucket, stop every front end first. Then, if it is
  the database that is lost or outdated: leave out --from, and it is rebuilt
    from the bucket;
  the bucket: restore into a new folder that holds only the key, and "log move"
    that to a new bucket and database.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	from := cmd.Flags().String("from", "", "the `MIRROR` to copy")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, settingsErr := log.ReadSettings(args[0])
		if *from == "" && settings.S3 == "" {
			return cli.Usagef(cmd, "--from MIRROR is required")
		}
		p, err := cli.ReadPolicy(cmd, *policyPath)
		if err != nil {
			return err
		}
		key, err := readLogKey(args[0])
		if err != nil {
			return err
		}
		if listed := p.Log(key.Name()); errors.Is(settingsErr, fs.ErrNotExist) {
			if listed == nil || listed.URL == "" {
				return fmt.Errorf("the policy has no line with a URL for the log %s; add it", key.Name())
			}
			settings = log.Settings{Origin: listed.Origin, URL: listed.URL}
		} else if settingsErr != nil {
			return settingsErr
		}
		mirror, advice := "", `see "log restore --help" for a lost bucket`
		if *from != "" {
			mirror, advice = findMirror(*from, settings.Origin), "nothing was changed, so try another mirror"
		}
		update, finish := cli.NewProgress("checking the log")
		summary, err := log.Restore(cmd.Context(), args[0], mirror, settings, p, update)
		finish()
		if errors.Is(err, log.ErrDamaged) {
			return cli.Fail(cli.ExitWrong, fmt.Errorf("%w; %s", err, advice))
		} else if errors.Is(err, policy.ErrUntrusted) {
			return cli.Fail(cli.ExitUnknown, fmt.Errorf("%w; nothing was changed, so try the policy that the log last ran with", err))
		} else if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "restored %s: %s\n", display.Text(summary.Origin), describeLog(summary))
		return nil
	}
	return cmd
}

// findMirror returns the tlog-tiles folder of a log in or just below dir, as a monitor keeps one per log.
func findMirror(dir, origin string) string {
	for _, pattern := range []string{"checkpoint", "*/checkpoint", "*/*/checkpoint"} {
		matches, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, match := range matches {
			path := filepath.Join(dir, match)
			text, _ := readText(path, policy.MaxCheckpointSize)
			_, tilesErr := os.Stat(filepath.Join(filepath.Dir(path), "tile"))
			if head, err := policy.ParseHead([]byte(text)); err == nil && head.Origin == origin && tilesErr == nil {
				return filepath.Dir(path)
			}
		}
	}
	return dir
}
