package registry

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A Leaf is one leaf of a log, known to be under the checkpoint it was read for.
type Leaf struct {
	Index uint64
	Data  []byte
	Hash  anchor.Hash
	// Statement is set for a well-formed statement, and Epoch with its checkpoint's
	// EpochHead for a well-formed epoch.
	Statement *anchor.Statement
	Epoch     *anchor.Epoch
	EpochHead policy.Head
	// Fault is set if the leaf proves that the log cheated.
	Fault *Fault

	// Accepted says that the rules took the statement. Unless it is the
	// install's first, Previous is the index of the one before. Fold sets both.
	Accepted bool
	Previous uint64
}

// A Fault is a leaf that no honest log holds.
type Fault struct {
	// Reason is forged-statement or wrong-epoch.
	Reason string
	Index  uint64
	Cause  error
}

func (f *Fault) Error() string { return fmt.Sprintf("leaf %d: %s: %v", f.Index, f.Reason, f.Cause) }

// parseLeaves uses every core, since signatures are most of a replay's work.
func parseLeaves(leaves []Leaf, checkSignatures bool) {
	var taken atomic.Int64 // how many leaves the workers have claimed
	var wg sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(leaves)) {
		wg.Go(func() {
			for {
				i := taken.Add(1) - 1
				if i >= int64(len(leaves)) {
					return
				}
				leaves[i].parse(checkSignatures)
			}
		})
	}
	wg.Wait()
}

// parse sets the leaf's Statement or Epoch, or its Fault if it only claims to be
// one. A leaf of any other kind is left as it is.
func (leaf *Leaf) parse(checkSignature bool) {
	var err error
	switch {
	case anchor.IsStatement(leaf.Data):
		parse := anchor.ParseStatement
		if checkSignature {
			parse = anchor.OpenStatement
		}
		leaf.Statement, err = parse(leaf.Data)
		if err != nil {
			leaf.Fault = &Fault{Reason: "forged-statement", Index: leaf.Index, Cause: err}
		}
	case anchor.IsEpoch(leaf.Data):
		leaf.Epoch, leaf.EpochHead, err = anchor.ParseEpoch(leaf.Data)
		if err != nil {
			leaf.Fault = &Fault{Reason: "wrong-epoch", Index: leaf.Index, Cause: err}
		}
	}
}
