package main

// fleetSilenceCases are for machines that make no statements, and for what excuses that (9.4, 9.5, 9.7).
func (s suite) fleetSilenceCases() {
	s.machinesAtRest()
	s.machinesPutToRestLate()
	s.machinesThatSeemRecentlyHeard()
	s.machinesNeverHeard()
	s.machinesDarkSinceLoss()
}

// replacedAt hands over Ana's open chain, and the new chain that replaced it at that time.
func replacedAt(seconds int64) files {
	f := usualFleet().add(seconds, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, benRecords, 500).epoch()
	return handOver(f.pack(), f.anaPack(), f.packOf(benRecords, anaNext))
}

// machinesAtRest made their last statement at 300, which is 299 seconds before the as-of time.
func (s suite) machinesAtRest() {
	f := usualFleet().add(350, retire(ana)).add(450, retire(ana)).epoch()
	s.addFleet("retired", "9.5", filesCase{
		about:  "A key was retired before the dispute, and again after it. It is not expected to be heard from.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  merged(disputed, maxSilence(150)),
		expect: verdict{holds},
	})

	s.addFleet("retired-left-out", "9.6 fleet-withheld", filesCase{
		about:  "A retired key's records are demanded all the same.",
		input:  handOver(f.pack()),
		expect: verdict{fails(finding("withheld", 1, 4))},
	})

	s.addFleet("replaced", "9.4", filesCase{
		about:  "An open chain was replaced before the dispute, and is not expected to be heard from.",
		input:  replacedAt(350),
		given:  merged(disputed, maxSilence(150)),
		expect: verdict{holds},
	})

	f = newFleet(enrol(ana, "CI", asJob), enrol(ben, "CI", asJob), enrol(anaNext, "CI", asJob)).anaAnchors()
	f.log.close(ben, benRecords, 320)
	f.epoch()
	s.addFleet("jobs", "9.5", filesCase{
		about:  "Three jobs of one machine have a chain each. One was left open, one closed and one never ran. None is silent.",
		input:  handOver(f.pack(), f.anaPack(), f.benPack()),
		given:  maxSilence(100),
		expect: verdict{holds, machines(machine("CI", holds))},
	})
	s.addFleet("job-left-out", "9.6 fleet-withheld", filesCase{
		about:  "One job's pack does not stand in for another's.",
		input:  handOver(f.pack(), f.anaPack()),
		expect: verdict{fails(finding("withheld", 1, 2))},
	})
}

// machinesPutToRestLate anchored their last record at 300, and are retired or replaced after the dispute was announced.
func (s suite) machinesPutToRestLate() {
	limit := merged(disputed, maxSilence(150))
	retiredAt := func(seconds int64) files {
		f := usualFleet().add(seconds, retire(ana)).epoch()
		return handOver(f.pack(), f.anaPack())
	}
	s.addFleet("retired-just-in-time", "9.7", filesCase{
		about:  "A key is retired a second before the dispute was announced.",
		input:  retiredAt(announced - 1),
		given:  limit,
		expect: verdict{holds},
	})
	s.addFleet("retired-late", "9.7 fleet-rest", filesCase{
		about:  "A key is retired in the second in which the dispute was announced. Offline, its recent statement does not excuse that.",
		input:  retiredAt(announced),
		given:  limit,
		expect: verdict{fails("declared"), exceptions(0)},
	})
	s.addFleet("retired-no-time-given", "9.7", filesCase{
		about:  "The auditor does not say when there was a motive, so no retirement is late.",
		input:  retiredAt(590),
		given:  maxSilence(150),
		expect: verdict{holds},
	})
	s.addFleet("retired-late-no-limit", "9.7", filesCase{
		about:  "A key is retired after the dispute was announced, and the auditor sets no limit on silence.",
		input:  retiredAt(451),
		given:  disputed,
		expect: verdict{holds},
	})
	s.addFleet("replaced-late", "9.7 fleet-rest", filesCase{
		about:  "A chain is replaced after the dispute was announced. Offline, its recent statement does not excuse that.",
		input:  replacedAt(450),
		given:  limit,
		expect: verdict{fails("declared"), exceptions(0)},
	})

	f := closedFleet().add(590, retire(ana)).epoch()
	s.addFleet("retired-late-closed", "9.7", filesCase{
		about:  "A key is retired long after its last statement, which closed its chain.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  limit,
		expect: verdict{holds},
	})

	f = usualFleet().add(350, retire(ana)).add(490, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, benRecords, 500).epoch()
	s.addFleet("retired-then-replaced-late", "9.4", filesCase{
		about:  "A chain is retired before the dispute, and replaced long after. Its resting entry is the earlier one.",
		input:  handOver(f.pack(), f.anaPack(), f.packOf(benRecords, anaNext)),
		given:  limit,
		expect: verdict{holds},
	})

	f = newFleet(enrol(ana, laptop), enrol(anaNext, laptop)).anaAnchors().add(350, retire(ana)).add(451, retire(anaNext)).epoch()
	s.addFleet("retired-last-key-late", "9.7 fleet-rest", filesCase{
		about:  "One of a silent chain's keys is retired before the dispute, and the other after it. Its resting entry is the last.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:4], ana, anaNext)),
		given:  limit,
		expect: verdict{fails("declared")},
	})

	f = newFleet(enrol(ana, "CI", asJob)).anaAnchors().add(590, retire(ana)).epoch()
	s.addFleet("job-retired-late", "9.7", filesCase{
		about:  "A job is retired long after its last statement. Nobody expects a job to be heard from.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  limit,
		expect: verdict{holds},
	})
}

