package main

// declarationCases are for what an organisation said, and when (9.5, 9.7).
func (s suite) declarationCases() {
	s.restoredLaptops()
	s.survivingRecords()
	s.lossesInTwoLogs()
	s.lostDisks()
	s.exceptionsThatExcuseNothing()
	s.lateEnrolments()
}

// lostTail has Ana anchor 2, 4 and 6 records. At 350, the fleet declares that those after 5 are lost.
func lostTail() *fleet {
	return usualFleet().anchor(ana, anaRecords, 340).add(350, lost(ana, 5, anaRecords))
}

// restoredLaptops went back to a backup of five records.
func (s suite) restoredLaptops() {
	restored := chain(7, `"n":6`, `"n":9`)
	f := lostTail().add(350, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, restored, 450).epoch()
	input := handOver(f.pack(), f.packOf(restored, ana, anaNext))
	loss := anaLost(350, 5, 6, 4)

	s.addFleet("restored", "9.5", filesCase{
		about:  "One pack serves the old chain, as far as its second statement, and the new chain. Both entries came just in time.",
		input:  input,
		given:  merged(strict, maxSilence(149), object{"declaredBefore": stamp(351)}),
		expect: verdict{holds, exceptions(1), machines(machine(laptop, holds, loss))},
	})
	s.addFleet("restored-no-time-given", "9.7 fleet-declared", filesCase{
		about:  "The auditor does not say when there was a motive, so no exception is early.",
		input:  input,
		expect: verdict{fails("declared"), exceptions(1), machines(machine(laptop, fails("declared"), loss))},
	})
	s.addFleet("restored-after-dispute", "9.7 fleet-declared", filesCase{
		about:  "The loss was declared in the very second in which the dispute was announced.",
		input:  input,
		given:  object{"declaredBefore": stamp(350)},
		expect: verdict{fails("declared"), exceptions(1)},
	})

	f = lostTail().epoch()
	survivors := f.packOf(anaRecords[:5], ana)
	receipts := f.log.receipts(ana)
	s.addFleet("lost-receipt-left-out", "9.5 lost-history", filesCase{
		about:  "Record 3 is changed, and the receipt of the statement that would show it is left out.",
		input:  handOver(f.pack(), f.packOf(anaChanged[:5], ana).withReceiptsOf(ana, receipts[0], receipts[2])),
		given:  disputed,
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("lost-rewritten-below", "9.5 lost-kept", filesCase{
		about:  "Record 3 is changed, and the exception is only about the records after 5.",
		input:  handOver(f.pack(), f.packOf(anaChanged[:5], ana)),
		given:  disputed,
		expect: verdict{fails(finding("rewritten", 3, 4))},
	})
	s.addFleet("lost-survivors-left-out", "9.6 fleet-withheld", filesCase{
		about:  "Only a tail is declared lost, and nothing is handed over. The exception excuses nothing, so it is not in force.",
		input:  handOver(f.pack()),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 6)), exceptions(0)},
	})
	s.addFleet("lost-undated", "9.3 fleet-history", filesCase{
		about:  "The fleet's pack has no receipts, so only its lookup dates the exception.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet), survivors),
		given:  disputed,
		expect: verdict{fails("untrusted"), machines()},
	})
}

