package fleet

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"sync"
)

// givingUpOnHungLogs returns a copy of a client that stops asking a log once parallelRows requests
// in a row have timed out. Otherwise each of hundreds of rows would wait for a timeout of its own.
func givingUpOnHungLogs(base *http.Client) *http.Client {
	client := *cmp.Or(base, http.DefaultClient)
	client.Transport = &timeoutCounter{next: cmp.Or(client.Transport, http.DefaultTransport), timeouts: map[string]int{}}
	return &client
}

type timeoutCounter struct {
	next http.RoundTripper

	mu sync.Mutex
	// timeouts counts, for each host, the requests that timed out since its last answer.
	timeouts map[string]int
}

func (t *timeoutCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	t.mu.Lock()
	hung := t.timeouts[r.URL.Host] >= parallelRows
	t.mu.Unlock()
	if hung {
		return nil, fmt.Errorf("not asked, as the last %d requests timed out", parallelRows)
	}
	resp, err := t.next.RoundTrip(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		delete(t.timeouts, r.URL.Host)
	} else if os.IsTimeout(err) {
		t.timeouts[r.URL.Host]++
	}
	return resp, err
}
