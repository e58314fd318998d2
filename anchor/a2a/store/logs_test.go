package store

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/install"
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
	expect(t, "without the store's pack", describe(must(s.Check(ctx, online())).Verdict), "rewritten untrusted unverified")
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

func TestAProvedForkOutlivesItsLog(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	twin := a.elsewhere(t)
	call("1", a, a)
	call("2", twin, twin)
	s := newStore(t, a)
	gather(s, a)
	twin.anchor()
	for _, p := range []*policy.Policy{bothLogs(), testLog.Policy} {
		must(0, s.Configure(ctx, nil, p))
		expect(t, "online", describe(must(s.Check(ctx, online())).Verdict), "rewritten")
		expect(t, "offline", describe(must(s.Check(ctx, CheckOptions{})).Verdict), "rewritten")
	}
	expect(t, "in another's view", describe(must(s.forParty("did:web:other.example").Check(ctx, online())).Verdict), "")
}

func TestRecordsHandedOverUnderANewKeyAreNotWithheld(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]a2a.Reason{"the same": a2a.Unverified, "another": a2a.Withheld} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newParty(t)
			s, lost := newStore(t, a), a.in.ID()
			call("1", a, a)
			gather(s, a)
			a.lines = append(a.lines, `"event":"the same","detail":{}`)
			a.anchor()
			must(0, os.RemoveAll(a.home+"/anchor"))
			a.in = must(install.Init(ctx, a.home, testLog.Policy, install.InitOptions{}))
			a.lines[2] = `"event":"` + name + `","detail":{}`
			gather(enrol(s, a), a)
			due := CheckOptions{Rules: a2a.Rules{Due: time.Now().Add(time.Minute)}}
			expect(t, "findings", describe(must(s.Check(ctx, due)).Verdict), string(want))
			must(s.Import(ctx, a.home, lost, ImportOptions{}))
			expect(t, "after the advice", must(s.Check(ctx, due)).OK, want == a2a.Unverified)
		})
	}
}

func TestCheckAsksTheLogForTimesThatCameFromAPack(t *testing.T) {
	t.Parallel()
	a := newParty(t)
	call("honest", a, a)
	call("ahead", a, a, at(time.Now().Add(time.Hour)))
	a.anchor()
	s := newStore(t, a)
	expect(t, "import", must(s.Import(ctx, a.pack(t), a.in.ID(), logsAway)).OK, true)
	// This is what receipts from two hours on would have left.
	must(s.db.Exec(`UPDATE anchors SET time = time + ?`, (2 * time.Hour).Microseconds()))
	expect(t, "offline", len(must(s.Check(ctx, CheckOptions{})).Notes), 1)
	expect(t, "shown", strings.Contains(must(s.Show(ctx, "ahead", a2a.Rules{})).Findings[0].Detail, "no log has confirmed"), true)

	kept := s.packPath(a.in.ID())
	must(0, os.Rename(kept, kept+".away"))
	expect(t, "without the store's pack", describe(must(s.Check(ctx, online())).Verdict), "untimed")
	must(0, os.Rename(kept+".away", kept))
	for _, opts := range []CheckOptions{online(), {}} {
		checked := must(s.Check(ctx, opts))
		expect(t, "once confirmed", fmt.Sprint(describe(checked.Verdict), checked.Notes), "ahead:time-order ahead:time-order[]")
	}
}

func TestAnInstallThatWasNeverImportedIsPointedOut(t *testing.T) {
	t.Parallel()
	a, b, idle := newParty(t), newParty(t), newParty(t)
	call("1", a, a)
	call("2", b, b)
	b.anchor()
	s := newStore(t, a, b, idle)
	gather(s, a)
	notes := must(s.Check(ctx, online())).Notes
	if len(notes) != 1 || !strings.HasPrefix(notes[0], fmt.Sprint("Not checked: install ", b.in.ID())) {
		t.Error(notes)
	}
}

func TestAnEmptyStoreSaysThatNothingWasChecked(t *testing.T) {
	t.Parallel()
	c := must(newStore(t, newParty(t)).Check(ctx, online()))
	expect(t, "notes", fmt.Sprint(c.Notes), "[Nothing was checked, as no call record has been imported.]")
}
