package recorder

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

func TestTheLockIsKeptUntilRelease(t *testing.T) {
	home := t.TempDir()
	isFree := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		other := New(home)
		defer other.Release()
		return other.Acquire(ctx) == nil
	}
	r := New(home)
	defer r.Release()
	if _, err := r.Append(t.Context(), []byte(`{"event":"e","detail":{}}`), oatr.Marks{}); err != nil {
		t.Fatal(err)
	}
	if isFree() {
		t.Error("the lock was not kept for the next record")
	}
	r.Release()
	if !isFree() {
		t.Error("the lock was kept after Release")
	}
}

func TestQuoteDeepValues(t *testing.T) {
	nest := func(inner string) string {
		return strings.Repeat("[", maxDepth) + inner + strings.Repeat("]", maxDepth)
	}
	for inner, want := range map[string]string{
		`1,"[\"["`:          `1,"[\"["`,
		`[[1]],2,{"a":"}"}`: `"[[1]]",2,"{\"a\":\"}\"}"`,
	} {
		got := string(QuoteDeepValues([]byte(nest(inner))))
		if got != nest(want) {
			t.Errorf("%s became %s", inner, strings.Trim(got, "[]"))
		}
	}
}
