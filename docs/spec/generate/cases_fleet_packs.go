package main

import "strings"

// machineCases are for the matching of packs to a fleet's chains (9.5, 9.6).
func (s suite) machineCases() {
	two := usualFleet().withBen().epoch()
	s.fleetsThatAreWhole(two)
	s.machinesLeftOut(two)
	s.packsThatDoNotBelong(two)
	s.spareLookups()
	s.keysThatWereReplaced()
	s.chainsThatWereReplaced()
	s.tailsLeftToLaterChains()
	s.auditsThatAnswerForTails()
	s.clones()
}

// fleetsThatAreWhole hand over every record that is asked for.
func (s suite) fleetsThatAreWhole(f *fleet) {
	none := object{"exceptions": list{}}
	s.addFleet("good", "9.8", filesCase{
		about: "Two machines, whose packs are in the other order.",
		input: handOver(f.pack(), f.benPack(), f.anaPack()),
		given: disputed,
		expect: verdict{
			holds,
			exceptions(0),
			machines(machine(laptop, holds, keysOf(enrolledAt(ana, 50))), machine(server, holds, keysOf(enrolledAt(ben, 310)))),
		},
	})
	s.addFleet("one-machine", "9.6", filesCase{
		about:  "The auditor asks about one machine, so the other is not missed.",
		input:  handOver(f.pack(), f.benPack()),
		given:  object{"machine": server},
		expect: verdict{holds},
	})
	s.addFleet("one-machine-unknown", "9.6", filesCase{
		about:  "No machine has the name that the auditor gives, which is in lower case.",
		input:  handOver(f.pack(), f.benPack()),
		given:  object{"machine": strings.ToLower(server)},
		expect: verdict{refused},
	})
	s.addFleet("one-machine-other-pack", "9.6", filesCase{
		about:  "The only pack is another machine's. That is a mix-up, and accuses nobody.",
		input:  handOver(f.pack(), f.benPack()),
		given:  object{"machine": laptop},
		expect: verdict{fails("untrusted")},
	})

	one := usualFleet().epoch()
	s.addFleet("fleet-pack-among-others", "9.6", filesCase{
		about:  "A copy of the fleet's pack lies among the machines' packs.",
		input:  handOver(one.pack(), one.pack(), one.anaPack()),
		expect: verdict{holds, machines(machine(laptop, holds, none))},
	})
}

// machinesLeftOut hand over nothing of Ben's server, or nothing that can be read.
func (s suite) machinesLeftOut(f *fleet) {
	withheld := fails(finding("withheld", 1, 2))
	s.addFleet("machine-left-out", "9.6 fleet-withheld", filesCase{
		about:  "One of two machines has no pack.",
		input:  handOver(f.pack(), f.anaPack()),
		expect: verdict{withheld, machines(machine(laptop, holds), machine(server, withheld))},
	})
	s.addFleet("machine-emptied", "9.5", filesCase{
		about:  "A machine's pack has no records. That is graver than the other machine's missing pack.",
		input:  handOver(f.pack(), f.packOf(nil, ben)),
		expect: verdict{fails(finding("erased", 1, 2), finding("withheld", 1, 4))},
	})

	whole := zipOf(f.benPack().entries())
	s.addFleet("zip-cut-short", "9.6", filesCase{
		about: "One pack was cut short on the way. It may be the missing machine's, so nobody is accused.",
		input: handOver(f.pack(), f.anaPack()).with("packs/cut.zip", whole[:200]),
		expect: verdict{
			fails("error", "untrusted"),
			machines(machine(laptop, holds), machine(server, fails("untrusted"))),
		},
	})
	s.addFleet("zip-cut-short-two-left-out", "9.6 fleet-withheld", filesCase{
		about:  "One damaged pack does not account for two missing machines.",
		input:  handOver(f.pack()).with("packs/cut.zip", whole[:200]),
		expect: verdict{fails(finding("withheld", 1, 4), finding("withheld", 1, 2), "error")},
	})
	s.addFleet("zip-byte-changed", "9.6", filesCase{
		about:  "A byte of a chain was changed on the way, so that its checksum fails.",
		input:  handOver(f.pack(), f.anaPack()).with("packs/changed.zip", replaceFirst(whole, "build", "built")),
		expect: verdict{refused},
	})

	// Ben's server anchors only in the second log.
	split := newFleet(enrol(ben, server)).epoch()
	second := newLog(secondOrigin).anchor(ben, benRecords, 320).epoch(epochTime)
	spares := jsonLines(append(split.spares(split.log), split.spares(second)...))
	s.addFleet("machine-left-out-second-log", "9.6 fleet-withheld", filesCase{
		about:  "A machine has no pack, and only the second log knows of its records.",
		policy: twoLogsPolicy,
		input:  handOver(split.pack().withAnchors(second, firstFleet).with(spareFile, spares)),
		expect: verdict{withheld},
	})
}

