package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
)

// A party uses the disk in three ways. Triggers keep the sum of its payloads in the table usage. Each of its
// installs has the size of its packs. And each write that it sets off is charged with the pages by which the
// database grew, which covers records, indexes, notes and documents alike, however well their pack compressed.

// blockSize is what a file takes at the least.
const blockSize = 4096

var errOverQuota = errors.New("over quota")

// withQuota returns the store as a party uses it to push. A quota of 0 is none.
func (s *Store) withQuota(quota int64) *Store {
	view := *s
	view.quota = quota
	return &view
}

func onDisk(size int64) int64 { return (size/blockSize + 1) * blockSize }

// diskUsed returns how many bytes count against the party's quota.
func (s *Store) diskUsed(ctx context.Context, q querier) (int64, error) {
	const query = `
		SELECT coalesce((SELECT bytes FROM usage WHERE party = p.id), 0)
			+ (SELECT coalesce(sum(pack_size), 0) FROM installs WHERE party = p.id)
		FROM parties p WHERE did = ?`
	var used int64
	_, err := firstRow(ctx, q, query, []any{s.party}, &used)
	return used, err
}

func (s *Store) overQuota(what string) error {
	slog.Warn("a party is over its quota", "party", s.party, "refused", what)
	return fmt.Errorf("%w: the %d MiB that the party may use here leave no room for %s; "+
		"ask the store's operator to prune payloads or to raise the quota", errOverQuota, s.quota>>20, what)
}

// checkRoomForPayloads leaves a tenth of the quota to chains. A party whose records were refused would seem to withhold them.
func (s *Store) checkRoomForPayloads(ctx context.Context, files []payloadFile) error {
	if s.quota == 0 {
		return nil
	}
	used, err := s.diskUsed(ctx, s.db)
	for _, file := range files {
		used += onDisk(int64(len(file.content)))
	}
	if err == nil && used > s.quota-s.quota/10 {
		return s.overQuota("more payloads")
	}
	return err
}

// charged returns do, which then also charges the party for the database's growth, and fails if that takes it over its quota.
func (s *Store) charged(ctx context.Context, do func(*sql.Tx) error) func(*sql.Tx) error {
	if s.quota == 0 {
		return do
	}
	return func(tx *sql.Tx) error {
		grewBy, err := s.charge(ctx, tx, do)
		if err != nil || grewBy <= 0 {
			return err
		}
		used, err := s.diskUsed(ctx, tx)
		if err == nil && used > s.quota {
			return s.overQuota("more records")
		}
		return err
	}
}

func (s *Store) charge(ctx context.Context, tx *sql.Tx, do func(*sql.Tx) error) (grewBy int64, err error) {
	const size = `SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
	const add = `
		INSERT INTO usage (party, bytes) SELECT id, ?2 FROM parties WHERE did = ?1
		ON CONFLICT DO UPDATE SET bytes = bytes + ?2`
	var before, after int64
	if err := tx.QueryRowContext(ctx, size).Scan(&before); err != nil {
		return 0, err
	}
	if err := do(tx); err != nil {
		return 0, err
	}
	if err := tx.QueryRowContext(ctx, size).Scan(&after); err != nil || after == before {
		return 0, err
	}
	_, err = tx.ExecContext(ctx, add, s.party, after-before)
	return after - before, err
}

// roomForPack returns the size of the largest pack that the party has room for, up to limit. A whole one takes the place of the last.
func (s *Store) roomForPack(ctx context.Context, id anchor.ID, isWhole bool, limit int64) (int64, error) {
	if s.quota == 0 {
		return limit, nil
	}
	used, err := s.diskUsed(ctx, s.db)
	if isWhole {
		used -= sizeOfFiles(append(s.tailPaths(id), s.packPath(id)))
	}
	return max(0, min(limit, s.quota-used)), err
}

// notePackSize records what an install's packs take now. It follows every import, as one that failed may have kept its pack.
func (s *Store) notePackSize(ctx context.Context, id anchor.ID) {
	paths := append(s.tailPaths(id), s.packPath(id))
	for number := 1; ; number++ {
		path := s.earlierPackPath(id, number)
		if _, err := os.Stat(path); err != nil {
			break
		}
		paths = append(paths, path)
	}
	const update = `UPDATE installs SET pack_size = ?1 WHERE key = ?2 AND pack_size <> ?1`
	_ = s.withQuota(0).exec(context.WithoutCancel(ctx), update, sizeOfFiles(paths), id.String()) // the next import tries again
}

func sizeOfFiles(paths []string) int64 {
	var size int64
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil {
			size += onDisk(info.Size())
		}
	}
	return size
}
