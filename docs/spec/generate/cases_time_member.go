package main

import (
	"fmt"
	"strings"
	"time"
)

// timesInANamedMember are for timeMember (7.7). As in the usual chain, record 3 has the longest lag, from 180 to 300.
func (s suite) timesInANamedMember() {
	// In these packs each record has the member "risk-time" in place of ts, and record 3 has the given members instead.
	withThird := func(members string) files {
		return anchoredPack(chain(6, tsMember(180), members, `"ts":`, `"risk-time":`))
	}
	given := merged(maxLag(120), object{"timeMember": "risk-time"})
	third, _ := time.Parse(time.RFC3339, stamp(180)) // stamp writes that form
	member := func(format string, value any) string { return `"risk-time":` + fmt.Sprintf(format, value) }

	for name, members := range map[string]string{
		"text":         member("%q", stamp(180)),
		"space":        member("%q", third.In(time.FixedZone("", 7200)).Format("2006-01-02 15:04:05Z07:00")),
		"seconds":      member("%d", third.Unix()),
		"fraction":     member("%d.0000000009", third.Unix()),
		"milliseconds": member("%d", third.UnixMilli()),
		"microseconds": member("%d", third.UnixMicro()),
		"nanoseconds":  member("%d", third.UnixNano()),
		"beside-ts":    tsMember(-9000) + "," + member("%d", third.Unix()),
	} {
		s.addPack("time-member-"+name, "7.7 audit-time-member", filesCase{
			about:  "Record 3 has its time in the named member, as " + members + ".",
			input:  withThird(members),
			given:  given,
			expect: verdict{holds, longestLag(3, 120), object{"timeMember": "risk-time"}},
		})
	}
	for name, members := range map[string]string{
		"only-ts":       tsMember(180),
		"no-zone":       member("%q", strings.TrimSuffix(stamp(180), "Z")),
		"quoted-number": member(`"%d"`, third.Unix()),
		"exponent":      member("%de0", third.Unix()),
		"eleven-digits": member("%d0", third.Unix()),
		"twice":         member("%d", third.Unix()) + `,"Ri\u017f\u212a-time":0`,
	} {
		s.addPack("time-member-"+name, "7.7 audit-time-member", filesCase{
			about:  "Record 3 has no time that counts, with " + members + ".",
			input:  withThird(members),
			given:  given,
			expect: verdict{lagUnknown(3)},
		})
	}
	s.addPack("time-member-late", "7.7 audit-time-member", filesCase{
		about:  "Record 3's time is a millisecond too early for its receipt.",
		input:  withThird(member("%d", third.UnixMilli()-1)),
		given:  given,
		expect: verdict{lagUnknown(3)},
	})
	s.addPack("time-member-not-named", "7.7 audit-dated", filesCase{
		about:  "A ts that is a number counts only if the auditor names it.",
		input:  anchoredPack(chain(6, tsMember(180), fmt.Sprintf(`"ts":%d`, third.Unix()))),
		given:  maxLag(120),
		expect: verdict{lagUnknown(3)},
	})
}
