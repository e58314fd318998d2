// Package owner keeps a file with its user when somebody else, such as root, replaces it.
package owner

import (
	"io"
	"io/fs"
	"os"
)

// Give gives a new file the user and the group of another. It does nothing for a writer
// that is no file, and on a system whose files inherit their access from their folder.
func Give(w io.Writer, like fs.FileInfo) error {
	file, isFile := w.(*os.File)
	user, group, known := Of(like)
	if !isFile || !known {
		return nil
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Some file systems refuse even a change that changes nothing.
	hasUser, hasGroup, _ := Of(info)
	if hasUser == user && hasGroup == group {
		return nil
	}
	return file.Chown(user, group)
}
