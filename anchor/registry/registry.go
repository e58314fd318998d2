// Package registry folds a log's leaves into the map of installs.
//
// The map is a pure function of the leaves. The log, its monitors and its
// replaying witnesses all compute it here: [Read] fetches leaves and checks them
// against a checkpoint, and a [Registry] applies the rules to each in turn.
// A [Replayer] joins the two for those who do not trust the log.
//
// In the order in which a leaf passes through them, the files are:
//
//   - tiles.go and folder.go, which get leaves and hashes from a [Source];
//   - read.go, which checks them against the checkpoint, and fork.go, which tells
//     a log with two histories from one with damaged tiles;
//   - leaf.go, which parses a leaf and checks its signature;
//   - registry.go, which has the rules, and prefixtree.go, the map that they fill;
//   - replayer.go, which checks epochs, and snapshot.go, which saves the map.
package registry

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
)

// A Latest is what the rules need of an install's latest accepted statement.
type Latest struct {
	anchor.MapEntry
	// Root and Seq are the statement's, and Closed says that it ended the series.
	Root   anchor.Hash
	Seq    uint64
	Closed bool
}

// A Violation says which rule a statement breaks.
type Violation struct {
	// Reason is not-latest, truncated, rewritten, closed or wrong-log.
	Reason string
	Detail string
}

// A Registry is the state of a log after some number of leaves.
//
// Folding is cheap, and reaches the map only at the next Commit. Between two
// commits the map stands still, so it can answer lookups under one epoch.
// The caller does the locking; only Save may run beside Fold.
type Registry struct {
	origin string

	// Fold changes these.
	tree    anchor.Tree              // of all the leaves folded so far
	changes map[anchor.MapKey]Latest // the statements accepted since the last Commit

	// Only Commit changes these.
	committed anchor.Tree // tree, as it was at the last Commit
	installs  prefixTree  // the map
}

// New returns the registry of an empty log.
func New(origin string) *Registry {
	return &Registry{origin: origin, changes: map[anchor.MapKey]Latest{}}
}

// Tree returns the log's tree over the leaves folded so far.
func (r *Registry) Tree() anchor.Tree { return r.tree }

// Size returns the number of leaves folded so far.
func (r *Registry) Size() uint64 { return r.tree.Size() }

// Installs returns the number of installs in the map at the last Commit.
func (r *Registry) Installs() int { return r.installs.entries.len }

// Uncommitted returns the number of installs that changed since the last Commit.
func (r *Registry) Uncommitted() int { return len(r.changes) }

// Latest returns the install's latest accepted statement, committed or not.
func (r *Registry) Latest(id anchor.ID) (Latest, bool) { return r.latest(id.MapKey()) }

func (r *Registry) latest(key anchor.MapKey) (Latest, bool) {
	if latest, ok := r.changes[key]; ok {
		return latest, true
	}
	entry := r.installs.walk(key, nil)
	if entry != nil && entry.Key == key {
		return *entry, true
	}
	return Latest{}, false
}

// Check returns the rule that s would break as the next leaf, or nil.
func (r *Registry) Check(s *anchor.Statement) *Violation {
	latest, known := r.Latest(s.ID)
	return r.check(s, &latest, known)
}

// check holds the rules. known says whether the install has a latest statement.
func (r *Registry) check(s *anchor.Statement, latest *Latest, known bool) *Violation {
	isFirst := s.Log != "" // only an install's first statement names the log
	switch {
	case isFirst && s.Log != r.origin:
		return violation("wrong-log", "the statement is for the log %.200q, and this is %q; "+
			"check the URL in the policy", s.Log, r.origin)
	case !known && isFirst:
		return nil
	case !known:
		return violation("not-latest", "this log has no statement from the install; "+
			"its first one names the log in place of prev")
	case latest.Closed:
		return violation("closed", "the install closed its series at index %d; "+
			"start a new one under a new key", latest.Index)
	case isFirst || s.Prev != latest.LeafHash:
		return violation("not-latest", "the install's latest statement is at index %d, and this one does not follow it; "+
			"look the install up and build on that", latest.Index)
	case s.Seq < latest.Seq:
		return violation("truncated", "the statement has %d records, and %d are anchored; "+
			"restore the chain, or start a new series under a new key", s.Seq, latest.Seq)
	case anchor.VerifyConsistency(latest.Seq, s.Seq, s.Proof, latest.Root, s.Root) != nil:
		return violation("rewritten", "the statement does not extend the %d anchored records; "+
			"restore the chain, or start a new series under a new key", latest.Seq)
	}
	return nil
}

func violation(reason, format string, args ...any) *Violation {
	return &Violation{reason, fmt.Sprintf(format, args...)}
}

// Fold takes the log's next leaf, and sets its Accepted and Previous. A leaf that is
// no statement, or that breaks a rule, is inert: it joins the tree and changes no install.
func (r *Registry) Fold(leaf *Leaf) {
	if leaf.Index != r.tree.Size() {
		panic("registry: leaves folded out of order")
	}
	r.tree.Append(leaf.Hash)
	s := leaf.Statement
	if s == nil {
		return
	}
	key := s.ID.MapKey()
	latest, known := r.latest(key)
	if r.check(s, &latest, known) != nil {
		return
	}
	leaf.Accepted = true
	leaf.Previous = latest.Index
	r.changes[key] = Latest{
		MapEntry: anchor.MapEntry{Key: key, LeafHash: leaf.Hash, Index: leaf.Index},
		Root:     s.Root,
		Seq:      s.Seq,
		Closed:   s.Close,
	}
}

// Commit brings the map up to the leaves folded so far, and returns its root.
func (r *Registry) Commit() anchor.Hash {
	for _, latest := range r.changes {
		r.installs.put(latest)
	}
	clear(r.changes)
	r.committed = r.tree
	return r.installs.hash(r.installs.root)
}

// Prove returns the install's proof in the map of the last Commit.
func (r *Registry) Prove(id anchor.ID) anchor.MapProof {
	var proof anchor.MapProof
	end := r.installs.walk(id.MapKey(), &proof.Path)
	if end != nil {
		proof.End = new(end.MapEntry) // a copy, since the next Commit may change the entry
	}
	return proof
}
