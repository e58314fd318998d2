package durable

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// A publication puts one file in its place. Its one commit point is the link or
// the rename that gives the file its path.
type publication struct {
	path string
	perm fs.FileMode
	// replace allows a file that is at path already to be replaced.
	replace bool
	// streamed says that the content can be large, so that it is worth searching
	// the folder for the temporary files of writers that were killed.
	streamed bool
}

// publish writes to a file without a name where the system has those, and then links it to its path.
func (p publication) publish(write func(io.Writer) error) error {
	f, err := createUnnamed(p.path)
	if err != nil {
		return p.publishNamed(write)
	}
	defer f.Close()
	if err := p.fill(f, write); err != nil {
		return err
	}
	err = linkUnnamed(f, p.path)
	if errors.Is(err, fs.ErrExist) && !p.replace {
		return writeError(p.path, err)
	}
	if err == nil {
		return syncDir(filepath.Dir(p.path))
	}
	// A link cannot replace a file. So the finished file gets a temporary name for an instant, and is renamed.
	temp := filepath.Join(filepath.Dir(p.path), fmt.Sprint(tempPrefix(p.path), rand.Uint32()))
	if linkUnnamed(f, temp) == nil {
		return p.place(temp)
	}
	// Linking needs /proc, which a sandbox may lack. The content is then copied to a file with a name.
	return p.publishNamed(func(w io.Writer) error {
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		_, err := io.Copy(w, f)
		return err
	})
}

// publishNamed goes through a temporary file that has a name from the start.
func (p publication) publishNamed(write func(io.Writer) error) error {
	if p.streamed {
		for _, temp := range tempFiles(p.path) {
			removeIfAbandoned(temp)
		}
	}
	f, err := os.CreateTemp(filepath.Dir(p.path), tempPrefix(p.path))
	if err != nil {
		return writeError(p.path, err)
	}
	release := markInUse(f.Name())
	defer release()
	err = p.fill(f, write)
	closeErr := f.Close()
	if err == nil && closeErr != nil {
		err = writeError(p.path, closeErr)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return p.place(f.Name())
}

// fill puts the content on disk.
func (p publication) fill(f *os.File, write func(io.Writer) error) error {
	err := write(f)
	if err == nil {
		err = cmp.Or(f.Chmod(p.perm), f.Sync())
	}
	// An error about the temporary file is reported under the final path. Any other is the caller's own.
	pathErr, ok := errors.AsType[*fs.PathError](err)
	if ok && pathErr.Path == f.Name() {
		return writeError(p.path, pathErr)
	}
	return err
}

// place gives a whole temporary file its path, and takes its temporary name away.
func (p publication) place(temp string) error {
	move := os.Link
	if p.replace {
		move = rename
	}
	err := move(temp, p.path)
	_ = os.Remove(temp)
	if err != nil {
		return writeError(p.path, err)
	}
	return syncDir(filepath.Dir(p.path))
}
