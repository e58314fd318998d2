package main

import "fmt"

// timelineCases are for a pack's receipts (7.3), the times that they give (7.6), and the limit on lag (7.7).
// Record n has a ts of n minutes, so in the usual log record 3 has the longest lag: from 180 to 300.
func (s suite) timelineCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.receiptsThatGiveTimes(mainLog, six)
	s.receiptsThatDoNotHold(mainLog, six)
	s.timelinesOfOtherSeries(six)
	s.lagsAndTheirLimit(mainLog, six)
	s.lagsOfAnchoredRecords()
	s.timesInANamedMember()
	s.lagsOfUnanchoredRecords(mainLog)
}

// receiptsThatGiveTimes are missing or not trusted in part. That makes the timeline coarser, and is no finding.
func (s suite) receiptsThatGiveTimes(mainLog *log, six []string) {
	good := pack(six, mainLog)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)

	s.addPack("receipts-none", "7.6", filesCase{
		about: "With no receipts, the lookup dates every record.",
		input: good.withReceipts(),
		expect: verdict{
			holds,
			ranges(recordRange(1, 6, 600, 3)),
			longestLag(1, 540),
			wholeHistory(false),
			object{"lastStatement": nil},
		},
	})
	s.addPack("receipts-with-gap", "7.6", filesCase{
		about: "The second receipt is left out. The others still give times.",
		input: good.withReceipts(first, third),
		expect: verdict{
			holds,
			ranges(recordRange(1, 2, 150, 1), recordRange(3, 6, 390, 3)),
			longestLag(3, 210),
			wholeHistory(false),
		},
	})
	s.addPack("receipts-saved-again", "6.1", filesCase{
		about:  "The receipts' file has CRLF and a blank line.",
		input:  good.with(receiptsFile, crlf(jsonLines([]string{first})+"\n"+jsonLines([]string{second, third}))),
		expect: verdict{holds, wholeHistory(true)},
	})
	s.addPack("receipt-without-quorum", "7.3", filesCase{
		about: "An old receipt misses today's quorum, and only loses its time.",
		input: good.withReceipts(mainLog.receipt(1, witness("a", 150)), second, third),
		expect: verdict{
			holds,
			ranges(recordRange(1, 4, 300, 2), recordRange(5, 6, 390, 3)),
			longestLag(1, 240),
			wholeHistory(true),
		},
	})

	text := headOf(origin, mainLog.leaves[:2])
	retired := text + "\n" + signatureLine(origin, logKey+key("old").public(), key("old").sign(text))
	s.addPack("receipt-under-retired-key", "7.3", filesCase{
		about:  "An old receipt is signed with a key that the log no longer has.",
		input:  good.withReceipts(receipt(mainLog.leaves[:2], 1, retired), second, third),
		expect: verdict{holds, ranges(recordRange(1, 4, 300, 2), recordRange(5, 6, 390, 3)), wholeHistory(true)},
	})
}

// receiptsThatDoNotHold come with a chain that is as anchored, and fail the pack all the same.
func (s suite) receiptsThatDoNotHold(mainLog *log, six []string) {
	good := pack(six, mainLog)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)

	s.addPack("receipt-false", "7.3 audit-receipts", filesCase{
		about:  "A receipt's inclusion proof is false.",
		input:  good.withReceipts(first, replaceFirst(second, b64(mainLog.leaves[:2].root()), b64(zeros)), third),
		expect: verdict{fails("bad-proof")},
	})
	s.addPack("receipt-not-json", "7.3 audit-receipts", filesCase{
		about:  "A line is not a JSON string.",
		input:  good.with(receiptsFile, good[receiptsFile]+"more\n"),
		expect: verdict{fails("bad-proof")},
	})
	s.addPack("receipt-of-other-install", "7.3 audit-receipts", filesCase{
		about:  "A true receipt of another install is among them.",
		input:  good.withReceipts(mainLog.receipt(0), first, second, third),
		expect: verdict{fails("bad-proof")},
	})
	s.addPack("receipts-out-of-order", "7.3 audit-order", filesCase{
		about:  "Two receipts changed places.",
		input:  good.withReceipts(second, first, third),
		expect: verdict{fails("bad-proof")},
	})

	later := usualLog(six).epoch(epochTime).anchor(agent, chain(8), 700)
	s.addPack("receipt-past-lookup", "7.3 audit-order", filesCase{
		about:  "A receipt is of a later statement than the lookup's.",
		input:  good.withReceipts(later.receipts(agent)...),
		expect: verdict{fails("bad-proof")},
	})
}

