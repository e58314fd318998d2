// Package log is the anchorlog log: a Tessera application that admits
// statements by the rules, has its checkpoints cosigned, keeps the map of
// installs, commits to it in epochs and answers lookups.
//
// [Init] creates a log, and [Open] loads it. Serve the [Log] over HTTP while
// [Log.Run] does its work. [Check], [Restore] and [Move] look after a stopped one.
//
// # The write path
//
//  1. A handler (routes.go) reads a statement, and has its signature checked (verifiers.go).
//  2. It applies the rules and the limits, and queues the statement as a write (admission.go).
//  3. The sequencer (sequence.go) hands the queue to Tessera, one batch to a checkpoint.
//  4. Tessera asks the guard to sign, and the guard gathers the witnesses' cosignatures.
//  5. The follower (follow.go) reads the published checkpoint's leaves back, folds them into
//     the registry, and wakes the handlers, which answer with receipts.
//  6. At most once a second, the follower queues an epoch (epochs.go), under which lookups are answered.
//
// So nothing is believed until it has been read from under a checkpoint, and
// recovery is the same code as normal work.
//
// A request with many statements takes each through the same steps (batches.go), and
// proves all that are under one checkpoint together (batch_answer.go).
//
// What these steps share is one value with one lock (state.go). log.go starts and
// stops them, queries.go reads old leaves, and manage.go has the work on a stopped log.
// policy.go puts a new policy in force.
// restore.go brings one back from its witnesses.
// retire.go and last_epoch.go end a log, and archive.go serves one that has ended.
//
// # The parts
//
// Each is a package under internal, and none of them imports this one.
//
//   - storage is the interface to where leaves are kept, with the drivers folder and cluster.
//   - guard keeps the log's key from signing a fork, and cosign is the client of the witnesses.
//   - holdings finds out what the witnesses hold, and fetches it for a restore.
//   - derived keeps the snapshot and the other files that can be rebuilt from the leaves.
//   - notary has checkpoints stamped by an RFC 3161 authority, and finds the stamps; stamps.go joins it to the log.
//   - receipts proves leaves, pages makes the web pages, and limit bounds what clients can ask.
package log
