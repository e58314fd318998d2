package pages

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// samplePolicy returns the text of a policy with a log and two witnesses, each with a URL.
func samplePolicy(t *testing.T) string {
	newKey := func(name string) string {
		_, vkey, err := note.GenerateKey(rand.Reader, name)
		if err != nil {
			t.Fatal(err)
		}
		return vkey
	}
	text := "log " + newKey("log.example/test") + " http://log.example\n"
	for _, name := range []string{"w0", "w1"} {
		vkey, err := cosignature.VKeyToCosignatureV1(newKey(name + ".example"))
		if err != nil {
			t.Fatal(err)
		}
		text += fmt.Sprintf("witness %s %s http://%s.example\n", name, vkey, name)
	}
	return text + "group g 2 w0 w1\nquorum g\n"
}

func TestPublicPolicy(t *testing.T) {
	clean := samplePolicy(t)
	saved := "\ufeff# the operator's note\n\n" + strings.NewReplacer("\n", "\r\n", " http://", "\thttp://user:secret@").Replace(clean)
	if _, err := policy.Parse([]byte(saved)); err != nil {
		t.Fatal(err)
	}
	if got := publicPolicy([]byte(saved)); got != clean {
		t.Errorf("got\n%s\nwant\n%s", got, clean)
	}
}

func TestChart(t *testing.T) {
	for _, n := range []uint64{1, maxChartPoints, maxChartPoints + 1, 1000, 1 << 40} {
		if got := sample(n); len(got) > maxChartPoints || uint64(len(got)) < min(n, maxChartPoints/2) || got[len(got)-1] >= n {
			t.Errorf("sample(%d) = %v", n, got)
		}
	}
	at := func(second int64, value uint64) point { return point{time.Unix(second, 0), value} }
	// The second point has no time, and the third is ahead of the fourth.
	c := newChart("record", []point{at(100, 0), {value: 5}, at(130, 30), at(125, 60), at(200, 111)})
	if want := "M0 100H0.00V100.00H25.00V75.00H25.00V50.00H100.00V7.50"; c.Line != want || c.Top != 120 {
		t.Errorf("got %s up to %d, want %s up to 120", c.Line, c.Top, want)
	}
	for _, points := range [][]point{nil, {{value: 1}}, {at(1, 1), at(1, 2)}, {at(1, 0), at(2, 0)}} {
		if newChart("record", points) != nil {
			t.Errorf("%v has a chart", points)
		}
	}
}
