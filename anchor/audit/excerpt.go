package audit

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

// An excerpt writes the part of a chain that lies in a period, while the chain is scanned.
// It folds all that comes before into gaps, and ends the reading at what comes after.
type excerpt struct {
	out *bufio.Writer
	*period
	// anchored is the period's last record, if it has an end.
	anchored uint64

	folded *gap.Builder
	gaps   gap.List
	// endsInEmptyLine says that the last line written is empty, which only a pack with gaps takes for a record.
	endsInEmptyLine bool
}

func newExcerpt(out io.Writer, p *period, anchored uint64) *excerpt {
	return &excerpt{out: bufio.NewWriterSize(out, 64<<10), period: p, anchored: anchored, folded: gap.NewBuilder(1)}
}

// checkEnd refuses a period whose last statement the chain can no longer be held against.
func (e *excerpt) checkEnd(gaps gap.List) error {
	if gaps.Hides(e.anchored) {
		return fmt.Errorf("the period ends at record %d, among records that have been dropped; choose a later end", e.anchored)
	}
	return nil
}

// addLine takes the line that would be the record with that number.
func (e *excerpt) addLine(number uint64, record *oatr.Record) error {
	if e.hasEnd && number > e.anchored {
		return oatr.SkipRest
	}
	if number <= e.skipped && number == e.folded.Next() {
		e.folded.AddRecord(record.Leaf)
		e.cutIfNeeded()
		return nil
	}
	e.endsInEmptyLine = len(record.Line) == 0
	_, err := e.out.Write(record.Line)
	if err == nil && !record.Unterminated {
		err = e.out.WriteByte('\n')
	}
	return err
}

// addGap takes one of the chain's own gaps. It reports false if that lies after the period.
func (e *excerpt) addGap(g gap.Gap) bool {
	if e.hasEnd && g.First > e.anchored {
		return false
	}
	if g.Last <= e.skipped {
		e.folded.AddGap(g)
		if e.keepsCuts {
			e.endFolding()
		}
		e.cutIfNeeded()
		return true
	}
	e.endFolding()
	e.gaps = append(e.gaps, g)
	return true
}

func (e *excerpt) cutIfNeeded() {
	folded := e.folded.Next() - 1
	if folded == e.skipped || slices.Contains(e.cuts, folded) {
		e.endFolding()
	}
}

func (e *excerpt) endFolding() {
	if !e.folded.Empty() {
		e.gaps = append(e.gaps, e.folded.Cut())
	}
}

// finish writes what is buffered, and completes the gaps.
func (e *excerpt) finish() error {
	e.endFolding()
	return e.out.Flush()
}
