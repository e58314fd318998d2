package log

import (
	"context"
	"net/http"
	"strconv"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/stamp"
	"github.com/anchorlog/anchorlog/log/internal/notary"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// This file joins package notary to the log. Any front end serves the stamps in the log, whether or not it has an authority.

// loadStamps completes the file of stamps, and sets up the stamper if there is an authority.
func (l *Log) loadStamps() error {
	size, err := l.tree.IntegratedSize(l.life)
	if err != nil {
		return err
	}
	leaves := receipts.NewReader(l.life, l.tree.Tiles, l.derived, &policy.Checkpoint{Head: policy.Head{Size: size}})
	if err := l.derived.FindStamps(leaves.Leaf); err != nil {
		return err
	}
	if l.cfg.TSA == "" {
		return nil
	}
	l.stamper, err = notary.New(notary.Config{
		URL:      l.cfg.TSA,
		Interval: l.cfg.TSAInterval,
		HTTP:     l.cfg.HTTP,
		Logger:   l.cfg.Logger,
		Metrics:  l.cfg.Metrics,
		Derived:  l.derived,
		Folded:   l.foldedHead,
		Retired:  l.Retired,
		Read:     l.readStamp,
		Append:   l.state.appendStamp,
	})
	return err
}

func (l *Log) foldedHead() policy.Head {
	head, _ := l.state.Folded()
	head.Origin = l.origin()
	return head
}

func (l *Log) readStamp(ctx context.Context, index uint64) (found *stamp.Stamp, err error) {
	latest, _, err := l.state.view()
	if err != nil {
		return nil, err
	}
	err = l.readLeaves(ctx, latest, func(r *receipts.Reader) (err error) {
		found, err = r.Stamp(index)
		return err
	})
	return found, err
}

// appendStamp queues a stamp's leaf, and waits until it is folded.
func (s *state) appendStamp(ctx context.Context, leaf []byte) error {
	w := newWrite(anchor.ID{}, leaf)
	if err := s.enqueueStamp(w); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := s.await(ctx, w.done); err != nil {
		return err
	}
	if w.checkpoint == nil {
		return reply.ErrStorage
	}
	return nil
}

func (s *state) enqueueStamp(w *write) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.whyClosedLocked(); err != nil {
		return err
	}
	if isClosed(s.outage) {
		return reply.ErrNoQuorum
	}
	s.stamp = w
	s.enqueueLocked(w)
	return nil
}

func (l *Log) serveStamp(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	index, err := strconv.ParseUint(r.PathValue("index"), 10, 63)
	if err != nil {
		return reply.Malformed("an index is a decimal number")
	}
	upTo, err := numberParam(r, "upto", index)
	if err != nil {
		return err
	}
	latest, folded, err := l.view(ctx)
	if err != nil {
		return err
	}
	var proof *stamp.Proof
	err = l.readLeaves(ctx, latest, func(leaves *receipts.Reader) (err error) {
		proof, err = notary.Find(l.derived, leaves, folded, index, upTo)
		return err
	})
	if err != nil {
		return err
	}
	return reply.Send(w, reply.TextPlain, reply.NoStore, proof.Bytes())
}
