package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// fleetFlags name a fleet, for the commands that can go by its roster.
type fleetFlags struct {
	ids, paths []string
	asOf       time.Time
}

// add gives cmd --fleet, with that usage, and --fleet-pack.
func (f *fleetFlags) add(cmd *cobra.Command, usage string) {
	cmd.Flags().StringSliceVar(&f.ids, "fleet", nil, usage)
	cmd.Flags().StringArrayVar(&f.paths, "fleet-pack", nil, "the fleet's pack or folder, at `PATH`; give one for each --fleet")
}

// addAsOf gives cmd --fleet-as-of too.
func (f *fleetFlags) addAsOf(cmd *cobra.Command) {
	cmd.Flags().Var(cli.TimeValue(&f.asOf), "fleet-as-of",
		"accept a roster that is complete up to this `TIME`, or this long before now (default 15m)")
}

// given reports whether either --fleet or --fleet-pack was.
func (f *fleetFlags) given() bool { return len(f.ids) > 0 || len(f.paths) > 0 }

func (f *fleetFlags) source(cmd *cobra.Command) (fleet.Source, error) {
	if len(f.ids) == 0 || len(f.paths) == 0 {
		return fleet.Source{}, cli.Usagef(cmd, "--fleet ID and --fleet-pack PATH go together")
	}
	ids, err := parseInstallIDs(cmd, f.ids)
	return fleet.Source{IDs: ids, Paths: f.paths, AsOf: f.asOf}, err
}
