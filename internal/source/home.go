package source

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// Home returns the source for a recorder's folder. It is also a [Repairer].
// A record there may be anchored once the seal covers it. A home without a chain file has no records.
func Home(dir string) Source { return home{dir} }

type home struct{ dir string }

func (h home) Path() string { return filepath.Join(h.dir, oatr.ChainFile) }

func (h home) sealPath() string { return filepath.Join(h.dir, oatr.SealFile) }

func (home) Sealed() bool { return true }

func (home) Rotates() bool { return false }

func (h home) Stamps() Stamps {
	return Stamps{Chain: StampOf(h.Path()), Seal: StampOf(h.sealPath())}
}

// FileToWatch is the seal, which a recorder writes last.
func (h home) FileToWatch() string { return h.sealPath() }

func (h home) Stream() (*Content, error) {
	content, err := streamFile(h.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return NoContent(), nil
	}
	return content, err
}

// Repair does what the home's next recorder would do before its first record.
func (h home) Repair(ctx context.Context) error {
	writer, err := oatr.OpenWriter(ctx, h.dir)
	if err != nil {
		return err
	}
	return writer.Close()
}

func (h home) Snapshot(anchored uint64) (Snapshot, error) {
	// A recorder appends first and seals second, so the seal is read first.
	seal, verified, err := h.readSeal(anchored)
	if err != nil {
		return nil, err
	}
	const mayBeMissing = true
	file, err := snapshotFile(h.Path(), mayBeMissing)
	if err != nil {
		return nil, err
	}
	return &homeSnapshot{fileSnapshot: file, anchored: anchored, seal: seal, verified: verified}, nil
}

// readSeal reads the seal and, if the key can be read, verifies its HMAC.
// A home that is new or erased has the seal of no records.
func (h home) readSeal(anchored uint64) (seal oatr.Seal, verified bool, err error) {
	key, keyErr := oatr.ReadKey(h.dir)
	noKey := errors.Is(keyErr, fs.ErrNotExist)
	seal, err = oatr.ReadSeal(h.dir)
	if errors.Is(err, fs.ErrNotExist) {
		hasLines := StampOf(h.Path()).Size > 0
		hasOnlyKey := !noKey && anchored == 0
		if hasLines || hasOnlyKey {
			return oatr.Seal{}, false, oatr.MissingSeal(hasLines)
		}
		// With nothing at all, the home is new or erased, and only the anchor can say which.
		return oatr.Seal{}, false, nil
	}
	switch {
	case err != nil:
		return oatr.Seal{}, false, err
	case noKey, errors.Is(keyErr, fs.ErrPermission):
		return seal, false, nil
	case keyErr != nil:
		return oatr.Seal{}, false, keyErr
	}
	return seal, true, seal.Verify(key)
}

type homeSnapshot struct {
	fileSnapshot
	anchored uint64
	seal     oatr.Seal
	verified bool // the seal's HMAC was checked
}

func (s *homeSnapshot) SealVerified() bool { return s.verified }

// CanResume needs the seal's last record to be the bookmark's or a later one, or Read could not compare it.
func (s *homeSnapshot) CanResume(records uint64, end Bookmark) bool {
	return s.seal.Seq >= records && s.canResume(end)
}

// Read gives the records as far as the seal or the anchor reaches, and counts the rest.
func (s *homeSnapshot) Read(ctx context.Context, opts ReadOptions, visit func(*oatr.Record) error) (Ending, error) {
	var ending Ending
	limit := max(s.seal.Seq, s.anchored)
	given := opts.From.Records
	sealedHead := opts.From.Head
	// Only a reading from the start can tell whether the gaps are the recorder's own.
	ownGaps := gap.NewCheck(nil)
	if opts.From.Records == 0 {
		ownGaps = gap.NewCheck(s.gaps)
	}
	onGap := func(g gap.Gap) error {
		given = max(given, g.Last)
		if opts.OnGap == nil {
			return ownGaps.AddGap(g)
		}
		return cmp.Or(opts.OnGap(g), ownGaps.AddGap(g))
	}
	end, err := s.read(oatr.ReadOptions{From: opts.From}, onGap, func(record *oatr.Record) error {
		if record.Records > limit {
			ending.Unsealed++
			return ctx.Err()
		}
		given = record.Records
		ownGaps.AddRecord(record.Records, record.Line, record.Leaf)
		if record.Records == s.seal.Seq {
			sealedHead = record.Head
		}
		return visit(record)
	})
	// What lies beyond the seal is not ours to judge yet.
	fault, isFault := errors.AsType[*oatr.Fault](err)
	beyondSeal := isFault && fault.Line > limit
	if err != nil && !beyondSeal {
		return Ending{}, err
	}
	ending.Unfinished = end.HalfWritten > 0
	ending.SealBehind = s.seal.Seq < given
	ending.LacksGaps = len(s.gaps) == 0 && ownGaps.LacksFile()
	if given < s.seal.Seq || sealedHead != s.seal.Head {
		ending.SealMismatch = s.seal.Mismatch(min(given, s.seal.Seq))
		if ending.LacksGaps {
			ending.SealMismatch.Detail += "; " + gap.MissingFile
		}
	} else if !ownGaps.Holds() {
		ending.SealMismatch = &oatr.Fault{Reason: gap.Unrecorded, Detail: gap.UnrecordedDetail}
	}
	return ending, nil
}
