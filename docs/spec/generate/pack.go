package main

import (
	"fmt"
	"slices"
	"strings"
)

const manifestFile = "manifest.json"

func anchorFile(k key, origin, suffix string) string {
	return "anchors/" + k.id() + "/" + hexOf(sum(origin))[:16] + suffix
}

var (
	lookupFile   = anchorFile(agent, origin, ".lookup")
	receiptsFile = anchorFile(agent, origin, ".receipts")
)

// pack holds lines, whatever they are, and what l has of the agent.
func pack(lines []string, l *log) files {
	return files{manifestFile: `{"format":"anchorlog/pack/v1"}` + "\n"}.with(chainFile, joined(lines)).and(l, agent)
}

func (f files) and(l *log, k key) files {
	return f.with(anchorFile(k, l.origin, ".lookup"), l.lookup(k)).with(anchorFile(k, l.origin, ".receipts"), jsonLines(l.receipts(k)))
}

// anchored is the pack of six lines that went through the story.
func anchored(lines []string) files { return pack(lines, story(lines).epoch(epochTime)) }

func (s suite) addPack(name, source, about, policy string, f files, options object, verdict ...object) {
	s.add("pack/"+name, source, about, files{"policy": policy, "pack.zip": zipOf(f.entries())}, append(verdict, given(options))...)
}

func counts(records, anchored, unanchored, matched int) object {
	return object{"records": records, "anchored": anchored, "unanchored": unanchored, "matched": matched}
}

func span(first, last int, by int64, index int) object {
	return object{"first": first, "last": last, "by": stamp(by), "log": origin, "index": index}
}

func ranges(spans ...any) object { return object{"ranges": append(list{}, spans...)} }

func lag(record, seconds int) object {
	return object{"longestLag": object{"record": record, "seconds": seconds, "exact": false}}
}

