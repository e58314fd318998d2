package otlp

import (
	"log/slog"
	"sync"
	"time"
)

// warningInterval keeps a sender that repeats a mistake from filling the operator's log.
const warningInterval = 10 * time.Second

// warnings tells the operator what senders are told, since many exporters keep that to themselves.
type warnings struct {
	logger *slog.Logger

	mu      sync.Mutex
	saidAt  map[string]time.Time // by kind
	skipped map[string]int
}

func newWarnings(logger *slog.Logger) *warnings {
	return &warnings{logger: logger, saidAt: map[string]time.Time{}, skipped: map[string]int{}}
}

// warn logs a message, unless it has just logged one of that kind. There must be few kinds.
func (w *warnings) warn(kind, message string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.saidAt[kind]) < warningInterval {
		w.skipped[kind]++
		return
	}
	if w.skipped[kind] > 0 {
		args = append(args, "skipped_since_last", w.skipped[kind])
	}
	w.saidAt[kind] = time.Now()
	w.skipped[kind] = 0
	w.logger.Warn(message, args...)
}
