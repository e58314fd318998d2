package policy

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/internal/sigmemo"
)

const (
	// MaxCheckpointSize is the size of the largest signed checkpoint, in bytes.
	MaxCheckpointSize = 256 << 10

	// clockSkew is how far a witness's clock may run ahead of the reader's.
	clockSkew = time.Minute
	// lastSecond ends the year 9999. Later times cannot be written in RFC 3339.
	lastSecond = 253402300799
	keyIDSize  = 4
)

// ErrUntrusted means that the signers are not the ones that the policy asks
// for. The bytes may be honest, and this the wrong policy; any other error from
// a verification means that the bytes are false.
var ErrUntrusted = errors.New("not trusted by this policy")

// A Head is the text of a checkpoint: a log's tree at one size.
type Head struct {
	Origin string
	Size   uint64
	Root   tlog.Hash
}

// ParseHead reads the text of a checkpoint, signed or not. It authenticates nothing.
func ParseHead(checkpoint []byte) (Head, error) {
	if len(checkpoint) > MaxCheckpointSize {
		return Head{}, fmt.Errorf("the checkpoint is larger than %d bytes", MaxCheckpointSize)
	}
	lines := bytes.SplitN(checkpoint, []byte("\n"), 4)
	if len(lines) < 4 || len(lines[0]) == 0 {
		return Head{}, errors.New("a checkpoint starts with three lines: origin, size and root")
	}
	size, err := strconv.ParseUint(string(lines[1]), 10, 64)
	if err != nil || size > math.MaxInt64 || strconv.FormatUint(size, 10) != string(lines[1]) {
		return Head{}, errors.New("the checkpoint's second line is not a size")
	}
	root, err := tlog.ParseHash(string(lines[2]))
	if err != nil || root.String() != string(lines[2]) {
		return Head{}, errors.New("the checkpoint's third line is not a base64 SHA-256 hash")
	}
	return Head{Origin: string(lines[0]), Size: size, Root: root}, nil
}

// Text returns the three lines that a log signs.
func (h Head) Text() string {
	return fmt.Sprintf("%s\n%d\n%s\n", h.Origin, h.Size, h.Root)
}

// A Checkpoint is a head that a log of the policy signed.
type Checkpoint struct {
	Head
	Log *Log
	// Cosignatures are those of the policy's witnesses, in the policy's order. All verified.
	Cosignatures []Cosignature
	// Note is the signed checkpoint, verbatim.
	Note []byte

	// policy gives the quorum. It is that of under, unless that is nil.
	policy *Policy
	under  *Earlier
	// history is set if the checkpoint has no quorum under a history, to help say why.
	history *Policy
}

// A Cosignature is a witness's word that a head was the log's latest at a time.
type Cosignature struct {
	Witness *Witness
	Time    time.Time
}

// Verify is Open, and also requires a quorum.
func (p *Policy) Verify(checkpoint []byte) (*Checkpoint, error) {
	c, err := p.Open(checkpoint)
	if err != nil {
		return nil, err
	}
	if err := c.CheckQuorum(); err != nil {
		return nil, err
	}
	return c, nil
}

// Open checks that a log of the policy signed the checkpoint, and verifies the
// cosignatures of the policy's witnesses. It does not require a quorum.
//
// Under a history, a checkpoint without today's quorum is opened under an earlier
// policy instead, if it lies within that one's pin and has that one's quorum.
func (p *Policy) Open(checkpoint []byte) (*Checkpoint, error) { return p.openWithin(checkpoint, nil) }

// isFalse reports whether an error of openAlone stands under any policy.
func isFalse(err error) bool { return err != nil && !errors.Is(err, ErrUntrusted) }

// isSettled reports whether no earlier policy has to be tried on the result of openAlone.
func isSettled(c *Checkpoint, err error) bool {
	return isFalse(err) || err == nil && c.CheckQuorum() == nil
}

