package main

import (
	"slices"
	"strings"
)

// packCases are for the judging of a pack's chain against its anchors (7.2, 7.4, 7.5).
func (s suite) packCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.packsThatHold(mainLog, six)
	s.packsWithUnanchoredRecords(mainLog, six)
	s.packsThatLostRecords(mainLog, six)
	s.packsThatWereRewritten(mainLog, six)
	s.packsWithBrokenLinks(six)
	s.packsWithWrongLookups(mainLog, six)
	s.packsFromTwoLogs(mainLog, six)
}

// allSixMatch says that a pack has six records, and that all are as anchored.
var allSixMatch = counts(6, 6, 0, 6)

// plainLines are six lines that are no records of a chain.
var plainLines = []string{"one", "", "three\r", "{", "five", "six"}

// packsThatHold have every record as anchored, and something unusual that must not count against them.
func (s suite) packsThatHold(mainLog *log, six []string) {
	good := pack(six, mainLog)

	s.addPack("good", "7.5", filesCase{
		about: "Six records, anchored two at a time.",
		input: sealedPack(six, mainLog),
		expect: verdict{
			holds,
			allSixMatch,
			ranges(recordRange(1, 2, 150, 1), recordRange(3, 4, 300, 2), recordRange(5, 6, 390, 3)),
			longestLag(3, 120),
			object{"asOf": stamp(599), "wholeHistory": true, "lastStatement": stamp(390), "closed": false},
			object{"evidence": object{"file": chainFile, "fileSha256": hexOf(hashOf(fileOf(six)))}},
		},
	})
	s.addPack("wrong-seal", "6.1", filesCase{
		about:  "The seal is never the cause of a finding.",
		input:  good.with(sealFile, sealWith(zeros, six[:1])),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("lying-manifest", "6.1", filesCase{
		about:  "Nothing but the format is taken from the manifest.",
		input:  good.with(manifestFile, `{"format":"anchorlog/pack/v1","records":9,"externalAnchor":{"anchored":9}}`),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("no-final-newline", "7.4", filesCase{
		about:  "The last record lacks its LF.",
		input:  good.with(chainFile, strings.TrimSuffix(fileOf(six), "\n")),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("blank-lines-at-end", "7.4", filesCase{
		about:  "Blank lines follow the last record.",
		input:  good.with(chainFile, fileOf(six)+"\n \n\n"),
		given:  strict,
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("half-written", "7.4", filesCase{
		about:  "Half a line follows the anchored records.",
		input:  good.with(chainFile, fileOf(six)+chain(7)[6][:90]),
		given:  strict,
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("hostile-text", "7.4", filesCase{
		about:  "Records hold markup, an escape sequence and a direction override, and are only bytes.",
		input:  anchoredPack(chain(6, "step", hostile)),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("plain-log", "7.4", filesCase{
		about:  "Any lines can be anchored: an empty one, one with a CR, and a last one without its LF.",
		input:  anchoredPack(plainLines).with(chainFile, strings.Join(plainLines, "\n")),
		expect: verdict{holds, allSixMatch, object{"longestLag": nil}},
	})

	private := newLog(origin)
	private.edit = func(text string, lines []string) string { return replaceFirst(text, headLine(lines), "") }
	s.addPack("private", "7.4", filesCase{
		about:  "No statement has a head.",
		input:  pack(six, private.anchorAsUsual(six).epoch(epochTime)),
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("closed", "7.2", filesCase{
		about: "The series is closed.",
		input: pack(six, usualLog(six).close(agent, six, 400).epoch(epochTime)),
		expect: verdict{
			holds,
			allSixMatch,
			object{"anchors": list{object{"latest": object{"index": 4, "closed": true}}}},
		},
	})
}

// packsWithUnanchoredRecords have fewer records anchored than they hold, or none.
func (s suite) packsWithUnanchoredRecords(mainLog *log, six []string) {
	s.addPack("unanchored", "7.5", filesCase{
		about:  "Two records follow the last anchor.",
		input:  pack(chain(8), mainLog),
		expect: verdict{holds, counts(8, 6, 2, 6)},
	})
	s.addPack("unanchored-strict", "7.5 audit-strict", filesCase{
		about:  "Two records follow the last anchor, and the auditor allows none.",
		input:  pack(chain(8), mainLog),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 8))},
	})
	s.addPack("only-seq-zero", "7.5 audit-anchored", filesCase{
		about:  "The install's one statement covers nothing.",
		input:  pack(six, newLog(origin).anchor(agent, nil, 0).epoch(epochTime)),
		expect: verdict{fails(finding("never-anchored", 1, 6)), counts(6, 0, 6, 0)},
	})
	s.addPack("nothing-yet", "7.5", filesCase{
		about:  "No record exists, and none was anchored.",
		input:  pack(nil, newLog(origin).anchor(agent, nil, 0).epoch(epochTime)),
		expect: verdict{holds, counts(0, 0, 0, 0), ranges()},
	})
	s.addPack("unknown-install", "7.2 audit-known", filesCase{
		about:  "The log proves that it does not know the install.",
		input:  pack(six, crowdedLog()),
		expect: verdict{fails("never-anchored"), counts(6, 0, 6, 0)},
	})
}

// packsThatLostRecords hold fewer records than were anchored.
func (s suite) packsThatLostRecords(mainLog *log, six []string) {
	s.addPack("erased", "7.5 audit-erased", filesCase{
		about:  "The chain is gone.",
		input:  pack(nil, mainLog),
		expect: verdict{fails(finding("erased", 1, 6)), counts(0, 6, 0, 0), ranges()},
	})
	s.addPack("truncated", "7.5 audit-truncated", filesCase{
		about: "The last record is cut off, and the chain is sealed again.",
		input: sealedPack(six[:5], mainLog),
		expect: verdict{
			fails(finding("truncated", 5, 6)),
			counts(5, 6, 0, 4),
			ranges(recordRange(1, 2, 150, 1), recordRange(3, 4, 300, 2)),
			object{"longestLag": nil, "wholeHistory": false},
		},
	})
	s.addPack("truncated-with-its-receipts", "7.5 audit-truncated", filesCase{
		about:  "Two records are cut off, and so is the receipt that covers them.",
		input:  sealedPack(six[:4], mainLog).withReceipts(mainLog.receipt(1), mainLog.receipt(2)),
		expect: verdict{fails(finding("truncated", 1, 6)), counts(4, 6, 0, 0), ranges()},
	})
	s.addPack("truncated-at-a-statement", "7.5 audit-truncated", filesCase{
		about:  "The last two records are cut off, and all the others are proved.",
		input:  sealedPack(six[:4], mainLog),
		expect: verdict{fails(finding("truncated", 5, 6)), counts(4, 6, 0, 4), object{"lastStatement": stamp(390)}},
	})

	// With a single statement, no part of a short chain can be proved.
	once := newLog(origin).anchor(agent, six, 390).epoch(epochTime)
	changed := chain(6, `"n":3`, `"n":9`)
	s.addPack("start-lost", "7.5 audit-truncated", filesCase{
		about:  "The first two records are gone. Nothing is proved, so the loss is not placed at the end.",
		input:  pack(six[2:], once),
		expect: verdict{fails(finding("truncated", 1, 6), finding("broken-link", 1, 1)), counts(4, 6, 0, 0)},
	})
	s.addPack("restored-and-grown", "7.5 audit-truncated", filesCase{
		about:  "A backup of two records was restored, and got three others.",
		input:  pack(changed[:5], once),
		expect: verdict{fails(finding("truncated", 1, 6)), counts(5, 6, 0, 0)},
	})
}

// packsThatWereRewritten hold other bytes than were anchored. The finding places the change as well as the receipts allow.
func (s suite) packsThatWereRewritten(mainLog *log, six []string) {
	good := pack(six, mainLog)
	changed := chain(6, `"n":3`, `"n":9`)

	s.addPack("rewritten", "7.5 audit-rewritten", filesCase{
		about:  "Record 3 is changed, and links and seal are repaired.",
		input:  sealedPack(changed, mainLog),
		expect: verdict{fails(finding("rewritten", 3, 4)), counts(6, 6, 0, 2), ranges(recordRange(1, 2, 150, 1))},
	})
	s.addPack("rewritten-without-receipts", "7.5 audit-rewritten", filesCase{
		about:  "With no receipts, the change can be anywhere.",
		input:  pack(changed, mainLog).with(receiptsFile, ""),
		expect: verdict{fails(finding("rewritten", 1, 6)), counts(6, 6, 0, 0)},
	})
	s.addPack("rewritten-with-gap", "7.5 audit-rewritten", filesCase{
		about:  "Receipts that do not link up cannot place a change.",
		input:  pack(changed, mainLog).withReceipts(mainLog.receipt(1), mainLog.receipt(3)),
		expect: verdict{fails(finding("rewritten", 1, 6)), counts(6, 6, 0, 0)},
	})
	s.addPack("rewritten-and-truncated", "7.5 audit-truncated", filesCase{
		about:  "Record 3 is changed, and record 6 is gone.",
		input:  pack(changed[:5], mainLog),
		expect: verdict{fails(finding("truncated", 3, 6), finding("rewritten", 3, 4))},
	})
	s.addPack("rewritten-and-not-relinked", "7.5 audit-rewritten", filesCase{
		about:  "Record 3 is changed, and nothing is repaired.",
		input:  pack(edit(six, 3, "step", "stop"), mainLog),
		expect: verdict{fails(finding("rewritten", 3, 4), finding("broken-link", 4, 4))},
	})
	s.addPack("crlf", "7.5 audit-rewritten", filesCase{
		about:  "The chain's line ends became CRLF. That is one finding, and no broken links.",
		input:  good.with(chainFile, crlf(fileOf(six))),
		expect: verdict{fails(finding("rewritten", 1, 6))},
	})
	s.addPack("damage-elsewhere", "7.5", filesCase{
		about:  "Record 3 is changed. A CR at the end of record 6 does not explain that.",
		input:  pack(append(changed[:5:5], changed[5]+"\r"), mainLog),
		expect: verdict{fails(finding("rewritten", 3, 4))},
	})
	s.addPack("empty-line-inside", "7.5", filesCase{
		about:  "An empty line after record 2 is damage, which explains all from there on.",
		input:  pack(slices.Insert(slices.Clone(six), 2, ""), mainLog),
		expect: verdict{fails(finding("rewritten", 3, 6)), counts(7, 6, 1, 2)},
	})

	wrongHead := newLog(origin)
	wrongHead.edit = func(text string, lines []string) string {
		return replaceFirst(text, headLine(lines), headLine(plainLines))
	}
	s.addPack("wrong-head", "7.4", filesCase{
		about:  "The latest statement has the right root and a wrong head.",
		input:  pack(six, wrongHead.anchorAsUsual(six).epoch(epochTime)),
		expect: verdict{fails(finding("rewritten", 6, 6)), counts(6, 6, 0, 5)},
	})
}

// packsWithBrokenLinks are as anchored, but their record 3 names record 1 as the one before it.
func (s suite) packsWithBrokenLinks(six []string) {
	raced := link(event(1), event(2), replaceFirst(event(3), unlinked, hexOf(hashOf(six[0]))), event(4), event(5), event(6))

	s.addPack("broken-link", "7.5 audit-link", filesCase{
		about:  "Two recorders raced, and the chain was anchored so.",
		input:  anchoredPack(raced),
		expect: verdict{fails(finding("broken-link", 3, 3)), allSixMatch},
	})
	s.addPack("broken-link-accepted", "7.4", filesCase{
		about:  "The auditor knows of the break.",
		input:  anchoredPack(raced),
		given:  object{"acceptBreaks": list{3}},
		expect: verdict{holds, allSixMatch},
	})
	s.addPack("broken-link-plain", "7.4", filesCase{
		about:  "The auditor asks for no links.",
		input:  anchoredPack(raced),
		given:  object{"plain": true},
		expect: verdict{holds, allSixMatch},
	})
}

// packsWithWrongLookups have a lookup that is old, another install's, or false.
func (s suite) packsWithWrongLookups(mainLog *log, six []string) {
	old := newLog(origin).anchor(agent, six[:4], -100).epoch(-50)
	s.addPack("stale", "7.2 audit-fresh", filesCase{
		about:  "A cut chain comes with an old lookup that it matches.",
		input:  pack(six[:4], old),
		expect: verdict{fails("stale"), counts(4, 4, 0, 4), object{"asOf": stamp(-51)}},
	})
	s.addPack("stale-and-strict", "7.5", filesCase{
		about:  "An old lookup cannot show that records are unanchored.",
		input:  pack(six, old),
		given:  strict,
		expect: verdict{fails("stale"), counts(6, 4, 2, 4)},
	})
	s.addPack("stale-and-truncated", "7.1", filesCase{
		about:  "An old lookup still convicts, and that is the graver finding.",
		input:  pack(six[:3], old),
		expect: verdict{fails(finding("truncated", 1, 4), "stale")},
	})
	s.addPack("other-install", "7.2 audit-lookup", filesCase{
		about:  "The pack is not of the install that the auditor names.",
		input:  pack(six, mainLog),
		given:  object{"installs": list{key("bystander").id()}},
		expect: verdict{fails("untrusted"), counts(6, 0, 6, 0), object{"asOf": nil}},
	})

	falseLookup := replaceFirst(mainLog.lookup(agent), b64(mainLog.leaves[3])+"\nindex 3", b64(mainLog.leaves[2])+"\nindex 2")
	s.addPack("false-lookup", "5.5 lookup-path", filesCase{
		about:  "The lookup was given an earlier statement, to fit a cut chain.",
		input:  pack(six[:4], mainLog).with(lookupFile, falseLookup),
		expect: verdict{fails("bad-proof"), counts(4, 0, 4, 0)},
	})
}

// packsFromTwoLogs are audited under a policy with a second log, which has to be heard too.
func (s suite) packsFromTwoLogs(mainLog *log, six []string) {
	good := pack(six, mainLog)
	empty := newLog(secondOrigin).epoch(500)
	longer := newLog(secondOrigin).anchor(agent, chain(8), 490).epoch(500)

	s.addPack("two-logs", "7.2", filesCase{
		about:  "The second log does not know the install, and its lookup is the older.",
		policy: twoLogsPolicy,
		input:  good.withAnchors(empty, agent),
		expect: verdict{holds, allSixMatch, object{"asOf": stamp(499)}},
	})
	s.addPack("two-logs-one-left-out", "7.2 audit-lookup", filesCase{
		about:  "The pack has no lookup from the second log.",
		policy: twoLogsPolicy,
		input:  good,
		expect: verdict{fails("untrusted"), allSixMatch, object{"asOf": nil, "wholeHistory": false}},
	})
	s.addPack("two-logs-one-has-more", "7.5 audit-truncated", filesCase{
		about:  "The chain matches one log, and the other holds more.",
		policy: twoLogsPolicy,
		input:  good.withAnchors(longer, agent),
		expect: verdict{fails(finding("truncated", 1, 8)), counts(6, 8, 0, 0)},
	})
	s.addPack("two-logs-one-lookup-twice", "5.5 lookup-log", filesCase{
		about:  "The first log's lookup also stands in for the second's.",
		policy: twoLogsPolicy,
		input:  good.with(anchorFile(agent, secondOrigin, ".lookup"), mainLog.lookup(agent)),
		expect: verdict{fails("bad-proof")},
	})
}
