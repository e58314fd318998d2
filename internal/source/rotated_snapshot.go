package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A Rotation is what a reading of a log's files means for its install.
type Rotation struct {
	// Ledger has the records that were given. It is nil while a rotation is under way, which holds back all new records.
	Ledger *Ledger
	// Withdraws says that the ledger lacks records of the saved one. A statement about those may yet turn out to be
	// in the log, so the saved ledger has to stay until the log has taken another.
	Withdraws bool
	// Gone is the number of records whose files are gone.
	Gone uint64
	// Head is the last record's hash, which may have been given in a gap.
	Head     anchor.Hash
	Warnings []*oatr.Fault
}

// Snapshot leaves all work to Read, which may have to look at the files more than once.
func (r Rotating) Snapshot(anchored uint64) (Snapshot, error) {
	return &rotatingSnapshot{source: r.AnchoredUpTo(anchored), stamp: StampOf(r.live)}, nil
}

type rotatingSnapshot struct {
	source Rotating
	stamp  Stamp
	// survey is nil until Read, and unsynced has the files from which that gave records.
	survey   *survey
	unsynced []*logFile
}

func (s *rotatingSnapshot) Stamp() Stamp { return s.stamp }

func (*rotatingSnapshot) SealVerified() bool { return false }

// CanResume is false, since the ledger takes a bookmark's place.
func (*rotatingSnapshot) CanResume(uint64, Bookmark) bool { return false }

func (s *rotatingSnapshot) Sync() error {
	for _, f := range s.unsynced {
		if err := f.open(); err != nil {
			return err
		}
		if err := syncChain(f.file); err != nil {
			return err
		}
	}
	return nil
}

func (s *rotatingSnapshot) Close() error {
	if s.survey != nil {
		s.survey.close()
	}
	return nil
}

// Read gives the anchored records as gaps, having checked their files unless opts.Quick is set.
// If it fails with [ErrRotating], what it gave counts for nothing.
func (s *rotatingSnapshot) Read(ctx context.Context, opts ReadOptions, visit func(*oatr.Record) error) (Ending, error) {
	r := ledgerReading{opts: opts, visit: visit, anchored: s.source.anchored}
	ledger, err := readLedger(s.source.ledgerPath)
	if errors.Is(err, ErrDamagedLedger) {
		r.Warnings = append(r.Warnings, &oatr.Fault{Reason: "ledger-damaged", Detail: err.Error() + ", unless it can be made again"})
		ledger, err = &Ledger{}, nil
	}
	if err != nil {
		return Ending{}, err
	}
	s.source.awaitWriter()
	var surveying surveyOptions
	if opts.Quick {
		surveying.trusted = everyRecord
	}
	err = whenStill(func() (err error) {
		s.survey, err = s.source.survey(ctx, ledger, surveying)
		return err
	})
	if err != nil {
		return Ending{}, err
	}
	r.survey = s.survey
	err = r.run(ctx)
	s.unsynced = r.filesRead
	// A truncation explains any fault, and voids any success.
	if err := s.survey.checkUnmoved(); err != nil {
		return Ending{}, err
	}
	return Ending{Unfinished: r.unfinished, Rotation: &r.Rotation}, err
}

// awaitWriter gives a writer a moment to finish with a rotated file, if the live one has lines that would otherwise get ahead.
func (r Rotating) awaitWriter() {
	liveInfo, err := os.Stat(r.live)
	if err != nil || liveInfo.Size() == 0 {
		return
	}
	found, _ := r.list(liveInfo) // a failure shows in the survey
	var wait time.Duration
	for _, f := range found.files {
		if f.isYoungerThan(reopenTime) && filepath.Ext(f.path) != ".gz" {
			wait = max(wait, reopenTime-time.Since(time.Unix(0, f.stamp.Modified)))
		}
	}
	time.Sleep(wait)
}

// A ledgerReading gives an install a survey's records, and makes the ledger that includes them.
type ledgerReading struct {
	Rotation
	survey *survey
	opts   ReadOptions
	visit  func(*oatr.Record) error
	// anchored is the number of records in the latest statement of the present key, and records how many have been given.
	anchored, records uint64
	filesRead         []*logFile
	unfinished        bool
}

