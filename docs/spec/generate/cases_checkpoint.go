package main

import "filippo.io/mldsa"

// checkpointCases give one true inclusion proof under many checkpoints (3.3 to 3.5).
func (s suite) checkpointCases() {
	s.checkpointsAndTheirQuorum()
	s.checkpointsAndTheirNotes()
}

// These cosigners have their time in their name.
var (
	aAt30 = witness("a", 30)
	bAt10 = witness("b", 10)
	cAt20 = witness("c", 20)
)

// usualLeaves are those of the usual log, before its epoch.
var usualLeaves = usualLog(chain(6)).leaves

// receiptUnder returns the receipt for index 2 of usualLeaves, with any checkpoint.
func receiptUnder(checkpoint string) string { return receipt(usualLeaves, 2, checkpoint) }

// checkpointsAndTheirQuorum show which cosignatures count, and which time they give.
func (s suite) checkpointsAndTheirQuorum() {
	text := headOf(origin, usualLeaves)
	good := checkpoint(text, aAt30, bAt10)

	s.addReceipt("time-two-of-three", "3.5", textCase{
		about:  "The time is that of the second earliest cosignature.",
		input:  receiptUnder(checkpoint(text, cAt20, aAt30, bAt10)),
		expect: verdict{holds, cosigned(20, "a", "b", "c")},
	})
	s.addReceipt("time-nested-groups", "3.5", textCase{
		about:  "The quorum needs both groups: x is satisfied at 10, and y at 25.",
		policy: parties + witnessLines("d") + "group x any a b\ngroup y all c d\ngroup both all x y\nquorum both\n",
		input:  receiptUnder(checkpoint(text, aAt30, bAt10, cAt20, witness("d", 25))),
		expect: verdict{holds, cosigned(25, "a", "b", "c", "d")},
	})
	s.addReceipt("quorum-none", "3.5", textCase{
		about:  "Under quorum none a receipt holds, and has no time.",
		policy: parties + "quorum none\n",
		input:  receiptUnder(good),
		expect: verdict{holds, object{"time": nil}},
	})
	s.addReceipt("quorum-missed", "3.5 quorum", textCase{
		about:  "One witness cosigned, and two are needed.",
		input:  receiptUnder(checkpoint(text, aAt30)),
		expect: verdict{fails("untrusted")},
	})
	s.addReceipt("quorum-one-witness-twice", "3.5 quorum", textCase{
		about:  "One witness cosigned twice.",
		input:  receiptUnder(checkpoint(text, aAt30, witness("a", 40))),
		expect: verdict{fails("untrusted")},
	})
	s.addReceipt("cosigned-at-time-zero", "3.4", textCase{
		about:  "A cosignature with the time 0 does not count.",
		input:  receiptUnder(checkpoint(text, aAt30, witness("b", -startTime))),
		expect: verdict{fails("untrusted")},
	})
	s.addReceipt("cosigned-after-9999", "3.4", textCase{
		about:  "A signature dated after the year 9999 is left out, and is no error.",
		input:  receiptUnder(checkpoint(text, aAt30, bAt10, witness("c", 253402300800-startTime))),
		expect: verdict{holds, cosigned(30, "a", "b")},
	})

	keyOfQ, lineOfQ := cosignWithMLDSA(usualLeaves, 40)
	s.addReceipt("ml-dsa-44", "3.4", textCase{
		about:  "The quorum needs a witness with an ML-DSA-44 key.",
		policy: parties + "witness q " + keyOfQ + "\ngroup both all a q\nquorum both\n",
		input:  receiptUnder(checkpoint(text, aAt30) + lineOfQ),
		expect: verdict{holds, cosigned(40, "a", "q"), object{"needs": "ml-dsa-44"}},
	})
}

