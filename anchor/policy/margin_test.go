package policy

import (
	"math/bits"
	"math/rand/v2"
	"testing"
)

func TestMarginAgainstBruteForce(t *testing.T) {
	const witnesses = 6
	rng := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		p, isQuorum := randomPolicy(rng, witnesses)
		var matters uint // the witnesses whose cosignature can decide a quorum
		for set := range uint(1 << witnesses) {
			// The nearest set with the opposite answer is so many failures or recoveries away.
			nearest := witnesses
			for other := range uint(1 << witnesses) {
				if isQuorum(other) == isQuorum(set) {
					continue
				}
				distance := bits.OnesCount(set ^ other)
				nearest = min(nearest, distance)
				if distance == 1 {
					matters |= set ^ other
				}
			}
			want := -nearest
			if isQuorum(set) {
				want = nearest - 1
			}
			var up []*Witness
			for i, w := range p.Witnesses {
				if set&(1<<i) != 0 {
					up = append(up, w)
				}
			}
			if got := p.Margin(up); got != want {
				t.Fatalf("the set %06b has a margin of %d, want %d, under\n%s", set, got, want, p.Source)
			}
		}
		for i, w := range p.Witnesses {
			if p.InQuorum(w) != (matters&(1<<i) != 0) {
				t.Fatalf("InQuorum(%s) is %v under\n%s", w.Name, p.InQuorum(w), p.Source)
			}
		}
	}
}
