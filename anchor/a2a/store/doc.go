// Package store gathers parties' chains of call records, holds them against their
// anchors, and answers investigators. A store is a folder:
//
//	store.db          SQLite: the roster, the policy, records, their anchor times, DID documents
//	chains/<id>.zip   each install's latest pack, from which its records can be built again
//	chains/<id>-N.zip an earlier pack, with records that the latest leaves out
//	chains/<id>.tails what has been imported since the latest pack, until that is needed whole
//	redacted/         what is left of redacted payloads
//	payloads/         payloads, pacts and attestations, by hash
//
// [Store.Configure] says whose chains are expected, and [Store.Import] takes them in.
// [Store.Find] and [Store.Show] answer questions about calls, [Replay] fetches what
// was sent in one, and [Store.Check] pairs them all.
//
// A [Store] is open to whoever can read the folder. [Store.Handler] serves it to
// parties and auditors, and a [Client] is the other end.
//
// # Files
//
// The folder: store.go opens it, configure.go says whose installs are whose, schema.go has
// the tables, and database.go the transactions. kept.go reads the packs in chains/.
// verdict.go collects findings.
//
// Importing: import.go has the steps in order. stage.go makes a private copy of the
// evidence, audit.go judges it, and times.go keeps the times that it proves. take.go
// checks the new records and insert.go writes them. documents.go keeps DID documents,
// notes.go takes those and the notes of open calls from a chain, and hidden.go finds records that are not a line of their own.
// tails.go imports only what is new in a home, and tails_join.go makes one pack of that. owners.go finds a wrong DID in a roster.
//
// Asking: entries.go reads a call's records, and is where a party's view is enforced.
// chains.go says how far each chain has been imported. find.go lists calls, with SQL
// from plan.go, and show.go gives one call and its tree. export.go hands the packs back.
// evidence.go answers pairing's questions about proofs, and prefixes.go those about cut responses.
//
// Checking: check.go pairs every call. logs.go holds each chain against the logs,
// confirm.go asks them for times that rest on a pack, and forks.go remembers a fork.
//
// Fleets: fleets.go keeps what a party's anchored roster says. declared.go has what
// that changes in a check, and excuse.go what it changes in an import.
//
// Gaps: gaps_audit.go judges them, gaps_import.go takes the records around them, and gaps.go remembers what is lacking.
//
// Payloads: push.go hands them over, payloads.go keeps them, and replay.go checks them.
// prune.go removes old ones, holds.go keeps some for a case, and redact.go takes one out.
//
// Over HTTP: server.go admits and answers requests, routes.go lists them, and client.go makes them.
// quota.go bounds what a party can put on the disk.
package store
