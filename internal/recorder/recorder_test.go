package recorder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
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

func TestAQueueKeepsTheOrderAndSkipsWhatItRefuses(t *testing.T) {
	home := t.TempDir()
	queue := NewQueue(t.Context(), home)
	var tickets []*Ticket
	for i := range 200 {
		tickets = append(tickets, queue.Add(Entry{Record: []byte("no JSON")}, Entry{Record: fmt.Appendf(nil, `{"event":"e","detail":%d}`, i)}))
	}
	for _, ticket := range tickets {
		if results := ticket.Wait(); !results[0].Refused || results[0].Err == nil || results[1].Err != nil {
			t.Fatalf("%+v", results)
		}
	}
	chain, err := os.ReadFile(filepath.Join(home, oatr.ChainFile))
	records := strings.Split(strings.TrimSpace(string(chain)), "\n")
	if err != nil || len(records) != len(tickets) {
		t.Fatal(len(records), err)
	}
	for i, record := range records {
		if !strings.HasSuffix(record, fmt.Sprintf(":%d}", i)) {
			t.Fatalf("record %d is %s", i+1, record)
		}
	}
}

func TestAHomesFaultIsNoRefusal(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	results := NewQueue(t.Context(), file).Add(Entry{Record: []byte("{}")}).Wait()
	if results[0].Err == nil || results[0].Refused {
		t.Fatalf("%+v", results)
	}
}

// timerWatch is a context that calls a function whenever a timeout is derived from it.
type timerWatch struct {
	context.Context
	onTimer func()
}

func (w timerWatch) Deadline() (time.Time, bool) {
	w.onTimer()
	return time.Time{}, false
}

func TestAWaitGoesOnOnlyWhileOthersRecord(t *testing.T) {
	home := t.TempDir()
	holder, err := oatr.OpenWriter(t.Context(), home)
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	waits := 0
	ctx := timerWatch{t.Context(), func() {
		waits++
		if waits <= 3 {
			_ = holder.Append([]byte("{}"))
		}
	}}
	if _, err := openInTurn(ctx, home, time.Millisecond); !errors.Is(err, durable.ErrLocked) || waits != 4 {
		t.Fatalf("after %d waits: %v", waits, err)
	}
}
