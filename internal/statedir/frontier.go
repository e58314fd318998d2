package statedir

import (
	"encoding/json"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/source"
)

// A Frontier says where the anchored records end, so that a submit can read only the new ones.
// It is a cache, and nothing in it is taken on trust: its root is held against the statement,
// and its last record against the file. The zero Frontier is the start of a chain.
type Frontier struct {
	Version int `json:"version"`
	// Unsent is set for a key that has just been made, which no log can know.
	Unsent bool `json:"unsent,omitempty"`
	// Records and Hashes are the size and the right edge of the tree over those records.
	Records uint64        `json:"records"`
	Hashes  []anchor.Hash `json:"hashes"`
	source.Bookmark
}

// Position returns the place from which to read on.
func (f Frontier) Position() oatr.Position {
	return oatr.Position{Records: f.Records, Head: f.Head, Offset: f.Offset}
}

// ReadFrontier returns the saved frontier, or the zero one if that is missing or damaged.
func (d Dir) ReadFrontier() Frontier {
	text, err := d.readText(FrontierFile)
	if err != nil {
		return Frontier{}
	}
	var frontier Frontier
	err = json.Unmarshal(text, &frontier)
	if err != nil || frontier.Version != version {
		return Frontier{}
	}
	return frontier
}

// WriteFrontier is neither atomic nor synced: a bad frontier costs one full read.
func (d Dir) WriteFrontier(frontier Frontier) error {
	frontier.Version = version
	doc, err := json.Marshal(frontier)
	if err != nil {
		return err
	}
	return d.Around(func() error { return os.WriteFile(d.File(FrontierFile), append(doc, '\n'), 0o600) })
}
