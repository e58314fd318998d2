package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/source"
)

const (
	// maxBreaks is how many broken links get a finding each.
	maxBreaks = 20
	// progressInterval is the number of records between two calls of Options.Progress.
	progressInterval = 1024
)

// asPlainLines is how every chain is read, so that no file can choose how it is judged.
var asPlainLines = oatr.ReadOptions{Plain: true}

// A chainScan is the one pass over a chain. It gathers facts, in constant memory, and judge.go draws the conclusions.
//
// A record is "claimed" if a latest statement counts it, whether or not it then matches.
type chainScan struct {
	*audit
	// copyTo gets the chain's bytes, onRecord each claimed record, and onGap each gap, if they are set.
	copyTo   io.Writer
	onRecord func(*oatr.Record)
	onGap    func(gap.Gap)
	// excerpt, unless nil, gets every line and gap, and may end the reading.
	excerpt *excerpt

	// tree is over the records so far, and head is the last one's hash.
	tree anchor.Tree
	head anchor.Hash
	// nextCompare is the next number of records that a statement is about.
	nextCompare uint64
	// timeline has the times of the claimed records, and lastRecordTime the last one's ts, or zero.
	timeline       timeline
	lastRecordTime time.Time
	// resolution is nil until a hole in a pack's receipts has made some record's time later.
	resolution *Resolution
	// maybePostdated is the first record whose ts may be too far ahead of a receipt that a pack lacks, or 0.
	maybePostdated uint64

	// unanchored has the times of the records after the claimed ones, if there is a MaxLag.
	unanchored recordRun
	// hiddenRecords counts the further records that other programs could find inside those lines.
	hiddenRecords uint64
	// unterminated is set if the last of those is a plain log's line without its newline.
	unterminated *unterminatedLine
	// skippedTornLine says that the file ends in a half-written line, which was not taken for a record.
	skippedTornLine bool
	// fault is why reading stopped early, if it did.
	fault *oatr.Fault

	gaps   gapCheck
	links  linkCheck
	stamps stampCheck
	seal   sealCheck
}

// An unterminatedLine describes a plain log's last line, which no anchor covers and no newline ends.
type unterminatedLine struct {
	mayGrow bool // it is no whole JSON object
	torn    bool // it is what a crash leaves
}

// A linkCheck is what the records' prevHash members showed.
type linkCheck struct {
	// present says that some record has a prevHash. If none has, the chain is a plain log, and the rest means nothing.
	present bool
	// accepted has the lines whose broken link the auditor accepts.
	accepted []uint64
	// broken counts the other broken links, and firstBroken has the lines of up to maxBreaks of them.
	broken      uint64
	firstBroken []uint64
}

// A sealCheck is what the seal beside the chain showed.
type sealCheck struct {
	// parsed and file are set if there is a readable seal. Otherwise err says why not.
	parsed *oatr.Seal
	file   []byte
	err    error
	// matches says that the chain has the record that the seal names.
	matches bool
}

func newChainScan(a *audit) *chainScan {
	return &chainScan{audit: a, timeline: newTimeline(a)}
}

// run reads the seal and the chain, and walks every series alongside.
func (c *chainScan) run(ctx context.Context) error {
	// The seal comes first, since a recorder appends and then seals.
	c.seal = c.readSeal()
	c.evidence.Anchored = c.report.Anchored
	return c.evidence.ReadChain(func(content *source.Content) error {
		c.report.Files = content.Files
		c.report.Notes = append(c.report.Notes, content.Notes...)
		if err := c.expectGaps(content.Gaps); err != nil {
			return err
		}
		c.gaps.unread = content.Unread
		if err := c.gatherStamps(ctx); err != nil {
			return err
		}
		for _, s := range c.series {
			c.letLogSettleGaps(ctx, s, content.Gaps)
			c.skipPrefix(ctx, s, content.Gaps)
			s.advance(ctx)
		}
		// A statement may be about no records at all.
		if err := c.compareStatements(ctx); err != nil {
			return err
		}
		if err := c.takeGaps(ctx); err != nil {
			return err
		}
		return c.read(ctx, content, content.Size)
	})
}

func (c *chainScan) readSeal() sealCheck {
	file, err := c.evidence.ReadSeal()
	if err != nil {
		return sealCheck{err: err}
	}
	seal, err := oatr.ParseSeal(file)
	if err != nil {
		return sealCheck{err: err}
	}
	return sealCheck{parsed: &seal, file: file, matches: seal.Seq == 0}
}

