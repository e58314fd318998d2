package store

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// writePack makes out a zipped pack of the evidence at path. If no log answers, the findings say so.
func writePack(ctx context.Context, out, path string, id anchor.ID, p *policy.Policy, opts client.Options) ([]audit.Finding, error) {
	_, isPack, err := audit.PackInstalls(path)
	if err != nil {
		return nil, err
	}
	if !isPack {
		if p == nil {
			return nil, fmt.Errorf("%s is not a pack, and making one needs --policy FILE", path)
		}
		report, written, err := audit.Pack(ctx, out, path, []anchor.ID{id}, audit.Options{Policy: p, Client: opts, AsOf: anyAge})
		if err != nil || written {
			return nil, err
		}
		return report.Findings, nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil, copyFile(out, path)
	}
	return nil, durable.Write(out, 0o600, func(w io.Writer) error {
		z := zip.NewWriter(w)
		return errors.Join(z.AddFS(os.DirFS(path)), z.Close())
	})
}

func copyFile(to, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	return durable.Write(to, 0o600, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}

// A stagedPack is a private copy of evidence. Where the system allows, it has
// no name in any folder, so it goes with the process however that ends.
type stagedPack struct {
	file *os.File
	// path opens it again.
	path string
}

// openStaged takes over the file at name. The caller removes name afterwards, in case it is still there.
func openStaged(name string) (*stagedPack, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	byDescriptor := fmt.Sprint("/proc/self/fd/", file.Fd())
	opened, _ := file.Stat()
	found, _ := os.Stat(byDescriptor)
	if !os.SameFile(opened, found) {
		return &stagedPack{file, name}, nil
	}
	_ = os.Remove(name)
	return &stagedPack{file, byDescriptor}, nil
}

// unusable keeps the copy's path, which means nothing to whoever handed the pack over, out of an error.
func (p *stagedPack) unusable(err error) error {
	err = fmt.Errorf("%w: %w", errUnusable, err)
	return &remoteError{err, strings.ReplaceAll(err.Error(), p.path, "the file")}
}

func stagedName(kept string) string {
	return filepath.Join(filepath.Dir(kept), "new-"+filepath.Base(kept))
}

// removeLeftovers removes what a killed import of one install left. The caller holds that install's lock.
func removeLeftovers(kept string) {
	durable.Sweep(stagedName(kept))
	durable.Sweep(kept)
	_ = os.Remove(stagedName(kept))
}

// sweep removes what killed imports left, and leaves those that are under way alone.
func (s *Store) sweep() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, "chains"))
	for _, entry := range entries {
		name := strings.TrimPrefix(strings.TrimPrefix(entry.Name(), "."), "new-")
		text, _, _ := strings.Cut(name, ".")
		id, err := anchor.ParseID(text)
		if name == entry.Name() || err != nil {
			continue
		}
		unlock, err := durable.TryLock(s.packPath(id) + ".lock")
		if err == nil {
			removeLeftovers(s.packPath(id))
			unlock()
		}
	}
}
