package callbundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/verdict"
	"github.com/anchorlog/anchorlog/internal/display"
)

// PayloadMissing is the reason for an input or output that the file lacks. A replay has the same word.
const PayloadMissing a2a.Reason = "payload-missing"

const (
	causeNoPayload = "Whoever made the file did not have it, left it out or changed it. Ask each party for its copy."
	// causeNeedsMore takes the place of a store's advice to import.
	causeNeedsMore = "The file lacks a chain, a receipt or a DID document, or its chains end too soon to tell. " +
		"Ask for a bundle with later packs from both parties."
)

// A Checked is the verdict on a whole bundle. Its calls are those between the two parties in the period.
type Checked struct {
	store.Checked
	Bundle Scope `json:"bundle"`
}

// A Scope says what a verdict on a bundle is about.
type Scope struct {
	SHA256  string    `json:"sha256"`
	Parties []string  `json:"parties"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until"`
	// Complete says that the file is proved to have every record of the period that either party had anchored by Due.
	Complete bool      `json:"complete"`
	Due      time.Time `json:"due"`
	// RostersAsOf is the time up to which both rosters are proved to be whole. It is zero if one is not.
	RostersAsOf time.Time `json:"rostersAsOf,omitzero"`
	// OtherCalls counts those in the file that are outside the period or with somebody else. They are not judged.
	OtherCalls uint64 `json:"otherCalls"`
}

// Period returns the period in words that go on from "the calls".
func (s Scope) Period() string {
	if s.Since.IsZero() {
		return "up to " + display.Time(s.Until)
	}
	return "from " + display.Time(s.Since) + " to " + display.Time(s.Until)
}

// Scope returns what every verdict of the case is about.
func (c *Case) Scope() Scope {
	scope := Scope{
		SHA256: c.file.SHA256, Parties: c.parties(), Since: c.Since.UTC(), Until: c.Until.UTC(),
		Complete: len(c.standing) == 0, Due: c.due().UTC(), OtherCalls: c.others,
	}
	for _, s := range c.sides {
		if scope.RostersAsOf.IsZero() || s.AsOf.Before(scope.RostersAsOf) {
			scope.RostersAsOf = s.AsOf.UTC()
		}
	}
	return scope
}

// Check pairs every call, and demands its input and output. It lists at most limit findings of each reason.
func (c *Case) Check(ctx context.Context, limit int) (*Checked, error) {
	paired, err := c.store.CheckPicked(ctx, store.CheckOptions{Rules: c.Rules, Limit: limit}, c.isAbout)
	if err != nil {
		return nil, err
	}
	result := &Checked{Bundle: c.Scope()}
	result.Checked = store.Checked{Verdict: verdictOf(c.standing), Calls: paired.Calls, Chains: append([]a2a.Chain{}, c.chains...)}
	result.LogsAsked = c.AskLogs
	result.Merge(c.aboutCalls(paired.Verdict))
	payloads, lackingPacts := c.judgePayloads(ctx, c.calls)
	result.Merge(limited(payloads, cmp.Or(limit, store.DefaultLimit)))
	var overdue []a2a.Finding
	for _, call := range c.calls {
		overdue = append(overdue, call.overdue...)
	}
	result.Merge(limited(overdue, cmp.Or(limit, store.DefaultLimit)))
	reword(result.Findings)
	for _, log := range c.Policy.Logs {
		if log.End != nil && log.End.Unconfirmed {
			result.Notes = append(result.Notes,
				fmt.Sprintf("No quorum of witnesses confirmed where the log %s ended, so records from its end may be missing.", log.Origin))
		}
	}
	if lackingPacts > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("The file lacks %s that the records name as a pact or an attestation.",
			display.Count(lackingPacts, "text")))
	}
	return result, ctx.Err()
}

// aboutCalls returns a store's verdict without its findings about chains and fleets, which survey has dealt with.
func (c *Case) aboutCalls(v store.Verdict) store.Verdict {
	rest := verdictOf(nil)
	rest.OneSided, rest.MatchedInPart = v.OneSided, v.MatchedInPart
	rest.Findings = slices.DeleteFunc(v.Findings, func(f a2a.Finding) bool {
		return slices.ContainsFunc(c.aboutChains.Findings, func(other a2a.Finding) bool { return other.Detail == f.Detail })
	})
	for reason, count := range v.Counts {
		left := count - c.aboutChains.Counts[reason]
		if left > 0 {
			rest.Merge(store.Verdict{Reason: reason, Counts: map[a2a.Reason]uint64{reason: left}})
		}
	}
	return rest
}

func verdictOf(findings []a2a.Finding) store.Verdict {
	v := store.Verdict{OK: true, Findings: []a2a.Finding{}, Counts: map[a2a.Reason]uint64{}}
	all := store.Verdict{Findings: findings, Counts: map[a2a.Reason]uint64{}}
	for _, f := range findings {
		all.Counts[f.Reason]++
		all.Reason = verdict.Merge(all.Reason, f.Reason)
	}
	v.Merge(all)
	return v
}

