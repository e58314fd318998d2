package verifiertest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestEachColourComesWithItsExitCode(t *testing.T) {
	const packs = "../../../docs/spec/conformance/pack/"
	ask := func(evidence, asOf string) Case {
		return Case{
			Evidence: packs + evidence,
			Policy:   packs + "good/policy",
			Installs: []string{"cb123ff6fe6a0acff17572824e68e23bf5223c7ad93be4e664de84d1d6f33ab5"},
			AsOf:     asOf,
			Now:      time.Date(2026, 8, 2, 9, 15, 0, 0, time.UTC),
		}
	}
	cases := []Case{ask("good/pack.zip", ""), ask("truncated/pack.zip", ""), ask("good/expect.json", ""), ask("good/pack.zip", "1m")}
	colours := []Colour{Green, Red, Grey, Amber}
	headlines := []string{"OK", "Failed: truncated", "No verdict", "Not established: stale"}
	for _, shown := range Check(t, cases) {
		var report struct{ Exit int }
		err := json.Unmarshal(shown.Report, &report)
		if err != nil || report.Exit != shown.Case || shown.Colour != colours[shown.Case] || !strings.HasPrefix(shown.Headline, headlines[shown.Case]) {
			t.Errorf("%s, case %d: exit %d, %s, %q: %v", shown.Browser, shown.Case, report.Exit, shown.Colour, shown.Headline, err)
		}
	}
}
