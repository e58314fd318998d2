package report

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/cmd/internal/report/reporttest"
	"github.com/anchorlog/anchorlog/internal/fleet"
)

func TestEveryReasonHasPlainWords(t *testing.T) {
	source, err := os.ReadFile("../../../anchor/audit/report.go")
	if err != nil {
		t.Fatal(err)
	}
	var reasons []string
	for _, match := range regexp.MustCompile(`(?m)^\t\w+ +Reason = "(.*)"$`).FindAllSubmatch(source, -1) {
		reasons = append(reasons, string(match[1]))
	}
	if len(reasons) < 13 {
		t.Fatalf("found only %q", reasons)
	}
	for _, reason := range append(reasons, string(fleet.NotAudited), string(fleet.NoVerdict)) {
		plain := explanations[audit.Reason(reason)]
		inMeaning := func(word string) bool { return reporttest.UsesWord(plain.meaning, word) }
		if plain.meaning == "" || plain.step == "" || slices.ContainsFunc(reporttest.Jargon, inMeaning) {
			t.Errorf("%s: %+v", reason, plain)
		}
	}
}
