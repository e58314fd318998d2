package main

// inheritedGapCases are for gaps that a machine or a fleet took over from another (10.7).
func (s suite) inheritedGapCases() {
	s.clonesWithGaps()
	s.gapsBesideOtherTrouble()
}

// clonesWithGaps have Ben's pack hold Ana's key too. A true clone shares her first two records.
func (s suite) clonesWithGaps() {
	f := newFleet(enrol(ana, laptop), retain(200)).anaAnchors().add(360, enrol(ben, server)).anchor(ben, anaChanged[:5], 370).epoch()
	s.addFleet("pruned-then-cloned", "10.7", filesCase{
		about:  "Two records expired, and the machine was then cloned. The original's statement dates them for the clone too.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{1, 2}), f.packOf(nil, ana, ben).withGaps(anaChanged[:5], gap{1, 2})),
		given:  disputed,
		expect: verdict{holds, exceptions(1)},
	})

	f = usualFleet().add(310, enrol(ben, server)).anchor(ben, anaChanged[:5], 320).add(350, erased(ana, "2-3", anaRecords[:4])).epoch()
	s.addFleet("erasure-in-clone", "10.7", filesCase{
		about: "The original's erasure counts for the clone's record 2, which they share, and not for its own record 3.",
		input: handOver(f.pack(), f.anaPack(), f.packOf(nil, ana, ben).withGaps(anaChanged[:5], gap{2, 2}, gap{3, 3})),
		given: disputed,
		expect: verdict{
			withheld(3, 3),
			machines(machine(laptop, holds, inForce()), machine(server, withheld(3, 3), inForce(erasure(ana, 350, 1)))),
		},
	})

	f = usualFleet().add(310, enrol(ben, server)).anchor(ben, anaChanged[:5], 320).add(330, erased(ana, "2", anaRecords[:4]))
	f.add(340, enrol(anaNext, laptop)).anchor(anaNext, anaRecords, 380).epoch()
	s.addFleet("erasure-in-clone-after-new-key", "10.7", filesCase{
		about:  "The original has since taken a new key, of which the clone matches no statement. Its old key's erasure still counts.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext), f.packOf(nil, ana, ben).withGaps(anaChanged[:5], gap{2, 2})),
		given:  disputed,
		expect: verdict{holds, exceptions(1)},
	})

	f = usualFleet().withBen().add(350, erased(ana, "2", anaRecords[:4])).epoch()
	s.addFleet("erasure-borrowed", "10.5 gap-excused", filesCase{
		about:  "Ben's pack poses as a clone of Ana's, so that her erasure would excuse his record of the same number.",
		input:  handOver(f.pack(), f.anaPackWithout(gap{2, 2}), f.packOf(nil, ana, ben).withGaps(benRecords, gap{2, 2})),
		given:  disputed,
		expect: verdict{withheld(2, 2), machines(machine(laptop, holds), machine(server, withheld(2, 2), inForce()))},
	})
}

// gapsBesideOtherTrouble have a second fault, which must not cover for the gap.
func (s suite) gapsBesideOtherTrouble() {
	f := usualFleet().withBen()
	next := f.succeededBy(secondFleet, 3, 330)
	f.add(340, retire(ana)).epoch()
	s.addFleet("roster-with-unjudged-gap", "10.7", filesCase{
		about:  "An older fleet's pack lacks a disowned entry, so its gaps are not judged. One of them hides Ben's enrolment.",
		input:  handOver(f.pack().withGaps(f.entries[:3], gap{3, 3})).withFleet("second", next.pack()),
		given:  bothFleets,
		expect: verdict{fails(finding("untrusted", 3, 3), "declared"), machines()},
	})

	f = usualFleet().epoch()
	s.addFleet("gap-beside-zip-cut-short", "10.7", filesCase{
		about:  "A pack was cut short on the way. That does not explain the gap in another.",
		input:  f.anaWithout(gap{3, 3}).with("packs/2.zip", zipOf(f.anaPack().entries())[:200]),
		expect: verdict{fails(finding("withheld", 3, 3), "error")},
	})
}
