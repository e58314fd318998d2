package policy

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// A history is today's policy with the earlier ones, and the logs that have ended. It is a [Policy] like
// any other, whose Earlier is not empty. This file judges checkpoints by it, and history_parse.go reads it.

// pinLinePrefix starts the signature line that proves a checkpoint to lie within a pin.
const pinLinePrefix = "— anchorlog/pin/v1 "

// An Earlier is a policy that has been replaced. It counts only for checkpoints that lie within its pins,
// so its keys cannot date a newer leaf if they leak.
type Earlier struct {
	// Number counts a history's earlier policies, from 1 for the oldest.
	Number   int
	Policy   *Policy
	Replaced time.Time
	// Pins has the tree of each of its logs at that moment, by origin.
	Pins map[string]Head
}

// An End is the last word of a log that has left the policy.
type End struct {
	// Checkpoint is the log's last one. It is under the policy that the log left.
	Checkpoint *Checkpoint
	// EpochIndex and EpochHash are the index and the leaf hash of its last epoch.
	EpochIndex uint64
	EpochHash  tlog.Hash
	// Late has the latest statements that this epoch's map does not reflect, by their installs' ids.
	Late map[[32]byte]LateStatement
	// Unconfirmed says that no quorum of witnesses confirmed that the log had no later checkpoint.
	Unconfirmed bool
}

// A LateStatement is a leaf with its index. It has not been parsed.
type LateStatement struct {
	Index uint64
	Leaf  []byte
}

// Today returns a history's present policy alone, without the logs that have ended. For any other policy, it returns p.
// Whoever signs or watches for today, such as a log or a monitor, must go by that.
func (p *Policy) Today() *Policy {
	if p.today == nil {
		return p
	}
	return p.today
}

// EarlierPolicy returns the number of the earlier policy that the checkpoint is under, or 0 if that is today's.
func (c *Checkpoint) EarlierPolicy() int {
	if c.under == nil {
		return 0
	}
	return c.under.Number
}

// VerifyInner is [Policy.Verify] for a checkpoint inside one of outer's leaves, as an epoch
// has one. It is older than outer, and so lies within the same pin without a proof of its own.
func (p *Policy) VerifyInner(checkpoint []byte, outer *Checkpoint) (*Checkpoint, error) {
	c, err := p.openWithin(checkpoint, outer.under)
	if err != nil {
		return nil, err
	}
	if err := c.CheckQuorum(); err != nil {
		return nil, err
	}
	return c, nil
}

// openWithin opens a checkpoint that is known to lie within one earlier policy, which may be nil.
func (p *Policy) openWithin(checkpoint []byte, known *Earlier) (*Checkpoint, error) {
	today, err := p.Today().openAlone(checkpoint, p.memo)
	if len(p.Earlier) == 0 || isSettled(today, err) {
		return today, err
	}
	head, _ := ParseHead(checkpoint) // a bad head is settled
	for _, earlier := range p.Earlier {
		if earlier != known && !earlier.contains(head, checkpoint) {
			continue
		}
		old, err := p.openUnder(earlier, checkpoint)
		if err == nil && old.hasTime() || isFalse(err) {
			return old, err
		}
	}
	if err != nil && p.lacksOnlyPin(checkpoint) {
		return nil, errUnproved
	}
	if err == nil {
		today.history = p
	}
	return today, err
}

func (p *Policy) lacksOnlyPin(checkpoint []byte) bool {
	_, ok := p.MissingPin(checkpoint)
	return ok
}

var errUnproved = fmt.Errorf("%w: the checkpoint meets an earlier policy, but nothing proves that it is from before that was replaced; "+
	"that takes the log, or evidence that was made with this history", ErrUntrusted)

// openUnder opens a checkpoint under one of the history's earlier policies, wherever the checkpoint lies.
func (p *Policy) openUnder(earlier *Earlier, checkpoint []byte) (*Checkpoint, error) {
	c, err := earlier.Policy.openAlone(checkpoint, p.memo)
	if err != nil {
		return nil, err
	}
	// Keys that leak could otherwise make an old statement look like a recent sign of life.
	c.Cosignatures = slices.DeleteFunc(c.Cosignatures, func(s Cosignature) bool { return s.Time.After(earlier.Replaced.Add(clockSkew)) })
	c.Log = p.Log(c.Origin)
	c.under = earlier
	return c, nil
}

func (c *Checkpoint) hasTime() bool {
	_, ok := c.Time()
	return ok
}

// contains reports whether a checkpoint is the pin, or is proved to lie within it.
func (e *Earlier) contains(head Head, checkpoint []byte) bool {
	pin, ok := e.Pins[head.Origin]
	if !ok || head == pin {
		return ok
	}
	proof, ok := pinProof(checkpoint, pin.Size)
	return ok && tlog.CheckTree(proof, int64(pin.Size), pin.Root, int64(head.Size), head.Root) == nil
}

// pinProof returns the hashes of a checkpoint's first pin line for a pin of that size.
func pinProof(checkpoint []byte, pinSize uint64) ([]tlog.Hash, bool) {
	textEnd := bytes.LastIndex(checkpoint, []byte("\n\n"))
	if textEnd < 0 {
		return nil, false
	}
	for line := range bytes.SplitSeq(checkpoint[textEnd:], []byte("\n")) {
		encoded, isPinLine := bytes.CutPrefix(line, []byte(pinLinePrefix))
		if !isPinLine {
			continue
		}
		payload, err := base64.StdEncoding.AppendDecode(nil, encoded)
		hashes, isForPin := bytes.CutPrefix(payload, pinLineStart(pinSize))
		if err != nil || !isForPin || len(hashes)%tlog.HashSize != 0 {
			continue
		}
		var proof []tlog.Hash
		for hash := range slices.Chunk(hashes, tlog.HashSize) {
			proof = append(proof, tlog.Hash(hash))
		}
		return proof, true
	}
	return nil, false
}

// pinLineStart returns a pin line's first bytes: a key id of zero, and the pin's size.
func pinLineStart(pinSize uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, keyIDSize), pinSize)
}

// MissingPin returns the pin to which a checkpoint needs a proof, if that would put it under an earlier policy.
// It does not ask whether the checkpoint has today's quorum, or the proof, already.
func (p *Policy) MissingPin(checkpoint []byte) (Head, bool) {
	head, err := ParseHead(checkpoint)
	if err != nil {
		return Head{}, false
	}
	// The oldest pin is the likeliest to be in the history of whoever gets the proof.
	for _, earlier := range slices.Backward(p.Earlier) {
		pin := earlier.Pins[head.Origin]
		if head.Size == 0 || head.Size >= pin.Size {
			continue
		}
		old, err := p.openUnder(earlier, checkpoint)
		if err == nil && old.hasTime() {
			return pin, true
		}
	}
	return Head{}, false
}

// WithPinProof returns a checkpoint with one more line, which holds the consistency proof from its tree to a pin.
func WithPinProof(checkpoint []byte, pin Head, proof []tlog.Hash) []byte {
	payload := pinLineStart(pin.Size)
	for _, hash := range proof {
		payload = append(payload, hash[:]...)
	}
	return slices.Concat(checkpoint, []byte(pinLinePrefix+base64.StdEncoding.EncodeToString(payload)+"\n"))
}
