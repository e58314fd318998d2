package gap

import (
	"reflect"
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
)

func leaf(number uint64) anchor.Hash { return anchor.LeafHash([]byte{byte(number)}) }

func gapOf(first, last uint64) Gap {
	b := NewBuilder(first)
	for n := first; n <= last; n++ {
		b.AddRecord(leaf(n))
	}
	return b.Gap()
}

func rootWith(size uint64, gaps ...Gap) anchor.Hash {
	var tree anchor.Tree
	for tree.Size() < size {
		if len(gaps) > 0 && gaps[0].First == tree.Size()+1 {
			gaps[0].AppendTo(&tree)
			gaps = gaps[1:]
		} else {
			tree.Append(leaf(tree.Size() + 1))
		}
	}
	return tree.Root()
}

func TestEveryGapAtEverySmallSize(t *testing.T) {
	for size := uint64(1); size <= 34; size++ {
		want := rootWith(size)
		for first := uint64(1); first <= size; first++ {
			for last := first; last <= size; last++ {
				g := gapOf(first, last)
				if rootWith(size, g) != want {
					t.Fatalf("the gap %s changes the root of %d records", g.Span, size)
				}
				for i := range g.Hashes {
					g.Hashes[i][0] ^= 1
					if rootWith(size, g) == want {
						t.Fatalf("the gap %s of %d records holds with hash %d damaged", g.Span, size, i)
					}
					g.Hashes[i][0] ^= 1
				}
				for cut := first; cut < last; cut++ {
					b := NewBuilder(first)
					b.AddGap(gapOf(first, cut))
					b.AddGap(gapOf(cut+1, last))
					if !reflect.DeepEqual(b.Gap(), g) {
						t.Fatalf("the gap %s differs when it is joined at %d", g.Span, cut)
					}
				}
			}
		}
	}
}

func TestFile(t *testing.T) {
	list := List{gapOf(1, 6), gapOf(7, 7), gapOf(12, 40)}
	file, err := list.Format()
	if err != nil {
		t.Fatal(err)
	}
	text := string(file)
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", strings.TrimSpace(text)} {
		parsed, err := Parse([]byte(saved))
		if err != nil || !reflect.DeepEqual(parsed, list) {
			t.Errorf("%q: %v", saved, err)
		}
	}
	if list.Prefix() != 7 || list.Records().String() != "1-7,12-40" || list.Hides(6) || list.Hides(11) || !list.Hides(12) || list.Hides(40) {
		t.Error("the list is misread")
	}
	hash := " " + leaf(1).String() + "\n"
	for bad, want := range map[string]string{
		"":                                     "empty",
		"anchorlog/gaps/v2\n":                  "this release reads",
		text + "40 40" + hash:                  "overlaps",
		header + "\n1 4503599627370496" + hash: "the limit is",
		header + "\n2 1" + hash:                "ends before",
		header + "\n0 1" + hash:                "not a record's number",
		header + "\n2 3" + hash:                "has to be 2",
		header + "\n1 1\n":                     "not a hash",
	} {
		if _, err := Parse([]byte(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}