// timelinesOfOtherSeries have heartbeats, a second key, or records with time zones.
func (s suite) timelinesOfOtherSeries(six []string) {
	beats := newLog(origin).
		anchor(agent, nil, 10).
		anchor(agent, six[:3], 200).
		anchor(agent, six[:3], 250).
		anchor(agent, six, 400).
		anchor(agent, six, 500).
		epoch(epochTime)
	s.addPack("heartbeats", "7.6", filesCase{
		about: "Heartbeats link the series, and date nothing.",
		input: pack(six, beats),
		expect: verdict{
			holds,
			ranges(recordRange(1, 3, 200, 1), recordRange(4, 6, 400, 3)),
			longestLag(4, 160),
			wholeHistory(true),
		},
	})

	const renewed key = "renewed"
	keys := newLog(origin).
		anchor(agent, six[:2], 150).
		anchor(agent, six[:4], 300).
		anchor(renewed, six[:3], 310).
		anchor(renewed, six, 390).
		epoch(epochTime)
	s.addPack("two-keys", "7.6", filesCase{
		about: "The chain has had two keys. The new one's statement of three records is later than the old one's of four.",
		input: pack(six, keys).withAnchors(keys, renewed),
		given: object{"installs": list{agent.id(), renewed.id()}},
		expect: verdict{
			holds,
			counts(6, 6, 0, 6),
			ranges(recordRange(1, 2, 150, 0), recordRange(3, 4, 300, 1), recordRange(5, 6, 390, 3)),
			wholeHistory(true),
		},
	})

	zoned := chain(6, stamp(60), "2026-08-02T10:59:00+0200", stamp(120), "2026-08-02T03:58:30.000-05:00")
	s.addPack("ts-with-zones", "7.6", filesCase{
		about:  "Records 1 and 2 have zones, and the second is the older.",
		input:  anchoredPack(zoned),
		expect: verdict{holds, longestLag(2, 240)},
	})
}

// lagsAndTheirLimit show that a receipt can clear an install and never accuses it. Only a lookup proves it late.
func (s suite) lagsAndTheirLimit(mainLog *log, six []string) {
	good := pack(six, mainLog)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)

	s.addPack("lag-at-limit", "7.7", filesCase{
		about:  "The longest lag equals the limit.",
		input:  good,
		given:  maxLag(120),
		expect: verdict{holds},
	})
	s.addPack("late", "7.7 audit-late", filesCase{
		about:  "Record 3's receipt is a second too late. Offline nothing shows that there is no earlier one.",
		input:  good,
		given:  maxLag(119),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addPack("late-receipt-swapped", "7.7 audit-late", filesCase{
		about:  "The last receipt was swapped for one under the log's latest checkpoint.",
		input:  good.withReceipts(first, second, mainLog.latestReceipt(3)),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 5, 5)), object{"lastStatement": stamp(600)}},
	})
	s.addPack("late-not-proved-gap", "7.7 audit-late", filesCase{
		about:  "A receipt that is left out could be early enough.",
		input:  good.withReceipts(first, third),
		given:  maxLag(119),
		expect: verdict{fails(finding("untrusted", 6, 6), finding("untrusted", 3, 3))},
	})
	s.addPack("late-not-proved-no-quorum", "7.7 audit-late", filesCase{
		about:  "The receipt that could clear record 1 has no time.",
		input:  good.withReceipts(mainLog.receipt(1, witness("a", 150)), second, third),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 1, 1))},
	})
	s.addPack("late-not-proved-later-receipt", "7.7 audit-late", filesCase{
		about:  "The second statement's receipt is from 320, and the third's, from 290, clears record 3.",
		input:  good.withReceipts(first, mainLog.receipt(2, quorum(320)...), mainLog.receipt(3, quorum(290)...)),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addPack("lag-cleared-with-gap", "7.7", filesCase{
		about:  "Receipts that are early enough need not link up.",
		input:  good.withReceipts(first, third),
		given:  maxLag(210),
		expect: verdict{holds},
	})
	s.addPack("lag-undated", "7.7 audit-dated", filesCase{
		about:  "Record 5 has no ts.",
		input:  anchoredPack(chain(6, fmt.Sprintf(`"ts":%q,`, stamp(300)), "")),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 5, 5))},
	})
	s.addPack("lag-overdue", "7.7 audit-overdue", filesCase{
		about:  "Record 7 is 179 seconds older than the as-of time, and has no anchor.",
		input:  pack(chain(7), mainLog),
		given:  maxLag(178),
		expect: verdict{fails(finding("late", 7, 7))},
	})
	s.addPack("lag-not-yet-due", "7.7", filesCase{
		about:  "Record 7 has no anchor, and has waited just as long as it may.",
		input:  pack(chain(7), mainLog),
		given:  maxLag(179),
		expect: verdict{holds},
	})
}

