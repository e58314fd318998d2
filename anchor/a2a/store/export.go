package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// maxExportSize keeps a server that sends without end from filling the disk.
const maxExportSize int64 = 256 << 30

// holdings are what a store has of one party.
type holdings struct {
	// Chains are those that have been imported.
	Chains []a2a.Chain `json:"chains"`
	// EarlierPacks counts, by install, the packs that show records which its latest leaves out.
	EarlierPacks map[string]int `json:"earlierPacks,omitempty"`
	// Documents are the party's DID documents, as they were published.
	Documents [][]byte `json:"didDocuments"`
}

// An exporter is a [Store] or a [Client].
type exporter interface {
	holdings(ctx context.Context, party string) (*holdings, error)
	// openPack opens the latest pack, or the earlier one with a number from 1.
	openPack(ctx context.Context, id anchor.ID, earlier int) (io.ReadCloser, error)
}

// holdings gives the same error for a party that is out of view as for one that has no chain here.
func (s *Store) holdings(ctx context.Context, party string) (*holdings, error) {
	held := &holdings{EarlierPacks: map[string]int{}}
	err := s.read(ctx, func(snap *snapshot) error {
		if party == "" || s.hides(party) {
			return nil
		}
		partyRow, err := snap.partyID(party)
		if err != nil {
			return err
		}
		documents, err := readDocuments(ctx, snap, partyRow)
		if err != nil {
			return err
		}
		for _, doc := range documents {
			held.Documents = append(held.Documents, doc.Source)
		}
		held.Chains, err = snap.chains(party)
		for _, chain := range held.Chains {
			gaps, err := readKeptGaps(ctx, snap, chain.Install.String())
			if err != nil {
				return err
			}
			if gaps != nil {
				held.EarlierPacks[chain.Install.String()] = gaps.EarlierPacks
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	held.Chains = slices.DeleteFunc(held.Chains, func(c a2a.Chain) bool { return c.AsOf.IsZero() })
	if len(held.Chains) == 0 {
		return nil, fmt.Errorf("a chain of %.512q: %w", party, ErrNotFound)
	}
	return held, nil
}

// openPack opens the pack of an install that has been imported, and is in view.
func (s *Store) openPack(ctx context.Context, id anchor.ID, earlier int) (io.ReadCloser, error) {
	const query = `
		SELECT 1 FROM installs i JOIN parties p ON p.id = i.party
		WHERE key = ?1 AND as_of > 0 AND ?2 IN ('', did)`
	found, err := anyRow(ctx, s.db, query, id.String(), s.party)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("the chain of install %s: %w", id, ErrNotFound)
	}
	if earlier == 0 {
		path, err := s.wholePack(ctx, id)
		if err != nil {
			return nil, err
		}
		return os.Open(path)
	}
	gaps, err := readKeptGaps(ctx, s.db, id.String())
	if err != nil {
		return nil, err
	}
	if gaps == nil || earlier < 0 || earlier > gaps.EarlierPacks {
		return nil, fmt.Errorf("earlier pack %d of install %s: %w", earlier, id, ErrNotFound)
	}
	return os.Open(s.earlierPackPath(id, earlier))
}

// Export writes a party's packs and DID documents into dir, and returns their paths. A pack holds the lookup
// that it was imported with, so it passes an audit however far the install has moved on.
func (s *Store) Export(ctx context.Context, party, dir string) ([]string, error) {
	return export(ctx, s, party, dir)
}

// export returns the paths that it has written, even with an error.
func export(ctx context.Context, from exporter, party, dir string) ([]string, error) {
	held, err := from.holdings(ctx, party)
	if err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var paths []string
	for _, chain := range held.Chains {
		for earlier := range held.EarlierPacks[chain.Install.String()] + 1 {
			path := filepath.Join(dir, packName(chain.Install, earlier))
			if err := exportPack(ctx, from, chain.Install, earlier, path); err != nil {
				return paths, err
			}
			paths = append(paths, path)
		}
	}
	for _, source := range held.Documents {
		path := filepath.Join(dir, fmt.Sprintf("did-%x.json", sha256.Sum256(source)))
		if err := durable.WriteFile(path, source, 0o644); err != nil {
			return paths, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func exportPack(ctx context.Context, from exporter, id anchor.ID, earlier int, path string) error {
	return durable.Write(path, 0o600, func(w io.Writer) error {
		pack, err := from.openPack(ctx, id, earlier)
		if err != nil {
			return err
		}
		defer pack.Close()
		size, err := io.Copy(w, io.LimitReader(pack, maxExportSize))
		if size == maxExportSize {
			return fmt.Errorf("the pack of install %s is larger than %d GiB, the limit", id, maxExportSize>>30)
		}
		return err
	})
}
