package anchor

import (
	"errors"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// MaxLookupSize is the size of the largest lookup, in bytes.
	MaxLookupSize = MaxReceiptSize + 32<<10

	lookupHeader = "anchorlog/lookup/v1"
)

// A Lookup shows an install's latest accepted statement, or that it has none:
//
//	anchorlog/lookup/v1
//	install <id>
//	path <base64>         one line per sibling in the map, from the root down
//	statement <base64>    the install's latest, followed by its index line; or
//	other <base64 key>    another install's entry, followed by
//	leaf <base64 hash>    its leaf hash and its index line; or neither
//	index <index>
//
//	<the epoch's receipt>
type Lookup struct {
	ID    ID
	Proof MapProof
	// Statement is the leaf that Proof.End points at, if that entry is the install's.
	Statement []byte
	// Epoch is the receipt of the epoch whose map root Proof leads to.
	Epoch *Receipt
}

// An Answer is what a verified lookup says.
type Answer struct {
	// Statement is the install's latest accepted statement, or nil if it has none.
	Statement *Statement
	// Index is the statement's place in the log.
	Index uint64
	// Checkpoint is the epoch's own. The answer holds as of [Answer.AsOf], and a
	// reader who does not check that time can be shown any older answer.
	Checkpoint *policy.Checkpoint
	// Final says that this is the last word of a log that has ended, which never goes stale.
	Final bool
}

// AsOf returns the time until which the answer is known to hold.
func (a *Answer) AsOf(now time.Time) (time.Time, error) {
	if a.Final {
		return now.UTC().Truncate(time.Second), nil
	}
	return a.Checkpoint.AsOf(now)
}

// ParseLookup parses a lookup. The result refers to data.
func ParseLookup(data []byte) (*Lookup, error) {
	l := readLines("lookup", data, MaxLookupSize)
	k := &Lookup{}
	l.exactly(lookupHeader, `"`+lookupHeader+`"`)
	k.ID = l.hex32(l.required("install ", `"install" and an id`))
	for {
		sibling, ok := l.optional("path ")
		if !ok {
			break
		}
		k.Proof.Path = append(k.Proof.Path, l.hash(sibling))
		if len(k.Proof.Path) > maxMapDepth {
			l.fail("more than %d path lines", maxMapDepth)
		}
	}
	if v, ok := l.optional("statement "); ok {
		k.Statement = l.base64(v)
		k.Proof.End = &MapEntry{Key: k.ID.MapKey(), LeafHash: LeafHash(k.Statement)}
	} else if v, ok := l.optional("other "); ok {
		k.Proof.End = &MapEntry{Key: MapKey(l.hash(v))}
		k.Proof.End.LeafHash = l.hash(l.required("leaf ", `"leaf" and a hash`))
	}
	if k.Proof.End != nil {
		k.Proof.End.Index = l.number(l.required("index ", `"index" and a number`))
	}
	l.exactly("", "an empty line before the epoch's receipt")
	if l.err != nil {
		return nil, l.err
	}
	receipt, err := ParseReceipt(l.rest)
	if err != nil {
		return nil, fmt.Errorf("lookup: %w", err)
	}
	k.Epoch = receipt
	if err := l.canonical(k.Bytes); err != nil {
		return nil, err
	}
	return k, nil
}

// Bytes returns the lookup's encoding.
func (k *Lookup) Bytes() []byte {
	b := appendHexLine([]byte(lookupHeader+"\n"), "install ", k.ID[:])
	for _, h := range k.Proof.Path {
		b = appendBase64Line(b, "path ", h[:])
	}
	end := k.Proof.End
	if end != nil {
		if end.Key == k.ID.MapKey() {
			b = appendBase64Line(b, "statement ", k.Statement)
		} else {
			b = appendBase64Line(b, "other ", end.Key[:])
			b = appendBase64Line(b, "leaf ", end.LeafHash[:])
		}
		b = appendNumberLine(b, "index ", end.Index)
	}
	b = append(b, '\n')
	return append(b, k.Epoch.Bytes()...)
}

// Verify checks that the lookup is a policy log's witnessed answer about id.
// The caller names the install, because evidence never vouches for that.
// An error that does not wrap [policy.ErrUntrusted] means a false lookup.
func (k *Lookup) Verify(p *policy.Policy, id ID) (*Answer, error) {
	if k.ID != id {
		return nil, fmt.Errorf("the lookup is about install %s, not %s", k.ID, id)
	}
	end := k.endIn(p)
	if end != nil {
		return k.verifyFinal(p, end)
	}
	logged, err := k.Epoch.Verify(p)
	if err != nil {
		return nil, err
	}
	return k.answerUnder(p, logged)
}

// endIn returns the end of the log whose last epoch the lookup is against, or nil if the lookup is not final.
func (k *Lookup) endIn(p *policy.Policy) *policy.End {
	head, _ := policy.ParseHead(k.Epoch.Checkpoint) // a bad head has the origin of no log
	log := p.Log(head.Origin)
	if log == nil || log.End == nil || k.Epoch.Index != log.End.EpochIndex || LeafHash(k.Epoch.Leaf) != log.End.EpochHash {
		return nil
	}
	// Evidence from before a late statement honestly lacks its records. Its lookup is an old one, which goes stale and accuses nobody.
	late, hasLate := log.End.Late[k.ID]
	if hasLate && head.Size <= late.Index {
		return nil
	}
	return log.End
}

// verifyFinal needs no receipt, since the history vouches for the epoch. It also has what was accepted after that.
func (k *Lookup) verifyFinal(p *policy.Policy, end *policy.End) (*Answer, error) {
	answer, err := k.answerUnder(p, end.Checkpoint)
	if err != nil {
		return nil, err
	}
	answer.Final = true
	late, ok := end.Late[k.ID]
	if !ok {
		return answer, nil
	}
	statement, err := OpenStatementOnce(late.Leaf, p.Memo())
	if err != nil || statement.ID != k.ID {
		return nil, fmt.Errorf("%w: its late statement of install %s is damaged; get the history again", policy.ErrUntrusted, k.ID)
	}
	return &Answer{Statement: statement, Index: late.Index, Checkpoint: end.Checkpoint, Final: true}, nil
}

// answerUnder reads the answer from an epoch that is known to be a leaf under the checkpoint logged.
func (k *Lookup) answerUnder(p *policy.Policy, logged *policy.Checkpoint) (*Answer, error) {
	epoch, head, err := ParseEpoch(k.Epoch.Leaf)
	if err != nil {
		return nil, err
	}
	if head.Origin != logged.Origin || head.Size > k.Epoch.Index {
		return nil, errors.New("the epoch's checkpoint is not an earlier one of the same log")
	}
	checkpoint, err := p.VerifyInner(epoch.Checkpoint, logged)
	if err != nil {
		return nil, err
	}
	entry, err := k.Proof.Verify(k.ID.MapKey(), epoch.Map)
	if err != nil {
		return nil, err
	}
	if entry == nil {
		return &Answer{Checkpoint: checkpoint}, nil
	}
	if entry.LeafHash != LeafHash(k.Statement) || entry.Index >= head.Size {
		return nil, errors.New("the map's entry does not point at this statement within the epoch's checkpoint")
	}
	s, err := OpenStatementOnce(k.Statement, p.Memo())
	if err != nil {
		return nil, err
	}
	forAnotherLog := s.Log != "" && s.Log != head.Origin
	if s.ID != k.ID || forAnotherLog {
		return nil, errors.New("the map holds a statement of another install or for another log")
	}
	return &Answer{Statement: s, Index: entry.Index, Checkpoint: checkpoint}, nil
}
