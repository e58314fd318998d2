//go:build unix

package devlog_test

import (
	"context"
	"fmt"
	"os"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/devlog"
)

// A test starts a log with its witnesses, and gives the policy to the code under test.
func ExampleStart() {
	dir, err := os.MkdirTemp("", "devlog")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	server, err := devlog.Start(dir)
	if err != nil {
		panic(err)
	}
	defer server.Close()

	c, err := client.New(server.Policy, server.Policy.Logs[0], client.Options{})
	if err != nil {
		panic(err)
	}
	_, answer, err := c.Lookup(context.Background(), anchor.ID{})
	if err != nil {
		panic(err)
	}
	fmt.Println("witnesses:", len(server.Policy.Witnesses))
	fmt.Println("the log knows this install:", answer.Statement != nil)
	// Output:
	// witnesses: 4
	// the log knows this install: false
}
