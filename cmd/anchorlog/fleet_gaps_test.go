package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

func init() { scriptCommands["leaveout"] = scriptLeaveOut }

// leaveout FILE DIR RANGE... writes a chain that has no gaps to a folder, with a gap in the place of each
// range. Unlike prune and erase it records no event and refuses nothing, as an owner who cheats would.
func scriptLeaveOut(ts *testscript.TestScript, _ bool, args []string) {
	var spans []recordset.Span
	for _, text := range args[2:] {
		set, err := recordset.Parse(text)
		ts.Check(err)
		spans = append(spans, set...)
	}
	var shown []byte
	var gaps gap.List
	var builder *gap.Builder
	_, err := oatr.Read(strings.NewReader(ts.ReadFile(args[0])), oatr.ReadOptions{Plain: true}, func(r *oatr.Record) error {
		i := slices.IndexFunc(spans, func(s recordset.Span) bool { return s.First <= r.Records && r.Records <= s.Last })
		if i < 0 {
			shown = append(append(shown, r.Line...), '\n')
			return nil
		}
		if r.Records == spans[i].First {
			builder = gap.NewBuilder(r.Records)
		}
		builder.AddRecord(r.Leaf)
		if r.Records == spans[i].Last {
			gaps = append(gaps, builder.Gap())
		}
		return nil
	})
	ts.Check(err)
	file, err := gaps.Format()
	ts.Check(err)
	dir := ts.MkAbs(args[1])
	ts.Check(os.WriteFile(filepath.Join(dir, oatr.ChainFile), shown, 0o600))
	ts.Check(os.WriteFile(filepath.Join(dir, "chain-gaps.txt"), file, 0o600))
}
