package main

import "strings"

// The audits of a log that has ended ask for an as-of time after its end, which only a final lookup can meet.
var afterTheEnd = asOf(500)

// finalAnchors says that a report has a live log's lookup, and then a final one.
var finalAnchors = object{"anchors": list{
	object{"log": secondOrigin, "asOf": stamp(599), "policy": nil, "ended": nil},
	object{"log": origin, "asOf": stamp(now), "policy": 1, "ended": true},
}}

// movedPack has these lines, and the agent's anchors in an ended log and in a live one.
func movedPack(lines []string, old endedLog, live *log) files {
	return pack(lines, live).withFinalAnchors(old, agent)
}

// liveLog is the second log, in which only a bystander has anchored.
func liveLog() *log { return newLog(secondOrigin).anchor("bystander", chain(1), 460) }

// endsThatAreRefused come with a receipt that holds under their first part.
func (s suite) endsThatAreRefused(six []string) {
	old := ending(usualLog(six))
	old.anchor(agent, six, 420)
	good, end, late := old.history(), old.endLine(), old.lateLine(agent, 5)
	withLast := func(note string) string { return replaceFirst(good, b64(old.lastCheckpoint()), b64(note)) }
	s.addRefusedHistories(liveLog().receipt(0), []refusedHistory{
		{"end-before-pin", "history-line", "An end comes before its pin.", replaceFirst(good, pin(old.leaves), "") + pin(old.leaves)},
		{"end-twice", "history-line", "A log has two ends.", good + end},
		{"end-other-word", "history-line", "An end has an unknown last word.", strings.TrimSuffix(good, "\n") + " confirmed\n"},
		{"end-beyond-pin", "history-line", "The last epoch's index is the pin's size.", replaceFirst(good, origin+" 4 ", origin+" 6 ")},
		{"late-before-end", "history-line", "A late statement comes before its end.", replaceFirst(good, end, late+end)},
		{"late-twice", "history-line", "An install has two late statements.", good + late + late},
		{"late-beyond-pin", "history-line", "A late statement's index is the pin's size.", good + replaceFirst(late, " 5 ", " 6 ")},
		{"log-dropped", "history-end", "A log is not today's, and has no end.", replaceFirst(good, end, "")},
		{"log-comes-back", "history-ended", "A log has an end, and is today's.", replaceFirst(good, "earlier ", logLine(origin)+"earlier ")},
		{"last-without-quorum", "history-last", "The last checkpoint has one of its two cosignatures.",
			withLast(checkpoint(headOf(origin, old.leaves), witness("a", 420)))},
		{"last-of-other-tree", "history-last", "The last checkpoint is true, and is not the pin's.",
			withLast(checkpoint(headOf(origin, old.leaves[:5]), quorum(410)...))},
	})
}

// logsThatEnded have no late statement.
func (s suite) logsThatEnded(six []string) {
	// The log has an earlier epoch at index 2, when the agent had four records.
	l := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:4], 300).epoch(320)
	earlierLookup := l.lookup(agent)
	old := ending(l.anchor(agent, six, 390))
	earlierLookup += pinLine(3, old.leaves)
	live := liveLog().epoch(epochTime)
	good := movedPack(six, old, live)
	add := func(name, source string, c filesCase) {
		c.policy, c.given = old.history(), merged(afterTheEnd, c.given)
		s.addPack("ended-log"+name, source, c)
	}

	add("", "11.3", filesCase{
		about: "Every record was anchored in a log that has ended since.",
		input: good,
		given: maxLag(120),
		expect: verdict{
			holds,
			allSixMatch,
			asOf(599),
			finalAnchors,
			ranges(under(1, recordRange(1, 2, 150, 0)), under(1, recordRange(3, 4, 300, 1)), under(1, recordRange(5, 6, 390, 3))),
		},
	})
	unsigned := headOf(origin, old.leaves) + "\n" + signatureLine("nobody", logKey, zeros)
	add("-receipt-unchecked", "11.3", filesCase{
		about:  "The history vouches for the last epoch, so nobody has to have signed its receipt.",
		input:  good.with(lookupFile, withReceipt(old.finalLookup(agent), receipt(old.leaves, 4, unsigned))),
		expect: verdict{holds, finalAnchors},
	})
	add("-truncated", "11.4", filesCase{
		about:  "What was anchored in the ended log stays demanded.",
		input:  good.with(chainFile, fileOf(six[:4])),
		expect: verdict{fails(finding("truncated", 5, 6))},
	})
	add("-earlier-lookup", "11.3 end-old", filesCase{
		about:  "Two records are cut off, and the pack has the ended log's lookup from before them.",
		input:  good.with(chainFile, fileOf(six[:4])).with(lookupFile, earlierLookup).withReceipts(),
		expect: verdict{fails("stale"), asOf(319), object{"anchors": list{object{}, object{"policy": 1, "ended": nil}}}},
	})
	add("-left-out", "11.4 end-lookup", filesCase{
		about:  "The install starts another chain in the live log, and its pack has nothing from the ended one.",
		input:  pack(benRecords, liveLog().anchor(agent, benRecords, 500).epoch(epochTime)),
		expect: verdict{fails("untrusted")},
	})
	forged := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:4], 300).epoch(320).anchor("bystander", six, 390).epoch(400)
	add("-other-last-epoch", "11.2 pin-within", filesCase{
		about:  "The ended log's keys sign another epoch at the last one's index, whose map has only four records.",
		input:  good.with(chainFile, fileOf(six[:4])).with(lookupFile, forged.lookup(agent)).withReceipts(),
		expect: verdict{fails("untrusted")},
	})
	add("-other-statement", "5.5 lookup-path", filesCase{
		about:  "A final lookup has an earlier statement in place of the map's.",
		input:  good.with(lookupFile, replaceFirst(old.finalLookup(agent), b64(old.leaves[3]), b64(old.leaves[1]))),
		expect: verdict{fails("bad-proof")},
	})

	const year = 365 * 86400
	s.addLookup("final", "11.3 end-fresh", textCase{
		about:  "A year after the only log has ended, its last word is as of now. That the end is unconfirmed changes nothing.",
		policy: replaceFirst(strings.TrimSuffix(old.history(), "\n"), logLine(secondOrigin), "") + " unconfirmed\n",
		input:  old.finalLookup(agent),
		given:  object{"now": stamp(year)},
		expect: verdict{holds, asOf(year), object{"anchored": 6, "anchors": list{object{"policy": 1, "ended": true}}}},
	})
}

