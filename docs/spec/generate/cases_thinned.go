package main

const thinnedFormat = "anchorlog/pack/v3"

// thinnedTo returns a copy of a pack with gaps, which says that it is thinned, and has just these receipts for k.
func (f files) thinnedTo(k key, receipts ...string) files {
	return f.with(manifestFile, toJSON(object{"format": thinnedFormat})).withReceiptsOf(k, receipts...)
}

// resolution is that of a report whose widest hole has that many seconds.
func resolution(seconds int) object {
	return object{"resolution": object{"bounded": true, "seconds": seconds}}
}

var (
	noResolution        = object{"resolution": nil}
	unboundedResolution = object{"resolution": object{"bounded": false, "seconds": 0}}
)

// thinnedCases are about packs that leave receipts out (6.4).
// The usual log has the agent's statements at 150, 300 and 390, and its lookup has the time 600.
func (s suite) thinnedCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.resolutions(mainLog, six)
	s.demandsOnThinnedPacks(mainLog, six)
	s.hiddenPostdating(mainLog, six)
	s.gapsInThinnedPacks(mainLog, six)
	s.holesAndExcuses(mainLog, six)
}

func (s suite) resolutions(mainLog *log, six []string) {
	whole := pack(six, mainLog).withGaps(six)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)
	thinned := whole.thinnedTo(agent, first, third)
	s.addPack("thinned", "6.4", filesCase{
		about:  "The second receipt is left out, so records 3 and 4 have the third one's time.",
		input:  thinned,
		expect: verdict{holds, allSixMatch, ranges(recordRange(1, 2, 150, 1), recordRange(3, 6, 390, 3)), resolution(240), wholeHistory(false)},
	})
	s.addPack("thinned-gaps-file-missing", "6.4 thinned-gaps-file", filesCase{
		about:  "A pack of the third format has every record, and no file of gaps.",
		input:  thinned.with(gapsFile, ""),
		expect: verdict{refused},
	})
	s.addPack("thinned-lying-manifest", "7.6 audit-resolution", filesCase{
		about:  "The manifest denies that the pack is thinned, and names a resolution. The receipts decide.",
		input:  thinned.with(manifestFile, `{"format":"anchorlog/pack/v1","resolution":{"bounded":true,"seconds":1}}`),
		expect: verdict{holds, resolution(240)},
	})
	s.addPack("thinned-of-nothing", "7.6", filesCase{
		about:  "The pack says that it is thinned, and has every receipt.",
		input:  whole.thinnedTo(agent, first, second, third),
		given:  maxSilence(209),
		expect: verdict{holds, noResolution, wholeHistory(true)},
	})
	s.addPack("thinned-first-left-out", "7.6", filesCase{
		about:  "No receipt comes before the hole, so nothing bounds it.",
		input:  whole.thinnedTo(agent, second, third),
		expect: verdict{holds, unboundedResolution},
	})
	s.addPack("thinned-last-left-out", "7.6", filesCase{
		about:  "The hole reaches from the second receipt to the lookup.",
		input:  whole.thinnedTo(agent, first, second),
		expect: verdict{holds, resolution(300)},
	})
	s.addPack("thinned-of-cosignatures", "7.6 audit-resolution", filesCase{
		about:  "The second receipt is there but has no time, which is as coarse as leaving it out.",
		input:  pack(six, mainLog).withReceipts(first, mainLog.bareReceipt(2), third),
		expect: verdict{holds, resolution(240), wholeHistory(true)},
	})
	s.addPack("thinned-not-but-damaged", "7.6", filesCase{
		about:  "Every receipt is there, and the second is false. That is no hole.",
		input:  pack(six, mainLog).withReceipts(first, replaceFirst(second, b64(mainLog.leaves[:2].root()), b64(zeros)), third),
		expect: verdict{fails("bad-proof"), noResolution},
	})

	beating := usualLog(six).anchor(agent, six, 450).anchor(agent, six, 500).epoch(epochTime)
	s.addPack("thinned-heartbeat", "7.6", filesCase{
		about:  "Only a heartbeat is left out, which changes no record's time.",
		input:  pack(six, beating).withGaps(six).thinnedTo(agent, first, second, third, beating.receipt(5)),
		expect: verdict{holds, noResolution, wholeHistory(false), object{"lastStatement": stamp(500)}},
	})
}