func (s suite) packs() {
	six, changed := chain(6), chain(6, `"n":3`, `"n":9`)
	l := story(six).epoch(epochTime)
	good, whole := pack(six, l), counts(6, 6, 0, 6)
	add := func(name, source, about string, f files, options object, verdict ...object) {
		s.addPack(name, source, about, twoOfThree, f, options, verdict...)
	}
	resealed := func(lines []string) files { return pack(lines, l).with(sealFile, sealWith(homeKey, lines)) }

	add("good", "7.5", "Six records, anchored two at a time.", resealed(six), nil, holds, whole,
		ranges(span(1, 2, 150, 1), span(3, 4, 300, 2), span(5, 6, 390, 3)), lag(3, 120),
		object{"asOf": stamp(599), "wholeHistory": true, "lastStatement": stamp(390), "closed": false},
		object{"evidence": object{"file": chainFile, "fileSha256": hexOf(sum(joined(six)))}})
	add("wrong-seal", "6.1", "The seal is never the cause of a finding.", good.with(sealFile, sealWith(zeros, six[:1])), nil, holds, whole)
	add("lying-manifest", "6.1", "Nothing but the format is taken from the manifest.", good.with(manifestFile, `{"format":"anchorlog/pack/v1","records":9,"externalAnchor":{"anchored":9}}`), nil, holds, whole)
	add("no-final-newline", "7.4", "The last record lacks its LF.", good.with(chainFile, strings.TrimSuffix(joined(six), "\n")), nil, holds, whole)
	add("blank-lines-at-end", "7.4", "Blank lines follow the last record.", good.with(chainFile, joined(six)+"\n \n\n"), object{"strict": true}, holds, whole)
	add("half-written", "7.4", "Half a line follows the anchored records.", good.with(chainFile, joined(six)+chain(7)[6][:90]), object{"strict": true}, holds, whole)
	add("hostile-text", "7.4", "Records hold markup, an escape sequence and a direction override, and are only bytes.", anchored(chain(6, "step", hostile)), nil, holds, whole)
	plain := []string{"one", "", "three\r", "{", "five", "six"}
	add("plain-log", "7.4", "Any lines can be anchored: an empty one, one with a CR, and a last one without its LF.",
		anchored(plain).with(chainFile, strings.Join(plain, "\n")), nil, holds, whole, object{"longestLag": nil})
	private := newLog(origin)
	private.edit = func(text string, lines []string) string { return swap(text, headLine(lines), "") }
	add("private", "7.4", "No statement has a head.", pack(six, private.tell(six).epoch(epochTime)), nil, holds, whole)
	add("closed", "7.2", "The series is closed.", pack(six, story(six).close(agent, six, 400).epoch(epochTime)), nil, holds, whole, object{"anchors": list{object{"latest": object{"index": 4, "closed": true}}}})

	add("unanchored", "7.5", "Two records follow the last anchor.", pack(chain(8), l), nil, holds, counts(8, 6, 2, 6))
	add("unanchored-strict", "7.5 audit-strict", "Two records follow the last anchor, and the auditor allows none.", pack(chain(8), l), object{"strict": true}, fails(at("unanchored", 7, 8)))
	add("only-seq-zero", "7.5 audit-anchored", "The install's one statement covers nothing.", pack(six, newLog(origin).anchor(agent, nil, 0).epoch(epochTime)), nil, fails(at("never-anchored", 1, 6)), counts(6, 0, 6, 0))
	add("nothing-yet", "7.5", "No record exists, and none was anchored.", pack(nil, newLog(origin).anchor(agent, nil, 0).epoch(epochTime)), nil, holds, counts(0, 0, 0, 0), ranges())
	add("unknown-install", "7.2 audit-known", "The log proves that it does not know the install.", pack(six, crowd()), nil, fails("never-anchored"), counts(6, 0, 6, 0))

	add("erased", "7.5 audit-erased", "The chain is gone.", pack(nil, l), nil, fails(at("erased", 1, 6)), counts(0, 6, 0, 0), ranges())
	add("truncated", "7.5 audit-truncated", "The last record is cut off, and the chain is sealed again.", resealed(six[:5]), nil,
		fails(at("truncated", 5, 6)), counts(5, 6, 0, 4), ranges(span(1, 2, 150, 1), span(3, 4, 300, 2)), object{"longestLag": nil, "wholeHistory": false})
	add("truncated-with-its-receipts", "7.5 audit-truncated", "Two records are cut off, and so is the receipt that covers them.",
		resealed(six[:4]).with(receiptsFile, jsonLines(l.receipts(agent)[:2])), nil, fails(at("truncated", 1, 6)), counts(4, 6, 0, 0), ranges())
	add("truncated-at-a-statement", "7.5 audit-truncated", "The last two records are cut off, and all the others are proved.", resealed(six[:4]), nil,
		fails(at("truncated", 5, 6)), counts(4, 6, 0, 4), object{"lastStatement": stamp(390)})
	once := newLog(origin).anchor(agent, six, 390).epoch(epochTime)
	add("start-lost", "7.5 audit-truncated", "The first two records are gone. Nothing is proved, so the loss is not placed at the end.", pack(six[2:], once), nil,
		fails(at("truncated", 1, 6), at("broken-link", 1, 1)), counts(4, 6, 0, 0))
	add("restored-and-grown", "7.5 audit-truncated", "A backup of two records was restored, and got three others.", pack(changed[:5], once), nil,
		fails(at("truncated", 1, 6)), counts(5, 6, 0, 0))
	add("rewritten", "7.5 audit-rewritten", "Record 3 is changed, and links and seal are repaired.", resealed(changed), nil, fails(at("rewritten", 3, 4)), counts(6, 6, 0, 2), ranges(span(1, 2, 150, 1)))
	add("rewritten-without-receipts", "7.5 audit-rewritten", "With no receipts, the change can be anywhere.", pack(changed, l).with(receiptsFile, ""), nil, fails(at("rewritten", 1, 6)), counts(6, 6, 0, 0))
	add("rewritten-with-gap", "7.5 audit-rewritten", "Receipts that do not link up cannot place a change.", pack(changed, l).with(receiptsFile, jsonLines([]string{l.receipt(1), l.receipt(3)})), nil, fails(at("rewritten", 1, 6)), counts(6, 6, 0, 0))
	add("rewritten-and-truncated", "7.5 audit-truncated", "Record 3 is changed, and record 6 is gone.", pack(changed[:5], l), nil, fails(at("truncated", 3, 6), at("rewritten", 3, 4)))
	add("rewritten-and-not-relinked", "7.5 audit-rewritten", "Record 3 is changed, and nothing is repaired.", pack(edit(six, 3, "step", "stop"), l), nil, fails(at("rewritten", 3, 4), at("broken-link", 4, 4)))
	add("crlf", "7.5 audit-rewritten", "The chain's line ends became CRLF. That is one finding, and no broken links.", good.with(chainFile, crlf(joined(six))), nil, fails(at("rewritten", 1, 6)))
	add("damage-elsewhere", "7.5", "Record 3 is changed. A CR at the end of record 6 does not explain that.", pack(append(changed[:5:5], changed[5]+"\r"), l), nil, fails(at("rewritten", 3, 4)))
	add("empty-line-inside", "7.5", "An empty line after record 2 is damage, which explains all from there on.", pack(slices.Insert(slices.Clone(six), 2, ""), l), nil, fails(at("rewritten", 3, 6)), counts(7, 6, 1, 2))
	wrongHead := newLog(origin)
	wrongHead.edit = func(text string, lines []string) string { return swap(text, headLine(lines), headLine(plain)) }
	add("wrong-head", "7.4", "The latest statement has the right root and a wrong head.", pack(six, wrongHead.tell(six).epoch(epochTime)), nil, fails(at("rewritten", 6, 6)), counts(6, 6, 0, 5))

	raced := link(event(1), event(2), swap(event(3), unlinked, hexOf(sum(six[0]))), event(4), event(5), event(6))
	add("broken-link", "7.5 audit-link", "Two recorders raced, and the chain was anchored so.", anchored(raced), nil, fails(at("broken-link", 3, 3)), whole)
	add("broken-link-accepted", "7.4", "The auditor knows of the break.", anchored(raced), object{"acceptBreaks": list{3}}, holds, whole)
	add("broken-link-plain", "7.4", "The auditor asks for no links.", anchored(raced), object{"plain": true}, holds, whole)

	old := newLog(origin).anchor(agent, six[:4], -100).epoch(-50)
	add("stale", "7.2 audit-fresh", "A cut chain comes with an old lookup that it matches.", pack(six[:4], old), nil, fails("stale"), counts(4, 4, 0, 4), object{"asOf": stamp(-51)})
	add("stale-and-strict", "7.5", "An old lookup cannot show that records are unanchored.", pack(six, old), object{"strict": true}, fails("stale"), counts(6, 4, 2, 4))
	add("stale-and-truncated", "7.1", "An old lookup still convicts, and that is the graver finding.", pack(six[:3], old), nil, fails(at("truncated", 1, 4), "stale"))
	add("other-install", "7.2 audit-lookup", "The pack is not of the install that the auditor names.", good, object{"installs": list{key("bystander").id()}}, fails("untrusted"), counts(6, 0, 6, 0), object{"asOf": nil})
	add("false-lookup", "5.5 lookup-path", "The lookup was given an earlier statement, to fit a cut chain.",
		pack(six[:4], l).with(lookupFile, swap(l.lookup(agent), b64(l.leaves[3])+"\nindex 3", b64(l.leaves[2])+"\nindex 2")), nil, fails("bad-proof"), counts(4, 0, 4, 0))

	empty, longer := newLog(secondOrigin).epoch(500), newLog(secondOrigin).anchor(agent, chain(8), 490).epoch(500)
	s.addPack("two-logs", "7.2", "The second log does not know the install, and its lookup is the older.", twoLogsPolicy, good.and(empty, agent), nil, holds, whole, object{"asOf": stamp(499)})
	s.addPack("two-logs-one-left-out", "7.2 audit-lookup", "The pack has no lookup from the second log.", twoLogsPolicy, good, nil, fails("untrusted"), whole, object{"asOf": nil, "wholeHistory": false})
	s.addPack("two-logs-one-has-more", "7.5 audit-truncated", "The chain matches one log, and the other holds more.", twoLogsPolicy, good.and(longer, agent), nil, fails(at("truncated", 1, 8)), counts(6, 8, 0, 0))
	s.addPack("two-logs-one-lookup-twice", "5.5 lookup-log", "The first log's lookup also stands in for the second's.", twoLogsPolicy, good.with(anchorFile(agent, secondOrigin, ".lookup"), l.lookup(agent)), nil, fails("bad-proof"))
}

