package report

import (
	"fmt"

	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/display"
)

// rotatedFileFacts name the files of a log that rotates, oldest first. Of many, they name those at either end.
func rotatedFileFacts(r *audit.Report) (facts []pageFact) {
	const atEachEnd = maxListed / 2
	total := len(r.Files)
	if total > 0 {
		text := fmt.Sprintf("The records are in %s. The SHA-256 is that of their lines, joined oldest first.", display.Count(total, "file"))
		facts = append(facts, pageFact{Name: "Rotation", Text: text})
	}
	for i, path := range r.Files {
		switch {
		case i < atEachEnd || i >= total-atEachEnd:
			facts = append(facts, pageFact{Name: fmt.Sprintf("File %d of %d", i+1, total), Code: path})
		case i == atEachEnd:
			text := fmt.Sprintf("%s in between. The JSON report lists each.", display.Count(total-2*atEachEnd, "file"))
			facts = append(facts, pageFact{Name: "Also read", Text: text})
		}
	}
	return facts
}
