package store

import (
	"strings"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/a2a"
)

// asFirstRelease leaves in a store only what the first release knew of its imports.
func asFirstRelease(s *Store) {
	must(s.db.Exec(`
		UPDATE installs SET root = x'', first_leaf = x'', looked_up = 0, waiting = 0, timed = 0;
		UPDATE anchors SET unconfirmed = earliest;
		DELETE FROM records WHERE fault = 'malformed'`))
}

func TestAHiddenRecordIsMalformed(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	for id, before := range map[string]string{"space": `"detail":{}} {`, "cr": "\"detail\":{}}\r{", "nan": `"x":NaN,`} {
		call(id, a, a)
		a.lines = append(a.lines, before+`"event":"a2a.call","detail":`+a.sign(a2a.Caller, id, a, otherOutput))
		a.numbers[a2a.Caller]--
	}
	s := newStore(t, a)
	const want = "cr:malformed nan:malformed space:malformed"
	expect(t, "import", describe(gather(s, a)[0].Verdict), want)
	expect(t, "show", describe(must(s.Show(ctx, "space", a2a.Rules{})).Verdict), "space:malformed")
	asFirstRelease(s)
	expect(t, "in a store of the first release", describe(must(s.Check(ctx, online())).Verdict), want)
	gather(s, a)
	expect(t, "imported again", describe(must(s.Check(ctx, online())).Verdict), want)
}

func TestARecordThatSpansLinesIsHidden(t *testing.T) {
	t.Parallel()
	const whole = `{"event":"a2a.call","detail":{"callId":"c"}}`
	for chain, want := range map[string]int{
		strings.Replace(whole, `,`, ",\n", 1):     1,
		strings.ReplaceAll(whole, `:`, "\n:\n"):   1,
		whole + "\n" + whole:                      0,
		"{\n" + `"event":"x","detail":{}` + "\n}": 0,
	} {
		var search hiddenSearch
		for n, line := range strings.Split(chain, "\n") {
			search.take(uint64(n+1), []byte(line))
		}
		expect(t, chain, len(search.found), want)
	}
	for torn := range len(whole) {
		var search hiddenSearch
		for n, line := range []string{whole[:torn], whole, whole} {
			search.take(uint64(n+1), []byte(line))
		}
		expect(t, whole[:torn], len(search.found), 0)
	}
}

func TestAnImportByTheFirstReleaseShowsNoRecordMissing(t *testing.T) {
	t.Parallel()
	a, b := newParty(t), newParty(t)
	call("1", a, b)
	a.add(a.sign(a2a.Caller, "lone", b))
	s := newStore(t, a, b)
	gatherLater(t, s, a, b)
	asFirstRelease(s)
	expect(t, "before", describe(must(s.Check(ctx, online())).Verdict), "lone:unverified")
	gather(s, b)
	expect(t, "after another import", describe(must(s.Check(ctx, online())).Verdict), "lone:caller-only")
}
