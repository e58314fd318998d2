package main

import (
	"slices"
	"strings"
)

// rosterCases are for a fleet's own chain and pack (9.1 to 9.4).
func (s suite) rosterCases() {
	s.entriesNotUnderstood()
	s.rostersThatWereChanged()
	s.rostersThatProveTooLittle()
	s.rostersThatAreOld()
	s.rostersWithOddEntries()
	s.fleetsThatSucceed()
	s.disownedEntries()
}

// entriesNotUnderstood are anchored, and leave the verifier unable to judge any machine.
func (s suite) entriesNotUnderstood() {
	good := enrol(ana, laptop)
	for _, c := range []struct{ name, source, about, line string }{
		{"entry-of-later-version", "9.3 fleet-understood", "An entry is of an unknown kind.", spell(object{"entry": "moved", "id": ana.id()})},
		{"entry-other-member", "9.1 entry-members", "An enrolment has a member that no row has.", enrol(ana, laptop, object{"site": "x"})},
		{"entry-job-false", "9.1 entry-members", "job can only be true.", enrol(ana, laptop, object{"job": false})},
		{"entry-with-alone", "9.1 entry-members", "with stands without did.", enrol(ana, laptop, object{"with": "did:web:b.example"})},
		{"entry-name-too-long", "9.1 entry-members", "A name has 101 letters and 201 bytes.", enrol(ana, strings.Repeat("é", 100)+"e")},
		{"entry-name-not-utf-8", "9.1 entry-members", "A name is in Latin-1.", enrol(ana, "caf\xe9")},
		{"entry-nothing-lost", "9.1 entry-members", "A loss names a statement that is not above after.", lost(ana, 2, anaRecords[:2])},
		{"entry-escaped", "9.1 entry-exact", "A name has an escape that is not needed.", replaceFirst(good, "'", `\u0027`)},
		{"entry-member-twice", "9.1 entry-exact", "An enrolment names two machines.", replaceFirst(good, "}", `,"machine":"other"}`)},
		{"entry-fleet-again", "9.1 entry-first", "The second entry is a fleet entry too.", fleetEntry(firstFleet)},
	} {
		s.addFleet(c.name, c.source, filesCase{
			about:  c.about,
			input:  handOver(newFleet(c.line).epoch().pack().with(spareFile, "")),
			expect: verdict{fails(finding("untrusted", 2, 2)), machines()},
		})
	}
	s.addFleet("entry-of-other-fleet", "9.1 entry-first", filesCase{
		about:  "The first entry has another id than the one that anchored it.",
		input:  handOver(fleetOf(50, fleetEntry(secondFleet)).epoch().pack()),
		expect: verdict{fails(finding("untrusted", 1, 1)), machines()},
	})
}

// rostersThatWereChanged try to get rid of Ben's server, whose enrolment is entry 3.
func (s suite) rostersThatWereChanged() {
	f := usualFleet().withBen().epoch()
	s.addFleet("roster-cut", "9.3 fleet-whole", filesCase{
		about:  "The last entry is cut off, and its machine is left out.",
		input:  handOver(f.pack().with(chainFile, fileOf(f.entries[:2])), f.anaPack()),
		expect: verdict{fails(finding("truncated", 3, 3)), machines()},
	})
	s.addFleet("roster-rewritten", "9.3 fleet-whole", filesCase{
		about:  "The last entry is given an id that has no records.",
		input:  handOver(f.pack().with(chainFile, fileOf(edit(f.entries, 3, ben.id(), anaNext.id()))), f.anaPack()),
		expect: verdict{fails(finding("rewritten", 3, 3)), machines()},
	})
	s.addFleet("roster-entry-unanchored", "9.3", filesCase{
		about:  "An exception for the machine that is left out was never anchored, so it is no entry.",
		input:  handOver(f.pack().with(chainFile, fileOf(f.entries)+lost(ben, 0, benRecords)+"\n"), f.anaPack()),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 2)), exceptions(0)},
	})

	other := &fleet{key: secondFleet, log: newLog(origin)}
	s.addFleet("roster-of-other-fleet", "9.3 fleet-pack", filesCase{
		about:  "The pack is of another fleet than the auditor's, which has no machines.",
		input:  handOver(other.add(50, fleetEntry(secondFleet)).epoch().pack()),
		expect: verdict{fails("untrusted"), machines()},
	})
}

