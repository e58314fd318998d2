package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

func newLogRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore DIR [--from URL... | --from MIRROR] --policy FILE",
		Short: "Bring a lost or outdated log back from its witnesses or a mirror",
		Long: `Bring a lost or outdated log back. DIR must hold the log's key, and needs nothing
else. Leaves that DIR has beyond the copy's are kept. The copy is verified in full
before it replaces DIR/tiles, and the old tiles are kept beside it.

URL is that of a witness that runs with --keep. Every witness of the policy is
asked what it has cosigned, and the log gets the largest tree. What the named
witnesses lack is fetched from the others. All must answer, since one that is away
may hold more: --without gives up such a witness.

MIRROR is a monitor's folder, or any tlog-tiles folder of this log. "log serve" then
asks the witnesses whether it was recent enough.

For a log in a bucket, stop every front end first. Then, if it is
  the database that is lost or outdated: leave out --from, and it is rebuilt
    from the bucket;
  the bucket: restore into a new folder that holds only the key, and "log move"
    that to a new bucket and database.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	policyPath := cli.AddPolicyFlag(cmd)
	from := cmd.Flags().StringArray("from", nil, "the `SOURCE` to copy: a keeping witness's URL (repeatable), or a mirror's folder")
	without := cmd.Flags().StringArray("without", nil, "do not ask the policy's witness with this `NAME` (repeatable)")
	var requests cli.ClientFlags
	requests.Add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := requests.Options()
		if err != nil {
			return err
		}
		urls := slices.DeleteFunc(slices.Clone(*from), func(source string) bool { return !strings.Contains(source, "://") })
		if len(urls) == 0 && len(*without) > 0 {
			return cli.Usagef(cmd, "--without needs --from URL")
		}
		if len(urls) == 0 {
			slices.Reverse(*from) // the last one counts, as with other flags
			return restoreLog(cmd, args[0], *policyPath, cmp.Or(*from...), log.Keepers{})
		}
		if len(urls) < len(*from) {
			return cli.Usagef(cmd, "--from takes either URLs or a folder")
		}
		for _, url := range urls {
			if err := checkURL("--from", url); err != nil {
				return cli.UsageError(cmd, err)
			}
		}
		return restoreLog(cmd, args[0], *policyPath, "", log.Keepers{URLs: urls, Without: *without, HTTP: options.HTTP})
	}
	return cmd
}

// restoreLog restores from the folder from, or else from keepers, or else from the log's bucket.
func restoreLog(cmd *cobra.Command, dir, policyPath, from string, keepers log.Keepers) error {
	settings, settingsErr := log.ReadSettings(dir)
	if from == "" && len(keepers.URLs) == 0 && settings.S3 == "" {
		return cli.Usagef(cmd, "--from MIRROR is required, or --from URL for a keeping witness")
	}
	p, err := cli.ReadPolicy(cmd, policyPath)
	if err != nil {
		return err
	}
	key, err := readLogKey(dir)
	if err != nil {
		return err
	}
	if errors.Is(settingsErr, fs.ErrNotExist) {
		settings, settingsErr = settingsFromPolicy(p, key.Name())
	}
	if settingsErr != nil {
		return settingsErr
	}

	var summary *log.Summary
	ifDamaged := "nothing was changed, so try another mirror"
	update, finish := cli.NewProgress("checking the log")
	switch {
	case len(keepers.URLs) > 0:
		summary, err = log.RestoreFromWitnesses(cmd.Context(), dir, keepers, settings, p, update)
	case from != "":
		summary, err = log.Restore(cmd.Context(), dir, findMirror(from, settings.Origin), settings, p, update)
	default:
		ifDamaged = `see "log restore --help" for a lost bucket`
		summary, err = log.Restore(cmd.Context(), dir, "", settings, p, update)
	}
	finish()
	switch {
	case errors.Is(err, log.ErrLostHistory):
		return logError(err)
	case errors.Is(err, log.ErrDamaged):
		return cli.Fail(cli.ExitWrong, fmt.Errorf("%w; %s", err, ifDamaged))
	case errors.Is(err, policy.ErrUntrusted):
		return cli.Fail(cli.ExitUnknown, fmt.Errorf("%w; nothing was changed, so try the policy that the log last ran with", err))
	case err != nil:
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "restored %s: %s\n", display.Text(summary.Origin), describeLog(summary))
	if summary.Published == 0 && summary.Leaves > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), `No quorum holds exactly this tree, so the log has no checkpoint yet. "log serve" makes one; `+
			`run it before "log check" or "log move".`)
	}
	return nil
}

// settingsFromPolicy is for a folder that has lost everything but the key.
func settingsFromPolicy(p *policy.Policy, origin string) (log.Settings, error) {
	listed := p.Log(origin)
	if listed == nil || listed.URL == "" {
		return log.Settings{}, fmt.Errorf("the policy has no line with a URL for the log %s; add it", origin)
	}
	return log.Settings{Origin: listed.Origin, URL: listed.URL}, nil
}

// findMirror returns the tlog-tiles folder of a log in or just below dir, as a monitor keeps one per log.
// If there is none it returns dir, for the restore to say what that lacks.
func findMirror(dir, origin string) string {
	for _, pattern := range []string{"checkpoint", "*/checkpoint", "*/*/checkpoint"} {
		matches, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, match := range matches {
			folder := filepath.Dir(filepath.Join(dir, match))
			if isMirrorOf(folder, origin) {
				return folder
			}
		}
	}
	return dir
}

// isMirrorOf reports whether a folder has tiles, and a checkpoint that names origin. It verifies nothing.
func isMirrorOf(folder, origin string) bool {
	path := filepath.Join(folder, "checkpoint")
	text, _ := cli.ReadText(path, policy.MaxCheckpointSize)
	head, err := policy.ParseHead([]byte(text))
	if err != nil || head.Origin != origin {
		return false
	}
	_, err = os.Stat(filepath.Join(folder, "tile"))
	return err == nil
}
