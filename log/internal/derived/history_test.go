package derived

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

const testOrigin = "log.example/test"

// The jump pointers and the archive must answer as plain lists do.
func TestHistoryAgainstLists(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		between := func(low, high uint64) uint64 { return low + random.Uint64N(high-low+1) }
		d, _, err := Open(t.TempDir(), testOrigin, slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		var series [2][]Link
		var epochs [][2]uint64 // index, size
		size := between(1, 200)
		for index := range size {
			leaf := &registry.Leaf{Index: index}
			switch kind := random.IntN(4); kind {
			case 2: // inert
			case 3:
				about := index - between(0, min(index, 5))
				leaf.Epoch, leaf.EpochHead = &anchor.Epoch{}, policy.Head{Size: about}
				epochs = append(epochs, [2]uint64{index, about})
			default:
				s := &anchor.Statement{Log: testOrigin, Seq: between(0, 2)}
				if n := len(series[kind]); n > 0 {
					s.Log, s.Seq, leaf.Previous = "", s.Seq+series[kind][n-1].Seq, series[kind][n-1].Index
				}
				leaf.Statement, leaf.Accepted = s, true
				series[kind] = append(series[kind], Link{Index: index, Seq: s.Seq})
			}
			d.Append(leaf)
			if index%7 == 0 {
				d.Flush()
			}
		}
		if all := series[0]; len(all) > 0 {
			q := client.Query{
				From: between(0, size/3), MinIndex: between(0, size),
				Limit: 1 + random.IntN(20),
			}
			want := slices.DeleteFunc(slices.Clone(all), func(k Link) bool { return k.Seq < q.From || k.Index < q.MinIndex })
			got, more, err := d.Series(all[len(all)-1].Index, q)
			same := func(a, b Link) bool { return a.Index == b.Index && a.Seq == b.Seq }
			if err != nil || more != (len(want) > q.Limit) || !slices.EqualFunc(got, want[:min(q.Limit, len(want))], same) {
				t.Fatalf("seed %d: got %v, %v, %v; want the start of %v", seed, got, more, err, want)
			}
		}
		minSize := between(1, size+1)
		epochs = slices.DeleteFunc(epochs, func(e [2]uint64) bool { return e[1] < minSize })
		index, found, err := d.EarliestEpoch(minSize, size)
		if err != nil || found != (len(epochs) > 0) ||
			found && index != slices.MinFunc(epochs, func(a, b [2]uint64) int { return int(a[1]) - int(b[1]) })[0] {
			t.Fatalf("seed %d: got %d, %v, %v; want the smallest of %v", seed, index, found, err, epochs)
		}
		d.Close()
	}
}