// rostersThatProveTooLittle cannot be read, have no entry, or do not show when their entries were accepted.
func (s suite) rostersThatProveTooLittle() {
	f := usualFleet()
	exception := lost(ana, 0, anaRecords[:4])
	planted := statementText(firstFleet, slices.Concat(f.entries, []string{exception}), "log "+origin+"\n")
	inert := f.log.put(firstFleet.statement(planted), 310)
	f.add(450, exception).epoch()
	s.addFleet("roster-backdated", "9.3 fleet-history", filesCase{
		about:  "An exception is anchored after the dispute. The pack dates it by an inert statement that was planted before.",
		input:  handOver(f.pack().withReceiptsOf(firstFleet, f.log.receipt(0), f.log.receipt(inert))),
		given:  disputed,
		expect: verdict{fails("untrusted"), machines()},
	})
	s.addFleet("roster-empty", "9.3 fleet-history", filesCase{
		about:  "The fleet's only statement has no records.",
		input:  handOver(fleetOf(50).epoch().pack()),
		expect: verdict{fails("untrusted"), machines()},
	})

	f = usualFleet().epoch()
	cut := zipOf(f.pack().entries())[:200]
	s.addFleet("roster-zip-cut-short", "9.3", filesCase{
		about:  "The fleet's pack was cut short on the way.",
		input:  handOver(f.pack(), f.anaPack()).with("fleets/first.zip", cut),
		expect: verdict{refused},
	})
	s.addFleet("roster-beside-zip-cut-short", "9.3", filesCase{
		about:  "One fleet pack is whole, and a second one was cut short.",
		input:  handOver(f.pack(), f.anaPack()).with("fleets/second.zip", cut),
		expect: verdict{refused},
	})
}

// rostersThatAreOld have a true pack of the fleet from before Ben's server was enrolled.
func (s suite) rostersThatAreOld() {
	f := fleetOf(-300, fleetEntry(firstFleet), enrol(ana, laptop))
	f.log.epoch(-100)
	old := f.pack()
	f.anaAnchors().withBen().epoch()
	replayed := handOver(old, f.anaPack())

	s.addFleet("roster-replayed", "9.3 fleet-whole", filesCase{
		about:  "An old pack of the fleet hides a later enrolment.",
		input:  replayed,
		expect: verdict{fails("stale"), machines()},
	})
	s.addFleet("roster-replayed-as-of", "9.3 fleet-whole", filesCase{
		about:  "The auditor accepts old lookups of the machines. The roster still has to be today's.",
		input:  replayed,
		given:  object{"asOf": stamp(-200)},
		expect: verdict{fails("stale"), machines()},
	})
	s.addFleet("roster-as-of-later", "9.3 fleet-whole", filesCase{
		about:  "The auditor asks for a time after the fleet's lookup, and that is asked of the roster too.",
		input:  handOver(f.pack()),
		given:  object{"asOf": stamp(epochTime)},
		expect: verdict{fails("stale"), machines()},
	})
	s.addFleet("roster-old-accepted", "9.3", filesCase{
		about:  "The auditor accepts the roster as of the very second of its lookup.",
		input:  replayed,
		given:  object{"fleetAsOf": stamp(-101)},
		expect: verdict{holds, machines(machine(laptop, holds))},
	})
}

