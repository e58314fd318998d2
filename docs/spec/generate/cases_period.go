package main

import "strconv"

// periodCases are for the judging of gaps outside a fleet, and for lateness and silence in a period (10.3 to 10.6).
// The usual log has 2 records by 150, 4 by 300 and 6 by 390.
func (s suite) periodCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.periodsThatHold(mainLog, six)
	s.prefixesThatReachIntoThePeriod(mainLog, six)
	s.prefixesWithFalseDates(six)
	s.gapsWithoutExcuse(mainLog, six)
	s.packsForShorterPeriods(mainLog, six)
	s.gapsInDoubt(mainLog, six)
	s.lagsInAPeriod(mainLog, six)
	s.silencesInAPeriod(mainLog, six)
	s.silencesAmongReceiptsLeftOut(mainLog, six)
}

// periodsThatHold leave out only records that existed before the period.
func (s suite) periodsThatHold(mainLog *log, six []string) {
	good := pack(six, mainLog)
	s.addPack("period", "10.5", filesCase{
		about: "Four records were anchored a second before the period. The statement inside their gap closes no stretch.",
		input: good.withGaps(six, gap{1, 4}).withStart(stamp(301)),
		given: since(301),
		expect: verdict{
			holds,
			allSixMatch,
			since(301),
			omitted(4, beforePeriod(1, 4, 300)),
			ranges(recordRange(1, 4, 300, 2), recordRange(5, 6, 390, 3)),
			longestLag(5, 90),
		},
	})
	s.addPack("period-without-records", "10.5", filesCase{
		about:  "Every record is older than the period, so the pack has no chain.",
		input:  good.withGaps(six, gap{1, 6}),
		given:  since(500),
		expect: verdict{holds, allSixMatch, omitted(6, beforePeriod(1, 6, 390))},
	})
	s.addPack("period-after-lookup", "10.3 period-fresh", filesCase{
		about:  "The lookup alone dates every record before the period, but is itself from before the period.",
		input:  good.withGaps(six, gap{1, 6}).withReceipts(),
		given:  since(601),
		expect: verdict{fails("stale"), omitted(6, beforePeriod(1, 6, 600))},
	})

	then := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:4], 300).epoch(350)
	ended := pack(six, then).withGaps(six[:4], gap{1, 2})
	s.addPack("period-ended", "10.3", filesCase{
		about:  "A day later, a pack has the lookup from the period's end, and the records up to there.",
		input:  ended,
		given:  merged(since(200), asOf(349), strict, object{"now": stamp(86400)}),
		expect: verdict{holds, counts(4, 4, 0, 4), asOf(349), omitted(2, beforePeriod(1, 2, 150))},
	})
	s.addPack("period-ended-too-soon", "10.3", filesCase{
		about:  "The lookup is from a second before the period's end. The gap is judged all the same.",
		input:  ended,
		given:  merged(since(200), asOf(350), object{"now": stamp(86400)}),
		expect: verdict{fails("stale"), omitted(2, beforePeriod(1, 2, 150))},
	})

	second := newLog(secondOrigin).anchor(agent, six[:5], 290).epoch(epochTime)
	s.addPack("period-two-logs", "10.5", filesCase{
		about:  "Only the second log dates the prefix before the period, by a statement that covers a shown record too.",
		policy: twoLogsPolicy,
		input:  good.withAnchors(second, agent).withGaps(six, gap{1, 4}),
		given:  since(291),
		expect: verdict{holds, allSixMatch, omitted(4, beforePeriod(1, 4, 290))},
	})
	s.addPack("period-two-logs-one-left-out", "10.5", filesCase{
		about:  "The log that could excuse the prefix is missing, so no gap is judged.",
		policy: twoLogsPolicy,
		input:  good.withGaps(six, gap{1, 2}, gap{3, 4}, gap{6, 6}),
		given:  since(291),
		expect: verdict{fails("untrusted"), omitted(5, unjudged(1, 4), unjudged(6, 6))},
	})
}

