package main

import (
	"crypto/x509"
	"fmt"
)

// These cases are for time stamps. In most, the usual log's statements about 2 and 6 records were stamped at 200 and 400.

var (
	usualNotary = notary{name: "notary"}
	stampsFile  = anchorFile(agent, origin, ".stamps")
)

// dated is the report's notary: how many records are unstamped, and the ranges, each of which is a [recordRange].
func dated(unstamped int, parts ...any) object {
	return object{"notary": merged(ranges(parts...), object{"unstamped": unstamped})}
}

// withRoots gives the case in a folder the usual notary's root, and returns its verdict with the need for section 12.
func (s suite) withRoots(folder string, expect verdict) verdict {
	s[folder+"/tsa-roots.pem"] = usualNotary.rootFile()
	return append(expect, object{"needs": "time-stamps"})
}

func (s suite) addStampedPack(name, source string, c filesCase) {
	c.expect = s.withRoots("pack/stamp-"+name, c.expect)
	s.addPack("stamp-"+name, source, c)
}

func (s suite) stampCases() {
	six := chain(6)
	l := usualLog(six).epoch(epochTime)
	s.stampsThatCount(l, six)
	s.stampsThatAreFalse(l, six)
	s.stampsThatDoNotCount(l, six)
	s.stampsInDisclosures(l, six)
	s.stampsInFleets()

	stamped := usualLog(six)
	stamped.put(stamped.stampLeaf(3, usualNotary.token(stamped.stampedHead(3), 400)), 400)
	s.addHonestReplay("stamp", "12.1", logCase{
		about:  "A stamp is among the leaves, and changes nothing.",
		input:  stamped.epoch(epochTime),
		expect: verdict{object{"accepted": list{0, 1, 2, 3}}},
	})
}

func (s suite) stampsThatCount(l *log, six []string) {
	first, last := usualNotary.stamp(l, 1, 200), usualNotary.stamp(l, 3, 400)
	with := func(list string) files { return pack(six, l).with(stampsFile, list) }

	s.addPack("stamp-without-roots", "12.5", filesCase{
		about:  "The auditor brings no roots, so the stamps are not read. One is cut short.",
		input:  with(first + last[:100]),
		expect: verdict{holds, object{"notary": nil}},
	})
	s.addStampedPack("good", "12.5", filesCase{
		about:  "Two stamps date six records. Their certificates have expired since.",
		input:  with(last + first),
		given:  strict,
		expect: verdict{holds, dated(0, recordRange(1, 2, 200, 1), recordRange(3, 6, 400, 3))},
	})
	s.addStampedPack("accuracy", "12.4", filesCase{
		about:  "The first token may be off by 300 seconds, so the second gives the earlier time.",
		input:  with(notary{name: "notary", accuracy: 300}.stamp(l, 1, 200) + last),
		expect: verdict{holds, dated(0, recordRange(1, 6, 400, 3))},
	})
	s.addStampedPack("waiting", "12.5", filesCase{
		about:  "The last four records have no stamp yet.",
		input:  with(first),
		expect: verdict{holds, dated(4, recordRange(1, 2, 200, 1))},
	})
	s.addStampedPack("waiting-strict", "12.5 stamp-missing", filesCase{
		about:  "The last four records have no stamp, and the auditor allows none such.",
		input:  with(first),
		given:  strict,
		expect: verdict{fails(finding("untrusted", 3, 6))},
	})
	s.addStampedPack("truncated", "12.5", filesCase{
		about:  "The chain was cut after a stamped statement. A stamp does not show that it is complete.",
		input:  pack(six[:2], l).with(stampsFile, first),
		expect: verdict{fails(finding("truncated", 3, 6)), dated(0, recordRange(1, 2, 200, 1))},
	})
	s.addStampedPack("period", "12.5", filesCase{
		about:  "The records before the period need no time.",
		input:  with(last).withGaps(six, gap{1, 2}),
		given:  since(200),
		expect: verdict{holds, dated(0, recordRange(3, 6, 400, 3))},
	})
	s.addStampedPack("excuses-no-gap", "12.5", filesCase{
		about:  "A stamp from before the period does not excuse a gap whose receipt is from within it.",
		input:  with(usualNotary.stamp(l, 1, 100)+last).withGaps(six, gap{1, 2}),
		given:  since(120),
		expect: verdict{withheld(1, 2)},
	})
}

