package main

import (
	"fmt"
	"slices"
)

const successor key = "successor"

func bothKeys(options object) object {
	options["installs"] = list{agent.id(), successor.id()}
	return options
}

// tails are about what follows the last anchor.
func (s suite) tails() {
	six, eight := chain(6), chain(8)
	l := story(six).epoch(epochTime)
	add := func(name, source, about string, f files, options object, verdict ...object) {
		s.addPack(name, source, about, twoOfThree, f, options, verdict...)
	}
	strict := object{"strict": true}
	ending := func(tail string) files { return pack(six, l).with(chainFile, joined(six)+tail) }
	two := []object{fails(at("unanchored", 7, 8)), counts(8, 6, 2, 6)}
	one := []object{fails(at("unanchored", 7, 7)), counts(7, 6, 1, 6)}

	add("tail-with-crs", "7.4 audit-counted", "Two records end in CR, with no LF.", ending(eight[6]+"\r"+eight[7]+"\r"), strict, two...)
	add("tail-on-one-line", "7.4 audit-counted", "Two records share a line.", ending(eight[6]+" "+eight[7]+"\n"), strict, two...)
	add("tail-whole-then-torn", "7.4 audit-counted", "Half a record follows a whole one, on one line.", ending(eight[6]+eight[7][:90]), strict, two...)
	add("tail-with-nan", "7.4 audit-counted", "The last line is not JSON, yet jq and Python read it.", ending(swap(eight[6], `"n":7`, `"n":NaN`)), strict, one...)
	add("tail-whole-then-zeros", "7.4 audit-counted", "Zero bytes follow a whole record.", ending(eight[6]+"\x00\x00"), strict, one...)
	add("tail-with-braces-in-text", "7.4", "Braces inside a string start no object.", ending(swap(eight[6], "step", `\"}}{\"`)+"\n"), strict, one...)
	add("tail-of-arrays", "7.4 audit-counted", "Two arrays end in CR, with no LF.", ending("[7]\r[8]\r"), nil,
		fails(at("broken-link", 7, 7)), counts(7, 6, 1, 6))
	add("torn-after-inner-object", "7.4", "A crash took only the record's last brace.", ending(eight[6][:len(eight[6])-1]), strict, holds, counts(6, 6, 0, 6))
	add("torn-then-zeros", "7.4", "A power cut left zero bytes after half a record.", ending(eight[6][:len(eight[6])-1]+"\x00\x00\x00"), strict, holds)

	closed := func() *log { return story(six).close(agent, six, 400) }
	add("after-close", "7.5 audit-closed", "Two records follow the close.", pack(eight, closed().epoch(epochTime)), nil,
		fails(at("after-close", 7, 8)), object{"closed": true, "lastStatement": stamp(400)})
	plain := []string{`{"n":1}`, `{"n":2}`}
	closedPlain := pack(plain, newLog(origin).anchor(agent, plain, 100).close(agent, plain, 400).epoch(epochTime))
	add("torn-before-close", "7.5", "A plain log was closed after its writer crashed in the middle of a line.",
		closedPlain.with(chainFile, "{\"n\":1}\n{\"n\":2}\n{\"n\":"), nil, holds, counts(3, 2, 1, 2))
	afterPlain := func(tail string) files { return closedPlain.with(chainFile, joined(plain)+tail) }
	add("after-close-unterminated", "7.5 audit-closed", "A whole record without its LF follows the close of a plain log, or was left out by it.",
		afterPlain(`{"n":3}`), nil, fails(at("untrusted", 3, 3)))
	add("after-close-lines-with-crs", "7.5 audit-closed", "Lines that end in CR follow the close.", afterPlain("root login\rlogout\r"), nil,
		fails(at("untrusted", 3, 3)))
	add("after-close-two-on-a-line", "7.5 audit-closed", "Two records without an LF follow the close.", afterPlain(`{"n":3}{"n":4}`), nil,
		fails(at("after-close", 3, 4)))
	lostKey := story(six).anchor(successor, six, 400).close(successor, six, 410).epoch(epochTime)
	add("after-close-lost-key", "7.5 audit-closed", "The first key was never closed, the second was, and records follow.",
		pack(eight, lostKey).and(lostKey, successor), bothKeys(object{}), fails(at("untrusted", 7, 8)), object{"closed": false})
	add("silence-after-close-lost-key", "7.7", "The first key was never closed. The chain has ended all the same.",
		pack(six, lostKey).and(lostKey, successor), bothKeys(object{"maxSilence": 150}), holds)
	renewed := closed().anchor(successor, eight[:7], 450).epoch(epochTime)
	add("after-close-new-key", "7.5", "A new key goes on after the close.", pack(eight, renewed).and(renewed, successor), bothKeys(object{}),
		holds, counts(8, 7, 1, 7), object{"closed": false, "lastStatement": stamp(450)})
	unused := closed().epoch(epochTime)
	add("after-close-unused-key", "7.5 audit-closed", "Records follow the close, and a second key has made no statement yet.",
		pack(eight, unused).and(unused, successor), bothKeys(object{}), fails(at("untrusted", 7, 8)))
	add("unused-key", "7.2", "A second key never made a statement.", pack(six, l).and(l, successor), bothKeys(object{}), holds, counts(6, 6, 0, 6))
	empty := newLog(origin).epoch(epochTime)
	add("two-unknown-installs", "7.2 audit-known", "The log knows neither id.", pack(six, empty).and(empty, successor), bothKeys(object{}),
		fails("never-anchored", "never-anchored"), object{"lastStatement": nil})
}

