package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anchorlog/anchorlog/internal/display"
)

// PrintLongJSON is [PrintJSON] for an object whose last member is a long array. That member is empty
// in head, and its items are printed one at a time, so that the whole text is never in memory.
func PrintLongJSON[T any](cmd *cobra.Command, head any, items []T) error {
	if len(items) == 0 {
		return PrintJSON(cmd, head)
	}
	doc, err := json.MarshalIndent(head, "", "  ")
	if err != nil {
		return err
	}
	opening, ok := bytes.CutSuffix(doc, []byte("[]\n}"))
	if !ok {
		return fmt.Errorf("the JSON of %T does not end with an empty array", head)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	before := display.JSON(opening) + "["
	for _, item := range items {
		doc, err := json.MarshalIndent(item, "    ", "  ")
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n    %s", before, display.JSON(doc))
		before = ","
	}
	fmt.Fprint(out, "\n  ]\n}\n")
	return out.Flush()
}
