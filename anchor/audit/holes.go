package audit

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// A hole is a place where a pack lacks receipts. This file finds what one could hide: a postdated ts (section 7.7
// of the specification), or a gap's excuse (10.5). It goes by the receipts alone, as anybody can edit a pack's manifest.

// A holeCheck follows one series of a pack.
type holeCheck struct {
	// found says that there has been a hole.
	found bool
	// datedRecords and datedAt are of the last statement that matched the chain and had a time.
	datedRecords uint64
	datedAt      time.Time
	// lastTime is that of the last statement that had one, even if it ended inside a gap.
	lastTime time.Time
	// isCoarse says that a hole or a receipt without a time has come since.
	isCoarse bool
	// gapsSeen counts the gaps about which a further hole would tell nothing new.
	gapsSeen int
	// lastStated is the last stated time, or zero. newest has the latest ts since the last statement.
	lastStated time.Time
	newest     datedRecord
}

// noteHole takes each statement that the walk reaches or passes over.
func (c *chainScan) noteHole(s *series, statement *loggedStatement, matches bool) {
	if !s.walksPack() {
		return
	}
	holes := &s.holes
	isDating := matches && !statement.time.IsZero()
	c.noteCoarseness(holes, statement, isDating)
	c.noteHiddenPostdating(holes, statement)
	if statement.afterHole {
		holes.found = true
		for i := holes.gapsSeen; i < len(c.gaps.taken); i++ {
			c.gaps.taken[i].putBehindHole(holes.lastTime)
		}
	}
	if statement.afterHole || isDating {
		holes.gapsSeen = len(c.gaps.taken)
	}
	if !statement.time.IsZero() {
		holes.lastTime = statement.time
	}
	if isDating {
		holes.datedRecords = statement.Seq
		holes.datedAt = statement.time
		holes.isCoarse = false
	}
}

// hasHoles reports whether the times come from a pack that lacks receipts.
func (a *audit) hasHoles() bool {
	return a.anySeries(func(s *series) bool { return s.holes.found })
}

// noteRecordTime takes the ts of each claimed record that has one.
func (c *chainScan) noteRecordTime(record datedRecord) {
	for _, s := range c.series {
		if s.holes.newest.number == 0 || record.ts.After(s.holes.newest.ts) {
			s.holes.newest = record
		}
	}
}

// noteHiddenPostdating holds the records that a statement adds against the earliest time at which they may have been anchored.
func (c *chainScan) noteHiddenPostdating(holes *holeCheck, statement *loggedStatement) {
	newest, earliest := holes.newest, holes.lastStated
	holes.newest = datedRecord{}
	if !statement.statedTime.IsZero() {
		holes.lastStated = statement.statedTime
	}
	if !statement.afterHole {
		earliest = holes.lastStated
	}
	hasTime := !statement.time.IsZero()
	isSettled := hasTime && (!statement.afterHole || statement.time.Before(c.Since))
	if isSettled || newest.number == 0 {
		return
	}
	mayBeAhead := earliest.IsZero() || newest.ts.Sub(earliest) > c.tolerance()
	if mayBeAhead && (c.maybePostdated == 0 || newest.number < c.maybePostdated) {
		c.maybePostdated = newest.number
	}
}

// judgeHiddenPostdating is for a chain in which no ts is too far ahead of its time. One could still be too far ahead of its anchor.
func (c *chainScan) judgeHiddenPostdating() {
	record := c.maybePostdated
	if record == 0 {
		return
	}
	advice := adviceEarliestReceipts
	if c.hasHoles() {
		advice = adviceFinerPack
	}
	c.report.add(Finding{
		Reason: Untrusted, First: record, Last: record, Advice: advice,
		Detail: fmt.Sprintf("the lag cannot be checked: the pack's times are too coarse to show that the ts of record %d "+
			"is at most %v ahead of its anchor", record, c.tolerance()),
	})
}

// statedTimeOf returns the latest time in a checkpoint's cosignatures, or zero. Nothing is verified, so it can date no record.
// It tells the receipts of witnesses that have been replaced from those whose cosignatures were deleted.
func statedTimeOf(checkpoint []byte) time.Time {
	const (
		// These are lengths in base64: of the two kinds of cosignature, and of the key id and the time that start one.
		ed25519Length, mldsaLength, startLength = 104, 3244, 16
		lastSecond                              = 253402300799
	)
	var latest uint64
	for line := range bytes.SplitSeq(checkpoint, []byte("\n")) {
		encoded := line[bytes.LastIndexByte(line, ' ')+1:]
		if !bytes.HasPrefix(line, []byte("— ")) || len(encoded) != ed25519Length && len(encoded) != mldsaLength {
			continue
		}
		start, err := base64.StdEncoding.DecodeString(string(encoded[:startLength]))
		// A pin line has a key id of zero.
		if err != nil || len(start) != 12 || binary.BigEndian.Uint32(start) == 0 {
			continue
		}
		seconds := binary.BigEndian.Uint64(start[4:])
		if seconds <= lastSecond {
			latest = max(latest, seconds)
		}
	}
	if latest == 0 {
		return time.Time{}
	}
	return time.Unix(int64(latest), 0).UTC()
}

// letLogSettleGaps has a series walk the log's statements, if the pack's own could leave a gap's excuse in doubt.
func (c *chainScan) letLogSettleGaps(ctx context.Context, s *series, gaps gap.List) {
	mayBeExcused := c.gaps.prefix > 0 && c.ageCanExcuse() || c.gaps.namedRoots != nil
	if !mayBeExcused || s.online == nil || !s.walksPack() {
		return
	}
	if c.packLacksTimes(ctx, s, gaps[len(gaps)-1].Last) {
		s.history = &logHistory{of: s.lookupResult, client: s.online}
	}
}

// packLacksTimes reports whether a series has a hole, or a receipt without a time, before it covers that many records.
func (c *chainScan) packLacksTimes(ctx context.Context, s *series, records uint64) bool {
	receipts := &packHistory{of: s.lookupResult, pack: c.evidence.Pack(), open: c.openReceipt}
	defer receipts.close()
	var previous anchor.Hash
	for !receipts.done {
		page, _, err := receipts.statements(ctx, client.Query{})
		if err != nil {
			return false // the walk reports it
		}
		for _, logged := range page {
			statement := statementOf(logged)
			startsInPrefix := previous == anchor.Hash{} && c.gaps.prefix > 0 && statement.Seq <= c.gaps.prefix
			if statement.time.IsZero() || statement.Prev != previous && !startsInPrefix {
				return true
			}
			if statement.Seq >= records {
				return false
			}
			previous = anchor.LeafHash(logged.Receipt.Leaf)
		}
	}
	return previous != anchor.LeafHash(s.latestLeaf())
}