// rostersWithOddEntries are understood, and have entries that are unusual or have no effect.
func (s suite) rostersWithOddEntries() {
	f := usualFleet().epoch()
	s.addFleet("roster-tail-ignored", "9.3", filesCase{
		about:  "An enrolment and a line that is no entry follow the fleet's last anchor. strict is not demanded of the fleet.",
		input:  handOver(f.pack().with(chainFile, fileOf(f.entries)+enrol(ben, server)+"\n{}\n"), f.anaPack()),
		given:  strict,
		expect: verdict{holds, machines(machine(laptop, holds))},
	})

	markup := `</script><img src=x onerror="alert(1)">\&` + "\u202e\u2028\u009b"
	f = newFleet(enrol(ana, markup)).anaAnchors().add(350, lost(ana, 0, anaRecords[:4], object{"reason": "=" + markup})).epoch()
	s.addFleet("hostile-text", "9.1", filesCase{
		about:  "A name and a reason hold markup, a direction override, a line separator and a control character, and are only text.",
		input:  handOver(f.pack()),
		given:  disputed,
		expect: verdict{holds, machines(machine(markup, holds, object{"exceptions": list{object{"reason": "=" + markup}}}))},
	})

	f = usualFleet().add(310, enrol(ana, server, asJob)).epoch()
	s.addFleet("enrolled-twice", "9.4", filesCase{
		about:  "A silent key is enrolled again, as another machine's job. That has no effect.",
		input:  handOver(f.pack(), f.anaPack()),
		given:  maxSilence(200),
		expect: verdict{fails("silent"), machines(machine(laptop, fails("silent"), keysOf(enrolledAt(ana, 50))))},
	})

	f = newFleet().anaAnchors().add(310, lost(ana, 0, anaRecords[:4]), enrol(ana, laptop)).epoch()
	s.addFleet("lost-before-enrolled", "9.4", filesCase{
		about:  "An exception comes before its key's enrolment, and so has no effect.",
		input:  handOver(f.pack()),
		given:  disputed,
		expect: verdict{fails(finding("withheld", 1, 4)), exceptions(0)},
	})

	with := func(party string) object { return object{"did": "did:web:a.example", "with": party} }
	f = newFleet(enrol(ana, laptop, with("did:web:b.example")), enrol(ben, laptop, with("did:web:c.example")))
	f.anaAnchors().anchor(ben, benRecords, 320).epoch()
	s.addFleet("chain-for-each-counterparty", "9.4", filesCase{
		about:  "Two keys of one machine have different counterparties, so each has a chain of its own.",
		input:  handOver(f.pack(), f.anaPack(), f.benPack()),
		expect: verdict{holds, machines(machine(laptop, holds, keysOf(enrolledAt(ana, 50), enrolledAt(ben, 50))))},
	})
}

// fleetsThatSucceed have a second fleet, because the first one's key was lost or stolen.
func (s suite) fleetsThatSucceed() {
	old := usualFleet()
	next := old.succeededBy(secondFleet, 2, 305).withBen().epoch()
	s.addFleet("succession", "9.3", filesCase{
		about: "Each fleet enrols one machine. The auditor gives the newer id first, and twice.",
		input: handOver(next.pack(), old.anaPack(), old.benPack()).withFleet("older", old.pack()),
		given: object{"fleets": list{secondFleet.id(), firstFleet.id(), secondFleet.id()}},
		expect: verdict{
			holds,
			machines(machine(laptop, holds, keysOf(enrolledAt(ana, 50))), machine(server, holds, keysOf(enrolledAt(ben, 310)))),
		},
	})
	s.addFleet("succession-older-id-left-out", "9.3 fleet-succeeds", filesCase{
		about:  "The auditor is told only of the newer fleet, and of its machine.",
		input:  handOver(next.pack(), old.benPack()),
		given:  object{"fleets": list{secondFleet.id()}},
		expect: verdict{fails("untrusted"), machines()},
	})

	old = newFleet()
	next = old.succeededBy(secondFleet, 2, 305).epoch()
	s.addFleet("succession-last-not-anchored", "9.3 fleet-last", filesCase{
		about:  "The newer fleet stands by two entries, and the older one has anchored one.",
		input:  handOver(old.pack()).withFleet("second", next.pack()),
		given:  bothFleets,
		expect: verdict{fails("untrusted"), machines()},
	})

	old = newFleet()
	next = (&fleet{key: secondFleet, log: old.log}).add(60, fleetEntry(secondFleet)).epoch()
	s.addFleet("fleets-unrelated", "9.3 fleet-line", filesCase{
		about:  "Neither of two fleets succeeds the other.",
		input:  handOver(old.pack()).withFleet("second", next.pack()),
		given:  bothFleets,
		expect: verdict{refused},
	})

	const thirdFleet key = "third fleet"
	old = newFleet()
	next = old.succeededBy(secondFleet, 1, 60)
	rival := old.succeededBy(thirdFleet, 1, 70).epoch()
	s.addFleet("fleets-forked", "9.3 fleet-line", filesCase{
		about:  "Two fleets succeed the same one.",
		input:  handOver(old.pack()).withFleet("second", next.pack()).withFleet("third", rival.pack()),
		given:  object{"fleets": list{firstFleet.id(), secondFleet.id(), thirdFleet.id()}},
		expect: verdict{refused},
	})

	// The organisation's own copy of the older fleet ends with entry 2.
	unseen := func(last int) files {
		stolen := usualFleet().add(310, enrol(ben, server))
		replacement := stolen.succeededBy(secondFleet, last, 350).epoch()
		ownCopy := stolen.pack().with(chainFile, fileOf(stolen.entries[:2]))
		return handOver(ownCopy, stolen.anaPack()).withFleet("second", replacement.pack())
	}
	s.addFleet("succession-entries-unseen", "9.3 fleet-unseen", filesCase{
		about:  "A thief anchored an entry that the organisation never saw. The known machines are still judged.",
		input:  unseen(2),
		given:  merged(bothFleets, disputed),
		expect: verdict{fails("declared"), machines(machine(laptop, holds))},
	})
	s.addFleet("succession-cut-below-last", "9.3 fleet-whole", filesCase{
		about:  "The older fleet lacks an entry that the newer one stands by.",
		input:  unseen(3),
		given:  bothFleets,
		expect: verdict{fails(finding("truncated", 3, 3)), machines()},
	})
}