// lateStatements came after the last epoch's checkpoint, so only the history knows them.
func (s suite) lateStatements() {
	seven := chain(7)
	old := ending(usualLog(seven))
	old.anchor(agent, seven, 420).anchor(successor, seven, 430)
	history := old.history() + old.lateLine(agent, 5) + old.lateLine(successor, 6)
	live := liveLog().epoch(epochTime)
	good := movedPack(seven, old, live).withReceipts()

	s.addPack("late-statement", "11.3", filesCase{
		about:  "A seventh record was anchored after the last epoch. It has the time of the last checkpoint.",
		policy: history,
		input:  good,
		given:  merged(afterTheEnd, strict),
		expect: verdict{holds, counts(7, 7, 0, 7), finalAnchors, ranges(under(1, recordRange(1, 7, 430, 5)))},
	})
	s.addPack("late-first-statement", "11.3", filesCase{
		about:  "The last epoch's map has nothing of an install whose only statement is late.",
		policy: history,
		input:  bareManifest.with(chainFile, fileOf(seven)).withAnchors(live, successor).withFinalAnchors(old, successor),
		given:  merged(afterTheEnd, idOf(successor)),
		expect: verdict{holds, counts(7, 7, 0, 7), wholeHistory(true)},
	})
	s.addPack("late-records-cut", "11.3 end-late", filesCase{
		about:  "The chain is cut back to what the last epoch's map holds.",
		policy: history,
		input:  good.with(chainFile, fileOf(seven[:6])),
		given:  afterTheEnd,
		expect: verdict{fails(finding("truncated", 1, 7))},
	})
	s.addPack("late-statement-after-pack", "11.3 end-before-late", filesCase{
		about:  "An honest pack was made between the last epoch and the late statement. It is old, and nothing is cut off.",
		policy: history,
		input:  good.with(chainFile, fileOf(seven[:6])).with(lookupFile, old.lookupBeforeLate(agent)),
		given:  afterTheEnd,
		expect: verdict{fails("stale"), counts(6, 6, 0, 6), object{"anchors": list{object{}, object{"policy": 1, "ended": nil}}}},
	})
	s.addPack("late-statement-of-other-id", "11.3 end-late", filesCase{
		about:  "The history gives another install's statement for the agent's, which is not the owner's fault.",
		policy: old.history() + old.lateLine(agent, 6),
		input:  good,
		given:  afterTheEnd,
		expect: verdict{fails("untrusted")},
	})
	s.addDisclosure("late-statement", "11.3", textCase{
		about:  "Only a late statement covers the record.",
		policy: history,
		input:  disclose(seven, 7, item("lookup", live.lookup(agent), seven, 0), item("lookup", old.finalLookup(agent), seven, 7)),
		given:  afterTheEnd,
		expect: verdict{holds, ranges(under(1, recordRange(7, 7, 430, 5)))},
	})
}

