package main

import (
	"fmt"
	"slices"
)

const (
	gapsFile   = "chain-gaps.txt"
	gapsHeader = "anchorlog/gaps/v1\n"
	gapsFormat = "anchorlog/pack/v2"
)

// A gap is the records from first to last.
type gap struct{ first, last int }

// line writes the gap as its file has it, with the hashes of these records (10.1).
func (g gap) line(lines []string) string {
	text := fmt.Sprintf("%d %d", g.first, g.last)
	for skipped := g.first - 1; skipped < g.last; {
		size := 1
		for skipped%(2*size) == 0 && skipped+2*size <= g.last {
			size *= 2
		}
		text += " " + b64(recordsTree(lines[skipped:skipped+size]).root())
		skipped += size
	}
	return text + "\n"
}

// withGaps returns a copy of a pack that has these lines, but for the gaps.
func (f files) withGaps(lines []string, gaps ...gap) files {
	var listed string
	shown := slices.Clone(lines)
	for _, g := range slices.Backward(gaps) {
		listed = g.line(lines) + listed
		shown = slices.Delete(shown, g.first-1, g.last)
	}
	return f.with(manifestFile, toJSON(object{"format": gapsFormat})).with(chainFile, fileOf(shown)).with(gapsFile, gapsHeader+listed)
}

// withStart returns a copy of a pack with gaps, whose manifest has this for its since.
func (f files) withStart(start string) files {
	return f.with(manifestFile, toJSON(object{"format": gapsFormat, "since": start}))
}

// since is the start of the auditor's period, both as an input and in the report.
func since(seconds int64) object { return object{"since": stamp(seconds)} }

// omitted is the report's whole list of gaps, and their number of records.
func omitted(records int, runs ...any) object { return object{"omitted": records, "gaps": runs} }

// nothingOmitted says that a report has no gaps.
var nothingOmitted = object{"omitted": nil, "gaps": nil}

// unjudged is an element of a report's gaps that has only its records.
func unjudged(first, last int) object {
	return object{"first": first, "last": last, "by": nil, "excuse": nil, "reason": nil, "exception": nil}
}

// beforePeriod is a run that existed by a time, which is before the period.
func beforePeriod(first, last int, by int64) object {
	return merged(unjudged(first, last), object{"by": stamp(by), "excuse": "period"})
}

// unexcused is a run that existed by a time, and gives a finding.
func unexcused(reason string, first, last int, by int64) object {
	return merged(unjudged(first, last), object{"by": stamp(by), "reason": reason})
}

// withheld is the verdict whose one finding is that these records are withheld.
func withheld(first, last int) object { return fails(finding("withheld", first, last)) }

const (
	retainReason      = "records policy"
	erasureReason     = "erasure request 114"
	spareReceiptsFile = "fleet.receipts"
)

// retain says for how many seconds every machine keeps its records.
func retain(seconds int64) string {
	return spell(object{"entry": "retain", "reason": retainReason, "seconds": seconds})
}

// erased says that these records of k are erased. It names a statement about the anchored lines.
func erased(k key, records string, anchored []string) string {
	statement := object{"records": len(anchored), "root": b64(recordsTree(anchored).root())}
	return spell(object{"entry": "erased", "id": k.id(), "reason": erasureReason, "records": records, "statement": statement})
}

// inForce is a machine's whole list of exceptions.
func inForce(all ...any) object { return object{"exceptions": append(list{}, all...)} }

// retention is an exception in force, which accounts for so many records.
func retention(declared int64, seconds, records int) object {
	return object{"kind": "retain", "reason": retainReason, "declared": stamp(declared), "seconds": seconds, "omitted": records}
}

// erasure is an exception in force, which accounts for so many records.
func erasure(k key, declared int64, records int) object {
	return object{"kind": "erased", "install": k.id(), "reason": erasureReason, "declared": stamp(declared), "omitted": records}
}

// laptopHas says that Ana's laptop is the only machine, and has this verdict and these exceptions.
func laptopHas(result object, all ...any) verdict {
	return verdict{result, exceptions(len(all)), machines(machine(laptop, result, inForce(all...)))}
}

// anaWithout hands over the fleet's pack, and that of Ana's four records with these gaps.
func (f *fleet) anaWithout(gaps ...gap) files { return handOver(f.pack(), f.anaPackWithout(gaps...)) }

// anaPackWithout is [fleet.anaPack] with these gaps.
func (f *fleet) anaPackWithout(gaps ...gap) files {
	return f.anaPack().withGaps(anaRecords[:4], gaps...)
}

// declaredBefore is when the dispute was announced, for the cases in which that is not at the usual time.
func declaredBefore(seconds int64) object { return object{"declaredBefore": stamp(seconds)} }
