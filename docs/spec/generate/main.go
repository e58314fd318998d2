// Command generate writes the conformance suite. Run it from the module's root.
//
// It follows the specification and imports nothing of anchorlog, so that a case
// cannot inherit a mistake from the code that it tests. It judges nothing either:
// each verdict is written down here, as the text gives it.
//
// # A case
//
// The files cases_*.go hold the cases, in groups. A case reads like this:
//
//	s.addPack("unanchored-strict", "7.5 audit-strict", filesCase{
//		about:  "Two records follow the last anchor, and the auditor allows none.",
//		input:  pack(chain(8), mainLog),
//		given:  strict,
//		expect: verdict{fails(finding("unanchored", 7, 8))},
//	})
//
// The method gives the case's kind, and the first argument its name, so this one becomes
// the folder pack/unanchored-strict. The second argument is the section from which the
// verdict follows, and then the requirement that the case breaks, if it breaks one.
// To add a case, put it in the group that it fits, or list a new group in [generate].
//
// # The other files
//
// suite.go turns a case into files, and expect.go has the parts of verdicts. The rest
// build inputs: chain.go records and homes, keys.go keys, policies and checkpoints,
// log.go statements and a log that does as it is told, tree.go Merkle trees and the
// map, pack.go and zip.go packs, and text.go the changes that editors make. fleet.go has
// both for fleets, gaps.go both for gaps, and history.go both for histories. notary.go has time stamps.
// Most cases start from [usualLog] or [usualFleet].
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if err := generate().write(filepath.Join("docs", "spec", "conformance")); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

// generate returns the files of every case.
func generate() suite {
	s := suite{}
	s.homeCases()
	s.schemaCases()
	s.policyCases()
	s.checkpointCases()
	s.receiptCases()
	s.statementCases()
	s.signatureCases()
	s.replayCases()
	s.lookupCases()
	s.packCases()
	s.timelineCases()
	s.tailCases()
	s.silenceCases()
	s.zipCases()
	s.zipLayoutCases()
	s.disclosureCases()
	s.rosterCases()
	s.machineCases()
	s.declarationCases()
	s.fleetSilenceCases()
	s.gapCases()
	s.periodCases()
	s.retentionCases()
	s.erasureCases()
	s.doubtfulGapCases()
	s.inheritedGapCases()
	s.thinnedCases()
	s.stampCases()
	s.historyCases()
	return s
}

// write replaces the cases in dir.
func (s suite) write(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("%w; run this from the module's root", err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	for name, content := range s {
		name = filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