func (s suite) stampsThatAreFalse(l *log, six []string) {
	first := usualNotary.stamp(l, 1, 200)
	last := usualNotary.stamp(l, 3, 400)
	add := func(name, source, about, proof string) {
		input := pack(six, l).with(stampsFile, first+proof)
		s.addStampedPack(name, source, filesCase{about: about, input: input, expect: verdict{fails("bad-proof"), dated(6)}})
	}
	token := []byte(usualNotary.token(l.stampedHead(3), 400))
	token[len(token)-1] ^= 1

	add("blank-line", "12.2 stamp-layout", "An empty line follows the list.", last+"\n")
	add("of-epoch", "12.2 stamp-statement", "The leaf is an epoch.", usualNotary.stamp(l, 4, 700))
	add("wrong-index", "12.2 stamp-inclusion", "The proof names another index.", replaceFirst(last, "index 3", "index 2"))
	add("of-other-install", "12.3 stamp-series", "The statement is another install's.", usualNotary.stamp(l, 0, 120))
	add("token-moved", "12.4 token-imprint", "The token is that of an earlier head.",
		l.stampProof(3, usualNotary.token(l.stampedHead(1), 200)))
	add("no-certificate", "12.4 token-signer", "The token lacks its signer's certificate.",
		notary{name: "notary", withoutCertificate: true}.stamp(l, 3, 400))
	add("false-signature", "12.4 token-signature", "One bit of the token's signature is changed.", l.stampProof(3, string(token)))
}

func (s suite) stampsThatDoNotCount(l *log, six []string) {
	first := usualNotary.stamp(l, 1, 200)
	add := func(name, source, about, proof string) {
		expect := verdict{fails("untrusted"), dated(4, recordRange(1, 2, 200, 1))}
		s.addStampedPack(name, source, filesCase{about: about, input: pack(six, l).with(stampsFile, first+proof), expect: expect})
	}
	lax := notary{name: "notary", change: func(c *x509.Certificate) { c.ExtraExtensions = timeStampingUsage(false) }}

	add("other-root", "12.4 token-root", "The second stamp is under a root that the auditor lacks.", notary{name: "other"}.stamp(l, 3, 400))
	add("usage-not-critical", "12.4 token-usage", "The signer's extended key usage is not critical.", lax.stamp(l, 3, 400))
	add("after-expiry", "12.4 token-valid", "The token is from after its certificates expired.", usualNotary.stamp(l, 3, 801))
	s.addStampedPack("none", "12.5 stamp-missing", filesCase{
		about:  "The auditor brings roots, and the pack has no stamp.",
		input:  pack(six, l),
		expect: verdict{fails(finding("untrusted", 1, 6)), dated(6)},
	})
	s.addStampedPack("of-other-records", "12.5 stamp-matches", filesCase{
		about:  "The only stamp is true, but its statement is about other records.",
		input:  pack(six, l).with(stampsFile, usualNotary.stamp(usualLog(chain(6, `"n":5`, `"n":9`)), 3, 400)),
		expect: verdict{fails(finding("untrusted", 1, 6)), dated(6)},
	})
}

func (s suite) stampsInDisclosures(l *log, six []string) {
	extends := hashLines("extends ", recordsTree(six).consistency(4))
	proof := usualNotary.stamp(l, 2, 350)
	block := func(list string) string { return fmt.Sprintf("stamps %d\n%s", len(list), list) }
	lookup := usualLookupItem(six)
	ofOne := selection(six, "3", []int{3}, lookup, block(proof+extends))
	disclosed := object{"disclosed": object{"number": 3, "text": six[2]}, "selection": nil}
	add := func(name, source, about, input string, expect ...object) {
		s.addDisclosure("stamp-"+name, source, textCase{about: about, input: input, expect: s.withRoots("disclosure/stamp-"+name, expect)})
	}

	s.addDisclosure("stamp-without-roots", "6.3", textCase{
		about:  "With stamps, one record has the second form.",
		input:  ofOne,
		expect: verdict{holds, disclosed, object{"notary": nil}},
	})
	s.addDisclosure("stamp-record-edited", "7.8 selection-root", textCase{
		about:  "One record has the second form, and a space was added to it.",
		input:  replaceFirst(ofOne, six[2], six[2]+" "),
		expect: verdict{fails(finding("bad-proof", 3, 3))},
	})
	add("good", "12.5", "The stamp is on the statement about four records.", ofOne, holds, disclosed, dated(0, recordRange(3, 3, 350, 2)))
	add("not-tied", "12.3 stamp-extends", "Nothing ties the stamp's statement to the disclosure's tree.",
		selection(six, "3", []int{3}, lookup, block(proof)), fails("bad-proof"), dated(1))
	add("for-some", "12.5 stamp-missing", "The stamp does not cover the last record.",
		usualSelection(six, lookup, block(proof+extends)), fails(finding("untrusted", 5, 5)), dated(1, recordRange(2, 3, 350, 2)))
}

func (s suite) stampsInFleets() {
	f := usualFleet().add(310, enrol(ben, server)).anchor(ben, anaRecords[:5], 320).epoch()
	clone := f.packOf(anaRecords[:6], ana, ben).with(anchorFile(ben, origin, ".stamps"), "false\n")
	expect := verdict{fails("bad-proof", "unanchored"), machines(machine(server, fails("bad-proof", "unanchored")))}
	s.addFleet("stamp-false", "12.5", filesCase{
		about:  "A clone's pack has a false list of stamps. That does not get it taken for the original's, and its other finding stands.",
		input:  handOver(f.pack(), clone),
		given:  merged(strict, object{"machine": server}),
		expect: s.withRoots("fleet/stamp-false", expect),
	})
}
