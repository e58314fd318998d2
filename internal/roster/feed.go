package roster

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A Feed gives a monitor the roster of a fleet, from a copy that somebody keeps up to date.
// Package fleet makes one, since a monitor does no audits of its own.
type Feed struct {
	// IDs are those of the fleet, and of the fleets that it succeeds.
	IDs []anchor.ID
	// Stamp costs next to nothing, and changes whenever the copy does.
	Stamp func() string
	// Read holds the copy against what is anchored now, in the logs of a policy.
	Read func(context.Context, *policy.Policy) Reading
}

// A Reading is what a [Feed] found in its copy.
type Reading struct {
	// Fleet is nil if nothing was proved. If the copy is behind, it is the roster as far as the copy goes.
	Fleet *Fleet
	// Entries counts, for each fleet id, the anchored entries that Fleet accounts for.
	Entries map[anchor.ID]uint64
	// Faults is empty if the copy has all that is anchored.
	Faults []FeedFault
}

// A FeedFault is a finding about the copy of one fleet.
type FeedFault struct {
	Fleet          anchor.ID
	Reason, Detail string
}
