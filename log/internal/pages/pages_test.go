package pages

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/log/internal/cosign"
)

// sampleKeys returns a policy's lines for a log and four witnesses, each with a URL.
func sampleKeys(t *testing.T) string {
	newKey := func(name string) string {
		_, vkey, err := note.GenerateKey(rand.Reader, name)
		if err != nil {
			t.Fatal(err)
		}
		return vkey
	}
	text := "log " + newKey("log.example/test") + " http://log.example\n"
	for _, name := range []string{"w0", "w1", "w2", "w3"} {
		vkey, err := cosignature.VKeyToCosignatureV1(newKey(name + ".example"))
		if err != nil {
			t.Fatal(err)
		}
		text += fmt.Sprintf("witness %s %s http://%s.example\n", name, vkey, name)
	}
	return text
}

func TestPublicPolicy(t *testing.T) {
	clean := sampleKeys(t) + "group g 2 w0 w1\nquorum g\n"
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
	c = newChart("record", []point{{value: 1}, at(100, 6), at(200, 8)})
	if want := "M0 25H0.00V25.00H100.00V0.00"; c.Line != want {
		t.Errorf("a chart that starts late is %s, want %s", c.Line, want)
	}
	for _, points := range [][]point{nil, {{value: 1}}, {at(1, 1), at(1, 2)}, {at(1, 0), at(2, 0)}} {
		if newChart("record", points) != nil {
			t.Errorf("%v has a chart", points)
		}
	}
}

func TestFindID(t *testing.T) {
	id := strings.Repeat("0123456789abcdef", 4)
	head, tail := id[:37], id[37:]
	for _, pasted := range []string{
		id, strings.ToUpper(id), id + "\r\n", "\ufeff" + id,
		head + "\n" + tail, head + " " + tail, head + "\r\n> " + tail, head + "\u200b" + tail, head + "\u00a0" + tail,
		`"` + id + `"`, "'" + id + "'", "“" + id + "”", "`" + id + "`", "<" + id + ">", `"id": "` + id + `",`,
		"install id " + head + "\n" + tail + ".", "--install=" + id, id + " 11 records", id + ".zip", id + ", " + id,
		"https://log.example:8340/logs/1/installs/" + id + "?record=5#anchors",
		"http://127.0.0.1/v1/installs/" + head + "\n" + tail + "/statements",
		"https://mail.example/?url=https%3A%2F%2Flog.example%2Finstalls%2F" + id,
	} {
		got, err := findID(pasted)
		if err != nil || got.String() != id {
			t.Errorf("%q gave %s, %v", pasted, got, err)
		}
	}
	for _, pasted := range []string{"", id[1:], id + "0", id + id, id[:12] + "…", head + "x" + tail, id + " " + strings.Repeat("f", 64)} {
		if got, err := findID(pasted); err == nil {
			t.Errorf("%q gave %s", pasted, got)
		}
	}
}

func TestBisect(t *testing.T) {
	for end := range uint64(20) {
		for want := range end + 1 {
			got, err := bisect(end, func(n uint64) (bool, error) { return n >= want && n < end, nil })
			if err != nil || got != want {
				t.Errorf("below %d: got %d, %v, want %d", end, got, err, want)
			}
		}
	}
}

func TestQuorumInWords(t *testing.T) {
	for _, c := range []struct{ quorum, failing, want string }{
		{"group g 2 w0 w1 w2\nquorum g", "w3", "2 of 3 needed. 3 answering: 1 to spare."},
		{"group g 2 w0 w1 w2\nquorum g", "", "w3.example outside the quorum"},
		{"quorum w0", "", "1 of 1 needed. 1 answering: none to spare."},
		{"group g 2 w1 w2 w3\ngroup h all w0 g\nquorum h", "", "At least 3 of 4 needed, from the policy's groups. 4 answering: none to spare."},
		{"group g 2 w1 w2 w3\ngroup h all w0 g\nquorum h", "w0", "3 answering: no quorum."},
		{"quorum none", "", "Not asked the policy needs no quorum"},
	} {
		p, err := policy.Parse([]byte(sampleKeys(t) + c.quorum + "\n"))
		if err != nil {
			t.Fatal(err)
		}
		panel := newQuorumPanel(p, Totals{HasQuorum: true}, func(w *policy.Witness) cosign.Status {
			return cosign.Status{Asked: !p.IsQuorum(nil), Failing: w.Name == c.failing, LastSeen: time.Now()}
		})
		page, err := render("overview.tmpl", &overview{Quorum: panel})
		if err != nil {
			t.Fatal(err)
		}
		text := strings.Join(strings.Fields(regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`).ReplaceAllString(string(page), " ")), " ")
		if !strings.Contains(text, c.want) {
			t.Errorf("%q lacks %q:\n%s", c.quorum, c.want, text)
		}
	}
}
