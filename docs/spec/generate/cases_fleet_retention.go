package main

// retentionCases are for records that have expired, and for periods, in a fleet (10.5, 10.7).
// Ana has 2 records by 150 and 4 by 300, and the lookups are as of 599.
func (s suite) retentionCases() {
	s.recordsThatExpire()
	s.retentionsThatAreNotEarly()
	s.retentionsThatExcuseNothing()
	s.retentionsThatChange()
	s.silencesBeforeTheHorizon()
	s.prunedAfterRestoreOrClone()
	s.machinesWithOnlyOldRecords()
	s.machinesWithOnlyExpiredRecords()
}

// retaining is [usualFleet] with a retention from 50, and with its epoch.
func retaining(seconds int64) *fleet {
	return newFleet(enrol(ana, laptop), retain(seconds)).anaAnchors().epoch()
}

// recordsThatExpire are Ana's first two, and the retention is early.
func (s suite) recordsThatExpire() {
	f := retaining(200)
	s.addFleet("retention", "10.5", filesCase{
		about:  "Two records expired a second before the dispute was announced. The pack's start does not make that a finding.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{1, 2}).withStart(stamp(200))),
		given:  declaredBefore(351),
		expect: laptopHas(holds, retention(50, 200, 2)),
	})
	s.addFleet("retention-on-hold", "10.5 retain-hold", filesCase{
		about:  "Two records would have expired in the very second in which the dispute was announced.",
		input:  f.anaWithout(gap{1, 2}),
		given:  declaredBefore(350),
		expect: laptopHas(withheld(1, 2)),
	})
	s.addFleet("retention-not-yet", "10.5 gap-excused", filesCase{
		about:  "Two records expire in the second of the as-of time, which is before the dispute.",
		input:  retaining(449).anaWithout(gap{1, 2}),
		given:  declaredBefore(800),
		expect: laptopHas(withheld(1, 2)),
	})
	s.addFleet("retention-before-period", "10.5", filesCase{
		about:  "Expired records lie before the period, so they need no exception.",
		input:  f.anaWithout(gap{1, 2}),
		given:  since(151),
		expect: laptopHas(holds),
	})
	s.addFleet("retention-in-period", "10.5 retain-since", filesCase{
		about:  "Records that are old enough to expire lie in the period that the auditor named.",
		input:  f.anaWithout(gap{1, 2}),
		given:  merged(disputed, since(150)),
		expect: laptopHas(withheld(1, 2)),
	})
	undated := f.anaPackWithout(gap{1, 2}).withReceiptsOf(ana, f.log.receipt(1, witness("a", 150)), f.log.receipt(2))
	s.addFleet("retention-in-doubt", "10.5", filesCase{
		about:  "The receipt that would show that two records have expired misses today's quorum.",
		input:  handOver(f.pack(), undated),
		given:  disputed,
		expect: laptopHas(fails(finding("untrusted", 1, 2))),
	})

	f = newFleet(enrol(ana, laptop), retain(50)).anaAnchors().withBen().epoch()
	s.addFleet("retention-two-machines", "10.7", filesCase{
		about: "One entry is in force for two machines, and is counted once.",
		input: handOver(f.pack(), f.anaPackWithout(gap{1, 3}), f.benPack().withGaps(benRecords, gap{1, 2})),
		given: disputed,
		expect: verdict{
			holds,
			exceptions(1),
			machines(machine(laptop, holds, inForce(retention(50, 50, 3))), machine(server, holds, inForce(retention(50, 50, 2)))),
		},
	})
}

