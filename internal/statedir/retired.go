package statedir

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
)

// Retire copies the key and the receipt, whichever exist, to retired/<id>.<name>.
// It never overwrites a copy, and is safe to run again.
func (d Dir) Retire() error {
	if err := d.retireFile(KeyFile); err != nil {
		return err
	}
	return d.retireFile(ReceiptFile)
}

func (d Dir) retireFile(name string) error {
	file, err := durable.ReadFile(d.File(name), anchor.MaxReceiptSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(d.File(retiredDir), 0o700); err != nil {
		return err
	}
	copyName := retiredName(ownerOf(file), name)
	earlierCopy, err := os.ReadFile(d.File(copyName))
	if err == nil {
		if bytes.Equal(earlierCopy, file) {
			return nil
		}
		copyName += "." + rand.Text()
	}
	return d.create(copyName, file)
}

func retiredName(owner, name string) string { return filepath.Join(retiredDir, owner+"."+name) }

// ownerOf returns the id in a key or a receipt, or "unreadable".
func ownerOf(file []byte) string {
	key, isKey := parseKey(file)
	if isKey {
		return key.ID().String()
	}
	statement := statementIn(file)
	if statement == nil {
		return "unreadable"
	}
	return statement.ID.String()
}

// statementIn returns a receipt's statement without verifying either, or nil if the file is no such receipt.
func statementIn(file []byte) *anchor.Statement {
	receipt, err := anchor.ParseReceipt(file)
	if err != nil {
		return nil
	}
	statement, err := anchor.ParseStatement(receipt.Leaf)
	if err != nil {
		return nil
	}
	return statement
}

// RetiredIDs returns the ids that have a file in retired/. The present id is
// left out: it has one too if a change of key was interrupted.
func (d Dir) RetiredIDs(present anchor.ID) ([]anchor.ID, error) {
	entries, err := os.ReadDir(d.File(retiredDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []anchor.ID
	for _, entry := range entries {
		owner, _, _ := strings.Cut(entry.Name(), ".")
		id, err := anchor.ParseID(owner)
		if err == nil && id != present && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// RetiredStatement returns the unverified statement in a retired key's last receipt, or nil if there is none.
func (d Dir) RetiredStatement(id anchor.ID) *anchor.Statement {
	file, err := durable.ReadFile(d.File(retiredName(id.String(), ReceiptFile)), anchor.MaxReceiptSize)
	if err != nil {
		return nil
	}
	return statementIn(file)
}
