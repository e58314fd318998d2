// Package a2a makes and compares signed records of calls between agents.
//
// One party's log cannot settle a dispute between two. So caller and callee each
// sign their own [Record] of a call and append it to their own OATR chain:
//
//	{"v":1,"prevHash":"…","ts":"…","event":"a2a.call","detail":{"callId":"…",…,"signature":"…"},"salt":"…"}
//
// The signature is Ed25519 over the RFC 8785 form of the record without
// signature, signingKeyId and signedAt. A [Recorder] writes records, by hand or
// around net/http. [Pair] says where the two sides of each call disagree.
// Package store gathers anchored chains and answers investigators.
//
// # Files
//
// The format: record.go defines a record, and schema.go lists its fields and their
// rules. parse.go reads one, sign.go signs and verifies it, and canonical.go gives
// JSON its RFC 8785 form. A party is named by a DID: did.go reads those and their
// documents, and resolve.go fetches a document. payload.go hashes and keeps what was sent.
//
// Recording: recorder.go appends records to a home, with a key from key.go and the
// next sequence number from numbers.go. published.go puts DID documents in the chain.
//
// Recording HTTP: transport.go records the caller's side of a call, and handler.go and response.go
// the callee's. They share the headers and terms in http.go, the proofs in proofs.go, and exchange.go,
// which turns a request and its response into a record, with a status from status.go. From before
// a call has any effect it has a note in the home's journal (notes.go), and backlog.go looks
// after it until write.go has put it in the chain. After a crash, the notes take the same way.
//
// Pairing: pair.go is the way in, and findings.go lists what can come out. sides.go
// picks the two records that stand for a call, and judge.go runs the checks on them.
// Those are in compare.go and endings.go (do the two agree?), lone.go (is one missing?),
// suppression.go (has each kept to its proof?) and timing.go (was each anchored in time?).
// search.go says how far a record was looked for, held.go checks the proof that a
// record holds, and evidence.go lists what pairing asks of a store.
package a2a
