package callbundle

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/evidence/callfile"
)

const causeOverdue = "The party took longer than the grace period to anchor it, or whoever made the file swapped a receipt for a later one."

// emptyHash is that of no bytes, which no file needs to hold.
var emptyHash, _ = a2a.HashPayload(nil)

// An indexedCall is what is kept in memory of each call.
type indexedCall struct {
	id   string
	time time.Time
	// parts are the payloads that its records name, each once.
	parts []namedPart
	// isCut says that only the start of its output may have arrived.
	isCut bool
	// provedIn has the installs that the proofs in its records name. Nothing has verified those.
	provedIn []anchor.ID
	// overdue has a finding for each side whose record is not shown to have been anchored when it was due.
	overdue []a2a.Finding
}

// A namedPart is a payload's hash, and its name as in a [store.Part].
type namedPart struct{ name, hash string }

// isOwed is false for a pact or an attestation, which are often kept elsewhere.
func (p namedPart) isOwed() bool { return p.name == "input" || p.name == "output" }

func (t *Terms) indexCall(entries []a2a.Entry) indexedCall {
	call := indexedCall{id: entries[0].CallID, overdue: t.judgeAnchors(entries)}
	for _, e := range entries {
		if !e.Counts() {
			continue
		}
		r := e.Record
		if call.time.IsZero() {
			call.time, _ = r.Times()
		}
		details := callwire.ReadDetails(r.Extensions, string(r.Role()))
		call.isCut = call.isCut || (details != nil && details.Cut)
		if install := installInProof(r); install != (anchor.ID{}) {
			call.provedIn = append(call.provedIn, install)
		}
		named := []namedPart{
			{"input", r.InputHash}, {"output", r.OutputHash}, {"pact", r.PactReference}, {"attestation", r.AttestationFingerprint},
		}
		for _, part := range named {
			if part.hash != "" && part.hash != emptyHash && !slices.Contains(call.parts, part) {
				call.parts = append(call.parts, part)
			}
		}
	}
	return call
}

// installInProof returns the install that the proof in a record names, or zero.
func installInProof(holder *a2a.Record) anchor.ID {
	details := callwire.ReadDetails(holder.Extensions, string(holder.Role()))
	if details == nil {
		return anchor.ID{}
	}
	return cmp.Or(callwire.PeekClaims(details.Proof), &callwire.Claims{}).Install
}

// judgeAnchors doubts a record of the period that only a later receipt dates. Either its party anchors so slowly that others
// could be missing, or the receipt was swapped, perhaps to hide that the record is dated after its anchor.
func (t *Terms) judgeAnchors(entries []a2a.Entry) []a2a.Finding {
	var findings []a2a.Finding
	caller, callee := a2a.Sides(entries)
	for _, side := range []*a2a.Entry{caller, callee} {
		if side == nil {
			continue
		}
		// A new key anchors a chain again, so a record may be there twice.
		isShownInTime := func(e a2a.Entry) bool {
			isSame := e.Record != nil && bytes.Equal(e.Record.Bytes(), side.Record.Bytes())
			return isSame && !e.AnchoredBy.IsZero() && !e.AnchoredBy.After(t.due())
		}
		_, response := side.Record.Times()
		ended := cmp.Or(response, side.Record.SignedAt)
		if ended.Before(t.Until) && !slices.ContainsFunc(entries, isShownInTime) {
			findings = append(findings, a2a.Finding{
				Reason: a2a.Untimed, CallID: side.CallID, Cause: causeOverdue,
				Detail: fmt.Sprintf("no receipt shows that the %s's record was anchored by %s, when the period's records were due",
					side.Record.Role(), display.Time(t.due())),
			})
		}
	}
	return findings
}

// Payload returns the file's payload with that hash. Other bytes under its name are the maker's doing, and count as none.
func (c *Case) Payload(_ context.Context, _, hash string) ([]byte, error) {
	content, err := c.file.Read(callfile.Payloads, hash, a2a.MaxPayloadSize)
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(content)) != hash {
		return nil, fmt.Errorf("payload %.64s: %w", hash, store.ErrNotFound)
	}
	return content, nil
}

// handOverCutOutputs gives the store the only payloads that pairing reads.
func (c *Case) handOverCutOutputs(ctx context.Context) error {
	for _, call := range c.calls {
		for _, part := range call.parts {
			if !call.isCut || part.name != "output" {
				continue
			}
			content, err := c.Payload(ctx, call.id, part.hash)
			if err != nil {
				continue // that is a finding about the call
			}
			if _, err := c.store.PutPayload(ctx, "", content); err != nil {
				return err
			}
		}
	}
	return nil
}
