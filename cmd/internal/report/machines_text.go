package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// The text has at most so many rows in its table, and so many sections about one machine each.
const maxRowsInText, maxSectionsInText = 50, 20

// Print writes the report as text. A large fleet is summed up, but every exception is listed.
func (f FleetAudit) Print(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s: %s\n", strings.TrimSpace(f.verdict()+" "+string(f.Reason)), f.headline())
	machines := f.inOrder()
	if err := printMachineTable(out, machines); err != nil {
		return err
	}
	PrintSection(out, "About the roster and the files", append(findingLines(f.otherFindings()), noteLines(f.Notes)...))
	PrintSection(out, "Exceptions", f.exceptionLines())
	printMachineSections(out, machines)

	// The text says what was demanded in the page's words.
	demands := &Page{}
	f.addDemandsTo(demands)
	PrintSection(out, "Checked", append(linesOf(slices.Concat(f.rosterFacts(), f.choiceFacts(), demands.Facts)), demands.Warnings...))
	PrintSection(out, "Not proved", f.notProved())
	advice, more := firstFew(f.advice(), "step")
	if f.OK {
		advice = f.steps()
	}
	PrintSection(out, "What to do", append(advice, more...))
	return out.Flush()
}

func printMachineTable(w io.Writer, machines []*fleet.Machine) error {
	if len(machines) == 0 {
		return nil
	}
	shown := machines[:min(len(machines), maxRowsInText)]
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMACHINE\tRESULT\tPROVED\tLAST ANCHOR\tDETAIL")
	for _, m := range shown {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
			nameInTable(m.Name), machineResult(m), machineCount(m, m.Proved, plainNumber), lastAnchorOf(m), machineSummary(m))
	}
	rest := machines[len(shown):]
	if len(rest) > 0 {
		fmt.Fprintf(table, "Not shown: %s (%s). %s\n", display.Count(len(rest), "more machine"), countResults(rest), seeAll)
	}
	return table.Flush()
}

// nameInTable keeps one long name from pushing every row's result off the screen.
func nameInTable(name string) string {
	const width = 48
	letters := []rune(display.Text(name))
	if len(letters) <= width {
		return string(letters)
	}
	// Names of a series differ at their ends.
	return string(letters[:width/2]) + "…" + string(letters[len(letters)-width/2+1:])
}

func machineResult(m *fleet.Machine) string { return cmp.Or(string(m.Reason), "ok") }

// countResults writes "2 withheld, 948 ok" of machines that are sorted by their results.
func countResults(machines []*fleet.Machine) string {
	counts := map[string]int{}
	var results []string
	for _, m := range machines {
		counts[machineResult(m)]++
		results = append(results, machineResult(m))
	}
	var parts []string
	for _, result := range slices.Compact(results) {
		parts = append(parts, display.Number(counts[result])+" "+result)
	}
	return strings.Join(parts, ", ")
}

func (f FleetAudit) exceptionLines() (lines []string) {
	exceptions, caution := f.listExceptions()
	for _, e := range exceptions {
		lines = append(lines, fmt.Sprintf("Machine %q%s. %s", e.Machine, e.Others, e.Fact))
	}
	if len(lines) == 0 {
		return nil
	}
	return append(lines, caution)
}

// printMachineSections gives each machine of a small fleet a section. In a large one, only those with something to say get one.
func printMachineSections(w io.Writer, machines []*fleet.Machine) {
	shown := machines
	if len(machines) > maxSectionsInText {
		shown = slices.DeleteFunc(slices.Clone(machines[:maxSectionsInText]), isUnremarkable)
	}
	for _, m := range shown {
		keys, facts := listedKeys(m)
		facts = append(facts, notaryFactsOf(m)...)
		lines := append(findingLines(m.Findings), linesOf(append(listedGaps(m), facts...))...)
		files, more := firstFew(filesOf(m, keys), "file")
		for _, file := range files {
			lines = append(lines, "File read: "+fileInOneLine(file))
		}
		PrintSection(w, "About "+display.Text(m.Name), slices.Concat(lines, more, linesOf(rotatedFilesOf(m)), noteLines(m.Notes)))
	}
	if len(shown) < len(machines) {
		fmt.Fprintf(w, "\nNot shown: the gaps, keys, files, findings and notes of %s. %s\n",
			display.Count(len(machines)-len(shown), "machine"), seeAll)
	}
}

func findingLines(findings []audit.Finding) (lines []string) {
	few, more := firstFew(findings, "finding")
	for _, f := range few {
		lines = append(lines, fmt.Sprintf("%s %s: %s", Verdict(f.Reason), f.Reason, f.Detail))
	}
	return append(lines, more...)
}

func noteLines(notes []string) (lines []string) {
	few, more := firstFew(notes, "note")
	for _, note := range few {
		lines = append(lines, "Note: "+note)
	}
	return append(lines, more...)
}