// retentionsThatAreNotEarly excuse Ana's first two records, but only the auditor can say that they came in time.
func (s suite) retentionsThatAreNotEarly() {
	declared := fails(finding("declared", 1, 2))
	late := usualFleet().add(announced, retain(200)).epoch()
	s.addFleet("retention-just-in-time", "10.5", filesCase{
		about:  "A retention is declared a second before the dispute, and applies to older records.",
		input:  late.anaWithout(gap{1, 2}),
		given:  declaredBefore(announced + 1),
		expect: laptopHas(holds, retention(announced, 200, 2)),
	})
	s.addFleet("retention-after-dispute", "10.5 gap-declared", filesCase{
		about:  "A retention is declared in the very second in which the dispute was announced.",
		input:  late.anaWithout(gap{1, 2}),
		given:  disputed,
		expect: laptopHas(declared, retention(announced, 200, 2)),
	})

	f := retaining(448)
	s.addFleet("retention-no-time-given", "10.5 gap-declared", filesCase{
		about:  "Two records expired a second before the as-of time. The auditor does not say when there was a motive.",
		input:  f.anaWithout(gap{1, 2}),
		expect: laptopHas(declared, retention(50, 448, 2)),
	})
	s.addFleet("retention-or-partial", "10.5 gap-partial", filesCase{
		about:  "A retention is not early, and the pack starts after its prefix. The auditor is told to ask for more.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{1, 2}).withStart(stamp(151))),
		expect: laptopHas(fails(finding("partial", 1, 2))),
	})
}

// retentionsThatExcuseNothing are early, and short enough for every record.
func (s suite) retentionsThatExcuseNothing() {
	f := retaining(1)
	s.addFleet("retention-in-the-middle", "10.5 gap-prefix", filesCase{
		about:  "Record 1 has expired. Record 3 is as old as the retention asks, but record 2 is shown.",
		input:  f.anaWithout(gap{1, 1}, gap{3, 3}),
		given:  disputed,
		expect: laptopHas(withheld(3, 3), retention(50, 1, 1)),
	})
	s.addFleet("roster-with-gap", "10.7", filesCase{
		about:  "The fleet's own chain leaves out its first entries. Neither the period nor its own retention excuses that.",
		input:  handOver(f.pack().withGaps(f.entries, gap{1, 2})),
		given:  merged(disputed, since(301)),
		expect: verdict{withheld(1, 2), machines()},
	})

	f = usualFleet().add(310, retain(1), erased(ana, "3", anaRecords[:4]))
	next := f.succeededBy(secondFleet, 2, 320)
	f.epoch()
	s.addFleet("retention-and-erasure-disowned", "10.7", filesCase{
		about:  "A retention and an erasure come after the last entry that the fleet's successor stands by.",
		input:  f.anaWithout(gap{1, 1}, gap{3, 3}).withFleet("second", next.pack()),
		given:  merged(disputed, bothFleets),
		expect: laptopHas(fails(finding("withheld", 1, 1), finding("withheld", 3, 3))),
	})
}

// retentionsThatChange have two retain entries.
func (s suite) retentionsThatChange() {
	lengthenedAt := func(seconds int64) files {
		f := newFleet(enrol(ana, laptop), retain(100)).anchor(ana, anaRecords[:2], 150).add(seconds, retain(9000))
		return f.anchor(ana, anaRecords[:4], 300).epoch().anaWithout(gap{1, 2})
	}
	s.addFleet("retention-lengthened", "10.5", filesCase{
		about:  "Two records expired a second before a longer retention was declared.",
		input:  lengthenedAt(251),
		given:  disputed,
		expect: laptopHas(holds, retention(50, 100, 2)),
	})
	s.addFleet("retention-replaced", "10.5 retain-hold", filesCase{
		about:  "Two records would have expired in the very second in which a longer retention was declared.",
		input:  lengthenedAt(250),
		given:  disputed,
		expect: laptopHas(withheld(1, 2)),
	})

	f := newFleet(enrol(ana, laptop), retain(200)).anaAnchors().add(360, retain(50)).epoch()
	s.addFleet("retention-shortened", "10.5", filesCase{
		about:  "The first gap has expired under both entries, and gets the older. The second has expired under the newer.",
		input:  f.anaWithout(gap{1, 2}, gap{3, 3}),
		given:  disputed,
		expect: laptopHas(holds, retention(50, 200, 2), retention(360, 50, 1)),
	})
}

