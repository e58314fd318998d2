package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// These are how much garbage piles up between collections, in a busy process and in a fleet's audit.
const (
	garbageRoom      = 128 << 20
	fleetGarbageRoom = 4 << 20
)

// PaceCollector suits the garbage collector to a log, a monitor, an import or the audit of a pack, unless GOGC is set.
//
// Go collects when the heap has doubled, as it assumes that a larger heap takes longer to scan.
// Most of our heap is the map of installs, which holds no pointers and is never scanned, so a
// collection takes as long whatever its size. Go's rule would collect too often beside a small
// map, and waste memory beside a large one. This aims at a fixed amount of garbage instead.
func PaceCollector() { pace(garbageRoom, 400) }

// SpareMemory suits the garbage collector to a fleet's audit, unless GOGC is set. That keeps a report
// for each machine until its end, and Go's rule would leave as much room again for garbage.
func SpareMemory() { pace(fleetGarbageRoom, 100) }

// pace aims at room bytes of garbage, but at no less than a quarter of the live heap, and at no more than maxPercent of it.
func pace(room, maxPercent uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := max(1, samples[0].Value.Uint64()+samples[1].Value.Uint64())
	percent := 100 * room / live
	debug.SetGCPercent(int(min(maxPercent, max(25, percent))))

	// Nothing refers to this object, so the next collection frees it, and the pace is set again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { pace(room, maxPercent) }, struct{}{})
}
