// Package complaint keeps a fault that lasts from flooding the operator's output.
package complaint

import (
	"sync"
	"time"
)

const interval = 10 * time.Second

// A Throttle thins out a complaint that would otherwise come many times a second.
// The zero value is ready to use, by any number of goroutines.
type Throttle struct {
	mu   sync.Mutex
	last time.Time // when Due last reported true
}

// Due reports whether to complain now, which it does at most once in ten seconds.
func (t *Throttle) Due() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.last) < interval {
		return false
	}
	t.last = time.Now()
	return true
}
