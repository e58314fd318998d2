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
	// A process with a live heap below smallHeap can afford more.
	smallHeap = 192 << 20
)

// PaceCollector suits the garbage collector to a log, a monitor, an import or the audit of a pack, unless GOGC is set.
//
// Go collects when the heap has doubled, as it assumes that a larger heap takes longer to scan.
// Most of our heap is the map of installs, which holds no pointers and is never scanned, so a
// collection takes as long whatever its size. Go's rule would collect too often beside a small
// map, and waste memory beside a large one. This aims at a fixed amount of garbage instead.
func PaceCollector() { pace(garbageRoom, 25, 400) }

// SpareMemory suits the garbage collector to a fleet's audit, unless GOGC is set. That keeps a report
// for each machine until its end, and Go's rule would leave as much room again for garbage.
func SpareMemory() { pace(fleetGarbageRoom, 33, 100) }

// pace aims at room bytes of garbage, but at no less than minPercent of the live heap, and at no more than maxPercent of it.
func pace(room, minPercent, maxPercent uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	stacks := samples[1].Value.Uint64()
	live := max(1, samples[0].Value.Uint64()+stacks)
	garbage := room
	if live < smallHeap {
		// Scanning the stacks of thousands of connections is most of a collection, so those earn a longer pause.
		garbage += min(room, 8*stacks)
	}
	percent := 100 * garbage / live
	debug.SetGCPercent(int(min(maxPercent, max(minPercent, percent))))

	// Nothing refers to this object, so the next collection frees it, and the pace is set again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { pace(room, minPercent, maxPercent) }, struct{}{})
}
