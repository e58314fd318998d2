package roster

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
)

// A Fleet is what the entries of a fleet, and of the fleets that it succeeds, add up to. The zero value has no machines.
type Fleet struct {
	// Machines are in the order of their first enrolment.
	Machines []*Machine
	// Retentions are oldest first.
	Retentions []*Retention

	// excuses counts the erasures and retentions so far.
	excuses int
	byName  map[string]*Machine
	byID    map[anchor.ID]*Key
	// current has the chain that a new key joins.
	current map[machineWith]*Chain
}

// A machineWith is a machine and one of its counterparties, or "" for the chains that have none.
type machineWith struct {
	machine *Machine
	with    string
}

// A Machine is whatever has one name in the roster: a laptop, a server, or a pool of CI runners.
type Machine struct {
	// Name is a stranger's text.
	Name string
	// Keys are in the order of their enrolment, and Chains in that of their first keys.
	Keys   []*Key
	Chains []*Chain
}

// A Chain is one file of records, which all of its keys have anchored in turn.
type Chain struct {
	Machine *Machine
	// Number counts the machine's chains, from 1.
	Number int
	Keys   []*Key
	// Job says that the chain has one key, whose series is expected to close.
	Job bool
	// Replaced is the enrolment with which the machine started another chain in this one's place, or nil.
	Replaced *Place

	// order is how many keys the fleet had enrolled before this chain's first.
	order int
}

// A Key is an install's id, with all that the roster says of it.
type Key struct {
	ID    anchor.ID
	Chain *Chain
	// DID, if set, is the party whose calls the chain holds, and With its only counterparty there.
	DID, With string
	Enrolled  Place
	// Retired and Lost are nil unless an entry says so.
	Retired *Retirement
	Lost    *Loss
	// Erasures are oldest first.
	Erasures []*Erasure
}

// A Place says where an entry stands, and by when it was anchored.
type Place struct {
	// Number counts the entries of its own fleet, from 1.
	Number uint64
	// Time is that of the receipt for the statement at Index in Log, which covers the entry.
	// They are zero if the entry has not been audited.
	Time  time.Time
	Log   string
	Index uint64
	// EarliestIndex is one below which no statement in Log covers the entry.
	EarliestIndex uint64
	// IsEarliest says that no receipt gives the entry an earlier time.
	IsEarliest bool
}

// A Retirement says that a key is no longer in use.
type Retirement struct {
	Place
	Reason string
}

// A Loss is an exception: it says that a key's records after number After are gone.
type Loss struct {
	Place
	Reason     string
	After      uint64
	Statements []NamedStatement
}

// AppliesTo reports whether the loss excuses a series whose latest statement has that many records and that root.
// It excuses none that has grown since, so nothing can be declared in advance.
func (l *Loss) AppliesTo(records uint64, root anchor.Hash) bool {
	return l != nil && slices.Contains(l.Statements, NamedStatement{records, root})
}

// IsEarly reports whether the entry is shown to be from before a time. It is false if that time is zero.
func (p Place) IsEarly(before time.Time) bool {
	// Witnesses round down to a second, so an entry of that very second may have come after it.
	return !p.Time.IsZero() && p.Time.Before(before.Truncate(time.Second))
}

// IsLate reports whether there is such a time, and the entry is not shown to be from before it.
func (p Place) IsLate(before time.Time) bool { return !before.IsZero() && !p.IsEarly(before) }

// Key returns nil if the id is not enrolled.
func (f *Fleet) Key(id anchor.ID) *Key { return f.byID[id] }

// Machine returns nil if no machine has that name.
func (f *Fleet) Machine(name string) *Machine { return f.byName[name] }

// Apply takes the next entry. One that makes no sense at this point, such as a second enrolment of an id, changes nothing.
func (f *Fleet) Apply(e Entry, place Place) {
	key := f.Key(e.ID)
	switch {
	case e.Kind == KindEnrol && key == nil:
		f.enrol(e, place, false)
	case e.Kind == KindRetire && key != nil && key.Retired == nil:
		key.Retired = &Retirement{Place: place, Reason: e.Reason}
	case e.Kind == KindLost && key != nil:
		key.Lost = &Loss{Place: place, Reason: e.Reason, After: *e.After, Statements: e.Statements}
	case e.Kind == KindErased && key != nil:
		f.erase(key, e, place)
	case e.Kind == KindRetain:
		f.retain(e, place)
	}
}

// ApplyDisowned takes an entry that a fleet made after the last one that its successor stands by.
// Such an enrolment still binds, or succession would be a way to drop machines. A retention still ends the one
// before it. Nothing else counts, so an enrolment neither puts an earlier chain to rest, nor frees its own from heartbeats as a job.
func (f *Fleet) ApplyDisowned(e Entry, place Place) {
	if e.Kind == KindEnrol && f.Key(e.ID) == nil {
		f.enrol(e, place, true)
	}
	if e.Kind == KindRetain {
		f.endRetention(place)
	}
}

func (f *Fleet) enrol(e Entry, place Place, disowned bool) {
	if f.byID == nil {
		f.byID = map[anchor.ID]*Key{}
		f.byName = map[string]*Machine{}
		f.current = map[machineWith]*Chain{}
	}
	machine := f.byName[e.Machine]
	if machine == nil {
		machine = &Machine{Name: e.Machine}
		f.byName[e.Machine] = machine
		f.Machines = append(f.Machines, machine)
	}
	chain := f.chainFor(machine, e, place, disowned)
	if len(chain.Keys) == 0 {
		chain.order = len(f.byID)
	}
	key := &Key{ID: e.ID, Chain: chain, DID: e.DID, With: e.With, Enrolled: place}
	chain.Keys = append(chain.Keys, key)
	machine.Keys = append(machine.Keys, key)
	f.byID[e.ID] = key
}

// chainFor returns the chain that an enrolment's key belongs to, and starts it if need be.
func (f *Fleet) chainFor(m *Machine, e Entry, place Place, disowned bool) *Chain {
	current := f.current[machineWith{m, e.With}]
	if current != nil && !e.Job && !e.NewChain {
		return current
	}
	chain := &Chain{Machine: m, Number: len(m.Chains) + 1, Job: e.Job && !disowned}
	m.Chains = append(m.Chains, chain)
	if e.Job {
		return chain
	}
	if current != nil && !disowned {
		current.Replaced = &place
	}
	f.current[machineWith{m, e.With}] = chain
	return chain
}

// Compare orders chains, of any machines, by the enrolment of their first keys.
func (c *Chain) Compare(other *Chain) int { return c.order - other.order }

// IDs returns those of the chain's keys, in order.
func (c *Chain) IDs() []anchor.ID {
	ids := make([]anchor.ID, len(c.Keys))
	for i, key := range c.Keys {
		ids[i] = key.ID
	}
	return ids
}

// RestingEntry returns the entry since which no further statement is expected: the one that
// replaced the chain, or that retired the last of its keys. It returns nil if there is none.
func (c *Chain) RestingEntry() *Place {
	var allRetired *Place
	for _, key := range c.Keys {
		if key.Retired == nil {
			return c.Replaced
		}
		if allRetired == nil || key.Retired.Time.After(allRetired.Time) {
			allRetired = &key.Retired.Place
		}
	}
	if c.Replaced != nil && c.Replaced.Time.Before(allRetired.Time) {
		return c.Replaced
	}
	return allRetired
}

// AtRest reports whether no further statement is expected.
func (c *Chain) AtRest() bool { return c.RestingEntry() != nil }