// dates are about records whose ts could hide a lag.
func (s suite) dates() {
	l := story(chain(6)).epoch(epochTime)
	add := func(name, source, about string, f files, verdict ...object) {
		s.addPack(name, source, about, twoOfThree, f, object{"maxLag": 200}, verdict...)
	}
	ts := func(seconds int64) string { return fmt.Sprintf(`"ts":%q`, stamp(seconds)) }
	fifth := func(members string) files { return anchored(chain(6, ts(300), members)) }
	seventh := func(members string) files { return pack(chain(7, ts(420), members), l) }
	unknown := func(record int) object { return fails(at("untrusted", record, record)) }

	add("lag-two-ts", "7.7 audit-dated", "Record 5 has a second ts, which most readers take.", fifth(ts(300)+","+ts(-9000)), unknown(5))
	add("lag-two-ts-escaped", "7.7 audit-dated", "The second ts has an escape and a capital in its name.", fifth(ts(300)+`,"T\u0073":null`), unknown(5))
	add("lag-two-objects", "7.7 audit-dated", "Line 5 holds two objects, each with a ts.", fifth(ts(300)+"}{"+ts(-9000)), unknown(5))
	add("lag-inner-ts", "7.7", "A ts inside another member is not a second one.", fifth(ts(300)+`,"a":{`+ts(-9000)+"}"), holds)
	add("lag-postdated", "7.7 audit-postdated", "Record 5's ts is 201 seconds after its receipt.", fifth(ts(591)), unknown(5))
	add("lag-clock-ahead", "7.7", "Record 5's ts is 200 seconds after its receipt.", fifth(ts(590)), holds)
	add("lag-tail-undated", "7.7 audit-tail-dated", "The unanchored record has no ts.", seventh(`"at":0`), unknown(7))
	add("lag-tail-no-zone", "7.7 audit-tail-dated", "The unanchored record's ts has no zone.", seventh(`"ts":"2020-01-01T00:00:00"`), unknown(7))
	add("lag-tail-postdated", "7.7 audit-tail-dated", "The unanchored record's ts is 201 seconds after now.", seventh(ts(now+201)), unknown(7))
	add("lag-tail-after-lookup", "7.7", "The unanchored record was made after the lookup.", seventh(ts(now)), holds)
	s.addPack("lag-tail-long-after-lookup", "7.7 audit-tail-dated", "The unanchored record's ts is an hour after the lookup, and before now.", twoOfThree,
		seventh(ts(4200)), object{"maxLag": 200, "now": stamp(9000), "asOf": stamp(0)}, unknown(7))
}

