package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestLongJSONIsTheSameText(t *testing.T) {
	type document struct {
		Name  string
		Items []map[string][]string
	}
	item := map[string][]string{"names": {"a", "right to left \u202e"}}
	items := []map[string][]string{item, {}, item}
	for count := range len(items) + 1 {
		var want, got strings.Builder
		cmd := &cobra.Command{}
		cmd.SetOut(&want)
		if err := PrintJSON(cmd, document{"\u202e", items[:count]}); err != nil {
			t.Fatal(err)
		}
		cmd.SetOut(&got)
		err := PrintLongJSON(cmd, document{"\u202e", items[:0]}, items[:count])
		if err != nil || got.String() != want.String() {
			t.Errorf("%d items: %v, and\n%s\nwant\n%s", count, err, &got, &want)
		}
	}
}
