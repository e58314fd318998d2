package callproxy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
)

const (
	linksDir = "a2a-links"
	// maxLinksFile is the size at which a new file is begun. The one before it is kept, and older ones go.
	maxLinksFile = 4 << 20
)

// links tells the proxies of one home, which are separate processes, which call each clue points to.
//
// They append lines of JSON to numbered files, and never sync them: a link that is lost costs a call only its parent.
type links struct {
	dir      string
	fileSize int64
	warn     sync.Once

	// mu guards files, which holds what has been read of each file.
	mu    sync.Mutex
	files map[int]*linksFile
}

type linksFile struct {
	offset int64
	// byClue has an empty origin for a clue that points to no one call.
	byClue map[string]origin
}

// A link is one line. Clues are hashed, since they may be long, and are the other side's text.
type link struct {
	origin
	Clues []string `json:"clues"`
}

func newLinks(home string) *links {
	return &links{dir: filepath.Join(home, linksDir), fileSize: maxLinksFile, files: map[int]*linksFile{}}
}

func shortHash(text string) string {
	hash := sha256.Sum256([]byte(text))
	return hex.EncodeToString(hash[:16])
}

// hashClues leaves out the empty ones.
func hashClues(clues []string) (hashes []string) {
	for _, clue := range clues {
		if clue != "" {
			hashes = append(hashes, shortHash(clue))
		}
	}
	return hashes
}

// add says that clues point to a call or, if that is empty, that they must not be taken to point to any.
func (l *links) add(to origin, clues ...string) {
	hashes := hashClues(clues)
	if len(hashes) == 0 {
		return
	}
	// The line starts with a newline too, in case a full disk tore the one before it.
	line := slices.Concat([]byte("\n"), mustEncode(link{to, hashes}), []byte("\n"))
	if err := l.append(line); err != nil {
		l.warn.Do(func() { slog.Warn("delegated calls may be recorded without their parents", "cause", err) })
	}
}

func (l *links) append(line []byte) error {
	numbers, err := l.numbers()
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(l.dir, 0o700)
	}
	if err != nil {
		return err
	}
	newest := slices.Max(append(numbers, 1))
	info, err := os.Stat(l.path(newest))
	if err == nil && info.Size() >= l.fileSize {
		newest++
	}
	for _, number := range numbers {
		if number < newest-1 {
			_ = os.Remove(l.path(number)) // another process may have been first
		}
	}
	file, err := os.OpenFile(l.path(newest), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

func (l *links) path(number int) string { return filepath.Join(l.dir, strconv.Itoa(number)) }

func (l *links) numbers() ([]int, error) {
	entries, err := os.ReadDir(l.dir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// find returns the call of the first clue that points to one call only.
func (l *links) find(clues ...string) origin {
	hashes := hashClues(clues)
	if len(hashes) == 0 {
		return origin{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.catchUp() != nil {
		return origin{} // what is unread might say that a clue has a second call
	}
	for _, hash := range hashes {
		var found []origin
		for _, file := range l.files {
			if to, isThere := file.byClue[hash]; isThere {
				found = append(found, to)
			}
		}
		if len(found) == 1 && found[0].CallID != "" {
			return found[0]
		}
	}
	return origin{}
}

// catchUp reads what has been appended, and forgets the files that have gone.
func (l *links) catchUp() error {
	numbers, err := l.numbers()
	maps.DeleteFunc(l.files, func(number int, _ *linksFile) bool { return !slices.Contains(numbers, number) })
	for _, number := range numbers {
		if l.files[number] == nil {
			l.files[number] = &linksFile{byClue: map[string]origin{}}
		}
		err = errors.Join(err, l.files[number].readOn(l.path(number)))
	}
	return err
}

func (f *linksFile) readOn(path string) error {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	defer file.Close()
	unread, err := io.ReadAll(io.NewSectionReader(file, f.offset, 2*maxLinksFile))
	whole := unread[:bytes.LastIndexByte(unread, '\n')+1]
	f.offset += int64(len(whole))
	for line := range bytes.Lines(whole) {
		var read link
		if len(line) == 1 || json.Unmarshal(line, &read) != nil {
			continue
		}
		for _, hash := range read.Clues {
			_, isSecond := f.byClue[hash]
			f.byClue[hash] = read.origin
			if isSecond {
				f.byClue[hash] = origin{}
			}
		}
	}
	return err
}