// limited returns the verdict of findings with one reason, of which it counts all and lists some.
func limited(findings []a2a.Finding, limit int) store.Verdict {
	v := verdictOf(findings)
	v.Findings = v.Findings[:min(len(findings), limit)]
	return v
}

// reword replaces advice that is for a store's operator.
func reword(findings []a2a.Finding) {
	for i, f := range findings {
		isDoubt := f.Reason == a2a.Unverified || f.Reason == a2a.Untimed
		isForOperator := strings.Contains(strings.ToLower(f.Cause), "import") || f.Cause == a2a.Unverified.Cause()
		if isDoubt && isForOperator {
			findings[i].Cause = causeNeedsMore
		}
	}
}

// judgePayloads returns a finding for each input and output that the file lacks, and counts the other payloads that it lacks.
func (c *Case) judgePayloads(ctx context.Context, calls []indexedCall) (findings []a2a.Finding, lackingOthers int) {
	isThere := map[string]bool{}
	for _, call := range calls {
		for _, part := range call.parts {
			_, seen := isThere[part.hash]
			if !seen && ctx.Err() == nil {
				_, err := c.Payload(ctx, call.id, part.hash)
				isThere[part.hash] = err == nil
			}
			switch {
			case isThere[part.hash]:
			case part.isOwed():
				detail := fmt.Sprintf("the file lacks the %s %s", part.name, part.hash)
				findings = append(findings, a2a.Finding{Reason: PayloadMissing, CallID: call.id, Detail: detail, Cause: causeNoPayload})
			case !seen:
				lackingOthers++
			}
		}
	}
	return findings, lackingOthers
}

// CallIDs returns those of the calls between the parties in the period, oldest first.
func (c *Case) CallIDs() []string {
	var ids []string
	for _, call := range c.calls {
		if call.id != "" {
			ids = append(ids, call.id)
		}
	}
	return ids
}

// List returns the first store.MaxLimit of those calls, each in one line as pairing judges it.
func (c *Case) List(ctx context.Context) ([]store.Summary, error) {
	listed := []store.Summary{}
	ids := c.CallIDs()
	for _, id := range ids[:min(len(ids), store.MaxLimit)] {
		found, err := c.store.Find(ctx, store.Query{CallID: id, Rules: c.Rules})
		if err != nil {
			return nil, err
		}
		listed = append(listed, found.Calls...)
	}
	return listed, nil
}

// Show returns a call with the findings of its pairing alone. It makes a Case a [store.Source]. The rules are the Case's own.
func (c *Case) Show(ctx context.Context, callID string, _ a2a.Rules) (*store.Call, error) {
	call, err := c.store.Show(ctx, callID, c.Rules)
	if errors.Is(err, store.ErrNotFound) && len(c.standing) > 0 {
		return nil, fmt.Errorf("call %.256q: %w in the file, which may not be complete: %s", callID, store.ErrNotFound, c.standing[0].Detail)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("call %.256q: %w in the file", callID, store.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	call.Notes = nil // they are about chains that were not imported, for which there are standing findings
	reword(call.Findings)
	return call, nil
}

// ShowAlone is Show with the call's own doubts, such as a missing payload.
func (c *Case) ShowAlone(ctx context.Context, callID string) (*store.Call, error) {
	call, err := c.Show(ctx, callID, c.Rules)
	if err != nil {
		return nil, err
	}
	call.Merge(verdictOf(c.doubtsAbout(ctx, callID)))
	return call, ctx.Err()
}

// CheckCall is ShowAlone with the findings about the whole file. A call that matches may have another record in a chain that is left out.
func (c *Case) CheckCall(ctx context.Context, callID string) (*store.Call, error) {
	call, err := c.ShowAlone(ctx, callID)
	if err != nil {
		return nil, err
	}
	call.Merge(verdictOf(c.standing))
	return call, nil
}

// Replay is [store.Replay], with the same doubts as CheckCall.
func (c *Case) Replay(ctx context.Context, callID string) (*store.Replayed, error) {
	replayed, err := store.Replay(ctx, c, callID, c.Rules)
	if err != nil {
		return nil, err
	}
	// The doubts have every payload that is missing, in words that suit a file.
	if len(replayed.Parts) > 0 {
		replayed.Verdict = verdictOf(nil)
	}
	replayed.Merge(verdictOf(slices.Concat(c.standing, c.doubtsAbout(ctx, callID))))
	return replayed, ctx.Err()
}

func (c *Case) doubtsAbout(ctx context.Context, callID string) []a2a.Finding {
	i := slices.IndexFunc(c.calls, func(call indexedCall) bool { return call.id == callID })
	if i < 0 {
		return []a2a.Finding{{
			Reason: a2a.Reason(audit.Partial), CallID: callID, Cause: "Ask for a bundle whose period includes the call.",
			Detail: "the call is outside the period, or is not between the two parties, so the file may lack records of it",
		}}
	}
	lacking, _ := c.judgePayloads(ctx, c.calls[i:i+1])
	return append(lacking, c.calls[i].overdue...)
}
