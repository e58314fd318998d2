package log

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/log/internal/pages"
)

var markup = regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`)

// pageText returns a page's words, with single spaces.
func (r *rig) pageText(path string, status int) string {
	r.t.Helper()
	got := r.request("GET", path, nil)
	if got.status != status || !strings.HasPrefix(got.header.Get("Content-Security-Policy"), "default-src 'none';") {
		r.t.Fatalf("%s: HTTP %d with %v, want %d and a content security policy", path, got.status, got.header, status)
	}
	return strings.Join(strings.Fields(markup.ReplaceAllString(string(got.body), " ")), " ")
}

func (r *rig) awaitOverview(wants ...string) {
	r.t.Helper()
	for _, want := range wants {
		r.eventually("the log's page says "+want, func() bool { return strings.Contains(r.pageText("/", 200), want) })
	}
}

func TestInstallPage(t *testing.T) {
	r := startRig(t)
	in, other := r.newInstall(), r.newInstall()
	var indexes []uint64
	for i := range pages.AnchorsPerPage + 3 {
		indexes = append(indexes, in.anchor(10*(i%2)).Receipt.Index)
		if i%8 == 0 {
			other.anchor(1)
		}
	}
	closing, _ := in.next(1, "")
	closing.Close = true
	indexes = append(indexes, must(r.client.Submit(t.Context(), must(closing.Sign(in.key)))).Receipt.Index)
	_, _, err := r.client.Lookup(t.Context(), in.id()) // an epoch has then archived the last one, so no time will change
	check(t, err)
	path := "/installs/" + in.id().String()

	// Following "Older" lists every statement once, with the time of the receipt beside it.
	rows := regexp.MustCompile(`(?s)<td class="quiet"><time datetime="([^"]+)".*?href="./../v1/receipts/(\d+)"`)
	var listed, want []string
	for query := ""; ; {
		page := string(r.request("GET", path+query, nil).body)
		for _, row := range rows.FindAllStringSubmatch(page, -1) {
			listed = append(listed, row[2]+" "+row[1])
		}
		older := regexp.MustCompile(`rel="next" href="([^#]+)`).FindStringSubmatch(page)
		if older == nil {
			break
		}
		query = older[1]
	}
	for _, index := range slices.Backward(indexes) {
		receipt := must(anchor.ParseReceipt(r.request("GET", fmt.Sprint("/v1/receipts/", index), nil).body))
		when, _ := must(r.policy.Verify(receipt.Checkpoint)).Time()
		want = append(want, fmt.Sprint(index, " ", when.Format(time.RFC3339)))
	}
	if !slices.Equal(listed, want) {
		t.Errorf("the pages list\n%q, want\n%q", listed, want)
	}

	for _, c := range []struct {
		path   string
		status int
		want   string
	}{
		{path, 200, "Closed: it can anchor nothing more Records anchored 111 Statements 24"},
		{path, 200, "24 Record 111 closed"},
		{path + "?record=1", 200, "Record 1 was first anchored by statement 2,"},
		{path + "?record=10", 200, "Record 10 was first anchored by statement 2,"},
		{path + "?record=11", 200, "Record 11 was first anchored by statement 4,"},
		{path + "?record=111", 200, "Record 111 was first anchored by statement 24,"},
		{path + "?record=112", 200, "Record 112 is not anchored: the latest statement covers 111 records"},
		{path + "?statement=3", 200, "Download 3 Heartbeat: no new records"},
		{path + "?statement=9223372036854775807", 200, "Download 24 Record 111"},
		{path + "?record=0", 400, "a whole number from 1 up"},
		{path + "?statement=-1", 400, "a whole number from 1 up"},
		{"/installs/" + other.id().String(), 200, "Open Records anchored 3 Statements 3"},
		{"/installs/" + r.newInstall().id().String(), 404, "no statement from that install"},
		{"/installs/12%2F34", 400, "64 hex digits"},
		{path + "/?record=11", 200, "Record 11 was first anchored by statement 4,"},
		{path + ").", 200, "Records anchored 111"},
		{"/installs?id=%22" + in.id().String() + "%22", 200, "Records anchored 111"},
		{"/installs/", 400, "64 hex digits"},
		{"/installs", 400, "64 hex digits"},
	} {
		if got := r.pageText(c.path, c.status); !strings.Contains(got, c.want) {
			t.Errorf("%s lacks %q:\n%s", c.path, c.want, got)
		}
	}
}

func TestOverviewOfALogInTrouble(t *testing.T) {
	r := newRig(t)
	r.configure = func(cfg *Config) { cfg.Admit = func(string) bool { return false } }
	r.witnesses[0].set(down)
	r.witnesses[1].set(down)
	check(t, r.launch())
	r.awaitOverview("Not taking statements", "w0 w0.example Not cosigning not seen since start",
		"3 of 4 needed. 2 answering: no quorum.", "no statements to show", "ANCHORLOG_TOKEN")

	r.witnesses[0].heal()
	r.witnesses[1].heal()
	r.awaitOverview("Taking statements", "w0 w0.example Current seen", "3 of 4 needed. 4 answering: 1 to spare.")
	if text := r.pageText("/", 200); strings.Contains(text, "no witness to spare") || strings.Contains(text, "dev log") {
		t.Errorf("a healthy log's page has a warning:\n%s", text)
	}

	r.witnesses[3].set(down)
	r.addLeaf([]byte("a leaf to cosign"))
	r.awaitOverview("3 of 4 needed. 3 answering: none to spare.", "The log has no witness to spare", "A leaf of an unknown kind")

	check(t, os.Rename(r.path("tiles", "tile", "entries"), r.path("away")))
	r.awaitOverview("could not read its leaves")
}

// holdReading takes every place among the readers of storage.
func (r *rig) holdReading() (release func()) {
	reading := r.log.gates.reading
	for range cap(reading) {
		reading <- struct{}{}
	}
	return func() {
		for range cap(reading) {
			<-reading
		}
	}
}

func TestAFloodOfPagesIsRefusedAndSparesTheRest(t *testing.T) {
	r := startRig(t)
	in := r.newInstall()
	in.anchor(1)
	release := r.holdReading()
	const excess = 20
	statuses := make(chan int, maxPageRequests+excess)
	for range cap(statuses) {
		go func() {
			w := httptest.NewRecorder()
			r.log.ServeHTTP(w, httptest.NewRequest("GET", "/installs/"+in.id().String(), nil))
			statuses <- w.Code
		}()
	}
	for range excess {
		if status := <-statuses; status != http.StatusServiceUnavailable {
			t.Errorf("a page beyond the limit got HTTP %d", status)
		}
	}
	if n := len(r.log.gates.queries); n > 0 {
		t.Errorf("pages hold %d of the places for lookups", n)
	}
	release()
	in.anchor(1)
	for range maxPageRequests {
		<-statuses
	}
	r.pageText("/installs/"+in.id().String(), 200)
}

func TestOneOverviewServesEverybody(t *testing.T) {
	r := startRig(t)
	p := r.log.newPages()
	get := func() string {
		w := httptest.NewRecorder()
		check(t, p.ServeOverview(t.Context(), w, httptest.NewRequest("GET", "/", nil)))
		return w.Body.String()
	}
	first := get()
	in := r.newInstall()
	in.anchor(1)
	p.Now = func() time.Time { return time.Now().Add(-time.Hour) }
	if get() != first {
		t.Error("the overview was made again within its life")
	}
	p.Now = func() time.Time { return time.Now().Add(2 * pages.OverviewLife) }
	if !strings.Contains(get(), in.id().String()) {
		t.Error("an old overview was served")
	}
}
