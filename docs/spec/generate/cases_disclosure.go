package main

import (
	"fmt"
	"strings"
)

// disclosureCases are for a disclosure's format (6.3) and its audit (7.8). Most disclose record 3 of the usual log's six.
func (s suite) disclosureCases() {
	six := chain(6)
	mainLog := usualLog(six).epoch(epochTime)
	s.disclosuresThatHold(mainLog, six)
	s.disclosuresAndTheirLookups(mainLog, six)
	s.disclosuresAndDemands(mainLog)
	s.disclosuresOutOfLayout(mainLog, six)
	s.disclosuresWithFalseProofs(mainLog, six)
	s.selectionsThatHold(mainLog, six)
	s.selectionsOutOfLayout(mainLog, six)
	s.selectionsWithFalseProofs(mainLog, six)
}

// disclose writes the disclosure of record n of lines. Each of the items is a result of [item].
func disclose(lines []string, n int, items ...string) string {
	t := recordsTree(lines)
	return fmt.Sprintf("anchorlog/disclosure/v1\nrecord %d\ntree %d %s\n%s%s\n%s\n",
		n, len(t), b64(t.root()), hashLines("proof ", t.inclusion(n-1)), strings.Join(items, ""), lines[n-1])
}

// item writes a lookup or a receipt for a disclosure, with the proof that leads from the first seq of lines to all of them.
func item(kind, content string, lines []string, seq int) string {
	proof := hashLines("proof ", recordsTree(lines).consistency(seq))
	return fmt.Sprintf("%s %d\n%s%s", kind, len(content), content, proof)
}

// usualLookupItem is the item for the agent's lookup, once six lines are anchored in the usual log.
func usualLookupItem(lines []string) string {
	return item("lookup", usualLog(lines).epoch(epochTime).lookup(agent), lines, 6)
}

// discloseWithReceipt discloses record 3, with the usual lookup and a receipt whose statement covers seq records.
func discloseWithReceipt(receipt string, seq int) string {
	six := chain(6)
	return disclose(six, 3, usualLookupItem(six), item("receipt", receipt, six, seq))
}

var (
	// proved says that the report gives record 3.
	proved = object{"disclosed": object{"number": 3, "text": chain(6)[2]}}
	// notProved says that it gives no record, and no time.
	notProved = object{"disclosed": nil, "matched": 0, "ranges": list{}}
)

// disclosuresThatHold prove their record, and date it by the receipt if that can be trusted.
func (s suite) disclosuresThatHold(mainLog *log, six []string) {
	good := discloseWithReceipt(mainLog.receipt(2), 4)
	bare := disclose(six, 3, usualLookupItem(six))
	byLookup := ranges(recordRange(3, 3, 600, 3))

	s.addDisclosure("good", "7.8", textCase{
		about: "Record 3 of six, with the receipt that first covered it.",
		input: good,
		expect: verdict{
			holds,
			proved,
			counts(1, 6, 0, 1),
			ranges(recordRange(3, 3, 300, 2)),
			longestLag(3, 120),
			object{"asOf": stamp(599)},
		},
	})
	s.addDisclosure("no-receipt", "7.8", textCase{
		about:  "Without a receipt, the lookup dates the record.",
		input:  bare,
		expect: verdict{holds, proved, byLookup, longestLag(3, 420)},
	})
	s.addDisclosure("no-final-newline", "6.3", textCase{
		about:  "The record lacks its LF.",
		input:  strings.TrimSuffix(bare, "\n"),
		expect: verdict{holds, proved},
	})
	s.addDisclosure("blank-lines-at-end", "6.3", textCase{
		about:  "White space follows the record.",
		input:  bare + "\n \n",
		expect: verdict{holds, proved},
	})
	s.addDisclosure("receipt-without-quorum", "7.8", textCase{
		about:  "The receipt misses today's quorum, and gives no time.",
		input:  discloseWithReceipt(mainLog.receipt(2, witness("a", 300)), 4),
		expect: verdict{holds, byLookup},
	})

	elsewhere := newLog(secondOrigin).anchor(agent, six[:4], 250)
	s.addDisclosure("receipt-from-other-log", "7.8", textCase{
		about:  "The receipt is from a log that the policy does not name, and gives no time.",
		input:  discloseWithReceipt(elsewhere.receipt(0), 4),
		expect: verdict{holds, byLookup},
	})

	copied := newLog(origin).anchor("bystander", six[:4], 250)
	s.addDisclosure("receipt-of-other-install", "7.8", textCase{
		about:  "Another install's receipt for the same records gives no time.",
		input:  discloseWithReceipt(copied.receipt(0), 4),
		expect: verdict{holds, byLookup},
	})

	hostileLines := chain(6, "step", hostile)
	s.addDisclosure("hostile-text", "7.8", textCase{
		about:  "The record holds markup, an escape sequence and a direction override.",
		input:  disclose(hostileLines, 3, usualLookupItem(hostileLines)),
		expect: verdict{holds, object{"disclosed": object{"text": hostileLines[2]}}},
	})
}

