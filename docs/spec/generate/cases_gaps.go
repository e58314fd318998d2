package main

import (
	"fmt"
	"slices"
	"strings"
)

// gapCases are for the file of gaps, and for reading a chain that has some (10.1, 10.2, 10.4).
// The usual log has 2 records by 150, 4 by 300 and 6 by 390.
func (s suite) gapCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.filesOfGaps(mainLog, six)
	s.vastGaps()
	s.packFormats(mainLog, six)
	s.gapsInChangedChains(mainLog, six)
	s.gapsAndLines(six)
	s.gapsAfterTheAnchor(mainLog)
	s.gapsOverAnEarlierKey(six)
}

// filesOfGaps differ only in that file from a pack that passes, whose one gap is records 1 to 4.
func (s suite) filesOfGaps(mainLog *log, six []string) {
	good := pack(six, mainLog).withGaps(six, gap{1, 4}).withReceipts(mainLog.receipt(2))
	line := gap{1, 4}.line(six)
	firstHalf, secondHalf := gap{1, 2}.line(six), gap{3, 4}.line(six)

	s.addPack("gaps-saved-again", "10.1", filesCase{
		about:  "The file of gaps is in UTF-16, with CRLF, blank lines, and white space around a line.",
		input:  good.with(gapsFile, utf16(crlf("\n"+gapsHeader+" \n\t"+strings.TrimSuffix(line, "\n")+" "))),
		given:  since(301),
		expect: verdict{holds, omitted(4, beforePeriod(1, 4, 300))},
	})
	for _, c := range []struct{ name, requirement, about, file string }{
		{"later-version", "gaps-header", "The file of gaps is of an unknown version.", replaceFirst(gapsHeader, "v1", "v2") + line},
		{"hash-missing", "gaps-line", "Records 1 to 3 need two hashes, and have one.", gapsHeader + replaceFirst(firstHalf, "1 2", "1 3")},
		{"not-fewest", "gaps-line", "Records 1 to 4 have two hashes.", gapsHeader + "1 4" + firstHalf[3:len(firstHalf)-1] + secondHalf[3:]},
		{"leading-zero", "gaps-line", "A number has a leading zero.", gapsHeader + "0" + line},
		{"two-spaces", "gaps-line", "Two spaces stand between the numbers.", gapsHeader + replaceFirst(line, " ", "  ")},
		{"unpadded", "gaps-line", "A hash lacks its padding.", gapsHeader + replaceFirst(line, "=", "")},
		{"from-zero", "gaps-line", "A gap starts at record 0.", gapsHeader + replaceFirst(line, "1 4", "0 3")},
		{"backwards", "gaps-line", "A gap ends before it starts, and has no hashes.", gapsHeader + line + "5 4\n"},
		{"overlap", "gaps-order", "Record 4 is in two gaps.", gapsHeader + line + gap{4, 4}.line(six)},
		{"out-of-order", "gaps-order", "Two gaps changed places.", gapsHeader + secondHalf + firstHalf},
	} {
		s.addPack("gaps-"+c.name, "10.1 "+c.requirement, filesCase{
			about:  c.about,
			input:  good.with(gapsFile, c.file),
			given:  since(301),
			expect: verdict{refused},
		})
	}

	ten := chain(10)
	s.addPack("gap-of-three-subtrees", "10.1", filesCase{
		about:  "Records 3 to 9 have three hashes, which lead to the anchored root. Nothing excuses them.",
		input:  pack(ten, newLog(origin).anchor(agent, ten, 590).epoch(epochTime)).withGaps(ten, gap{3, 9}),
		expect: verdict{withheld(3, 9), counts(10, 10, 0, 10)},
	})
}

// vastGaps cover the whole of a chain whose one statement has a made-up root.
func (s suite) vastGaps() {
	const limit int64 = 1 << 40
	vast := func(records int64, root string, hashes ...string) files {
		l := newLog(origin)
		l.accept(agent, agent.statement(fmt.Sprintf("%s%s\n%d\n%s\nlog %s\n", statementPrefix, agent.id(), records, b64(root), origin)), 100)
		line := fmt.Sprintf("1 %d", records)
		for _, hash := range hashes {
			line += " " + b64(hash)
		}
		return pack(nil, l.epoch(epochTime)).withGaps(nil).with(gapsFile, gapsHeader+line+"\n")
	}
	left, right := hashOf("left"), hashOf("right")
	s.addPack("gap-at-limit", "10.1", filesCase{
		about:  "One hash stands for 2^40 records, which were anchored before the period.",
		input:  vast(limit, left, left),
		given:  since(101),
		expect: verdict{holds, object{"records": limit, "matched": limit, "omitted": limit}},
	})
	s.addPack("gap-over-limit", "10.1 gaps-limit", filesCase{
		about:  "A gap has one record more than 2^40.",
		input:  vast(limit+1, hashOf("\x01"+left+right), left, right),
		given:  since(101),
		expect: verdict{refused},
	})
	s.addPack("gap-far-over-limit", "10.1 gaps-limit", filesCase{
		about:  "One hash stands for 2^52 records.",
		input:  vast(1<<52, left, left),
		given:  since(101),
		expect: verdict{refused},
	})
}

