// Package audit holds evidence against its anchors.
//
// The auditor names the installs and brings the policy: evidence vouches for
// neither. [Audit] looks each install up in every log of the policy, then reads
// the chain, and requires every latest statement to be about a prefix of it.
// Earlier statements only give times and locate a change.
//
// [Pack] and [Disclose] write evidence that Audit can judge with the log gone.
// [Lookup] reports what the logs say without any evidence.
//
// # How the files fit together
//
// Package internal/evidence recognises and opens what the auditor was handed, and
// knows the formats. This package judges it, in these steps (audit.go):
//
//   - answers.go gets a lookup of each install from each log, or from the evidence.
//   - series.go walks the statements that led to each lookup, which come from a
//     log (history.go) or from a pack (history_pack.go).
//   - scan.go reads the chain once, and compares each statement on the way.
//     timeline.go gives the records their times as it goes.
//   - judge.go turns all that into findings. narrow.go locates a change, tail.go and
//     lines.go judge what follows the last anchor, lateness.go and silence.go apply
//     the auditor's limits, and since.go holds a pack against today's logs.
//   - gaps.go takes the gaps among the records, and excuses.go judges them.
//   - judge_disclosure.go takes the place of the last two steps for a disclosure.
//   - ended.go has what changes if the policy is a history.
//   - stamps.go gives records a notary's time, by the time stamps that stamps_find.go gets from a log.
//   - fleet.go and lost.go have what changes if the chain is one of a fleet's.
//
// pack.go makes packs. For a period, period.go finds its edges, and excerpt.go writes what lies between.
//
// report.go has the result and the reasons, and advice.go what each finding tells the auditor to do.
package audit