// packsThatDoNotBelong lie beside the true packs.
func (s suite) packsThatDoNotBelong(two *fleet) {
	rewritten := fails(finding("rewritten", 3, 4))
	s.addFleet("doctored-beside-true", "9.6 fleet-every-pack", filesCase{
		about:  "A machine's true pack does not vouch for a second one, in which record 3 is changed.",
		input:  handOver(two.pack(), two.anaPack(), two.packOf(anaChanged[:4], ana), two.benPack()),
		expect: verdict{rewritten, machines(machine(laptop, rewritten), machine(server, holds))},
	})
	disguised := two.packOf(anaChanged[:4], ana).with("anchors/"+firstFleet.id()+"/x", "x")
	s.addFleet("doctored-holds-fleet-id", "9.6 fleet-every-pack", filesCase{
		about:  "A pack in which record 3 is changed has a file under the fleet's id. It holds an enrolled id too, so it is audited.",
		input:  handOver(two.pack(), two.anaPack(), disguised, two.benPack()),
		expect: verdict{rewritten},
	})

	f := usualFleet().anchor(ben, benRecords, 320).epoch()
	s.addFleet("pack-not-enrolled", "9.6 fleet-stray", filesCase{
		about:  "A pack is of an id that the fleet never enrolled.",
		input:  handOver(f.pack(), f.anaPack(), f.benPack()),
		expect: verdict{fails("untrusted"), machines(machine(laptop, holds))},
	})
}

// spareLookups are all that shows whether a machine without a pack has records.
func (s suite) spareLookups() {
	f := fleetOf(-300, fleetEntry(firstFleet), enrol(ana, laptop))
	f.log.epoch(-100)
	old := f.log.lookup(ana)
	fresh := f.anaAnchors().epoch().log.lookup(ana)
	withSpares := func(file string) files { return handOver(f.pack().with(spareFile, file)) }

	s.addFleet("spares-missing", "9.2", filesCase{
		about:  "A machine is left out, and so is the file of spare lookups.",
		input:  withSpares(""),
		expect: verdict{fails("untrusted")},
	})
	s.addFleet("spare-old", "9.2", filesCase{
		about:  "The first spare lookup is the one that counts, and it is from before the machine's first record.",
		input:  withSpares(jsonLines([]string{old, fresh})),
		expect: verdict{fails("stale")},
	})
	s.addFleet("spare-after-junk", "9.2", filesCase{
		about:  "A line that is no JSON string and a malformed lookup come before the spare lookup, and are ignored.",
		input:  withSpares("junk\n" + jsonLines([]string{crlf(old), fresh})),
		expect: verdict{fails(finding("withheld", 1, 4))},
	})
	s.oldPacks()
	s.addFleet("spare-false", "9.6", filesCase{
		about:  "The statement is taken out of a spare lookup, so that the machine seems to have none.",
		input:  withSpares(jsonLines([]string{replaceFirst(fresh, "statement "+b64(f.log.latest(ana))+"\nindex 3\n", "")})),
		expect: verdict{fails("bad-proof")},
	})
}