func (s suite) demandsOnThinnedPacks(mainLog *log, six []string) {
	thinned := pack(six, mainLog).withGaps(six).thinnedTo(agent, mainLog.receipt(1), mainLog.receipt(3))
	s.addPack("thinned-lag-at-limit", "7.7", filesCase{
		about:  "Record 3 waited 210 seconds at most. No ts can be more than 210 seconds ahead of its anchor either.",
		input:  thinned,
		given:  maxLag(210),
		expect: verdict{holds},
	})
	s.addPack("thinned-lag-unproved", "7.7 audit-late", filesCase{
		about:  "With all its receipts the pack would meet the limit. Thinned, it neither does nor is accused.",
		input:  thinned,
		given:  maxLag(209),
		expect: verdict{fails(finding("untrusted", 6, 6), finding("untrusted", 3, 3))},
	})
	s.addPack("thinned-silence", "7.7 audit-heard", filesCase{
		about:  "A thinned pack rules out no silence, however long.",
		input:  thinned,
		given:  maxSilence(3600),
		expect: verdict{fails("untrusted")},
	})
}

// bareReceipt has the log's signature, and no cosignature.
func (l *log) bareReceipt(index int) string { return l.receipt(index, []cosigner{}...) }

func (s suite) hiddenPostdating(mainLog *log, six []string) {
	postdated := chain(6, stamp(240), stamp(520))
	l := usualLog(postdated).epoch(epochTime)
	s.addPack("thinned-postdated", "7.7 thinned-postdated", filesCase{
		about:  "Record 4 has a ts 220 seconds after its anchor, and the receipt that would show this is left out.",
		input:  pack(postdated, l).withGaps(postdated).thinnedTo(agent, l.receipt(1), l.receipt(3)),
		given:  maxLag(210),
		expect: verdict{fails(finding("untrusted", 4, 4))},
	})
	for _, hidden := range []struct {
		name, how string
		receipts  []string
	}{
		{"unlabelled", "is left out of a pack of the first format", []string{l.receipt(1), l.receipt(3)}},
		{"bare", "has lost its cosignatures", []string{l.receipt(1), l.bareReceipt(2), l.receipt(3)}},
		{"no-quorum", "has lost all its cosignatures but one", []string{l.receipt(1), l.receipt(2, witness("a", 300)), l.receipt(3)}},
	} {
		s.addPack("thinned-postdated-"+hidden.name, "7.7 thinned-postdated", filesCase{
			about:  "Record 4 has a ts 220 seconds after its anchor, and the receipt that would show this " + hidden.how + ".",
			input:  pack(postdated, l).withReceipts(hidden.receipts...),
			given:  maxLag(210),
			expect: verdict{fails(finding("untrusted", 4, 4))},
		})
	}
	s.addPack("thinned-first-bare", "7.7 thinned-postdated", filesCase{
		about:  "The first receipt has lost its cosignatures, so nothing shows how early its records were anchored.",
		input:  pack(six, mainLog).withReceipts(mainLog.bareReceipt(1), mainLog.receipt(2), mainLog.receipt(3)),
		given:  maxLag(240),
		expect: verdict{fails(finding("untrusted", 2, 2))},
	})
	s.addPack("thinned-first-no-quorum", "7.7", filesCase{
		about:  "The first receipt misses today's quorum, as after a change of witnesses. Its stated time raises no doubt.",
		input:  pack(six, mainLog).withReceipts(mainLog.receipt(1, witness("a", 150)), mainLog.receipt(2), mainLog.receipt(3)),
		given:  maxLag(240),
		expect: verdict{holds, unboundedResolution},
	})
}

