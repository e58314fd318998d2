package store

import (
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
}

// Show returns a call's records and findings, or an error that wraps ErrNotFound.
func (s *Store) Show(ctx context.Context, callID string, rules a2a.Rules) (*Call, error) {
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

		entries, err := snap.entries(callID)
		if err != nil {
			return err
		}
		call.Caller, call.Callee = a2a.Sides(entries)
		for _, e := range entries {
			if !isSide(call.Caller, e) && !isSide(call.Callee, e) {
				call.Others = append(call.Others, e)
			}
		}
		call.Verdict, err = snap.judge(entries, rules)
		return err
	})
	if err != nil {
		return nil, err
	}
	return call, nil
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
