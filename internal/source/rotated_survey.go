package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gzfile"
)

// A survey finds which file on disk is which of a ledger's, and which are new. Its caller must close it.
type survey struct {
	Rotating
	surveyOptions
	ledger *Ledger
	listed listing
	// files are oldest first, as far as names and times tell, and end with the live file if there is one.
	files    []*logFile
	liveFile *logFile
	// copying says that the live file starts with all of a new rotated file, as it does just before it is truncated.
	copying bool
	// spool holds an auditor's copy of a large live file.
	spool *os.File

	// found has the file for each serial that is still there, and fresh those that come after all known files.
	found map[uint64]*logFile
	fresh []*logFile
	// withdrawn is the number of records that were read, never anchored, and are gone.
	withdrawn uint64
	warnings  []*oatr.Fault
}

type surveyOptions struct {
	// trusted is the number of records whose files need not be read if their stamps are unchanged.
	trusted uint64
	// forAudit keeps the files open and copies the live one, so that no rotation can disturb a long reading.
	forAudit bool
}

func (r Rotating) survey(ctx context.Context, ledger *Ledger, opts surveyOptions) (*survey, error) {
	s := &survey{Rotating: r, surveyOptions: opts, ledger: ledger}
	s.anchored = max(s.anchored, ledger.Anchored)
	err := s.findFiles()
	if err == nil {
		err = s.recognise(ctx)
	}
	if err == nil && s.lacksUnanchoredRun() {
		// Only anchored records can be a gap, so the chain goes on as if the others had never been read.
		s.withdrawn = ledger.records() - s.anchored
		s.ledger = ledger.upTo(s.anchored)
		err = s.recognise(ctx)
	}
	if err == nil {
		err = s.sortOutRest()
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *survey) close() {
	for _, f := range s.listed.files {
		f.close()
	}
	if s.liveFile != nil {
		s.liveFile.close()
	}
	if s.spool != nil {
		_ = s.spool.Close()
		_ = os.Remove(s.spool.Name())
	}
}

func (s *survey) warn(reason, format string, args ...any) {
	s.warnings = append(s.warnings, &oatr.Fault{Reason: reason, Detail: fmt.Sprintf(format, args...)})
}

// findFiles takes the live file's size before it lists the others. A copy that the listing lacks will then have all those bytes.
func (s *survey) findFiles() error {
	var liveInfo fs.FileInfo
	file, _, err := OpenRegular(s.live)
	if err == nil {
		s.liveFile = &logFile{path: s.live, live: true, file: file}
		liveInfo, err = file.Stat()
		s.liveFile.stamp = newStamp(liveInfo, err)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.listed, err = s.list(liveInfo)
	if err != nil {
		return err
	}
	if s.forAudit && s.liveFile != nil {
		s.copyLiveFile()
	}
	if err := s.checkUnmoved(); err != nil {
		return err
	}
	s.applyStamps()
	if err := s.dropUnfinishedArchives(); err != nil {
		return err
	}
	sortOldestFirst(s.files)
	if s.liveFile != nil {
		err = s.checkForCopy()
		s.files = append(s.files, s.liveFile)
	}
	for i, f := range s.files {
		f.place = i
	}
	return err
}

// checkUnmoved fails with ErrRotating if the files have done anything but grow since they were found.
func (s *survey) checkUnmoved() error {
	liveInfo, err := os.Stat(s.live)
	now := newStamp(liveInfo, err)
	if s.liveFile != nil && (now.ID != s.liveFile.stamp.ID || now.Size < s.liveFile.stamp.Size) {
		return ErrRotating
	}
	again, err := s.list(liveInfo)
	if err == nil && !again.continues(s.listed) {
		return ErrRotating
	}
	return err
}

// applyStamps looks up each file's stamp in the ledger.
func (s *survey) applyStamps() {
	byStamp := map[Stamp]*knownFile{}
	for i := range s.ledger.Files {
		byStamp[s.ledger.Files[i].Stamp] = &s.ledger.Files[i]
	}
	ignored := map[Stamp]bool{}
	for _, stamp := range s.ledger.Ignored {
		ignored[stamp] = true
	}
	for _, f := range s.listed.files {
		f.sameStamp = byStamp[f.stamp]
		f.ignored = ignored[f.stamp]
	}
	if s.liveFile != nil {
		s.liveFile.sameStamp = byStamp[s.liveFile.stamp]
	}
}

// dropUnfinishedArchives sets s.files. It leaves out empty files, and a .gz that is still being made from the file beside it.
func (s *survey) dropUnfinishedArchives() error {
	byPath := map[string]*logFile{}
	for _, f := range s.listed.files {
		byPath[f.path] = f
	}
	for _, f := range s.listed.files {
		name, isArchive := strings.CutSuffix(f.path, ".gz")
		drop := f.stamp.Size == 0 || isArchive && f.stamp.Size < gzfile.MagicSize
		if !drop && isArchive && byPath[name] != nil && f.sameStamp == nil {
			var err error
			drop, err = f.isStartOf(byPath[name])
			if err != nil {
				return err
			}
		}
		if !drop {
			s.files = append(s.files, f)
		}
	}
	return nil
}

// checkForCopy sets s.copying.
func (s *survey) checkForCopy() error {
	var renamed uint64 // the ID that the live file had, which shows a rotation that needed no copy
	if len(s.ledger.Files) > 0 {
		renamed = s.ledger.Files[len(s.ledger.Files)-1].Stamp.ID
	}
	for _, f := range s.files {
		isNew := f.sameStamp == nil && !f.ignored && f.stamp.ID != renamed
		if !isNew || !f.isYoungerThan(copyTime) || strings.HasSuffix(f.path, ".gz") {
			continue
		}
		isCopy, err := f.isStartOf(s.liveFile)
		if err != nil {
			return err
		}
		s.copying = s.copying || isCopy
	}
	return nil
}

// recognise sets s.found.
func (s *survey) recognise(ctx context.Context) error {
	s.applyStamps()
	ends := endsOf(s.ledger.Files)
	lastRecords := map[uint64]uint64{}
	for _, r := range s.ledger.Runs {
		lastRecords[r.File] = r.Last
	}
	nothingRotated := true
	for _, f := range s.files {
		f.known = nil
		known := f.sameStamp
		switch {
		case f.ignored && s.trusted == everyRecord:
		case !f.live && known != nil && known.Finished && lastRecords[known.Serial] <= s.trusted:
			f.end = known.End
			f.startsWith = map[anchor.Hash]bool{known.End.Digest: true}
		case f.live && nothingRotated && s.trusted == everyRecord && s.liveHasOnlyGrown():
			f.startsWith = map[anchor.Hash]bool{s.ledger.Files[len(s.ledger.Files)-1].End.Digest: true}
		default:
			nothingRotated = false
			if err := f.examine(ctx, ends); err != nil {
				return err
			}
			if !s.forAudit && !f.live {
				f.close()
			}
		}
	}
	s.found = match(s.ledger.Files, s.files, s.forAudit)
	return nil
}

// liveHasOnlyGrown makes the checks that cost next to nothing.
func (s *survey) liveHasOnlyGrown() bool {
	if len(s.ledger.Files) == 0 {
		return false
	}
	last := s.ledger.Files[len(s.ledger.Files)-1]
	snapshot := fileSnapshot{file: s.liveFile.file, stamp: s.liveFile.stamp}
	end := Bookmark{Start: last.End.Start, Offset: last.End.Offset, Head: last.End.Head, File: last.Stamp}
	return !last.Rotated && snapshot.canResume(end)
}

func (s *survey) lacksUnanchoredRun() bool {
	return slices.ContainsFunc(s.ledger.Runs, func(r run) bool { return r.Last > s.anchored && s.found[r.File] == nil })
}

// sortOutRest deals with the files that are not known. Those that come after all known ones are new.
func (s *survey) sortOutRest() error {
	newest := -1
	for _, f := range s.found {
		newest = max(newest, f.place)
	}
	// For an auditor, a broken file may be one that is missed, and then that is the finding.
	mayBeMissed := s.forAudit && slices.ContainsFunc(s.ledger.Files, func(f knownFile) bool { return !f.Gone && s.found[f.Serial] == nil })
	for _, f := range s.files {
		isOld := !f.live && (f.place < newest || f.ignored)
		switch {
		case f.known != nil:
		case f.bad != nil && !isOld && !mayBeMissed:
			return f.bad
		case f.bad != nil:
			f.ignored = true
			s.warn("file-ignored", "%v", f.bad)
		case f.end.Lines == 0 && !f.unreadable:
			f.ignored = !f.live
		case isOld:
			f.ignored = true
			s.warn("file-ignored", "%s is no part of the chain: it is older than files that are, and does not have the lines of any. "+
				"It was changed, or is long forgotten, or is another log's", f.path)
		default:
			s.fresh = append(s.fresh, f)
		}
	}
	if s.trusted != everyRecord {
		for _, stranger := range s.listed.strangers {
			s.warn("file-ignored", "%s, so it was not read", stranger)
		}
	}
	return nil
}

// unread says of each file that may be a missing one of the ledger's why it was not used. The likeliest is first.
func (s *survey) unread() []string {
	if len(s.found) == len(s.ledger.Files) {
		return nil
	}
	var damaged, changed []string
	for _, f := range slices.Backward(s.files) {
		switch {
		case f.bad != nil:
			damaged = append(damaged, f.bad.Error())
		case f.known == nil && f.ignored && f.end.Lines > 0:
			changed = append(changed, f.path+" does not start with the lines of any file that was anchored")
		}
	}
	missed := s.likelyMissed()
	if missed == "" {
		return slices.Concat(damaged, changed)
	}
	return slices.Concat(damaged, []string{missed}, changed)
}

// A piece is consecutive runs of one file, or of files that are gone. It ends at any record that had no newline.
type piece struct {
	runs []run
	// file is nil if the runs are given as gaps. Otherwise they are its lines after from.
	file *logFile
	from mark
}

func (p piece) end() mark { return p.runs[len(p.runs)-1].End }

// pieces returns the ledger's records. The first of them are given as gaps even if their files are there.
func (s *survey) pieces(unneeded uint64) []piece {
	var pieces []piece
	reached := map[uint64]mark{}
	for _, r := range s.ledger.Runs {
		file := s.found[r.File]
		if r.Last <= unneeded {
			file = nil
		}
		if len(pieces) == 0 || pieces[len(pieces)-1].file != file || reached[r.File].isOpen() {
			pieces = append(pieces, piece{file: file, from: reached[r.File]})
		}
		last := &pieces[len(pieces)-1]
		last.runs = append(last.runs, r)
		reached[r.File] = r.End
	}
	return pieces
}

// tail returns the files that may have lines which the ledger lacks, in the order in which those become records.
func (s *survey) tail() []*logFile {
	inChain := map[uint64]bool{}
	for _, r := range s.ledger.Runs {
		inChain[r.File] = true
	}
	var tail []*logFile
	for _, known := range s.ledger.Files {
		f := s.found[known.Serial]
		if f != nil && inChain[known.Serial] && (f.live || f.unreadable || f.end.Offset > known.End.Offset) {
			tail = append(tail, f)
		}
	}
	return append(tail, s.fresh...)
}

// start returns the mark up to which the ledger has the file.
func (f *logFile) start() mark {
	if f.known == nil {
		return mark{}
	}
	return f.known.End
}

// whenStill repeats an attempt for as long as a rotation gets in its way, within reason.
func whenStill(attempt func() error) error {
	deadline := time.Now().Add(maxRotationWait)
	for {
		err := attempt()
		if !errors.Is(err, ErrRotating) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(rotationPause)
	}
}