// oldPacks were made before the auditor's time. The fleet's pack was made after it.
func (s suite) oldPacks() {
	since := object{"asOf": stamp(500)}
	f := usualFleet()
	f.log.epoch(310)
	old := f.anaPack()
	s.addFleet("old-pack-renewed", "9.5", filesCase{
		about:  "The spare lookup has the same statement as the old pack's, so the pack is complete as of the spare lookup.",
		input:  handOver(f.epoch().pack(), old),
		given:  since,
		expect: verdict{holds},
	})

	f = usualFleet()
	f.log.epoch(310)
	old = f.anaPack()
	s.addFleet("old-pack-overtaken", "9.5", filesCase{
		about:  "The spare lookup has a later statement than the old pack's, and so does not renew it.",
		input:  handOver(f.anchor(ana, anaRecords, 380).epoch().pack(), old),
		given:  since,
		expect: verdict{fails("stale")},
	})
}

// keysThatWereReplaced have a second key on the same chain.
func (s suite) keysThatWereReplaced() {
	rotated := func(lines []string) *fleet {
		return usualFleet().add(310, enrol(anaNext, laptop)).anchor(anaNext, lines, 380).epoch()
	}
	f := rotated(anaRecords)
	s.addFleet("new-key", "9.4", filesCase{
		about:  "A second key goes on with the chain.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext)),
		given:  merged(strict, maxSilence(219)),
		expect: verdict{holds, machines(machine(laptop, holds, keysOf(enrolledAt(ana, 50), enrolledAt(anaNext, 310))))},
	})
	s.addFleet("new-key-spare-lookup", "9.5", filesCase{
		about:  "The pack knows only the second key, and the chain matches the first key's spare lookup.",
		input:  handOver(f.pack(), f.packOf(anaRecords, anaNext)),
		expect: verdict{holds},
	})

	f = rotated(anaChanged)
	s.addFleet("new-key-rewritten", "9.5", filesCase{
		about:  "Record 3 is changed, and a second key anchors the result.",
		input:  handOver(f.pack(), f.packOf(anaChanged, ana, anaNext)),
		expect: verdict{fails(finding("rewritten", 3, 4))},
	})
	s.addFleet("new-key-rewritten-old-key-left-out", "9.5", filesCase{
		about:  "Record 3 is changed, and the pack knows only the second key. The first key's spare lookup convicts it.",
		input:  handOver(f.pack(), f.packOf(anaChanged, anaNext)),
		expect: verdict{fails(finding("rewritten", 1, 4))},
	})

	f = usualFleet()
	f.log.epoch(310)
	earlier := f.anaPack()
	f.add(330, enrol(anaNext, laptop)).anchor(anaNext, anaRecords, 380).epoch()
	s.addFleet("new-key-after-pack", "9.5", filesCase{
		about:  "The pack was made before the second key anchored more, so that key's spare lookup cannot accuse it.",
		input:  handOver(f.pack(), earlier),
		expect: verdict{fails("untrusted")},
	})
}