// silencesBeforeTheHorizon do not count, whether a retention or a period sets it.
func (s suite) silencesBeforeTheHorizon() {
	f := fleetOf(-2000, fleetEntry(firstFleet), enrol(ana, laptop), retain(200)).anchor(ana, anaRecords[:1], -1000).anaAnchors().epoch()
	s.addFleet("retention-silence-expired", "10.4", filesCase{
		about:  "Two long silences, after the enrolment and after the first statement, ended with the last gap that has expired.",
		input:  f.anaWithout(gap{1, 1}, gap{2, 2}),
		given:  merged(disputed, maxSilence(299)),
		expect: laptopHas(holds, retention(-2000, 200, 2)),
	})
	s.addFleet("retention-silence-after", "10.4 period-silence", filesCase{
		about:  "A long silence follows the last gap that has expired.",
		input:  f.anaWithout(gap{1, 1}),
		given:  merged(disputed, maxSilence(299)),
		expect: laptopHas(fails("untrusted"), retention(-2000, 200, 1)),
	})

	f = newFleet(enrol(ana, laptop)).anchor(ana, anaRecords[:4], 590).epoch()
	s.addFleet("period-first-heard-in-time", "10.4", filesCase{
		about:  "A machine's first statement comes long after its enrolment, but just soon enough after the period's start.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  merged(since(490), maxSilence(100)),
		expect: verdict{holds},
	})
	s.addFleet("period-first-heard-late", "10.4 period-silence", filesCase{
		about:  "A machine's first statement comes a second too long after the period's start.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  merged(since(489), maxSilence(100)),
		expect: verdict{fails("untrusted")},
	})

	f = newFleet(enrol(ana, laptop)).epoch()
	s.addFleet("period-never-heard-at-limit", "10.7", filesCase{
		about:  "A machine has made no statement, and the period is no longer than a silence may be.",
		input:  handOver(f.pack()),
		given:  merged(since(499), maxSilence(100)),
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("period-never-heard", "10.7", filesCase{
		about:  "A machine has made no statement, and the period is a second longer than a silence may be.",
		input:  handOver(f.pack()),
		given:  merged(since(498), maxSilence(100)),
		expect: verdict{fails("silent")},
	})

	f = newFleet().anchor(ana, anaRecords[:2], 150).add(450, enrol(ana, laptop)).anchor(ana, anaRecords[:4], 480).epoch()
	s.addFleet("period-enrolled-late", "10.4", filesCase{
		about:  "A key was enrolled after the dispute. Its receipts start after that, which is enough only for the period.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{1, 4}).withReceiptsOf(ana, f.log.receipt(3))),
		given:  merged(disputed, since(481)),
		expect: verdict{fails("declared")},
	})
}

// prunedAfterRestoreOrClone have one pack that is audited for two chains.
func (s suite) prunedAfterRestoreOrClone() {
	restored := chain(7, `"n":6`, `"n":9`)
	f := lostTail().add(350, enrol(anaNext, laptop, asNewChain), retain(40))
	f.anchor(anaNext, restored[:6], 355).anchor(anaNext, restored, 450).epoch()
	whole := f.packOf(restored, ana, anaNext)
	pruned := whole.withGaps(restored, gap{1, 4}, gap{5, 6})
	receipts := f.log.receipts(ana)
	s.addFleet("restored-then-pruned", "10.7", filesCase{
		about:  "Four records of the old chain and six of the new have expired. The old key's receipts start below the loss.",
		input:  handOver(f.pack(), pruned.withReceiptsOf(ana, receipts[1:]...)),
		given:  disputed,
		expect: laptopHas(holds, lossOfAna(350, 5, 6, 4), retention(350, 40, 10)),
	})
	s.addFleet("restored-then-pruned-receipts-left-out", "10.4", filesCase{
		about:  "The old key's receipts start in the prefix, but above the loss. So the last statement that survived is not known.",
		input:  handOver(f.pack(), pruned.withReceiptsOf(ana, receipts[2])),
		given:  disputed,
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("restored-then-pruned-without-cut", "10.4 gap-latest", filesCase{
		about:  "The statement that takes the place of the old key's latest lies inside the gap.",
		input:  handOver(f.pack(), whole.withGaps(restored, gap{1, 6})),
		given:  disputed,
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})

	f = usualFleet().add(310, enrol(ben, server), retain(50)).anchor(ben, anaChanged[:5], 320).epoch()
	s.addFleet("clone-then-pruned", "10.7", filesCase{
		about: "A clone's records have all expired. Its pack is set aside for the original, for which nothing is in force.",
		input: handOver(f.pack(), f.anaPack(), f.packOf(nil, ana, ben).withGaps(anaChanged[:5], gap{1, 4}, gap{5, 5})),
		given: disputed,
		expect: verdict{
			holds,
			exceptions(1),
			machines(machine(laptop, holds, inForce()), machine(server, holds, inForce(retention(310, 50, 5)))),
		},
	})
}

// onlySpares hands over no machine's pack, and these spare receipts.
func (f *fleet) onlySpares(receipts ...string) files {
	return handOver(f.pack().with(spareReceiptsFile, jsonLines(receipts)))
}

// machinesWithOnlyOldRecords hand nothing over for a period.
func (s suite) machinesWithOnlyOldRecords() {
	f := usualFleet().anchor(ana, anaRecords[:4], 500).epoch()
	old := f.onlySpares("no receipt", f.log.receipt(0), f.log.receipt(2))
	s.addFleet("all-old", "10.7", filesCase{
		about:  "A machine's last record was anchored a second before the period, and only a heartbeat since. Two lines come before its receipt.",
		input:  old,
		given:  since(301),
		expect: laptopHas(holds),
	})
	s.addFleet("all-old-same-second", "10.7 fleet-old", filesCase{
		about:  "A machine's last record was anchored in the period's first second.",
		input:  old,
		given:  since(300),
		expect: laptopHas(withheld(1, 4)),
	})
	s.addFleet("all-old-max-silence", "10.7", filesCase{
		about:  "A machine has no records in the period. Without its pack, nothing rules out a silence.",
		input:  old,
		given:  merged(since(301), maxSilence(900)),
		expect: laptopHas(fails("untrusted")),
	})
	s.addFleet("all-old-earlier-statement", "10.7 fleet-old", filesCase{
		about:  "The first spare receipt is of a statement with fewer records than the latest. The second does not count.",
		input:  f.onlySpares(f.log.receipt(1), f.log.receipt(2)),
		given:  since(301),
		expect: laptopHas(withheld(1, 4)),
	})
	s.addFleet("all-old-false-receipt", "10.7 fleet-old", filesCase{
		about:  "The spare receipt has the latest records under an old checkpoint, which does not hold them.",
		input:  f.onlySpares(replaceFirst(f.log.receipt(1), b64(f.log.leaves[1]), b64(f.log.leaves[2]))),
		given:  since(200),
		expect: laptopHas(withheld(1, 4)),
	})

	f = newFleet(enrol(ana, laptop))
	inert := f.log.put(ana.statement(statementText(ana, anaChanged[:4], "log "+secondOrigin+"\n")), 100)
	f.anaAnchors().epoch()
	s.addFleet("all-old-planted-statement", "10.7 fleet-old", filesCase{
		about:  "The spare receipt is of an inert statement that has the right number of records, and cannot have their root.",
		input:  f.onlySpares(f.log.receipt(inert)),
		given:  since(200),
		expect: laptopHas(withheld(1, 4)),
	})
}

// machinesWithOnlyExpiredRecords hand nothing over under a retention.
func (s suite) machinesWithOnlyExpiredRecords() {
	under := func(seconds int64) files {
		f := retaining(seconds)
		return f.onlySpares(f.log.receipt(2))
	}
	s.addFleet("all-expired", "10.7", filesCase{
		about:  "A machine's last record expired a second before the dispute was announced.",
		input:  under(99),
		given:  disputed,
		expect: laptopHas(holds, retention(50, 99, 4)),
	})
	s.addFleet("all-expired-on-hold", "10.7 fleet-old", filesCase{
		about:  "A machine's last record would have expired in the very second in which the dispute was announced.",
		input:  under(100),
		given:  disputed,
		expect: laptopHas(withheld(1, 4)),
	})
	s.addFleet("all-expired-no-time-given", "10.7", filesCase{
		about:  "A machine's last record expired a second before its lookup's as-of time. The auditor does not say when there was a motive.",
		input:  under(298),
		expect: laptopHas(fails(finding("declared", 1, 4)), retention(50, 298, 4)),
	})
	s.addFleet("all-expired-not-yet", "10.7 fleet-old", filesCase{
		about:  "A machine's last record expires in the second of its lookup's as-of time.",
		input:  under(299),
		expect: laptopHas(withheld(1, 4)),
	})
}
