package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/pins"
)

const (
	// MaxPage is the most statements that one request returns.
	MaxPage = 256

	maxPageSize = 32 << 20
)

// A Logged is a leaf with its verified receipt.
type Logged struct {
	Receipt *anchor.Receipt
	// Checkpoint is the receipt's. Its Time is the receipt's time, which an
	// older receipt lacks if it misses the policy's quorum.
	Checkpoint *policy.Checkpoint
	// Statement is the leaf, its signature checked, or nil for another kind of leaf.
	Statement *anchor.Statement
}

// Submit sends a signed statement and returns its receipt, which has a quorum.
// After an error the statement may still have been accepted: send the same
// bytes again, or look the install up.
func (c *Client) Submit(ctx context.Context, leaf []byte) (*Logged, error) {
	token, err := c.tokenFor(leaf)
	if err != nil {
		return nil, err
	}
	statement := payload{"text/plain; charset=utf-8", leaf}
	body, err := c.do(ctx, http.MethodPost, c.log.URL+"/v1/statements", statement, token, anchor.MaxReceiptSize)
	if err != nil {
		return nil, err
	}
	logged, err := c.openReceipt(ctx, body)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(logged.Receipt.Leaf, leaf) {
		return nil, c.untrusted(errors.New("the receipt is for another leaf"))
	}
	if err := c.checkWitnessed(logged); err != nil {
		return nil, c.untrusted(err)
	}
	return logged, nil
}

// tokenFor checks a statement's form, and returns the token to send with it, if any.
func (c *Client) tokenFor(leaf []byte) (string, error) {
	s, err := anchor.ParseStatement(leaf)
	if err != nil || s.Log == "" { // only an install's first statement names the log
		return "", err
	}
	return c.opts.Token, nil
}

// checkWitnessed demands of a receipt what the answer to a statement must have.
func (c *Client) checkWitnessed(logged *Logged) error {
	err := logged.Checkpoint.CheckQuorum()
	if err == nil && len(logged.Checkpoint.Cosignatures) == 0 {
		// The policy asks for no witness, so only the log's key counts, and an earlier one will not do.
		_, err = c.policy.Verify(logged.Receipt.Checkpoint)
	}
	return err
}

// Lookup returns the install's lookup and what it says. The caller must still
// judge its age, by the answer's AsOf.
func (c *Client) Lookup(ctx context.Context, id anchor.ID) (*anchor.Lookup, *anchor.Answer, error) {
	body, err := c.get(ctx, c.log.URL+"/v1/installs/"+id.String(), anchor.MaxLookupSize)
	if err != nil {
		return nil, nil, err
	}
	lookup, err := anchor.ParseLookup(body)
	if err != nil {
		return nil, nil, c.untrusted(err)
	}
	c.pins.Prove(ctx, lookup.Epoch)
	answer, err := lookup.Verify(c.policy, id)
	if err != nil {
		return nil, nil, c.untrusted(err)
	}
	if err := c.fromThisLog(answer.Checkpoint); err != nil {
		return nil, nil, c.untrusted(err)
	}
	return lookup, answer, nil
}

// Receipt returns the leaf at index under the earliest archived checkpoint that
// holds it and has at least minSize leaves. That may miss the policy's quorum.
func (c *Client) Receipt(ctx context.Context, index, minSize uint64) (*Logged, error) {
	url := fmt.Sprintf("%s/v1/receipts/%d?size=%d", c.log.URL, index, minSize)
	body, err := c.get(ctx, url, anchor.MaxReceiptSize)
	if err != nil {
		return nil, err
	}
	logged, err := c.openReceipt(ctx, body)
	if err != nil {
		return nil, err
	}
	if logged.Receipt.Index != index || logged.Checkpoint.Size < minSize {
		return nil, c.untrusted(errors.New("the receipt is not the one that was asked for"))
	}
	return logged, nil
}

// A Query picks a page of an install's statements.
type Query struct {
	// From skips the statements with fewer records, so that the page starts
	// with the first that covers record From.
	From uint64
	// MinIndex skips the statements at lower indexes. To continue after a
	// page, pass its last index plus one.
	MinIndex uint64
	// Limit is the most statements to return: 1 to MaxPage, or 0 for MaxPage.
	Limit int
}

