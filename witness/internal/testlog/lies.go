package testlog

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
)

// An Install makes a series of statements.
type Install struct {
	ID      anchor.ID
	key     ed25519.PrivateKey
	origin  string
	records Tree
	latest  []byte // the last statement that it made
}

// Install returns the same install for the same name.
func (l *Log) Install(name string) *Install {
	seed := sha256.Sum256([]byte(name))
	key := ed25519.NewKeyFromSeed(seed[:])
	return &Install{ID: anchor.IDOf(key), key: key, origin: l.Origin}
}

// Next adds records and returns the statement that follows the last one.
func (in *Install) Next(records int) []byte { return in.next(records, "record", false) }

// Close returns the statement that ends the series.
func (in *Install) Close() []byte { return in.next(0, "", true) }

// Rewrite is Next for a chain whose earlier records were all changed.
func (in *Install) Rewrite() []byte {
	size := int(in.records.size)
	in.records = Tree{}
	return in.next(size+1, "other", false)
}

func (in *Install) next(records int, text string, closing bool) []byte {
	for range records {
		in.records.add(fmt.Appendf(nil, "%s %d", text, in.records.size))
	}
	s := anchor.Statement{
		Seq:   uint64(in.records.size),
		Root:  must(tlog.TreeHash(in.records.size, &in.records)),
		Close: closing,
	}
	if in.latest == nil {
		s.Log = in.origin
	} else {
		previous := must(anchor.ParseStatement(in.latest))
		s.Prev = tlog.RecordHash(in.latest)
		s.Proof = in.records.prove(int64(previous.Seq))
	}
	in.latest = must(s.Sign(in.key))
	return in.latest
}

// Honest gives the log a history with every kind of inert leaf, and publishes
// it. It returns an install that has two accepted statements.
func (l *Log) Honest() *Install {
	l.Publish()
	a, b, c := l.Install("a"), l.Install("b"), l.Install("c")
	first := a.Next(3)
	l.Accept(first)
	l.Accept(b.Next(0))
	late := l.Epoch()
	l.Add(first) // a copy
	l.Accept(a.Next(4))
	l.Accept(b.Close())
	l.Add(b.Next(1)) // after the close
	l.Accept(c.Next(2))
	l.Add(c.Rewrite())
	l.Add(l.Install("a").Next(1)) // a second first statement
	l.Add((&Log{Origin: "elsewhere.example"}).Install("d").Next(1))
	l.Add([]byte("anchorlog/unknown/v9\n"))
	l.Add([]byte{})
	l.Add(l.Epoch())
	l.Add(late) // an epoch about an earlier size
	l.Publish()
	return a
}

// A Lie adds leaves to a log after Honest, the last of which convicts it.
type Lie struct {
	Name, Reason string
	Tell         func(l *Log, a *Install)
}

// Lies holds each way to cheat within one history.
var Lies = []Lie{
	{"hides the latest statement", "wrong-epoch", func(l *Log, a *Install) {
		l.Add(a.Next(1))
		l.Add(l.Epoch())
	}},
	{"denies an install", "wrong-epoch", func(l *Log, a *Install) {
		delete(l.Map, a.ID)
		l.Add(l.Epoch())
	}},
	{"accepts a rewrite", "wrong-epoch", func(l *Log, a *Install) {
		l.Accept(a.Rewrite())
		l.Add(l.Epoch())
	}},
	{"gives today's map for an earlier size", "wrong-epoch", func(l *Log, a *Install) {
		earlier := l.Checkpoint()
		l.Accept(a.Next(1))
		l.Pad(300)
		epoch, _, _ := anchor.ParseEpoch(l.Epoch())
		epoch.Checkpoint = earlier
		l.Add(epoch.Bytes())
	}},
	{"gives a false tree root", "wrong-epoch", func(l *Log, _ *Install) {
		l.Add(bytes.Replace(l.Epoch(), []byte(l.Head().Root.String()), []byte(anchor.Hash{1}.String()), 1))
	}},
	{"gives a size from the future", "wrong-epoch", func(l *Log, _ *Install) {
		l.Add(bytes.Replace(l.Epoch(), fmt.Appendf(nil, "\n%d\n", l.Size()), fmt.Appendf(nil, "\n%d\n", l.Size()+1), 1))
	}},
	{"gives another log's epoch", "wrong-epoch", func(l *Log, _ *Install) {
		l.Add(bytes.Replace(l.Epoch(), []byte(l.Origin), []byte("elsewhere.example"), 1))
	}},
	{"logs a malformed epoch", "wrong-epoch", func(l *Log, _ *Install) { l.Add([]byte("anchorlog/epoch/v1\nmap\n")) }},
	{"logs a forgery", "forged-statement", func(l *Log, a *Install) {
		l.Accept(bytes.Replace(a.Next(0), []byte("\n\n"), []byte("\nclose\n\n"), 1))
	}},
	{"logs a malformed statement", "forged-statement", func(l *Log, _ *Install) { l.Add([]byte("anchorlog/install/v1/x\n")) }},
}
