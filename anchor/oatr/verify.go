package oatr

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/internal/gap"
)

const (
	// maxFindings keeps a chain that is wrong throughout from filling memory.
	maxFindings = 100
	// sealDelay is how long after an append a live recorder may take to seal it.
	sealDelay = 2 * time.Second
	// progressEvery is the number of records between reports of progress, and between looks at the context.
	progressEvery = 1024
)

// A Verdict is the result of a local check.
type Verdict struct {
	// OK says that there is no finding.
	OK bool `json:"ok"`
	// Reason is that of the first finding, and BrokenAt is the first line whose prevHash is wrong.
	Reason   string `json:"reason,omitempty"`
	BrokenAt uint64 `json:"brokenAt,omitempty"`
	// Findings holds at most 100 about lines, and Omitted counts the rest.
	Findings []*Fault `json:"findings"`
	Omitted  uint64   `json:"omitted,omitempty"`
	// Records is the number of records that were read, or that a gap stands for.
	Records uint64 `json:"records"`
	// Dropped is how many of those are not there, since they were pruned or erased.
	Dropped uint64 `json:"dropped,omitempty"`
	// Checked says what could be checked, whatever came of it.
	Checked struct {
		Links    bool `json:"links"`
		HeadHash bool `json:"headHash"`
		HMAC     bool `json:"hmac"`
		Schema   bool `json:"schema"`
	} `json:"checked"`
	// Warning is set where there was nothing to check, so that OK means little.
	Warning string `json:"warning,omitempty"`
}

// VerifyOptions are the optional parts of a local check.
type VerifyOptions struct {
	// Schema also checks every record against the format.
	Schema bool
	// Progress, if set, is told how many of the chain's bytes have been read.
	Progress func(done, total int64)
}

// Verify checks a home, or a chain file alone, while a recorder may be writing
// to it. An error means that it could not be read; all else is in the verdict.
func Verify(ctx context.Context, path string, opts VerifyOptions) (*Verdict, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c := &check{ctx: ctx, opts: opts, Verdict: Verdict{Findings: []*Fault{}}}
	defer c.closeChain()
	if info.IsDir() {
		c.chainPath = filepath.Join(path, ChainFile)
		err = c.checkHome(path)
	} else {
		c.chainPath = path
		err = c.checkChainAlone()
	}
	if err := c.note(err); err != nil {
		return nil, err
	}
	c.Records = c.end.Records
	c.OK = len(c.Findings) == 0
	if !c.OK {
		c.Reason = c.Findings[0].Reason
		c.blameMissingGaps()
	}
	return &c.Verdict, nil
}

// A check is one run of Verify, which follows section 2.5 of the specification.
// Where its methods return a Fault, that is the finding that ends the check.
type check struct {
	Verdict
	ctx       context.Context
	opts      VerifyOptions
	chainPath string

	seal       Seal
	sealedHash anchor.Hash // the hash of the record that the seal counts as the last
	end        End         // how far the chain has been read

	// chain stays open from one scan to the next, since an offset means nothing in a file that has replaced it.
	chain   *os.File
	gaps    gap.List
	ownGaps *gap.Check
}

// note makes a Fault a finding, and passes any other error on.
func (c *check) note(err error) error {
	if f, ok := errors.AsType[*Fault](err); ok {
		c.Findings = append(c.Findings, f)
		return nil
	}
	return err
}

// noteLine adds a finding about one line, or only counts it if there are too many.
func (c *check) noteLine(f *Fault) {
	if len(c.Findings) < maxFindings {
		c.Findings = append(c.Findings, f)
	} else {
		c.Omitted++
	}
}

// checkChainAlone checks a chain file that comes without a seal.
func (c *check) checkChainAlone() error {
	if err := c.scanWhole(); err != nil {
		return err
	}
	if c.end.HalfWritten > 0 && !c.awaitRecorder(c.chainHasGrown) {
		return halfWritten(c.end)
	}
	if c.end.Records == 0 {
		c.Warning = "the file has no records; only an audit against the anchor can tell that from an erased chain"
	}
	return nil
}