// packFormats show that the manifest's format alone decides whether the file of gaps is read.
func (s suite) packFormats(mainLog *log, six []string) {
	good := pack(six, mainLog)
	s.addPack("gaps-none", "10.2", filesCase{
		about:  "The file of gaps has only its first line.",
		input:  good.withGaps(six),
		expect: verdict{holds, allSixMatch, nothingOmitted, object{"since": nil}},
	})
	s.addPack("gaps-file-missing", "10.2 gaps-file", filesCase{
		about:  "A pack of the second format has every record, and no file of gaps.",
		input:  good.withGaps(six).with(gapsFile, ""),
		expect: verdict{refused},
	})
	s.addPack("gaps-in-first-format", "10.2", filesCase{
		about:  "A pack of the first format has every record, and a file of gaps, which is ignored.",
		input:  good.with(gapsFile, gapsHeader+gap{1, 4}.line(six)),
		expect: verdict{holds, allSixMatch, nothingOmitted},
	})
}

// gapsInChangedChains lie before the period, and hide no change.
func (s suite) gapsInChangedChains(mainLog *log, six []string) {
	good := pack(six, mainLog)
	later := mainLog.receipts(agent)[1:]

	s.addPack("gap-wrong-hash", "10.4 gap-hashes", filesCase{
		about:  "A gap's hash is that of other records. The statement inside the gap is neither the good nor the bad mark.",
		input:  good.withGaps(edit(six, 3, "step", "stop"), gap{1, 4}),
		given:  since(301),
		expect: verdict{fails(finding("rewritten", 1, 4)), counts(6, 6, 0, 0), omitted(4, unjudged(1, 4))},
	})
	s.addPack("gap-moved", "10.4 gap-hashes", filesCase{
		about:  "The last two records are left out, and their gap is moved to the start, where the period would excuse it.",
		input:  good.withGaps(slices.Concat(six[4:], six[:4]), gap{1, 2}),
		given:  since(151),
		expect: verdict{fails(finding("rewritten", 1, 2))},
	})
	s.addPack("gap-then-rewritten", "10.4", filesCase{
		about:  "Record 5 is changed. The receipts start at the prefix's last record, so they are complete and place the change.",
		input:  good.withGaps(chain(6, `"n":5`, `"n":9`), gap{1, 4}).withReceipts(later...),
		given:  since(301),
		expect: verdict{fails(finding("rewritten", 5, 6)), counts(6, 6, 0, 4)},
	})
	s.addPack("gap-then-receipt-left-out", "10.4", filesCase{
		about:  "The receipts start one record after the prefix, so a statement about a shown record could be missing.",
		input:  good.withGaps(six, gap{1, 3}).withReceipts(later...),
		given:  since(301),
		expect: verdict{holds, wholeHistory(false), omitted(3, beforePeriod(1, 3, 300))},
	})
	s.addPack("gap-not-reached", "10.4", filesCase{
		about:  "Records 3 and 4 are gone without a gap, so the gap after them is never taken.",
		input:  good.withGaps(six, gap{5, 6}).with(chainFile, fileOf(six[:2])),
		expect: verdict{fails(finding("truncated", 3, 6)), counts(2, 6, 0, 2), nothingOmitted},
	})
	s.addPack("gap-then-damage", "10.4", filesCase{
		about:  "An empty line follows record 4, which is the file's second line. That is damage at record 5, so no link counts as broken.",
		input:  good.withGaps(slices.Insert(slices.Clone(six), 4, ""), gap{1, 2}),
		given:  since(151),
		expect: verdict{fails(finding("rewritten", 5, 6)), counts(7, 6, 1, 4)},
	})
}

