package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// An install whose log rotates keeps a ledger of the files. It saves that before each statement, so that no crash can
// leave anchored records without their hashes, and again afterwards, to say that they are anchored.

// setRotated checks the pattern of the rotated files, and puts it in in.config.
// A pattern without a folder is for the live file's. Any other is a path like that of the live file.
func (in *Install) setRotated(pattern string) error {
	if pattern != "" && in.config.File == "" {
		return errors.New("only a plain log can rotate; name its live file too")
	}
	if pattern != "" {
		in.config.Rotated = pattern
	}
	if pattern != "" && filepath.Base(pattern) != pattern {
		absPattern, err := filepath.Abs(pattern)
		if err != nil {
			return err
		}
		liveDir, err := filepath.Abs(filepath.Dir(in.ChainPath()))
		if err != nil {
			return err
		}
		in.config.Rotated = absPattern
		below, err := filepath.Rel(liveDir, absPattern)
		if err == nil && filepath.IsLocal(below) {
			in.config.Rotated = filepath.ToSlash(below)
		}
	}
	log, rotates := in.source().(source.Rotating)
	if !rotates || pattern == "" {
		return nil
	}
	return log.CheckPattern()
}

// adoptRotation makes the first ledger of an install that has anchored a plain log, whose file may have been rotated since.
func (in *Install) adoptRotation(ctx context.Context) error {
	latest, err := in.state.ReadReceipt(in.config.ID, in.policy)
	if err != nil || latest.Seq == 0 || in.state.HasLedger() {
		return nil //nolint:nilerr // without a receipt, the next submit asks the log and does the same
	}
	s := &session{Install: in, latest: latest}
	p := pass{source: in.source(), anchored: latest.Statement, cuts: s.cuts()}
	err = p.readSettled(ctx, wholeChain)
	if isAlarm(err) {
		return in.adoptLostFile(latest.Statement)
	}
	if err != nil {
		return err
	}
	ledger := p.found.Rotation.Ledger
	if ledger == nil {
		return source.ErrRotating
	}
	ledger.Settle(latest.Seq, p.cuts)
	return in.state.WriteLedger(ledger)
}

// adoptLostFile makes a gap of the anchored records, if the frontier still has their hashes.
func (in *Install) adoptLostFile(latest *anchor.Statement) error {
	saved := in.state.ReadFrontier()
	tree, err := anchor.NewTree(saved.Records, saved.Hashes)
	if err != nil || tree.Size() != latest.Seq || tree.Root() != latest.Root {
		return alarm("rotated", "neither %s nor a rotated file starts with the %d anchored lines. Check the pattern, or put that file back",
			in.ChainPath(), latest.Seq)
	}
	return in.state.WriteLedger(source.LedgerOfLostFile(&tree, saved.Head))
}

// cuts returns the numbers of records at which a gap has to end, if the log rotates.
// The ledger remembers them, so only the latest kept lookup is needed.
func (s *session) cuts() map[uint64]source.Cut {
	if s.config.Rotated == "" {
		return nil
	}
	cuts := map[uint64]source.Cut{s.keptLookupSeq(): source.CutAtLookup}
	for _, end := range s.ends {
		cuts[end.Seq] = source.CutAtKey
	}
	retired, _ := s.RetiredIDs() // for a key that cannot be read, saveLedger makes the cut
	for _, id := range retired {
		last := s.state.RetiredStatement(id)
		if last != nil {
			cuts[last.Seq] = source.CutAtKey
		}
	}
	return cuts
}

// keptLookupSeq returns the number of records in the latest kept lookup, or 0.
func (s *session) keptLookupSeq() uint64 {
	if s.log == nil {
		return 0
	}
	kept, err := s.state.KeptLookups(s.ID(), s.log.Origin)
	if err != nil || len(kept) == 0 {
		return 0
	}
	return seqOfKept(kept[len(kept)-1])
}

// seqOfKept verifies nothing, since a wrong cut does no harm.
func seqOfKept(kept statedir.KeptLookup) uint64 {
	file, err := kept.Read()
	if err != nil {
		return 0
	}
	lookup, err := anchor.ParseLookup(file)
	if err != nil {
		return 0
	}
	statement, err := anchor.ParseStatement(lookup.Statement)
	if err != nil {
		return 0
	}
	return statement.Seq
}

// saveLedger never stops anchoring: what a ledger lacks is found again in the files, for as long as those are there.
func (s *session) saveLedger(found reading) error {
	if found.Rotation == nil || found.Rotation.Ledger == nil {
		return nil
	}
	ledger := found.Rotation.Ledger
	cuts := found.cuts
	anchored := s.anchored().Seq
	if anchored == 0 {
		cuts[ledger.Anchored] = source.CutAtKey // an earlier key got that far, even if it left no receipt
	}
	if s.saveErr != nil {
		anchored = 0 // the next session starts from an older receipt
	}
	ledger.Settle(anchored, cuts)
	return s.state.WriteLedger(ledger)
}

// sendWithLedger is sendNext for what a reading found, between two savings of its ledger if it has one.
func (s *session) sendWithLedger(ctx context.Context, key statedir.Key, req request, found *reading) error {
	rotation := found.Rotation
	if rotation != nil && rotation.Ledger == nil && req.close {
		return fmt.Errorf("a close would leave lines out: %w in a minute", source.ErrRotating)
	}
	if rotation != nil && !rotation.Withdraws && found.end.Records > s.anchored().Seq {
		_ = s.saveLedger(*found) // the second saving warns
	}
	if err := s.sendNext(ctx, key, req, found); err != nil {
		return err
	}
	// Only the log's word shows that no statement about the withdrawn records got through.
	if rotation != nil && rotation.Withdraws && !s.status.Checked.Log {
		return nil
	}
	if err := s.saveLedger(*found); err != nil {
		s.status.warn("ledger-not-saved", 0, "%v; anchoring goes on, but will stop once a file is deleted that the ledger lacks", err)
	}
	return nil
}
