//go:build unix

package log_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log"
)

// This creates a log, runs it until it has logged its first epoch, stops it and checks it.
// A real log's policy names witnesses, and its handler is given to an HTTP server.
func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "log"))
	defer func() { _ = os.RemoveAll(dir) }()

	settings := log.Settings{Origin: "example.com/log", URL: "https://example.com/log"}
	check(log.Init(ctx, dir, settings))
	privateKey, publicKey, err := note.GenerateKey(rand.Reader, settings.Origin)
	check(err)
	p := must(policy.Parse([]byte("log " + publicKey + "\nquorum none\n")))

	l := must(log.Open(dir, log.Config{
		Signer: must(note.NewSigner(privateKey)),
		Policy: p,
		Logger: slog.New(slog.DiscardHandler),
	}))
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- l.Run(running) }()
	for l.Ready() != nil {
		time.Sleep(10 * time.Millisecond)
	}

	answer := httptest.NewRecorder()
	l.ServeHTTP(answer, httptest.NewRequest("GET", "/checkpoint", nil))
	checkpoint := must(p.Verify(answer.Body.Bytes()))
	fmt.Println(checkpoint.Origin, "has size", checkpoint.Size)

	stop()
	check(<-stopped)
	check(l.Close())
	summary := must(log.Check(ctx, dir, p, nil))
	fmt.Println("epochs:", summary.Epochs, "statements:", summary.Accepted)
	// Output:
	// example.com/log has size 1
	// epochs: 1 statements: 0
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
