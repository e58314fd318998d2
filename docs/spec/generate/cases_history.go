package main

import "strings"

// historyCases are for a history's file (11.1), and for what its earlier policies count for (11.2, 11.3).
func (s suite) historyCases() {
	six := chain(6)
	life := newLongLife(six)
	s.historiesAsSaved(life)
	s.historiesThatAreRefused(life)
	s.receiptsUnderEarlierPolicies(life)
	s.receiptsOutsideThePins(life)
	s.packsUnderEarlierPolicies(life, six)
	s.lookupsUnderEarlierPolicies(life, six)
	s.endsThatAreRefused(six)
	s.logsThatEnded(six)
	s.lateStatements()
	s.installsThatMoved(six)
	s.fleetsThatMoved()
	s.fleetsWithLateStatements()
}

// historiesAsSaved have been through an editor.
func (s suite) historiesAsSaved(life longLife) {
	good := life.pinnedReceipt(0, "a", 150, life.firstPin)
	dated := verdict{holds, under(1, cosigned(150, "a"))}
	spaced := strings.NewReplacer("earlier ", "\n# replaced\n earlier\t", "pin ", "pin  ", "/v1\n", "/v1 \n").Replace(life.history)
	s.addReceipt("history-saved-again", "11.1", textCase{
		about:  "A history with a byte-order mark, CRLF, tabs, comments from its first line on, and no last line end.",
		policy: bom + crlf("# ours\n\n"+strings.TrimSuffix(spaced, "\n")),
		input:  good,
		expect: dated,
	})
	s.addReceipt("history-in-utf-16", "11.1", textCase{
		about:  "A history that was saved as UTF-16.",
		policy: utf16(life.history),
		input:  good,
		expect: dated,
	})
	s.addReceipt("history-64-earlier-policies", "11.1", textCase{
		about:  "A history with as many earlier policies as it may have. They are all alike, so the newest counts.",
		policy: historyHeader + witnessedBy("c") + strings.Repeat(earlier(200)+witnessedBy("a")+pin(life.firstPin), 64),
		input:  good,
		expect: verdict{holds, under(64, cosigned(150, "a"))},
	})
	s.addReceipt("history-of-one-part", "11.1", textCase{
		about:  "A history with no earlier policy.",
		policy: historyHeader + witnessedBy("c"),
		input:  life.receipt(5, witness("c", 390)),
		expect: verdict{holds, under(nil, cosigned(390, "c"))},
	})
}

// A refusedHistory is a case whose history is refused, whatever the evidence.
type refusedHistory struct{ name, breaks, about, history string }

func (s suite) addRefusedHistories(receipt string, cases []refusedHistory) {
	for _, c := range cases {
		source := strings.TrimSpace("11.1 " + c.breaks)
		s.addReceipt("history-"+c.name, source, textCase{about: c.about, policy: c.history, input: receipt, expect: verdict{refused}})
	}
}

// historiesThatAreRefused come with a receipt that holds under their first part.
func (s suite) historiesThatAreRefused(life longLife) {
	today := historyHeader + witnessedBy("c")
	pinned := pin(life.firstPin)
	part := earlier(200) + witnessedBy("a") + pinned
	changed := func(from, to string) string { return today + replaceFirst(part, from, to) }
	s.addRefusedHistories(life.receipt(5, witness("c", 390)), []refusedHistory{
		{"without-header", "", "The first line is gone, so the file is no history.", witnessedBy("c") + part},
		{"later-version", "", "The first line names another version.", replaceFirst(today, "/v1\n", "/v2\n")},
		{"part-without-quorum", "history-part", "An earlier policy has no quorum line.", changed("quorum a\n", "")},
		{"name-of-other-part", "history-part", "An earlier policy names today's witness.", changed("quorum a\n", "quorum c\n")},
		{"time-with-zone", "history-line", "The time has +00:00 in place of Z.", changed("Z\n", "+00:00\n")},
		{"time-with-fraction", "history-line", "The time has a fraction of a second.", changed("Z\n", ".5Z\n")},
		{"no-such-day", "history-line", "The time is on 30 February.", changed("-08-02T", "-02-30T")},
		{"pin-today", "history-line", "Today's policy has a pin.", today + pinned},
		{"pin-before-log", "history-line", "A pin comes before its log.", today + earlier(200) + pinned + witnessedBy("a")},
		{"pin-twice", "history-line", "A log has two pins in one part.", today + part + pinned},
		{"pin-size-padded", "history-line", "A pin's size has a leading zero.", changed(origin+" 2 ", origin+" 02 ")},
		{"65-earlier-policies", "", "There is one earlier policy too many.", today + strings.Repeat(part, 65)},
		{"without-pin", "history-pin", "The log of an earlier policy has no pin.", changed(pinned, "")},
	})
}

