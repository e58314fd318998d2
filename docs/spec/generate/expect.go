package main

import "maps"

// An object or a list is a part of an expect.json.
type (
	object map[string]any
	list   []any
)

// A verdict is what a case expects, in parts whose members are merged.
type verdict []object

// These are the verdicts with exit 0 and with exit 2.
var (
	holds   = object{"ok": true, "exit": 0, "findings": list{}}
	refused = object{"ok": false, "exit": 2, "reason": "error"}
)

// fails is the verdict with exactly these findings, the gravest first. Each is a reason, or the result of [finding].
func fails(findings ...any) object {
	for i, f := range findings {
		if reason, ok := f.(string); ok {
			findings[i] = object{"reason": reason}
		}
	}
	reason := findings[0].(object)["reason"]
	exit := 1
	switch reason {
	case "error":
		exit = 2
	case "stale", "untrusted", "declared", "partial":
		exit = 3
	}
	return object{"ok": false, "exit": exit, "reason": reason, "findings": findings}
}

// finding is one about the records from first to last.
func finding(reason string, first, last int) object {
	return object{"reason": reason, "first": first, "last": last}
}

// counts gives the four numbers of records in an audit's report (7.1).
func counts(records, anchored, unanchored, matched int) object {
	return object{"records": records, "anchored": anchored, "unanchored": unanchored, "matched": matched}
}

// recordRange says that the records from first to last existed by a time, as the statement at index shows.
func recordRange(first, last int, by int64, index int) object {
	return object{"first": first, "last": last, "by": stamp(by), "log": origin, "index": index}
}

// ranges is the report's whole timeline, each part of which is a [recordRange].
func ranges(parts ...any) object { return object{"ranges": append(list{}, parts...)} }

// longestLag says which record waited longest for its anchor, and how long.
func longestLag(record, seconds int) object {
	return object{"longestLag": object{"record": record, "seconds": seconds, "exact": false}}
}

// wholeHistory says whether the pack has the receipt of every statement.
func wholeHistory(whole bool) object { return object{"wholeHistory": whole} }

// asOf is a report's as-of time.
func asOf(seconds int64) object { return object{"asOf": stamp(seconds)} }

// cosigned gives a receipt's time, and the witnesses that count.
func cosigned(seconds int64, names ...any) object {
	return object{"time": stamp(seconds), "cosigners": names}
}

// auditInputs returns what the auditor gives: the agent's id and the usual time, unless changes say otherwise.
func auditInputs(changes object) object {
	inputs := object{"installs": list{agent.id()}, "now": stamp(now)}
	maps.Copy(inputs, changes)
	return inputs
}

// strict, maxLag and maxSilence are demands that an auditor can give.
var strict = object{"strict": true}

func maxLag(seconds int) object     { return object{"maxLag": seconds} }
func maxSilence(seconds int) object { return object{"maxSilence": seconds} }

// bothKeys gives the ids of the agent and of its successor, and any demands.
func bothKeys(demands object) object {
	given := object{"installs": list{agent.id(), successor.id()}}
	maps.Copy(given, demands)
	return given
}