// survivingRecords follow the last statement that an exception leaves, so that nothing proves them.
func (s suite) survivingRecords() {
	f := lostTail().epoch()
	s.addFleet("lost-survivor-unproved", "9.6", filesCase{
		about:  "Record 5 survived, and nothing proves it. The auditor demands nothing of unanchored records.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:5], ana)),
		given:  disputed,
		expect: verdict{holds, exceptions(1)},
	})
	s.addFleet("lost-survivors-all-proved", "9.6", filesCase{
		about:  "A pack ends with the statement that takes the place of the latest, so it has no tail.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  merged(disputed, strict, maxLag(200)),
		expect: verdict{holds, exceptions(1)},
	})

	forged := handOver(f.pack(), f.packOf(chain(9, `"n":5`, `"n":0`), ana))
	s.addFleet("lost-tail-forged-strict", "9.6 fleet-tail", filesCase{
		about:  "Records that nobody anchored follow a shortened series, and the auditor allows none.",
		input:  forged,
		given:  merged(disputed, strict),
		expect: verdict{fails(finding("untrusted", 5, 9)), exceptions(1)},
	})
	s.addFleet("lost-tail-forged-max-lag", "9.6 fleet-tail", filesCase{
		about:  "Records that nobody anchored follow a shortened series, and the auditor limits how long a record may wait.",
		input:  forged,
		given:  merged(disputed, maxLag(200)),
		expect: verdict{fails(finding("untrusted", 5, 9)), exceptions(1)},
	})

	f = lostTail().add(360, enrol(anaNext, laptop, asNewChain)).epoch()
	s.addFleet("restored-new-key-unused", "9.6", filesCase{
		about:  "A restored machine's new key has made no statement yet, and the old key's statements prove four of its five records.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:5], ana, anaNext)),
		given:  disputed,
		expect: verdict{holds, exceptions(1)},
	})

	f = lostTail().add(360, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, anaRecords[:5], 450).epoch()
	s.addFleet("restored-without-old-key", "9.6 fleet-withheld", filesCase{
		about:  "The surviving records are in a pack that does not hold the old key, so it is not audited for the old chain.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:5], anaNext)),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 6)), exceptions(0)},
	})
}

// lossesInTwoLogs have four of Ana's records in the first log and six in the second. Two records survive.
func (s suite) lossesInTwoLogs() {
	naming := func(anchored ...[]string) files {
		f := usualFleet().add(350, lost(ana, 2, nil, statementsAbout(anchored...))).epoch()
		second := newLog(secondOrigin).anchor(ana, anaRecords, 340).epoch(epochTime)
		return handOver(f.pack().withAnchors(second, firstFleet), f.packOf(anaRecords[:2], ana).withAnchors(second, ana))
	}
	s.addFleet("lost-in-two-logs", "9.5", filesCase{
		about:  "An exception names the latest statement of each log.",
		policy: twoLogsPolicy,
		input:  naming(anaRecords[:4], anaRecords),
		given:  disputed,
		expect: verdict{holds, exceptions(1), machines(machine(laptop, holds, anaLost(350, 2, 6, 2)))},
	})
	s.addFleet("lost-in-one-of-two-logs", "9.5 lost-named", filesCase{
		about:  "An exception does not name the second log's statement, which has more records.",
		policy: twoLogsPolicy,
		input:  naming(anaRecords[:4]),
		given:  disputed,
		expect: verdict{fails(finding("truncated", 1, 6))},
	})
}

// lostDisks have lost all four of Ana's records.
func (s suite) lostDisks() {
	afresh := func(seconds int64, more ...object) files {
		f := usualFleet().add(seconds, lost(ana, 0, anaRecords[:4]), enrol(anaNext, laptop, more...))
		f.anchor(anaNext, benRecords, 500).epoch()
		return handOver(f.pack(), f.packOf(benRecords, anaNext))
	}
	s.addFleet("lost-disk", "9.6", filesCase{
		about:  "Every record of a chain is declared lost, so it needs no pack. The machine starts a new chain.",
		input:  afresh(350, asNewChain),
		given:  merged(disputed, maxSilence(150)),
		expect: verdict{holds, exceptions(1), machines(machine(laptop, holds, anaLost(350, 0, 4, 0)))},
	})
	s.addFleet("lost-disk-same-chain", "9.5", filesCase{
		about:  "The new key joins the old chain, whose spare lookup is shortened to no records.",
		input:  afresh(350),
		given:  merged(disputed, maxSilence(150)),
		expect: verdict{holds, exceptions(1), machines(machine(laptop, holds, anaLost(350, 0, 4, 0)))},
	})
	s.addFleet("lost-disk-after-dispute", "9.7 fleet-declared", filesCase{
		about:  "A chain is declared lost after the dispute was announced.",
		input:  afresh(450, asNewChain),
		given:  disputed,
		expect: verdict{fails("declared"), exceptions(1)},
	})
}

