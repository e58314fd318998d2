package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// maxLineage is how many calls are followed from a call towards its root.
const maxLineage = 100

// A Call is all that a store knows of one call.
type Call struct {
	Verdict
	CallID string `json:"callId"`
	// Caller and Callee are the records that stand for the two sides, if any. Others are the rest with this callId.
	Caller *a2a.Entry  `json:"caller"`
	Callee *a2a.Entry  `json:"callee"`
	Others []a2a.Entry `json:"others"`
	// Ancestors are root first. Children holds the first DefaultLimit.
	Ancestors    []Summary `json:"ancestors"`
	Children     []Summary `json:"children"`
	MoreChildren bool      `json:"moreChildren"`
	// SameTask has the first DefaultLimit calls between the same parties about the call's task, itself among them, if there are others.
	SameTask   []Summary `json:"sameTask,omitempty"`
	MoreOfTask bool      `json:"moreOfTask,omitempty"`
	// Redactions are those of the payloads that the records name.
	Redactions []Redaction `json:"redactions,omitempty"`
	// Notes are worth reading, and change no verdict.
	Notes []string `json:"notes,omitempty"`
}

// Show returns a call's records and findings, or an error that wraps ErrNotFound.
func (s *Store) Show(ctx context.Context, callID string, rules a2a.Rules) (*Call, error) {
	return s.CheckCall(ctx, callID, CheckOptions{Rules: rules})
}

// CheckCall is Show with a way to reach the logs. Unless Rules.Due is zero, it asks them
// about the installs that the parties' fleets enrol and that have never been imported.
func (s *Store) CheckCall(ctx context.Context, callID string, opts CheckOptions) (*Call, error) {
	rules := opts.Rules
	call := &Call{CallID: callID, Others: []a2a.Entry{}}
	err := s.read(ctx, func(snap *snapshot) error {
		lineage, err := snap.lineage(callID, rules)
		if err != nil {
			return err
		}
		call.Ancestors = lineage[:len(lineage)-1]

		children, err := snap.find(Query{parent: callID, Limit: DefaultLimit, Rules: rules})
		if err != nil {
			return err
		}
		call.Children = children.Calls
		call.MoreChildren = children.More

		if err := snap.linkTask(call, lineage[len(lineage)-1], rules); err != nil {
			return err
		}

		entries, err := snap.entries(callID)
		if err != nil {
			return err
		}
		for i, e := range entries {
			if e.Record != nil {
				entries[i].Proof = a2a.CheckProof(e.Record, snap.evidence)
			}
		}
		call.Redactions, err = snap.redactionsOf(callID, entries)
		if err != nil {
			return err
		}
		call.Caller, call.Callee = a2a.Sides(entries)
		for _, e := range entries {
			if !isSide(call.Caller, e) && !isSide(call.Callee, e) {
				call.Others = append(call.Others, e)
			}
		}
		return s.judgeShown(snap, call, entries, opts)
	})
	if err != nil {
		return nil, err
	}
	return call, nil
}

// judgeShown gives a call its verdict. Even one that matches may have another record in an install that is kept back.
func (s *Store) judgeShown(snap *snapshot, call *Call, entries []a2a.Entry, opts CheckOptions) error {
	chains, err := snap.chainsOfParties(entries)
	if err != nil {
		return err
	}
	parties := namedParties(entries)
	isLacking := func(chain a2a.Chain) bool {
		return !s.hides(chain.Party) && chain.AsOf.IsZero() && slices.ContainsFunc(parties, chain.MayHold)
	}
	isEnrolledAndLacking := func(chain a2a.Chain) bool { return isLacking(chain) && !chain.RosterAsOf.IsZero() }
	logsAsked := !opts.Rules.Due.IsZero() && slices.ContainsFunc(chains, isEnrolledAndLacking)
	var fromLogs []a2a.Finding
	if logsAsked {
		fromLogs, err = s.askLogs(snap, chains, opts, isEnrolledAndLacking)
		if err != nil {
			return err
		}
	}
	call.Verdict = snap.pairOne(entries, chains, opts.Rules)
	for _, f := range fromLogs {
		call.add(f, DefaultLimit)
	}
	for _, chain := range chains {
		if isLacking(chain) && isUnchecked(chain, logsAsked && isEnrolledAndLacking(chain)) {
			call.Notes = append(call.Notes, fmt.Sprintf(uncheckedNote, chain.Install, chain.Party))
		}
	}
	return nil
}

// linkTask finds the other calls about a call's task. A callee chooses its own ids for tasks,
// and anybody can copy one, so only calls between the same two parties are linked. A push notification goes the other way.
func (snap *snapshot) linkTask(call *Call, own Summary, rules a2a.Rules) error {
	if own.TaskID == "" {
		return nil
	}
	var linked []Summary
	for _, way := range [][2]string{{own.Caller, own.Callee}, {own.Callee, own.Caller}} {
		q := Query{Task: own.TaskID, Caller: way[0], Callee: way[1], countsOnly: true, Limit: DefaultLimit, Rules: rules}
		found, err := snap.find(q)
		if err != nil {
			return err
		}
		linked = append(linked, found.Calls...)
		call.MoreOfTask = call.MoreOfTask || found.More
	}
	slices.SortFunc(linked, func(a, b Summary) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.CallID, b.CallID)) })
	linked = slices.CompactFunc(linked, func(a, b Summary) bool { return a.CallID == b.CallID })
	if len(linked) > 1 {
		call.MoreOfTask = call.MoreOfTask || len(linked) > DefaultLimit
		call.SameTask = linked[:min(len(linked), DefaultLimit)]
	}
	return nil
}

// isSide reports whether e is the record that stands for a side, which may have none.
func isSide(side *a2a.Entry, e a2a.Entry) bool {
	return side != nil && side.Install == e.Install && side.Line == e.Line
}

// lineage returns a call and its ancestors, root first. Parents are a stranger's claim, and may form a loop.
func (snap *snapshot) lineage(callID string, rules a2a.Rules) ([]Summary, error) {
	var lineage []Summary
	visited := map[string]bool{}
	next := callID
	for len(lineage) < maxLineage && !visited[next] {
		visited[next] = true
		call, found, err := snap.summarize(next, rules)
		if err != nil {
			return nil, err
		}
		if !found {
			break
		}
		lineage = append(lineage, call)
		next = call.ParentCallID
	}
	if len(lineage) == 0 {
		return nil, fmt.Errorf("call %.256q: %w among the anchored records that have been imported", callID, ErrNotFound)
	}
	slices.Reverse(lineage)
	return lineage, nil
}

// tree lists the tree that the call q.Tree is in, depth first from its root.
func (snap *snapshot) tree(q Query) (*Found, error) {
	lineage, err := snap.lineage(q.Tree, q.Rules)
	if err != nil {
		return nil, err
	}
	found := &Found{}
	listed := map[string]bool{}
	stack := []Summary{lineage[0]}
	for len(stack) > 0 {
		call := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if listed[call.CallID] {
			continue
		}
		if len(listed) == q.Limit {
			found.More = true
			break
		}
		listed[call.CallID] = true
		found.Calls = append(found.Calls, call)

		// The calls on the stack have a claim on what is left of the limit, so fewer children are read.
		room := max(1, q.Limit-len(listed)-len(stack))
		children, err := snap.find(Query{parent: call.CallID, Limit: room, Rules: q.Rules})
		if err != nil {
			return nil, err
		}
		found.More = found.More || children.More
		for _, child := range slices.Backward(children.Calls) {
			child.Depth = call.Depth + 1
			stack = append(stack, child)
		}
	}
	return found, nil
}