// receiptsUnderEarlierPolicies have the time that their own day's witness gave them.
func (s suite) receiptsUnderEarlierPolicies(life longLife) {
	add := func(name, about, receipt string, dated object) {
		s.addReceipt("history-"+name, "11.2", textCase{about: about, policy: life.history, input: receipt, expect: verdict{holds, dated}})
	}
	byA := life.receipt(0, witness("a", 150))
	add("second-policy", "A receipt from between the two changes, with its pin line.",
		life.pinnedReceipt(2, "b", 300, life.secondPin), under(2, cosigned(300, "b")))
	add("at-the-pin", "The checkpoint is the pinned one, and needs no pin line.",
		life.receipt(1, witness("a", 160)), under(1, cosigned(160, "a")))
	add("both-pin-lines", "The checkpoint is within both earlier policies, and has the quorum of the older.",
		byA+pinLine(1, life.secondPin)+pinLine(1, life.firstPin), under(1, cosigned(150, "a")))
	add("newest-first", "The checkpoint has the quorum of both earlier policies, and the newer one counts.",
		life.receipt(1, witness("a", 160), witness("b", 210))+pinLine(2, life.secondPin), under(2, cosigned(210, "b")))
	add("today-first", "The checkpoint is pinned, and has today's quorum too.",
		life.receipt(1, witness("a", 160), witness("c", 360)), under(nil, cosigned(360, "c")))
	add("useless-pin-line", "A pin line that proves nothing, on a checkpoint that needs none.",
		life.receipt(5, witness("c", 390))+pinLineOf(2, zeros), under(nil, cosigned(390, "c")))
	add("pin-line-half-a-hash", "A line with half a hash is no proof for the pin, so the next one counts.",
		byA+pinLineOf(2, zeros[:16])+pinLine(1, life.firstPin), under(1, cosigned(150, "a")))
	add("last-minute", "A witness cosigned 60 seconds after it was replaced.",
		life.pinnedReceipt(0, "a", 260, life.firstPin), under(1, cosigned(260, "a")))

	newKey := "log " + vkey(origin, logKey+key("new").public()) + "\n"
	rekeyed := historyHeader + newKey + witnessLines("a") + "quorum a\n" + earlier(200) + witnessedBy("a") + pin(life.firstPin)
	s.addReceipt("history-log-key-changed", "11.2", textCase{
		about:  "The log's key was changed, and its witness stayed.",
		policy: rekeyed,
		input:  byA + pinLine(1, life.firstPin),
		expect: verdict{holds, under(1, cosigned(150, "a"))},
	})
	s.addReceipt("history-old-log-key", "11.2 pin-within", textCase{
		about:  "The log's old key signs a tree that goes beyond its pin.",
		policy: rekeyed,
		input:  life.receipt(2, witness("a", 190)),
		expect: verdict{fails("untrusted")},
	})
	s.addReceipt("pin-line-under-policy", "11.2", textCase{
		about:  "Under a policy that is no history, a pin line is the line of an unknown key.",
		policy: witnessedBy("a"),
		input:  byA + pinLine(1, life.firstPin),
		expect: verdict{holds, under(nil, cosigned(150, "a"))},
	})
	s.addReceipt("history-false-cosignature", "3.3 checkpoint-signature", textCase{
		about:  "The checkpoint is within a pin, and that policy's witness signed another text.",
		policy: life.history,
		input:  life.receipt(1, func(string) string { return witness("a", 160)("another text\n") }),
		expect: verdict{fails("bad-proof")},
	})
}

