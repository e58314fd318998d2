package folder

import (
	"context"
	"path/filepath"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/logdir"
)

// Retire implements [storage.Driver]. The mark is the settings' version, which one atomic write changes.
func (d *Driver) Retire(_ context.Context, watch func(tessera.LogReader) error) error {
	d.settings.Version = logdir.RetiredVersion
	if err := d.writeSettings(d.settings); err != nil {
		return err
	}
	return watch(reader{registry.Folder(d.tiles)})
}

// Retired implements [storage.Driver]. A running log has no other need of its settings, so it goes on without them.
func (d *Driver) Retired(context.Context) (bool, error) {
	now, _ := logdir.ReadSettings(d.dir)
	return now.Version == logdir.RetiredVersion, nil
}

// A reader is a [tessera.LogReader] for the tiles of a log that another process may be writing.
type reader struct{ registry.Folder }

func (r reader) ReadCheckpoint(context.Context) ([]byte, error) {
	return durable.ReadFile(filepath.Join(string(r.Folder), layout.CheckpointPath), policy.MaxCheckpointSize)
}

func (r reader) IntegratedSize(context.Context) (uint64, error) {
	stored, err := ReadTreeState(string(r.Folder))
	return stored.Size, err
}

func (r reader) NextIndex(ctx context.Context) (uint64, error) { return r.IntegratedSize(ctx) }
