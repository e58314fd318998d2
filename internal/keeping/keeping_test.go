package keeping

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	cosignature "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A site is three witnesses that know nothing but sizes. Only "keeper" keeps.
type site struct {
	*testing.T
	url    string
	client *http.Client

	mu   sync.Mutex
	held map[string]uint64
}

func newSite(t *testing.T, quorum string) *site {
	s := &site{T: t, held: map[string]uint64{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	var text string
	for _, name := range []string{"keeper", "plain", "late"} {
		_, public, _ := note.GenerateKey(rand.Reader, name)
		vkey, _ := cosignature.VKeyToCosignatureV1(public)
		text += fmt.Sprintf("witness %s %s %s/%[1]s\n", name, vkey, s.url)
	}
	p, err := policy.Parse([]byte(text + "group g " + quorum + " keeper plain late\nquorum g\n"))
	if err != nil {
		t.Fatal(err)
	}
	s.client = First(p, nil)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var old, size uint64
	_, _ = fmt.Sscanf(string(body), "old %d\n\nlog\n%d\n", &old, &size)
	name := strings.Split(r.URL.Path, "/")[1]
	s.mu.Lock()
	defer s.mu.Unlock()
	status := http.StatusConflict
	if old == s.held[name] {
		status = http.StatusOK
		s.held[name] = size
	}
	if name == "keeper" {
		w.Header().Set(Header, fmt.Sprint(s.held[name]))
	}
	w.WriteHeader(status)
}

// offer returns the status of the answer, or 0 if the request was still held back after patience.
func (s *site) offer(name string, old, size uint64, patience time.Duration) int {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	body := fmt.Sprintf("old %d\n\n%s", old, policy.Head{Origin: "log", Size: size}.Text())
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/"+name+"/add-checkpoint", strings.NewReader(body))
	resp, err := s.client.Do(req)
	if errors.Is(err, errNotKept) {
		return 0
	}
	if err != nil {
		s.Error(err)
		return -1
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (s *site) expect(want int, name string, old, size uint64) {
	s.Helper()
	patience := time.Minute
	if want == 0 {
		patience = 20 * time.Millisecond
	}
	got := s.offer(name, old, size, patience)
	if got != want {
		s.Fatalf("%s answers %d to size %d, want %d", name, got, size, want)
	}
}

func TestOthersWaitForAKeeper(t *testing.T) {
	s := newSite(t, "all")
	s.expect(409, "plain", 1, 2) // nobody waits while no witness is known to keep
	s.expect(200, "plain", 0, 2)
	s.expect(200, "keeper", 0, 2)
	s.expect(0, "plain", 2, 5)
	s.expect(409, "late", 0, 5) // it would have cosigned, had it been sent this request
	s.expect(0, "late", 0, 5)

	waiting := make(chan int)
	go func() { waiting <- s.offer("plain", 2, 5, time.Minute) }()
	s.expect(200, "keeper", 2, 7)
	if status := <-waiting; status != http.StatusOK {
		t.Errorf("the request that waited got %d", status)
	}
	s.expect(200, "late", 0, 7)
	s.expect(0, "late", 7, 8)
}

func TestNobodyWaitsForAKeeperThatNoQuorumNeeds(t *testing.T) {
	s := newSite(t, "2")
	for _, name := range []string{"keeper", "plain", "late"} {
		s.expect(200, name, 0, 0)
	}
	s.expect(200, "plain", 0, 5)
	s.expect(200, "late", 0, 5)
}