func (r *ledgerReading) run(ctx context.Context) error {
	s := r.survey
	r.Ledger = &Ledger{Anchored: s.ledger.Anchored, Files: slices.Clone(s.ledger.Files), Runs: slices.Clone(s.ledger.Runs)}
	r.Withdraws = s.withdrawn > 0
	r.noteWhereFilesAre()
	if len(s.ledger.Runs) == 0 && r.anchored > 0 {
		if err := r.findStart(ctx); err != nil {
			return err
		}
	}
	unneeded := r.anchored
	if r.anchored == 0 {
		unneeded = s.ledger.Anchored // a new key takes the chain over
	}
	for _, p := range s.pieces(unneeded) {
		if err := r.givePiece(ctx, p); err != nil {
			return err
		}
	}
	tail := s.tail()
	for i, f := range tail {
		hasSuccessor := i < len(tail)-1 && (tail[i+1].stamp.Size > 0 || i+2 < len(tail))
		if err := r.giveRest(ctx, f, hasSuccessor); err != nil {
			return err
		}
	}
	r.Warnings = append(r.Warnings, s.warnings...)
	if s.copying {
		r.Ledger = nil
	}
	return nil
}

// noteWhereFilesAre brings the ledger's hints up to date, and warns of lines that were lost.
func (r *ledgerReading) noteWhereFilesAre() {
	s := r.survey
	if s.withdrawn > 0 {
		s.warn("lines-vanished", "lines of %s were read but not yet anchored, and their file is gone; "+
			"keep more rotated files than the log can be away for", s.live)
	}
	s.remindOfMissed()
	for i := range r.Ledger.Files {
		known := &r.Ledger.Files[i]
		f := s.found[known.Serial]
		if f == nil && !known.Gone && !known.Finished && s.withdrawn == 0 {
			s.warnOfVanished(known)
		}
		known.Gone = f == nil
		if f != nil {
			known.describe(f)
		}
	}
	for _, f := range s.files {
		if f.ignored && f.known == nil {
			r.Ledger.Ignored = append(r.Ledger.Ignored, f.stamp)
		}
	}
}

// remindOfMissed warns at each whole reading, for as long as a file that vanished may only be under a name that the pattern misses.
func (s *survey) remindOfMissed() {
	stillGone := slices.ContainsFunc(s.ledger.Files, func(k knownFile) bool { return k.Gone && !k.Finished && s.found[k.Serial] == nil })
	if !stillGone || s.trusted == everyRecord {
		return
	}
	missed := s.likelyMissed()
	if missed != "" && !slices.Contains(s.listed.strangers, missed) {
		s.warn("file-ignored", "%s, so it was not read", missed)
	}
}

func (s *survey) warnOfVanished(known *knownFile) {
	missed := s.likelyMissed()
	if missed == "" {
		s.warn("lines-vanished", "no file starts with the %d lines that were read from %s, so it was deleted or changed before it "+
			"was finished. Those lines are now a gap, and any that followed them in it were never anchored", known.End.Lines, known.Name)
		return
	}
	s.warn("lines-vanished", "no rotated file starts with the %d lines that were read from %s, but %s. Until their file is found, "+
		"those lines are a gap, and any that followed them in it are not anchored", known.End.Lines, known.Name, missed)
}

func (k *knownFile) describe(f *logFile) {
	k.Name = filepath.Base(f.path)
	k.Stamp = f.stamp
	k.Rotated = !f.live
	k.Finished = !f.live && !f.unreadable && f.end.isAt(k.End)
}

// addFile puts a new file in the ledger.
func (r *ledgerReading) addFile(f *logFile, end mark) *knownFile {
	known := knownFile{Serial: 1, End: end}
	if len(r.Ledger.Files) > 0 {
		known.Serial = r.Ledger.Files[len(r.Ledger.Files)-1].Serial + 1
	}
	known.describe(f)
	r.Ledger.Files = append(r.Ledger.Files, known)
	return &r.Ledger.Files[len(r.Ledger.Files)-1]
}

