package client_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// A new install sends its first statement to a local log, and looks itself up.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := devlog.Start(dir)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	c, err := client.New(server.Policy, server.Policy.Logs[0], client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		log.Fatal(err)
	}
	var records anchor.Tree
	statement := anchor.Statement{Log: c.Log().Origin, Root: records.Root()}
	leaf, err := statement.Sign(key)
	if err != nil {
		log.Fatal(err)
	}

	logged, err := c.Submit(ctx, leaf)
	if err != nil {
		log.Fatal(err)
	}
	_, witnessed := logged.Checkpoint.Time()
	fmt.Println("the receipt has a witnessed time:", witnessed)

	_, answer, err := c.Lookup(ctx, statement.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("it is the install's latest statement:", answer.Index == logged.Receipt.Index)
	// Output:
	// the receipt has a witnessed time: true
	// it is the install's latest statement: true
}
