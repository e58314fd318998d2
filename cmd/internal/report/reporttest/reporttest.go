// Package reporttest helps the tests of reports, here and in the command.
package reporttest

import "regexp"

// Jargon is what a reader who is no engineer cannot be expected to know.
// The list is kept apart from the page's glossary, so that it can check that glossary.
var Jargon = []string{
	"anchor", "chain", "checkpoint", "cosign", "disclosure", "enrol", "epoch", "exception", "fleet", "index", "install", "job",
	"leaf", "lookup", "merkle", "pack", "policy", "prevhash", "quorum", "receipt", "retire", "root", "roster", "seal", "seq", "series",
	"sha-256", "statement", "succe", "unanchored", "witness",
}

// UsesWord reports whether a word of text starts with word, in any case.
func UsesWord(text, word string) bool { return regexp.MustCompile(`(?i)\b` + word).MatchString(text) }
