package main

// lookupCases are for the verifying of one lookup (5.5), and for what an audit makes of it (7.2).
func (s suite) lookupCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.lookupsOfEntriesAndAbsences(mainLog, six)
	s.lookupsAndTheirAge(mainLog)
	s.lookupsThatWereChanged(mainLog, six)
	s.lookupsFromLogsThatCheat(mainLog, six)
}

// idOf has the auditor give k's id in place of the agent's.
func idOf(k key) object { return object{"installs": list{k.id()}} }

// lookupWithEpoch returns the usual log's lookup, with any leaf for its epoch.
func lookupWithEpoch(leaf string) string {
	l := usualLog(chain(6))
	l.put(leaf, epochTime+10)
	return l.lookup(agent)
}

// lookupCosignedBy returns the usual log's lookup, with these cosigners on the checkpoint in its epoch.
func lookupCosignedBy(cosigners ...cosigner) string {
	return lookupWithEpoch(usualLog(chain(6)).epochLeaf(cosigners...))
}

// lookupWithStatement returns a lookup from a log that took any leaf for the agent's latest statement.
func lookupWithStatement(leaf string) string {
	l := newLog(origin)
	l.accept(agent, leaf, 100)
	return l.epoch(epochTime).lookup(agent)
}

// lookupsOfEntriesAndAbsences are true, and end in each way that a path through the map can.
func (s suite) lookupsOfEntriesAndAbsences(mainLog *log, six []string) {
	anchor := object{
		"install":   agent.id(),
		"log":       origin,
		"asOf":      stamp(599),
		"latest":    object{"index": 3, "records": 6, "root": b64(recordsTree(six).root()), "closed": false},
		"cosigners": list{object{"name": "a", "time": stamp(599)}, object{"name": "b", "time": stamp(600)}},
	}
	s.addLookup("good", "5.5", textCase{
		about:  "The latest statement, as of the epoch's checkpoint and not the receipt's.",
		input:  mainLog.lookup(agent),
		expect: verdict{holds, asOf(599), object{"anchored": 6, "anchors": list{anchor}}},
	})

	// Of these keys, the crowded log has only the first.
	deep := keyUnder(0, 0, 0, 1)
	beside := keyUnder(1, 1)
	nowhere := keyUnder(0, 1)
	absent := object{"anchored": 0, "anchors": list{object{"latest": nil}}}
	s.addLookup("deep", "5.5", textCase{
		about:  "The path has four hashes, two of them of empty sides.",
		input:  crowdedLog().lookup(deep),
		given:  idOf(deep),
		expect: verdict{holds, object{"anchored": 1}},
	})
	s.addLookup("absent-other", "7.2 audit-known", textCase{
		about:  "The way ends at another install's entry.",
		input:  crowdedLog().lookup(beside),
		given:  idOf(beside),
		expect: verdict{fails("never-anchored"), absent},
	})
	s.addLookup("absent-empty", "7.2 audit-known", textCase{
		about:  "The way ends at no entry.",
		input:  crowdedLog().lookup(nowhere),
		given:  idOf(nowhere),
		expect: verdict{fails("never-anchored"), absent},
	})
	s.addLookup("absent-empty-log", "7.2 audit-known", textCase{
		about:  "The map is empty, and so is the path.",
		input:  newLog(origin).epoch(epochTime).lookup(agent),
		expect: verdict{fails("never-anchored"), absent},
	})
	s.addLookup("absent-and-stale", "7.2 audit-fresh", textCase{
		about:  "An old proof of absence accuses nobody.",
		input:  newLog(origin).epoch(-1).lookup(agent),
		expect: verdict{fails("stale"), absent},
	})
}

// lookupsAndTheirAge are true. Their as-of time is too old, just fresh enough, or not vouched for.
func (s suite) lookupsAndTheirAge(mainLog *log) {
	good := mainLog.lookup(agent)

	s.addLookup("fresh-to-the-second", "7.2", textCase{
		about:  "The as-of time is exactly 15 minutes ago.",
		input:  good,
		given:  object{"now": stamp(599 + 900)},
		expect: verdict{holds},
	})
	s.addLookup("stale", "7.2 audit-fresh", textCase{
		about:  "The as-of time is 15 minutes and a second ago.",
		input:  good,
		given:  object{"now": stamp(600 + 900)},
		expect: verdict{fails("stale"), asOf(599)},
	})
	s.addLookup("old-but-asked-for", "7.2", textCase{
		about:  "A year later, the auditor settles for the lookup's time.",
		input:  good,
		given:  object{"now": stamp(365 * 86400), "asOf": stamp(599)},
		expect: verdict{holds},
	})
	s.addLookup("one-fresh-cosigner", "7.2 audit-fresh", textCase{
		about:  "One recent cosignature does not make an old quorum fresh.",
		input:  lookupCosignedBy(witness("a", -100), witness("b", -50), witness("c", now)),
		expect: verdict{fails("stale"), asOf(-50)},
	})
	s.addLookup("clock-a-minute-behind", "3.5", textCase{
		about:  "Cosignatures 60 seconds ahead count, and the as-of time is now.",
		input:  lookupCosignedBy(witness("a", now+60), witness("b", now+60)),
		expect: verdict{holds, asOf(now)},
	})
	s.addLookup("future-cosigner-left-out", "3.5", textCase{
		about:  "A cosignature 61 seconds ahead is left out.",
		input:  lookupCosignedBy(witness("a", 500), witness("b", 600), witness("c", now+61)),
		expect: verdict{holds, asOf(500)},
	})
	s.addLookup("future-quorum", "3.5 as-of-future", textCase{
		about:  "The quorum needs a cosignature that is 61 seconds ahead.",
		input:  lookupCosignedBy(witness("a", 600), witness("b", now+61)),
		expect: verdict{fails("untrusted"), object{"asOf": nil}},
	})
	s.addLookup("quorum-none", "3.5 as-of-none", textCase{
		about:  "No witness vouches for a time.",
		policy: parties + "quorum none\n",
		input:  good,
		expect: verdict{fails("untrusted")},
	})
	s.addLookup("other-policy", "3.3 checkpoint-origin", textCase{
		about:  "The policy is of another log.",
		policy: replaceFirst(twoOfThree, logLine(origin), logLine(secondOrigin)),
		input:  good,
		expect: verdict{fails("untrusted")},
	})
}

