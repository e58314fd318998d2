package policy

import (
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

// Remembering returns a policy that judges as p does, and checks each signature only once. It is p itself if that
// remembers already. Give it to audits that share checkpoints. It holds up to 70 MB, so a server should not keep one.
func (p *Policy) Remembering() *Policy {
	if p == nil || p.memo != nil {
		return p
	}
	remembering := *p
	remembering.memo = new(sigmemo.Memo)
	if p.today != nil {
		today := *p.today
		today.memo = remembering.memo
		remembering.today = &today
	}
	return &remembering
}

// Memo is for anchorlog's own packages. It is nil unless p came from [Policy.Remembering].
func (p *Policy) Memo() *sigmemo.Memo { return p.memo }

// A parsedKey is a verifier with its vkey, which says all that the verifier goes by.
type parsedKey struct {
	note.Verifier
	vkey string
}

func (k *parsedKey) Verify(message, signature []byte) bool {
	sigmemo.Checks.Add(1)
	return k.Verifier.Verify(message, signature)
}

type rememberingKey struct {
	*parsedKey
	memo *sigmemo.Memo
}

func (k rememberingKey) Verify(message, signature []byte) bool {
	return k.memo.Verify(k.vkey, message, signature, func() bool { return k.parsedKey.Verify(message, signature) })
}

// verifiersFor returns the keys that count on a log's checkpoint, which go through memo unless that is nil.
func (p *Policy) verifiersFor(log *Log, memo *sigmemo.Memo) note.Verifiers {
	keys := make([]note.Verifier, 0, len(log.Keys)+len(p.Witnesses))
	keys = append(keys, log.Keys...)
	for _, w := range p.Witnesses {
		keys = append(keys, w.Key)
	}
	for i, key := range keys {
		// Nothing tells one of a caller's own verifiers from another, so those are always asked.
		parsed, isParsed := key.(*parsedKey)
		if isParsed && memo != nil {
			keys[i] = rememberingKey{parsed, memo}
		}
	}
	return note.VerifierList(keys...)
}
