package main

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/cli"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// Every conformance case that has a gap is audited again, and each form for people is held against the JSON.
func TestReportsShowEachGap(t *testing.T) {
	paths, _ := filepath.Glob("../../docs/spec/conformance/*/*/expect.json")
	aboutGaps := regexp.MustCompile(`"section": "10\.[3-7]"`)
	withGaps := 0
	for _, path := range paths {
		dir := filepath.Dir(path)
		kind := filepath.Base(filepath.Dir(dir))
		expected, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !aboutGaps.Match(expected) || strings.Contains(string(expected), `"exit": 2`) {
			continue
		}
		t.Run(kind+"/"+filepath.Base(dir), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &conformanceCase{T: t, dir: dir}
				c.check(json.Unmarshal(expected, c))
				time.Sleep(max(0, time.Until(c.Given.Now)))
				c.verdict(kind)
				if c.checkFormsForPeople(kind) {
					withGaps++
				}
			})
		})
	}
	if withGaps < 50 {
		t.Errorf("only %d cases had gaps", withGaps)
	}
}

// again repeats the case's last command with more flags, and returns what it prints.
func (c *conformanceCase) again(flags ...string) string {
	var stdout strings.Builder
	root := newRoot()
	root.SetArgs(slices.Concat(c.ran, flags))
	root.SetOut(&stdout)
	root.SetErr(io.Discard)
	cli.Finish(root.ExecuteContextC(c.Context()))
	return stdout.String()
}

func (c *conformanceCase) checkFormsForPeople(kind string) (hasGaps bool) {
	var result struct {
		Omitted    uint64
		Since      time.Time
		Exceptions int
		Gaps       []audit.Gap
		Machines   []*fleet.Machine
	}
	c.check(json.Unmarshal([]byte(c.again("--json")), &result))
	if result.Omitted == 0 {
		return false
	}
	pagePath := filepath.Join(c.TempDir(), "report.html")
	forms := []string{c.again("--html", pagePath)}
	page, err := os.ReadFile(pagePath)
	c.check(err)
	forms = append(forms, html.UnescapeString(string(page)))
	if kind == "fleet" {
		forms = append(forms, c.again("--csv"))
	}

	inFirstLine := []string{display.Number(result.Omitted), " not shown"}
	if !result.Since.IsZero() {
		inFirstLine = append(inFirstLine, "period from "+display.Time(result.Since))
	}
	if result.Exceptions > 0 {
		inFirstLine = append(inFirstLine, display.Count(result.Exceptions, "exception"))
	}
	firstLine, _, _ := strings.Cut(forms[0], "\n")
	c.demandWords(firstLine, inFirstLine)

	wanted := inFirstLine
	gaps := result.Gaps
	for _, m := range result.Machines {
		for _, e := range m.Exceptions {
			wanted = append(wanted, e.Reason, "Declared by "+display.Time(e.Declared))
		}
		for _, chain := range m.Chains {
			gaps = append(gaps, chain.Gaps...)
			for _, r := range chain.Reports {
				gaps = append(gaps, r.Gaps...)
			}
		}
	}
	for _, g := range gaps[:min(len(gaps), 20)] {
		wanted = append(wanted, wordsOfGap(g)...)
	}
	overclaim := regexp.MustCompile(`complete as of|are all (t?here)`)
	for _, form := range forms {
		c.demandWords(form, wanted)
		if len(result.Machines) <= 1 && overclaim.MatchString(form) {
			c.Errorf("evidence with gaps is called whole:\n%s", form)
		}
	}
	return true
}

func wordsOfGap(g audit.Gap) []string {
	records := fmt.Sprintf("Records %d to %d", g.First, g.Last)
	if g.First == g.Last {
		records = fmt.Sprintf("Record %d", g.First)
	}
	switch {
	case g.Reason != "":
		return []string{records, display.Time(g.By), fmt.Sprintf("Not excused (%s):", g.Reason)}
	case g.Excuse != "":
		return []string{records, display.Time(g.By), "Excused:"}
	}
	return []string{records, "Not judged:"}
}

func (c *conformanceCase) demandWords(text string, wanted []string) {
	c.Helper()
	for _, words := range wanted {
		if !strings.Contains(text, words) {
			c.Errorf("%q is not in:\n%.3000s", words, text)
		}
	}
}
