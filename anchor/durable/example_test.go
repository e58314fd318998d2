package durable_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/durable"
)

// A program locks its folder, and then writes a key that nothing may overwrite.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	unlock, err := durable.TryLock(filepath.Join(dir, "lock"))
	if err != nil {
		log.Fatal(err)
	}
	defer unlock()

	path := filepath.Join(dir, "key")
	if err := durable.Create(path, []byte("the first key"), 0o600); err != nil {
		log.Fatal(err)
	}
	err = durable.Create(path, []byte("another key"), 0o600)
	fmt.Println("refused:", errors.Is(err, fs.ErrExist))

	key, err := durable.ReadFile(path, 4096)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", key)
	// Output:
	// refused: true
	// the first key
}
