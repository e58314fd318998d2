package anchor

import (
	"bytes"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// MaxLeafSize is the size of the largest leaf that an entry bundle can hold, in bytes.
	MaxLeafSize = 1<<16 - 1

	epochHeader = "anchorlog/epoch/v1"
)

// An Epoch is the leaf by which a log commits to its map:
//
//	anchorlog/epoch/v1
//	map <base64>
//
//	<cosigned checkpoint>
type Epoch struct {
	// Map is the map's root after exactly the leaves of Checkpoint.
	Map        Hash
	Checkpoint []byte
}

// IsEpoch reports whether leaf claims to be an epoch.
func IsEpoch(leaf []byte) bool { return bytes.HasPrefix(leaf, []byte(epochHeader+"\n")) }

// ParseEpoch parses an epoch, and returns it with its checkpoint's
// unauthenticated head. The result refers to leaf.
func ParseEpoch(leaf []byte) (*Epoch, policy.Head, error) {
	l := readLines("epoch", leaf, MaxLeafSize)
	e := &Epoch{}
	l.exactly(epochHeader, `"`+epochHeader+`"`)
	e.Map = l.hash(l.required("map ", `"map" and the map's root`))
	l.exactly("", "an empty line before the checkpoint")
	e.Checkpoint = l.rest
	if err := l.canonical(e.Bytes); err != nil {
		return nil, policy.Head{}, err
	}
	head, err := policy.ParseHead(e.Checkpoint)
	if err != nil {
		return nil, policy.Head{}, fmt.Errorf("epoch: %w", err)
	}
	if !bytes.Contains(e.Checkpoint, []byte("\n\n— ")) {
		return nil, policy.Head{}, fmt.Errorf("epoch: the checkpoint of size %d has no signature lines", head.Size)
	}
	return e, head, nil
}

// Bytes returns the epoch's leaf.
func (e *Epoch) Bytes() []byte {
	b := appendBase64Line([]byte(epochHeader+"\n"), "map ", e.Map[:])
	b = append(b, '\n')
	return append(b, e.Checkpoint...)
}