// disclosuresAndTheirLookups have a second lookup, or lack one that is fresh and knows the install.
func (s suite) disclosuresAndTheirLookups(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	bare := disclose(six, 3, lookup)
	good := discloseWithReceipt(mainLog.receipt(2), 4)
	second := newLog(secondOrigin).anchor(agent, six[:3], 200).epoch(500)

	s.addDisclosure("two-logs", "7.8", textCase{
		about:  "The second log holds three records, and its lookup is the earlier.",
		policy: twoLogsPolicy,
		input:  disclose(six, 3, lookup, item("lookup", second.lookup(agent), six, 3)),
		expect: verdict{
			holds,
			object{"anchored": 6, "asOf": stamp(499)},
			ranges(object{"by": stamp(500), "log": secondOrigin, "index": 0}),
		},
	})
	s.addDisclosure("two-logs-one-left-out", "7.2 audit-lookup", textCase{
		about:  "There is no lookup from the second log.",
		policy: twoLogsPolicy,
		input:  bare,
		expect: verdict{fails("untrusted")},
	})
	s.addDisclosure("stale", "7.2 audit-fresh", textCase{
		about:  "The lookup is too old. The record is proved all the same.",
		input:  good,
		given:  object{"asOf": stamp(600)},
		expect: verdict{fails("stale"), proved},
	})
	s.addDisclosure("unknown-install", "7.2 audit-known", textCase{
		about:  "The lookup proves that the log does not know the install.",
		input:  disclose(six, 3, item("lookup", crowdedLog().lookup(agent), six, 0)),
		expect: verdict{fails("never-anchored"), object{"disclosed": nil}},
	})
}

