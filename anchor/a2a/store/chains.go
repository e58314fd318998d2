package store

import (
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// chainsQuery gives how much the store has of each install's chain. Its last column is the time up to
// which the store has all that the install had written. That is the time of the import's lookups, unless
// records may have been waiting for an anchor. If no time is known then, it is 1, since 0 would mean "as of as_of".
const chainsQuery = `
	SELECT party, did, key, covered, as_of, noted < covered,
		iif(` + recordsMayBeWaiting + `,
			coalesce((` + beforeLastStatement + `), 1),
			max(looked_up, as_of))
	FROM installs i JOIN parties p ON p.id = i.party `

// recordsMayBeWaiting holds if the evidence of install i had records without an anchor, and no newer key
// of the same chain has anchored them. The first release, which left looked_up at 0, did not note whether it had.
const recordsMayBeWaiting = `
	looked_up = 0
	OR (waiting AND NOT EXISTS (
		SELECT 1 FROM installs next
		WHERE next.party = i.party AND next.first_leaf = i.first_leaf AND next.covered > i.covered
			AND ` + notOnAnotherMachine + `
	))`

// notOnAnotherMachine holds unless a fleet puts the installs i and next on two machines. A clone starts with the same records.
const notOnAnotherMachine = `(
	SELECT min(CAST(value AS TEXT) ->> 'machine') IS max(CAST(value AS TEXT) ->> 'machine') FROM settings
	WHERE name IN ('` + enrolmentSetting + `' || i.key, '` + enrolmentSetting + `' || next.key))`

// beforeLastStatement gives a time by which install i had not yet read its chain for the last statement that
// the store has. A statement can be long under way, so its own time is too late. But it is made only once
// the one before has its receipt, so the time of that one serves. Only the log's word for it counts, less
// two seconds: one for rounding, and one by which the log's archive may trail.
const beforeLastStatement = `
	SELECT iif(earliest AND NOT unconfirmed, time - 2000000, NULL)
	FROM anchors
	WHERE install = i.id AND last < i.covered
		AND time < (SELECT time FROM anchors WHERE install = i.id AND last >= i.covered ORDER BY last LIMIT 1)
	ORDER BY last DESC
	LIMIT 1`

// chains returns those of one party, or of all for "". A party learns neither the installs nor the
// sizes of another's, by which it could count that party's calls: they become one, as old as the oldest.
func (snap *snapshot) chains(party string) ([]a2a.Chain, error) {
	query := chainsQuery
	var args []any
	if party != "" {
		query += `WHERE did = ? `
		args = append(args, party)
	}
	query += `ORDER BY i.id`

	all := []a2a.Chain{}
	// mergedAt says where in all is the one chain that stands for a group of another party's.
	type group struct {
		owner int64
		// forOthers is for the chains that are enrolled for other counterparties than the viewer.
		forOthers bool
	}
	mergedAt := map[group]int{}
	var notesUnread bool
	var owner, asOf, searchedUntil int64
	var did, key string
	var records uint64
	columns := []any{&owner, &did, &key, &records, &asOf, &notesUnread, &searchedUntil}
	err := eachRow(snap.ctx, snap, query, args, columns, func() error {
		chain := a2a.Chain{Party: did, AsOf: fromMicros(asOf), SearchedUntil: fromMicros(searchedUntil), NotesUnread: notesUnread}
		if err := snap.addFleetsWord(&chain, key, records); err != nil {
			return err
		}
		gaps, err := readKeptGaps(snap.ctx, snap, key)
		if err != nil {
			return err
		}
		chain.Gaps = gaps.forPairing()
		if snap.viewer == operatorID || snap.viewer == owner {
			id, err := anchor.ParseID(key)
			chain.Install = id
			chain.Records = records
			all = append(all, chain)
			return err
		}
		in := group{owner, !chain.MayHold(snap.viewerDID)}
		i, seen := mergedAt[in]
		if !seen {
			mergedAt[in] = len(all)
			chain.Gaps = withoutNumbers(chain.Gaps)
			all = append(all, chain)
			return nil
		}
		all[i].AsOf = earlier(all[i].AsOf, chain.AsOf)
		all[i].SearchedUntil = earlier(all[i].SearchedUntil, chain.SearchedUntil)
		all[i].Lost = all[i].Lost || chain.Lost
		all[i].NotesUnread = all[i].NotesUnread || chain.NotesUnread
		all[i].Gaps = withoutNumbers(all[i].Gaps, chain.Gaps)
		return nil
	})
	return all, err
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
