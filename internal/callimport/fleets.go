package callimport

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/fleet"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A NamedFleet is a fleet as the store's operator names it.
type NamedFleet struct {
	// DID is the party whose fleet it is, or empty if that is left to the fleet's own entries.
	DID string
	ID  anchor.ID
	// Path is its pack or its folder.
	Path string
}

// A PartyFleet is where one party's roster comes from: a fleet, and those that it succeeds.
//
// Each is proved by itself, from its own paths. If all were proved together, one
// party's pack could pose as another's, or its fleet as the successor of another's.
type PartyFleet struct {
	fleet.Source
	// DID is empty unless the operator gave it.
	DID string
	// Proved is the whole roster, once Prove has succeeded.
	Proved *fleet.Roster
	// all has every fleet that the operator named.
	all []NamedFleet
}

// GroupFleets returns one element for each party. asOf is as in [fleet.Source].
func GroupFleets(named []NamedFleet, asOf time.Time) []*PartyFleet {
	var groups []*PartyFleet
	for _, n := range named {
		i := slices.IndexFunc(groups, func(g *PartyFleet) bool { return g.DID == n.DID && (n.DID != "" || g.IDs[0] == n.ID) })
		if i < 0 {
			i = len(groups)
			groups = append(groups, &PartyFleet{Source: fleet.Source{AsOf: asOf}, DID: n.DID, all: named})
		}
		groups[i].IDs = append(groups[i].IDs, n.ID)
		groups[i].Paths = append(groups[i].Paths, n.Path)
	}
	return groups
}

// An UnprovedError says that a fleet's roster is not proved to be whole and current.
type UnprovedError struct {
	// Verdict has the findings of the fleet's audit, gravest first.
	store.Verdict
}

func (e *UnprovedError) Error() string {
	gravest := e.Findings[0]
	return strings.TrimSpace(fmt.Sprintf("%s: %s. %s", gravest.Reason, gravest.Detail, gravest.Cause))
}

// Prove audits the party's fleets, and returns what they say of it. warnf is told of what is left out.
func (pf *PartyFleet) Prove(ctx context.Context, o audit.Options, warnf func(string, ...any)) (*roster.Party, error) {
	proof, err := fleet.Prove(ctx, pf.Source, o)
	if err != nil {
		return nil, err
	}
	if pf.DID == "" && len(proof.Chains) == 1 && proof.Chains[0].Succeeds != (anchor.ID{}) {
		return nil, remedy.Errorf(remedy.WhoseFleet, "fleet %s claims to succeed fleet %s, as anybody's can, so name the party of both",
			pf.IDs[0], proof.Chains[0].Succeeds)
	}
	if !proof.Usable() {
		return nil, pf.unproved(proof)
	}
	if len(proof.Rosters) > 1 {
		return nil, fmt.Errorf("the fleets that are named for %s do not succeed one another; a party has one fleet", pf.DID)
	}
	proved := proof.Rosters[0]
	own, err := pf.ownDIDs(proved)
	if err != nil {
		return nil, err
	}
	party := &roster.Party{DID: own[0], Vouched: pf.DID != "", AsOf: proved.Chains[0].AsOf, Keys: proved.KeysOf(own[0], own)}
	party.Retentions = proved.Retentions
	for _, chain := range proved.Chains {
		party.Fleets = append(party.Fleets, roster.FleetExtent{ID: chain.ID, Entries: chain.Report.Anchored})
		party.Growing = party.Growing || chain.Report.Unanchored > 0
		if chain.AsOf.Before(party.AsOf) {
			party.AsOf = chain.AsOf
		}
	}
	if len(proof.Findings) > 0 {
		party.Unseen = proof.Findings[0].Detail
		warnf("%s; no check of %s will pass", party.Unseen, party.DID)
	}
	warnAbout(party, proved, own, warnf)
	pf.Proved = proved
	return party, nil
}

// warnAbout says what was taken on trust, and what was left out.
func warnAbout(party *roster.Party, proved *fleet.Roster, own []string, warnf func(string, ...any)) {
	others := slices.DeleteFunc(proved.DIDs(), func(did string) bool { return slices.Contains(own, did) })
	switch {
	case !party.Vouched:
		warnf("fleet %.8s… is taken to be that of %s, on its own word", party.NewestFleet(), party.DID)
	case len(others) > 0:
		warnf("fleet %.8s… is that of %s, so its claim to installs of %s is ignored", party.NewestFleet(), party.DID, listDIDs(others))
	}
	if len(party.Keys) == 0 {
		warnf("fleet %.8s… enrols no install for %s", party.NewestFleet(), party.DID)
	}
}