// Statements returns a page of the install's statements, oldest first, each with
// its earliest receipt, and whether more follow.
//
// Each is the install's, is in the log, and follows the one before it in the
// page. That the page starts at the right place, and that its statements were
// accepted, is only the log's word until they are tied to a lookup.
func (c *Client) Statements(ctx context.Context, id anchor.ID, q Query) (page []*Logged, more bool, err error) {
	if q.Limit <= 0 || q.Limit > MaxPage {
		q.Limit = MaxPage
	}
	url := fmt.Sprintf("%s/v1/installs/%s/statements?from=%d&index=%d&limit=%d",
		c.log.URL, id, q.From, q.MinIndex, q.Limit)
	body, err := c.get(ctx, url, min(maxPageSize, int64(q.Limit)*2*anchor.MaxReceiptSize))
	if err != nil {
		return nil, false, err
	}
	var doc struct {
		Statements []struct {
			Receipt string `json:"receipt"`
		} `json:"statements"`
		More bool `json:"more"`
	}
	if err := json.Unmarshal(body, &doc); err != nil {
		return nil, false, c.untrusted(err)
	}
	count := len(doc.Statements)
	endless := count == 0 && doc.More // the caller would ask for the same page for ever
	if count > q.Limit || endless {
		return nil, false, c.untrusted(fmt.Errorf("a page of %d statements was not asked for", count))
	}
	for i, item := range doc.Statements {
		logged, err := c.openReceipt(ctx, []byte(item.Receipt))
		if err != nil {
			return nil, false, err
		}
		s := logged.Statement
		index := logged.Receipt.Index
		askedFor := s != nil && s.ID == id && s.Seq >= q.From && index >= q.MinIndex
		if !askedFor {
			return nil, false, c.untrusted(fmt.Errorf("leaf %d is not a statement that was asked for", index))
		}
		if i > 0 && !follows(logged, page[i-1]) {
			return nil, false, c.untrusted(fmt.Errorf("leaf %d does not follow the statement before it", index))
		}
		page = append(page, logged)
	}
	return page, doc.More, nil
}

// follows reports whether next is the statement that comes right after prev in an install's series.
func follows(next, prev *Logged) bool {
	newer, older := next.Statement, prev.Statement
	return next.Receipt.Index > prev.Receipt.Index &&
		!older.Close &&
		newer.Prev == anchor.LeafHash(prev.Receipt.Leaf) &&
		anchor.VerifyConsistency(older.Seq, newer.Seq, newer.Proof, older.Root, newer.Root) == nil
}

// openReceipt verifies all of a receipt but its quorum, and the statement in it if there is one.
func (c *Client) openReceipt(ctx context.Context, body []byte) (*Logged, error) {
	receipt, err := anchor.ParseReceipt(body)
	if err != nil {
		return nil, c.untrusted(err)
	}
	logged, err := c.verifyReceipt(ctx, receipt)
	if err != nil {
		return nil, err
	}
	return c.withStatement(logged)
}

// verifyReceipt verifies a receipt's proof and its checkpoint's signatures.
func (c *Client) verifyReceipt(ctx context.Context, receipt *anchor.Receipt) (*Logged, error) {
	c.pins.Prove(ctx, receipt)
	checkpoint, err := pins.OpenUndated(c.policy, receipt)
	if err != nil {
		return nil, c.untrusted(err)
	}
	if err := c.fromThisLog(checkpoint); err != nil {
		return nil, c.untrusted(err)
	}
	return &Logged{Receipt: receipt, Checkpoint: checkpoint}, nil
}

// withStatement checks the statement in a receipt, if there is one, and adds it.
func (c *Client) withStatement(logged *Logged) (*Logged, error) {
	if !anchor.IsStatement(logged.Receipt.Leaf) {
		return logged, nil
	}
	statement, err := anchor.OpenStatementOnce(logged.Receipt.Leaf, c.policy.Memo())
	if err != nil {
		return nil, c.untrusted(err)
	}
	logged.Statement = statement
	return logged, nil
}
