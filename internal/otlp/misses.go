package otlp

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/anchorlog/anchorlog/internal/recorder"
)

// misses finds pointers to redact that may be mistyped. Most records lack any one value, so it
// warns of a pointer only if that has named nothing so far, and only once.
type misses struct {
	logger   *slog.Logger
	pointers []string

	mu      sync.Mutex
	settled []bool // for each pointer, whether it has named something or been warned of
}

func newMisses(pointers []string, logger *slog.Logger) *misses {
	return &misses{logger: logger, pointers: pointers, settled: make([]bool, len(pointers))}
}

// note is told of a record that was written. The entry's marks have one pointer into the payload for each of the operator's.
func (m *misses) note(entry recorder.Entry, result recorder.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, pointer := range entry.Marks.Payload {
		if !slices.Contains(result.Unmatched, pointer) {
			m.settled[i] = true
		}
	}
}

// report is called after each request.
func (m *misses) report() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, pointer := range m.pointers {
		if !m.settled[i] {
			m.settled[i] = true
			m.logger.Warn("a pointer to redact has named nothing in a payload or a detail so far; "+
				"most start with /arguments, /result or /attributes", "pointer", pointer)
		}
	}
}
