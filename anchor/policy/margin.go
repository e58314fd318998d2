package policy

import "slices"

// Margin says how far the given witnesses of p are from losing or gaining a quorum. If they are one, it is
// how many of them can fail, whichever those are, and leave one. If not, it is negative, and says how many
// more are needed at the least. Where three of four are needed, four have a margin of 1, three of 0, and none of -3.
//
// Under "quorum none" all of them can fail.
func (p *Policy) Margin(witnesses []*Witness) int {
	switch {
	case p.quorum == nil:
		return len(witnesses)
	case p.IsQuorum(witnesses):
		return p.quorum.changesUntil(false, witnesses) - 1
	default:
		return -p.quorum.changesUntil(true, witnesses)
	}
}

// changesUntil returns the fewest witnesses that must join the cosigners until m is satisfied, or leave them until it is not.
func (m *member) changesUntil(satisfied bool, cosigners []*Witness) int {
	if m.witness != nil {
		if slices.Contains(cosigners, m.witness) == satisfied {
			return 0
		}
		return 1
	}
	members := m.threshold
	if !satisfied {
		members = len(m.members) - m.threshold + 1
	}
	// The changes add up, because no witness belongs to two members.
	var changes []int
	for _, child := range m.members {
		changes = append(changes, child.changesUntil(satisfied, cosigners))
	}
	slices.Sort(changes)
	total := 0
	for _, n := range changes[:members] {
		total += n
	}
	return total
}

// InQuorum reports whether a witness of p counts towards the quorum. A policy may list others too.
func (p *Policy) InQuorum(w *Witness) bool { return p.quorum != nil && p.quorum.contains(w) }

func (m *member) contains(w *Witness) bool {
	return m.witness == w || slices.ContainsFunc(m.members, func(child *member) bool { return child.contains(w) })
}