// chainsThatWereReplaced have a second key that is enrolled with newChain.
func (s suite) chainsThatWereReplaced() {
	f := closedFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, anaRecords, 380).epoch()
	s.addFleet("new-chain-after-close", "9.5", filesCase{
		about:  "A closed chain goes on under a new key. Records 5 and 6 are the new chain's, and no tail of the old one.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext)),
		given:  strict,
		expect: verdict{holds},
	})
	s.addFleet("new-chain-rewritten", "9.6", filesCase{
		about:  "Record 5 is changed. That the pack serves the machine's earlier chain does not set this aside.",
		input:  handOver(f.pack(), f.packOf(chain(6, `"n":5`, `"n":9`), ana, anaNext)),
		expect: verdict{fails(finding("rewritten", 1, 6))},
	})

	f = usualFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, anaChanged, 380).epoch()
	s.addFleet("new-chain-hides-old", "9.6 fleet-withheld", filesCase{
		about:  "Record 3 is changed, and the result is called a new chain. The old chain is still demanded.",
		input:  handOver(f.pack(), f.packOf(anaChanged, ana, anaNext)),
		expect: verdict{fails(finding("withheld", 1, 4))},
	})
	s.addFleet("new-chain-beside-old", "9.6", filesCase{
		about:  "The old chain and the new one have a pack each, and the new one's holds both keys.",
		input:  handOver(f.pack(), f.anaPack(), f.packOf(anaChanged, ana, anaNext)),
		expect: verdict{holds},
	})
	s.addFleet("old-pack-names-new-key", "9.6 fleet-aside", filesCase{
		about:  "The old chain's pack holds the new key too, so it could as well be a changed pack of the new chain.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:4], ana, anaNext), f.packOf(anaChanged, ana, anaNext)),
		expect: verdict{fails("untrusted")},
	})
}

// tailsLeftToLaterChains have a closed chain of four records, in a pack that also holds the key of a later chain.
func (s suite) tailsLeftToLaterChains() {
	unjudged := fails(finding("untrusted", 5, 6))
	// The later chain's audit is set aside, and its pack serves only an earlier chain.
	doubted := fails(finding("untrusted", 5, 6), "untrusted")
	f := closedFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, benRecords, 380).epoch()
	forged := handOver(f.pack(), f.packOf(anaRecords, ana, anaNext), f.packOf(benRecords, anaNext))
	s.addFleet("tail-forged", "9.6 fleet-tail", filesCase{
		about:  "Two records follow a close. The pack holds a later chain's key, but that chain has other records.",
		input:  forged,
		expect: verdict{doubted},
	})
	s.addFleet("tail-forged-strict", "9.6 fleet-tail", filesCase{
		about:  "Two records follow a close, no later chain proves them, and the auditor allows no unanchored record.",
		input:  forged,
		given:  strict,
		expect: verdict{doubted},
	})

	f = closedFleet().add(590, enrol(anaNext, laptop, asNewChain)).epoch()
	s.addFleet("new-chain-key-unused", "9.6", filesCase{
		about:  "The new key has made no statement yet, and the old key anchored every record.",
		input:  handOver(f.pack(), f.packOf(anaRecords[:4], ana, anaNext)),
		given:  strict,
		expect: verdict{holds},
	})
	s.addFleet("new-chain-key-unused-tail", "9.6 fleet-tail", filesCase{
		about:  "Two records follow a close, and the new key has made no statement yet. It may be about to anchor them.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext)),
		expect: verdict{unjudged},
	})

	f = closedFleet().add(310, enrol(ben, server)).anchor(ben, anaRecords, 380).epoch()
	handedOn := handOver(f.pack(), f.packOf(anaRecords, ana, ben))
	s.addFleet("handed-on", "9.5", filesCase{
		about:  "A closed chain goes on under another machine's name, whose key anchors records 5 and 6.",
		input:  handedOn,
		given:  strict,
		expect: verdict{holds, machines(machine(laptop, holds), machine(server, holds))},
	})
	s.addFleet("handed-on-one-machine", "9.6", filesCase{
		about:  "Only the machine that closed the chain is judged. The other machine's audit still takes care of the tail.",
		input:  handedOn,
		given:  merged(strict, object{"machine": laptop}),
		expect: verdict{holds},
	})
	s.addFleet("handed-on-tail-unanchored", "9.5", filesCase{
		about:  "A chain was handed on, and a seventh record is not anchored. The later chain judges that tail.",
		input:  handOver(f.pack(), f.packOf(chain(7), ana, ben)),
		expect: verdict{holds},
	})
}

