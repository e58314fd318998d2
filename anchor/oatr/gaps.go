package oatr

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/anchorlog/anchorlog/internal/gap"
)

// This file has the local check's part in a home from which records were dropped (section 2.10 of the specification).

// scanWhole opens the chain with its gaps, and checks all of it. A missing file is an empty chain.
func (c *check) scanWhole() (err error) {
	if filepath.Base(c.chainPath) == ChainFile {
		c.chain, c.gaps, err = gap.Opener(Open).OpenChain(c.chainPath)
	} else {
		// Gaps beside a file of another name are some other chain's.
		c.chain, err = Open(c.chainPath)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return gapsFault(err)
	}
	c.Checked.Links = true
	c.Checked.Schema = c.opts.Schema
	if c.chain == nil {
		return nil
	}
	c.ownGaps = gap.NewCheck(c.gaps)
	if err := c.scan(Position{}, noLimit); err != nil {
		return err
	}
	if !c.ownGaps.Holds() {
		c.Findings = append(c.Findings, unrecordedGaps())
	}
	return nil
}

func (c *check) checkGap(g gap.Gap) error {
	c.Dropped += g.Count()
	return c.ownGaps.AddGap(g)
}

// blameMissingGaps names the likely cause in the first finding that a lost file of gaps would give.
func (c *check) blameMissingGaps() {
	if c.ownGaps == nil || !c.ownGaps.LacksFile() {
		return
	}
	for _, f := range c.Findings {
		if f.Reason == "prev-hash-mismatch" || f.Reason == "chain-head-mismatch" {
			f.Detail += ". The likely cause: " + gap.RestoreFile
			return
		}
	}
}

func (c *check) closeChain() {
	if c.chain != nil {
		_ = c.chain.Close()
	}
}

// sealHasMoved reports whether the home's seal now counts more records than one that was read before.
func sealHasMoved(home string, before Seal) bool {
	now, err := ReadSeal(home)
	return err == nil && now.Seq > before.Seq
}

// gapsFault makes a Fault of a file of gaps that cannot be understood, and passes any other error on.
func gapsFault(err error) error {
	if _, ok := errors.AsType[*gap.FormatError](err); ok {
		return fault("gaps-unparseable", 0, "%v", err)
	}
	return err
}

func unrecordedGaps() *Fault { return &Fault{Reason: gap.Unrecorded, Detail: gap.UnrecordedDetail} }
