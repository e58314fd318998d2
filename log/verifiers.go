package log

import (
	"context"
	"errors"
	"net/http"
	"runtime"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/internal/limit"
	"github.com/anchorlog/anchorlog/log/internal/reply"
	"github.com/anchorlog/anchorlog/log/internal/storage"
)

// verifiers is the queue of the goroutines that check statements' signatures, one to a core.
// If handlers did that themselves, each of thousands would grow a deep stack for the
// garbage collector to scan and shrink, and the sequencer would queue behind them all.
type verifiers chan *verification

type verification struct {
	leaf []byte

	done      chan struct{} // closed once the fields below are set
	statement *anchor.Statement
	err       error
}

// startVerifiers runs them until life ends.
func startVerifiers(life context.Context) verifiers {
	queue := make(verifiers, storage.MaxWrites) // as many as the gate lets in
	for range runtime.GOMAXPROCS(0) {
		go queue.work(life)
	}
	return queue
}

func (queue verifiers) work(life context.Context) {
	for {
		select {
		case <-life.Done():
			return
		case v := <-queue:
			v.statement, v.err = anchor.OpenStatement(v.leaf)
			close(v.done)
			runtime.Gosched() // work on statements already taken goes first
		}
	}
}

// begin has a statement checked.
func (queue verifiers) begin(leaf []byte) *verification {
	v := &verification{leaf: leaf, done: make(chan struct{})}
	select {
	case queue <- v:
	default:
		v.err = reply.ErrStopping // the queue fills only once nobody takes from it
		close(v.done)
	}
	return v
}

// await returns the checked statement, or an error fit for its sender. It calls identify only for an install's first statement.
func (v *verification) await(life context.Context, identify func() limit.Sender) (submission, error) {
	select {
	case <-v.done:
	case <-life.Done():
		return submission{}, reply.ErrStopping
	}
	switch {
	case errors.Is(v.err, reply.ErrStopping):
		return submission{}, v.err
	case errors.Is(v.err, anchor.ErrBadSignature):
		return submission{}, reply.Problem(http.StatusForbidden, "bad-signature", v.err.Error())
	case v.err != nil:
		return submission{}, reply.Malformed("%v", v.err)
	}
	sub := submission{leaf: v.leaf, statement: v.statement}
	if isFirst(v.statement) {
		sub.from = identify()
	}
	return sub, nil
}