// checkHome checks a home's chain, then its key, then its seal.
func (c *check) checkHome(home string) error {
	// A recorder appends first and seals second. Reading the seal first means that it never counts more than the chain has.
	key, keyErr := ReadKey(home)
	seal, sealErr := ReadSeal(home)
	c.seal = seal
	if err := c.scanWhole(); err != nil {
		return err
	}
	if c.gaps.Records().Contains(seal.Seq) && sealHasMoved(home, seal) {
		return c.startAgain(home)
	}
	noKey := errors.Is(keyErr, fs.ErrNotExist)
	if errors.Is(sealErr, fs.ErrNotExist) {
		return c.checkHomeWithoutSeal(home, noKey)
	}
	if sealErr != nil {
		return sealErr
	}
	// Somebody who does not have the key, or may not read it, can still check all but the HMAC.
	if !noKey && !errors.Is(keyErr, fs.ErrPermission) {
		if err := c.note(keyErr); err != nil {
			return err
		}
	}
	if err := c.catchUp(home); err != nil {
		return err
	}
	if c.end.Records < c.seal.Seq && c.chain != nil && gap.WasReplaced(c.chain, c.chainPath) {
		return c.startAgain(home)
	}
	if key != nil {
		c.Checked.HMAC = true
		_ = c.note(c.seal.Verify(key)) // its only error is a Fault
	}
	c.Checked.HeadHash = true
	return c.compareWithSeal(home)
}

// checkHomeWithoutSeal tells apart a home that was never used, one that is being
// initialised at this moment, and one that has lost its seal.
func (c *check) checkHomeWithoutSeal(home string, noKey bool) error {
	hasLines := c.end != End{}
	if !hasLines && noKey {
		c.Warning = "there is no key, chain or seal, so the home looks never initialised; " +
			"only an audit against the anchor can tell that from an erased one"
		return nil
	}
	hasSeal := func() bool {
		_, err := ReadSeal(home)
		return err == nil
	}
	if !c.awaitRecorder(hasSeal) {
		return MissingSeal(hasLines)
	}
	return c.startAgain(home)
}

// startAgain is for a home that has got its first seal, or was pruned or erased from, during the check.
func (c *check) startAgain(home string) error {
	c.closeChain()
	*c = check{ctx: c.ctx, opts: c.opts, chainPath: c.chainPath, Verdict: Verdict{Findings: []*Fault{}}}
	return c.checkHome(home)
}

// compareWithSeal returns the Fault, if any, of a chain that does not end with the sealed record.
func (c *check) compareWithSeal(home string) error {
	switch {
	case c.end.Records < c.seal.Seq || c.sealedHash != c.seal.Head:
		return c.seal.Mismatch(c.end.Records)
	case c.end.Records > c.seal.Seq && c.end.Records-c.seal.Seq <= readPending(home, c.seal).Records:
		return fault("chain-head-mismatch", c.seal.Seq+1,
			"from here on the records are not sealed: the recorder crashed in a batch, or somebody else added them; "+
				`the next "anchorlog record" seals a whole batch or removes a part of one, and records that`)
	case c.end.Records == c.seal.Seq+1:
		return fault("chain-head-mismatch", c.end.Records,
			"this record is not sealed: the recorder crashed before sealing it, or somebody else added it; "+
				`the next "anchorlog record" seals it and records that`)
	case c.end.Records > c.seal.Seq:
		return c.seal.Mismatch(c.end.Records)
	case c.end.HalfWritten > 0:
		return halfWritten(c.end)
	}
	return nil
}

