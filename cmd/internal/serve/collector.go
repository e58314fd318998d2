package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageRoom is how much garbage a busy process piles up between collections.
const garbageRoom = 128 << 20

// PaceCollector suits the garbage collector to a log, a monitor or an import, unless GOGC is set.
//
// Go collects when the heap has doubled, as it assumes that a larger heap takes longer to scan.
// Most of our heap is the map of installs, which holds no pointers and is never scanned, so a
// collection takes as long whatever its size. Go's rule would collect too often beside a small
// map, and waste memory beside a large one. This aims at a fixed amount of garbage instead.
func PaceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := max(1, samples[0].Value.Uint64()+samples[1].Value.Uint64())
	percent := 100 * garbageRoom / live
	debug.SetGCPercent(int(min(400, max(25, percent))))

	// Nothing refers to this object, so the next collection frees it, and the pace is set again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { PaceCollector() }, struct{}{})
}
