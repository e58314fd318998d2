package main

// erasureCases are for records that a fleet declares erased (10.5, 10.7).
// Ana has 2 records by 150 and 4 by 300.
func (s suite) erasureCases() {
	s.exceptionsNotUnderstood()
	s.declaredErasures()
	s.erasuresOfOtherRecords()
	s.erasuresInAdvance()
	s.erasuresAfterThePeriod()
	s.erasuresBesideAPrefix()
}

// exceptionsNotUnderstood have an erased or a retain entry that is not in its one form.
func (s suite) exceptionsNotUnderstood() {
	const hundredYears = 3_153_600_000
	forty := chain(40)
	good := erased(ana, "7,12-40", forty)
	for _, c := range []struct{ name, source, about, line string }{
		{"erased-neighbours", "10.7 erased-records", "Two numbers should have been a range.", erased(ana, "7,8", forty)},
		{"erased-range-of-one", "10.7 erased-records", "A range should have been a number.", erased(ana, "7-7", forty)},
		{"erased-backwards", "10.7 erased-records", "Two numbers are out of order.", erased(ana, "12,7", forty)},
		{"erased-zero", "10.7 erased-records", "Records are numbered from 1.", erased(ana, "0-3", forty)},
		{"erased-past-statement", "10.7 erased-records", "A range ends one record after the statement.", erased(ana, "12-41", forty)},
		{"erased-other-member", "9.1 entry-members", "An erasure's statement has a third member.", replaceFirst(good, "}", `,"z":1}`)},
		{"retain-nothing", "9.1 entry-members", "A retention has no seconds.", retain(0)},
		{"retain-too-long", "9.1 entry-members", "A retention is a second longer than a hundred years.", retain(hundredYears + 1)},
	} {
		s.addFleet("entry-"+c.name, c.source, filesCase{
			about:  c.about,
			input:  handOver(newFleet(c.line).epoch().pack()),
			expect: verdict{fails(finding("untrusted", 2, 2)), machines()},
		})
	}
	s.addFleet("exceptions-unused", "10.7", filesCase{
		about:  "Entries at the edges of their forms are understood. Every record is shown, so none is in force.",
		input:  usualFleet().add(350, good, erased(ana, "1,3-4", anaRecords[:4]), retain(1), retain(hundredYears)).epoch().anaWithout(),
		expect: laptopHas(holds),
	})
}

// declaredErasures have records 2 and 3 erased by an entry from 350.
func (s suite) declaredErasures() {
	f := usualFleet().add(350, erased(ana, "2-3", anaRecords[:4]), retire(ana)).epoch()
	input := f.anaWithout(gap{2, 3})
	declared := fails(finding("declared", 2, 3))
	s.addFleet("erasure", "10.5", filesCase{
		about:  "Two records were erased a second before the dispute. They need no ts, and the statement inside their gap rules out a silence.",
		input:  input,
		given:  merged(declaredBefore(351), strict, maxLag(240), maxSilence(150)),
		expect: laptopHas(holds, erasure(ana, 350, 2)),
	})
	s.addFleet("erasure-after-dispute", "10.5 gap-declared", filesCase{
		about:  "An erasure was declared in the very second in which the dispute was announced.",
		input:  input,
		given:  declaredBefore(350),
		expect: laptopHas(declared, erasure(ana, 350, 2)),
	})
	s.addFleet("erasure-no-time-given", "10.5 gap-declared", filesCase{
		about:  "Two records of a period are erased. The auditor does not say when there was a motive.",
		input:  input,
		given:  since(100),
		expect: laptopHas(declared, erasure(ana, 350, 2)),
	})
	s.addFleet("erasure-wider-than-declared", "10.5 gap-excused", filesCase{
		about:  "One gap has the two erased records, and one more on each side.",
		input:  f.anaWithout(gap{1, 4}),
		given:  disputed,
		expect: laptopHas(fails(finding("withheld", 1, 1), finding("withheld", 4, 4)), erasure(ana, 350, 2)),
	})

	f = usualFleet().add(310, enrol(anaNext, laptop, asNewChain)).anchor(anaNext, anaRecords, 340)
	f.add(350, erased(anaNext, "3", anaRecords)).epoch()
	s.addFleet("erasure-in-two-chains", "10.5", filesCase{
		about:  "A new chain took over the old one's records. Its key's erasure counts for both, since the pack holds that key.",
		input:  handOver(f.pack(), f.packOf(nil, ana, anaNext).withGaps(anaRecords, gap{3, 3})),
		given:  disputed,
		expect: laptopHas(holds, erasure(anaNext, 350, 2)),
	})
}