// receiptsOutsideThePins get nothing from an earlier policy, whoever holds its keys.
func (s suite) receiptsOutsideThePins(life longLife) {
	add := func(name, breaks, about, receipt string) {
		c := textCase{about: about, policy: life.history, input: receipt, expect: verdict{fails("untrusted")}}
		s.addReceipt("history-"+name, "11.2 "+breaks, c)
	}
	byA := life.receipt(0, witness("a", 150))
	proof := life.firstPin.consistency(1)
	fork := newLog(origin).anchor(agent, chain(2, "step", "forged"), 150).anchor("bystander", chain(1), 160)

	add("no-pin-line", "pin-within", "An old receipt lacks only its pin line.", byA)
	add("pin-line-of-other-pin", "pin-within", "The pin line is for the pin of a policy that does not have this witness.",
		byA+pinLine(1, life.secondPin))
	add("pin-line-damaged", "pin-within", "The pin line has a wrong hash, which is ignored and not false.", byA+pinLineOf(2, zeros))
	add("pin-line-too-long", "pin-within", "The pin line has one hash too many.", byA+pinLineOf(2, proof[0], proof[0]))
	add("pin-line-second", "pin-within", "Only the first line for a pin counts, and that one is wrong.",
		byA+pinLineOf(2, zeros)+pinLineOf(2, proof...))
	add("old-keys-newer-record", "pin-within", "The first witness's key backdates a statement that came after its pin.",
		life.receipt(2, witness("a", 190))+pinLine(3, life.secondPin)+pinLineOf(2, life.leaves[:3].consistency(2)...))
	add("old-keys-other-tree", "pin-within", "The old keys sign another tree of the pin's size.", fork.receipt(1, witness("a", 160)))
	add("old-keys-other-start", "pin-within", "The old keys sign the start of another tree, with a proof that leads to that tree.",
		fork.pinnedReceipt(0, "a", 150, fork.leaves))
	add("cosigned-too-late", "pin-time", "A witness cosigned 61 seconds after it was replaced.",
		life.pinnedReceipt(0, "a", 261, life.firstPin))
}

