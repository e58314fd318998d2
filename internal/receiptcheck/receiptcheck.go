// Package receiptcheck judges one receipt against a policy, with no network.
//
// A receipt shows that a leaf was in a log by some time. It does not show that a statement was
// accepted, that it is the latest, or that any records match it. Those take an audit.
package receiptcheck

import (
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// Facts are what a receipt shows. Of one that fails, only Index is set, and is a mere claim.
type Facts struct {
	// Log is the log's origin, and Index is the leaf's position in it.
	Log   string `json:"log,omitempty"`
	Index uint64 `json:"index"`
	// Time is when the leaf was in the log at the latest. It is zero if the policy asks for no witness.
	Time time.Time `json:"time,omitzero"`
	// Policy is the number of the history's earlier policy that gave that time, or 0.
	Policy int `json:"policy,omitempty"`
	// Cosigners names the policy's witnesses that signed the checkpoint.
	Cosigners []string `json:"cosigners,omitempty"`
	// Statement is nil if the leaf is something else, as it is in other kinds of log.
	Statement *Statement `json:"statement,omitempty"`
}

// A Statement is what an install signed about its chain.
type Statement struct {
	ID      anchor.ID   `json:"install"`
	Records uint64      `json:"records"`
	Root    anchor.Hash `json:"root"`
	// Head is the last record's hash in hex, if the statement gives it.
	Head string `json:"head,omitempty"`
	// Closed says that the statement ends its series.
	Closed bool `json:"closed"`
}

// Judge checks a receipt, whose Leaf must be set. The fault is nil if the receipt holds. Its reason
// is "untrusted" if the policy does not vouch for the checkpoint, and otherwise "bad-proof".
func Judge(receipt *anchor.Receipt, p *policy.Policy) (Facts, *oatr.Fault) {
	facts, err := verify(receipt, p)
	if err == nil {
		return facts, nil
	}
	fault := &oatr.Fault{Reason: "bad-proof", Detail: err.Error()}
	if errors.Is(err, policy.ErrUntrusted) {
		fault.Reason = "untrusted"
		fault.Detail += "; check that this is the policy of that log and time"
	}
	return Facts{Index: receipt.Index}, fault
}

func verify(receipt *anchor.Receipt, p *policy.Policy) (Facts, error) {
	checkpoint, err := receipt.Verify(p)
	if err != nil {
		return Facts{}, err
	}
	facts := Facts{Log: checkpoint.Origin, Index: receipt.Index, Policy: checkpoint.EarlierPolicy()}
	facts.Time, _ = checkpoint.Time()
	for _, cosignature := range checkpoint.Cosignatures {
		facts.Cosigners = append(facts.Cosigners, cosignature.Witness.Name)
	}
	if !anchor.IsStatement(receipt.Leaf) {
		return facts, nil
	}
	s, err := anchor.OpenStatement(receipt.Leaf)
	if err != nil {
		return Facts{}, fmt.Errorf("the log holds a false statement, which proves that it cheated; keep this file: %w", err)
	}
	facts.Statement = &Statement{ID: s.ID, Records: s.Seq, Root: s.Root, Closed: s.Close}
	if s.Head != nil {
		facts.Statement.Head = hex.EncodeToString(s.Head[:])
	}
	return facts, nil
}
