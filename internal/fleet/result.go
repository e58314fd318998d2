package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// A Result is the audit of an anchored roster and of its machines. It is also the JSON of "anchorlog audit --fleet".
type Result struct {
	OK bool `json:"ok"`
	// Reason is that of the first finding, which is the gravest.
	Reason audit.Reason `json:"reason,omitempty"`
	// Findings are all that there are: about the roster, about files, and about each machine.
	Findings []Finding `json:"findings"`
	// Exceptions counts the entries that are in force, each once. A verdict of OK must never be shown without it.
	Exceptions int `json:"exceptions"`
	// Counts are the sums of the machines'.
	Counts
	// AsOf is the time of the oldest lookup that the result rests on. It is zero if one is missing.
	AsOf           time.Time `json:"asOf,omitzero"`
	DeclaredBefore time.Time `json:"declaredBefore,omitzero"`
	// Since is the start of the period that the auditor asked about, or zero.
	Since time.Time `json:"since,omitzero"`
	// Notes are worth reading, and change no verdict.
	Notes []string `json:"notes"`

	// RosterProved is false if the audit ended with the roster, so that no machine was checked.
	RosterProved bool `json:"rosterProved"`
	// Fleets are the fleets' own chains: oldest first, if the roster could be proved.
	Fleets []*OwnChain `json:"fleets"`
	// Enrolled is the number of machines in the roster. Only is set if just the one with that name was audited.
	Enrolled int    `json:"enrolled"`
	Only     string `json:"only,omitempty"`
	// Machines are in the order of their enrolment. There are none if the roster could not be proved.
	// They have to stay the last member, because the command prints them one at a time.
	Machines []*Machine `json:"machines"`
}

// A Finding is one about a machine or, if Machine is empty, about the roster or a file.
type Finding struct {
	audit.Finding
	Machine string `json:"machine,omitempty"`
}

// IsLateEnrolment tells a key that was enrolled too late from the other findings with the reason Declared.
func IsLateEnrolment(f audit.Finding) bool { return strings.HasSuffix(f.Advice, adviceLateEnrol) }

// A Machine is the result for one name in the roster. Its name and the reasons in it are a stranger's text.
type Machine struct {
	Name     string          `json:"name"`
	OK       bool            `json:"ok"`
	Reason   audit.Reason    `json:"reason,omitempty"`
	Findings []audit.Finding `json:"findings"`
	Notes    []string        `json:"notes"`
	Counts
	// LastAnchor is a time by which its most recent statement was in a log. It is zero if there is none, or if no receipt dates it.
	LastAnchor time.Time    `json:"lastAnchor,omitzero"`
	Keys       []*Key       `json:"keys"`
	Exceptions []*Exception `json:"exceptions"`
	Chains     []*Chain     `json:"chains"`
}

// Key returns the machine's key with that id, or nil.
func (m *Machine) Key(id anchor.ID) *Key {
	i := slices.IndexFunc(m.Keys, func(key *Key) bool { return key.ID == id })
	if i < 0 {
		return nil
	}
	return m.Keys[i]
}

// A Key is one of a machine's ids.
type Key struct {
	ID anchor.ID `json:"id"`
	// Chain is the number of the machine's chain that the key anchors, from 1.
	Chain int `json:"chain"`
	// Enrolled is a time by which the enrolment was anchored.
	Enrolled time.Time `json:"enrolled,omitzero"`
	// AnchoredFirst marks a key that has records, and is not shown to have been enrolled before it anchored any.
	AnchoredFirst bool   `json:"anchoredFirst"`
	Job           bool   `json:"job"`
	DID           string `json:"did,omitempty"`
	With          string `json:"with,omitempty"`
	// Retired is nil unless the fleet has said that the key is out of use.
	Retired *Retirement `json:"retired,omitempty"`

	// Anchored is the most records that a latest statement of the key covers. It is nil if a lookup is missing.
	Anchored *uint64 `json:"anchored"`
	// Closed says that the key has a series, and that all of them are closed.
	Closed     bool      `json:"closed"`
	LastAnchor time.Time `json:"lastAnchor,omitzero"`
}

// A Retirement says by when, and why, a key was taken out of use.
type Retirement struct {
	Declared time.Time `json:"declared,omitzero"`
	Reason   string    `json:"reason"`
}

// An Exception is an entry that is in force for a machine.
type Exception struct {
	// Kind is roster.KindLost, roster.KindErased or roster.KindRetain.
	Kind roster.Kind `json:"kind"`
	// Install is zero for a retention, which is about every machine.
	Install anchor.ID `json:"install,omitzero"`
	Reason  string    `json:"reason"`
	// Declared is a time by which the declaration was anchored. Early says that this is before the auditor's time.
	Declared time.Time `json:"declared,omitzero"`
	Early    bool      `json:"early"`

	// These are a loss's. Of the key's Records anchored records, the first Proved were
	// checked. Those up to After are said to survive, and the rest to be lost or replaced.
	After   uint64 `json:"after"`
	Records uint64 `json:"records"`
	Proved  uint64 `json:"proved"`

	// Omitted is how many of the machine's records an erasure or a retention accounts for.
	Omitted uint64 `json:"omitted,omitempty"`
	// Seconds is the age at which records expire, for a retention.
	Seconds uint64 `json:"seconds,omitempty"`

	// order is that of an erasure or a retention, which can be in force for several machines. It is 0 for a loss.
	order int
}

// MarshalJSON gives the members of a loss, in which 0 means something, only to a loss.
func (e Exception) MarshalJSON() ([]byte, error) {
	type members Exception
	if e.Kind == roster.KindLost {
		return json.Marshal(members(e))
	}
	return json.Marshal(struct {
		members
		After   uint64 `json:"after,omitempty"`
		Records uint64 `json:"records,omitempty"`
		Proved  uint64 `json:"proved,omitempty"`
	}{members: members(e)})
}

// InForce returns each of the exceptions that Exceptions counts. Its Omitted is the sum over all machines.
func (r *Result) InForce() []*Exception {
	var all []*Exception
	byOrder := map[int]*Exception{}
	for _, m := range r.Machines {
		for _, e := range m.Exceptions {
			if sum, ok := byOrder[e.order]; ok && e.order > 0 {
				sum.Omitted += e.Omitted
				continue
			}
			byOrder[e.order] = new(*e)
			all = append(all, byOrder[e.order])
		}
	}
	return all
}

// A Chain is the result for one of a machine's chains.
type Chain struct {
	Installs []anchor.ID `json:"installs"`
	Job      bool        `json:"job"`
	// AtRest says that no further statement is expected of it.
	AtRest bool `json:"atRest"`
	// AsOf is the time of its oldest lookup, or zero if one is missing.
	AsOf time.Time `json:"asOf,omitzero"`
	// Reports has one for each pack or home that was held against the chain: usually one, and none if
	// nothing was handed over. In a whole fleet's audit, each has its ranges joined into one for each policy.
	Reports []*audit.Report `json:"reports"`
	// Gaps is for a chain of which nothing was handed over. It has one, from record 1, for each key whose records are all old.
	// The gaps of any other chain are in its Reports.
	Gaps []audit.Gap `json:"gaps,omitempty"`
}

// GravestFirst returns the machines in the order in which a person should read them.
// Of those that pass, the ones with exceptions come first.
func (r *Result) GravestFirst() []*Machine {
	return slices.SortedStableFunc(slices.Values(r.Machines), func(a, b *Machine) int {
		if a.Reason != b.Reason {
			return a.Reason.Compare(b.Reason)
		}
		return min(1, len(b.Exceptions)) - min(1, len(a.Exceptions))
	})
}
