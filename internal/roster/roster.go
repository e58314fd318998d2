// Package roster knows rosters: lists of the installs that somebody expects. There are two forms.
//
// A fleet's roster is anchored, so that nothing can be taken out of it. It is a chain of
// [Entry] lines (entry.go), which add up to a [Fleet] of machines, chains and keys (fleet.go).
// terms.go has what that changes in the audit of one chain.
//
// A text roster is only its writer's word, and has one line for each install.
//
//	# id       label              path, optional
//	9f2c…41d7  build-7            evidence/build 7.zip
//	03be…c2a0  "Ana's laptop"
//	77d1…0b9e  did:web:a.example  /srv/agent
//
// A label with spaces needs double quotes, straight or curly. The path is the rest
// of the line, with or without them. An id may appear only once.
//
// The label names the install's owner: a machine, or a party to calls between
// agents. An owner that has had several keys has a line for each, oldest first.
// Audits and monitors print the label, [CurrentKeys] says which key each owner
// uses now, and [Line.Party] says whether the owner is a party.
//
// roster.go has what a text roster means, and parse.go how it is read.
package roster

import (
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
)

// A Line binds an install to its owner and, optionally, to its evidence.
type Line struct {
	ID anchor.ID
	// Label names the owner. It is a stranger's text, and several lines may share one.
	Label string
	// Path is empty if the line has none. A relative one has been joined to the roster's folder.
	Path string
}

// Party returns the DID of the party to calls that owns the install, if the label
// is meant as one. It does not check that the DID is well formed, so that a caller
// can refuse a mistyped DID instead of taking it for the name of a machine.
func (l Line) Party() (did string, ok bool) {
	if !strings.HasPrefix(strings.ToLower(l.Label), "did:") {
		return "", false
	}
	return l.Label, true
}

// CurrentKeys returns, for each label, the install that its owner uses now: the one listed last.
func CurrentKeys(lines []Line) map[string]anchor.ID {
	current := map[string]anchor.ID{}
	for _, line := range lines {
		current[line.Label] = line.ID
	}
	return current
}