// silences are about times without a statement. The story has statements at 150, 300 and 390, and is as of 599.
func (s suite) silences() {
	six := chain(6)
	l := story(six).epoch(epochTime)
	good, receipts := pack(six, l), l.receipts(agent)
	add := func(name, source, about string, f files, limit int, verdict ...object) {
		s.addPack(name, source, about, twoOfThree, f, object{"maxSilence": limit}, verdict...)
	}
	with := func(receipts ...string) files { return good.with(receiptsFile, jsonLines(receipts)) }
	doubtful := fails("untrusted")

	add("silence-at-limit", "7.7", "The time since the last statement equals the limit.", good, 209, holds)
	add("silent", "7.7 audit-silent", "The last statement is a second too long before the as-of time.", good, 208, fails("silent"))
	closed := story(six).close(agent, six, 400).epoch(epochTime)
	add("silence-after-close", "7.7", "A closed chain is not expected to be heard from.", pack(six, closed), 150, holds)
	add("silence-between", "7.7 audit-heard", "Two receipts are 150 seconds apart, and the later one may have been swapped.", pack(six, closed), 149, doubtful)
	add("silence-receipt-left-out", "7.7 audit-heard", "The first receipt is left out, and with it what came before the second.", with(receipts[1:]...), 300, doubtful)
	add("silence-last-swapped", "7.7 audit-heard", "The last receipt was swapped for the latest, which moves the silence before it.",
		with(receipts[0], receipts[1], l.latestReceipt(3)), 208, doubtful)
	swapped := with(l.latestReceipt(1), l.latestReceipt(2), l.latestReceipt(3))
	add("silence-all-swapped", "7.7 audit-heard", "Every receipt was swapped for the latest. Record 2's ts, 120, is all that dates the first.", swapped, 479, doubtful)
	add("silence-bounded-by-ts", "7.7", "Every receipt is the latest, and the records' ts rule out a longer silence.", swapped, 480, holds)

	ahead := chain(6, fmt.Sprintf("%q", stamp(360)), fmt.Sprintf("%q", stamp(600)))
	postdated := story(ahead).epoch(epochTime)
	early := postdated.receipts(agent)
	add("silence-last-postdated", "7.7 audit-heard", "The last receipt was swapped for the latest, and the last record dated to suit it.",
		pack(ahead, postdated).with(receiptsFile, jsonLines([]string{early[0], early[1], postdated.latestReceipt(3)})), 208, doubtful)

	// In a busy log no checkpoint ends with the install's statement.
	plain := []string{"one", "two"}
	busy := newLog(origin).anchor(agent, plain, 100)
	var under []string
	for _, seconds := range []int64{100, 200} {
		busy.anchor("bystander", plain, seconds)
		under = append(under, busy.latestReceipt(slices.Max(busy.series[agent])))
		busy.anchor(agent, plain, seconds+100)
	}
	under = append(under, busy.receipt(4))
	add("silence-first-undated", "7.7 audit-heard", "Nothing bounds the first statement from below: its lines have no ts.",
		pack(plain, busy.epoch(epochTime)).with(receiptsFile, jsonLines(under)), 900, doubtful)
	beats := newLog(origin).anchor(agent, plain, 100).anchor(agent, plain, 300).anchor("bystander", plain, 310)
	second := beats.latestReceipt(1)
	bounded := pack(plain, beats.close(agent, plain, 320).epoch(epochTime))
	add("silence-bounded-by-receipt", "7.7", "The second statement is not in the first's checkpoint, so it was made from 100 to 310.",
		bounded.with(receiptsFile, jsonLines([]string{beats.receipt(0), second, beats.receipt(3)})), 220, holds)

	keys := story(six).anchor(successor, six, 500).epoch(epochTime)
	s.addPack("silence-two-keys", "7.7", "A second key speaks for the chain after the first falls silent.", twoOfThree,
		pack(six, keys).and(keys, successor), bothKeys(object{"maxSilence": 150}), holds, object{"lastStatement": stamp(500)})
}
