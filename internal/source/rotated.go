package source

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"os"
	"path/filepath"
	"time"
)

const (
	// copyTime is how long after its last byte a copy of the live file may still be followed by the truncation.
	copyTime = time.Minute
	// reopenTime is how long a writer gets to finish with a file that was renamed under it.
	reopenTime = 500 * time.Millisecond
	// copyingFolder is how far apart the times of files may be merely because they were copied one after the other.
	copyingFolder = 2 * time.Second

	// A reading that a rotation disturbs is repeated after rotationPause, for up to maxRotationWait.
	rotationPause   = 20 * time.Millisecond
	maxRotationWait = 10 * time.Second

	everyRecord = math.MaxUint64
)

// ErrRotating means that a log's files were rotated while they were being read.
var ErrRotating = errors.New("the log's files are being rotated; try again")

// Rotating is the source for a plain log whose files rotate. Its chain is the records of all the files, oldest first.
//
// Each file is read as a plain log by itself, after gzip is undone. So a rotated file's last line is a record
// even without its newline, and the empty lines at its end are none. Lines that are added to a file after the next
// one has begun become records when they are found, and so does the rest of a last line that was not finished (mark.go).
// The records of a file that is gone are a gap.
//
// The install keeps a [Ledger] (ledger.go). Every reading starts with a survey (rotated_survey.go), which lists the files
// (rotated_names.go) and recognises the ledger's among them by their lines (rotated_match.go). An install goes on in
// rotated_snapshot.go, and an auditor in rotated_stream.go.
type Rotating struct {
	live, pattern, ledgerPath string
	// anchored is what a reader knows to be anchored.
	anchored uint64
}

// RotatingLog returns the source for a live file, the pattern of its rotated files, and the install's ledger.
// A relative pattern starts at the live file's folder.
func RotatingLog(live, pattern, ledgerPath string) Rotating {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(filepath.Dir(live), pattern)
	}
	return Rotating{live: filepath.Clean(live), pattern: pattern, ledgerPath: ledgerPath}
}

// CopiedTo returns the source for the same files, all in one other folder.
func (r Rotating) CopiedTo(dir string) Rotating {
	return RotatingLog(filepath.Join(dir, filepath.Base(r.live)), filepath.Base(r.pattern), r.ledgerPath)
}

// AnchoredUpTo returns the source for a reader who knows that many records to be anchored. After a crash, the ledger may not.
func (r Rotating) AnchoredUpTo(records uint64) Rotating {
	r.anchored = records
	return r
}

// HasFiles reports whether there is a live file or a rotated one.
func (r Rotating) HasFiles() bool {
	found, _ := r.list(nil)
	return len(found.files) > 0 || StampOf(r.live) != Stamp{}
}

// Path returns the live file.
func (r Rotating) Path() string { return r.live }

// Sealed is false, as for any plain log.
func (Rotating) Sealed() bool { return false }

// Rotates is true.
func (Rotating) Rotates() bool { return true }

// FileToWatch returns the live file. Lines that are added to a rotated file wait for the next look at the stamps.
func (r Rotating) FileToWatch() string { return plainFile{r.live}.FileToWatch() }

// Stamps sums up the rotated files. It also changes when one grows too old to be a copy that is under way.
func (r Rotating) Stamps() Stamps {
	liveInfo, err := os.Stat(r.live)
	stamps := Stamps{Chain: newStamp(liveInfo, err)}
	found, _ := r.list(liveInfo) // a failure shows when the files are read
	sum := fnv.New64a()
	for _, f := range found.files {
		fmt.Fprintln(sum, f.path, f.stamp, f.isYoungerThan(copyTime), f.isYoungerThan(reopenTime))
	}
	stamps.Rotated = sum.Sum64()
	return stamps
}
