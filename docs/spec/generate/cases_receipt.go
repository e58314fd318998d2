package main

import "strings"

// receiptCases are about a receipt's layout and its inclusion proof (4.4, 4.5).
func (s suite) receiptCases() {
	// The close has index 4, and the epoch 5.
	mainLog := usualLog(chain(6)).close(agent, chain(6), 400).epoch(epochTime)
	s.receiptsThatHold(mainLog)
	s.receiptsThatWereChanged(mainLog)
}

// receiptsThatHold are for each kind of leaf.
func (s suite) receiptsThatHold(mainLog *log) {
	s.addReceipt("good", "4.5", textCase{
		about: "The receipt for a statement of four records.",
		input: mainLog.receipt(2),
		expect: verdict{
			holds,
			cosigned(300, "a", "b"),
			object{"log": origin, "index": 2, "statement": object{"install": agent.id(), "records": 4, "closed": false}},
		},
	})
	s.addReceipt("closing", "4.5", textCase{
		about:  "The receipt for a statement that ends its series.",
		input:  mainLog.receipt(4),
		expect: verdict{holds, object{"statement": object{"records": 6, "closed": true}}},
	})
	s.addReceipt("of-epoch", "4.5", textCase{
		about:  "The leaf is not a statement.",
		input:  mainLog.receipt(5),
		expect: verdict{holds, object{"index": 5, "statement": nil}},
	})
}

// receiptsThatWereChanged are refused if they are out of their layout, and fail if their proof is false.
func (s suite) receiptsThatWereChanged(mainLog *log) {
	good := mainLog.receipt(2)
	extra := "extra " + b64(mainLog.leaves[2]) + "\n"
	hash := b64(mainLog.leaves[:2].root()) // one of the proof's
	// The next digit of base64 after a hash's last one spells the same bytes, with an unused bit set.
	withUnusedBit := hash[:42] + string(hash[42]+1) + "="

	s.addReceipt("crlf", "1.3 exact-lines", textCase{
		about:  "The line ends became CRLF.",
		input:  crlf(good),
		expect: verdict{refused},
	})
	s.addReceipt("byte-order-mark", "1.3 exact-lines", textCase{
		about:  "A byte-order mark was added.",
		input:  bom + good,
		expect: verdict{refused},
	})
	s.addReceipt("no-final-newline", "1.3 exact-lines", textCase{
		about:  "The last LF is gone.",
		input:  strings.TrimSuffix(good, "\n"),
		expect: verdict{refused},
	})
	s.addReceipt("index-padded", "1.3 exact-number", textCase{
		about:  "The index has a leading zero.",
		input:  replaceFirst(good, "index 2", "index 02"),
		expect: verdict{refused},
	})
	s.addReceipt("base64-unused-bits", "1.3 exact-base64", textCase{
		about:  "A hash of the proof has an unused bit set.",
		input:  replaceFirst(good, hash, withUnusedBit),
		expect: verdict{refused},
	})
	s.addReceipt("lines-out-of-order", "4.4 receipt-layout", textCase{
		about:  "The index comes before the extra line.",
		input:  replaceFirst(good, extra+"index 2\n", "index 2\n"+extra),
		expect: verdict{refused},
	})
	s.addReceipt("no-extra", "4.4 receipt-extra", textCase{
		about:  "A tlog-proof without its leaf.",
		input:  replaceFirst(good, extra, ""),
		expect: verdict{refused},
	})
	s.addReceipt("other-leaf", "4.4 receipt-inclusion", textCase{
		about:  "Another true statement was put in the leaf's place.",
		input:  replaceFirst(good, extra, "extra "+b64(mainLog.leaves[3])+"\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("other-index", "4.4 receipt-inclusion", textCase{
		about:  "The index was changed.",
		input:  replaceFirst(good, "index 2", "index 1"),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("proof-too-long", "4.4 receipt-inclusion", textCase{
		about:  "The proof has one hash too many.",
		input:  replaceFirst(good, hash+"\n", hash+"\n"+hash+"\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("false-and-without-quorum", "4.4 receipt-inclusion", textCase{
		about:  "The proof is checked before the quorum.",
		input:  replaceFirst(mainLog.receipt(2, witness("a", 300)), "index 2", "index 1"),
		expect: verdict{fails("bad-proof")},
	})
}
