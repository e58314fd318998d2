package oatr

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// newKeyEvent names the record that says that a chain was sealed again without its key.
const newKeyEvent = "anchorlog.new-seal-key"

// Reseal lets a home go on whose key is missing, damaged, or not the one that made the seal.
// It returns the number of the event in which it records that.
//
// Nothing can show any more who made the seal, so Reseal reads the whole chain and checks all else:
// that it starts with the records of anchored, the install's latest statement, unless that is nil;
// that the later records are linked; and that it ends as the seal says. If not, it returns a
// [Fault] and changes nothing. It also refuses a home whose key works.
//
// A well-formed key that is there becomes the new key. Otherwise Reseal makes one, and keeps a
// damaged file under another name. After a crash or an error, call it again.
func Reseal(ctx context.Context, home string, anchored *anchor.Statement) (record uint64, err error) {
	unlock, err := durable.Lock(ctx, filepath.Join(home, LockFile))
	if err != nil {
		return 0, err
	}
	w := &Writer{home: home, unlock: unlock, perm: 0o600}
	defer w.Close()
	if anchored == nil {
		anchored = &anchor.Statement{}
	}
	if err := w.reseal(ctx, anchored); err != nil {
		return 0, fmt.Errorf("%s: %w", home, err)
	}
	return w.end.Records, nil
}

// reseal writes the event, then the seal, and last a key that it has made. So wherever
// a crash stops it, no recorder can go on with the home unless the event is in the chain.
func (w *Writer) reseal(ctx context.Context, anchored *anchor.Statement) error {
	seal, err := ReadSeal(w.home)
	if errors.Is(err, fs.ErrNotExist) {
		return fault("chain-head-missing", 0, "there is no %s, so nothing says where the chain should end; "+
			"restore it from a backup, or record in a new folder", SealFile)
	}
	if err != nil {
		return err
	}
	cause, err := w.findKeyTrouble(seal)
	if err != nil {
		return err
	}
	if err := w.openChain(seal); err != nil {
		return err
	}
	if err := w.checkWithoutKey(ctx, seal, anchored); err != nil {
		return err
	}
	// Without the key, a pending batch is taken on the same trust as the seal.
	left, err := w.findEnd(seal, readPending(w.home, seal))
	if err != nil {
		return err
	}

	makesKey := w.key == nil
	if makesKey {
		w.key = new(Key)
		_, _ = rand.Read(w.key[:]) // it never fails
	}
	detail := fmt.Appendf(nil, `{"cause":%s,"anchoredRecords":%d,%s}`, quote(cause), anchored.Seq, left.members(seal))
	if err := w.appendOwnEvent(newKeyEvent, detail); err != nil {
		return err
	}
	if !makesKey {
		return nil
	}
	// A damaged file may still hold the key of the earlier redaction digests. Its new name ends in .key, like any secret's.
	keptAs := fmt.Sprintf("%s.before-%d.key", strings.TrimSuffix(KeyFile, ".key"), w.end.Records)
	err = os.Rename(w.path(KeyFile), w.path(keptAs))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Create(w.path(KeyFile), w.key[:], 0o600)
}

// findKeyTrouble returns the reason for which a recorder cannot use the home's key. It sets w.key if that is well formed.
func (w *Writer) findKeyTrouble(seal Seal) (reason string, err error) {
	w.key, err = ReadKey(w.home)
	if err == nil {
		err = seal.Verify(w.key)
	}
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Reason, nil
	}
	if err == nil {
		return "", fmt.Errorf("%s works, so it was not replaced, and nothing was recorded", KeyFile)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return "", err // a key that this user may not read is not lost
	}
	if _, err := os.Lstat(w.path(KeyFile)); err == nil {
		return "", fmt.Errorf("%s is a link that leads nowhere; bring back what it points to or, if that is lost, remove the link", KeyFile)
	}
	return "key-missing", nil
}

// checkWithoutKey holds the whole chain against the anchor, its own links and the seal, in that order.
func (w *Writer) checkWithoutKey(ctx context.Context, seal Seal, anchored *anchor.Statement) error {
	var tree anchor.Tree
	var sealedHash anchor.Hash
	var broken *Fault
	gaps, err := gap.Opener(Open).Beside(w.chain, w.home)
	if err != nil {
		return gapsFault(err)
	}
	ownGaps := gap.NewCheck(gaps)
	takeGap := func(g gap.Gap) error {
		if g.Last <= anchored.Seq {
			g.AppendTo(&tree)
		}
		return ownGaps.AddGap(g)
	}
	end, err := Read(w.chain, ReadOptions{Gaps: &gap.Reading{List: gaps, Visit: takeGap}}, func(r *Record) error {
		ownGaps.AddRecord(r.Records, r.Line, r.Leaf)
		if r.Records <= anchored.Seq {
			// The anchor vouches for these records as they are, even if two recorders once raced.
			tree.Append(r.Leaf)
		} else if r.Broken && broken == nil {
			broken = brokenLink(r)
		}
		if r.Records == seal.Seq {
			sealedHash = r.Head
		}
		return ctx.Err()
	})
	const advice = "so it is not sealed again. Put the anchored chain back"
	switch {
	case err != nil:
		return err
	case end.Records < anchored.Seq && ownGaps.LacksFile():
		return fault("truncated", 0, "%s", gap.RestoreFile)
	case end.Records < anchored.Seq:
		return fault("truncated", 0, "the chain has %d records, and %d are anchored, %s", end.Records, anchored.Seq, advice)
	case anchored.Seq > 0 && tree.Root() != anchored.Root:
		return fault("rewritten", 0, "the chain's first %d records are not the ones that are anchored, %s", anchored.Seq, advice)
	case broken != nil:
		return broken
	case !ownGaps.Holds():
		return unrecordedGaps()
	case end.Records < seal.Seq || sealedHash != seal.Head:
		return seal.Mismatch(end.Records)
	}
	return nil
}
