package fleet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/install"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/roster"
)

// groupRows joins the lines that name one chain, however its path is spelled. Audited
// apart, a chain's earlier key would be held against the records of its later one.
//
// A link inside a home, or a folder's install.json, is its owner's word on where the chain is.
// That joins lines only if they share a label, or one owner could fail another's row.
func groupRows(lines []roster.Line) []*Row {
	type labelledFile struct{ label, file string }
	var rows []*Row
	byRosterPath := map[string]*Row{}
	byOwnersWord := map[labelledFile]*Row{}
	files := fileNames{}
	for _, line := range lines {
		var row *Row
		var rosterPath string
		var ownersWord labelledFile
		if line.Path != "" {
			rosterPath = files.nameOf(chainInRoster(line.Path))
			ownersWord = labelledFile{line.Label, files.nameOf(chainByOwner(line.Path))}
			row = cmp.Or(byRosterPath[rosterPath], byOwnersWord[ownersWord])
		}
		if row == nil {
			row = &Row{Path: line.Path}
			rows = append(rows, row)
		}
		byRosterPath[rosterPath] = row
		byOwnersWord[ownersWord] = row
		row.Installs = append(row.Installs, line.ID)
		if !slices.Contains(row.Labels, line.Label) {
			row.Labels = append(row.Labels, line.Label)
		}
	}
	return rows
}

// chainInRoster returns the file that a roster's path stands for. It reads nothing inside
// a folder, so the folder's owner has no say in the answer.
func chainInRoster(path string) string {
	path = resolvedPath(path)
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return filepath.Join(path, oatr.ChainFile)
	}
	return path
}

// chainByOwner is chainInRoster that also follows a link in the folder, or its install.json.
func chainByOwner(path string) string {
	chain := chainInRoster(path)
	if _, err := os.Lstat(chain); err == nil {
		return resolvedPath(chain)
	}
	in, err := install.Open(path, "")
	if err != nil {
		return chain
	}
	return resolvedPath(in.ChainPath())
}

// resolvedPath is absolute and free of links, as far as that can be done. The audit reports a path that leads nowhere.
func resolvedPath(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return absolute
	}
	return resolved
}

// fileNames has the files seen so far. They are grouped by size and time, which are
// the same under every name of a file, so that a new path is compared with only a few.
type fileNames map[fileStamp][]seenFile

type fileStamp struct{ size, modified int64 }

type seenFile struct {
	path string
	info os.FileInfo
}

// nameOf returns the first path under which a file was seen. That finds what resolving
// does not: a hard link, a second mount, or another case on a disk that ignores it.
func (seen fileNames) nameOf(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return path
	}
	stamp := fileStamp{info.Size(), info.ModTime().UnixNano()}
	for _, earlier := range seen[stamp] {
		if os.SameFile(info, earlier.info) {
			return earlier.path
		}
	}
	seen[stamp] = append(seen[stamp], seenFile{path, info})
	return path
}

// warningsAbout names the lines of a roster that probably do not say what their writer meant.
func warningsAbout(rows []*Row) []string {
	warnings := []string{}
	// "ID PATH" reads as a label and no path. A roster that has one such line has many, so one is named.
	for _, row := range rows {
		label := row.Labels[0]
		extension := filepath.Ext(label)
		looksLikePath := strings.ContainsAny(label, `/\`) || extension == ".zip" || extension == ".jsonl"
		if row.Path == "" && looksLikePath {
			const format = `%q is read as a label, so install %.8s is only looked up; to audit a path, write "ID LABEL PATH"`
			warnings = append(warnings, fmt.Sprintf(format, label, row.Installs[0]))
			break
		}
	}

	var labels []string
	chains := map[string]int{}
	for _, row := range rows {
		for _, label := range row.Labels {
			chains[label]++
			if chains[label] == 2 {
				labels = append(labels, label)
			}
		}
	}
	for _, label := range labels {
		const format = "the label %.100q has %d chains, and each is judged alone; if they are the keys of one chain, give them one path, " +
			"and otherwise ask its owner why there are several"
		warnings = append(warnings, fmt.Sprintf(format, label, chains[label]))
	}
	return warnings
}
