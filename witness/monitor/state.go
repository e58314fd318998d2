package monitor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/witness/internal/mirror"
)

const (
	stateFormat = "anchorlog/monitor/v1"
	// maxStateSize has room for the growths of the largest roster.
	maxStateSize = 256 << 20
)

// A state is what a monitor knows of one log and cannot work out again. Writing
// it is the commit point: the mirror's tiles come before, and its checkpoint after.
type state struct {
	Format string `json:"format"`
	// Held is the checkpoint up to which the log was last replayed. If that replay
	// stopped short of it, a step narrows it to the leaves that were checked.
	Held view `json:"held"`
	// Pending holds, by who showed it, the oldest checkpoint that lies beyond those leaves.
	Pending map[string]string `json:"pending"`
	// EpochTimes are in order of size, and thinned out with age.
	EpochTimes []epochTime `json:"marks"`
	// Proved holds the first finding of each reason that proves cheating.
	Proved []Finding `json:"proved"`
	// Partials are the mirror's folders that hold partial tiles.
	Partials []string `json:"partials"`
	// Growths are kept for Config.MaxIdle. Without them, they are looked up in the mirror.
	Growths map[anchor.ID]growth `json:"growths,omitempty"`
	// Strangers are kept for Config.OnlyEnrolled, each with the index of a statement. They too can be looked up again.
	Strangers map[anchor.ID]uint64 `json:"strangers,omitempty"`
}

// readState returns an empty state if there is no file.
func readState(path string) (*state, error) {
	s := &state{Format: stateFormat, Pending: map[string]string{}}
	file, err := durable.ReadFile(path, maxStateSize)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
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
	// The mirror removes files from these folders, so a damaged name must not lead anywhere else.
	for _, folder := range s.Partials {
		if !filepath.IsLocal(folder) || filepath.Ext(folder) != mirror.PartialsExt {
			return errors.New(`"partials" names something that is not a folder of partial tiles`)
		}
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

// decodeJSON decodes a file into v if its "format" member is the one given.
func decodeJSON(file []byte, format string, v any) error {
	var header struct{ Format string }
	err := json.Unmarshal(file, &header)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(file[:syntax.Offset], []byte("\n"))
		return fmt.Errorf("line %d: not JSON: %w", line, err)
	}
	if header.Format != format {
		return fmt.Errorf("its format is not %s; it is another kind of file, or from a newer release", format)
	}
	return json.Unmarshal(file, v)
}
