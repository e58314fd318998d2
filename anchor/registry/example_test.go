package registry_test

import (
	"crypto/ed25519"
	"fmt"
	"log"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
)

// A registry accepts an install's first statement, and then only those that follow it.
func Example() {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		log.Fatal(err)
	}
	var records anchor.Tree
	first := &anchor.Statement{Log: "log.example", Root: records.Root()}
	data, err := first.Sign(key)
	if err != nil {
		log.Fatal(err)
	}

	// Leaves usually come from registry.Read, which checks them against a checkpoint.
	r := registry.New("log.example")
	leaf := &registry.Leaf{Index: r.Size(), Data: data, Hash: anchor.LeafHash(data), Statement: first}
	r.Fold(leaf)
	fmt.Println("accepted:", leaf.Accepted)
	fmt.Println("a second time:", r.Check(first).Reason)

	// The map's root goes into an epoch, and the proof into a lookup.
	root := r.Commit()
	proof := r.Prove(first.ID)
	entry, err := proof.Verify(first.ID.MapKey(), root)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the install's latest statement is at index", entry.Index)
	// Output:
	// accepted: true
	// a second time: not-latest
	// the install's latest statement is at index 0
}
