package log

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/batch"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// answerFor proves the members that were logged, with one proof to a checkpoint, and refuses the others.
func (l *Log) answerFor(ctx context.Context, r *http.Request, members []member) *batch.Answer {
	answer := &batch.Answer{Results: make([]batch.Result, len(members)), Proofs: []batch.Proof{}}
	room := batch.MaxCheckpointBytes
	for _, group := range groupByCheckpoint(members) {
		proof, err := l.proveGroup(ctx, members, group, room)
		for _, i := range group {
			members[i].err = err
			if err == nil {
				answer.Results[i].Logged = &batch.Place{Index: members[i].logged.index, Proof: len(answer.Proofs)}
			}
		}
		if err == nil {
			answer.Proofs = append(answer.Proofs, proof)
			room -= len(proof.Checkpoint)
		}
	}
	for i := range members {
		if members[i].err != nil {
			answer.Results[i].Problem = batchProblem(l.noteRefusal(r, members[i].err))
		}
	}
	return answer
}

// groupByCheckpoint returns the positions of the members that were logged, in a list for each checkpoint.
func groupByCheckpoint(members []member) [][]int {
	var groups [][]int
	for i := range members {
		if members[i].logged == nil {
			continue
		}
		signed := members[i].logged.signedCheckpoint()
		n := slices.IndexFunc(groups, func(group []int) bool { return bytes.Equal(members[group[0]].logged.signedCheckpoint(), signed) })
		if n < 0 {
			n = len(groups)
			groups = append(groups, nil)
		}
		groups[n] = append(groups[n], i)
	}
	return groups
}

// proveGroup returns the proof for the members under one checkpoint, if the answer has room for that.
func (l *Log) proveGroup(ctx context.Context, members []member, group []int, room int) (batch.Proof, error) {
	first := members[group[0]].logged
	signed := first.signedCheckpoint()
	if len(signed) > room {
		return batch.Proof{}, reply.ErrAnswerFull
	}
	head, err := policy.ParseHead(signed)
	if err != nil {
		return batch.Proof{}, err
	}
	leaves := make([]batch.Leaf, len(group))
	for n, i := range group {
		leaves[n] = batch.Leaf{Index: members[i].logged.index, Hash: members[i].logged.hash}
	}
	hashes, err := batch.Prove(head, leaves, l.tree.Tiles.Nodes(ctx, first.checkpoint.Size))
	if errors.Is(err, batch.ErrFalseProof) {
		err = receipts.DamagedLeaf(first.index)
	}
	return batch.Proof{Checkpoint: string(signed), Hashes: hashes}, err
}

func batchProblem(p *client.Problem) *batch.Problem {
	seconds := (p.RetryAfter + time.Second - 1) / time.Second // rounded up, as in the header
	return &batch.Problem{
		Title: http.StatusText(p.Status), Status: p.Status, Reason: p.Reason, Detail: p.Detail, RetryAfter: uint32(seconds),
	}
}
