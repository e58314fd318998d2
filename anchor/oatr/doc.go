// Package oatr reads, verifies and writes Open Agent Trace Records (OATR) v0.1,
// a format for an agent's audit trail. docs/spec/oatr.md specifies it.
//
// A home is a folder with a chain, its seal and a key:
//
//	audit.jsonl        {"v":1,"prevHash":"0000…","ts":"2026-08-02T09:14:07.000Z","event":"start","detail":{}}
//	chain-head.json    {"seq":1,"headHash":"99ff…","hmac":"9798…"}
//	redaction.key      32 random bytes
//
// Each record's prevHash is the SHA-256 of the line before, without its newline.
// Lines are hashed raw and never normalised. [Read] streams a chain, [Verify]
// gives a home's local verdict, and a [Writer] appends to it.
//
// Whoever holds the key can rewrite a chain and seal it again, and nothing in
// this package can tell. That is what anchoring is for.
//
// # The files of this package
//
// What a home holds: oatr.go (names, [Position] and [Fault]), seal.go (the seal and
// the key), fields.go (a record's prevHash and ts) and schema.go (its other members).
//
// Reading: chunks.go cuts a stream into lines and hashes them on all cores, read.go
// decides which lines are records, and form.go recognises what an editor or a
// transfer did to the file. verify.go then compares the chain with its seal, and
// gaps.go lets it pass over records that were pruned or erased.
//
// Writing: prepare.go turns a caller's JSON into a [Draft], writer.go opens
// the home, batch.go appends drafts and seals them, pending.go announces a batch
// beforehand, and repair.go mends what a crash left. On the way to a draft,
// redact.go takes out the values that the caller points to (pointers.go) and those
// that look like secrets or match the home's patterns (patterns.go), and
// shorten.go cuts a record that is too long for a line. reseal.go lets a home go on
// without its key.
//
// Recognising secrets: secrets.go runs the table in detectors.go over a text. names.go
// says which names are those of secrets, and settings.go finds their values in files and
// SQL. words.go cuts a text into commands, whose secrets tools.go knows, and siblings.go
// does both jobs for the record's own JSON. unswallow.go keeps commands out of every mask.
package oatr