// erasuresOfOtherRecords leave out Ana's record 3, for which no entry counts.
func (s suite) erasuresOfOtherRecords() {
	for _, c := range []struct {
		name, about string
		fleet       *fleet
	}{
		{"never-declared", "A record is erased, and the fleet was not told.", usualFleet()},
		{
			"of-other-machine", "The entry has Ana's root, but the id of a machine that her pack does not hold.",
			usualFleet().add(350, enrol(ben, server), erased(ben, "3", anaRecords[:4])),
		},
		{
			"before-enrolment", "The entry comes before its id is enrolled, so it has no effect.",
			newFleet().anaAnchors().add(350, erased(ana, "3", anaRecords[:4]), enrol(ana, laptop)),
		},
	} {
		s.addFleet("erasure-"+c.name, "10.5 gap-excused", filesCase{
			about:  c.about,
			input:  c.fleet.epoch().anaWithout(gap{3, 3}),
			given:  disputed,
			expect: verdict{withheld(3, 3), exceptions(0)},
		})
	}
}

// erasedAhead has an entry that erases Ana's record 3, as the leaf just before her first statement that covers it.
func erasedAhead(named []string) *fleet {
	return newFleet(enrol(ana, laptop)).anchor(ana, anaRecords[:2], 150).add(200, erased(ana, "3", named)).anchor(ana, anaRecords[:4], 300)
}

// erasuresInAdvance are declared before the record is anchored.
func (s suite) erasuresInAdvance() {
	s.addFleet("erasure-before-anchor", "10.5", filesCase{
		about:  "An erasure is logged before the record's statement. It has the true root, so the record existed.",
		input:  erasedAhead(anaRecords[:4]).epoch().anaWithout(gap{3, 3}),
		given:  disputed,
		expect: laptopHas(holds, erasure(ana, 200, 1)),
	})
	s.addFleet("erasure-in-advance", "10.5 erased-named", filesCase{
		about:  "An erasure is declared before the record exists, so it cannot have the root.",
		input:  erasedAhead(anaChanged[:4]).epoch().anaWithout(gap{3, 3}),
		given:  disputed,
		expect: laptopHas(withheld(3, 3)),
	})
	s.addFleet("erasure-in-advance-unknown-root", "10.5 erased-named", filesCase{
		about:  "An erasure in advance names more records than the chain has, so that its root cannot be checked.",
		input:  erasedAhead(anaChanged).epoch().anaWithout(gap{3, 3}),
		given:  disputed,
		expect: laptopHas(withheld(3, 3)),
	})

	f := erasedAhead(anaChanged[:4]).add(350).epoch()
	undated := f.pack().withReceiptsOf(firstFleet, f.log.receipt(0), f.log.receipt(2, witness("a", 200)), f.log.receipt(4))
	s.addFleet("erasure-in-advance-undated", "10.5 erased-named", filesCase{
		about:  "The receipt of an erasure in advance is stripped of its quorum, so that a heartbeat after the record dates the entry.",
		input:  handOver(undated, f.anaPackWithout(gap{3, 3})),
		given:  disputed,
		expect: laptopHas(withheld(3, 3)),
	})
}

