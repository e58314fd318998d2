package main

import (
	"fmt"
	"slices"
	"strings"
)

// These cases are for a disclosure of several records. Most select records 2, 3 and 5 of the usual log's six.

// selection writes the disclosure of some of the lines. named is how it spells their numbers.
func selection(lines []string, named string, numbers []int, items ...string) string {
	t := recordsTree(lines)
	var hashes []string
	var body string
	for covered := 0; covered < len(t); {
		if slices.Contains(numbers, covered+1) {
			body += lines[covered] + "\n"
			covered++
			continue
		}
		size := 1
		holdsSelected := func(n int) bool { return covered < n && n <= covered+2*size }
		for covered%(2*size) == 0 && covered+2*size <= len(t) && !slices.ContainsFunc(numbers, holdsSelected) {
			size *= 2
		}
		hashes = append(hashes, t[covered:covered+size].root())
		covered += size
	}
	return fmt.Sprintf("anchorlog/disclosure/v2\nrecords %s\ntree %d %s\n%s%s\n%s",
		named, len(t), b64(t.root()), hashLines("proof ", hashes), strings.Join(items, ""), body)
}

func usualSelection(lines []string, items ...string) string {
	return selection(lines, "2-3,5", []int{2, 3, 5}, items...)
}

// selected says that the report gives these records of lines, as a selection.
func selected(lines []string, numbers ...int) object {
	var records list
	for _, n := range numbers {
		records = append(records, object{"number": n, "text": lines[n-1]})
	}
	return object{"selection": records, "disclosed": nil}
}

func (s suite) selectionsThatHold(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	receiptOf := func(index int) string { return item("receipt", mainLog.receipt(index), six, 2*index) }
	good := usualSelection(six, lookup, receiptOf(1), receiptOf(2), receiptOf(3))
	earliest := ranges(recordRange(2, 2, 150, 1), recordRange(3, 3, 300, 2), recordRange(5, 5, 390, 3))
	usual := selected(six, 2, 3, 5)
	add := func(name, source, about, input string, expect ...object) {
		s.addDisclosure(name, source, textCase{about: about, input: input, expect: append(verdict{holds}, expect...)})
	}

	add("selection", "7.8", "Three records, each with the receipt that first covered it.",
		good, usual, counts(3, 6, 0, 3), earliest, longestLag(3, 120))
	add("selection-receipts-reversed", "7.8", "The receipts may come in any order.",
		usualSelection(six, lookup, receiptOf(3), receiptOf(2), receiptOf(1)), earliest)
	add("selection-one-receipt", "7.8 selection-dated", "The only receipt covers record 2, so the lookup dates the others.",
		usualSelection(six, lookup, receiptOf(1)),
		ranges(recordRange(2, 2, 150, 1), recordRange(3, 3, 600, 3), recordRange(5, 5, 600, 3)))
	add("selection-of-all", "6.3", "Every record is selected, so the first proof is empty.",
		selection(six, "1-6", []int{1, 2, 3, 4, 5, 6}, lookup), selected(six, 1, 2, 3, 4, 5, 6), ranges(recordRange(1, 6, 600, 3)))
	add("selection-at-end", "6.3", "One hash covers records 1 to 4.",
		selection(six, "5-6", []int{5, 6}, lookup), selected(six, 5, 6))
	add("selection-stamps", "6.3", "Without roots, the block for time stamps is ignored, with its empty line.",
		usualSelection(six, lookup, "stamps 5\na\n\nb\n"), usual)
	add("selection-blank-lines-at-end", "6.3", "White space follows the records.", good+"\r\n \n", usual)

	plain := []string{"one\r", "", "three \r", "four", "", "six"}
	add("selection-plain-log", "6.3 selection-lines", "The first and the last record are empty, and the other ends in a CR.",
		usualSelection(plain, usualLookupItem(plain)), selected(plain, 2, 3, 5))
	hostileLines := chain(6, "step", hostile)
	add("selection-hostile-text", "7.8", "The records hold markup, an escape sequence and a direction override.",
		usualSelection(hostileLines, usualLookupItem(hostileLines)), selected(hostileLines, 2, 3, 5))

	second := newLog(secondOrigin).anchor(agent, six[:3], 200).epoch(500)
	s.addDisclosure("selection-two-logs", "7.8 selection-covered", textCase{
		about:  "The second log's lookup is the earlier, and covers only two of the records.",
		policy: twoLogsPolicy,
		input:  usualSelection(six, lookup, item("lookup", second.lookup(agent), six, 3)),
		expect: verdict{
			holds,
			ranges(object{"first": 2, "last": 3, "by": stamp(500), "log": secondOrigin, "index": 0}, recordRange(5, 5, 600, 3)),
		},
	})
	s.addDisclosure("selection-lag-not-shown", "7.8 selection-lag", textCase{
		about:  "The first record is in time, and the second is not shown to be.",
		input:  good,
		given:  maxLag(60),
		expect: verdict{fails(finding("untrusted", 3, 3)), usual},
	})
	s.addDisclosure("selection-since", "7.8 disclosure-demands", textCase{
		about:  "A selection cannot show that it has every record of a period.",
		input:  good,
		given:  since(100),
		expect: verdict{fails("untrusted"), usual},
	})
	s.addDisclosure("selection-strict", "7.8 disclosure-demands", textCase{
		about:  "Not even a selection of every anchored record shows that no other follows.",
		input:  selection(six, "1-6", []int{1, 2, 3, 4, 5, 6}, lookup),
		given:  strict,
		expect: verdict{fails("untrusted")},
	})
}

