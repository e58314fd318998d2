// Package wake lets one goroutine tell another that there is work, without waiting for it.
package wake

// A Signal wakes the one goroutine that receives from it. Raising it twice is the same as once.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise makes the next receive succeed. It never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
