package tile

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
)

// Folders returns the places within a folder that may hold a log's tiles. They are those of a tlog-tiles
// folder, a log's own, a monitor's, a keeping witness's, and the folder of logs in either of the last two.
func Folders(dir, origin string) []string {
	originHash := fmt.Sprintf("%x", sha256.Sum256([]byte(origin)))
	return []string{
		dir,
		filepath.Join(dir, "tiles"),
		filepath.Join(dir, "mirror", originHash),
		filepath.Join(dir, "kept", originHash),
		filepath.Join(dir, originHash),
	}
}