// prefixesThatReachIntoThePeriod have a gap that no receipt dates before the period.
func (s suite) prefixesThatReachIntoThePeriod(mainLog *log, six []string) {
	good := pack(six, mainLog)
	s.addPack("period-same-second", "10.5 gap-dated", filesCase{
		about:  "The second of two gaps was anchored in the very second in which the period starts.",
		input:  good.withGaps(six, gap{1, 2}, gap{3, 4}),
		given:  since(300),
		expect: verdict{withheld(3, 4), allSixMatch, omitted(4, beforePeriod(1, 2, 150), unexcused("withheld", 3, 4, 300))},
	})
	s.addPack("period-rounded-down", "10.3", filesCase{
		about:  "The period starts 0.9 seconds after the prefix's time, which is the same second.",
		input:  good.withGaps(six, gap{1, 4}),
		given:  object{"since": replaceFirst(stamp(300), "Z", ".9Z")},
		expect: verdict{withheld(1, 4), since(300)},
	})
	s.addPack("period-one-record-too-many", "10.5 gap-dated", filesCase{
		about:  "One gap has two old records and one of the period, so all of it has the later time.",
		input:  good.withGaps(six, gap{1, 3}),
		given:  since(200),
		expect: verdict{withheld(1, 3), omitted(3, unexcused("withheld", 1, 3, 300))},
	})
	s.addPack("period-no-receipts", "10.5 gap-dated", filesCase{
		about:  "The prefix is old, but the pack has no receipt to show it.",
		input:  good.withGaps(six, gap{1, 4}).withReceipts(),
		given:  since(301),
		expect: verdict{fails(finding("untrusted", 1, 4)), omitted(4, unexcused("untrusted", 1, 4, 600))},
	})
}

// prefixesWithFalseDates were anchored in a period that starts at 200, and are made to look older.
func (s suite) prefixesWithFalseDates(six []string) {
	backdated := chain(6, tsMember(300), tsMember(100))
	s.addPack("period-backdated", "10.5 gap-dated", filesCase{
		about:  "The first record that is shown claims a time before the period, so that the prefix seems older still.",
		input:  anchoredPack(backdated).withGaps(backdated, gap{1, 4}),
		given:  since(200),
		expect: verdict{withheld(1, 4)},
	})

	planted := func(records int, gaps ...gap) files {
		l := newLog(origin)
		inert := l.put(agent.statement(statementText(agent, plainLines[:records], "log "+secondOrigin+"\n")), 100)
		l.anchor(agent, six, 390).epoch(epochTime)
		return pack(six, l).withGaps(six, gaps...).withReceipts(l.receipt(inert), l.receipt(1))
	}
	s.addPack("period-planted-statement", "10.5 gap-dated", filesCase{
		about:  "An inert statement from before the period has as many records as the prefix, and cannot have their root.",
		input:  planted(4, gap{1, 4}),
		given:  since(200),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})
	s.addPack("period-planted-inside-gap", "10.5 gap-dated", filesCase{
		about:  "Such a statement lies inside the second gap, where it cannot fail to match. It does not cover the first.",
		input:  planted(3, gap{1, 2}, gap{3, 4}),
		given:  since(200),
		expect: verdict{fails(finding("untrusted", 1, 4)), omitted(4, unexcused("untrusted", 1, 4, 390))},
	})
}

// gapsWithoutExcuse have true hashes.
func (s suite) gapsWithoutExcuse(mainLog *log, six []string) {
	good := pack(six, mainLog)
	s.addPack("gap-no-period", "10.5 gap-excused", filesCase{
		about:  "The oldest records are left out, and the auditor asked for all.",
		input:  good.withGaps(six, gap{1, 2}),
		expect: verdict{withheld(1, 2), allSixMatch, omitted(2, unexcused("withheld", 1, 2, 150))},
	})
	s.addPack("gap-old-but-no-prefix", "10.5 gap-prefix", filesCase{
		about:  "Records 2 to 4 are older than the period and than the pack's start, but record 1 is shown.",
		input:  good.withGaps(six, gap{2, 4}).withStart(stamp(301)),
		given:  since(301),
		expect: verdict{withheld(2, 4), omitted(3, unexcused("withheld", 2, 4, 300))},
	})
	s.addPack("gap-day-removed", "10.5 gap-excused", filesCase{
		about:  "A period's pack also leaves out all that one statement of the period added.",
		input:  good.withGaps(six, gap{1, 1}, gap{3, 4}),
		given:  since(151),
		expect: verdict{withheld(3, 4), omitted(3, beforePeriod(1, 1, 150), unexcused("withheld", 3, 4, 300))},
	})
	s.addPack("gap-at-end", "10.5 gap-excused", filesCase{
		about:  "The last records are left out, as if the period had ended before them. That takes a lookup from then.",
		input:  good.withGaps(six, gap{5, 6}),
		given:  merged(since(100), asOf(350)),
		expect: verdict{withheld(5, 6)},
	})

	var lines []string
	var gaps []gap
	var findings []any
	for n := 2; n <= 42; n += 2 {
		lines = append(lines, strconv.Itoa(n-1), strconv.Itoa(n))
		gaps = append(gaps, gap{n, n})
		findings = append(findings, finding("withheld", n, n))
	}
	s.addPack("gaps-many", "10.5", filesCase{
		about:  "Every other record is left out, 21 in all. The first 20 give findings.",
		input:  pack(lines, newLog(origin).anchor(agent, lines, 100).epoch(epochTime)).withGaps(lines, gaps...),
		expect: verdict{fails(findings[:20]...), object{"omitted": 21}},
	})
}

