package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// An IdleKey had anchored no record in a period: as of AsOf it had only Records, which were anchored by AnchoredBy.
type IdleKey struct {
	ID               anchor.ID
	Records          uint64
	AnchoredBy, AsOf time.Time
}

// IdleKeys returns those of some keys that the fleets' packs prove to have anchored no record from o.Since until o.AsOf.
// It asks no log, and also uses o.Policy.
func (r *Roster) IdleKeys(ctx context.Context, ids []anchor.ID, o audit.Options) ([]IdleKey, error) {
	o.Policy = o.Policy.Remembering()
	spares, err := loadSpares(r, func(origin string) bool { return o.Policy.Log(origin) != nil })
	if err != nil {
		return nil, err
	}
	defer spares.close()
	var all []IdleKey
	for _, id := range ids {
		terms := &roster.Terms{SpareLookup: spares.lookup, SpareReceipt: spares.receipt}
		lookups, _, err := audit.Lookup(ctx, id, 0, audit.Options{Policy: o.Policy, AsOf: o.AsOf, Offline: true, Fleet: terms})
		if err != nil {
			return nil, err
		}
		doubts := slices.DeleteFunc(lookups.Findings, hasReason(audit.NeverAnchored))
		if len(doubts) > 0 || lookups.AsOf.Before(o.AsOf) {
			continue
		}
		key := IdleKey{ID: id, Records: lookups.Anchored, AsOf: lookups.AsOf}
		allOld := true
		// A key without a loss is named here, since records that are declared lost may be from the period too.
		for _, s := range demanded(&roster.Key{ID: id}, lookups, terms.Series) {
			allOld = allOld && !s.RecordsBy.IsZero() && s.RecordsBy.Before(o.Since)
			if s.RecordsBy.After(key.AnchoredBy) {
				key.AnchoredBy = s.RecordsBy
			}
		}
		if allOld {
			all = append(all, key)
		}
	}
	return all, nil
}
