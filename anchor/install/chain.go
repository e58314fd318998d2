package install

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

const (
	// smallChain is the size up to which reading everything costs next to nothing.
	smallChain = 1 << 20
	// A fault counts once the home has been still for settleTime, or has lasted for maxSettle.
	settleTime = 500 * time.Millisecond
	maxSettle  = 3 * time.Second

	// sealDelay is how long after an append a live recorder may take to seal it.
	sealDelay = 2 * time.Second

	maxBrokenLinks = 20
)

// A stamp shows cheaply that a file has changed. That of a missing file is zero.
type stamp struct {
	ID       uint64 `json:"id"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

func stampOf(info fs.FileInfo, err error) stamp {
	if err != nil {
		return stamp{}
	}
	return stamp{fileID(info), info.Size(), info.ModTime().UnixNano()}
}

// stamps returns those of the chain and of the seal.
func (in *Install) stamps() (s [2]stamp) {
	s[0] = stampOf(os.Stat(in.ChainPath()))
	if !in.Plain() {
		s[1] = stampOf(os.Stat(filepath.Join(in.home, oatr.SealFile)))
	}
	return s
}

// A reading is what one pass over the chain found.
type reading struct {
	end    frontier       // after the last record that may be anchored
	prover *anchor.Prover // from the anchored records to there
	broken []uint64
	hmac   bool // the seal's HMAC was checked
	whole  bool // no record was skipped
	stale  bool // the seal is older than the anchor, though the chain is not
	// unsealed counts the records after end.
	unsealed uint64
	// unfinished says that the file ends in a line that is not written yet.
	unfinished bool
}

// A purpose is what a chain is read for.
type purpose int

const (
	toLook purpose = iota
	toAnchor
	toClose
)

// A pass reads a chain against what is anchored.
type pass struct {
	*Install
	anchored *anchor.Statement // one of no records, if there is none
	saved    frontier
	purpose  purpose

	seal oatr.Seal
	file *os.File // nil if there is none
	reading
}

// read returns the records that may be anchored, after checking that they extend
// those that are. A recorder that is caught in mid-write raises no alarm.
func (p *pass) read(ctx context.Context, whole bool) (reading, error) {
	for deadline := time.Now().Add(maxSettle); ; {
		before := p.stamps()
		err := p.readOnce(ctx, whole)
		if err == nil && p.unsealed > 0 && !p.staysUnsealed(ctx, before) {
			p.unsealed = 0
		}
		if !isAlarm(err) {
			return p.reading, err
		}
		age := time.Since(time.Unix(0, max(before[0].Modified, before[1].Modified)))
		for still := time.Now().Add(settleTime - max(age, 0)); ; {
			time.Sleep(5 * time.Millisecond)
			changed := p.stamps() != before
			if now := time.Now(); now.After(deadline) || !changed && now.After(still) {
				return p.reading, err
			} else if changed {
				break
			}
		}
	}
}

// staysUnsealed tells records that were left unsealed from one that a recorder is busy with,
// given the stamps from before they were read. A pass that anchors does not wait to find out.
func (p *pass) staysUnsealed(ctx context.Context, before [2]stamp) bool {
	switch p.purpose {
	case toClose:
		return true // the caller finds out
	case toAnchor:
		if time.Since(time.Unix(0, before[0].Modified)) < sealDelay {
			return false
		}
	}
	return p.staysStill(ctx, before)
}

// staysStill waits until the chain is sealDelay old, and reports whether it and the seal still have the stamps.
func (in *Install) staysStill(ctx context.Context, before [2]stamp) bool {
	age := max(time.Since(time.Unix(0, before[0].Modified)), 0)
	deadline := time.Now().Add(sealDelay - age)
	for in.stamps() == before {
		if !time.Now().Before(deadline) {
			return true
		}
		if !sleep(ctx, 5*time.Millisecond) {
			break
		}
	}
	return false
}

func (p *pass) readOnce(ctx context.Context, whole bool) (err error) {
	// A recorder appends first and seals second, so the seal is read first.
	hmac := false
	if !p.Plain() {
		if hmac, err = p.readSeal(); err != nil {
			return err
		}
	}
	var now stamp
	switch p.file, err = oatr.Open(p.ChainPath()); {
	case err == nil:
		defer p.file.Close()
		now = stampOf(p.file.Stat())
	case !errors.Is(err, fs.ErrNotExist) || p.Plain() && p.anchored.Seq == 0:
		return err
	}
	// Only a pass over everything may raise an alarm: the frontier could be at fault.
	if whole = whole || !p.canResume(now); !whole {
		err = p.scan(ctx, p.saved, now)
		whole = isAlarm(err)
	}
	if whole {
		err = p.scan(ctx, frontier{}, now)
	}
	p.hmac, p.whole = hmac, whole
	if err == nil && p.purpose != toLook && p.end.Records > p.anchored.Seq {
		// Or a power cut would leave the chain shorter than its anchor, for good.
		err = syncChain(p.file)
	}
	return err
}

// readSeal reads the seal and, if the key can be read, checks its HMAC.
func (p *pass) readSeal() (hmac bool, err error) {
	key, keyErr := oatr.ReadKey(p.home)
	noKey := errors.Is(keyErr, fs.ErrNotExist)
	p.seal, err = oatr.ReadSeal(p.home)
	if errors.Is(err, fs.ErrNotExist) {
		// With nothing at all, the home is new or erased, and only the anchor can say which.
		if hasLines := p.stamps()[0].Size > 0; hasLines || !noKey && p.anchored.Seq == 0 {
			return false, withPlainHint(oatr.MissingSeal(hasLines))
		}
		return false, nil
	}
	switch {
	case err != nil, noKey, errors.Is(keyErr, fs.ErrPermission):
		return false, withPlainHint(err)
	case keyErr != nil:
		return false, withPlainHint(keyErr)
	}
	return true, withPlainHint(p.seal.Verify(key))
}

func withPlainHint(err error) error {
	if f, ok := errors.AsType[*oatr.Fault](err); ok {
		f.Detail += `. If this recorder seals in another way, anchor its chain as a plain log with "anchorlog init --file"`
	}
	return err
}

// canResume makes the checks of the anchored records that cost next to nothing.
func (p *pass) canResume(now stamp) bool {
	s := p.saved
	touched := now.Size == s.File.Size && now.Modified != s.File.Modified
	if s.Offset <= smallChain || s.Records > p.anchored.Seq || now.ID != s.File.ID || now.Size < s.Offset || touched ||
		!p.Plain() && p.seal.Seq < s.Records || s.Start < 0 || s.Start > s.Offset {
		return false
	}
	h := sha256.New()
	_, err := io.Copy(h, io.NewSectionReader(p.file, s.Start, s.Offset-s.Start))
	return err == nil && anchor.Hash(h.Sum(nil)) == s.Head
}

// scan reads on from a frontier, as far as the seal and the anchor reach.
func (p *pass) scan(ctx context.Context, from frontier, now stamp) error {
	tree, err := anchor.NewTree(from.Records, from.Hashes)
	if err != nil {
		return alarm("rewritten", "%v", err)
	}
	p.reading = reading{end: from}
	end, sealed, last := &p.end, from.Head, max(p.seal.Seq, p.anchored.Seq)
	arrive := func() {
		if tree.Size() == p.anchored.Seq {
			p.prover = anchor.NewProver(tree)
		}
	}
	arrive()
	var r io.Reader = strings.NewReader("")
	if p.file != nil {
		r = io.NewSectionReader(p.file, from.Offset, now.Size-from.Offset)
	}
	at := oatr.Position{Records: from.Records, Head: from.Head, Offset: from.Offset}
	read, err := oatr.Read(r, oatr.ReadOptions{From: at, Plain: p.Plain()}, func(r *oatr.Record) error {
		if r.Records > last && !p.Plain() {
			p.unsealed++
			return ctx.Err()
		}
		if r.Records > last && r.Unterminated && !p.takesUnterminated(r.Line) {
			p.unfinished = true
			return oatr.SkipRest
		}
		if p.prover != nil {
			p.prover.Append(r.Leaf)
		} else {
			tree.Append(r.Leaf)
			arrive()
		}
		end.Records, end.Head, end.Start, end.Offset = r.Records, r.Head, r.Offset-int64(len(r.Line)), r.Offset
		if r.Records == p.seal.Seq {
			sealed = r.Head
		}
		return p.note(ctx, r, now.Size)
	})
	if f, ok := errors.AsType[*oatr.Fault](err); ok {
		// What lies beyond the seal is not ours to judge yet.
		if f.Detail = p.ChainPath() + ": " + f.Detail; !p.Plain() && f.Line > last {
			err = nil
		}
	}
	switch {
	case err != nil:
		return err
	case p.prover == nil || tree.Root() != p.anchored.Root:
		return p.notAnExtension()
	case !p.Plain() && (end.Records < p.seal.Seq || sealed != p.seal.Head):
		return p.seal.Mismatch(min(end.Records, p.seal.Seq))
	}
	p.unfinished = p.unfinished || read.HalfWritten > 0
	end.Hashes, end.File = p.prover.Frontier(), now
	p.stale = !p.Plain() && p.seal.Seq < end.Records
	return nil
}

// takesUnterminated reports whether a plain log's last line is anchored without its newline.
// Only a close cannot wait for that, and only a whole JSON object will not grow.
func (p *pass) takesUnterminated(line []byte) bool {
	return p.purpose == toClose && line[0] == '{' && json.Valid(line)
}

func (p *pass) note(ctx context.Context, r *oatr.Record, size int64) error {
	if r.Records == 1 {
		p.end.First = r.Head
	}
	// A submit names each broken link once, when it anchors it.
	if r.Broken && len(p.broken) < maxBrokenLinks && (p.purpose == toLook || r.Records > p.anchored.Seq) {
		p.broken = append(p.broken, r.Records)
	}
	if r.Records%1024 != 0 {
		return nil
	}
	if p.Progress != nil {
		p.Progress(r.Offset, size)
	}
	return ctx.Err()
}

// notAnExtension is the alarm for a chain that lacks the anchored records.
func (p *pass) notAnExtension() error {
	const newSeries = `keep this id in the roster, end its series with "anchorlog close --at-anchor", and start another with "anchorlog init --new-key"`
	have, want, path := p.end.Records, p.anchored.Seq, p.ChainPath()
	if p.Plain() && (have == 0 || p.saved.First != anchor.Hash{} && p.saved.First != p.end.First) {
		return alarm("rotated", "%s was rotated away: the file there now, if any, does not start with the %d anchored lines. Keep the old file, which audits under this id, and keep the id in the roster. "+
			`End the series with "anchorlog init --file OLD" and "anchorlog close" or, if the old file is gone, with "anchorlog close --at-anchor". `+
			`Then start another with "anchorlog init --file NEW --new-key"`, path, want)
	}
	advice := "A restored backup, a cloned machine or tampering does that. Put the anchored chain back; if it is lost, " + newSeries
	if p.Plain() {
		advice = "Rotation, a restored backup or tampering does that. Put the anchored file back; if it is gone, " + newSeries
	}
	switch {
	case have == 0:
		return alarm("erased", "%s has no records, and %d are anchored. %s. If this install anchored a plain log, run init with --file again", path, want, advice)
	case have < want:
		return alarm("truncated", "%s has %d records, and %d are anchored. %s", path, have, want, advice)
	}
	return alarm("rewritten", "the first %d records of %s are not the ones that are anchored. %s", want, path, advice)
}

// report puts a reading in a status.
func (r *reading) report(s *Status) {
	s.Records, s.Checked.HMAC, s.Checked.WholeChain = r.end.Records, r.hmac, r.whole
	for _, line := range r.broken {
		s.warn("broken-link", line, "prevHash is not the hash of the line before, as two racing recorders leave it; that does not stop anchoring, and an audit will need --accept-break %d", line)
	}
	s.Unsealed = r.unsealed
	if r.unsealed > 0 {
		s.warn("unsealed", r.end.Records+1, `from here on the chain is not sealed, so it cannot be anchored: the recorder crashed or could not write, `+
			`or somebody else added to it. The next "anchorlog record" seals what a failed one left, even with no input`)
	}
	if r.stale {
		s.warn("seal-behind", 0, "the seal counts fewer records than are anchored, as a power cut can leave it; the chain still holds them all")
	}
}
