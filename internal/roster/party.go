package roster

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A Party is what one fleet's proved roster says about one party to calls. A store of call records takes it.
type Party struct {
	DID string
	// Vouched says that the store's operator named this fleet as the party's. Otherwise that is only the fleet's own word.
	Vouched bool
	// Fleets are those of one line of succession, oldest first. The logs held no other entry of them until AsOf.
	Fleets []FleetExtent
	AsOf   time.Time
	// Unseen, unless it is empty, says which anchored entries nobody could show. They may enrol other installs.
	Unseen string
	// Growing says that a fleet's folder has further entries, which may be anchored at any moment.
	Growing bool
	// Keys are the party's installs.
	Keys []*Key
	// Retentions are the fleet's, oldest first.
	Retentions []*Retention
}

// A FleetExtent says how many entries a fleet had anchored.
type FleetExtent struct {
	ID      anchor.ID `json:"id"`
	Entries uint64    `json:"entries"`
}

// NewestFleet returns the id of the fleet that is in use.
func (p *Party) NewestFleet() anchor.ID { return p.Fleets[len(p.Fleets)-1].ID }

// DIDs returns the parties that the fleet's enrolments name, sorted.
func (f *Fleet) DIDs() []string {
	var dids []string
	for _, key := range f.byID {
		if key.DID != "" {
			dids = append(dids, key.DID)
		}
	}
	slices.Sort(dids)
	return slices.Compact(dids)
}

// KeysOf returns the installs of the party with a DID. own has all the DIDs for which the fleet may speak.
//
// All keys of a chain anchor the same records, so none may drop out. A key that names none of
// those DIDs belongs to the party of the key before it or, failing that, of the first that names one.
func (f *Fleet) KeysOf(did string, own []string) []*Key {
	namesParty := func(key *Key) bool { return slices.Contains(own, key.DID) }
	var keys []*Key
	for _, machine := range f.Machines {
		for _, chain := range machine.Chains {
			first := slices.IndexFunc(chain.Keys, namesParty)
			if first < 0 {
				continue
			}
			party := chain.Keys[first].DID
			for _, key := range chain.Keys {
				if namesParty(key) {
					party = key.DID
				}
				if party == did {
					keys = append(keys, key)
				}
			}
		}
	}
	return keys
}
