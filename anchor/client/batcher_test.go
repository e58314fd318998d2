package client

import (
	"context"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/internal/batch"
)

// gone returns a member whose caller has left, so that no request is made for it.
func gone(t *testing.T) *member {
	ctx, leave := context.WithCancel(t.Context())
	leave()
	return &member{ctx: ctx, leaf: []byte("a statement")}
}

func TestWhoJoinsABatch(t *testing.T) {
	var l lane
	if l.enter(gone(t)) != nil {
		t.Fatal("a lone statement waits for company")
	}
	l.aloneUntil = time.Now().Add(aloneTime)
	if l.enter(gone(t)) != nil {
		t.Fatal("a batch is tried right after one has failed")
	}
	l.aloneUntil = time.Now().Add(-time.Second)
	sizes := map[*gathering]int{}
	for range 3 * batch.MaxStatements {
		sizes[l.enter(gone(t))]++
	}
	for g, size := range sizes {
		if g == nil || size > batch.MaxStatements {
			t.Fatalf("once batches are tried again, %d statements join %p", size, g)
		}
		<-g.done
	}
}
