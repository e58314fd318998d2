//go:build !unix

package serve

import "math"

// descriptorLimit is out of reach here, since Windows has no such limit.
func descriptorLimit() int { return math.MaxInt32 }
