package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file finds a log's rotated files, and guesses their order from their names and times.

var (
	numbers = regexp.MustCompile(`[0-9]+`)
	// decoration is what rotation adds to a name: numbers, dates such as 2026-01-02T03Z, punctuation and the usual endings.
	decoration = regexp.MustCompile(`\.gz$|\.old\b|[0-9][TZ]|\[[^]]*]|\PL`)
	// dated matches a name with a year and a month in it, or with the seconds since 1970.
	dated = regexp.MustCompile(`[0-9]{4}[-_.]?[0-9]{2}`)
	// otherCompression matches the endings that other programs than gzip give.
	otherCompression = regexp.MustCompile(`\.(xz|bz2|zst|lz4|lzma|lzo|lz|zip|Z)$`)
)

const onlyGzip = " is compressed with something other than gzip (unpack it, and have the log rotated with gzip or no compression)"

// A listing is the rotated files at one moment.
type listing struct {
	files []*logFile
	// strangers says, for each other match of the pattern, why it is no rotated file.
	strangers []string
}

// list passes over the live file, which may have a rotated name too: through a link, or because it was just renamed.
func (r Rotating) list(live fs.FileInfo) (listing, error) {
	dir, pattern := filepath.Split(r.pattern)
	entries, err := os.ReadDir(filepath.Clean(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return listing{}, err
	}
	ownLetters := []string{lettersOf(filepath.Base(r.live)), lettersOf(pattern)}
	var found listing
	for _, entry := range entries {
		matches, err := filepath.Match(pattern, entry.Name())
		if err != nil {
			return listing{}, fmt.Errorf("the pattern %s: %w", r.pattern, err)
		}
		if !matches {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return listing{}, ErrRotating
		case err != nil:
			return listing{}, err
		case path == r.live || live != nil && os.SameFile(live, info):
		case !info.Mode().IsRegular():
			// A link could lead a pack to a file that its maker never meant to hand over.
			found.strangers = append(found.strangers, path+" is not a regular file")
		case otherCompression.MatchString(entry.Name()):
			found.strangers = append(found.strangers, path+onlyGzip)
		case !slices.Contains(ownLetters, lettersOf(entry.Name())):
			found.strangers = append(found.strangers, fmt.Sprintf(
				"%s is not named like a rotated %s, to which only a number or a date, and .gz, are added", path, filepath.Base(r.live)))
		default:
			found.files = append(found.files, &logFile{path: path, stamp: newStamp(info, nil)})
		}
	}
	return found, nil
}

// likelyMissed describes the newest file that is named like a rotated one and cannot be read as one, or returns "".
func (r Rotating) likelyMissed() string {
	liveName := filepath.Base(r.live)
	var newest time.Time
	var description string
	for _, dir := range slices.Compact([]string{filepath.Dir(r.live), filepath.Dir(r.pattern)}) {
		entries, _ := os.ReadDir(dir) // this is only a hint
		for _, entry := range entries {
			name := entry.Name()
			unpacked := otherCompression.ReplaceAllString(name, "")
			if name == liveName || lettersOf(unpacked) != lettersOf(liveName) {
				continue
			}
			matches, _ := filepath.Match(filepath.Base(r.pattern), name)
			isRead := matches && dir == filepath.Dir(r.pattern) && name == unpacked
			info, err := entry.Info()
			if isRead || err != nil || !info.Mode().IsRegular() || info.ModTime().Before(newest) {
				continue
			}
			newest = info.ModTime()
			description = filepath.Join(dir, name) + onlyGzip
			if name == unpacked {
				description = fmt.Sprintf("%s does not match the install's pattern %s (give the install a wider one)",
					filepath.Join(dir, name), r.pattern)
			}
		}
	}
	return description
}

func lettersOf(name string) string { return decoration.ReplaceAllString(name, "") }

// continues reports whether a listing has the files of an earlier one, which have at most grown.
func (l listing) continues(earlier listing) bool {
	return slices.EqualFunc(l.files, earlier.files, func(now, then *logFile) bool {
		return now.path == then.path && now.stamp.ID == then.stamp.ID && now.stamp.Size >= then.stamp.Size
	})
}

// CheckPattern refuses a pattern that is malformed, or that matches the live file or one that is not the log's.
func (r Rotating) CheckPattern() error {
	dir, pattern := filepath.Split(r.pattern)
	if _, err := filepath.Match(pattern, ""); err != nil {
		return fmt.Errorf("the pattern %s: %w", r.pattern, err)
	}
	if _, err := os.Stat(dir); err != nil && strings.ContainsAny(dir, "*?[") {
		return fmt.Errorf("the pattern %s has a wildcard in its folder; the rotated files have to be in one folder", r.pattern)
	}
	matchesLive, _ := filepath.Match(pattern, filepath.Base(r.live))
	if matchesLive && filepath.Clean(dir) == filepath.Dir(r.live) {
		return fmt.Errorf("the pattern %s matches the live file %s; give one for the rotated files only, such as '%s?*'",
			r.pattern, r.live, filepath.Base(r.live))
	}
	found, err := r.list(nil)
	if err == nil && len(found.strangers) > 0 {
		err = fmt.Errorf("the pattern %s matches too much: %s. Narrow the pattern, or move that away", r.pattern, found.strangers[0])
	}
	return err
}

// sortOldestFirst orders rotated files by their names. Dates count up. So do other numbers if the
// files that are already known say so, or else the files' times. Otherwise they count down, as logrotate's do.
func sortOldestFirst(files []*logFile) {
	for _, f := range files {
		name := filepath.Base(f.path)
		f.dated = dated.MatchString(name)
		f.sortKey = numbers.ReplaceAllStringFunc(strings.TrimSuffix(name, ".gz"), func(number string) string {
			return strings.Repeat("0", max(0, 20-len(number))) + number
		})
	}
	slices.SortStableFunc(files, func(a, b *logFile) int {
		return cmp.Or(cmp.Compare(a.sortKey, b.sortKey), cmp.Compare(a.stamp.Modified, b.stamp.Modified))
	})
	isDated := func(f *logFile) bool { return f.dated }
	switch {
	case !slices.ContainsFunc(files, isDated):
		if !countsUp(files) {
			slices.Reverse(files)
		}
	case slices.ContainsFunc(files, func(f *logFile) bool { return !f.dated }):
		// The scheme was changed at some time, and only the times can say from which to which.
		slices.SortStableFunc(files, func(a, b *logFile) int { return cmp.Compare(a.stamp.Modified, b.stamp.Modified) })
	}
}

// countsUp reports whether files in the order of their numbers are oldest first.
func countsUp(files []*logFile) bool {
	var serials []uint64
	timesRise := true
	for i, f := range files {
		if f.sameStamp != nil {
			serials = append(serials, f.sameStamp.Serial)
		}
		timesRise = timesRise && (i == 0 || f.stamp.Modified > files[i-1].stamp.Modified)
	}
	if len(serials) > 1 {
		return serials[0] < serials[len(serials)-1]
	}
	// Copying a folder makes the times rise too, but by little.
	return timesRise && len(files) > 1 && files[len(files)-1].stamp.Modified-files[0].stamp.Modified > int64(copyingFolder)
}
