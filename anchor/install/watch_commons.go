package install

import (
	"context"
	"sync"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// maxUnderWay bounds the attempts, each of which holds its home's lock file open.
	maxUnderWay = 512
	// maxWorking bounds those of them that are not just waiting for a receipt.
	maxWorking = 64
)

// commons are what all homes under one [Watch] share.
type commons struct {
	// These hold one value for each attempt that they bound.
	underWay, working chan struct{}
	batcher           client.Batcher
	// policies has a *policy.Policy for each text that any home has had.
	policies sync.Map
}

func newCommons() *commons {
	return &commons{underWay: make(chan struct{}, maxUnderWay), working: make(chan struct{}, maxWorking)}
}

// beginAttempt waits for room, and returns the function that gives it back.
func (c *commons) beginAttempt() (end func()) {
	c.underWay <- struct{}{}
	c.working <- struct{}{}
	return func() {
		<-c.working
		<-c.underWay
	}
}

// submit sends the statement of an attempt. Other homes work meanwhile, and so can join the same request.
func (c *commons) submit(ctx context.Context, log *client.Client, leaf []byte) (*client.Logged, error) {
	<-c.working
	defer func() { c.working <- struct{}{} }()
	return c.batcher.Submit(ctx, log, leaf)
}

// share returns one value for all policies with the same text, so that a batch's checkpoint is checked once for them.
func (c *commons) share(p *policy.Policy) *policy.Policy {
	first, _ := c.policies.LoadOrStore(string(p.Source), p)
	return first.(*policy.Policy)
}