// disownedEntries are in an older fleet, after the last entry that its successor stands by.
func (s suite) disownedEntries() {
	old := usualFleet().withBen()
	next := old.succeededBy(secondFleet, 2, 350).epoch()
	s.addFleet("disowned-enrolment", "9.6 fleet-withheld", filesCase{
		about:  "An enrolment is disowned and its machine is left out. The enrolment still binds.",
		input:  handOver(old.pack(), old.anaPack()).withFleet("second", next.pack()),
		given:  bothFleets,
		expect: verdict{fails(finding("withheld", 1, 2))},
	})

	old = usualFleet().add(310, lost(ana, 2, anaRecords[:4]))
	next = old.succeededBy(secondFleet, 2, 350).epoch()
	s.addFleet("disowned-exception", "9.4", filesCase{
		about:  "An early exception is disowned, and excuses nothing.",
		input:  handOver(old.pack(), old.packOf(anaRecords[:2], ana)).withFleet("second", next.pack()),
		given:  merged(bothFleets, disputed),
		expect: verdict{fails(finding("truncated", 3, 4)), exceptions(0)},
	})

	old = newFleet().add(60, enrol(ana, laptop, asJob), retire(ana)).anaAnchors()
	next = old.succeededBy(secondFleet, 1, 350).epoch()
	s.addFleet("disowned-job", "9.4", filesCase{
		about:  "Disowned entries call a silent key a job, and retire it. Only the enrolment counts.",
		input:  handOver(old.pack(), old.anaPack()).withFleet("second", next.pack()),
		given:  merged(bothFleets, maxSilence(200)),
		expect: verdict{fails("silent")},
	})

	old = newFleet().add(60, enrol(ana, "CI", asJob), enrol(ben, "CI", asJob)).anaAnchors().anchor(ben, benRecords, 320)
	next = old.succeededBy(secondFleet, 1, 350).epoch()
	s.addFleet("disowned-jobs-apart", "9.4", filesCase{
		about:  "Two disowned jobs of one machine keep a chain each, so neither is held against the other's records.",
		input:  handOver(old.pack(), old.anaPack(), old.benPack()).withFleet("second", next.pack()),
		given:  bothFleets,
		expect: verdict{holds, machines(machine("CI", holds))},
	})

	old = usualFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, benRecords, 500)
	next = old.succeededBy(secondFleet, 2, 550).epoch()
	twoChains := handOver(old.pack(), old.anaPack(), old.packOf(benRecords, anaNext)).withFleet("second", next.pack())
	s.addFleet("disowned-new-chain", "9.4", filesCase{
		about:  "A disowned entry starts a new chain. That does not put the silent chain before it at rest.",
		input:  twoChains,
		given:  merged(bothFleets, maxSilence(298)),
		expect: verdict{fails("silent")},
	})
	s.addFleet("disowned-new-chain-apart", "9.4", filesCase{
		about:  "A disowned entry still starts a new chain, and neither chain has been silent for too long.",
		input:  twoChains,
		given:  merged(bothFleets, maxSilence(299)),
		expect: verdict{holds},
	})
}
