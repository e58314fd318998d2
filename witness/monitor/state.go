package monitor

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

const (
	stateFormat = "anchorlog/monitor/v1"
	// maxStateSize has room for the growths of the largest roster.
	maxStateSize = 256 << 20
	maxMarks     = 2048
)

// A state is what a monitor knows of one log and cannot work out again. Writing
// it is the commit point: the mirror's tiles come before, and its checkpoint after.
type state struct {
	Format string `json:"format"`
	// Held is the log's largest checkpoint, narrowed to the leaves checked so far.
	Held view `json:"held"`
	// Pending holds, by who showed it, the oldest checkpoint that lies beyond those leaves.
	Pending map[string]string `json:"pending"`
	// Marks are the times of epochs, in order.
	Marks []mark `json:"marks"`
	// Proved holds the first finding of each reason that proves cheating.
	Proved []Finding `json:"proved"`
	// Partials are the mirror's folders that hold partial tiles.
	Partials []string `json:"partials"`
	// Growths are kept for Config.MaxIdle. Without them, they are looked up in the mirror.
	Growths map[anchor.ID]growth `json:"growths,omitempty"`
}

// A mark says that a quorum had cosigned the first Size leaves by Time.
type mark struct {
	Size uint64    `json:"size"`
	Time time.Time `json:"time"`
}

func readState(path string) (*state, error) {
	s := &state{Format: stateFormat, Pending: map[string]string{}}
	file, err := durable.ReadFile(path, maxStateSize)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	if err := s.parse(file); err != nil {
		return nil, fmt.Errorf("%s: %w; restore it, or remove it to check the log again from its start", path, err)
	}
	return s, nil
}

func (s *state) parse(file []byte) error {
	if err := decodeJSON(file, stateFormat, s); err != nil {
		return err
	}
	if s.Pending == nil {
		s.Pending = map[string]string{}
	}
	// Files get removed from these.
	if slices.ContainsFunc(s.Partials, func(name string) bool { return !filepath.IsLocal(name) || filepath.Ext(name) != ".p" }) {
		return errors.New(`"partials" names something that is not a folder of partial tiles`)
	}
	if s.Held.Checkpoint == "" {
		return nil
	}
	_, err := s.Held.head()
	return err
}

func writeJSON(path string, v any) error {
	doc, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(path, append(doc, '\n'), 0o644)
}

func originHash(origin string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(origin))) }

// addMark keeps the list short by thinning it with age: the gap that a dropped
// mark leaves is at most a thirty-second of its age.
func (s *state) addMark(m mark) {
	if n := len(s.Marks); n > 0 && m.Size <= s.Marks[n-1].Size {
		return
	}
	if s.Marks = append(s.Marks, m); len(s.Marks) < maxMarks {
		return
	}
	kept := s.Marks[:1]
	for i := 1; i < len(s.Marks)-1; i++ {
		next := s.Marks[i+1].Time
		if next.Sub(kept[len(kept)-1].Time) > m.Time.Sub(next)/32 {
			kept = append(kept, s.Marks[i])
		}
	}
	s.Marks = append(kept, m)
}

// loggedBy returns a time by which a leaf was in the log, if an epoch holds it.
func (s *state) loggedBy(index uint64) (time.Time, bool) {
	i, _ := slices.BinarySearchFunc(s.Marks, index, func(m mark, index uint64) int {
		if m.Size > index {
			return 1
		}
		return -1
	})
	if i == len(s.Marks) {
		return time.Time{}, false
	}
	return s.Marks[i].Time, true
}
