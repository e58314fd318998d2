package storage

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A Still is a [tessera.LogReader] for a tree that never grows. Its source may have more leaves, which it does not show.
type Still struct {
	registry.Source
	Checkpoint []byte
	Size       uint64
}

// ReadCheckpoint implements [tessera.LogReader].
func (s Still) ReadCheckpoint(context.Context) ([]byte, error) { return s.Checkpoint, nil }

// NextIndex implements [tessera.LogReader].
func (s Still) NextIndex(context.Context) (uint64, error) { return s.Size, nil }

// IntegratedSize implements [tessera.LogReader].
func (s Still) IntegratedSize(context.Context) (uint64, error) { return s.Size, nil }

// Tree returns the still as a tree that can be read, but not appended to.
func (s Still) Tree() *Tree {
	t := &Tree{LogReader: s, Tiles: registry.NewTiles(s)}
	t.NoteSize(s.Size)
	return t
}
