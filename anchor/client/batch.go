package client

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/batch"
)

// submitBatch sends one request, and gives each member its outcome. After an error none has one.
func submitBatch(ctx context.Context, members []*member) error {
	var request []byte
	var token string
	leaves := make([][]byte, len(members))
	for i, m := range members {
		request = batch.Append(request, m.leaf)
		leaves[i] = m.leaf
		if m.token != "" {
			token = m.token
		}
	}
	c := members[0].client
	body, err := c.do(ctx, http.MethodPost, c.log.URL+batch.Path, payload{batch.ContentType, request}, token, batch.MaxAnswerSize)
	if err != nil {
		return err
	}
	results, receipts, err := batch.Open(body, leaves)
	if err != nil {
		return c.untrusted(err)
	}
	trusted := trustedCheckpoints{}
	for i, m := range members {
		if results[i].Problem != nil {
			m.err = m.client.refused(problemFrom(results[i].Problem))
		} else {
			m.logged = trusted.open(ctx, m.client, results[i].Logged.Proof, receipts[i])
		}
	}
	return nil
}

func problemFrom(p *batch.Problem) *Problem {
	retryAfter := min(time.Duration(p.RetryAfter)*time.Second, maxRetryAfter)
	return &Problem{Title: p.Title, Status: p.Status, Reason: p.Reason, Detail: p.Detail, RetryAfter: retryAfter}
}

// trustedCheckpoints has, for each proof of an answer and each policy, the first receipt that was checked. It is nil if that failed.
type trustedCheckpoints map[checkpointUse]*Logged

type checkpointUse struct {
	proof  int
	policy *policy.Policy
	log    *policy.Log
}

// open checks the checkpoint of a receipt whose inclusion proof is true. If that is not trusted, it returns nil:
// the statement is then sent alone, and the answer to that says what is wrong.
func (t trustedCheckpoints) open(ctx context.Context, c *Client, proof int, receipt *anchor.Receipt) *Logged {
	use := checkpointUse{proof, c.policy, c.log}
	first, checked := t[use]
	if !checked {
		var err error
		first, err = c.verifyReceipt(ctx, receipt)
		if err != nil || c.checkWitnessed(first) != nil {
			first = nil
		}
		t[use] = first
	}
	if first == nil {
		return nil
	}
	// Checking may have added a pin line. Each caller gets bytes of its own.
	receipt.Checkpoint = slices.Clone(first.Receipt.Checkpoint)
	receipt.Proof = slices.Clone(receipt.Proof)
	return &Logged{Receipt: receipt, Checkpoint: first.Checkpoint}
}