// packsForShorterPeriods say in their manifest where they start.
func (s suite) packsForShorterPeriods(mainLog *log, six []string) {
	good := pack(six, mainLog).withGaps(six, gap{1, 2}, gap{3, 4})
	s.addPack("partial", "10.5 gap-partial", filesCase{
		about:  "The pack starts a second after its second gap's time, and the auditor's period starts sooner.",
		input:  good.withStart(stamp(301)),
		given:  since(151),
		expect: verdict{fails(finding("partial", 3, 4)), omitted(4, beforePeriod(1, 2, 150), unexcused("partial", 3, 4, 300))},
	})
	s.addPack("partial-and-withheld", "10.5 gap-partial", filesCase{
		about:  "The auditor names no period. The pack's start excuses nothing, and the second gap is from that very second.",
		input:  good.withStart(stamp(300)),
		expect: verdict{fails(finding("withheld", 3, 4), finding("partial", 1, 2)), object{"since": nil}},
	})
	s.addPack("start-with-offset", "10.2", filesCase{
		about:  "The manifest's since has a zone other than Z, so the pack has no start.",
		input:  good.withStart(replaceFirst(stamp(301), "Z", "+00:00")),
		expect: verdict{withheld(1, 4)},
	})
	s.addPack("start-with-fraction", "10.2", filesCase{
		about:  "The manifest's since has a fraction, so the pack has no start.",
		input:  good.withStart(replaceFirst(stamp(301), "Z", ".0Z")),
		expect: verdict{withheld(1, 4)},
	})
	s.addPack("start-on-no-day", "10.2", filesCase{
		about:  "The manifest's since is 31 September, so the pack has no start.",
		input:  good.withStart("2026-09-31T00:00:00Z"),
		expect: verdict{withheld(1, 4)},
	})
}

// gapsInDoubt have a receipt of four records that misses today's quorum, as after a change of witnesses.
func (s suite) gapsInDoubt(mainLog *log, six []string) {
	good := pack(six, mainLog).withReceipts(mainLog.receipt(2, witness("a", 300)), mainLog.receipt(3))
	prefix := good.withGaps(six, gap{1, 4})
	s.addPack("doubt", "10.5", filesCase{
		about:  "The receipt that would date the prefix before the period has no time.",
		input:  prefix,
		given:  since(301),
		expect: verdict{fails(finding("untrusted", 1, 4)), omitted(4, unexcused("untrusted", 1, 4, 390))},
	})
	s.addPack("doubt-by-start", "10.5", filesCase{
		about:  "The receipt that would date the prefix before the pack's start has no time.",
		input:  prefix.withStart(stamp(301)),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})
	s.addPack("doubt-no-period", "10.5 gap-excused", filesCase{
		about:  "A receipt has no time, but no time could excuse the prefix.",
		input:  prefix,
		expect: verdict{withheld(1, 4)},
	})
	s.addPack("doubt-not-covering", "10.5 gap-dated", filesCase{
		about:  "The receipt without a time does not cover the prefix's second gap.",
		input:  good.withGaps(six, gap{1, 4}, gap{5, 5}),
		given:  since(301),
		expect: verdict{fails(finding("withheld", 5, 5), finding("untrusted", 1, 4))},
	})
	s.addPack("doubt-no-prefix", "10.5 gap-prefix", filesCase{
		about:  "The receipt without a time covers a gap that is no prefix.",
		input:  good.withGaps(six, gap{3, 4}),
		given:  since(301),
		expect: verdict{withheld(3, 4)},
	})
}

