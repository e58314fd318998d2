package bundle

import (
	"bytes"
	"slices"
	"testing"

	"github.com/transparency-dev/tessera/api"
)

func TestEveryPrefixOfABundle(t *testing.T) {
	want := [][]byte{[]byte("first"), {}, bytes.Repeat([]byte("x"), 300)}
	var whole []byte
	ends := []int{0}
	for _, leaf := range want {
		whole = Append(whole, leaf)
		ends = append(ends, len(whole))
	}
	var theirs api.EntryBundle
	err := theirs.UnmarshalText(whole)
	if err != nil || !slices.EqualFunc(theirs.Entries, want, bytes.Equal) {
		t.Fatalf("Tessera reads %q, %v", theirs.Entries, err)
	}
	for cut := range len(whole) + 1 {
		for n, end := range ends {
			leaves, size, ok := First(whole[:cut], n)
			if ok != (cut >= end) || ok && (size != end || !slices.EqualFunc(leaves, want[:n], bytes.Equal)) {
				t.Errorf("%d leaves of %d bytes: %q, %d, %v", n, cut, leaves, size, ok)
			}
		}
	}
}
