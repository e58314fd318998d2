package main

// changedAboveALoss has a second pack of a restored machine, which still starts with the records that survived.
func (s suite) changedAboveALoss() {
	f := usualFleet().add(350, lost(ana, 2, anaRecords[:4]), enrol(anaNext, laptop, asNewChain))
	f.anchor(anaNext, anaRecords, 380).epoch()
	s.addFleet("changed-above-loss", "9.6 fleet-aside", filesCase{
		about:  "Beside the true pack lies one with another record 3. It serves the old chain, which is no reason to pass over it.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext), f.packOf(anaChanged, ana, anaNext)),
		given:  disputed,
		expect: verdict{fails("untrusted")},
	})
}

// clonesWithFindings have Ben's server cloned from Ana's laptop after record 2. Its trouble is not hers.
func (s suite) clonesWithFindings() {
	f := usualFleet().add(310, enrol(ben, server)).anchor(ben, anaChanged[:5], 320).epoch()
	s.addFleet("clone-with-tail", "9.6", filesCase{
		about: "The clone has an unanchored record, which the auditor does not allow. Its pack still serves it, and is set aside for Ana.",
		input: handOver(f.pack(), f.anaPack(), f.packOf(anaChanged, ana, ben)),
		given: strict,
		expect: verdict{
			fails(finding("unanchored", 6, 6)),
			machines(machine(laptop, holds), machine(server, fails("unanchored"))),
		},
	})

	f = usualFleet().add(310, enrol(ben, server)).epoch()
	s.addFleet("clone-not-anchored", "9.6", filesCase{
		about: "The clone was packed before its first statement. That does not accuse the original.",
		input: handOver(f.pack(), f.anaPack(), f.packOf(anaRecords[:2], ana, ben)),
		expect: verdict{
			fails("never-anchored", "untrusted"),
			machines(machine(laptop, fails("untrusted")), machine(server, fails("never-anchored"))),
		},
	})
}

// slowStarts have a machine that is enrolled at 50, and makes its only statement at 590.
func (s suite) slowStarts() {
	f := newFleet(enrol(ana, laptop)).anchor(ana, anaRecords[:4], 590).epoch()
	s.addFleet("first-heard-late", "9.5 fleet-first-heard", filesCase{
		about:  "One statement at the end does not make up for the silence since the enrolment.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  maxSilence(539),
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("first-heard-in-time", "9.5", filesCase{
		about:  "The first statement comes exactly as long after the enrolment as the auditor allows.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  maxSilence(540),
		expect: verdict{holds},
	})
}