// openAlone is Open for a policy that is no history.
func (p *Policy) openAlone(checkpoint []byte, memo *sigmemo.Memo) (*Checkpoint, error) {
	head, err := ParseHead(checkpoint)
	if err != nil {
		return nil, err
	}
	log := p.Log(head.Origin)
	if log == nil {
		return nil, fmt.Errorf("%w: it has no log %.200q", ErrUntrusted, head.Origin)
	}
	signed, err := note.Open(checkpoint, p.verifiersFor(log, memo))
	if unknown, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		signed = unknown.Note // it has only strangers' signatures, which makes it untrusted below
	} else if err != nil {
		return nil, fmt.Errorf("checkpoint: %w; a copy that was edited or cut short looks like this too, "+
			"so try the original file", err)
	}
	if strings.Contains(signed.Text, "\n\n") {
		return nil, errors.New("the checkpoint has an empty extension line")
	}
	// note.Open is content with any known key, a witness's included.
	signedByLog := slices.ContainsFunc(log.Keys, func(k note.Verifier) bool { return signatureBy(signed, k) != nil })
	if !signedByLog {
		return nil, fmt.Errorf("%w: the checkpoint is not signed with its key for %s", ErrUntrusted, log.Origin)
	}
	c := &Checkpoint{Head: head, Log: log, Note: checkpoint, policy: p}
	for _, w := range p.Witnesses {
		sig := signatureBy(signed, w.Key)
		if sig == nil {
			continue
		}
		// The time follows the key id. Zero says that the witness makes no claim about time or recency.
		seconds := binary.BigEndian.Uint64(sig[keyIDSize:])
		if seconds != 0 && seconds <= lastSecond {
			c.Cosignatures = append(c.Cosignatures, Cosignature{w, time.Unix(int64(seconds), 0).UTC()})
		}
	}
	return c, nil
}

// signatureBy returns the verified signature of key on n, key id first, or nil.
func signatureBy(n *note.Note, key note.Verifier) []byte {
	for _, s := range n.Sigs {
		if s.Name == key.Name() && s.Hash == key.KeyHash() {
			sig, _ := base64.StdEncoding.DecodeString(s.Base64) // note.Open has decoded it once
			return sig
		}
	}
	return nil
}

// CheckQuorum returns an error that wraps ErrUntrusted unless a quorum cosigned.
func (c *Checkpoint) CheckQuorum() error {
	_, hasQuorum := c.Time()
	if hasQuorum || c.policy.quorum == nil {
		return nil
	}
	if c.history != nil && c.history.lacksOnlyPin(c.Note) {
		return errUnproved
	}
	if len(c.Cosignatures) == 0 {
		return fmt.Errorf("%w: none of its witnesses cosigned the checkpoint", ErrUntrusted)
	}
	var names []string
	for _, s := range c.Cosignatures {
		names = append(names, s.Witness.Name)
	}
	return fmt.Errorf("%w: the checkpoint's cosigners (%s) are not a quorum", ErrUntrusted, strings.Join(names, ", "))
}

// Time returns the earliest moment by which a quorum had cosigned: the leaves
// existed by then. There is none without a quorum, or under "quorum none".
//
// If three of four witnesses are needed, and they cosigned at 10:01, 10:02, 10:03
// and 10:04, the first three made a quorum at 10:03.
func (c *Checkpoint) Time() (time.Time, bool) {
	if c.policy.quorum == nil {
		return time.Time{}, false
	}
	times := make(map[*Witness]time.Time, len(c.Cosignatures))
	for _, s := range c.Cosignatures {
		times[s.Witness] = s.Time
	}
	return c.policy.quorum.reached(times, time.Time.Compare)
}

// AsOf says how recent the checkpoint is: until that moment, the log had no other
// witnessed leaves. It makes a quorum from the newest cosignatures, and returns the
// time of the oldest one among them. In the example of [Checkpoint.Time], those are
// the last three, so the checkpoint is as of 10:02.
//
// Cosignatures from more than a minute after now do not count, and the result is
// never after now. Errors wrap ErrUntrusted.
func (c *Checkpoint) AsOf(now time.Time) (time.Time, error) {
	if c.policy.quorum == nil {
		return time.Time{}, fmt.Errorf(`%w: it says "quorum none", so no witness vouches for a time; `+
			`use a policy with a quorum`, ErrUntrusted)
	}
	if err := c.CheckQuorum(); err != nil {
		return time.Time{}, err
	}
	times := make(map[*Witness]time.Time, len(c.Cosignatures))
	for _, s := range c.Cosignatures {
		if !s.Time.After(now.Add(clockSkew)) {
			times[s.Witness] = s.Time
		}
	}
	newestFirst := func(a, b time.Time) int { return b.Compare(a) }
	asOf, ok := c.policy.quorum.reached(times, newestFirst)
	if !ok {
		return time.Time{}, fmt.Errorf("%w: the quorum rests on cosignatures from the future; "+
			"check this machine's clock, which says %s", ErrUntrusted, now.UTC().Format(time.RFC3339))
	}
	if asOf.After(now) {
		return now.UTC().Truncate(time.Second), nil
	}
	return asOf, nil
}
