package log

import (
	"context"
	"errors"
	"net/http"
	"runtime"

	"github.com/anchorlog/anchorlog/anchor"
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

// openStatement is [anchor.OpenStatement], with errors fit for the sender.
func (queue verifiers) openStatement(life context.Context, leaf []byte) (*anchor.Statement, error) {
	v := &verification{leaf: leaf, done: make(chan struct{})}
	select {
	case queue <- v:
	default:
		return nil, reply.ErrStopping // the queue fills only once nobody takes from it
	}
	select {
	case <-v.done:
	case <-life.Done():
		return nil, reply.ErrStopping
	}
	switch {
	case errors.Is(v.err, anchor.ErrBadSignature):
		return nil, reply.Problem(http.StatusForbidden, "bad-signature", v.err.Error())
	case v.err != nil:
		return nil, reply.Malformed("%v", v.err)
	}
	return v.statement, nil
}
