package main

import (
	"archive/zip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
)

const (
	paperOrigin    = "bench.example/log"
	paperWitnesses = 4
)

// A paperLog is a log of one install that exists only in memory, with its witnesses' keys.
// A real one archives a checkpoint a second, and so would take more than a day for 100,000.
type paperLog struct {
	policy  string
	signers []note.Signer

	size   int64
	hashes []tlog.Hash
	// signatures counts those that went into the pack. No two are the same.
	signatures int
}

func newPaperLog() (*paperLog, error) {
	secret, public, err := note.GenerateKey(rand.Reader, paperOrigin)
	if err != nil {
		return nil, err
	}
	signer, err := note.NewSigner(secret)
	if err != nil {
		return nil, err
	}
	l := &paperLog{policy: "log " + public + "\n", signers: []note.Signer{signer}}
	group := fmt.Sprint("group most ", paperWitnesses-1)
	for i := range paperWitnesses {
		name := fmt.Sprint("w", i)
		if err := l.addWitness(name); err != nil {
			return nil, err
		}
		group += " " + name
	}
	l.policy += group + "\nquorum most\n"
	return l, nil
}

func (l *paperLog) addWitness(name string) error {
	secret, public, err := note.GenerateKey(rand.Reader, name+".example")
	if err != nil {
		return err
	}
	signer, err := cosignature.NewSignerForCosignatureV1(secret)
	if err != nil {
		return err
	}
	vkey, err := cosignature.VKeyToCosignatureV1(public)
	l.signers = append(l.signers, signer)
	l.policy += fmt.Sprintf("witness %s %s\n", name, vkey)
	return err
}

// ReadHashes makes the log a tlog.HashReader.
func (l *paperLog) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	var hashes []tlog.Hash
	for _, index := range indexes {
		hashes = append(hashes, l.hashes[index])
	}
	return hashes, nil
}

// add logs some leaves under one new checkpoint, and returns their receipts.
func (l *paperLog) add(leaves ...[]byte) ([]*anchor.Receipt, error) {
	first := l.size
	for _, leaf := range leaves {
		hashes, err := tlog.StoredHashes(l.size, leaf, l)
		if err != nil {
			return nil, err
		}
		l.hashes = append(l.hashes, hashes...)
		l.size++
	}
	root, err := tlog.TreeHash(l.size, l)
	if err != nil {
		return nil, err
	}
	head := policy.Head{Origin: paperOrigin, Size: uint64(l.size), Root: root}
	checkpoint, err := note.Sign(&note.Note{Text: head.Text()}, l.signers...)
	if err != nil {
		return nil, err
	}
	l.signatures += len(l.signers)
	var receipts []*anchor.Receipt
	for i, leaf := range leaves {
		index := first + int64(i)
		proof, err := tlog.ProveRecord(l.size, index, l)
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, &anchor.Receipt{Leaf: leaf, Index: uint64(index), Proof: proof, Checkpoint: checkpoint})
	}
	return receipts, nil
}

// writePack writes the pack of an install that made count statements, of which each checkpoint took in sharing.
func (l *paperLog) writePack(path string, count, sharing int) (anchor.ID, error) {
	id := anchor.IDOf(installKey(0))
	return id, durable.Write(path, 0o644, func(file io.Writer) error {
		w := pack.NewWriter(file, zip.Deflate, time.Now())
		chain, err := w.StartChain()
		if err != nil {
			return err
		}
		statements, err := writeSignedChain(chain, count)
		if err != nil {
			return err
		}
		l.signatures += len(statements)
		latest, err := l.writeReceipts(w, id, statements, sharing)
		if err != nil {
			return err
		}
		lookup, err := l.lookUp(id, latest)
		if err != nil {
			return err
		}
		if err := w.AddLookup(id, paperOrigin, lookup); err != nil {
			return err
		}
		return w.Finish(pack.Manifest{})
	})
}

// writeSignedChain writes count records, and returns a series with a statement for each.
func writeSignedChain(chain io.Writer, count int) ([][]byte, error) {
	key := installKey(0)
	ts := time.Now().UTC().Format(time.RFC3339)
	padding := strings.Repeat("x", recordSize*2/3)
	var statements [][]byte
	var head anchor.Hash
	var tree anchor.Tree
	for range count {
		line := fmt.Appendf(nil, `{"v":1,"prevHash":"%x","ts":%q,"event":"bench","detail":{"text":%q}}`, head[:], ts, padding)
		if _, err := chain.Write(append(line, '\n')); err != nil {
			return nil, err
		}
		head = sha256.Sum256(line)
		prover := anchor.NewProver(tree)
		prover.Append(anchor.RecordLeafHash(head))
		tree = prover.Tree
		signed, err := signNext(key, statements, prover, head, paperOrigin)
		if err != nil {
			return nil, err
		}
		statements = append(statements, signed)
	}
	return statements, nil
}

// writeReceipts logs the statements, and returns the last one's receipt.
func (l *paperLog) writeReceipts(w *pack.Writer, id anchor.ID, statements [][]byte, sharing int) (*anchor.Receipt, error) {
	file, err := w.StartReceipts(id, paperOrigin)
	if err != nil {
		return nil, err
	}
	var latest *anchor.Receipt
	for batch := range slices.Chunk(statements, sharing) {
		receipts, err := l.add(batch...)
		if err != nil {
			return nil, err
		}
		for _, latest = range receipts {
			if err := file.Add(latest); err != nil {
				return nil, err
			}
		}
	}
	return latest, nil
}

// lookUp adds an epoch whose map has only the install's latest statement.
func (l *paperLog) lookUp(id anchor.ID, latest *anchor.Receipt) (*anchor.Lookup, error) {
	entry := &anchor.MapEntry{Key: id.MapKey(), LeafHash: anchor.LeafHash(latest.Leaf), Index: latest.Index}
	epoch := anchor.Epoch{Map: entry.Hash(), Checkpoint: latest.Checkpoint}
	receipts, err := l.add(epoch.Bytes())
	if err != nil {
		return nil, err
	}
	return &anchor.Lookup{ID: id, Proof: anchor.MapProof{End: entry}, Statement: latest.Leaf, Epoch: receipts[0]}, nil
}
