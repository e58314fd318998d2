package main

// tailCases are about what follows the last anchor (7.4, 7.5).
func (s suite) tailCases() {
	six, eight := chain(6), chain(8)
	s.tailsThatCouldHideRecords(six, eight)
	s.tailsAfterAClose(six, eight)
	s.tailsAfterAPlainLogsClose()
	s.tailsWithUnusedKeys(six, eight)
}

// tailsThatCouldHideRecords end in bytes that other programs could read as records. Only what a crash leaves is
// passed over.
func (s suite) tailsThatCouldHideRecords(six, eight []string) {
	good := anchoredPack(six)
	withTail := func(tail string) files { return good.with(chainFile, fileOf(six)+tail) }

	s.addPack("tail-with-crs", "7.4 audit-counted", filesCase{
		about:  "Two records end in CR, with no LF.",
		input:  withTail(eight[6] + "\r" + eight[7] + "\r"),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 8)), counts(8, 6, 2, 6)},
	})
	s.addPack("tail-on-one-line", "7.4 audit-counted", filesCase{
		about:  "Two records share a line.",
		input:  withTail(eight[6] + " " + eight[7] + "\n"),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 8)), counts(8, 6, 2, 6)},
	})
	s.addPack("tail-whole-then-torn", "7.4 audit-counted", filesCase{
		about:  "Half a record follows a whole one, on one line.",
		input:  withTail(eight[6] + eight[7][:90]),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 8)), counts(8, 6, 2, 6)},
	})
	s.addPack("tail-with-nan", "7.4 audit-counted", filesCase{
		about:  "The last line is not JSON, yet jq and Python read it.",
		input:  withTail(replaceFirst(eight[6], `"n":7`, `"n":NaN`)),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 7)), counts(7, 6, 1, 6)},
	})
	s.addPack("tail-whole-then-zeros", "7.4 audit-counted", filesCase{
		about:  "Zero bytes follow a whole record.",
		input:  withTail(eight[6] + "\x00\x00"),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 7)), counts(7, 6, 1, 6)},
	})
	s.addPack("tail-with-braces-in-text", "7.4", filesCase{
		about:  "Braces inside a string start no object.",
		input:  withTail(replaceFirst(eight[6], "step", `\"}}{\"`) + "\n"),
		given:  strict,
		expect: verdict{fails(finding("unanchored", 7, 7)), counts(7, 6, 1, 6)},
	})
	s.addPack("tail-of-arrays", "7.4 audit-counted", filesCase{
		about:  "Two arrays end in CR, with no LF.",
		input:  withTail("[7]\r[8]\r"),
		expect: verdict{fails(finding("broken-link", 7, 7)), counts(7, 6, 1, 6)},
	})
	s.addPack("torn-after-inner-object", "7.4", filesCase{
		about:  "A crash took only the record's last brace.",
		input:  withTail(eight[6][:len(eight[6])-1]),
		given:  strict,
		expect: verdict{holds, counts(6, 6, 0, 6)},
	})
	s.addPack("torn-then-zeros", "7.4", filesCase{
		about:  "A power cut left zero bytes after half a record.",
		input:  withTail(eight[6][:len(eight[6])-1] + "\x00\x00\x00"),
		given:  strict,
		expect: verdict{holds},
	})
}

