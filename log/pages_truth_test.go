package log

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// Two witnesses cosign a checkpoint that is never published, so after the restart they only say that they are ahead.
func TestOverviewAfterARestartWithoutAQuorum(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	in.anchor(1)
	r.witnesses[3].set(down)
	in.anchor(1) // the other three have now cosigned the latest checkpoint
	r.witnesses[2].set(down)
	r.addLeaf([]byte("never published"))
	r.eventually("two witnesses are ahead", func() bool {
		published := r.log.state.status().leaves
		cosigned := func(i int) uint64 { return r.log.witnesses.Status(r.policy.Witnesses[i]).Cosigned }
		return cosigned(0) > published && cosigned(1) > published
	})
	r.log.stop(nil) // a drain would wait for the quorum
	check(t, r.wait())
	check(t, r.launch())
	r.awaitOverview("w0 w0.example Current seen", "w1 w1.example Current seen", "w2 w2.example Not cosigning seen",
		"w3 w3.example Not cosigning not seen since start", "3 of 4 needed. 2 answering: no quorum.")
}

func TestAWitnessOnASmallBudgetIsNoSpare(t *testing.T) {
	r := newRig(t)
	r.configure = func(cfg *Config) { cfg.WitnessBudgets = map[string]int{"w3": 24} }
	r.start()
	r.awaitOverview("w3 w3.example On a small budget seen", "3 of 4 needed. 3 answering: none to spare.")
}

// addLeaf queues a leaf without the checks that a handler makes.
func (r *rig) addLeaf(leaf []byte) {
	r.log.state.mu.Lock()
	defer r.log.state.mu.Unlock()
	r.log.state.enqueueLocked(newWrite(anchor.ID{}, leaf))
}

func TestOverviewSaysWhatEachStatementDid(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	rivalFirst := in.sign(7, "rival")
	in.anchor(8)
	rival := in.sign(5, "rival")
	in.anchor(3)
	in.anchor(0)
	r.addLeaf(rivalFirst)
	r.addLeaf(rival)
	closing, _ := in.next(1, "")
	closing.Close = true
	must(r.client.Submit(t.Context(), must(closing.Sign(in.key))))
	// Each start adds an epoch, as five idle minutes do.
	for range 11 {
		r.restart()
	}

	want := []string{
		"closed at 12 records",
		"was not accepted, and anchors nothing",
		"was not accepted, and anchors nothing",
		"sent a heartbeat, still at 11 records",
		"anchored 3 new records, 11 in all",
		"joined with 8 records",
	}
	rows := strings.Split(r.pageText("/", 200), in.id().String()[:12]+"… ")[1:]
	if len(rows) != len(want) {
		t.Fatalf("the page lists %q, want %q", rows, want)
	}
	for i, row := range rows {
		if !strings.HasPrefix(row, want[i]) {
			t.Errorf("row %d is %q, want %q", i, row, want[i])
		}
	}
}

var receiptRow = regexp.MustCompile(`(?s)<td class="quiet">(by )?<time datetime="([^"]+)".*?href="[./]*(/v1/receipts/[^"]+)"`)

func TestEveryReceiptOnAPageHoldsUnderItsPolicy(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	in.anchor(1)
	in.anchor(1)
	// After a lookup, an epoch has archived the last statement's checkpoint, so its time will not change.
	archive := func() {
		_, _, err := r.client.Lookup(t.Context(), in.id())
		check(t, err)
	}
	archive()
	path := "/installs/" + in.id().String()
	check(t, r.stop())
	fifth, sixth := r.addWitness(false, false), r.addWitness(false, false)
	r.setPolicy(3, r.witnesses[2], r.witnesses[3], fifth, sixth)

	// Until the new witnesses cosign, no checkpoint satisfies the policy.
	fifth.set(down)
	sixth.set(down)
	check(t, r.launch())
	r.awaitOverview("No receipt yet")
	for _, page := range []string{"/", path} {
		if bytes.Contains(r.request("GET", page, nil).body, []byte("v1/receipts")) {
			t.Errorf("%s offers a receipt without a quorum", page)
		}
	}
	fifth.heal()
	sixth.heal()
	r.awaitOverview("Taking statements")
	in.anchor(1)
	archive()
	r.awaitOverview("3 in all")

	published := must(policy.Parse(r.request("GET", "/policy", nil).body))
	for _, page := range []string{"/", path} {
		var redated []bool
		for _, row := range receiptRow.FindAllStringSubmatch(string(r.request("GET", page, nil).body), -1) {
			shown, link := row[2], row[3]
			receipt := must(anchor.ParseReceipt(r.request("GET", link, nil).body))
			checkpoint, err := receipt.Verify(published)
			if err != nil {
				t.Fatalf("%s links to %s: %v", page, link, err)
			}
			witnessed, _ := checkpoint.Time()
			if witnessed.Format(time.RFC3339) != shown {
				t.Errorf("%s shows %s for %s, which has %s", page, shown, link, witnessed)
			}
			redated = append(redated, row[1] != "")
		}
		if fmt.Sprint(redated) != "[false true true]" || !strings.Contains(r.pageText(page, 200), "needs the policy of that day") {
			t.Errorf("%s marks %v as later than their first times; want the two oldest, with a note", page, redated)
		}
	}
	if text := r.pageText(path, 200); !strings.Contains(text, "First statement before this policy") {
		t.Errorf("an old install looks new:\n%s", text)
	}
}

func TestOnlyABrowserGetsAPageForAnError(t *testing.T) {
	r := startRig(t)
	const browser = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	const java = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"
	checkBoth := func(path string, status int, wantJSON, wantText string) {
		t.Helper()
		for _, accept := range []string{"", "*/*", "application/json", "text/html;q=0", java} {
			got := r.request("GET", path, nil, "Accept", accept)
			if got.status != status || string(got.body) != wantJSON+"\n" {
				t.Errorf("%s for %q: HTTP %d, %s", path, accept, got.status, got.body)
			}
		}
		for _, accept := range []string{browser, "text/html"} {
			got := r.request("GET", path, nil, "Accept", accept)
			isPage := strings.HasPrefix(got.header.Get("Content-Type"), "text/html") && got.header.Get("Cache-Control") == "no-store"
			saysWhenToRetry := got.header.Get("Retry-After") == "1"
			if got.status != status || !isPage || !bytes.Contains(got.body, []byte(wantText)) || saysWhenToRetry != (status == 503) {
				t.Errorf("%s for %q: HTTP %d with %v, want %d and a page with %q", path, accept, got.status, got.header, status, wantText)
			}
		}
	}
	checkBoth("/no/such/page", 404, `{"title":"Not Found","status":404,"reason":"not-found","detail":"this log has no such route"}`,
		`href="./../../">The log's own page`)
	checkBoth("/v1/receipts/x", 400, `{"title":"Bad Request","status":400,"reason":"malformed","detail":"an index is a decimal number"}`,
		"an index is a decimal number")
	checkBoth("/v1/statements", 405, `{"title":"Method Not Allowed","status":405,"reason":"malformed","detail":"this route takes POST"}`,
		"this route takes POST")
	for range maxPageRequests {
		r.log.gates.pages <- struct{}{}
	}
	checkBoth("/", 503, `{"title":"Service Unavailable","status":503,"reason":"overloaded",`+
		`"detail":"the log has too many requests under way; try again shortly"}`, "cannot answer just now")

	got := r.request("POST", "/v1/statements", strings.NewReader("nonsense"), "Accept", browser)
	if got.status != http.StatusBadRequest || got.header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("a statement was refused with HTTP %d and %v", got.status, got.header)
	}
}