// packsUnderEarlierPolicies have a receipt from the days of each of three witnesses.
func (s suite) packsUnderEarlierPolicies(life longLife, six []string) {
	first := life.pinnedReceipt(0, "a", 150, life.firstPin)
	second := life.pinnedReceipt(2, "b", 300, life.secondPin)
	third := life.receipt(5, witness("c", 390))
	good := pack(six, life.log).with(lookupFile, life.todaysLookup).withReceipts(first, second, third)

	s.addPack("history", "11.2", filesCase{
		about:  "The witness was replaced twice, and every record keeps its time.",
		policy: life.history,
		input:  good,
		given:  merged(maxLag(120), maxSilence(210)),
		expect: verdict{
			holds,
			allSixMatch,
			ranges(under(1, recordRange(1, 2, 150, 0)), under(2, recordRange(3, 4, 300, 2)), under(nil, recordRange(5, 6, 390, 5))),
			longestLag(3, 120),
			object{"anchors": list{object{"asOf": stamp(epochTime), "policy": nil, "ended": nil}}},
		},
	})
	s.addPack("history-left-out", "7.7 audit-late", filesCase{
		about:  "Under today's policy alone, the same pack has only today's times.",
		policy: witnessedBy("c"),
		input:  good,
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 1, 1)), ranges(under(nil, recordRange(1, 6, 390, 5)))},
	})
	s.addPack("history-period", "11.2", filesCase{
		about:  "An earlier policy dates the records that are left out.",
		policy: life.history,
		input:  good.withGaps(six, gap{1, 4}),
		given:  since(301),
		expect: verdict{holds, allSixMatch, omitted(4, beforePeriod(1, 4, 300))},
	})
	s.addPack("history-backdated", "11.2 pin-within", filesCase{
		about:  "The second witness's key dates the last statement, which came after its pin, to hide a lag.",
		policy: life.history,
		input:  good.withReceipts(first, second, life.receipt(5, witness("b", 345))),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 5, 5)), longestLag(5, 300)},
	})
	s.addDisclosure("history", "11.2", textCase{
		about:  "A receipt under an earlier policy dates the record.",
		policy: life.history,
		input:  disclose(six, 3, item("lookup", life.todaysLookup, six, 6), item("receipt", second, six, 4)),
		expect: verdict{holds, proved, ranges(under(2, recordRange(3, 3, 300, 2)))},
	})

	// Two heartbeats are pinned, and then nothing comes until 590.
	quiet := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:2], 190)
	history := historyHeader + witnessedBy("c") + earlier(200) + witnessedBy("a") + pin(quiet.leaves)
	started := quiet.pinnedReceipt(0, "a", 150, quiet.leaves)
	lookup := quiet.anchor(agent, six[:2], 590).lookupAfterEpoch(agent, "c", epochTime)
	s.addPack("history-silence-hidden", "11.2 pin-time", filesCase{
		about:  "The old witness's key moves a heartbeat from 190 to 370, into the middle of a silence of 400 seconds.",
		policy: history,
		input: pack(six[:2], quiet).with(lookupFile, lookup).
			withReceipts(started, quiet.receipt(1, witness("a", 370)), quiet.receipt(2, witness("c", 590))),
		given:  maxSilence(220),
		expect: verdict{fails("untrusted")},
	})
}

// lookupsUnderEarlierPolicies were kept from before a change, or are made to look so.
func (s suite) lookupsUnderEarlierPolicies(life longLife, six []string) {
	kept := life.keptLookup + pinLine(4, life.secondPin)
	then := pack(six[:4], life.log).withReceipts()
	s.addPack("history-kept-lookup", "11.3", filesCase{
		about:  "A lookup was kept from the second witness's days. Its epoch's checkpoint has no pin line, and needs none.",
		policy: life.history,
		input:  then.with(lookupFile, kept),
		given:  asOf(320),
		expect: verdict{
			holds,
			asOf(320),
			ranges(under(2, recordRange(1, 4, 320, 2))),
			object{"anchors": list{object{"policy": 2, "ended": nil, "cosigners": list{object{"name": "b"}}}}},
		},
	})
	s.addLookup("history-kept-stale", "7.2 audit-fresh", textCase{
		about:  "A lookup under an earlier policy is as old as it was.",
		policy: life.history,
		input:  kept,
		given:  asOf(321),
		expect: verdict{fails("stale")},
	})
	s.addLookup("history-kept-no-pin-line", "11.2 pin-within", textCase{
		about:  "The kept lookup lacks its pin line.",
		policy: life.history,
		input:  life.keptLookup,
		expect: verdict{fails("untrusted")},
	})

	cheat := newLog(origin).anchor(agent, six[:2], 150).anchor("bystander", six[:1], 160)
	index := cheat.put(cheat.epochLeaf(witness("a", epochTime)), epochTime)
	s.addLookup("history-old-keys-as-of", "11.2 pin-time", textCase{
		about:  "Today's log has an epoch of the pinned tree, on which the first witness's key says that it is the latest.",
		policy: life.history,
		input:  withReceipt(cheat.lookup(agent), cheat.receipt(index, witness("c", epochTime))),
		expect: verdict{fails("untrusted")},
	})
}