// lagsInAPeriod show every record. Record 3 waited 120 seconds, until 300, and record 5 waited 90.
func (s suite) lagsInAPeriod(mainLog *log, six []string) {
	s.addPack("period-lag-before", "10.4", filesCase{
		about: "The stretch with the longest lag closed a second before the period. It is still a range.",
		input: pack(six, mainLog),
		given: merged(since(301), maxLag(90)),
		expect: verdict{
			holds,
			longestLag(5, 90),
			ranges(recordRange(1, 2, 150, 1), recordRange(3, 4, 300, 2), recordRange(5, 6, 390, 3)),
			nothingOmitted,
		},
	})
	s.addPack("period-lag-inside", "10.4 period-lag", filesCase{
		about:  "A late record has a ts from before the period, and was anchored in the period's first second.",
		input:  pack(six, mainLog),
		given:  merged(since(300), maxLag(90)),
		expect: verdict{lagUnknown(3), longestLag(3, 120)},
	})
	s.addPack("period-undated-before", "10.4", filesCase{
		about:  "Before the period, one record has no ts, and another's is far ahead.",
		input:  anchoredPack(chain(6, tsMember(60), `"at":0`, tsMember(180), tsMember(9000))),
		given:  merged(since(301), maxLag(90)),
		expect: verdict{holds},
	})
}

// silencesInAPeriod have a silence that began before the period.
func (s suite) silencesInAPeriod(mainLog *log, six []string) {
	s.addPack("period-silence-at-limit", "10.4", filesCase{
		about:  "The last statement is at 390. Only the 99 seconds from the period's start to the as-of time count.",
		input:  pack(six, mainLog),
		given:  merged(since(500), maxSilence(99)),
		expect: verdict{holds, object{"lastStatement": stamp(390)}},
	})
	s.addPack("period-silent", "10.4 period-silence", filesCase{
		about:  "The period has no statement, and is a second longer than a silence may be.",
		input:  pack(six, mainLog),
		given:  merged(since(499), maxSilence(99)),
		expect: verdict{fails("silent")},
	})

	woken := newLog(origin).anchor(agent, six[:2], 150).close(agent, six, 500).epoch(epochTime)
	s.addPack("period-woken-in-time", "10.4", filesCase{
		about:  "A long silence ends exactly as long after the period's start as a silence may be.",
		input:  pack(six, woken).withGaps(six, gap{1, 2}),
		given:  merged(since(400), maxSilence(100)),
		expect: verdict{holds},
	})
	s.addPack("period-woken-late", "10.4 period-silence", filesCase{
		about:  "A long silence reaches a second too far into the period.",
		input:  pack(six, woken).withGaps(six, gap{1, 2}),
		given:  merged(since(399), maxSilence(100)),
		expect: verdict{fails("untrusted")},
	})
}

// silencesAmongReceiptsLeftOut have a series that is complete, but not from its start.
func (s suite) silencesAmongReceiptsLeftOut(mainLog *log, six []string) {
	short := pack(six, mainLog).withGaps(six, gap{1, 4}).withReceipts(mainLog.receipts(agent)[1:]...)
	s.addPack("period-old-receipts-left-out", "10.2", filesCase{
		about:  "The receipts start with the last one before the period, which is enough for every demand.",
		input:  short,
		given:  merged(since(301), strict, maxLag(90), maxSilence(209)),
		expect: verdict{holds, wholeHistory(true)},
	})
	s.addPack("period-no-horizon", "10.4 period-heard", filesCase{
		about:  "The auditor names no period, and the pack's own start is no horizon.",
		input:  short.withStart(stamp(301)),
		given:  maxSilence(209),
		expect: verdict{fails("untrusted", finding("partial", 1, 4))},
	})

	beats := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:2], 480).close(agent, six, 500).epoch(epochTime)
	s.addPack("period-silence-hidden", "10.4 period-heard", filesCase{
		about:  "The receipts start with the heartbeat that ended a silence in the period. So they do not date the prefix either.",
		input:  pack(six, beats).withGaps(six, gap{1, 2}).withReceipts(beats.receipts(agent)[1:]...),
		given:  merged(since(200), maxSilence(100)),
		expect: verdict{fails(finding("withheld", 1, 2), "untrusted")},
	})

	keys := newLog(origin).close(agent, six[:2], 150).
		anchor(successor, six[:2], 160).anchor(successor, six[:2], 380).close(successor, six, 400).epoch(epochTime)
	two := pack(six, keys).withAnchors(keys, successor).withGaps(six, gap{1, 2}).withReceiptsOf(successor, keys.receipts(successor)[1:]...)
	s.addPack("period-heard-at-horizon", "10.4", filesCase{
		about:  "An earlier key dates the prefix. The later key's receipts start in the period's first second.",
		input:  two,
		given:  bothKeys(merged(since(380), maxSilence(100))),
		expect: verdict{holds},
	})
	s.addPack("period-heard-after-horizon", "10.4 period-heard", filesCase{
		about:  "An earlier key dates the prefix. The later key's receipts start a second into the period.",
		input:  two,
		given:  bothKeys(merged(since(379), maxSilence(100))),
		expect: verdict{fails("untrusted")},
	})
}
