package witness_test

import (
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/witness"
)

// A witness cosigns a log's checkpoint, and then refuses another history of the same size.
func Example() {
	logPrivate, logPublic, err := note.GenerateKey(rand.Reader, "log.example")
	check(err)
	logSigner, err := note.NewSigner(logPrivate)
	check(err)
	logs, err := policy.Parse([]byte("log " + logPublic + "\nquorum none\n"))
	check(err)

	witnessPrivate, _, err := note.GenerateKey(rand.Reader, "witness.example")
	check(err)
	signer, err := cosignature.NewSignerForCosignatureV1(witnessPrivate)
	check(err)
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { _ = os.RemoveAll(dir) }()
	check(witness.Init(dir))
	w, err := witness.Open(dir, witness.Config{Signer: signer, Policy: logs})
	check(err)
	defer w.Close()

	// A real witness gives w to an http.Server, and calls w.Run beside it.
	offer := func(oldSize int, onlyLeaf string) {
		head := policy.Head{Origin: "log.example", Size: 1, Root: anchor.LeafHash([]byte(onlyLeaf))}
		checkpoint, err := note.Sign(&note.Note{Text: head.Text()}, logSigner)
		check(err)
		body := fmt.Sprintf("old %d\n\n%s", oldSize, checkpoint)
		answer := httptest.NewRecorder()
		w.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/add-checkpoint", strings.NewReader(body)))
		fmt.Printf("%s: HTTP %d\n", onlyLeaf, answer.Code)
	}
	offer(0, "one history")
	offer(1, "another history")
	// Output:
	// one history: HTTP 200
	// another history: HTTP 422
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
