package sigmemo

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"
)

func TestResultBelongsToExactBytes(t *testing.T) {
	var memo Memo
	memo.Verify("key", []byte("message"), []byte("signature"), func() bool { return true })
	others := [][3]string{
		{"kex", "message", "signature"}, {"key", "messagf", "signature"}, {"key", "message", "signaturf"},
		{"keym", "essage", "signature"}, {"key", "messages", "ignature"}, {"", "keymessage", "signature"},
	}
	for _, other := range others {
		checks := 0
		for range 2 {
			if memo.Verify(other[0], []byte(other[1]), []byte(other[2]), func() bool { checks++; return false }) {
				t.Errorf("%q passes", other)
			}
		}
		if checks != 1 {
			t.Errorf("%q was checked %d times", other, checks)
		}
	}
}

func TestGoroutinesShareOneCheck(t *testing.T) {
	const messages = 2000
	var memo Memo
	var checks atomic.Int64
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for i := range uint32(messages) {
				check := func() bool { checks.Add(1); return i%2 == 0 }
				if memo.Verify("key", binary.BigEndian.AppendUint32(nil, i), nil, check) != (i%2 == 0) {
					t.Errorf("message %d has another's result", i)
				}
			}
		})
	}
	all.Wait()
	if checks.Load() != messages {
		t.Errorf("%d checks of %d messages", checks.Load(), messages)
	}
}

func TestFullMemoKeepsFirstAndLatest(t *testing.T) {
	memo := Memo{first: map[digest]bool{}}
	name := func(i int) (d digest) {
		binary.BigEndian.PutUint64(d[:], uint64(i))
		return d
	}
	const total = maxFirst + 3*maxRecent + 1
	for i := range total {
		memo.remember(name(i), true)
	}
	for i, want := range map[int]bool{0: true, maxFirst - 1: true, maxFirst: false, total - maxRecent: true, total - 1: true} {
		if _, known := memo.recall(name(i)); known != want {
			t.Errorf("result %d is known: %v", i, known)
		}
	}
	if held := len(memo.first) + len(memo.recent) + len(memo.older); held > maxFirst+2*maxRecent {
		t.Errorf("it holds %d results", held)
	}
}
