package main

import "strings"

// statementCases give true receipts for statements, most of which are out of their format (4.1).
func (s suite) statementCases() {
	s.statementsAtTheEdges()
	s.statementsOutOfFormat()
	s.statementsWithWrongSignatures()
}

const originLine = "log " + origin + "\n"

// The cases start from the texts of two first statements: one of two records, and one of none.
var (
	textOfTwo  = statementText(agent, chain(2), originLine)
	textOfNone = statementText(agent, nil, originLine)
)

// textOfSize pads the origin, so that the signed statement has n bytes.
func textOfSize(n int) string {
	padding := strings.Repeat("x", n-len(agent.statement(textOfTwo)))
	return replaceFirst(textOfTwo, origin, origin+padding)
}

// statementsAtTheEdges hold, and are as small or as large as the format allows.
func (s suite) statementsAtTheEdges() {
	head := headLine(chain(2))

	s.addLeaf("statement-private", "4.1", textCase{
		about:  "A statement with no head line.",
		input:  agent.statement(replaceFirst(textOfTwo, head, "")),
		expect: verdict{holds},
	})
	s.addLeaf("statement-of-nothing", "4.1", textCase{
		about:  "A statement at seq 0.",
		input:  agent.statement(textOfNone),
		expect: verdict{holds},
	})
	s.addLeaf("statement-longest", "4.1", textCase{
		about:  "A statement of exactly 4,096 bytes.",
		input:  agent.statement(textOfSize(4096)),
		expect: verdict{holds},
	})
	s.addLeaf("statement-greatest-seq", "4.1", textCase{
		about:  "The seq is 2^53 - 1.",
		input:  agent.statement(replaceFirst(textOfTwo, "\n2\n", "\n9007199254740991\n")),
		expect: verdict{holds},
	})
}

// statementsOutOfFormat have a true signature on a text that the format does not allow.
func (s suite) statementsOutOfFormat() {
	head := headLine(chain(2))

	s.addLeaf("statement-upper-case-head", "1.3 exact-hex", textCase{
		about:  "The head is in upper case. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfTwo, head[5:], strings.ToUpper(head[5:]))),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-log-and-prev", "4.1 statement-layout", textCase{
		about:  "It has both a log and a prev line. The install signed it so.",
		input:  agent.statement(textOfTwo + "prev " + b64(zeros) + "\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-head-after-log", "4.1 statement-layout", textCase{
		about:  "Two lines changed places. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfTwo, head+originLine, originLine+head)),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-unknown-line", "4.1 statement-layout", textCase{
		about:  "It has a line that the format does not. The install signed it so.",
		input:  agent.statement(textOfTwo + "note x\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-too-long", "4.1 statement-size", textCase{
		about:  "It has 4,097 bytes. The install signed it so.",
		input:  agent.statement(textOfSize(4097)),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-seq-too-great", "4.1 statement-seq", textCase{
		about:  "The seq is 2^53. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfTwo, "\n2\n", "\n9007199254740992\n")),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-root-at-zero", "4.1 statement-empty", textCase{
		about:  "At seq 0, the root is 32 zero bytes. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfNone, b64(hashOf("")), b64(zeros))),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-head-at-zero", "4.1 statement-empty", textCase{
		about:  "At seq 0, there is a head. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfNone, originLine, head+originLine)),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-first-with-proof", "4.1 statement-first", textCase{
		about:  "A first statement has a proof. The install signed it so.",
		input:  agent.statement(textOfTwo + "proof " + b64(zeros) + "\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-origin-with-tab", "4.1 statement-origin", textCase{
		about:  "The origin holds a tab. The install signed it so.",
		input:  agent.statement(replaceFirst(textOfTwo, origin, "log\texample")),
		expect: verdict{fails("bad-proof")},
	})
}

// statementsWithWrongSignatures have a good text, and a wrong signature line.
func (s suite) statementsWithWrongSignatures() {
	good := agent.statement(textOfTwo)

	s.addLeaf("statement-two-signatures", "4.1 statement-layout", textCase{
		about:  "The signature line is there twice.",
		input:  good + good[len(textOfTwo)+1:],
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-key-id", "4.1 statement-key", textCase{
		about:  "The key id is that for type 0x04.",
		input:  textOfTwo + "\n" + signatureLine(statementPrefix+agent.id(), witnessKey+agent.public(), agent.sign(textOfTwo)),
		expect: verdict{fails("bad-proof")},
	})
	s.addLeaf("statement-forged", "4.5 receipt-statement", textCase{
		about:  "The log holds a statement that another key signed.",
		input:  withSignature(textOfTwo, agent.public(), key("forger").sign(textOfTwo)),
		expect: verdict{fails("bad-proof")},
	})
}