// catchUp gives a live recorder time to seal what was read beyond the seal, and moves on to that seal.
func (c *check) catchUp(home string) error {
	linesRead := c.end.Records
	if c.end.HalfWritten > 0 {
		linesRead++
	}
	extendsSeal := linesRead > c.seal.Seq && c.sealedHash == c.seal.Head
	if !extendsSeal {
		return nil
	}
	var later Seal
	allAreSealed := func() bool {
		later, _ = ReadSeal(home) // one that cannot be read counts no records
		return later.Seq >= linesRead
	}
	if !c.awaitRecorder(allAreSealed) {
		return nil
	}
	c.seal = later
	// This stands if the later seal ends with the last record read. If it ends further on, scan replaces it.
	c.sealedHash = c.end.Head
	err := c.scan(c.end.Position, later.Seq)
	// Whatever lies beyond this seal was begun after the check, and is no finding.
	c.end.HalfWritten = 0
	return err
}

// noLimit makes scan read to the end of the chain.
const noLimit = math.MaxUint64

// scan checks the records after from, up to and including the one numbered last.
func (c *check) scan(from Position, last uint64) error {
	f := c.chain
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// The chain may be a pipe, which can be read from its start but cannot seek.
	if from.Offset > 0 {
		if _, err := f.Seek(from.Offset, io.SeekStart); err != nil {
			return err
		}
	}
	opts := ReadOptions{From: from, Gaps: &gap.Reading{List: c.gaps, Visit: c.checkGap}}
	c.end, err = Read(f, opts, func(r *Record) error {
		if r.Records > last {
			return SkipRest
		}
		c.checkRecord(r)
		if r.Records%progressEvery != 0 {
			return nil
		}
		if c.opts.Progress != nil {
			c.opts.Progress(r.Offset, info.Size())
		}
		return c.ctx.Err()
	})
	return err
}

func (c *check) checkRecord(r *Record) {
	c.ownGaps.AddRecord(r.Records, r.Line, r.Leaf)
	if r.Records == c.seal.Seq {
		c.sealedHash = r.Head
	}
	if r.Broken {
		if c.BrokenAt == 0 {
			c.BrokenAt = r.Records
		}
		c.noteLine(brokenLink(r))
	}
	if c.opts.Schema {
		for _, f := range checkSchema(r.Line) {
			f.Line = r.Records
			c.noteLine(f)
		}
	}
}

// awaitRecorder polls until done is true, and reports whether it came to that. It waits only
// while a recorder could still be in the middle of an append, so an idle home costs no time.
func (c *check) awaitRecorder(done func() bool) bool {
	var wait time.Duration
	info, err := os.Stat(c.chainPath)
	if err == nil {
		// A file's time can lie in the future, which must not make the wait longer.
		wait = min(sealDelay, sealDelay-time.Since(info.ModTime()))
	}
	deadline := time.Now().Add(wait)
	for !done() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(5 * time.Millisecond)
	}
	return true
}

// chainHasGrown reports whether the file goes on beyond the half-written line that was read.
func (c *check) chainHasGrown() bool {
	sizeRead := c.end.Offset + 1 + int64(c.end.HalfWritten)
	info, err := os.Stat(c.chainPath)
	return err == nil && info.Size() > sizeRead || gap.WasReplaced(c.chain, c.chainPath)
}

func brokenLink(r *Record) *Fault {
	const reason = "prev-hash-mismatch"
	_, hasPrev := PrevHash(r.Line)
	switch {
	case !hasPrev:
		return fault(reason, r.Records, "not a JSON record with a prevHash of 64 hex digits")
	case r.Records == 1:
		return fault(reason, r.Records, "prevHash is not 64 zeros, so the start of the chain is missing")
	}
	return fault(reason, r.Records,
		"prevHash is not the hash of line %d: that line was changed, lines were removed or added here, or two recorders raced",
		r.Records-1)
}

func halfWritten(end End) *Fault {
	return fault("half-written-line", end.Records+1,
		"the last %d bytes are half a record, which is what a crash leaves and no sign of tampering; "+
			`the next "anchorlog record" removes them and records that`,
		end.HalfWritten)
}