// tsMember writes a record's ts.
func tsMember(seconds int64) string { return fmt.Sprintf(`"ts":%q`, stamp(seconds)) }

// lagUnknown is the verdict if the lag of this record cannot be told.
func lagUnknown(record int) object { return fails(finding("untrusted", record, record)) }

// lagsOfAnchoredRecords have an anchored record whose ts could hide a lag: it is ambiguous, or too far ahead.
func (s suite) lagsOfAnchoredRecords() {
	// Record 5 is anchored at 390. These members stand in place of its ts.
	withFifth := func(members string) files { return anchoredPack(chain(6, tsMember(300), members)) }
	s.addPack("lag-two-ts", "7.7 audit-dated", filesCase{
		about:  "Record 5 has a second ts, which most readers take.",
		input:  withFifth(tsMember(300) + "," + tsMember(-9000)),
		given:  maxLag(200),
		expect: verdict{lagUnknown(5)},
	})
	s.addPack("lag-two-ts-escaped", "7.7 audit-dated", filesCase{
		about:  "The second ts has an escape and a capital in its name.",
		input:  withFifth(tsMember(300) + `,"T\u0073":null`),
		given:  maxLag(200),
		expect: verdict{lagUnknown(5)},
	})
	s.addPack("lag-two-objects", "7.7 audit-dated", filesCase{
		about:  "Line 5 holds two objects, each with a ts.",
		input:  withFifth(tsMember(300) + "}{" + tsMember(-9000)),
		given:  maxLag(200),
		expect: verdict{lagUnknown(5)},
	})
	s.addPack("lag-inner-ts", "7.7", filesCase{
		about:  "A ts inside another member is not a second one.",
		input:  withFifth(tsMember(300) + `,"a":{` + tsMember(-9000) + "}"),
		given:  maxLag(200),
		expect: verdict{holds},
	})
	s.addPack("lag-postdated", "7.7 audit-postdated", filesCase{
		about:  "Record 5's ts is 201 seconds after its receipt.",
		input:  withFifth(tsMember(591)),
		given:  maxLag(200),
		expect: verdict{lagUnknown(5)},
	})
	s.addPack("lag-clock-ahead", "7.7", filesCase{
		about:  "Record 5's ts is 200 seconds after its receipt.",
		input:  withFifth(tsMember(590)),
		given:  maxLag(200),
		expect: verdict{holds},
	})
}

// lagsOfUnanchoredRecords have an unanchored record whose ts could keep it from ever being late.
func (s suite) lagsOfUnanchoredRecords(mainLog *log) {
	// Record 7 is unanchored. These members stand in place of its ts.
	withSeventh := func(members string) files { return pack(chain(7, tsMember(420), members), mainLog) }
	s.addPack("lag-tail-undated", "7.7 audit-tail-dated", filesCase{
		about:  "The unanchored record has no ts.",
		input:  withSeventh(`"at":0`),
		given:  maxLag(200),
		expect: verdict{lagUnknown(7)},
	})
	s.addPack("lag-tail-no-zone", "7.7 audit-tail-dated", filesCase{
		about:  "The unanchored record's ts has no zone.",
		input:  withSeventh(`"ts":"2020-01-01T00:00:00"`),
		given:  maxLag(200),
		expect: verdict{lagUnknown(7)},
	})
	s.addPack("lag-tail-postdated", "7.7 audit-tail-dated", filesCase{
		about:  "The unanchored record's ts is 201 seconds after now.",
		input:  withSeventh(tsMember(now + 201)),
		given:  maxLag(200),
		expect: verdict{lagUnknown(7)},
	})
	s.addPack("lag-tail-after-lookup", "7.7", filesCase{
		about:  "The unanchored record was made after the lookup.",
		input:  withSeventh(tsMember(now)),
		given:  maxLag(200),
		expect: verdict{holds},
	})
	s.addPack("lag-tail-long-after-lookup", "7.7 audit-tail-dated", filesCase{
		about:  "The unanchored record's ts is an hour after the lookup, and before now.",
		input:  withSeventh(tsMember(4200)),
		given:  object{"maxLag": 200, "now": stamp(9000), "asOf": stamp(0)},
		expect: verdict{lagUnknown(7)},
	})
}