// exceptionsThatExcuseNothing are early, and do not apply.
func (s suite) exceptionsThatExcuseNothing() {
	f := usualFleet().add(310, lost(ana, 2, anaRecords[:4])).anchor(ana, anaRecords, 380).epoch()
	s.addFleet("lost-in-advance", "9.5 lost-named", filesCase{
		about:  "The records after 2 are declared lost, and the key then anchors more, which are cut off too.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:2], ana)),
		given:  disputed,
		expect: verdict{fails(finding("truncated", 3, 6)), exceptions(0)},
	})
	s.addFleet("lost-and-found", "9.7", filesCase{
		about:  "The records turned up again, and the key anchored more. The exception is not in force.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana)),
		expect: verdict{holds, exceptions(0)},
	})

	f = newFleet(enrol(ana, laptop), lost(ana, 0, anaChanged[:4])).anaAnchors().epoch()
	s.addFleet("lost-root-guessed", "9.5 lost-named", filesCase{
		about:  "An exception from before the first record has the right number of records, and cannot have their root.",
		input:  handOver(f.pack()),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 4)), exceptions(0)},
	})

	f = usualFleet().add(310, lost(ana, 0, anaRecords[:4]), lost(ana, 2, anaRecords[:4])).epoch()
	s.addFleet("lost-twice", "9.4", filesCase{
		about:  "Only the last exception counts, and it says that two records are left.",
		input:  handOver(f.pack()),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 4))},
	})
}

// lateEnrolments enrol Ana's laptop at 450, after the dispute was announced.
func (s suite) lateEnrolments() {
	f := newFleet().anchor(ana, anaRecords[:2], 150).add(450, enrol(ana, laptop)).anchor(ana, anaRecords[:4], 480).epoch()
	receipts := f.log.receipts(ana)
	s.addFleet("enrolled-late", "9.7 fleet-enrolled", filesCase{
		about:  "A key has records from before the dispute, and is enrolled after it.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  disputed,
		expect: verdict{fails("declared"), exceptions(0)},
	})
	s.addFleet("enrolled-late-receipt-left-out", "9.7 fleet-enrolled", filesCase{
		about:  "The first receipt is left out, so that the key seems to start after its enrolment.",
		input:  handOver(f.pack(), f.anaPack().withReceiptsOf(ana, receipts[1])),
		given:  disputed,
		expect: verdict{fails("declared")},
	})
	s.addFleet("enrolled-late-receipt-swapped", "9.7 fleet-enrolled", filesCase{
		about:  "The first receipt is swapped for one from after the dispute, under a larger checkpoint.",
		input:  handOver(f.pack(), f.anaPack().withReceiptsOf(ana, f.log.latestReceipt(1), receipts[1])),
		given:  disputed,
		expect: verdict{fails("declared")},
	})
	s.addFleet("enrolled-late-no-time-given", "9.7", filesCase{
		about:  "A key anchored before it was enrolled. That is no finding unless the auditor says when there was a motive.",
		input:  handOver(f.pack(), f.anaPack()),
		expect: verdict{holds},
	})

	f = newFleet().anchor(ana, nil, 150).add(450, enrol(ana, laptop)).anchor(ana, anaRecords[:4], 480).epoch()
	s.addFleet("enrolled-late-new-machine", "9.7", filesCase{
		about:  "A key is enrolled after the dispute, and before its first statement with records, whose receipt is a later one.",
		input:  handOver(f.pack(), f.anaPack().withReceiptsOf(ana, f.log.receipt(1), f.log.latestReceipt(3))),
		given:  disputed,
		expect: verdict{holds},
	})

	f = newFleet().anchor(ana, anaRecords[:4], announced).add(450, enrol(ana, laptop)).epoch()
	s.addFleet("enrolled-late-started-late", "9.7", filesCase{
		about:  "A key anchored before it was enrolled, but not before the dispute: its first statement ends a checkpoint of that second.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  disputed,
		expect: verdict{holds},
	})
}
