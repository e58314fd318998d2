package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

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
		return restoreLog(cmd, args[0], *from, *policyPath)
	}
	return cmd
}

func restoreLog(cmd *cobra.Command, dir, from, policyPath string) error {
	settings, settingsErr := log.ReadSettings(dir)
	if from == "" && settings.S3 == "" {
		return cli.Usagef(cmd, "--from MIRROR is required")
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

	var mirror string
	ifDamaged := `see "log restore --help" for a lost bucket`
	if from != "" {
		mirror = findMirror(from, settings.Origin)
		ifDamaged = "nothing was changed, so try another mirror"
	}
	update, finish := cli.NewProgress("checking the log")
	summary, err := log.Restore(cmd.Context(), dir, mirror, settings, p, update)
	finish()
	switch {
	case errors.Is(err, log.ErrDamaged):
		return cli.Fail(cli.ExitWrong, fmt.Errorf("%w; %s", err, ifDamaged))
	case errors.Is(err, policy.ErrUntrusted):
		return cli.Fail(cli.ExitUnknown, fmt.Errorf("%w; nothing was changed, so try the policy that the log last ran with", err))
	case err != nil:
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "restored %s: %s\n", display.Text(summary.Origin), describeLog(summary))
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