// lookupsThatWereChanged are put together from true parts, as whoever carries a lookup could do.
func (s suite) lookupsThatWereChanged(mainLog *log, six []string) {
	good := mainLog.lookup(agent)
	own := hashOf(agent.public())
	path, end := mapPath(mainLog.entries, own)

	s.addLookup("crlf", "1.3 exact-lines", textCase{
		about:  "The line ends became CRLF.",
		input:  crlf(good),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("no-index", "5.4 lookup-layout", textCase{
		about:  "The statement has no index line.",
		input:  replaceFirst(good, "index 3\n", ""),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("own-entry-as-other", "5.4 lookup-other", textCase{
		about:  "The install's own entry is passed off as another's.",
		input:  mainLog.lookupOf(agent, path, end, ""),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("other-install", "5.5 lookup-install", textCase{
		about:  "A true lookup of another install.",
		input:  mainLog.lookup("bystander"),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("epoch-not-in-log", "5.5 lookup-receipt", textCase{
		about:  "The epoch's receipt is false.",
		input:  replaceFirst(good, "index 4\n", "index 2\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("receipt-without-quorum", "5.5 lookup-receipt", textCase{
		about:  "One witness cosigned the epoch's receipt.",
		input:  replaceFirst(good, mainLog.receipt(4), mainLog.receipt(4, witness("a", 610))),
		expect: verdict{fails("untrusted")},
	})
	s.addLookup("leaf-not-epoch", "5.5 lookup-epoch", textCase{
		about:  "The receipt is for a statement.",
		input:  usualLog(six).lookup(agent),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("older-statement", "5.5 lookup-path", textCase{
		about:  "An earlier statement was put in the latest's place.",
		input:  mainLog.lookupOf(agent, path, []entry{{own, mainLog.leaves[2], 2}}, own),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("statement-dropped", "5.5 lookup-path", textCase{
		about:  "The end was taken out, to claim that there is no entry.",
		input:  mainLog.lookupOf(agent, path, nil, own),
		expect: verdict{fails("bad-proof")},
	})
}

// lookupsFromLogsThatCheat have true proofs, of an epoch or a map that no honest log makes.
func (s suite) lookupsFromLogsThatCheat(mainLog *log, six []string) {
	laterCheckpoint := checkpoint(headOf(origin, mainLog.leaves), quorum(epochTime)...)
	s.addLookup("epoch-from-later", "5.5 lookup-epoch", textCase{
		about:  "The epoch's checkpoint has more leaves than come before the epoch.",
		input:  lookupWithEpoch(epochLeaf(mapHash(mainLog.entries, 0), laterCheckpoint)),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("epoch-without-quorum", "5.5 lookup-checkpoint", textCase{
		about:  "One witness cosigned the epoch's own checkpoint.",
		input:  lookupCosignedBy(witness("a", 600)),
		expect: verdict{fails("untrusted")},
	})

	// The log commits to a map that has the entry of right on its left side.
	left, right := keyUnder(0), keyUnder(1)
	crooked := newLog(origin).anchor(right, six, 100)
	crookedMap := hashOf("\x03" + crooked.entries[0].hash() + zeros)
	crookedCheckpoint := checkpoint(headOf(origin, crooked.leaves), quorum(epochTime)...)
	crooked.put(epochLeaf(crookedMap, crookedCheckpoint), epochTime+10)
	s.addLookup("other-off-the-way", "5.5 lookup-prefix", textCase{
		about:  "The hashes lead to the root, but the other entry cannot lie on this way.",
		input:  crooked.lookupOf(left, []string{zeros}, crooked.entries, ""),
		given:  idOf(left),
		expect: verdict{fails("bad-proof")},
	})

	beyond := newLog(origin).anchor(agent, six, 100)
	beyond.entries[0].index = 1
	s.addLookup("index-beyond-checkpoint", "5.5 lookup-index", textCase{
		about:  "The entry's index is the checkpoint's size.",
		input:  beyond.epoch(epochTime).lookup(agent),
		expect: verdict{fails("bad-proof")},
	})

	text := newLog(origin).next(agent, six)
	s.addLookup("statement-forged", "5.5 lookup-statement", textCase{
		about:  "The statement in the map is signed by another key.",
		input:  lookupWithStatement(withSignature(text, agent.public(), key("forger").sign(text))),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("statement-of-other-install", "5.5 lookup-statement", textCase{
		about:  "The statement in the map is another install's.",
		input:  lookupWithStatement(mainLog.leaves[0]),
		expect: verdict{fails("bad-proof")},
	})
	s.addLookup("statement-for-other-log", "5.5 lookup-statement", textCase{
		about:  "The statement in the map names another log.",
		input:  lookupWithStatement(agent.statement(newLog(secondOrigin).next(agent, six))),
		expect: verdict{fails("bad-proof")},
	})
}
