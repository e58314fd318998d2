package main

// replayCases are for the rules (4.3), and for the replay of a whole log (5.3).
func (s suite) replayCases() {
	s.replaysOfHonestLogs()
	s.replaysWithInertStatements()
	s.replaysOfLogsThatCheat()
}

// accepts lists the indexes of the statements that the rules accept.
func accepts(indexes ...any) object { return object{"accepted": append(list{}, indexes...)} }

// begunLog has one statement, of the agent's first three records.
func begunLog() *log { return newLog(origin).anchor(agent, chain(3), 0) }

// begunLogWith has one more leaf, which is not accepted.
func begunLogWith(leaf string) *log {
	l := begunLog()
	l.put(leaf, 0)
	return l
}

// replaysOfHonestLogs have each kind of leaf.
func (s suite) replaysOfHonestLogs() {
	six := chain(6)

	s.addHonestReplay("series", "4.3", logCase{
		about: "An epoch of nothing; statements at seq 0, 1 and 6; a heartbeat; a close; an epoch.",
		input: newLog(origin).epoch(0).
			anchor(agent, nil, 0).anchor(agent, six[:1], 0).anchor(agent, six, 0).
			anchor(agent, six, 0).
			close(agent, six, 0).
			epoch(0),
		expect: verdict{accepts(1, 2, 3, 4, 5)},
	})
	s.addHonestReplay("map", "5.1", logCase{
		about:  "Three installs, two of which share three bits of their map keys.",
		input:  crowdedLog(),
		expect: verdict{accepts(0, 1, 2)},
	})
	s.addHonestReplay("unknown-leaf", "5.3", logCase{
		about:  "A leaf of another kind is inert.",
		input:  begunLogWith("anchorlog/epoch/v2\n").epoch(0),
		expect: verdict{accepts(0)},
	})

	outOfOrder := begunLog()
	earlyEpoch := outOfOrder.epochLeaf()
	outOfOrder.anchor(agent, six, 0).epoch(0).put(earlyEpoch, 0)
	s.addHonestReplay("epochs-out-of-order", "5.2", logCase{
		about:  "The last epoch is about a smaller size than the one before, and has no cosignature.",
		input:  outOfOrder,
		expect: verdict{accepts(0, 1)},
	})
}

// replaysWithInertStatements have a truly signed statement that breaks a rule. That is no fault of the log,
// so the replay holds, and passes over the statement.
func (s suite) replaysWithInertStatements() {
	six := chain(6)
	changed := chain(6, `"n":1`, `"n":9`)
	first := begunLog().latest(agent)
	next := func(lines []string) string { return agent.statement(begunLog().next(agent, lines)) }

	s.addHonestReplay("rule-other-log", "4.3 rule-log", logCase{
		about:  "A first statement names another log.",
		input:  begunLogWith(key("b").statement(newLog(secondOrigin).next("b", six))),
		expect: verdict{accepts(0)},
	})
	s.addHonestReplay("rule-no-first", "4.3 rule-first", logCase{
		about:  "An unknown install starts with a prev line.",
		input:  begunLogWith(key("b").statement(statementText("b", six, follows(first, 3, six)))),
		expect: verdict{accepts(0)},
	})
	s.addHonestReplay("rule-first-again", "4.3 rule-prev", logCase{
		about:  "A known install starts afresh.",
		input:  begunLogWith(agent.statement(newLog(origin).next(agent, changed))),
		expect: verdict{accepts(0)},
	})

	raced := begunLog().anchor(agent, six[:3], 0)
	raced.put(next(six), 0)
	s.addHonestReplay("rule-lost-race", "4.3 rule-prev", logCase{
		about:  "Two statements follow the same one. The second is inert, and the series goes on.",
		input:  raced.anchor(agent, six, 0),
		expect: verdict{accepts(0, 1, 3)},
	})

	closed := begunLog().close(agent, six[:3], 0)
	closed.put(agent.statement(closed.next(agent, six)), 0)
	s.addHonestReplay("rule-after-close", "4.3 rule-closed", logCase{
		about:  "A statement follows a close.",
		input:  closed,
		expect: verdict{accepts(0, 1)},
	})
	s.addHonestReplay("rule-fewer-records", "4.3 rule-seq", logCase{
		about:  "The seq goes down.",
		input:  begunLogWith(next(six[:2])),
		expect: verdict{accepts(0)},
	})
	s.addHonestReplay("rule-rewritten", "4.3 rule-proof", logCase{
		about:  "The proof is of a chain with another first record.",
		input:  begunLogWith(next(changed)),
		expect: verdict{accepts(0)},
	})
	s.addHonestReplay("rule-heartbeat-rewritten", "4.3 rule-proof", logCase{
		about:  "The seq stays, and the root changes.",
		input:  begunLogWith(next(changed[:3])),
		expect: verdict{accepts(0)},
	})
	s.addHonestReplay("rule-heartbeat-with-proof", "4.3 rule-proof", logCase{
		about:  "A heartbeat has a proof.",
		input:  begunLogWith(agent.statement(begunLog().next(agent, six[:3]) + hashLines("proof ", []string{zeros}))),
		expect: verdict{accepts(0)},
	})
}

// replaysOfLogsThatCheat have a leaf at index 1 that no honest log adds.
func (s suite) replaysOfLogsThatCheat() {
	mainLog := begunLog()
	root := mapHash(mainLog.entries, 0)
	text := mainLog.next(agent, chain(6))

	s.addReplay("forged-statement", "5.3 replay-statement", logCase{
		about:  "The log added a statement that the install did not sign.",
		input:  begunLogWith(withSignature(text, agent.public(), key("forger").sign(text))),
		expect: verdict{fails("forged-statement"), object{"index": 1}},
	})
	s.addReplay("epoch-unsigned", "5.2 epoch-layout", logCase{
		about:  "The checkpoint has no signature lines.",
		input:  begunLogWith(epochLeaf(root, headOf(origin, mainLog.leaves))),
		expect: verdict{fails("wrong-epoch"), object{"index": 1}},
	})
	s.addReplay("epoch-other-log", "5.2 epoch-origin", logCase{
		about:  "The checkpoint is of another log.",
		input:  begunLogWith(epochLeaf(root, checkpoint(headOf(secondOrigin, mainLog.leaves)))),
		expect: verdict{fails("wrong-epoch"), object{"index": 1}},
	})
	s.addReplay("epoch-too-large", "5.2 epoch-size", logCase{
		about:  "The checkpoint claims the epoch itself.",
		input:  begunLogWith(epochLeaf(root, checkpoint(replaceFirst(headOf(origin, mainLog.leaves), "\n1\n", "\n2\n")))),
		expect: verdict{fails("wrong-epoch"), object{"index": 1}},
	})
	s.addReplay("epoch-other-tree", "5.2 epoch-root", logCase{
		about:  "The checkpoint is of other leaves.",
		input:  begunLogWith(epochLeaf(root, checkpoint(headOf(origin, tree{"other"})))),
		expect: verdict{fails("wrong-epoch"), object{"index": 1}},
	})
	s.addReplay("epoch-hides-install", "5.2 epoch-map", logCase{
		about:  "The map is empty, though a statement was accepted.",
		input:  begunLogWith(epochLeaf(zeros, checkpoint(headOf(origin, mainLog.leaves)))),
		expect: verdict{fails("wrong-epoch"), object{"index": 1}},
	})
}
