package main

import "strings"

// homeCases are for the local check of a home (2.5).
func (s suite) homeCases() {
	s.homesThatHold()
	s.homesInOtherSpellings()
	s.homesWithBrokenLinks()
	s.homesWithDamagedChains()
	s.homesWithWrongSeals()
	s.homesWithGaps()
}

// linksIntact says that the local check finds no broken link.
var linksIntact = object{"brokenAt": nil}

// brokenAt names the first record whose link is broken.
func brokenAt(record int) object { return object{"brokenAt": record} }

// hmacChecked says whether the seal's hmac could be checked, which takes the home's key.
func hmacChecked(checked bool) object { return object{"checked": object{"hmac": checked}} }

// homesThatHold pass the local check. Some show what it cannot see.
func (s suite) homesThatHold() {
	three := chain(3)
	good := home(three)

	s.addHome("good", "2.5", filesCase{
		about:  "Three linked records under a right seal.",
		input:  good,
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("genesis", "2.4", filesCase{
		about:  "A new home: a key, a seal at 0, and no chain.",
		input:  home(nil),
		expect: verdict{holds, object{"records": 0}, linksIntact, hmacChecked(true)},
	})
	s.addHome("never-initialised", "2.5", filesCase{
		about:  "No key, chain or seal. A wiped home looks the same.",
		input:  nil,
		expect: verdict{holds, object{"records": 0}, linksIntact, hmacChecked(false)},
	})
	s.addHome("no-key", "2.5", filesCase{
		about:  "Without the key, all but the hmac is checked.",
		input:  good.with(keyFile, ""),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(false)},
	})
	s.addHome("resealed-without-key", "2.8", filesCase{
		about:  "A cut chain with a made-up hmac, which an outsider cannot tell.",
		input:  files{chainFile: fileOf(three[:2]), sealFile: sealWith(zeros, three[:2])},
		expect: verdict{holds, object{"records": 2}, linksIntact, hmacChecked(false)},
	})
	s.addHome("resealed-with-key", "2.8", filesCase{
		about:  "The key's holder rewrote a record and sealed the chain again. Only an anchor shows it.",
		input:  home(chain(3, `"n":2`, `"n":9`)),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
}

// homesInOtherSpellings hold, though another recorder or an editor has written them differently.
func (s suite) homesInOtherSpellings() {
	three := chain(3)
	good := home(three)
	text := fileOf(three)
	seal := sealWith(homeKey, three)

	s.addHome("key-in-hex", "2.1", filesCase{
		about:  "The key as upper-case hex, with a byte-order mark and CRLF.",
		input:  good.with(keyFile, bom+strings.ToUpper(hexOf(homeKey))+"\r\n"),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("no-final-newline", "2.3", filesCase{
		about:  "The last record lacks its LF.",
		input:  good.with(chainFile, strings.TrimSuffix(text, "\n")),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("blank-lines-at-end", "2.3", filesCase{
		about:  "Blank lines follow the last record.",
		input:  good.with(chainFile, text+"\n \t\n"),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("spacing", "2.2", filesCase{
		about:  "Records written with spaces are as good as compact ones.",
		input:  home(chain(3, `":`, `" : `, `,"`, `, "`)),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("link-in-upper-case", "2.2", filesCase{
		about:  "The digits of a prevHash can be in upper case.",
		input:  home([]string{three[0], replaceFirst(event(2), unlinked, strings.ToUpper(hexOf(hashOf(three[0]))))}),
		expect: verdict{holds, object{"records": 2}, linksIntact, hmacChecked(true)},
	})
	s.addHome("link-name-escaped", "2.2", filesCase{
		about:  "The name prevHash is written with an escape.",
		input:  home(chain(2, "prevHash", `prev\u0048ash`)),
		expect: verdict{holds, object{"records": 2}, linksIntact, hmacChecked(true)},
	})
	s.addHome("link-first-member-counts", "2.2", filesCase{
		about: "A nested prevHash comes before the record's own, and a second one after it.",
		input: home(chain(2,
			`{"v":1,`, `{"v":1,"x":{"prevHash":"}\\"},`,
			`"event"`, `"prevHash":"`+hexOf(hashOf("second"))+`","event"`,
		)),
		expect: verdict{holds, object{"records": 2}, linksIntact, hmacChecked(true)},
	})
	s.addHome("link-in-line-that-is-not-json", "2.2", filesCase{
		about:  "A line is only skimmed for its link.",
		input:  home(chain(2, `"step"`, "step")),
		expect: verdict{holds, object{"records": 2}, linksIntact, hmacChecked(true)},
	})

	headHash := hexOf(hashOf(three[2]))
	respell := strings.NewReplacer(`{`, "{\n  \"by\": \"me\",\n  ", `,`, ",\n  ", headHash, strings.ToUpper(headHash))
	s.addHome("seal-saved-again", "2.4", filesCase{
		about:  "The seal has a byte-order mark, CRLF, spaces, upper-case hex and another member.",
		input:  good.with(sealFile, bom+crlf(respell.Replace(seal))),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("seal-in-utf-16", "2.4", filesCase{
		about:  "The seal was saved as UTF-16.",
		input:  good.with(sealFile, utf16(seal)),
		expect: verdict{holds, object{"records": 3}, linksIntact, hmacChecked(true)},
	})
}

// homesWithBrokenLinks have a record that does not name the one before it.
func (s suite) homesWithBrokenLinks() {
	three := chain(3)
	good := home(three)

	s.addHome("record-edited", "2.2 link", filesCase{
		about:  "Record 1 was edited, which breaks the link of record 2.",
		input:  good.with(chainFile, fileOf(edit(three, 1, "step", "stop"))),
		expect: verdict{fails("prev-hash-mismatch"), brokenAt(2)},
	})
	s.addHome("record-respaced", "2.2 link", filesCase{
		about:  "One space was added to record 2.",
		input:  good.with(chainFile, fileOf(edit(three, 2, `"v":1`, `"v": 1`))),
		expect: verdict{fails("prev-hash-mismatch"), brokenAt(3)},
	})
	s.addHome("record-removed", "2.2 link", filesCase{
		about:  "Record 2 is gone.",
		input:  good.with(chainFile, fileOf([]string{three[0], three[2]})),
		expect: verdict{fails("prev-hash-mismatch", "chain-head-mismatch"), brokenAt(2)},
	})
	s.addHome("records-swapped", "2.2 link", filesCase{
		about:  "Records 2 and 3 changed places.",
		input:  good.with(chainFile, fileOf([]string{three[0], three[2], three[1]})),
		expect: verdict{fails("prev-hash-mismatch", "prev-hash-mismatch", "chain-head-mismatch"), brokenAt(2)},
	})
	s.addHome("link-missing", "2.2 link", filesCase{
		about:  "Record 2 has no prevHash, under a right seal.",
		input:  home(link(event(1), `{"v":1}`, event(3))),
		expect: verdict{fails("prev-hash-mismatch"), brokenAt(2)},
	})
	s.addHome("start-cut", "2.2 link-first", filesCase{
		about:  "The first record is gone, and the rest were sealed again.",
		input:  home(three[1:]),
		expect: verdict{fails("prev-hash-mismatch"), brokenAt(1)},
	})
}

// homesWithDamagedChains have a chain that an editor, a transfer or a crash has put out of its form.
func (s suite) homesWithDamagedChains() {
	three := chain(3)
	good := home(three)
	text := fileOf(three)

	s.addHome("byte-order-mark", "2.3 no-bom", filesCase{
		about:  "An editor put a byte-order mark before the chain.",
		input:  good.with(chainFile, bom+text),
		expect: verdict{fails("byte-order-mark"), linksIntact},
	})
	s.addHome("utf-16", "2.3 no-utf16", filesCase{
		about:  "The chain was saved as UTF-16.",
		input:  good.with(chainFile, utf16(text)),
		expect: verdict{fails("utf-16"), linksIntact},
	})
	s.addHome("crlf", "2.3 no-cr", filesCase{
		about:  "The chain's line ends became CRLF.",
		input:  good.with(chainFile, crlf(text)),
		expect: verdict{fails("crlf-line-ends"), linksIntact},
	})
	s.addHome("cr", "2.3 no-cr", filesCase{
		about:  "The chain's line ends became CR.",
		input:  good.with(chainFile, strings.ReplaceAll(text, "\n", "\r")),
		expect: verdict{fails("crlf-line-ends"), linksIntact},
	})
	s.addHome("empty-line", "2.3 no-empty-line", filesCase{
		about:  "An empty line lies between two records.",
		input:  good.with(chainFile, replaceFirst(text, "\n", "\n\n")),
		expect: verdict{fails("empty-line"), linksIntact},
	})
	s.addHome("pretty-printed", "2.3 one-line", filesCase{
		about:  "Each member is on a line of its own.",
		input:  good.with(chainFile, strings.NewReplacer("{", "{\n", ",", ",\n").Replace(text)),
		expect: verdict{fails("pretty-printed"), linksIntact},
	})
	s.addHome("half-written", "2.5 whole-line", filesCase{
		about:  "A crash left half a line after the sealed records.",
		input:  good.with(chainFile, text+chain(4)[3][:90]),
		expect: verdict{fails("half-written-line"), linksIntact},
	})
}

// homesWithWrongSeals have a seal that does not fit the chain or the key, or have none.
func (s suite) homesWithWrongSeals() {
	three := chain(3)
	good := home(three)
	seal := sealWith(homeKey, three)

	s.addHome("end-cut", "2.4 seal-seq", filesCase{
		about:  "The last record is gone, and the seal is as it was.",
		input:  good.with(chainFile, fileOf(three[:2])),
		expect: verdict{fails("chain-head-mismatch"), linksIntact},
	})
	s.addHome("chain-gone", "2.4 seal-seq", filesCase{
		about:  "The seal counts three records, and there is no chain.",
		input:  good.with(chainFile, ""),
		expect: verdict{fails("chain-head-mismatch"), linksIntact},
	})
	s.addHome("record-not-sealed", "2.4 seal-seq", filesCase{
		about:  "A linked record follows the sealed ones.",
		input:  good.with(chainFile, fileOf(chain(4))),
		expect: verdict{fails("chain-head-mismatch"), linksIntact},
	})
	s.addHome("last-record-edited", "2.4 seal-head", filesCase{
		about:  "No link guards the last record, but the seal does.",
		input:  good.with(chainFile, fileOf(edit(three, 3, "step", "stop"))),
		expect: verdict{fails("chain-head-mismatch"), linksIntact},
	})
	s.addHome("seal-forged", "2.4 seal-hmac", filesCase{
		about:  "The chain was cut, and sealed with another key.",
		input:  home(three[:2]).with(sealFile, sealWith(zeros, three[:2])),
		expect: verdict{fails("chain-head-forged"), linksIntact},
	})
	s.addHome("seal-forged-and-wrong", "2.4 seal-hmac", filesCase{
		about:  "The seal's seq was lowered.",
		input:  good.with(sealFile, replaceFirst(seal, `"seq":3`, `"seq":2`)),
		expect: verdict{fails("chain-head-forged", "chain-head-mismatch"), linksIntact},
	})
	s.addHome("seal-cut", "2.4 seal-form", filesCase{
		about:  "The seal is not whole JSON.",
		input:  good.with(sealFile, seal[:40]),
		expect: verdict{fails("chain-head-unparseable"), linksIntact},
	})
	s.addHome("seal-seq-not-digits", "2.4 seal-form", filesCase{
		about:  "The seal's seq is 3.0.",
		input:  good.with(sealFile, replaceFirst(seal, `"seq":3`, `"seq":3.0`)),
		expect: verdict{fails("chain-head-unparseable"), linksIntact},
	})
	s.addHome("seal-missing", "2.5 seal-present", filesCase{
		about:  "There are records and no seal.",
		input:  good.with(sealFile, ""),
		expect: verdict{fails("chain-head-missing"), linksIntact},
	})
	s.addHome("only-the-key", "2.5 seal-present", filesCase{
		about:  "Chain and seal are gone, and the key is left.",
		input:  files{keyFile: homeKey},
		expect: verdict{fails("chain-head-missing-on-initialized-home"), linksIntact},
	})
	s.addHome("key-short", "2.1 key-form", filesCase{
		about:  "The key has 31 bytes.",
		input:  good.with(keyFile, homeKey[:31]),
		expect: verdict{fails("key-unparseable"), linksIntact},
	})
}
