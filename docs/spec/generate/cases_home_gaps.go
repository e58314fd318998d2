package main

import (
	"fmt"
	"slices"
)

// erasureEvent is the event that leaves these gaps in a chain that starts with lines (2.10).
func erasureEvent(lines []string, gaps ...gap) string {
	file := files{}.withGaps(lines, gaps...)[gapsFile]
	root := recordsTree(lines[:gaps[len(gaps)-1].last]).root()
	return ownEvent("anchorlog.erase", fmt.Sprintf(`{"gapsSha256":"%s","root":"%s"}`, hexOf(hashOf(file)), b64(root)))
}

func ownEvent(name, detail string) string {
	return fmt.Sprintf(`{"v":1,"prevHash":"%s","ts":"%s","event":"%s","detail":%s}`, unlinked, stamp(3600), name, detail)
}

// homeWithGaps returns a home whose seal is that of the lines, and whose chain lacks those in the gaps.
func homeWithGaps(lines []string, gaps ...gap) files {
	return home(lines).withGaps(lines, gaps...).with(manifestFile, "")
}

// homesWithGaps had records pruned or erased, or are made to look so.
func (s suite) homesWithGaps() {
	var five []string
	for n := range 5 {
		five = append(five, event(n+1))
	}
	fiveAnd := func(more ...string) []string { return link(slices.Concat(five, more)...) }
	gaps := []gap{{1, 1}, {3, 4}}
	erasure := erasureEvent(fiveAnd(), gaps...)
	lines := fiveAnd(erasure)
	good := homeWithGaps(lines, gaps...)
	unrecorded := verdict{fails("gaps-unrecorded"), linksIntact}

	s.addHome("gaps", "2.10", filesCase{
		about:  "Records 1, 3 and 4 were erased, and record 6 says so.",
		input:  good,
		expect: verdict{holds, object{"records": 6, "dropped": 3}, linksIntact, hmacChecked(true)},
	})
	s.addHome("gaps-saved-again", "2.10", filesCase{
		about:  "The file of gaps has a byte-order mark and CRLF.",
		input:  good.with(gapsFile, bom+crlf(good[gapsFile])),
		expect: verdict{holds, object{"records": 6, "dropped": 3}, linksIntact},
	})
	s.addHome("gaps-unparseable", "2.10 home-gaps-form", filesCase{
		about:  "The file of gaps has a line that is no gap.",
		input:  good.with(gapsFile, good[gapsFile]+"5 5\n"),
		expect: verdict{fails("gaps-unparseable"), linksIntact},
	})
	s.addHome("gaps-without-event", "2.10 home-gaps-recorded", filesCase{
		about:  "Somebody without the key removed lines and wrote their gaps.",
		input:  homeWithGaps(fiveAnd(), gaps...),
		expect: unrecorded,
	})
	s.addHome("gap-widened", "2.10 home-gaps-recorded", filesCase{
		about:  "Record 2 is gone too, which the event does not say.",
		input:  homeWithGaps(lines, gap{1, 4}),
		expect: unrecorded,
	})
	s.addHome("record-before-gap-edited", "2.10 home-gaps-recorded", filesCase{
		about:  "Record 2 was edited. No link shows that, since a gap follows it.",
		input:  good.with(chainFile, replaceFirst(good[chainFile], `"n":2`, `"n":9`)),
		expect: unrecorded,
	})
	s.addHome("gap-never-reached", "2.10 home-gaps-recorded", filesCase{
		about:  "A further gap lies beyond the chain's end.",
		input:  good.with(gapsFile, good[gapsFile]+gap{9, 9}.line(chain(9))),
		expect: unrecorded,
	})

	repair := func(sealed int) string {
		return ownEvent("anchorlog.repair", fmt.Sprintf(`{"sealedRecords":%d}`, sealed))
	}
	s.addHome("gaps-then-repair", "2.10", filesCase{
		about:  "A crash after the event was sealed left half a line.",
		input:  homeWithGaps(fiveAnd(erasure, repair(6)), gaps...),
		expect: verdict{holds, object{"records": 7, "dropped": 3}, linksIntact},
	})
	s.addHome("gaps-event-found-unsealed", "2.10 home-gaps-repaired", filesCase{
		about:  "Somebody without the key appended the event and a repair, and the next recorder sealed both.",
		input:  homeWithGaps(fiveAnd(erasure, repair(6), repair(5)), gaps...),
		expect: unrecorded,
	})
}