// auditsThatAnswerForTails are those of a later chain, in a pack in which two records follow a close at record 4.
func (s suite) auditsThatAnswerForTails() {
	unjudged := fails(finding("untrusted", 5, 6))
	f := closedFleet().withBen().epoch()
	s.addFleet("tail-forged-one-machine", "9.6 fleet-tail", filesCase{
		about:  "Two records follow a close, and a junk file lies under a later machine's id. That machine is not being judged.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana).with("anchors/"+ben.id()+"/x", "x")),
		given:  merged(strict, object{"machine": laptop}),
		expect: verdict{unjudged},
	})

	laterChainOf := func(records int) files {
		f := closedFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, anaRecords[:records], 380).epoch()
		return handOver(f.pack(), f.packOf(anaRecords, ana, anaNext))
	}
	s.addFleet("tail-forged-behind-short-chain", "9.6 fleet-tail", filesCase{
		about:  "Two records follow a close. A later chain anchored only record 1, so it does not carry on from the close.",
		input:  laterChainOf(1),
		expect: verdict{unjudged},
	})
	s.addFleet("inherited-record-overdue", "9.6 fleet-late-inherited", filesCase{
		about:  "The later chain has not anchored record 2 within the limit, but the earlier chain did.",
		input:  laterChainOf(1),
		given:  maxLag(400),
		expect: verdict{fails(finding("untrusted", 2, 2))},
	})
	s.addFleet("own-record-overdue", "9.6", filesCase{
		about:  "Record 5 follows those that the later chain took over, so it is that chain's to anchor in time.",
		input:  laterChainOf(4),
		given:  maxLag(290),
		expect: verdict{fails(finding("late", 5, 5), finding("untrusted", 1, 1))},
	})
	s.addFleet("new-chain-reaches-close", "9.6", filesCase{
		about:  "A later chain anchored the four records that were closed, so the two that follow are its own tail.",
		input:  laterChainOf(4),
		expect: verdict{holds},
	})
}

// clones have a server that started as a copy of the laptop at record 2, and whose pack holds both keys.
func (s suite) clones() {
	f := usualFleet().add(310, enrol(ben, server)).anchor(ben, anaChanged[:3], 320).epoch()
	clone := f.packOf(anaChanged[:3], ana, ben)
	s.addFleet("clone", "9.6", filesCase{
		about:  "A clone's pack holds the original's key, and is not held against the original.",
		input:  handOver(f.pack(), clone, f.anaPack()),
		expect: verdict{holds, machines(machine(laptop, holds), machine(server, holds))},
	})
	s.changedAboveALoss()
	s.clonesWithFindings()
	s.slowStarts()
	s.addFleet("clone-one-machine", "9.6", filesCase{
		about:  "Only the original is judged. The clone's pack still serves the clone, and is set aside.",
		input:  handOver(f.pack(), clone, f.anaPack()),
		given:  object{"machine": laptop},
		expect: verdict{holds},
	})
	s.addFleet("clone-judged-alone", "9.6", filesCase{
		about:  "Only the clone is judged. The original's key in its pack gives no finding, and the original is not missed.",
		input:  handOver(f.pack(), clone),
		given:  object{"machine": server},
		expect: verdict{holds},
	})
	s.addFleet("clone-for-one-machine", "9.6 fleet-withheld", filesCase{
		about:  "Only the original is judged, and the only pack is the clone's, which holds the original's key.",
		input:  handOver(f.pack(), clone),
		given:  object{"machine": laptop},
		expect: verdict{fails(finding("withheld", 1, 4))},
	})
	s.addFleet("clone-without-original", "9.6 fleet-withheld", filesCase{
		about:  "A clone's pack does not stand in for the original's.",
		input:  handOver(f.pack(), clone),
		expect: verdict{machines(machine(laptop, fails("withheld")), machine(server, holds)), fails(finding("withheld", 1, 4))},
	})
}