// gapsAndLines have links and empty lines next to a gap.
func (s suite) gapsAndLines(six []string) {
	raced := link(event(1), event(2), event(3), replaceFirst(event(4), unlinked, hexOf(hashOf(six[0]))), event(5), event(6))
	s.addPack("gap-before-break", "10.4", filesCase{
		about:  "Record 4 was anchored with a wrong link. It is the first after a gap, so nothing shows that.",
		input:  anchoredPack(raced).withGaps(raced, gap{1, 3}),
		given:  since(301),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("gap-then-break", "10.4", filesCase{
		about:  "Record 4 was anchored with a wrong link, and is the second after a gap.",
		input:  anchoredPack(raced).withGaps(raced, gap{1, 2}),
		given:  since(151),
		expect: verdict{fails(finding("broken-link", 4, 4)), allSixMatch},
	})

	plain := []string{"one", "two", "", "", "five", ""}
	period := anchoredPack(plain).withGaps(plain, gap{1, 2})
	s.addPack("gap-in-plain-log", "10.4", filesCase{
		about:  "A plain log's period starts and ends with an empty record. Two more empty lines follow, which are no records.",
		input:  period.with(chainFile, period[chainFile]+"\n\n"),
		given:  merged(since(151), strict),
		expect: verdict{holds, allSixMatch, omitted(2, beforePeriod(1, 2, 150))},
	})
	s.addPack("gap-after-empty-records", "10.4", filesCase{
		about:  "The file ends with two empty records, and a gap follows them. It is taken, and has no excuse.",
		input:  anchoredPack(plain).withGaps(plain, gap{5, 6}),
		expect: verdict{withheld(5, 6), allSixMatch},
	})
}

// gapsAfterTheAnchor are in a chain of eight records, of which six are anchored.
func (s suite) gapsAfterTheAnchor(mainLog *log) {
	eight := chain(8)
	good := pack(eight, mainLog)
	s.addPack("gap-up-to-anchor", "10.4", filesCase{
		about:  "Every anchored record lies before the period, so no head can be checked. Two more records are shown.",
		input:  good.withGaps(eight, gap{1, 6}),
		given:  since(391),
		expect: verdict{holds, counts(8, 6, 2, 6), omitted(6, beforePeriod(1, 6, 390))},
	})
	s.addPack("gap-unanchored", "10.4 gap-anchored", filesCase{
		about:  "A gap stands for the first record after the anchored ones.",
		input:  good.withGaps(eight, gap{7, 7}),
		expect: verdict{refused},
	})
	s.addPack("gap-unanchored-not-reached", "10.4 gap-anchored", filesCase{
		about:  "A gap lies beyond the anchored records, and is never taken.",
		input:  good.withGaps(eight, gap{8, 8}).with(chainFile, fileOf(eight[:6])),
		expect: verdict{refused},
	})
	s.addPack("gap-unanchored-stale", "10.4", filesCase{
		about:  "An old lookup cannot show that a gap is unanchored. That gap is neither judged nor reported.",
		input:  good.withGaps(eight, gap{7, 7}),
		given:  asOf(epochTime),
		expect: verdict{fails("stale"), counts(8, 6, 2, 6), nothingOmitted},
	})
}

// gapsOverAnEarlierKey leave out four records, of which a key that has since been replaced anchored three.
func (s suite) gapsOverAnEarlierKey(six []string) {
	keys := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:3], 200).
		anchor(successor, six[:4], 300).anchor(successor, six, 390).epoch(epochTime)
	good := pack(six, keys).withAnchors(keys, successor)
	s.addPack("gap-cut-at-earlier-key", "10.4", filesCase{
		about:  "The prefix is cut where the earlier key ends, and that key has only its last receipt. The two gaps are one run.",
		input:  good.withGaps(six, gap{1, 3}, gap{4, 4}).withReceipts(keys.receipt(1)),
		given:  bothKeys(since(301)),
		expect: verdict{holds, allSixMatch, wholeHistory(true), omitted(4, beforePeriod(1, 4, 300))},
	})
	s.addPack("gap-over-earlier-key", "10.4 gap-latest", filesCase{
		about:  "The earlier key's latest statement lies inside the second gap, so it cannot be checked.",
		input:  good.withGaps(six, gap{1, 2}, gap{3, 4}),
		given:  bothKeys(since(301)),
		expect: verdict{fails(finding("untrusted", 3, 3)), counts(6, 6, 0, 2), omitted(4, unjudged(1, 4))},
	})
	s.addPack("gap-over-earlier-key-rewritten", "10.4", filesCase{
		about:  "The earlier key's latest statement lies inside a gap, and its first one shows that record 2 is changed.",
		input:  good.withGaps(chain(6, `"n":2`, `"n":9`), gap{3, 4}),
		given:  bothKeys(nil),
		expect: verdict{fails(finding("rewritten", 1, 2), finding("rewritten", 1, 4))},
	})
}
