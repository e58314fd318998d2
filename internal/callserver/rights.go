package callserver

import (
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
)

// The words on a token's line in a store's tokens file are a role and a name, and optionally one more right:
//
//	party DID [payloads]
//	auditor NAME [payloads]
const (
	partyWord    = "party"
	auditorWord  = "auditor"
	payloadsWord = "payloads"
)

// PartyWords returns the words for a token that pushes a party's chains and sees its calls.
// With payloads, it also reads what was sent in them.
func PartyWords(did string, payloads bool) []string { return wordsFor(partyWord, did, payloads) }

// AuditorWords returns the words for a token that sees all calls. name is one word that says whose it is.
func AuditorWords(name string, payloads bool) []string { return wordsFor(auditorWord, name, payloads) }

func wordsFor(role, name string, payloads bool) []string {
	if payloads {
		return []string{role, name, payloadsWord}
	}
	return []string{role, name}
}

// rightsOf reads a token's words. A line of any other form allows nothing.
func rightsOf(words []string) store.Rights {
	payloads := len(words) == 3 && words[2] == payloadsWord
	if len(words) != 2 && !payloads {
		return store.Rights{}
	}
	switch words[0] {
	case partyWord:
		return store.Rights{Party: words[1], Payloads: payloads}
	case auditorWord:
		return store.Rights{Auditor: true, Payloads: payloads}
	}
	return store.Rights{}
}
