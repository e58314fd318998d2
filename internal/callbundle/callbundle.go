// Package callbundle makes and judges bundles. A bundle is one file with all the calls between two parties in a period.
//
// The arbiter's [Terms] say who the parties are and what the period is. Nothing in the file does. [Open] proves the two
// rosters and imports the file's packs into a temporary store (open.go), finds out whether any chain is lacking
// (complete.go), and lets that store pair the calls (judge.go). Whatever the file's maker could have caused is
// a doubt about the file, and never a finding against a party.
//
// [Make] gathers evidence (gather.go), keeps out what is about others (privacy.go), and writes the file (make.go).
// Package callfile has the format.
package callbundle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/callimport"
)

// Terms are what an arbiter brings.
type Terms struct {
	Policy *policy.Policy
	// Fleets name the two parties. A party whose fleet succeeds another has several. Only [Make] reads their paths.
	Fleets []callimport.NamedFleet
	// Since and Until bound the period. Since may be zero.
	Since, Until time.Time
	// RostersAsOf, if it is later than the period demands, is the time up to which the rosters must be complete.
	RostersAsOf time.Time
	Rules       a2a.Rules
	// Documents are DID documents for which the arbiter vouches.
	Documents []*a2a.Document
	// AskLogs holds the file against the logs too, which Client reaches.
	AskLogs bool
	Client  client.Options
}

// parties returns the DIDs, each once.
func (t *Terms) parties() []string {
	var dids []string
	for _, named := range t.Fleets {
		if !slices.Contains(dids, named.DID) {
			dids = append(dids, named.DID)
		}
	}
	return dids
}

// Validate says what keeps the terms from being used.
func (t *Terms) Validate() error {
	parties := t.parties()
	switch {
	case slices.Contains(parties, ""):
		return errors.New("each fleet needs its party's DID, as DID=ID")
	case len(parties) != 2:
		return fmt.Errorf("a bundle is about two parties, and fleets are named for %d", len(parties))
	case !t.Since.Before(t.Until):
		return errors.New("the period has to end after it starts")
	}
	return nil
}

func (t *Terms) grace() time.Duration {
	if t.Rules.Grace == nil {
		return a2a.DefaultGrace
	}
	return max(0, *t.Rules.Grace)
}

// due returns the time by which an honest party has anchored every call that ended in the period.
func (t *Terms) due() time.Time { return t.Until.Add(t.grace()) }

// counterparty returns the other of the two parties.
func (t *Terms) counterparty(party string) string {
	parties := t.parties()
	if party == parties[0] {
		return parties[1]
	}
	return parties[0]
}

// isBetweenParties reports whether a call is from one of the two to the other.
func (t *Terms) isBetweenParties(caller, callee string) bool {
	return slices.Contains(t.parties(), caller) && callee == t.counterparty(caller)
}

// isAbout reports whether any of the records with one callId puts that call between the parties and in the period.
// So one party cannot date a call out of it. Nor can the file's maker, as a receipt can only bring a call in.
func (t *Terms) isAbout(entries []a2a.Entry) bool {
	return slices.ContainsFunc(entries, func(e a2a.Entry) bool {
		if e.Record == nil {
			return true
		}
		request, response := e.Record.Times()
		wasAnchoredInTime := !e.AnchoredBy.IsZero() && e.AnchoredBy.Add(time.Second).Before(t.Until)
		beganInTime := request.Before(t.Until) || wasAnchoredInTime
		endedEarlier := request.Before(t.Since) && response.Before(t.Since)
		return t.isBetweenParties(e.Record.CallerDID, e.Record.CalleeDID) && beganInTime && !endedEarlier
	})
}