func (pf *PartyFleet) unproved(proof *fleet.Proof) error {
	verdict := noFindings()
	for _, f := range proof.Findings {
		verdict.Merge(verdictOf(a2a.Finding{Reason: a2a.Reason(f.Reason), Detail: f.Detail, Cause: f.Advice, Party: pf.DID, Install: f.Install}))
	}
	return &UnprovedError{verdict}
}

// ownDIDs returns the party's DID, and then any others for which the operator named the same fleet.
func (pf *PartyFleet) ownDIDs(proved *fleet.Roster) ([]string, error) {
	if pf.DID != "" {
		own := []string{pf.DID}
		for _, n := range pf.all {
			if n.DID != "" && slices.Contains(pf.IDs, n.ID) {
				own = append(own, n.DID)
			}
		}
		return own, nil
	}
	id := pf.IDs[0]
	claimed := proved.DIDs()
	switch {
	case len(claimed) == 0:
		return nil, remedy.Errorf(remedy.WhoseFleet, "fleet %s enrols no install with a DID", id)
	case len(claimed) > 1:
		return nil, remedy.Errorf(remedy.WhoseFleet, "fleet %s enrols installs for several parties: %s", id, listDIDs(claimed))
	case slices.ContainsFunc(pf.all, func(n NamedFleet) bool { return n.DID == claimed[0] }):
		return nil, remedy.Errorf(remedy.WhoseFleet, "fleet %s claims to be that of %s, for which a fleet is named already", id, claimed[0])
	}
	if err := a2a.CheckDID(claimed[0]); err != nil {
		return nil, fmt.Errorf("the party of fleet %s: %w", id, err)
	}
	return claimed, nil
}

// listDIDs quotes the first few of a fleet's DIDs, which may be any text.
func listDIDs(dids []string) string {
	const shown = 3
	list := strings.Trim(fmt.Sprintf("%.100q", dids[:min(shown, len(dids))]), "[]")
	if len(dids) > shown {
		list += fmt.Sprintf(" and %d more", len(dids)-shown)
	}
	return list
}

// Reconcile refuses parties whose fleets claim the same DID or the same install. A text
// roster is the operator's word, so an install that it gives to another is taken out of a party's keys.
func Reconcile(lines []roster.Line, parties []*roster.Party, warnf func(string, ...any)) error {
	listedFor := map[anchor.ID]string{}
	// claimant says who has spoken for each DID.
	claimant := map[string]string{}
	for _, line := range lines {
		if did, ok := line.Party(); ok {
			listedFor[line.ID] = did
			claimant[did] = "the roster"
		}
	}
	enrolledBy := map[anchor.ID]*roster.Party{}
	for _, party := range parties {
		if claimant[party.DID] != "" && !party.Vouched {
			return remedy.Errorf(remedy.WhoseFleet, "both fleet %s and %s have installs for %s", party.NewestFleet(), claimant[party.DID], party.DID)
		}
		claimant[party.DID] = "fleet " + party.NewestFleet().String()
		party.Keys = slices.DeleteFunc(party.Keys, func(key *roster.Key) bool {
			owner, isListed := listedFor[key.ID]
			isAnothers := isListed && owner != party.DID
			if isAnothers {
				warnf("the roster gives install %.8s… to %s, so the claim of fleet %.8s… to it is ignored", key.ID, owner, party.NewestFleet())
			}
			return isAnothers
		})
		for _, key := range party.Keys {
			if other, ok := enrolledBy[key.ID]; ok {
				return remedy.Errorf(remedy.WhoseInstall, "the fleets of both %s and %s enrol install %s", other.DID, party.DID, key.ID)
			}
			enrolledBy[key.ID] = party
		}
	}
	return nil
}

// TakeFleets proves the parties' fleets, and adds their installs to the import. It comes before [Import.Plan].
func (imp *Import) TakeFleets(ctx context.Context, fleets []*PartyFleet, o audit.Options) error {
	var parties []*roster.Party
	for _, pf := range fleets {
		party, err := pf.Prove(ctx, o, imp.Warnf)
		if err != nil {
			return err
		}
		parties = append(parties, party)
	}
	if err := Reconcile(imp.Roster, parties, imp.Warnf); err != nil {
		return err
	}
	imp.parties = parties
	imp.enrolled = map[anchor.ID]*roster.Key{}
	for _, party := range parties {
		for _, key := range party.Keys {
			imp.enrolled[key.ID] = key
		}
	}
	return nil
}

// inOneChain reports whether a fleet says that two installs are keys of the same chain.
func (imp *Import) inOneChain(a, b anchor.ID) bool {
	keyA, keyB := imp.enrolled[a], imp.enrolled[b]
	return keyA != nil && keyB != nil && keyA.Chain == keyB.Chain
}
