package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/internal/roster"
)

// Package audit rules on a chain's gaps. This file says which entries it may
// use for that, and gathers those that it did use (section 10.7 of the specification).

// erasuresFor returns those of a chain's keys, and of the other enrolled ids that a pack holds.
func (a *fleetAudit) erasuresFor(h *handed, chain *roster.Chain) []*roster.Erasure {
	ids := slices.AppendSeq(chain.IDs(), maps.Keys(h.ids))
	if h.ids == nil {
		for _, key := range chain.Machine.Keys {
			ids = append(ids, key.ID)
		}
	}
	return a.roster.ErasuresOf(ids)
}

// shareGaps returns the trials that have to be repeated, because their pack has gaps and holds
// several chains. It gives each what its siblings have shown of the records that they share.
func (a *fleetAudit) shareGaps(trials []*trial) []*trial {
	var repeated []*trial
	for _, t := range trials {
		if len(t.siblings) == 1 || len(t.report.Gaps) == 0 {
			continue
		}
		matched := map[*roster.Chain]uint64{}
		for _, other := range t.siblings {
			if other != t {
				matched[other.chain.Chain] = other.sharedRecords()
				t.otherCovers = append(t.otherCovers, other.covers)
			}
		}
		// Any pack can name another machine's id. That machine's erasures excuse only records that are shown to be its own too.
		for i, erasure := range t.erasures {
			chain := a.roster.Key(erasure.ID).Chain
			if chain != t.chain.Chain {
				t.erasures[i] = erasure.UpTo(matched[chain])
			}
		}
		repeated = append(repeated, t)
	}
	return repeated
}

// sharedRecords is how many of the pack's records some key of the trial's chain has anchored. A clone's pack
// matches no statement of a key that its original took later, and so the report's own count can be lower.
func (t *trial) sharedRecords() uint64 {
	var shared uint64
	for _, s := range t.series {
		shared = max(shared, s.Matched)
	}
	return shared
}

// exceptionsIn returns the entries that account for gaps in the audit that had these terms.
func (a *fleetAudit) exceptionsIn(terms *roster.Terms) []*Exception {
	var all []*Exception
	for erasure, records := range terms.Erased {
		all = append(all, &Exception{
			Kind: roster.KindErased, Install: erasure.ID, Reason: erasure.Reason, Omitted: records,
			Declared: erasure.Time, Early: erasure.IsEarly(a.DeclaredBefore), order: erasure.Order,
		})
	}
	for retention, records := range terms.Expired {
		all = append(all, a.retentionInForce(retention, records))
	}
	return all
}

func (a *fleetAudit) retentionInForce(retention *roster.Retention, records uint64) *Exception {
	return &Exception{
		Kind: roster.KindRetain, Reason: retention.Reason, Omitted: records, Seconds: uint64(retention.Age / time.Second),
		Declared: retention.Time, Early: retention.IsEarly(a.DeclaredBefore), order: retention.Order,
	}
}

// gapExceptions returns the erasures and retentions that are in force for a machine, oldest first.
func (a *fleetAudit) gapExceptions(machine *roster.Machine) []*Exception {
	byOrder := map[int]*Exception{}
	for _, chain := range machine.Chains {
		c := a.chains[chain]
		used := slices.Clone(c.exceptions)
		for _, t := range c.trials {
			used = append(used, t.exceptions...)
		}
		// Several copies of one chain leave out the same records, so only the greatest number counts.
		counted := map[int]uint64{}
		for _, e := range used {
			if byOrder[e.order] == nil {
				byOrder[e.order] = new(*e)
				byOrder[e.order].Omitted = 0
			}
			counted[e.order] = max(counted[e.order], e.Omitted)
		}
		for order, records := range counted {
			byOrder[order].Omitted += records
		}
	}
	return slices.SortedFunc(maps.Values(byOrder), func(a, b *Exception) int { return a.order - b.order })
}
