package main

import (
	"errors"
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
	ts.Check(leaveOut(ts.ReadFile(args[0]), ts.MkAbs(args[1]), spans))
}

func leaveOut(chain, dir string, spans []recordset.Span) error {
	var shown []byte
	var gaps gap.List
	var builder *gap.Builder
	_, err := oatr.Read(strings.NewReader(chain), oatr.ReadOptions{Plain: true}, func(r *oatr.Record) error {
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
	if err != nil {
		return err
	}
	file, err := gaps.Format()
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, oatr.ChainFile), shown, 0o600),
		os.WriteFile(filepath.Join(dir, "chain-gaps.txt"), file, 0o600))
}
