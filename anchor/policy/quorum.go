package policy

import (
	"slices"
	"time"
)

// A member is a witness or a group. A witness is satisfied if it has cosigned, and
// a group if at least threshold of its members are satisfied.
type member struct {
	witness   *Witness // nil for a group
	threshold int
	members   []*member
}

// reached goes through the cosignatures' times in the order that cmp gives, and
// returns the one with which m becomes satisfied. It reports false if m never does.
func (m *member) reached(times map[*Witness]time.Time, cmp func(a, b time.Time) int) (time.Time, bool) {
	if m.witness != nil {
		t, ok := times[m.witness]
		return t, ok
	}
	var met []time.Time
	for _, child := range m.members {
		if t, ok := child.reached(times, cmp); ok {
			met = append(met, t)
		}
	}
	if len(met) < m.threshold {
		return time.Time{}, false
	}
	slices.SortFunc(met, cmp)
	return met[m.threshold-1], true
}

// overlap returns the fewest witnesses that two sets of cosigners must have in
// common if each of them satisfies m.
func (m *member) overlap() int {
	if m.witness != nil {
		return 1
	}
	// Two choices of k members out of n share at least 2k-n of them.
	sharedMembers := max(0, 2*m.threshold-len(m.members))
	// At worst, those are the members with the least overlap of their own. The
	// overlaps add up, because no witness belongs to two members.
	var overlaps []int
	for _, child := range m.members {
		overlaps = append(overlaps, child.overlap())
	}
	slices.Sort(overlaps)
	total := 0
	for _, overlap := range overlaps[:sharedMembers] {
		total += overlap
	}
	return total
}

// Overlap returns the fewest witnesses that any two quorums share. So many must lie for a log to show two histories.
func (p *Policy) Overlap() int {
	if p.quorum == nil {
		return 0
	}
	return p.quorum.overlap()
}

// IsQuorum reports whether the given witnesses of p make a quorum.
func (p *Policy) IsQuorum(witnesses []*Witness) bool {
	if p.quorum == nil {
		return true
	}
	times := make(map[*Witness]time.Time, len(witnesses))
	for _, w := range witnesses {
		times[w] = time.Time{}
	}
	_, ok := p.quorum.reached(times, time.Time.Compare)
	return ok
}

// Warnings says in what ways the policy is too weak to stop a log from showing
// two histories. Commands that take a policy should print them.
func (p *Policy) Warnings() []string {
	switch {
	case p.quorum == nil:
		return []string{`the policy says "quorum none": no witness checks the log, and nothing has a time`}
	case p.quorum.overlap() == 0:
		return []string{"two quorums of this policy need not share a witness, " +
			"so the log could show two histories with no witness lying; require more than half of the witnesses"}
	}
	return nil
}
