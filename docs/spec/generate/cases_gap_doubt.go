package main

// doubtfulGapCases are about gaps whose excuse rests on a receipt that could have been forged or swapped.
func (s suite) doubtfulGapCases() {
	unknownLog := func(leaves tree, index int) string {
		text := headOf(origin, leaves)
		return receipt(leaves, index, text+"\n"+signatureLine(origin, logKey+key("old").public(), key("old").sign(text)))
	}

	f := erasedAhead(anaChanged[:4]).epoch()
	forged := unknownLog(tree{f.log.leaves[0], f.log.leaves[3]}, 1)
	s.addFleet("erasure-index-forged", "10.5 erased-named", filesCase{
		about:  "An erasure is made in advance. The record's statement gets a lower index, from a receipt under a made-up key.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{3, 3}).withReceiptsOf(ana, forged)),
		given:  disputed,
		expect: laptopHas(withheld(3, 3)),
	})

	f = erasedAhead(anaChanged[:4]).anchor("bystander", benRecords, 310).add(350).epoch()
	forged = unknownLog(tree{"0", "1", "2", "3", f.log.leaves[2]}, 4)
	s.addFleet("erasure-entry-index-forged", "10.5 erased-named", filesCase{
		about:  "An erasure is made in advance. The entry's statement gets a higher index, from a receipt under a made-up key.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet, f.log.receipt(0), forged, f.log.receipt(5)), f.anaPackWithout(gap{3, 3})),
		given:  disputed,
		expect: laptopHas(withheld(3, 3)),
	})

	f = newFleet(enrol(ana, laptop), retain(100)).add(100, retain(9000)).anaAnchors().epoch()
	s.addFleet("retention-receipt-swapped", "10.5 retain-swapped", filesCase{
		about:  "A short retention was replaced before any record. The receipt of the longer one is swapped for the latest.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet, f.log.receipt(0), f.log.latestReceipt(1)), f.anaPackWithout(gap{1, 2})),
		given:  disputed,
		expect: verdict{fails(finding("untrusted", 1, 2))},
	})

	f = newFleet(enrol(ana, laptop), retain(100)).add(100, retain(9000)).anaAnchors()
	next := f.succeededBy(secondFleet, 3, 500)
	f.epoch()
	s.addFleet("retention-revived", "10.5 retain-hold", filesCase{
		about:  "After the dispute, a successor disowns the longer retention, so that the short one is the last.",
		input:  f.anaWithout(gap{1, 2}).withFleet("second", next.pack()),
		given:  merged(disputed, bothFleets),
		expect: verdict{withheld(1, 2)},
	})

	f = usualFleet().add(310, enrol(ben, server), retain(50)).anchor(ben, anaChanged[:5], 320).epoch()
	s.addFleet("clone-pruned-over-original", "10.4", filesCase{
		about:  "A clone's records have expired, and the original's latest statement lies inside that gap.",
		input:  handOver(f.pack(), f.anaPack(), f.packOf(nil, ana, ben).withGaps(anaChanged[:5], gap{1, 5})),
		given:  disputed,
		expect: verdict{holds},
	})

	f = newFleet(enrol(ana, laptop), retain(200)).anaAnchors().epoch()
	idle := newLog(secondOrigin).epoch(450)
	s.addFleet("retention-idle-log", "10.5", filesCase{
		about:  "The records have expired by one log's time. The other log is idle, and its lookup is from before that.",
		policy: twoLogsPolicy,
		input:  handOver(f.pack().withAnchors(idle, firstFleet), f.anaPackWithout(gap{1, 4}).withAnchors(idle, ana)),
		given:  declaredBefore(700),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})

	f = usualFleet().epoch()
	s.addFleet("period-after-lookups", "10.3 period-fresh", filesCase{
		about:  "The period starts after the lookups, so that it would excuse every record.",
		input:  f.anaWithout(gap{1, 4}),
		given:  since(epochTime + 1),
		expect: verdict{fails("stale")},
	})
	s.addFleet("period-after-spare-lookups", "10.3 period-fresh", filesCase{
		about:  "The same, and nothing is handed over.",
		input:  f.onlySpares(f.log.receipt(2)),
		given:  since(epochTime + 1),
		expect: verdict{fails("stale")},
	})
	s.addFleet("all-old-no-quorum", "10.7", filesCase{
		about:  "The spare receipt misses today's quorum.",
		input:  f.onlySpares(f.log.receipt(2, witness("a", 300))),
		given:  since(301),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})

	f = newFleet().anchor(ana, anaRecords[:2], 150).add(450, enrol(ana, laptop)).anchor("bystander", benRecords, 460)
	f = f.anchor(ana, anaRecords[:4], 480).epoch()
	forged = unknownLog(tree{"0", "1", "2", f.log.leaves[1]}, 3)
	s.addFleet("enrolled-late-index-forged", "9.7 fleet-enrolled", filesCase{
		about:  "A key is enrolled late. Its first statement gets a higher index, from a receipt under a made-up key.",
		input:  handOver(f.pack(), f.anaPack().withReceiptsOf(ana, forged, f.log.receipt(4))),
		given:  disputed,
		expect: verdict{fails("declared")},
	})
}