func (c *chainScan) read(ctx context.Context, chain io.Reader, size int64) error {
	fileHash := sha256.New()
	opts := asPlainLines
	opts.Hash = fileHash
	if c.copyTo != nil {
		chain = io.TeeReader(chain, c.copyTo)
	}
	counted := &countingReader{Reader: chain}
	end, err := oatr.Read(counted, opts, func(record *oatr.Record) error {
		if record.Records%progressInterval == 0 {
			if c.Progress != nil {
				c.Progress(record.Offset, size)
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return c.take(ctx, record)
	})
	if err == nil {
		err = c.takeEmptyLines(ctx, end, counted.bytes)
	}
	c.fault, _ = errors.AsType[*oatr.Fault](err)
	if c.fault != nil {
		c.fault.Line += c.gaps.omitted
	}
	if c.fault != nil || errors.Is(err, oatr.SkipRest) {
		err = nil
	}
	// The file's hash and its copy need the bytes after a fault too. An excerpt has neither.
	if err == nil && c.excerpt == nil {
		// Nearly always nothing is left, so a small buffer does.
		_, err = io.CopyBuffer(fileHash, chain, make([]byte, 4<<10))
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", c.evidence.Path, err)
	}
	if c.evidence.Gzip {
		c.report.Evidence.SHA256 = c.evidence.GzipSHA256()
	}
	c.report.Evidence.setFile(c.evidence.ChainFile, hex.EncodeToString(fileHash.Sum(nil)))
	return nil
}

// take handles the next line. It runs for every record, so it sets the speed of an audit.
func (c *chainScan) take(ctx context.Context, record *oatr.Record) error {
	if c.excerpt != nil {
		if err := c.excerpt.addLine(c.tree.Size()+1, record); err != nil {
			return err
		}
	}
	if err := c.takeRecord(ctx, record); err != nil {
		return err
	}
	return c.takeGaps(ctx)
}

func (c *chainScan) takeRecord(ctx context.Context, record *oatr.Record) error {
	number := c.tree.Size() + 1
	claimed := number <= c.report.Anchored
	if !claimed && c.isPadding(record.Line) {
		return nil
	}
	if record.Unterminated && !c.isWhole(record, claimed) {
		c.skippedTornLine = true
		return nil
	}
	if !c.Plain {
		c.checkLink(number, record.Line)
	}
	// Records that went without their gap leave a broken link, so a sound chain is spared this search of every line.
	mayLackRecords := c.Plain || c.links.broken > 0 || len(c.links.accepted) > 0
	if mayLackRecords && len(c.gaps.all) == 0 && gap.ParseEvent(record.Line) != nil {
		c.gaps.fileMissing = true
	}
	c.tree.Append(record.Leaf)
	c.head = record.Head
	c.gaps.justTaken = false
	c.noteNamedRoot()
	c.stamps.compare(&c.tree)
	if c.seal.parsed != nil && c.seal.parsed.Seq == number {
		c.seal.matches = c.seal.parsed.Head == record.Head
	}
	if !claimed {
		c.takeUnanchored(number, record)
		return nil
	}

	ts, dated := c.timeOf(record.Line)
	c.timeline.add(number, ts, dated)
	c.lastRecordTime = time.Time{}
	if dated {
		c.lastRecordTime = ts
	}
	if dated && c.MaxLag > 0 {
		c.noteRecordTime(datedRecord{number, ts})
	}
	if c.onRecord != nil {
		record.Records = number // the reader counts only the lines
		c.onRecord(record)
	}
	if c.Record != nil {
		if err := c.Record(number, record.Line); err != nil {
			return err
		}
	}
	if number == c.nextCompare {
		return c.compareStatements(ctx)
	}
	return nil
}

// isPadding reports whether a line after the claimed ones is no record: a blank one in a chain with links.
func (c *chainScan) isPadding(line []byte) bool {
	return c.links.present && len(bytes.TrimSpace(line)) == 0
}

// isWhole tells a last record that only lacks its newline from one that is still being written.
func (c *chainScan) isWhole(record *oatr.Record, claimed bool) bool {
	if !isTorn(record.Line) {
		return true
	}
	if !claimed {
		// Any text can be a line of a plain log.
		return !c.links.present && !c.evidence.Sealed()
	}
	// However it looks, it is a record if a statement covers it as it stands.
	withRecord := c.tree
	withRecord.Append(record.Leaf)
	return c.anySeries(func(s *series) bool { return len(s.queue) > 0 && s.queue[0].Root == withRecord.Root() })
}

func (c *chainScan) checkLink(number uint64, line []byte) {
	links := &c.links
	prev, hasPrev := oatr.PrevHash(line)
	links.present = links.present || hasPrev
	if hasPrev && prev == c.head || c.gaps.justTaken {
		return
	}
	if slices.Contains(c.AcceptBreaks, number) {
		links.accepted = append(links.accepted, number)
		return
	}
	links.broken++
	if links.broken <= maxBreaks {
		links.firstBroken = append(links.firstBroken, number)
	}
}

func (c *chainScan) takeUnanchored(number uint64, record *oatr.Record) {
	objects := countObjects(record.Line)
	if objects > 1 {
		c.hiddenRecords += objects - 1
	}
	if record.Unterminated && !c.links.present {
		c.unterminated = &unterminatedLine{mayGrow: source.MayGrow(record.Line), torn: isTorn(record.Line)}
	}
	if c.MaxLag > 0 {
		ts, dated := c.timeOf(record.Line)
		c.unanchored.add(number, ts, dated)
	}
}

// compareStatements compares every statement that is about exactly the records read so far, and sets nextCompare.
func (c *chainScan) compareStatements(ctx context.Context) error {
	root := c.tree.Root()
	head := &c.head
	if c.gaps.justTaken {
		head = nil
	}
	c.nextCompare = math.MaxUint64
	for _, s := range c.series {
		for len(s.queue) > 0 && s.queue[0].Seq == c.tree.Size() {
			statement := s.queue[0]
			matches := s.compare(statement, root, head)
			if matches {
				c.gaps.cover(s, statement)
			}
			if err := c.timeline.addStatement(s, statement, matches); err != nil {
				return err
			}
			c.noteHole(s, statement, matches)
			c.noteSignOfLife(s, statement)
			s.advance(ctx)
		}
		if len(s.queue) > 0 {
			c.nextCompare = min(c.nextCompare, s.queue[0].Seq)
		}
	}
	return nil
}

// noteSignOfLife keeps a statement if silence is to be judged offline, where there is no log to ask again.
func (c *chainScan) noteSignOfLife(s *series, statement *loggedStatement) {
	if c.MaxSilence <= 0 || s.online != nil || statement.fromLookup {
		return
	}
	sign := newSignOfLife(s, statement)
	sign.lastRecordTime = c.lastRecordTime
	s.signsOfLife = append(s.signsOfLife, sign)
}
