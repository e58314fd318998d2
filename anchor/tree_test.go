package anchor

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"
)

// reference is the tree as package tlog computes it.
type reference []Hash

func (r reference) ReadHashes(indexes []int64) (hashes []Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, r[i])
	}
	return hashes, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// damaged returns the proof with each hash changed or dropped, and with one more.
func damaged(proof []Hash) (all [][]Hash) {
	for i := range proof {
		changed := slices.Clone(proof)
		changed[i][i%32] ^= 1
		all = append(all, changed, slices.Delete(slices.Clone(proof), i, i+1))
	}
	return append(all, append(slices.Clone(proof), Hash{}))
}

func TestEveryProofAtEverySmallSize(t *testing.T) {
	const n = 70
	var ref reference
	var leaves []Hash
	trees := []Tree{{}}
	for i := range int64(n) {
		leaves = append(leaves, LeafHash(fmt.Append(nil, i)))
		ref = append(ref, must(tlog.StoredHashesForRecordHash(i, leaves[i], ref))...)
		tree := trees[i]
		tree.Append(leaves[i])
		if tree.Root() != must(tlog.TreeHash(i+1, ref)) || must(NewTree(tree.Size(), tree.Frontier())) != tree {
			t.Fatalf("wrong tree at size %d", i+1)
		}
		trees = append(trees, tree)
	}
	for old := range uint64(n + 1) {
		p, oldRoot := NewProver(trees[old]), trees[old].Root()
		for size := old; size <= n; size++ {
			if size > old {
				p.Append(leaves[size-1])
			}
			root, proof := p.Root(), must(p.ConsistencyProof())
			if err := VerifyConsistency(old, size, proof, oldRoot, root); err != nil {
				t.Fatal(err)
			}
			if old > 0 && !slices.Equal(proof, must(tlog.ProveTree(int64(size), int64(old), ref))) {
				t.Fatalf("the proof from %d to %d is not RFC 6962's", old, size)
			}
			for _, bad := range damaged(proof) {
				if VerifyConsistency(old, size, bad, oldRoot, root) == nil {
					t.Fatalf("a damaged proof from %d to %d verifies", old, size)
				}
			}
			if VerifyConsistency(old, size, proof, Hash{1}, root) == nil ||
				(old > 0 || size == 0) && VerifyConsistency(old, size, proof, oldRoot, Hash{1}) == nil ||
				size > old && VerifyConsistency(size, old, proof, root, oldRoot) == nil {
				t.Fatalf("the proof from %d to %d verifies for other trees", old, size)
			}
			if size == old {
				continue
			}
			proof = must(p.InclusionProof())
			if VerifyInclusion(old, size, leaves[old], proof, root) != nil || !slices.Equal(proof, must(tlog.ProveRecord(int64(size), int64(old), ref))) {
				t.Fatalf("wrong proof of leaf %d in %d", old, size)
			}
			for _, bad := range damaged(proof) {
				if VerifyInclusion(old, size, leaves[old], bad, root) == nil {
					t.Fatalf("a damaged proof of leaf %d in %d verifies", old, size)
				}
			}
			if VerifyInclusion(old^1, size, leaves[old], proof, root) == nil || VerifyInclusion(old, size, Hash{}, proof, root) == nil {
				t.Fatalf("the proof of leaf %d in %d verifies for another", old, size)
			}
		}
	}
	if _, err := NewTree(3, leaves[:1]); err == nil {
		t.Fatal("took a short frontier")
	}
}

func TestRunsOfEmptyLinesHaveTheUsualRoots(t *testing.T) {
	var ref reference
	var tree Tree
	for i := range int64(200) {
		line := sha256.Sum256(nil)
		if i == 70 || i == 129 {
			line = sha256.Sum256([]byte("text"))
		}
		ref = append(ref, must(tlog.StoredHashes(i, line[:], ref))...)
		tree.Append(RecordLeafHash(line))
		if tree.Root() != must(tlog.TreeHash(i+1, ref)) {
			t.Fatalf("the root of %d records is wrong", i+1)
		}
	}
}
