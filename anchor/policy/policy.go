// Package policy reads C2SP tlog-policy files and judges checkpoints by them.
//
// A policy names the logs and witnesses that its holder trusts, and which sets
// of witnesses make a quorum:
//
//	log example.com/log+1a2b3c4d+AZsf… https://example.com/log
//	witness a a.example+5e6f7a8b+BGG3… https://a.example
//	witness b b.example+9c0d1e2f+BPSF… https://b.example
//	witness c c.example+3a4b5c6d+BOvN… https://c.example
//	group most 2 a b c
//	quorum most
//
// [Parse] reads such a file (parse.go, and keys.go for the keys in it).
// [Policy.Verify] then checks the signatures on a checkpoint (checkpoint.go), and
// whether its cosigners make a quorum (quorum.go). The package does no I/O.
//
// A policy can also be a history: today's policy with the earlier ones, and the logs
// that have ended (history.go). Old checkpoints then keep their times.
package policy

import (
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// MaxSize is the size of the largest policy file, in bytes.
const MaxSize = 1 << 20

// A Policy is a parsed policy file. It is safe for concurrent use.
type Policy struct {
	// Logs has the live logs and, in a history, then those that have ended.
	Logs      []*Log
	Witnesses []*Witness
	// Earlier has a history's earlier policies, the newest first.
	Earlier []*Earlier
	// Source is the file as it was given to Parse.
	Source []byte

	quorum *member // nil for "quorum none"
	today  *Policy // nil unless this is a history
	// memo is nil unless the policy remembers the signatures that it has checked (memo.go).
	memo *sigmemo.Memo
}

// A Log is a trusted log. Lines that share a key name are one log with several keys.
type Log struct {
	// Origin is the first line of the log's checkpoints. Parse sets it to the key's name.
	Origin string
	// URL has no trailing slash, and is empty if the policy gives none.
	URL  string
	Keys []note.Verifier
	// End is nil for a live log.
	End *End
}

// A Witness is a trusted witness.
type Witness struct {
	// Name is what the policy calls it. The name in its cosignatures is Key.Name().
	Name string
	// URL has no trailing slash, and is empty if the policy gives none.
	URL string
	Key note.Verifier
}

// Log returns the log with the given origin, or nil.
func (p *Policy) Log(origin string) *Log {
	for _, l := range p.Logs {
		if l.Origin == origin {
			return l
		}
	}
	return nil
}