// erasuresAfterThePeriod have a pack of four records, as of 309. The erasure of record 3 came later.
func (s suite) erasuresAfterThePeriod() {
	given := merged(disputed, asOf(309))
	f := usualFleet()
	f.log.epoch(310)
	ended := f.anaPackWithout(gap{3, 3})
	f.anchor(ana, anaRecords, 340).add(350, erased(ana, "3", anaRecords)).epoch()
	s.addFleet("erasure-after-period", "10.5", filesCase{
		about:  "The entry names a statement that the pack does not reach. The record's own statement is before it in the log.",
		input:  handOver(f.pack(), ended),
		given:  given,
		expect: laptopHas(holds, erasure(ana, 350, 1)),
	})

	// Ana anchors only in the second log, and the fleet only in the first.
	inOtherLog := func(named []string) files {
		second := newLog(secondOrigin).anchor(ana, anaRecords[:4], 300).epoch(310)
		f := newFleet(enrol(ana, laptop)).add(350, erased(ana, "3", named)).epoch()
		ended := f.anaPackWithout(gap{3, 3}).withAnchors(second, ana)
		second.anchor(ana, anaRecords, 340).epoch(epochTime)
		return handOver(f.pack().withAnchors(second, firstFleet), ended)
	}
	s.addFleet("erasure-in-doubt", "10.5", filesCase{
		about:  "The entry names a statement that the pack does not reach, and is in another log. Nothing shows which came first.",
		policy: twoLogsPolicy,
		input:  inOtherLog(anaRecords),
		given:  given,
		expect: laptopHas(fails(finding("untrusted", 3, 3))),
	})
	s.addFleet("erasure-in-other-log", "10.5 erased-named", filesCase{
		about:  "The entry has a wrong root. The record's statement has a lower index, but in another log.",
		policy: twoLogsPolicy,
		input:  inOtherLog(anaChanged[:4]),
		given:  given,
		expect: laptopHas(withheld(3, 3)),
	})
}

// erasuresBesideAPrefix have records 2 and 3 erased, while records 1 and 2 are old enough to expire.
func (s suite) erasuresBesideAPrefix() {
	f := usualFleet().add(350, erased(ana, "2-3", anaRecords[:4]), retain(200)).epoch()
	gaps := f.anaPackWithout(gap{1, 2}, gap{3, 3})
	s.addFleet("erasure-beside-expired", "10.5", filesCase{
		about:  "Record 2 has expired and is erased, and counts as expired. Record 3 is erased, which comes before the pack's start.",
		input:  handOver(f.pack(), gaps.withStart(stamp(301))),
		given:  disputed,
		expect: laptopHas(holds, erasure(ana, 350, 1), retention(350, 200, 2)),
	})
	s.addFleet("erasure-beside-period", "10.5", filesCase{
		about:  "Record 2 lies before the period and is erased, so only record 3 needs the exception.",
		input:  handOver(f.pack(), gaps),
		given:  merged(disputed, since(151)),
		expect: laptopHas(holds, erasure(ana, 350, 1)),
	})
	s.addFleet("erasure-joined-to-expired", "10.5 gap-excused", filesCase{
		about:  "The expired records and the erased one are one gap, whose time is too late for record 1 to have expired.",
		input:  f.anaWithout(gap{1, 3}),
		given:  disputed,
		expect: laptopHas(withheld(1, 1), erasure(ana, 350, 2)),
	})

	f = usualFleet().add(350, erased(ana, "2-3", anaRecords[:4]), retain(400)).epoch()
	s.addFleet("erasure-beside-expired-no-time-given", "10.5 gap-declared", filesCase{
		about:  "Neither entry is early. Record 2 still counts as expired, and each entry's run gives a finding.",
		input:  f.anaWithout(gap{1, 2}, gap{3, 3}),
		expect: laptopHas(fails(finding("declared", 1, 2), finding("declared", 3, 3)), erasure(ana, 350, 1), retention(350, 400, 2)),
	})
}