// selectionsOutOfLayout cannot be read, and get no verdict.
func (s suite) selectionsOutOfLayout(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	bare := usualSelection(six, lookup)
	add := func(name, source, about, input string) {
		s.addDisclosure("selection-"+name, source, textCase{about: about, input: input, expect: verdict{refused}})
	}
	named := func(numbers string) string { return replaceFirst(bare, "2-3,5", numbers) }

	add("numbers-touch", "6.3 selection-numbers", "Two neighbours are not written as a range.", named("2,3,5"))
	add("numbers-out-of-order", "6.3 selection-numbers", "The numbers descend.", named("5,2-3"))
	add("numbers-repeated", "6.3 selection-numbers", "A number is there twice.", named("2-3,3"))
	add("numbers-too-many", "6.3 selection-numbers", "It names 2^52 records.", named("1-4503599627370496"))
	add("of-one", "6.3 selection-numbers", "One record without stamps has a form of its own.", selection(six, "3", []int{3}, lookup))
	add("as-version-1", "6.3 disclosure-layout", "The first line is that for one record.", replaceFirst(bare, "/v2", "/v1"))
	add("stamps-not-last", "6.3 disclosure-layout", "A receipt follows the block for time stamps.",
		usualSelection(six, lookup, "stamps 2\na\n", item("receipt", mainLog.receipt(1), six, 2)))
	add("too-many-receipts", "6.3 disclosure-layout", "There are 1,001 receipts.",
		usualSelection(six, lookup, strings.Repeat("receipt 1\n\n", 1001)))
	add("cut", "6.3 selection-lines", "The file ends inside its last record.", bare[:len(bare)-10])
	add("line-added", "6.3 selection-lines", "Another record follows the proved ones.", bare+six[5]+"\n")
}

// selectionsWithFalseProofs each fail one step of the audit.
func (s suite) selectionsWithFalseProofs(mainLog *log, six []string) {
	lookup := usualLookupItem(six)
	bare := usualSelection(six, lookup)
	changed := chain(6, `"n":5`, `"n":9`)
	eight := chain(8)
	add := func(name, source, about, input string, first, last int) {
		expect := verdict{fails(finding("bad-proof", first, last)), notProved, object{"selection": nil}}
		s.addDisclosure("selection-"+name, source, textCase{about: about, input: input, expect: expect})
	}
	proofOf := func(record int) string {
		return hashLines("proof ", []string{recordsTree(six)[record-1 : record].root()})
	}

	for _, n := range []int{2, 3, 5} {
		add(fmt.Sprintf("record-%d-edited", n), "7.8 selection-root", "A space was added to one record.",
			replaceFirst(bare, six[n-1], six[n-1]+" "), 2, 5)
	}
	for _, n := range []int{1, 4, 6} {
		add(fmt.Sprintf("hash-of-%d-wrong", n), "7.8 selection-root", "One hash of the first proof is another record's.",
			replaceFirst(bare, proofOf(n), proofOf(2)), 2, 5)
	}
	add("hash-missing", "7.8 selection-root", "The first proof lacks its last hash.", replaceFirst(bare, proofOf(6), ""), 2, 5)
	add("hash-extra", "7.8 selection-root", "The first proof has one hash too many.",
		replaceFirst(bare, proofOf(6), proofOf(6)+proofOf(6)), 2, 5)
	add("swapped", "7.8 selection-root", "Two records have changed places.",
		replaceFirst(bare, six[1]+"\n"+six[2], six[2]+"\n"+six[1]), 2, 5)
	add("renumbered", "7.8 selection-root", "Record 5 is passed off as record 6.", replaceFirst(bare, "2-3,5", "2-3,6"), 2, 6)
	add("beyond-tree", "7.8 selection-root", "The tree has no record 7.", replaceFirst(bare, "2-3,5", "2-3,7"), 2, 7)
	add("of-other-chain", "7.8 disclosure-consistency", "The records are in the tree, which is not the anchored one.",
		usualSelection(changed, lookup), 2, 5)
	add("last-not-anchored", "7.8 selection-covered", "The tree extends the anchored one, and the last record is in the new part.",
		selection(eight, "2,7", []int{2, 7}, item("lookup", mainLog.lookup(agent), eight, 6)), 2, 7)
	add("receipt-of-other-chain", "7.8 disclosure-receipt", "The second receipt's statement is about other records.",
		usualSelection(six, lookup, item("receipt", mainLog.receipt(1), six, 2), item("receipt", usualLog(changed).receipt(3), six, 6)), 2, 5)
}
