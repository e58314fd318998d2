package store

import (
	"context"
	"database/sql"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/audit"
)

// The anchors table divides each chain into runs of records. A row gives the last record of a run and the
// time by which the run existed. With the rows (3, 9:00) and (7, 9:05), records 4 to 7 existed by 9:05.
// earliest says that no receipt gives them an earlier time, and unconfirmed that only a pack said so.

// rangesPerCommit bounds the time for which keepTimes holds up other writers.
const rangesPerCommit = 500

// keepTimes gives each record the earliest time that any import has proved.
func (imp *importer) keepTimes(ctx context.Context, evidence *audited) error {
	for ranges := range slices.Chunk(evidence.ranges, rangesPerCommit) {
		err := imp.write(ctx, func(tx *sql.Tx) error {
			for _, r := range ranges {
				if err := imp.keepTime(ctx, tx, r); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !evidence.confirmed || evidence.Anchored <= imp.timed {
		return nil
	}
	imp.timed = evidence.Anchored
	return imp.exec(ctx, `UPDATE installs SET timed = ? WHERE id = ?`, imp.timed, imp.installRow)
}

// mergeRange is the three steps of keepTime. ?1 is the install. ?2, ?3 and ?4 are the range's first record,
// last record and time, and ?8 says whether it is exact. ?5, ?6 and ?7 describe the run that ?3 is in so far.
const mergeRange = `
	-- Split the run, so that a row ends where the range does.
	INSERT OR IGNORE INTO anchors VALUES (?1, ?3, ?5, ?6, ?7);

	-- Improve the later times up to there. Times rise, so those rows follow the last that is early enough.
	UPDATE anchors SET time = ?4, earliest = 0, unconfirmed = 0
	WHERE install = ?1 AND last <= ?3 AND time > ?4
		AND last > coalesce((
			SELECT last FROM anchors
			WHERE install = ?1 AND last < ?3 AND time <= ?4
			ORDER BY last DESC
			LIMIT 1
		), 0);

	-- Note it if the log says that the records of the range have no earlier receipt.
	UPDATE anchors SET earliest = 1, unconfirmed = 0
	WHERE ?8 AND install = ?1 AND last BETWEEN ?2 AND ?3`

// keepTime merges one range into the anchors. Its time also bounds all earlier records,
// but that no earlier receipt exists is known only of the range's own.
func (imp *importer) keepTime(ctx context.Context, tx *sql.Tx, r audit.Range) error {
	by := r.By.UnixMicro()
	// run is the one that holds the range's last record. If there is none, a new one gets the range's time.
	var run struct {
		last                  uint64
		time                  int64
		earliest, unconfirmed bool
	}
	run.time = by
	const query = `
		SELECT last, time, earliest, unconfirmed FROM anchors
		WHERE install = ? AND last >= ?
		ORDER BY last
		LIMIT 1`
	_, err := firstRow(ctx, tx, query, []any{imp.installRow, r.Last}, &run.last, &run.time, &run.earliest, &run.unconfirmed)
	if err != nil {
		return err
	}
	timeIsKnown := run.last == r.Last && run.time <= by
	provesEarliest := r.Exact && (!run.earliest || run.unconfirmed)
	if timeIsKnown && !provesEarliest {
		return nil
	}
	_, err = tx.ExecContext(ctx, mergeRange,
		imp.installRow, r.First, r.Last, by, run.time, run.earliest, run.unconfirmed, r.Exact)
	return err
}
