package fleet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// This file finds the packs and homes that were handed over, and reads which ids each says that it is about.

// maxFolderDepth is how many folders deep a pack may lie in the folder that was handed over.
const maxFolderDepth = 8

// A handed is one pack or home, before anything in it is verified.
type handed struct {
	path string
	// ids are those that it holds. They are nil for a home or a chain file that the auditor says is one machine's.
	// They are dropped once it has its trials.
	ids map[anchor.ID]bool
	// err is why it could not be opened.
	err error
	// ignored says that it is neither a pack nor a home.
	ignored bool
}

// findHanded returns what lies at path, in the order of the names. ofOneMachine says that the auditor has named its machine.
func findHanded(ctx context.Context, path string, ofOneMachine bool) ([]*handed, error) {
	top, err := evidence.Open(path)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	switch {
	case top.Pack() != nil:
		return []*handed{{path: path, ids: top.Pack().HeldIDs()}}, nil
	case !top.HasChain():
		return nil, fmt.Errorf("%s is a disclosure; a fleet needs packs or homes", path)
	case ofOneMachine && (top.IsLoneFile() || evidence.IsHome(path)):
		return []*handed{{path: path}}, nil
	case top.IsLoneFile() && !evidence.IsHome(path):
		return nil, fmt.Errorf("%s does not say whose chain it is; name its machine, or a folder of packs", path)
	}

	all, err := listCandidates(path, 0)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(parallelRows)
	for _, h := range all {
		group.Go(func() error {
			h.readIDs()
			return ctx.Err()
		})
	}
	return all, group.Wait()
}

// listCandidates returns the files below a folder. A home or an unzipped pack counts as one.
func listCandidates(dir string, depth int) ([]*handed, error) {
	if evidence.IsHome(dir) || evidence.IsUnzippedPack(dir) {
		return []*handed{{path: dir}}, nil
	}
	if depth == maxFolderDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep; put the packs in one folder", dir, maxFolderDepth-1)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var all []*handed
	for _, entry := range entries {
		if pack.IsClutter(entry.Name()) || entry.Name() == ".git" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		// A link to a folder is not searched, since links can lead in circles. It may still be a home or a pack itself.
		if !entry.IsDir() {
			all = append(all, &handed{path: path})
			continue
		}
		below, err := listCandidates(path, depth+1)
		if err != nil {
			return nil, err
		}
		all = append(all, below...)
	}
	return all, nil
}

func (h *handed) readIDs() {
	if _, err := os.Lstat(filepath.Join(h.path, roster.EntriesFile)); err == nil {
		h.ignored = true // a fleet's own folder
		return
	}
	if evidence.IsHome(h.path) {
		h.ids, h.err = idsOfHome(h.path)
		return
	}
	e, err := evidence.Open(h.path)
	if err != nil {
		// Reports, receipts and the like may lie among the packs. Only what was meant as a pack is a finding.
		h.err = err
		h.ignored = !evidence.SeemsZip(h.path) && !evidence.IsUnzippedPack(h.path) && !strings.EqualFold(filepath.Ext(h.path), ".zip")
		return
	}
	defer e.Close()
	if e.Pack() == nil {
		h.ignored = true
		return
	}
	h.ids = e.Pack().HeldIDs()
}

// idsOfHome takes the owner's word, as the names in a pack are. The audit then shows whether it is true.
func idsOfHome(path string) (map[anchor.ID]bool, error) {
	in, err := install.Open(path, "")
	if err != nil {
		return nil, fmt.Errorf("%s is a home that does not say whose it is; ask for its pack, or audit it as one machine", path)
	}
	retired, err := in.RetiredIDs()
	if err != nil {
		return nil, err
	}
	ids := map[anchor.ID]bool{in.ID(): true}
	for _, id := range retired {
		ids[id] = true
	}
	return ids, nil
}