const hostile = `</script><img src=x onerror=alert(1)>\u001b[2J` + "\u202e"

func (s suite) timelines() {
	six := chain(6)
	l := story(six).epoch(epochTime)
	good := pack(six, l)
	add := func(name, source, about string, f files, options object, verdict ...object) {
		s.addPack(name, source, about, twoOfThree, f, options, verdict...)
	}
	with := func(receipts ...string) files { return good.with(receiptsFile, jsonLines(receipts)) }
	first, second, third := l.receipt(1), l.receipt(2), l.receipt(3)
	maxLag := func(seconds int) object { return object{"maxLag": seconds} }
	history := func(whole bool) object { return object{"wholeHistory": whole} }

	add("receipts-none", "7.6", "With no receipts, the lookup dates every record.", with(), nil, holds, ranges(span(1, 6, 600, 3)), lag(1, 540), history(false),
		object{"lastStatement": nil})
	add("receipts-with-gap", "7.6", "The second receipt is left out. The others still give times.", with(first, third), nil, holds, ranges(span(1, 2, 150, 1), span(3, 6, 390, 3)), lag(3, 210), history(false))
	add("receipts-saved-again", "6.1", "The receipts' file has CRLF and a blank line.", good.with(receiptsFile, crlf(jsonLines([]string{first})+"\n"+jsonLines([]string{second, third}))), nil, holds, history(true))
	weak := with(l.receipt(1, witness("a", 150)), second, third)
	add("receipt-without-quorum", "7.3", "An old receipt misses today's quorum, and only loses its time.", weak, nil, holds, ranges(span(1, 4, 300, 2), span(5, 6, 390, 3)), lag(1, 240), history(true))
	retired := headOf(origin, l.leaves[:2])
	retired += "\n" + signatureLine(origin, logKey+key("old").public(), key("old").sign(retired))
	add("receipt-under-retired-key", "7.3", "An old receipt is signed with a key that the log no longer has.", with(receipt(l.leaves[:2], 1, retired), second, third), nil, holds, ranges(span(1, 4, 300, 2), span(5, 6, 390, 3)), history(true))
	add("receipt-false", "7.3 audit-receipts", "A receipt's inclusion proof is false.", with(first, swap(second, b64(l.leaves[:2].root()), b64(zeros)), third), nil, fails("bad-proof"))
	add("receipt-not-json", "7.3 audit-receipts", "A line is not a JSON string.", good.with(receiptsFile, good[receiptsFile]+"more\n"), nil, fails("bad-proof"))
	add("receipt-of-other-install", "7.3 audit-receipts", "A true receipt of another install is among them.", with(l.receipt(0), first, second, third), nil, fails("bad-proof"))
	add("receipts-out-of-order", "7.3 audit-order", "Two receipts changed places.", with(second, first, third), nil, fails("bad-proof"))
	later := story(six).epoch(epochTime).anchor(agent, chain(8), 700)
	add("receipt-past-lookup", "7.3 audit-order", "A receipt is of a later statement than the lookup's.", with(later.receipts(agent)...), nil, fails("bad-proof"))

	beats := newLog(origin).anchor(agent, nil, 10).anchor(agent, six[:3], 200).anchor(agent, six[:3], 250).anchor(agent, six, 400).anchor(agent, six, 500).epoch(epochTime)
	add("heartbeats", "7.6", "Heartbeats link the series, and date nothing.", pack(six, beats), nil, holds, ranges(span(1, 3, 200, 1), span(4, 6, 400, 3)), lag(4, 160), history(true))
	const renewed key = "renewed"
	keys := newLog(origin).anchor(agent, six[:2], 150).anchor(agent, six[:4], 300).anchor(renewed, six[:3], 310).anchor(renewed, six, 390).epoch(epochTime)
	add("two-keys", "7.6", "The chain has had two keys. The new one's statement of three records is later than the old one's of four.", pack(six, keys).and(keys, renewed),
		object{"installs": list{agent.id(), renewed.id()}}, holds, counts(6, 6, 0, 6), ranges(span(1, 2, 150, 0), span(3, 4, 300, 1), span(5, 6, 390, 3)), history(true))
	zoned := chain(6, stamp(60), "2026-08-02T10:59:00+0200", stamp(120), "2026-08-02T03:58:30.000-05:00")
	add("ts-with-zones", "7.6", "Records 1 and 2 have zones, and the second is the older.", anchored(zoned), nil, holds, lag(2, 240))

	add("lag-at-limit", "7.7", "The longest lag equals the limit.", good, maxLag(120), holds)
	add("late", "7.7 audit-late", "Record 3's receipt is a second too late. Offline nothing shows that there is no earlier one.", good, maxLag(119),
		fails(at("untrusted", 3, 3)))
	add("late-receipt-swapped", "7.7 audit-late", "The last receipt was swapped for one under the log's latest checkpoint.",
		with(first, second, l.latestReceipt(3)), maxLag(120), fails(at("untrusted", 5, 5)), object{"lastStatement": stamp(600)})
	add("late-not-proved-gap", "7.7 audit-late", "A receipt that is left out could be early enough.", with(first, third), maxLag(119), fails(at("untrusted", 3, 3)))
	add("late-not-proved-no-quorum", "7.7 audit-late", "The receipt that could clear record 1 has no time.", weak, maxLag(120), fails(at("untrusted", 1, 1)))
	add("late-not-proved-later-receipt", "7.7 audit-late", "The second statement's receipt is from 320, and the third's, from 290, clears record 3.",
		with(first, l.receipt(2, quorum(320)...), l.receipt(3, quorum(290)...)), maxLag(120), fails(at("untrusted", 3, 3)))
	add("lag-cleared-with-gap", "7.7", "Receipts that are early enough need not link up.", with(first, third), maxLag(210), holds)
	add("lag-undated", "7.7 audit-dated", "Record 5 has no ts.", anchored(chain(6, fmt.Sprintf(`"ts":%q,`, stamp(300)), "")), maxLag(120), fails(at("untrusted", 5, 5)))
	add("lag-overdue", "7.7 audit-overdue", "Record 7 is 179 seconds older than the as-of time, and has no anchor.", pack(chain(7), l), maxLag(178), fails(at("late", 7, 7)))
	add("lag-not-yet-due", "7.7", "Record 7 has no anchor, and has waited just as long as it may.", pack(chain(7), l), maxLag(179), holds)
}
