package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A testTree has leaves that are their indexes, written out.
type testTree struct{ head policy.Head }

func leafAt(index uint64) []byte { return fmt.Append(nil, index) }

func rootOf(begin, end uint64) anchor.Hash {
	var tree anchor.Tree
	for index := begin; index < end; index++ {
		tree.Append(anchor.LeafHash(leafAt(index)))
	}
	return tree.Root()
}

func newTestTree(size uint64) testTree {
	return testTree{policy.Head{Origin: "log.example", Size: size, Root: rootOf(0, size)}}
}

func node(level uint, index uint64) (anchor.Hash, error) {
	return rootOf(index<<level, (index+1)<<level), nil
}

// answer returns a true answer for the leaves at these indexes.
func (tree testTree) answer(t *testing.T, indexes ...uint64) (*Answer, [][]byte) {
	answer := &Answer{}
	var statements [][]byte
	var leaves []Leaf
	for _, index := range indexes {
		statements = append(statements, leafAt(index))
		leaves = append(leaves, Leaf{index, anchor.LeafHash(leafAt(index))})
		answer.Results = append(answer.Results, Result{Logged: &Place{Index: index}})
	}
	hashes, err := Prove(tree.head, leaves, node)
	if err != nil {
		t.Fatal(err)
	}
	answer.Proofs = []Proof{{Checkpoint: tree.head.Text(), Hashes: hashes}}
	return answer, statements
}

func open(answer *Answer, statements [][]byte) ([]*anchor.Receipt, error) {
	body, _ := json.Marshal(answer)
	_, receipts, err := Open(body, statements)
	return receipts, err
}

// checkProof demands the ordinary proof for each leaf, and a failure once any hash or any leaf is changed.
func (tree testTree) checkProof(t *testing.T, indexes []uint64) {
	answer, statements := tree.answer(t, indexes...)
	receipts, err := open(answer, statements)
	if err != nil {
		t.Fatalf("%v of %d: %v", indexes, tree.head.Size, err)
	}
	for i, index := range indexes {
		want, _ := anchor.ProveInclusion(index, tree.head.Size, node)
		if receipts[i].Index != index || !slices.Equal(receipts[i].Proof, want) {
			t.Fatalf("%v of %d: the proof for %d is not the ordinary one", indexes, tree.head.Size, index)
		}
	}
	var targets []*byte
	for i := range answer.Proofs[0].Hashes {
		targets = append(targets, &answer.Proofs[0].Hashes[i][0])
	}
	for _, statement := range statements {
		targets = append(targets, &statement[0])
	}
	for n, target := range targets {
		*target ^= 1
		if _, err := open(answer, statements); !errors.Is(err, ErrFalseProof) {
			t.Fatalf("%v of %d, with damage %d: %v", indexes, tree.head.Size, n, err)
		}
		*target ^= 1
	}
}

func TestEverySetOfLeavesInSmallTrees(t *testing.T) {
	for size := uint64(1); size <= 9; size++ {
		tree := newTestTree(size)
		for set := 1; set < 1<<size; set++ {
			var indexes []uint64
			for index := range size {
				if set>>index&1 == 1 {
					indexes = append(indexes, index)
				}
			}
			tree.checkProof(t, indexes)
		}
	}
}

func TestLeavesInAnyOrderAndRepeated(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		size := 1 + random.Uint64N(300)
		indexes := make([]uint64, 8)
		for i := range indexes {
			indexes[i] = random.Uint64N(size)
		}
		newTestTree(size).checkProof(t, append(indexes, indexes[0]))
	}
}

func TestGarbledAnswers(t *testing.T) {
	for name, garble := range map[string]func(*Answer){
		"a result too few":        func(a *Answer) { a.Results = a.Results[:1] },
		"an empty result":         func(a *Answer) { a.Results[0] = Result{} },
		"logged and refused":      func(a *Answer) { a.Results[0].Problem = &Problem{Status: 409} },
		"a refusal that is none":  func(a *Answer) { a.Results[0] = Result{Problem: &Problem{Status: 200}} },
		"swapped results":         func(a *Answer) { slices.Reverse(a.Results) },
		"two leaves at one index": func(a *Answer) { a.Results[1].Logged.Index = 2 },
		"an index beyond":         func(a *Answer) { a.Results[1].Logged.Index = 1 << 63 },
		"no such proof":           func(a *Answer) { a.Results[1].Logged.Proof = 1 },
		"a negative proof":        func(a *Answer) { a.Results[1].Logged.Proof = -1 },
		"a proof of nothing":      func(a *Answer) { a.Proofs = append(a.Proofs, a.Proofs[0]) },
		"a hash too few":          func(a *Answer) { a.Proofs[0].Hashes = a.Proofs[0].Hashes[1:] },
		"a hash too many":         func(a *Answer) { a.Proofs[0].Hashes = append(a.Proofs[0].Hashes, anchor.Hash{}) },
		"no checkpoint":           func(a *Answer) { a.Proofs[0].Checkpoint = "" },
	} {
		answer, statements := newTestTree(7).answer(t, 2, 5)
		garble(answer)
		if _, err := open(answer, statements); err == nil {
			t.Errorf("%s is taken", name)
		}
	}
}

func TestRequests(t *testing.T) {
	var request []byte
	var statements [][]byte
	largest := bytes.Repeat([]byte("x"), anchor.MaxStatementSize)
	for HasRoom(len(statements), len(statements)*len(largest)) {
		statements = append(statements, largest)
		request = Append(request, largest)
	}
	got, err := Split(request)
	if err != nil || len(request) > MaxRequestSize || !slices.EqualFunc(got, statements, bytes.Equal) {
		t.Errorf("a full request of %d bytes: %v", len(request), err)
	}
	for _, cut := range []int{0, 1, 2, 100, len(request) - 1} {
		if _, err := Split(request[:cut]); err == nil {
			t.Errorf("a request cut at %d is taken", cut)
		}
	}
	if _, err := Split(make([]byte, lengthSize*(MaxStatements+1))); !errors.Is(err, ErrTooMany) {
		t.Errorf("a statement too many: %v", err)
	}
}