func (s suite) holesAndExcuses(mainLog *log, six []string) {
	good := pack(six, mainLog)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)
	s.addPack("thinned-excuse-unlabelled", "10.5 thinned-doubt", filesCase{
		about:  "The receipt that would excuse the prefix is left out of a pack of the second format.",
		input:  good.withGaps(six, gap{1, 4}).withReceipts(first, third),
		given:  since(301),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})
	s.addPack("thinned-label-only", "10.5 thinned-no-doubt", filesCase{
		about:  "The pack says that it is thinned, but has every receipt, and none excuses the prefix.",
		input:  good.withGaps(six, gap{1, 4}).thinnedTo(agent, first, second, third),
		given:  since(200),
		expect: verdict{withheld(1, 4)},
	})
	s.addPack("thinned-after-gap", "10.5 thinned-no-doubt", filesCase{
		about:  "The hole comes after the first receipt that covers the prefix.",
		input:  good.withGaps(six, gap{1, 2}).thinnedTo(agent, first, third),
		given:  since(100),
		expect: verdict{withheld(1, 2)},
	})
	s.addPack("thinned-within-period", "10.5 thinned-no-doubt", filesCase{
		about:  "The prefix is behind a hole, but the receipt before the hole is already from the period.",
		input:  good.withGaps(six, gap{1, 4}).thinnedTo(agent, first, third),
		given:  since(150),
		expect: verdict{withheld(1, 4)},
	})
}

func (s suite) gapsInThinnedPacks(mainLog *log, six []string) {
	good := pack(six, mainLog)
	first, second, third := mainLog.receipt(1), mainLog.receipt(2), mainLog.receipt(3)
	s.addPack("thinned-period", "6.4", filesCase{
		about:  "The receipt that dates the prefix is kept, and the next is left out.",
		input:  good.withGaps(six, gap{1, 2}).thinnedTo(agent, first, third),
		given:  since(200),
		expect: verdict{holds, omitted(2, beforePeriod(1, 2, 150)), resolution(240)},
	})
	s.addPack("thinned-inside-prefix", "7.6", filesCase{
		about:  "The hole lies in the prefix, and changes no time of a record that is shown.",
		input:  good.withGaps(six, gap{1, 4}).thinnedTo(agent, second, third),
		given:  since(301),
		expect: verdict{holds, noResolution},
	})
	s.addPack("thinned-excuse-left-out", "10.5 thinned-doubt", filesCase{
		about:  "The receipt that would show the prefix to be older than the period is left out.",
		input:  good.withGaps(six, gap{1, 4}).thinnedTo(agent, first, third),
		given:  since(301),
		expect: verdict{fails(finding("untrusted", 1, 4))},
	})
	s.addPack("thinned-withheld", "10.5 gap-prefix", filesCase{
		about:  "No receipt could excuse a gap after the prefix, so thinning raises no doubt about it.",
		input:  good.withGaps(six, gap{3, 4}).thinnedTo(agent, first, third),
		given:  since(400),
		expect: verdict{withheld(3, 4), resolution(240)},
	})

	f := lostTail().add(350, enrol(anaNext, laptop)).anchor(anaNext, nil, 400).epoch()
	receipts := f.log.receipts(ana)
	s.addFleet("thinned-lost", "9.5 lost-history", filesCase{
		about:  "Records were declared lost, but the machine still has them, and thinned its pack. Its next key has anchored nothing yet.",
		input:  handOver(f.pack(), f.packOf(anaRecords, ana, anaNext).withGaps(anaRecords).thinnedTo(ana, receipts[0], receipts[2])),
		given:  merged(disputed, strict),
		expect: verdict{fails("untrusted")},
	})
}
