package store

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// online asks the logs, and gives parties an hour to hand over what they have anchored.
func online() CheckOptions { return CheckOptions{Rules: a2a.Rules{Due: time.Now().Add(-time.Hour)}} }

func TestCheckHoldsTheStoreAgainstEveryLog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// The store has four records. The other log gets a statement for each size, of a chain that differs from record forkAt on.
		forkAt              int
		sizes               []int
		withBoth, withOther string
	}{
		"nothing":                  {0, nil, "", "untrusted"},
		"the same chain":           {0, []int{4}, "", ""},
		"its start":                {0, []int{2}, "", "untrusted"},
		"the same chain, and more": {0, []int{4, 6}, "", ""},
		"a fork of that length":    {4, []int{4}, "rewritten", "rewritten"},
		"a shorter fork":           {2, []int{3}, "rewritten", "rewritten untrusted"},
		"a fork that went on":      {4, []int{4, 6}, "rewritten", "rewritten"},
		"a longer fork":            {4, []int{6}, "unverified", "unverified"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newParty(t)
			call("1", a, a)
			call("2", a, a)
			s := newStore(t, a)
			gather(s, a)
			twin := a.elsewhere(t)
			call("3", twin, twin)
			chain := twin.lines
			if c.forkAt > 0 {
				chain[c.forkAt-1] = `"event":"fork","detail":{}`
			}
			for _, size := range c.sizes {
				twin.lines = chain[:size]
				twin.anchor()
			}
			// A store that the first release wrote does not know the root.
			for _, change := range []string{`SELECT 1`, `UPDATE installs SET root = x''`} {
				must(s.db.Exec(change))
				for p, want := range map[*policy.Policy]string{bothLogs(): c.withBoth, otherLog.Policy: c.withOther} {
					must(0, s.Configure(ctx, nil, p))
					checked := must(s.Check(ctx, online()))
					expect(t, fmt.Sprint("findings with ", len(p.Logs)), describe(checked.Verdict), want)
					for _, f := range checked.Findings {
						expect(t, "party", f.Party, a.did)
					}
				}
			}
		})
	}
}

func TestAShorterForkIsNotTakenForOlderEvidence(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	twin := a.elsewhere(t)
	call("1", a, a)
	s := newStore(t, a)
	gather(s, a)
	twin.add(twin.sign(a2a.Caller, "2", twin))
	must(0, s.Configure(ctx, nil, otherLog.Policy))
	expect(t, "a policy that does not know it", must(s.Import(ctx, a.home, a.in.ID(), ImportOptions{})).Reason, a2a.Reason(audit.Untrusted))
	twin.anchor()
	expect(t, "the fork", must(s.Import(ctx, twin.home, a.in.ID(), ImportOptions{})).Reason, a2a.Reason(audit.Rewritten))

	must(0, os.Remove(s.packPath(a.in.ID())))
	expect(t, "without the store's pack", describe(must(s.Check(ctx, online())).Verdict), "untrusted unverified")
}

func TestAnOldLookupFromAnotherLogMakesNoRecordLate(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	call("1", a, a)
	a.write()
	packed := func() string {
		out := t.TempDir() + "/pack.zip"
		_, _, err := audit.Pack(ctx, out, a.home, append(must(a.in.RetiredIDs()), a.in.ID()), audit.Options{Policy: bothLogs()})
		return unzip(t, must(out, err))
	}
	twin, before := a.elsewhere(t), packed()
	twin.anchor()
	rules := CheckOptions{Rules: a2a.Rules{Before: nextSecond(time.Now())}}
	nextSecond(rules.Rules.Before.Add(time.Second))
	a.anchor()
	spliced := packed()
	lookup := fmt.Sprintf("/anchors/%s/%.16s.lookup", a.in.ID(), hashOf(otherLog.Policy.Logs[0].Origin))
	must(0, os.WriteFile(spliced+lookup, must(os.ReadFile(before+lookup)), 0o600))

	s := newStore(t, a)
	must(0, s.Configure(ctx, nil, bothLogs()))
	expect(t, "added", must(s.Import(ctx, spliced, a.in.ID(), ImportOptions{})).Added, 2)
	expect(t, "findings", describe(must(s.Check(ctx, rules)).Verdict), "1:untimed 1:untimed")
}

func TestAnEmptyStoreSaysThatNothingWasChecked(t *testing.T) {
	t.Parallel()
	c := must(newStore(t, newParty(t)).Check(ctx, online()))
	expect(t, "notes", fmt.Sprint(c.Notes), "[Nothing was checked, as no call record has been imported.]")
}
