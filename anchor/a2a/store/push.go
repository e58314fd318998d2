package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// Payloads are handed over in rounds. The sender offers the hashes that it has,
// the receiver answers with those that it wants, and the sender puts them.
const (
	// maxOffer is how many payloads one round offers.
	maxOffer = 1000
	// parallelPuts overlaps the waits for the disk or the network, within what a server allows a party.
	parallelPuts = maxRequests / 2
)

// An offer has the hashes of a party's payloads, each with the time of its file. Only the first release's servers read the times.
type offer map[string]time.Time

// A payloadFile is a payload on its way to a store, with the time of its file.
type payloadFile struct {
	hash    string
	used    time.Time
	content []byte
}

// A receiver takes payloads from one party. It is a [Store] or a [Client].
type receiver interface {
	wanted(ctx context.Context, offered offer, putBack bool) ([]string, error)
	put(context.Context, ...payloadFile) error
}

// Pushed is the result of handing over a folder of payloads.
type Pushed struct {
	Verdict
	Added uint64 `json:"added"`
}

// PushPayloads takes the payloads in a folder that the party has not handed over
// before. With no party, they are the operator's, and only auditors can read them.
func (s *Store) PushPayloads(ctx context.Context, party string, from a2a.Payloads) (*Pushed, error) {
	return pushFolder(ctx, s.forParty(party), from, false)
}

// PutFolder is PushPayloads, and also puts back those that were pruned. The next prune removes them again, unless it spares them.
func (s *Store) PutFolder(ctx context.Context, party string, from a2a.Payloads) (*Pushed, error) {
	return pushFolder(ctx, s.forParty(party), from, true)
}

// PutPayload takes one payload, as PushPayloads does, and returns its hash.
func (s *Store) PutPayload(ctx context.Context, party string, payload []byte) (string, error) {
	return putOne(ctx, s.forParty(party), payload)
}

func putOne(ctx context.Context, to receiver, payload []byte) (string, error) {
	hash, hashed := a2a.HashPayload(payload)
	return hash, to.put(ctx, payloadFile{hash, time.Now(), hashed})
}

func pushFolder(ctx context.Context, to receiver, from a2a.Payloads, putBack bool) (*Pushed, error) {
	result := &Pushed{Verdict: newVerdict()}
	pending := offer{}
	err := from.Walk(func(hash string, used time.Time) error {
		pending[hash] = used
		if len(pending) < maxOffer {
			return ctx.Err()
		}
		defer clear(pending)
		return pushRound(ctx, to, from, pending, putBack, result)
	})
	if err != nil || len(pending) == 0 {
		return result, err
	}
	return result, pushRound(ctx, to, from, pending, putBack, result)
}

// pushRound makes one offer, sends what is wanted of it, and adds the outcome to result.
func pushRound(ctx context.Context, to receiver, from a2a.Payloads, offered offer, putBack bool, result *Pushed) error {
	hashes, err := to.wanted(ctx, offered, putBack)
	if err != nil {
		return err
	}
	// Payloads are sent in groups, so that only about MaxPayloadSize of them is in memory at once.
	var files []payloadFile
	size := 0
	for _, hash := range hashes {
		used, wasOffered := offered[hash]
		if !wasOffered {
			continue
		}
		content, err := from.Get(hash)
		if err != nil {
			result.add(a2a.Finding{
				Reason: payloadMissing,
				Detail: fmt.Sprintf("not taken: %v", err),
				Cause:  "The party's copy is damaged, unreadable or too large.",
			}, DefaultLimit)
			continue
		}
		result.Added++
		files = append(files, payloadFile{hash, used, content})
		size += len(content)
		if size >= a2a.MaxPayloadSize {
			if err := to.put(ctx, files...); err != nil {
				return err
			}
			files = nil
			size = 0
		}
	}
	return to.put(ctx, files...)
}

// putEach calls put for several payloads at once, and starts no more after a failure.
func putEach(ctx context.Context, files []payloadFile, put func(context.Context, payloadFile) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPuts)
	for _, file := range files {
		if groupCtx.Err() == nil {
			group.Go(func() error { return put(groupCtx, file) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
