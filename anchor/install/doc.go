// Package install anchors a home's chain in a log: it holds the install's key
// and state, and makes its statements.
//
// [Init] makes an install and [Open] opens one. [Install.Submit] anchors what is
// new, [Watch] does so whenever the chain grows, and [Install.Close] ends the series.
//
// The state folder, HOME/anchor unless another is named, holds:
//
//	key                   the only file that cannot be rebuilt
//	install.json          the id, the log, and what is anchored how
//	policy                the policy, as it was given
//	receipt.tlog-proof    the latest statement with its receipt
//	frontier.json         where the anchored records end; a cache that is checked before use
//	lookups/              a lookup a day from each log, at which a pack for a period can end; and an ended log's last word
//	rotation.json         if the log rotates, its files and the hashes of their records
//	retired/              the keys and last receipts of earlier series
//
// The log is the only source of truth, so nothing but rotation.json is written before
// a statement is sent. After a lost answer or a crash, the next statement is refused as not
// following the latest, and the install looks that up and builds on it. For the
// same reason anchoring goes on, with a warning, while the folder cannot be written.
//
// An error that is an [oatr.Fault] is an alarm: the chain cannot be anchored
// until somebody acts. One that wraps [client.ErrUnreachable] may pass unaided.
//
// # How the files fit together
//
// Each operation is a session (session.go), which reads the state afresh and finds
// out which statement is the latest. It holds the chain against that statement
// (read.go), and then either reports (status.go) or sends the next statement
// (send.go). submit.go locks and retries around that, close.go adds what only a
// close needs, and watch.go and watch_home.go repeat it for many homes, which share watch_commons.go.
// lookups.go keeps the daily lookups beside all three, and rotation.go the ledger of a log that rotates.
// move.go takes an install whose log has ended to a live one.
//
// Package internal/source knows how a home and a plain log differ, and package
// internal/statedir the formats of the state folder's files.
package install
