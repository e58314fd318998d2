package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/log"
)

// addClusterFlags gives cmd the flags that name a bucket and a database.
func addClusterFlags(cmd *cobra.Command, s *log.Settings) {
	cmd.Flags().StringVar(&s.S3, "s3", "",
		"keep the tiles at this `URL`: s3://BUCKET, or http(s)://HOST/BUCKET for a compatible store")
	cmd.Flags().StringVar(&s.MySQL, "mysql", "",
		"the database's `DSN`, USER:PASSWORD@tcp(HOST:PORT)/DATABASE, to keep in DIR/dsn "+
			"(or set ANCHORLOG_MYSQL, which is not kept)")
}

// checkClusterFlags tidies the bucket's URL, and refuses an empty one.
func checkClusterFlags(cmd *cobra.Command, s *log.Settings) error {
	s.S3 = strings.TrimRight(strings.TrimSpace(s.S3), "/")
	// An unset shell variable must not quietly make a log in a folder.
	wantsCluster := cmd.Flags().Changed("s3") || cmd.Flags().Changed("mysql")
	if wantsCluster && s.S3 == "" {
		return cli.Usagef(cmd, "--s3 must name a bucket, to go with the database")
	}
	return nil
}

func newLogMoveCommand() *cobra.Command {
	var target log.Settings
	cmd := &cobra.Command{
		Use:   "move DIR --s3 URL [--mysql DSN]",
		Short: "Move a stopped log from its folder to S3 and MySQL",
		Long: `Copy the stopped log in DIR to an empty bucket and database, verify the copy in
full, and make DIR a front end of it. The key, the policy and all receipts stay
as they are. If it is cut short, DIR still holds the log; run it again to carry on.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	addClusterFlags(cmd, &target)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkClusterFlags(cmd, &target); err != nil {
			return err
		}
		if target.S3 == "" {
			return cli.Usagef(cmd, "--s3 URL is required")
		}
		p, err := logPolicy(cmd, args[0], "")
		if err != nil {
			return err
		}
		update, finish := cli.NewProgress("moving the log")
		summary, err := log.Move(cmd.Context(), args[0], target.S3, target.MySQL, p, update)
		finish()
		if errors.Is(err, log.ErrDamaged) {
			return cli.Fail(cli.ExitWrong, fmt.Errorf("%w; see \"log check\"", err))
		}
		if err != nil {
			return logError(err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "moved %s to %s: %s\n",
			display.Text(summary.Origin), display.Text(target.S3), describeLog(summary))
		return nil
	}
	return cmd
}
