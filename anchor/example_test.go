package anchor_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"log"

	"github.com/anchorlog/anchorlog/anchor"
)

// An install signs a statement about its records, and later proves that it has only added to them.
func Example() {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		log.Fatal(err)
	}
	leafHash := func(record string) anchor.Hash { return anchor.RecordLeafHash(sha256.Sum256([]byte(record))) }

	var records anchor.Tree
	records.Append(leafHash("record 1"))
	first := anchor.Statement{Seq: records.Size(), Root: records.Root(), Log: "log.example"}
	firstLeaf, err := first.Sign(key)
	if err != nil {
		log.Fatal(err)
	}

	grown := anchor.NewProver(records)
	grown.Append(leafHash("record 2"))
	grown.Append(leafHash("record 3"))
	proof, err := grown.ConsistencyProof()
	if err != nil {
		log.Fatal(err)
	}
	second := anchor.Statement{Seq: grown.Size(), Root: grown.Root(), Prev: anchor.LeafHash(firstLeaf), Proof: proof}
	secondLeaf, err := second.Sign(key)
	if err != nil {
		log.Fatal(err)
	}

	// Anybody can check the second statement against the first, without seeing a record.
	opened, err := anchor.OpenStatement(secondLeaf)
	if err != nil {
		log.Fatal(err)
	}
	err = anchor.VerifyConsistency(first.Seq, opened.Seq, opened.Proof, first.Root, opened.Root)
	fmt.Printf("%d records extend %d: %t\n", opened.Seq, first.Seq, err == nil)
	// Output: 3 records extend 1: true
}
