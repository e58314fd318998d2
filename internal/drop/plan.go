package drop

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// A plan is what one reading of the chain says has to be done.
type plan struct {
	selection
	// dropped has the selected records that are still there, and removed has their bytes, with their newlines.
	dropped recordset.Set
	removed []extent
	// gaps are all that the chain has afterwards.
	gaps   gap.List
	detail gap.Event
	// recorded is where the event is, if a run that was cut short has appended it already.
	recorded *eventLine
	// end is where the reading stopped.
	end oatr.Position

	// These are for warnings.
	unsalted, calls, brokenLinks recordset.Set
}

// An extent is the bytes of a file from start up to, but not including, end.
type extent struct{ start, end int64 }

// An eventLine is the place of the event in the old chain.
type eventLine struct {
	oatr.Position
	size int64
}

// A planner makes a plan, as it is given the chain's records and gaps in order.
type planner struct {
	plan
	tree anchor.Tree
	// oldGaps checks that the gaps which the chain has already are its own.
	oldGaps *gap.Check
	// open is the gap that is being built, if any.
	open *gap.Builder
	// lastGone is the last record that is in a gap afterwards.
	lastGone uint64
	// search looks after that for an event that an earlier run left.
	search gap.Search
}

// makePlan reads the first sealed records of a chain, and further if a statement has more.
// It checks the very bytes that will be dropped, so a change since an earlier check cannot go with them.
func makePlan(ctx context.Context, chain io.ReaderAt, gaps gap.List, selected selection, sealed uint64) (*plan, error) {
	p := &planner{oldGaps: gap.NewCheck(gaps), lastGone: max(selected.records.Last(), gaps.Records().Last())}
	p.selection = selected
	p.detail = gap.Event{Before: selected.before, CallNumbers: map[string]gap.CallNumbers{}}
	last := slices.Max(slices.AppendSeq([]uint64{sealed, p.lastGone}, maps.Keys(selected.roots)))

	opts := oatr.ReadOptions{Gaps: &gap.Reading{List: gaps, Visit: p.takeGap}}
	end, err := oatr.Read(io.NewSectionReader(chain, 0, math.MaxInt64), opts, func(record *oatr.Record) error {
		if record.Records > last {
			return oatr.SkipRest
		}
		if err := p.takeRecord(record); err != nil {
			return err
		}
		return ctx.Err()
	})
	switch {
	case err != nil:
		return nil, err
	case end.Records < last && p.oldGaps.LacksFile():
		return nil, &oatr.Fault{Reason: "truncated", Detail: gap.RestoreFile}
	case end.Records < last:
		detail := fmt.Sprintf("the chain has %d records, and %d are sealed or anchored. Put the anchored chain back", end.Records, last)
		return nil, &oatr.Fault{Reason: "truncated", Detail: detail}
	case len(p.roots) > 0:
		// A statement ends inside a gap, so the chain cannot be held against it.
		return nil, notAsAnchored(slices.Min(slices.Collect(maps.Keys(p.roots))))
	case !p.oldGaps.Holds():
		return nil, &oatr.Fault{Reason: gap.Unrecorded, Detail: gap.UnrecordedDetail}
	}
	p.end = end.Position
	p.detail.Records = p.dropped.String()
	p.detail.BrokenLinks = p.brokenLinks.String()
	return &p.plan, nil
}

// takeGap keeps a gap that the chain has already, or makes it part of a prune's.
func (p *planner) takeGap(g gap.Gap) error {
	if err := p.oldGaps.AddGap(g); err != nil {
		return err
	}
	g.AppendTo(&p.tree)
	merges := p.event == gap.PruneEvent && p.records.Contains(g.Last)
	if merges {
		p.builder(g.First).AddGap(g)
	} else {
		p.closeGap()
		p.gaps = append(p.gaps, g)
	}
	return p.reached(g.Last)
}

func (p *planner) takeRecord(record *oatr.Record) error {
	number := record.Records
	p.oldGaps.AddRecord(number, record.Line, record.Leaf)
	p.tree.Append(record.Leaf)
	goes := p.records.Contains(number)
	followsOneThatGoes := p.records.Contains(number - 1)
	if record.Broken && (goes || followsOneThatGoes) {
		p.brokenLinks = with(p.brokenLinks, number)
	}
	if goes {
		if err := p.dropRecord(record); err != nil {
			return err
		}
	}
	if number > p.lastGone {
		p.lookForEvent(record)
	}
	return p.reached(number)
}

