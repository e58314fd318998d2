//go:build unix

package main

import (
	"os"
	"testing"
	"time"
)

func TestClusterKeepsOneIntervalAmongFrontEnds(t *testing.T) {
	const interval = 3 * time.Second
	r := newClusterRig(t)
	r.initLog("--s3", r.bucket, "--mysql", r.dsn)
	r.ok(os.CopyFS(r.path("front1"), os.DirFS(r.path("front0"))))
	for _, f := range r.fronts {
		f.process = r.background(f.name, append(f.serveArgs(), "--checkpoint-interval", interval.String())...)
	}
	for _, f := range r.fronts {
		f.awaitReady()
	}

	// Each statement is sent after the last one's receipt, so each needs a checkpoint of its own.
	const checkpoints = 3
	start := time.Now()
	for i := range checkpoints {
		r.crowd(r.fronts[i%2], 1)
	}
	if time.Since(start) < (checkpoints-1)*interval {
		t.Errorf("the front ends published %d checkpoints in %v", checkpoints, time.Since(start))
	}
}