// machinesThatSeemRecentlyHeard are retired after the dispute was announced, and seem to have been silent for less than the limit.
func (s suite) machinesThatSeemRecentlyHeard() {
	limit := merged(disputed, maxSilence(10))
	f := newFleet(enrol(ana, laptop)).anchor(ana, anaRecords[:2], 150).add(590, retire(ana)).epoch()
	s.addFleet("retired-late-receipt-swapped", "9.7 fleet-rest", filesCase{
		about:  "The receipt of a silent machine's only statement is swapped for one that is later than its retirement.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:2], ana).withReceiptsOf(ana, f.log.latestReceipt(1))),
		given:  limit,
		expect: verdict{fails("untrusted", "declared")},
	})

	f = newFleet(enrol(ana, laptop)).add(590, retire(ana)).epoch()
	s.addFleet("retired-late-enrolment-swapped", "9.7 fleet-rest", filesCase{
		about:  "A machine never made a statement. The receipt of its enrolment is swapped for one that is as late as the lookup.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet, f.log.latestReceipt(0), f.log.receipt(1))),
		given:  limit,
		expect: verdict{fails("declared")},
	})

	f = newFleet(enrol(ana, laptop)).anchor(ana, nil, 440).add(450, retire(ana)).epoch()
	s.addFleet("retired-late-without-pack", "9.7 fleet-rest", filesCase{
		about:  "A machine has a statement of no records, and no pack. So no audit says that its chain is closed.",
		input:  handOver(f.pack()),
		given:  limit,
		expect: verdict{fails("declared")},
	})
}

// machinesNeverHeard were enrolled at 50, which is 549 seconds before the as-of time, and have no records.
func (s suite) machinesNeverHeard() {
	f := newFleet(enrol(ana, laptop)).epoch()
	s.addFleet("never-heard-no-limit", "9.7", filesCase{
		about:  "A machine has no statement and no pack, and the auditor sets no limit on silence.",
		input:  handOver(f.pack()),
		expect: verdict{holds, machines(machine(laptop, holds))},
	})
	s.addFleet("never-heard-at-limit", "9.7", filesCase{
		about:  "The time since a machine's enrolment equals the limit. Offline, nothing shows that it was not enrolled sooner.",
		input:  handOver(f.pack()),
		given:  maxSilence(549),
		expect: verdict{fails("untrusted"), machines(machine(laptop, fails("untrusted")))},
	})
	s.addFleet("never-heard-receipt-swapped", "9.7", filesCase{
		about:  "The receipt of a silent machine's enrolment is swapped for one that is as late as the lookup.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet, f.log.latestReceipt(0))),
		given:  maxSilence(10),
		expect: verdict{fails("untrusted"), machines(machine(laptop, fails("untrusted")))},
	})
	s.addFleet("never-heard-undated", "9.3 fleet-history", filesCase{
		about:  "The fleet's receipts are left out, so that a silent machine seems to have just been enrolled.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet)),
		given:  maxSilence(10),
		expect: verdict{fails("untrusted"), machines()},
	})
	s.addFleet("never-heard", "9.7 fleet-heard", filesCase{
		about:  "A machine has made no statement for a second too long.",
		input:  handOver(f.pack()),
		given:  maxSilence(548),
		expect: verdict{fails("silent")},
	})
	s.addFleet("nothing-to-show", "9.5", filesCase{
		about:  "A machine has no statement, and its pack has no records.",
		input:  handOver(f.pack(), f.packOf(nil, ana)),
		expect: verdict{holds},
	})
	s.addFleet("never-anchored", "9.5", filesCase{
		about:  "A machine has no statement, and its pack has records.",
		input:  handOver(f.pack(), f.anaPack()),
		expect: verdict{fails("never-anchored")},
	})
	s.addFleet("never-anchored-strict", "9.5", filesCase{
		about:  "A chain without a series does not skip its tail, so no other audit has to answer for its records.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  strict,
		expect: verdict{fails("never-anchored")},
	})

	f = newFleet(enrol(ana, laptop)).anchor(ana, nil, 590).epoch()
	s.addFleet("heard-without-pack", "9.7", filesCase{
		about:  "A machine has a statement of no records. Without its pack, nothing rules out a silence.",
		input:  handOver(f.pack()),
		given:  maxSilence(100),
		expect: verdict{fails("untrusted")},
	})
}

// machinesDarkSinceLoss have an exception from 350, which is 249 seconds before the as-of time, and are not at rest.
func (s suite) machinesDarkSinceLoss() {
	f := lostTail().epoch()
	survivors := handOver(f.pack(), f.packOf(anaRecords[:5], ana))
	s.addFleet("lost-then-silent", "9.7 fleet-heard", filesCase{
		about:  "A machine lost a tail, and has since made no statement for a second too long.",
		input:  survivors,
		given:  merged(disputed, maxSilence(248)),
		expect: verdict{fails("silent"), exceptions(1)},
	})
	s.addFleet("lost-then-silent-at-limit", "9.7", filesCase{
		about:  "The time since a machine's exception equals the limit. Offline, nothing shows that it was not declared sooner.",
		input:  survivors,
		given:  merged(disputed, maxSilence(249)),
		expect: verdict{fails("untrusted"), exceptions(1)},
	})

	f = usualFleet().add(350, lost(ana, 0, anaRecords[:4])).epoch()
	s.addFleet("lost-disk-then-silent", "9.7 fleet-heard", filesCase{
		about:  "A machine lost every record and has no pack. It has since made no statement for a second too long.",
		input:  handOver(f.pack()),
		given:  merged(disputed, maxSilence(248)),
		expect: verdict{fails("silent"), exceptions(1)},
	})
}
