package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/callimport"
)

// partyFleetUsage is that of --fleet for a store.
const partyFleetUsage = "take a party's installs from its fleet, given as `[DID=]ID`; repeat it for each party"

// partyFleets pairs each --fleet with the --fleet-pack in the same position. What
// a pack says of itself cannot decide that, since each comes from another party.
func (f *fleetFlags) partyFleets(cmd *cobra.Command) ([]*callimport.PartyFleet, error) {
	if len(f.ids) != len(f.paths) {
		return nil, cli.Usagef(cmd, "give one --fleet-pack PATH for each --fleet, in the same order")
	}
	named, err := f.named(cmd)
	return callimport.GroupFleets(named, f.asOf), err
}

// named reads each --fleet, and gives it the --fleet-pack in the same position, if there is one.
func (f *fleetFlags) named(cmd *cobra.Command) ([]callimport.NamedFleet, error) {
	named := make([]callimport.NamedFleet, len(f.ids))
	for i, text := range f.ids {
		did, idText, hasDID := strings.Cut(text, "=")
		if !hasDID {
			did, idText = "", text
		} else if err := a2a.CheckDID(did); err != nil {
			return nil, cli.Usagef(cmd, "--fleet DID=ID: %v", err)
		}
		id, err := parseInstallID(cmd, idText)
		if err != nil {
			return nil, err
		}
		named[i] = callimport.NamedFleet{DID: did, ID: id}
		if i < len(f.paths) {
			named[i].Path = f.paths[i]
		}
	}
	return named, nil
}

// withFleetExit gives the error about a roster that is not proved the exit code of its audit.
func withFleetExit(err error) error {
	unproved, ok := errors.AsType[*callimport.UnprovedError](err)
	if !ok {
		return err
	}
	return cli.Fail(int(verdict.ClassOf(unproved.Reason)), err)
}
