package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

const (
	// DefaultLimit is how many calls, or findings of each reason, an answer lists unless more are asked for.
	DefaultLimit = 100
	// MaxLimit is the most that can be asked for.
	MaxLimit = 10_000
)

// errBadQuery marks a query that asks for the impossible.
var errBadQuery = errors.New("not a valid query")

// checkLimit returns the limit that applies, where 0 stands for the default.
func checkLimit(limit int) (int, error) {
	if limit < 0 || limit > MaxLimit {
		return 0, fmt.Errorf("%w: the limit is 1 to %d", errBadQuery, MaxLimit)
	}
	return cmp.Or(limit, DefaultLimit), nil
}

// A Query picks the calls that have a record with all that is set in it.
type Query struct {
	CallID string `json:"callId,omitempty"`
	Caller string `json:"caller,omitempty"`
	Callee string `json:"callee,omitempty"`
	// Party is on either side.
	Party      string `json:"party,omitempty"`
	Capability string `json:"capability,omitempty"`
	Session    string `json:"session,omitempty"`
	// Task and Context are the ids that link the calls which send, poll and cancel a task.
	Task    string `json:"task,omitempty"`
	Context string `json:"context,omitempty"`
	// Extension is a string or a number anywhere in the extensions. The case of ASCII letters is ignored.
	Extension string `json:"extension,omitempty"`
	// Since and Until bound the time of the request, which may equal Since.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Tree asks instead for the whole tree that this call is in, each call before its children.
	Tree  string    `json:"tree,omitempty"`
	Limit int       `json:"limit,omitempty"`
	Rules a2a.Rules `json:"rules"`

	// parent picks the children of a call. Only the store asks for that.
	parent string
	// countsOnly leaves out the records that do not count.
	countsOnly bool
}

// A Summary is a call in one line, as the caller's record has it, or else the callee's.
type Summary struct {
	CallID       string     `json:"callId"`
	ParentCallID string     `json:"parentCallId,omitempty"`
	SessionID    string     `json:"sessionId,omitempty"`
	Time         time.Time  `json:"time,omitzero"`
	Caller       string     `json:"callerDid"`
	Callee       string     `json:"calleeDid"`
	Capability   string     `json:"capability"`
	Status       a2a.Status `json:"status"`
	// Request is the method and path, and the two ids are those of the call's task, if a side recorded them.
	Request   string `json:"request,omitempty"`
	TaskID    string `json:"taskId,omitempty"`
	ContextID string `json:"contextId,omitempty"`
	// OneSided says that the call is only one party's word. That is not among its Reasons.
	OneSided bool `json:"oneSided,omitempty"`
	// Reasons are those of the call's findings, gravest first.
	Reasons []a2a.Reason `json:"reasons"`
	// Depth is the call's in a tree, from 0.
	Depth int `json:"depth,omitempty"`
}

// Found is the answer to a Query.
type Found struct {
	// Calls are oldest first.
	Calls []Summary `json:"calls"`
	// More says that the limit left some out. Next, except for a tree, is the Since that continues from here.
	More bool      `json:"more"`
	Next time.Time `json:"next,omitzero"`
}

// Find lists calls.
func (s *Store) Find(ctx context.Context, q Query) (*Found, error) {
	limit, err := checkLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	q.Limit = limit
	if err := q.checkConditions(); err != nil {
		return nil, err
	}
	var found *Found
	err = s.read(ctx, func(snap *snapshot) error {
		var err error
		if q.Tree != "" {
			found, err = snap.tree(q)
		} else {
			found, err = snap.find(q)
		}
		return err
	})
	return found, err
}

// checkConditions refuses those that cannot be met, lest the asker take "no such call" for a fact.
func (q Query) checkConditions() error {
	treeAlone := Query{Tree: q.Tree, Limit: q.Limit, Rules: q.Rules}
	if q.Tree != "" && q != treeAlone {
		return fmt.Errorf("%w: a tree takes no other condition", errBadQuery)
	}
	for _, did := range []string{q.Caller, q.Callee, q.Party} {
		// People paste a name, a key's id, or a DID as a table shortens it.
		isWhole := strings.HasPrefix(did, "did:") && !strings.ContainsAny(did, "…# \t\r\n")
		if did != "" && !isWhole {
			return fmt.Errorf("%w: %.80q is not a whole DID; the roster has those, and so has the output in JSON", errBadQuery, did)
		}
	}
	if len(q.Extension) > maxValueSize {
		return fmt.Errorf("%w: an extension's value can be looked for only if it has at most %d bytes",
			errBadQuery, maxValueSize)
	}
	return nil
}

// find answers a query that is not for a tree, and whose limit is set.
func (snap *snapshot) find(q Query) (*Found, error) {
	query, args, err := snap.plan(q)
	if err != nil {
		return nil, err
	}
	found := &Found{Calls: []Summary{}}
	// The query gives records, and a call usually has two.
	listed := map[string]bool{}
	var callID string
	var requestTime int64
	err = eachRow(snap.ctx, snap, query, args, []any{&callID, &requestTime}, func() error {
		if listed[callID] {
			return nil
		}
		if len(listed) == q.Limit {
			found.More = true
			found.Next = fromMicros(requestTime)
			return errEnough
		}
		listed[callID] = true
		call, _, err := snap.summarize(callID, q.Rules)
		found.Calls = append(found.Calls, call)
		return err
	})
	return found, err
}

// summarize judges a call and puts it in one line. It reports false if the viewer can see no record of it.
func (snap *snapshot) summarize(callID string, rules a2a.Rules) (Summary, bool, error) {
	entries, err := snap.entries(callID)
	if err != nil || len(entries) == 0 {
		return Summary{}, false, err
	}
	judged, err := snap.judge(entries, rules)
	summary := Summary{CallID: callID, OneSided: judged.OneSided > 0, Reasons: []a2a.Reason{}}
	summary.Reasons = append(summary.Reasons, slices.SortedFunc(maps.Keys(judged.Counts), a2a.Reason.Compare)...)
	caller, callee := a2a.Sides(entries)
	shown := cmp.Or(caller, callee, &entries[0]).Record
	if shown != nil {
		request, _ := shown.Times()
		summary.Time = request.UTC()
		summary.SessionID = shown.SessionID
		summary.Caller = shown.CallerDID
		summary.Callee = shown.CalleeDID
		summary.Capability = shown.Capability
		summary.Status = shown.Status
	}
	// The parent and the task come only from a record that counts, and either side may leave them out.
	for _, side := range []*a2a.Entry{caller, callee} {
		if side == nil {
			continue
		}
		summary.ParentCallID = cmp.Or(summary.ParentCallID, side.Record.ParentCallID)
		details := detailsOf(side.Record)
		if details != nil {
			summary.Request = cmp.Or(summary.Request, strings.TrimSpace(details.Method+" "+details.Path))
			summary.TaskID = cmp.Or(summary.TaskID, details.TaskID)
			summary.ContextID = cmp.Or(summary.ContextID, details.ContextID)
		}
	}
	return summary, true, err
}
