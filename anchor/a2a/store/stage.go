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
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// stagedPrefix starts the name of a pack that has not been audited yet.
const stagedPrefix = "new-"

// errUnusable marks evidence that cannot be read, as opposed to a failure of the store.
var errUnusable = errors.New("the evidence cannot be read")

// writePack makes out a zipped pack of the evidence at path. If no log answers, the findings say so.
func writePack(
	ctx context.Context, out, path string, id anchor.ID, p *policy.Policy, logs client.Options,
) ([]audit.Finding, error) {
	_, isPack, err := audit.PackInstalls(path)
	if err != nil {
		return nil, err
	}
	if isPack {
		return nil, copyPack(out, path)
	}
	if p == nil {
		return nil, remedy.Errorf(remedy.PackNeedsPolicy, "%s is not a pack, and making one needs a policy", path)
	}
	opts := audit.Options{Policy: p, Client: logs, AsOf: anyAge}
	report, written, err := audit.Pack(ctx, out, path, idsToPack(path, id), opts)
	if err != nil || written {
		return nil, err
	}
	return report.Findings, nil
}

// copyPack copies a zipped pack, or zips one that is a folder.
func copyPack(to, from string) error {
	info, err := os.Stat(from)
	if err != nil || !info.IsDir() {
		return copyFile(to, from)
	}
	return durable.Write(to, 0o600, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		return errors.Join(archive.AddFS(os.DirFS(from)), archive.Close())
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
	// gaps are the pack's, and terms say what can excuse them. Both are nil if it has none.
	gaps  gap.List
	terms *roster.Terms
	// isTail says that it is offered as no more than what the store lacks.
	isTail bool
}

// openStaged takes over the file at name. The caller removes name afterwards, in case it is still there.
func openStaged(name string) (*stagedPack, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	// On Linux this path opens the file even once its name is gone. Elsewhere it leads nowhere, and the name stays.
	byDescriptor := fmt.Sprint("/proc/self/fd/", file.Fd())
	opened, _ := file.Stat()
	found, _ := os.Stat(byDescriptor)
	if !os.SameFile(opened, found) {
		return &stagedPack{file: file, path: name}, nil
	}
	_ = os.Remove(name)
	return &stagedPack{file: file, path: byDescriptor}, nil
}

// unusable keeps the copy's path, which means nothing to whoever handed the pack over, out of an error.
func (p *stagedPack) unusable(err error) error {
	err = fmt.Errorf("%w: %w", errUnusable, err)
	return &rewordedError{err, strings.ReplaceAll(err.Error(), p.path, "the file")}
}

// stagedName returns where a new pack waits beside the kept one.
func stagedName(kept string) string {
	return filepath.Join(filepath.Dir(kept), stagedPrefix+filepath.Base(kept))
}

// removeLeftovers removes what a killed import of one install left. The caller holds that install's lock.
func removeLeftovers(kept string) {
	durable.Sweep(stagedName(kept))
	durable.Sweep(kept)
	_ = os.Remove(stagedName(kept))
}

// sweep removes what killed imports left, and leaves those that are under way alone.
func (s *Store) sweep() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, chainsFolder))
	for _, entry := range entries {
		id, isWorkingFile := installOfWorkingFile(entry.Name())
		if !isWorkingFile {
			continue
		}
		unlock, err := durable.TryLock(s.lockPath(id))
		if err == nil {
			removeLeftovers(s.packPath(id))
			unlock()
		}
	}
}

// installOfWorkingFile recognises the files that exist only during an import:
// new-ID.zip, and the temporary files .new-ID.zip.… and .ID.zip.… of an atomic write.
func installOfWorkingFile(name string) (anchor.ID, bool) {
	bare := strings.TrimPrefix(name, ".")
	bare = strings.TrimPrefix(bare, stagedPrefix)
	idText, _, _ := strings.Cut(bare, ".")
	id, err := anchor.ParseID(idText)
	return id, err == nil && bare != name
}