// findStart is for anchored records that have no ledger, because it was lost or the log did not rotate before.
// It finds the file at which the chain starts, and sets older ones aside. If there is none, the install will raise an alarm.
func (r *ledgerReading) findStart(ctx context.Context) error {
	s := r.survey
	var lines uint64
	for _, f := range s.fresh {
		lines += f.end.Lines
	}
	for start := 0; start < len(s.fresh) && lines >= r.anchored; start++ {
		root, err := rootOf(ctx, s.fresh[start:], r.anchored)
		if err != nil {
			return err
		}
		if root == r.opts.Root {
			for _, older := range s.fresh[:start] {
				r.addFile(older, older.end)
			}
			s.fresh = s.fresh[start:]
			return nil
		}
		lines -= s.fresh[start].end.Lines
	}
	return nil
}

// rootOf returns the root over the first records of some files.
func rootOf(ctx context.Context, files []*logFile, records uint64) (anchor.Hash, error) {
	var tree anchor.Tree
	for i := 0; i < len(files) && tree.Size() < records; i++ {
		err := files[i].readLines(ctx, mark{}, func(record *oatr.Record, _ mark) error {
			tree.Append(record.Leaf)
			if tree.Size() == records {
				return oatr.SkipRest
			}
			return nil
		})
		if err != nil {
			return anchor.Hash{}, err
		}
	}
	return tree.Root(), nil
}

func (r *ledgerReading) give(f *logFile, record *oatr.Record) error {
	if len(r.filesRead) == 0 || r.filesRead[len(r.filesRead)-1] != f {
		r.filesRead = append(r.filesRead, f)
	}
	r.records++
	r.Head = record.Head
	record.Records = r.records
	return r.visit(record)
}

// givePiece gives records that the ledger already has.
func (r *ledgerReading) givePiece(ctx context.Context, p piece) error {
	if p.file == nil {
		for _, gone := range p.runs {
			if err := r.opts.OnGap(gone.gap()); err != nil {
				return err
			}
			if r.survey.found[gone.File] == nil {
				r.Gone += gone.gap().Count()
			}
			r.records = gone.Last
			r.Head = gone.End.Head
		}
		return nil
	}
	size := int64(toTheEnd)
	if p.end().isOpen() {
		size = p.end().Offset
	}
	reached := p.from
	err := p.file.readLinesUpTo(ctx, p.from, size, func(record *oatr.Record, at mark) error {
		if at.Lines > p.end().Lines {
			return oatr.SkipRest
		}
		reached = at
		return r.give(p.file, record)
	})
	if err == nil && !reached.isAt(p.end()) {
		return fmt.Errorf("%s has changed: %w", p.file.path, ErrRotating)
	}
	return err
}

// giveRest gives a file's new records, and adds them to the ledger.
func (r *ledgerReading) giveRest(ctx context.Context, f *logFile, hasSuccessor bool) error {
	if err := f.open(); err != nil {
		return err
	}
	// A writer may be in the middle of a line of a renamed file, until it is seen to have moved on.
	isOver := !f.live && (f.isCompressed() || r.opts.Closing || hasSuccessor && !f.isYoungerThan(reopenTime))
	var runs []run
	end := f.start()
	pending := gap.NewBuilder(r.records + 1)
	cut := func() {
		if !pending.Empty() {
			g := pending.Cut()
			runs = append(runs, run{First: g.First, Last: g.Last, Hashes: g.Hashes, End: end})
		}
	}
	err := f.readLines(ctx, end, func(record *oatr.Record, at mark) error {
		isNew := r.records >= r.anchored
		if isNew && r.survey.copying {
			// Lines that come between the copy and the truncation are lost, and must not be anchored.
			return oatr.SkipRest
		}
		if isNew && record.Unterminated && !isOver && (!r.opts.Closing || MayGrow(record.Line)) {
			r.unfinished = true
			return oatr.SkipRest
		}
		end = at
		pending.AddRecord(record.Leaf)
		if r.records+1 == r.anchored || r.opts.Cuts[r.records+1] != "" {
			cut()
		}
		return r.give(f, record)
	})
	cut()
	if err != nil || len(runs) == 0 {
		return err
	}

	var known *knownFile
	if f.known == nil {
		known = r.addFile(f, end)
	} else {
		known = &r.Ledger.Files[slices.IndexFunc(r.Ledger.Files, func(k knownFile) bool { return k.Serial == f.known.Serial })]
		known.End = end
		known.describe(f)
	}
	for _, added := range runs {
		added.File = known.Serial
		r.Ledger.Runs = append(r.Ledger.Runs, added)
	}
	return nil
}
