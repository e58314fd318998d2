package recordset

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for typed, want := range map[string]string{
		"7": "7", "7,12-40": "7,12-40", " 12 – 40 , 7,": "7,12-40", "3,1,2,9-9": "1-3,9", "1-5,2-3,5-6": "1-6", "4\r\n5\r\n9\r\n": "4-5,9",
	} {
		set, err := Parse(typed)
		if err != nil || set.String() != want {
			t.Errorf("%q: %v, %v", typed, set, err)
		}
	}
	for typed, want := range map[string]string{
		"": "no record", "0": "from 1", "1,005": "thousands", "9-3": "ends before", "7 12": "neither", "-3": "neither",
		"1-9007199254740992": "that many",
	} {
		if _, err := Parse(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", typed, err)
		}
	}
}

func TestEverySetSplitsEverySpan(t *testing.T) {
	const size = 7
	for members := range uint64(1 << size) {
		var set Set
		for n := uint64(1); n <= size; n++ {
			if members>>(n-1)&1 == 1 {
				set = set.Append(Span{n, n})
			}
		}
		for first := uint64(1); first <= size; first++ {
			for last := first; last <= size; last++ {
				inside, outside := set.Split(Span{first, last})
				for n := uint64(1); n <= size; n++ {
					within, member := first <= n && n <= last, members>>(n-1)&1 == 1
					if inside.Contains(n) != (within && member) || outside.Contains(n) != (within && !member) {
						t.Fatalf("%v splits %d-%d into %v and %v", set, first, last, inside, outside)
					}
				}
			}
		}
	}
}