// checkpointsAndTheirNotes vary the signed note: its text, and its signature lines.
func (s suite) checkpointsAndTheirNotes() {
	text := headOf(origin, usualLeaves)
	good := checkpoint(text, aAt30, bAt10)

	// These have something in their note that a verifier passes over.
	s.addReceipt("checkpoint-extension", "3.3", textCase{
		about:  "The text has an extension line.",
		input:  receiptUnder(checkpoint(text+"note\n", aAt30, bAt10)),
		expect: verdict{holds},
	})
	s.addReceipt("checkpoint-unknown-signer", "3.3", textCase{
		about:  "A false signature by a stranger is ignored.",
		input:  receiptUnder(good + witness("z", 5)("other\n")),
		expect: verdict{holds, cosigned(30, "a", "b")},
	})
	s.addReceipt("checkpoint-second-line-of-key", "3.3", textCase{
		about:  "Only a key's first line is looked at.",
		input:  receiptUnder(good + witness("a", 5)("other\n")),
		expect: verdict{holds, cosigned(30, "a", "b")},
	})

	// These have a note that is malformed, false, or not the policy's.
	s.addReceipt("checkpoint-size-padded", "3.3 checkpoint-head", textCase{
		about:  "The size has a leading zero.",
		input:  receiptUnder(checkpoint(replaceFirst(text, "\n4\n", "\n04\n"), aAt30, bAt10)),
		expect: verdict{refused},
	})
	s.addReceipt("checkpoint-other-log", "3.3 checkpoint-origin", textCase{
		about:  "The checkpoint is of a log that the policy does not name.",
		input:  receiptUnder(checkpoint(headOf(secondOrigin, usualLeaves), aAt30, bAt10)),
		expect: verdict{fails("untrusted")},
	})
	s.addReceipt("checkpoint-hyphen", "3.3 checkpoint-note", textCase{
		about:  "A signature line starts with a hyphen.",
		input:  receiptUnder(replaceFirst(good, "— b.example", "- b.example")),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("checkpoint-empty-extension", "3.3 checkpoint-note", textCase{
		about:  "The signed text has an empty line.",
		input:  receiptUnder(checkpoint(text+"\nnote\n", aAt30, bAt10)),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("checkpoint-false-cosignature", "3.3 checkpoint-signature", textCase{
		about:  "A known witness's signature is false, though the others make a quorum.",
		input:  receiptUnder(good + cAt20(text+"other\n")),
		expect: verdict{fails("bad-proof")},
	})
	falseLogLine := signatureLine(origin, logKey+key(origin).public(), key(origin).sign("other\n"))
	s.addReceipt("checkpoint-false-log-signature", "3.3 checkpoint-signature", textCase{
		about:  "The log's signature is over another text.",
		input:  receiptUnder(text + "\n" + falseLogLine + aAt30(text) + bAt10(text)),
		expect: verdict{fails("bad-proof")},
	})
	s.addReceipt("checkpoint-without-log", "3.3 checkpoint-log", textCase{
		about:  "A quorum cosigned, and the log did not sign.",
		input:  receiptUnder(text + "\n" + aAt30(text) + bAt10(text)),
		expect: verdict{fails("untrusted")},
	})
}

// cosignWithMLDSA returns the verifier key of the witness q, and its signature line for a checkpoint of leaves (3.4).
func cosignWithMLDSA(leaves tree, seconds int64) (verifierKey, line string) {
	const name = "q.example"
	private := must(mldsa.NewPrivateKey(mldsa.MLDSA44(), []byte(key("q").seed())))
	typed := "\x06" + string(private.PublicKey().Bytes())
	withLength := func(s string) string { return string([]byte{byte(len(s))}) + s }
	timestamp := be64(startTime + seconds)
	message := "subtree/v1\n\x00" + withLength(name) + timestamp + withLength(origin) +
		be64(0) + be64(int64(len(leaves))) + leaves.root()
	signature := must(private.SignDeterministic([]byte(message), nil))
	return vkey(name, typed), signatureLine(name, typed, timestamp+string(signature))
}