func (p *planner) lookForEvent(record *oatr.Record) {
	p.search.Add(record.Records, record.Line)
	switch p.search.Found {
	case 0:
		p.recorded = nil
	case record.Records:
		p.recorded = &eventLine{Position: record.Position, size: int64(len(record.Line))}
	}
}

func (p *planner) dropRecord(record *oatr.Record) error {
	number := record.Records
	if err := p.noteContent(number, record.Line); err != nil {
		return err
	}
	p.builder(number).AddRecord(record.Leaf)
	p.dropped = with(p.dropped, number)

	line := extent{start: record.Offset - int64(len(record.Line)), end: record.Offset + 1}
	last := len(p.removed) - 1
	if last >= 0 && p.removed[last].end == line.start {
		p.removed[last].end = line.end
	} else {
		p.removed = append(p.removed, line)
	}
	return nil
}

// noteContent keeps what must outlive a record, and what its owner should be told of it.
func (p *planner) noteContent(number uint64, line []byte) error {
	erasing := p.event == gap.EraseEvent
	earlier := gap.ParseEvent(line)
	if earlier != nil && erasing {
		return fmt.Errorf("record %d is the event of a prune or an erasure, which accounts for the chain's gaps and holds "+
			"nothing of the records' content; leave it out", number)
	}
	if earlier != nil {
		for party, numbers := range earlier.CallNumbers {
			p.noteCallNumbers(party, numbers)
		}
	}
	call, err := a2a.ParseLine(line)
	if err == nil && call != nil {
		p.noteCallNumbers(call.Signer(), gap.CallNumbers{Caller: call.CallerSequence, Callee: call.CalleeSequence})
		p.calls = with(p.calls, number)
	}
	if erasing && len(jsonskim.Text(jsonskim.Field(line, "salt"))) == 0 {
		p.unsalted = with(p.unsalted, number)
	}
	return nil
}

func (p *planner) noteCallNumbers(party string, numbers gap.CallNumbers) {
	known := p.detail.CallNumbers[party]
	p.detail.CallNumbers[party] = gap.CallNumbers{Caller: max(known.Caller, numbers.Caller), Callee: max(known.Callee, numbers.Callee)}
}

// reached does what is due once the tree has that many records.
func (p *planner) reached(records uint64) (err error) {
	root, isAnchored := p.roots[records]
	if isAnchored && p.tree.Root() != root {
		return notAsAnchored(records)
	}
	delete(p.roots, records)
	if p.open != nil && (p.cuts[records] || !p.records.Contains(records+1)) {
		p.closeGap()
	}
	if records == p.lastGone {
		p.detail.Binding, err = p.gaps.Bind(p.tree.Root())
		p.search.Binding = p.detail.Binding
	}
	return err
}

func notAsAnchored(records uint64) error {
	detail := fmt.Sprintf("the chain's first %d records are not the ones that are anchored. Put the anchored chain back", records)
	return &oatr.Fault{Reason: "rewritten", Detail: detail}
}

// builder returns that of the open gap, or of a new one that starts at the record with that number.
func (p *planner) builder(next uint64) *gap.Builder {
	if p.open == nil {
		p.open = gap.NewBuilder(next)
	}
	return p.open
}

func (p *planner) closeGap() {
	if p.open != nil {
		p.gaps = append(p.gaps, p.open.Gap())
		p.open = nil
	}
}

func with(set recordset.Set, number uint64) recordset.Set {
	return set.Append(recordset.Span{First: number, Last: number})
}

func (p *plan) removedBytes() int64 {
	var size int64
	for _, e := range p.removed {
		size += e.end - e.start
	}
	return size
}

func (p *plan) warnings() []*oatr.Fault {
	var warnings []*oatr.Fault
	warn := func(reason string, records recordset.Set, text string) {
		const mostListed = 10
		list := records[:min(len(records), mostListed)].String()
		if len(records) > mostListed {
			list += " and more"
		}
		noun := "records"
		if records.Count() == 1 {
			noun = "record"
		}
		if len(records) > 0 {
			warnings = append(warnings, &oatr.Fault{Reason: reason, Detail: fmt.Sprintf(text, noun+" "+list)})
		}
	}
	warn("no-salt", p.unsalted, "there is no salt in %s, so the hashes that stay can confirm an exact guess of the line")
	warn("call-payloads", p.calls, "the payloads of the calls in %s are files of their own, and stay in the home")
	warn("broken-link-dropped", p.brokenLinks, "the link of %s is broken, which afterwards only the event will say")
	return warnings
}
