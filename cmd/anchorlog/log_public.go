package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has what a log needs for public witnesses: the entry that asks them to take it, and their budgets.

// networkRate is one request a second, the most that the witness network's lists give to any log.
const networkRate = 86400

func newLogListingCommand() *cobra.Command {
	var contact string
	var perDay int
	cmd := &cobra.Command{
		Use:   "listing DIR --contact TEXT",
		Short: "Print what the public witness network needs to admit a log",
		Long: `Print the log's public key, its rate and your contact, as a list in the witness
network's logs/v0 format. Send that with your request to join, and give the same
rate to "log serve" as --witness-budget. Nothing is sent or changed.`,
		Args: cli.Positional(cobra.ExactArgs(1)),
	}
	cmd.Flags().StringVar(&contact, "contact", "", "public `TEXT` that says how to reach you, such as an email address")
	cmd.Flags().IntVar(&perDay, "qpd", networkRate, "ask for `N` requests a day to each witness")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		contact = strings.TrimSpace(contact)
		if contact == "" || display.Text(contact) != contact {
			return cli.Usagef(cmd, "--contact must be one line of printable text, such as an email address")
		}
		if perDay < 1 || perDay > math.MaxInt32 {
			return cli.Usagef(cmd, "--qpd must be from 1 to %d", math.MaxInt32)
		}
		key, err := readLogKey(args[0])
		if err != nil {
			return err
		}
		// The list needs no origin line, because a log's key is named for its origin.
		fmt.Fprintf(cmd.OutOrStdout(), "logs/v0\n\nvkey %s\nqpd %d\ncontact %s\n", key.vkey, perDay, contact)
		return nil
	}
	return cmd
}

// parseBudgets reads the values of --witness-budget: N for every witness, or NAME=N for one.
func parseBudgets(values []string) (forAll int, byName map[string]int, err error) {
	byName = map[string]int{}
	for _, value := range values {
		equals := strings.LastIndex(value, "=") // a name may hold that sign too
		perDay, err := strconv.ParseUint(strings.TrimSpace(value[equals+1:]), 10, 31)
		name := strings.TrimSpace(value[:max(equals, 0)])
		if err != nil || (equals >= 0 && name == "") {
			return 0, nil, fmt.Errorf("--witness-budget %q is not a number of requests a day, such as 86400 or w1.example=24", value)
		}
		if _, repeated := byName[name]; repeated {
			return 0, nil, fmt.Errorf("--witness-budget %q is a second budget for the same witness; give only one", value)
		}
		byName[name] = int(perDay)
	}
	forAll = byName[""]
	delete(byName, "")
	return forAll, byName, nil
}
