package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

// These are the columns of --csv. Programs go by their names. Each of the second kind holds a list.
var (
	machineColumns = []string{"row", "machine", "verdict", "reason", "exceptions", "proved", "unanchored", "asOf", "lastAnchor", "summary"}
	listColumns    = []string{"installs", "keys", "files", "exceptionDetails", "findings", "notes", "nextStep", "gaps"}
	// lastColumns follow the lists, so that the columns before them keep their places.
	lastColumns = []string{"omitted", "since", "notary"}
)

// maxCellSize stays below the 32,767 characters at which spreadsheets cut a cell.
const maxCellSize = 30_000

// PrintCSV writes a header, a row for the fleet as a whole, and one for each machine.
// Without the first, a roster that fails would give a table with nothing wrong in it.
func (f FleetAudit) PrintCSV(w io.Writer) error {
	rows := append([][]string{slices.Concat(machineColumns, listColumns, lastColumns)}, f.rowsOfFleet()...)
	for _, m := range f.inOrder() {
		rows = append(rows, f.rowsOfMachine(m)...)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func (f FleetAudit) rowsOfFleet() [][]string {
	var ids []string
	for _, own := range f.Fleets {
		ids = append(ids, own.ID.String())
	}
	demands := &Page{}
	f.addDemandsTo(demands)
	notes := slices.Concat(f.Notes, linesOf(f.choiceFacts()), linesOf(demands.Facts), demands.Warnings)
	for _, line := range f.notProved() {
		notes = append(notes, "Not proved: "+line)
	}
	others := &audit.Report{Findings: f.otherFindings()}
	cells := []string{
		"fleet", "", f.verdict(), string(f.Reason), strconv.Itoa(f.Exceptions), plainNumber(f.Proved), plainNumber(f.Unanchored),
		timeOrUnknown(f.AsOf), "", display.Cell(f.headline()),
	}
	steps := append(f.steps(), adviceOf(others)...)
	rows := withLists(cells, ids, nil, linesOf(f.rosterFacts()), nil, findingItems(others.Findings), notes, steps)
	return withLastCells(rows, plainNumber(f.Omitted), timeOrEmpty(f.Since), "")
}

func (f FleetAudit) rowsOfMachine(m *fleet.Machine) [][]string {
	var ids, keys, files, exceptions, gaps []string
	for _, key := range m.Keys {
		ids = append(ids, key.ID.String())
		keys = append(keys, strings.Join(linesOf(keyFacts(m, key)), ". "))
	}
	for _, file := range filesOf(m, m.Keys) {
		files = append(files, fileInOneLine(file))
	}
	files = append(files, linesOf(rotatedFilesOf(m))...)
	for _, source := range gapSourcesOf(m) {
		gaps = append(gaps, linesOf(source.facts(len(source.gaps)))...)
	}
	for _, e := range m.Exceptions {
		exceptions = append(exceptions, f.exceptionFact(m, e).String()+". "+cautionOn(e))
	}
	asOf := slices.MinFunc(m.Chains, func(a, b *fleet.Chain) int { return a.AsOf.Compare(b.AsOf) }).AsOf
	cells := []string{
		"machine", display.Cell(m.Name), Verdict(m.Reason), string(m.Reason), strconv.Itoa(len(m.Exceptions)),
		machineCount(m, m.Proved, plainNumber), machineCount(m, m.Unanchored, plainNumber),
		timeOrUnknown(asOf), lastAnchorOf(m), display.Cell(machineSummary(m)),
	}
	steps := append(machineSteps(m), adviceOf(&audit.Report{Findings: m.Findings})...)
	rows := withLists(cells, ids, keys, files, exceptions, findingItems(m.Findings), m.Notes, steps, gaps)
	return withLastCells(rows, machineCount(m, m.Omitted, plainNumber), timeOrEmpty(f.Since), notaryCell(notaryFactsOf(m)))
}

// withLastCells gives the first row the cells of lastColumns, and the rows that continue it empty ones.
func withLastCells(rows [][]string, cells ...string) [][]string {
	for i := range rows {
		rows[i] = append(rows[i], cells...)
		cells = make([]string, len(lastColumns))
	}
	return rows
}

func findingItems(findings []audit.Finding) (items []string) {
	for _, f := range findings {
		items = append(items, fmt.Sprintf("%s: %s", f.Reason, f.Detail))
	}
	return items
}

// withLists makes a row of the cells of machineColumns and the lists of listColumns.
// What does not fit a cell goes on in further rows, which have only the machine's name besides.
func withLists(cells []string, lists ...[]string) [][]string {
	rows := [][]string{append(cells, make([]string, len(listColumns))...)}
	for column, list := range lists {
		for i, cell := range joinInCells(list) {
			if i == len(rows) {
				continued := make([]string, len(rows[0]))
				continued[0] = "continued"
				continued[1] = cells[1]
				rows = append(rows, continued)
			}
			rows[i][len(machineColumns)+column] = cell
		}
	}
	return rows
}

func joinInCells(items []string) (cells []string) {
	const separator = " | "
	for len(items) > 0 {
		fitting := 1
		size := len(display.Text(items[0]))
		for ; fitting < len(items); fitting++ {
			size += len(separator) + len(display.Text(items[fitting]))
			if size > maxCellSize {
				break
			}
		}
		cells = append(cells, display.Cell(strings.Join(items[:fitting], separator)))
		items = items[fitting:]
	}
	return cells
}