// tailsAfterAClose have a key that closed its series. Records after the close accuse the owner only if no other
// key could go on to anchor them.
func (s suite) tailsAfterAClose(six, eight []string) {
	closed := func() *log { return usualLog(six).close(agent, six, 400) }
	s.addPack("after-close", "7.5 audit-closed", filesCase{
		about:  "Two records follow the close.",
		input:  pack(eight, closed().epoch(epochTime)),
		expect: verdict{fails(finding("after-close", 7, 8)), object{"closed": true, "lastStatement": stamp(400)}},
	})

	lostKey := usualLog(six).anchor(successor, six, 400).close(successor, six, 410).epoch(epochTime)
	s.addPack("after-close-lost-key", "7.5 audit-closed", filesCase{
		about:  "The first key was never closed, the second was, and records follow.",
		input:  pack(eight, lostKey).withAnchors(lostKey, successor),
		given:  bothKeys(nil),
		expect: verdict{fails(finding("untrusted", 7, 8)), object{"closed": false}},
	})
	s.addPack("silence-after-close-lost-key", "7.7", filesCase{
		about:  "The first key was never closed. The chain has ended all the same.",
		input:  pack(six, lostKey).withAnchors(lostKey, successor),
		given:  bothKeys(maxSilence(150)),
		expect: verdict{holds},
	})

	renewedLog := closed().anchor(successor, eight[:7], 450).epoch(epochTime)
	s.addPack("after-close-new-key", "7.5", filesCase{
		about:  "A new key goes on after the close.",
		input:  pack(eight, renewedLog).withAnchors(renewedLog, successor),
		given:  bothKeys(nil),
		expect: verdict{holds, counts(8, 7, 1, 7), object{"closed": false, "lastStatement": stamp(450)}},
	})
}

// tailsAfterAPlainLogsClose lack their last LF. A close leaves such a line out, so it may be older than the close.
func (s suite) tailsAfterAPlainLogsClose() {
	plain := []string{`{"n":1}`, `{"n":2}`}
	closed := pack(plain, newLog(origin).anchor(agent, plain, 100).close(agent, plain, 400).epoch(epochTime))
	withTail := func(tail string) files { return closed.with(chainFile, fileOf(plain)+tail) }

	s.addPack("torn-before-close", "7.5", filesCase{
		about:  "A plain log was closed after its writer crashed in the middle of a line.",
		input:  withTail(`{"n":`),
		expect: verdict{holds, counts(3, 2, 1, 2)},
	})
	s.addPack("after-close-unterminated", "7.5 audit-closed", filesCase{
		about:  "A whole record without its LF follows the close of a plain log, or was left out by it.",
		input:  withTail(`{"n":3}`),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addPack("after-close-lines-with-crs", "7.5 audit-closed", filesCase{
		about:  "Lines that end in CR follow the close.",
		input:  withTail("root login\rlogout\r"),
		expect: verdict{fails(finding("untrusted", 3, 3))},
	})
	s.addPack("after-close-two-on-a-line", "7.5 audit-closed", filesCase{
		about:  "Two records without an LF follow the close.",
		input:  withTail(`{"n":3}{"n":4}`),
		expect: verdict{fails(finding("after-close", 3, 4))},
	})
}

// tailsWithUnusedKeys are audited under two ids, of which the second has made no statement.
func (s suite) tailsWithUnusedKeys(six, eight []string) {
	closed := usualLog(six).close(agent, six, 400).epoch(epochTime)
	s.addPack("after-close-unused-key", "7.5 audit-closed", filesCase{
		about:  "Records follow the close, and a second key has made no statement yet.",
		input:  pack(eight, closed).withAnchors(closed, successor),
		given:  bothKeys(nil),
		expect: verdict{fails(finding("untrusted", 7, 8))},
	})

	mainLog := usualLog(six).epoch(epochTime)
	s.addPack("unused-key", "7.2", filesCase{
		about:  "A second key never made a statement.",
		input:  pack(six, mainLog).withAnchors(mainLog, successor),
		given:  bothKeys(nil),
		expect: verdict{holds, counts(6, 6, 0, 6)},
	})

	empty := newLog(origin).epoch(epochTime)
	s.addPack("two-unknown-installs", "7.2 audit-known", filesCase{
		about:  "The log knows neither id.",
		input:  pack(six, empty).withAnchors(empty, successor),
		given:  bothKeys(nil),
		expect: verdict{fails("never-anchored", "never-anchored"), object{"lastStatement": nil}},
	})
}
