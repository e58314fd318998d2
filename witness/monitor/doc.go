// Package monitor keeps logs honest. For every log of a policy it replays all
// leaves, compares what the witnesses hold, keeps a mirror, and raises alarms.
// It reads only checkpoints and tiles.
//
// Its folder has, for each log, under the hex SHA-256 of the origin:
//
//	mirror/…/     a C2SP tlog-tiles copy of the log
//	evidence/…/   one file per kind of misconduct, for [ParseEvidence]
//	state/…/      progress and lasting alarms
//
// A [Monitor] (monitor.go) has one follower for each log, also as the policy changes (policy.go). A follower does this:
//
//   - follower.go: it opens the log's files, and recovers from damage to them.
//   - check.go: it reads the log's checkpoint until it can say how the log stands.
//   - replay.go: it checks the new leaves, adds them to the mirror (package mirror), and
//     commits its state (state.go).
//   - compare.go: it holds the witnesses' checkpoints against those leaves, and
//     notices a log that goes back to a smaller checkpoint.
//   - history.go: under a history, it holds the leaves to the pins, and lets a log end.
//   - prove.go: if the log cheated, it saves evidence. evidence.go has the format,
//     and verify.go is how anybody else checks it.
//   - survey.go: it notes how the roster's installs stand in the log. epochtimes.go
//     dates their statements, idle.go finds the last one that added records, and
//     strangers.go finds the ids that the roster lacks.
//
// The roster is a text or a fleet's. keeper.go follows a fleet's as it grows. roster.go
// finds the installs of a text roster that have stopped, and fleet.go those of a fleet.
//
// All the findings make one [Report] (report.go), which goes to the logger
// and a webhook (alarms.go), and to metrics (metrics.go).
package monitor
