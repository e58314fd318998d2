package main

import (
	"fmt"
	"strings"
)

func (s suite) disclosures() {
	six, changed := chain(6), chain(6, `"n":3`, `"n":9`)
	l := story(six).epoch(epochTime)
	// item is a lookup or a receipt whose statement covers the first seq of lines.
	item := func(kind, content string, lines []string, seq int) string {
		return fmt.Sprintf("%s %d\n%s%s", kind, len(content), content, hashLines("proof ", recordsTree(lines).consistency(seq)))
	}
	disclose := func(lines []string, n int, items ...string) string {
		t := recordsTree(lines)
		return fmt.Sprintf("anchorlog/disclosure/v1\nrecord %d\ntree %d %s\n%s%s\n%s\n",
			n, len(t), b64(t.root()), hashLines("proof ", t.inclusion(n-1)), strings.Join(items, ""), lines[n-1])
	}
	under := func(policy, name, source, about, file string, options object, verdict ...object) {
		s.add("disclosure/"+name, source, about, files{"policy": policy, "disclosure": file}, append(verdict, given(options))...)
	}
	add := func(name, source, about, file string, options object, verdict ...object) {
		under(twoOfThree, name, source, about, file, options, verdict...)
	}
	lookup := item("lookup", l.lookup(agent), six, 6)
	withReceipt := func(receipt string, seq int) string {
		return disclose(six, 3, lookup, item("receipt", receipt, six, seq))
	}
	good, bare := withReceipt(l.receipt(2), 4), disclose(six, 3, lookup)
	proved, byLookup := object{"disclosed": object{"number": 3, "text": six[2]}}, ranges(span(3, 3, 600, 3))
	unproved := func(n int) []object {
		return []object{fails(at("bad-proof", n, n)), {"disclosed": nil, "matched": 0}, ranges()}
	}

	add("good", "7.8", "Record 3 of six, with the receipt that first covered it.", good, nil, holds, proved, counts(1, 6, 0, 1), ranges(span(3, 3, 300, 2)), lag(3, 120), object{"asOf": stamp(599)})
	add("no-receipt", "7.8", "Without a receipt, the lookup dates the record.", bare, nil, holds, proved, byLookup, lag(3, 420))
	add("no-final-newline", "6.3", "The record lacks its LF.", strings.TrimSuffix(bare, "\n"), nil, holds, proved)
	add("blank-lines-at-end", "6.3", "White space follows the record.", bare+"\n \n", nil, holds, proved)
	add("receipt-without-quorum", "7.8", "The receipt misses today's quorum, and gives no time.", withReceipt(l.receipt(2, witness("a", 300)), 4), nil, holds, byLookup)
	elsewhere := newLog(secondOrigin).anchor(agent, six[:4], 250)
	add("receipt-from-other-log", "7.8", "The receipt is from a log that the policy does not name, and gives no time.", withReceipt(elsewhere.receipt(0), 4), nil, holds, byLookup)
	copied := newLog(origin).anchor("bystander", six[:4], 250)
	add("receipt-of-other-install", "7.8", "Another install's receipt for the same records gives no time.", withReceipt(copied.receipt(0), 4), nil, holds, byLookup)
	marked := chain(6, "step", hostile)
	add("hostile-text", "7.8", "The record holds markup, an escape sequence and a direction override.",
		disclose(marked, 3, item("lookup", story(marked).epoch(epochTime).lookup(agent), marked, 6)), nil, holds, object{"disclosed": object{"text": marked[2]}})
	second := newLog(secondOrigin).anchor(agent, six[:3], 200).epoch(500)
	under(twoLogsPolicy, "two-logs", "7.8", "The second log holds three records, and its lookup is the earlier.", disclose(six, 3, lookup, item("lookup", second.lookup(agent), six, 3)), nil,
		holds, object{"anchored": 6, "asOf": stamp(499)}, ranges(object{"by": stamp(500), "log": secondOrigin, "index": 0}))
	under(twoLogsPolicy, "two-logs-one-left-out", "7.2 audit-lookup", "There is no lookup from the second log.", bare, nil, fails("untrusted"))
	add("stale", "7.2 audit-fresh", "The lookup is too old. The record is proved all the same.", good, object{"asOf": stamp(600)}, fails("stale"), proved)
	add("unknown-install", "7.2 audit-known", "The lookup proves that the log does not know the install.", disclose(six, 3, item("lookup", crowd().lookup(agent), six, 0)), nil, fails("never-anchored"), object{"disclosed": nil})
	add("lag-at-limit", "7.8", "The receipt is just early enough.", good, object{"maxLag": 120}, holds)
	add("lag-not-shown", "7.8", "The receipt is too late, which is not proof that the record was.", good, object{"maxLag": 119}, fails(at("untrusted", 3, 3)))
	ahead := chain(6, stamp(180), stamp(900))
	add("lag-postdated", "7.8", "The record's ts is five minutes after its time.",
		disclose(ahead, 3, item("lookup", story(ahead).epoch(epochTime).lookup(agent), ahead, 6)), object{"maxLag": 120}, fails(at("untrusted", 3, 3)))
	add("strict", "7.8 disclosure-demands", "One record cannot show that all are anchored.", good, object{"strict": true}, fails("untrusted"), proved)
	add("silence", "7.8 disclosure-demands", "One receipt cannot show that the install was never silent.", good, object{"maxSilence": 900},
		fails("untrusted"), proved, object{"lastStatement": nil})

	add("crlf", "1.3 exact-lines", "The line ends became CRLF.", crlf(bare), nil, refused)
	add("record-zero", "6.3 disclosure-layout", "The record's number is 0.", swap(bare, "record 3", "record 0"), nil, refused)
	add("receipt-before-lookup", "6.3 disclosure-layout", "The receipt is not last.", disclose(six, 3, item("receipt", l.receipt(2), six, 4), lookup), nil, refused)
	add("cut", "6.3 disclosure-layout", "The file ends inside its lookup.", bare[:1000], nil, refused)
	add("second-record", "6.3 disclosure-end", "Another record follows the proved one.", bare+six[3]+"\n", nil, refused)

	add("lookup-malformed", "7.8 disclosure-lookups", "A second lookup is not one.", disclose(six, 3, lookup, item("lookup", "other\n", six, 0)), nil, unproved(3)...)
	add("lookup-twice", "7.8 disclosure-lookups", "One lookup is there twice.", disclose(six, 3, lookup, lookup), nil, unproved(3)...)
	add("record-edited", "7.8 disclosure-inclusion", "The record was changed.", swap(bare, six[2], changed[2]), nil, unproved(3)...)
	add("record-renumbered", "7.8 disclosure-inclusion", "Record 3 is passed off as record 4.", swap(bare, "record 3", "record 4"), nil, unproved(4)...)
	add("tree-of-other-chain", "7.8 disclosure-consistency", "The record is in the tree, which is not the anchored one.", disclose(changed, 3, lookup), nil, unproved(3)...)
	add("tree-shorter", "7.8 disclosure-consistency", "The tree is of the first four records only.", disclose(six[:4], 3, lookup), nil, unproved(3)...)
	eight := chain(8)
	add("record-not-anchored", "7.8 disclosure-covered", "The tree extends the anchored one, and the record is in the new part.", disclose(eight, 7, item("lookup", l.lookup(agent), eight, 6)), nil, unproved(7)...)
	add("receipt-too-early", "7.8 disclosure-receipt", "The receipt is true and earlier, and covers only two records.", withReceipt(l.receipt(1), 2), nil, unproved(3)...)
	add("receipt-of-other-chain", "7.8 disclosure-receipt", "The receipt's statement is about other records.", withReceipt(story(changed).receipt(2), 4), nil, unproved(3)...)
}
