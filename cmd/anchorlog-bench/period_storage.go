//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api/layout"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/mod/sumdb/note"
)

// appendToStoppedLog adds leaves to a dev log's storage. It leaves what a crash before
// the next checkpoint would, so the log publishes them when it starts again.
func appendToStoppedLog(ctx context.Context, devDir string, leaves [][]byte) error {
	tiles := filepath.Join(devDir, "log", "tiles")
	checkpointPath := filepath.Join(tiles, layout.CheckpointPath)
	checkpoint, err := os.ReadFile(checkpointPath)
	if err != nil {
		return err
	}
	err = appendLeaves(ctx, tiles, leaves)
	return errors.Join(err, os.WriteFile(checkpointPath, checkpoint, 0o644))
}

// appendLeaves has Tessera sign checkpoints with a key that nobody knows.
func appendLeaves(ctx context.Context, tiles string, leaves [][]byte) error {
	const batchSize = 4096
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	secret, _, err := note.GenerateKey(rand.Reader, "bench")
	if err != nil {
		return err
	}
	signer, err := note.NewSigner(secret)
	if err != nil {
		return err
	}
	driver, err := posix.New(ctx, posix.Config{Path: tiles})
	if err != nil {
		return err
	}
	options := tessera.NewAppendOptions().WithCheckpointSigner(signer).WithCheckpointInterval(time.Minute).WithBatching(batchSize, time.Second)
	appender, _, _, err := tessera.NewAppender(ctx, driver, options)
	if err != nil {
		return err
	}
	// Tessera may reorder batches, so each is waited for.
	for batch := range slices.Chunk(leaves, batchSize) {
		var last tessera.IndexFuture
		for _, leaf := range batch {
			last = appender.Add(ctx, tessera.NewEntry(leaf))
		}
		if _, err := last(); err != nil {
			return err
		}
	}
	return nil
}