// disclosuresAndDemands are true, but one record and its receipt cannot meet every demand of an auditor.
func (s suite) disclosuresAndDemands(mainLog *log) {
	good := discloseWithReceipt(mainLog.receipt(2), 4)
	ahead := chain(6, stamp(180), stamp(900))

	s.addDisclosure("lag-at-limit", "7.8", textCase{
		about:  "The receipt is just early enough.",
		input:  good,
		given:  maxLag(120),
		expect: verdict{holds},
	})
	s.addDisclosure("lag-not-shown", "7.8", textCase{
		about:  "The receipt is too late, which is not proof that the record was.",
		input:  good,
		given:  maxLag(119),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addDisclosure("lag-postdated", "7.8", textCase{
		about:  "The record's ts is five minutes after its time.",
		input:  disclose(ahead, 3, usualLookupItem(ahead)),
		given:  maxLag(120),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addDisclosure("strict", "7.8 disclosure-demands", textCase{
		about:  "One record cannot show that all are anchored.",
		input:  good,
		given:  strict,
		expect: verdict{fails("untrusted"), proved},
	})
	s.addDisclosure("silence", "7.8 disclosure-demands", textCase{
		about:  "One receipt cannot show that the install was never silent.",
		input:  good,
		given:  maxSilence(900),
		expect: verdict{fails("untrusted"), proved, object{"lastStatement": nil}},
	})
}

// disclosuresOutOfLayout cannot be read, and get no verdict.
func (s suite) disclosuresOutOfLayout(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	bare := disclose(six, 3, lookup)

	s.addDisclosure("crlf", "1.3 exact-lines", textCase{
		about:  "The line ends became CRLF.",
		input:  crlf(bare),
		expect: verdict{refused},
	})
	s.addDisclosure("record-zero", "6.3 disclosure-layout", textCase{
		about:  "The record's number is 0.",
		input:  replaceFirst(bare, "record 3", "record 0"),
		expect: verdict{refused},
	})
	s.addDisclosure("receipt-before-lookup", "6.3 disclosure-layout", textCase{
		about:  "The receipt is not last.",
		input:  disclose(six, 3, item("receipt", mainLog.receipt(2), six, 4), lookup),
		expect: verdict{refused},
	})
	s.addDisclosure("cut", "6.3 disclosure-layout", textCase{
		about:  "The file ends inside its lookup.",
		input:  bare[:1000],
		expect: verdict{refused},
	})
	s.addDisclosure("second-record", "6.3 disclosure-end", textCase{
		about:  "Another record follows the proved one.",
		input:  bare + six[3] + "\n",
		expect: verdict{refused},
	})
}

// disclosuresWithFalseProofs each fail one step of the audit.
func (s suite) disclosuresWithFalseProofs(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	bare := disclose(six, 3, lookup)
	changed := chain(6, `"n":3`, `"n":9`)
	eight := chain(8)

	s.addDisclosure("lookup-malformed", "7.8 disclosure-lookups", textCase{
		about:  "A second lookup is not one.",
		input:  disclose(six, 3, lookup, item("lookup", "other\n", six, 0)),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("lookup-twice", "7.8 disclosure-lookups", textCase{
		about:  "One lookup is there twice.",
		input:  disclose(six, 3, lookup, lookup),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("record-edited", "7.8 disclosure-inclusion", textCase{
		about:  "The record was changed.",
		input:  replaceFirst(bare, six[2], changed[2]),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("record-renumbered", "7.8 disclosure-inclusion", textCase{
		about:  "Record 3 is passed off as record 4.",
		input:  replaceFirst(bare, "record 3", "record 4"),
		expect: verdict{fails(finding("bad-proof", 4, 4)), notProved},
	})
	s.addDisclosure("tree-of-other-chain", "7.8 disclosure-consistency", textCase{
		about:  "The record is in the tree, which is not the anchored one.",
		input:  disclose(changed, 3, lookup),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("tree-shorter", "7.8 disclosure-consistency", textCase{
		about:  "The tree is of the first four records only.",
		input:  disclose(six[:4], 3, lookup),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("record-not-anchored", "7.8 disclosure-covered", textCase{
		about:  "The tree extends the anchored one, and the record is in the new part.",
		input:  disclose(eight, 7, item("lookup", mainLog.lookup(agent), eight, 6)),
		expect: verdict{fails(finding("bad-proof", 7, 7)), notProved},
	})
	s.addDisclosure("receipt-too-early", "7.8 disclosure-receipt", textCase{
		about:  "The receipt is true and earlier, and covers only two records.",
		input:  discloseWithReceipt(mainLog.receipt(1), 2),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
	s.addDisclosure("receipt-of-other-chain", "7.8 disclosure-receipt", textCase{
		about:  "The receipt's statement is about other records.",
		input:  discloseWithReceipt(usualLog(changed).receipt(2), 4),
		expect: verdict{fails(finding("bad-proof", 3, 3)), notProved},
	})
}
