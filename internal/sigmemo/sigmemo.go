// Package sigmemo remembers the results of signature checks, so that an audit makes each check once.
//
// The same signature turns up again and again: receipts share a checkpoint, the latest statement is in a lookup and in a
// receipt, a history tries several policies on one checkpoint, and the packs of a fleet share their epochs and time stamps.
//
// A result is remembered under the hash of all that it depends on: the key, the message and the signature. Nothing that
// depends on a policy is remembered. Whose keys count, and whether they make a quorum, is worked out anew each time.
package sigmemo

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"
	"sync/atomic"
)

// These bound a Memo to about 70 MB. That holds 100,000 receipts with a checkpoint each, and nine witnesses.
const (
	maxFirst  = 1 << 20
	maxRecent = 1 << 14
)

// Checks counts the signatures of statements, checkpoints and time stamps that this process has really checked, with a Memo or without.
var Checks atomic.Uint64

type digest = [sha256.Size]byte

// A Memo is safe for concurrent use. The zero Memo is empty, and a nil one remembers nothing.
type Memo struct {
	mu sync.Mutex // guards the maps
	// first has the earliest results, for good. A second pass over a history starts with those, and
	// would find nothing if they had made room for later ones.
	first map[digest]bool
	// recent has the results since first was full. When it is full too, it becomes older.
	recent, older map[digest]bool
	// underWay lets a goroutine wait for a check that another is making.
	underWay map[digest]*sync.WaitGroup
}

// Verify returns the result of check, which it calls only if it has not seen these three before.
// The result must depend on nothing else, so key has to name the algorithm too.
func (m *Memo) Verify(key string, message, signature []byte, check func() bool) bool {
	if m == nil {
		return check()
	}
	name := digestOf(key, message, signature)
	for {
		m.mu.Lock()
		valid, known := m.recall(name)
		if known {
			m.mu.Unlock()
			return valid
		}
		other := m.underWay[name]
		if other == nil {
			break
		}
		m.mu.Unlock()
		other.Wait()
	}
	if m.underWay == nil {
		m.underWay = map[digest]*sync.WaitGroup{}
		m.first = map[digest]bool{}
	}
	own := new(sync.WaitGroup)
	own.Add(1)
	defer own.Done()
	m.underWay[name] = own
	m.mu.Unlock()

	valid := check()

	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.underWay, name)
	m.remember(name, valid)
	return valid
}

// digestOf starts with two of the lengths, so that no bytes can move from one part to another.
func digestOf(key string, message, signature []byte) digest {
	joined := make([]byte, 0, 2048)
	joined = binary.BigEndian.AppendUint64(joined, uint64(len(key)))
	joined = binary.BigEndian.AppendUint64(joined, uint64(len(message)))
	joined = append(joined, key...)
	joined = append(joined, message...)
	joined = append(joined, signature...)
	return sha256.Sum256(joined)
}

func (m *Memo) recall(name digest) (valid, known bool) {
	for _, results := range []map[digest]bool{m.first, m.recent, m.older} {
		if valid, known := results[name]; known {
			return valid, true
		}
	}
	return false, false
}

func (m *Memo) remember(name digest, valid bool) {
	if len(m.first) < maxFirst {
		m.first[name] = valid
		return
	}
	if m.recent == nil || len(m.recent) == maxRecent {
		m.older = m.recent
		m.recent = map[digest]bool{}
	}
	m.recent[name] = valid
}