// installsThatMoved go on in the live log, and leave their old series open.
func (s suite) installsThatMoved(six []string) {
	old := ending(usualLog(six))
	closed := liveLog().anchor(agent, six, 460).close(agent, six, 470).epoch(epochTime)
	add := func(name, source string, c filesCase) {
		c.policy, c.given = old.history(), merged(afterTheEnd, c.given)
		s.addPack("moved-"+name, source, c)
	}

	add("and-closed", "11.4", filesCase{
		about:  "The install moved and closed. Its longest silence is from the ended log's days.",
		input:  movedPack(six, old, closed),
		given:  maxSilence(150),
		expect: verdict{holds, allSixMatch, object{"closed": true, "lastStatement": stamp(470)}},
	})
	add("after-close", "11.4 end-moved", filesCase{
		about:  "A record follows the close. The old series is open, but cannot anchor it.",
		input:  movedPack(chain(7), old, closed),
		expect: verdict{fails(finding("after-close", 7, 7))},
	})
	add("with-fewer-records", "11.4", filesCase{
		about:  "The series in the live log closed with fewer records, so the old one has not moved.",
		input:  movedPack(six, old, liveLog().anchor(agent, six[:4], 460).close(agent, six[:4], 470).epoch(epochTime)),
		expect: verdict{holds, object{"closed": false}},
	})
	changed := chain(6, `"n":3`, `"n":9`)
	add("and-rewritten", "11.4", filesCase{
		about:  "The install changed record 3, and anchored that chain in the live log.",
		input:  movedPack(changed, old, liveLog().anchor(agent, changed, 460).epoch(epochTime)),
		expect: verdict{fails(finding("rewritten", 3, 4))},
	})
}

// fleetsThatMoved have their roster in the ended log. Ana goes on in the live one, and Ben does not.
func (s suite) fleetsThatMoved() {
	f := usualFleet().withBen()
	old := ending(f.log)
	live := liveLog().anchor(ana, anaRecords, 500).epoch(epochTime)
	packOf := func(lines []string, k key) files {
		return bareManifest.with(chainFile, fileOf(lines)).withAnchors(live, k).withFinalAnchors(old, k)
	}
	spares := append(f.spares(live), old.finalLookup(ana), old.finalLookup(ben))
	fleetPack := packOf(f.entries, f.key).with(spareFile, jsonLines(spares))

	s.addFleet("ended-log", "11.4", filesCase{
		about:  "The enrolments keep the times that the ended log gave them.",
		policy: old.history(),
		input:  handOver(fleetPack, packOf(anaRecords, ana), packOf(benRecords, ben)),
		given:  merged(afterTheEnd, disputed),
		expect: verdict{
			holds,
			machines(machine(laptop, holds, keysOf(enrolledAt(ana, 50))), machine(server, holds, keysOf(enrolledAt(ben, 310)))),
		},
	})
	s.addFleet("ended-log-withheld", "9.6 fleet-withheld", filesCase{
		about:  "A machine that anchored only in the ended log hands nothing over.",
		policy: old.history(),
		input:  handOver(fleetPack, packOf(anaRecords, ana)),
		given:  merged(afterTheEnd, disputed),
		expect: verdict{withheld(1, 2), machines(machine(laptop, holds), machine(server, withheld(1, 2)))},
	})
}

// fleetsWithLateStatements have a laptop whose second key made its only statement after the last epoch.
func (s suite) fleetsWithLateStatements() {
	f := usualFleet().add(310, enrol(anaNext, laptop))
	old := ending(f.log)
	old.anchor(anaNext, anaRecords, 420)
	history := old.history() + old.lateLine(anaNext, old.lastEpoch()+1)
	live := liveLog().epoch(epochTime)
	packOf := func(lines []string, k key) files {
		return bareManifest.with(chainFile, fileOf(lines)).withAnchors(live, k).withFinalAnchors(old, k)
	}
	spares := append(f.spares(live), old.finalLookup(ana), old.finalLookup(anaNext))
	fleetPack := packOf(f.entries, f.key).with(spareFile, jsonLines(spares))
	withoutSecondKey := packOf(anaRecords[:4], ana)

	s.addFleet("late-key-left-out", "11.3", filesCase{
		about:  "The pack is from after the late statement, and leaves out that key and its records.",
		policy: history,
		input:  handOver(fleetPack, withoutSecondKey),
		given:  afterTheEnd,
		expect: verdict{fails(finding("truncated", 1, 6))},
	})
	s.addFleet("late-key-after-pack", "11.3 end-spare", filesCase{
		about:  "The pack is from before the late statement, so the spare lookup cannot accuse it.",
		policy: history,
		input:  handOver(fleetPack, withoutSecondKey.with(anchorFile(ana, origin, ".lookup"), old.lookupBeforeLate(ana))),
		given:  afterTheEnd,
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("late-statement-withheld", "11.3 end-late", filesCase{
		about:  "Nothing is handed over, and the late statement is demanded with the rest.",
		policy: history,
		input:  handOver(fleetPack),
		given:  afterTheEnd,
		expect: verdict{fails(finding("withheld", 1, 4), finding("withheld", 1, 6))},
	})
}
