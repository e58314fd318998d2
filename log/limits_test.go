package log

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/internal/limit"
)

func TestReplaysCostAnInstallNothing(t *testing.T) {
	r := newRig(t)
	r.configure = func(c *Config) { c.StatementsPerMinute, c.InstallsPerHour = 3, 2 }
	r.start()
	in := r.newInstall()
	public := [][]byte{in.anchor(1).Receipt.Leaf, in.anchor(1).Receipt.Leaf}
	for range 20 {
		for i, want := range []int{409, 200} {
			if got := r.request("POST", "/v1/statements", bytes.NewReader(public[i])).status; got != want {
				t.Fatalf("a replay gets HTTP %d, want %d", got, want)
			}
		}
	}
	in.anchor(1)
	var err error
	for range 4 { // a slow machine earns one back
		if _, err = in.try(1); err != nil {
			break
		}
	}
	wantProblem(t, err, 429, "rate-limited")

	r.newInstall().anchor(1)
	_, err = r.newInstall().try(1)
	wantProblem(t, err, 429, "rate-limited")
}

func TestTokensGateOnlyFirstStatements(t *testing.T) {
	r := newRig(t)
	r.configure = func(c *Config) {
		c.InstallsPerHour = 1
		c.Admit = func(token string) bool { return token == "a" || token == "b" }
	}
	r.start()
	with := func(token string) {
		r.client = must(client.New(r.policy, r.policy.Logs[0], client.Options{HTTP: r.front.Client(), Token: token}))
	}
	first, second := r.newInstall(), r.newInstall()
	for _, token := range []string{"", "wrong"} {
		with(token)
		_, err := first.try(1)
		wantProblem(t, err, 403, "not-admitted")
	}
	with("a")
	first.anchor(1)
	_, err := second.try(1)
	wantProblem(t, err, 429, "rate-limited")
	with("b")
	second.anchor(1)
	with("")
	r.audit()
}

// flood calls the log directly with n requests at once, and sends each status as it comes.
func (r *rig) flood(n int, request func(i int) *http.Request) <-chan int {
	statuses := make(chan int, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			w := httptest.NewRecorder()
			r.log.ServeHTTP(w, request(i))
			statuses <- w.Code
		})
	}
	go func() { wg.Wait(); close(statuses) }()
	return statuses
}

// While the witnesses are held, nothing that got in can finish. All the rest must be refused meanwhile.
func TestFloodsAreRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	const room = 16
	r.tamper = func(l *Log) {
		l.gates.statements, l.gates.queries = make(limit.Gate, room), make(limit.Gate, room)
		l.routes = l.newRoutes()
	}
	r.start()
	var held sync.RWMutex
	for _, w := range r.witnesses {
		w.set(http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
			held.RLock()
			defer held.RUnlock()
			w.real.ServeHTTP(rw, req)
		}))
	}
	statements := make([][]byte, 10*room)
	for i := range statements {
		in := r.newInstall()
		s, tree := in.next(1, "")
		in.pending, in.pendingTree = must(s.Sign(in.key)), tree
		statements[i] = in.pending
	}
	r.settled()
	held.Lock()
	submits := r.flood(len(statements), func(i int) *http.Request {
		return httptest.NewRequest("POST", "/v1/statements", bytes.NewReader(statements[i]))
	})
	for range len(statements) - room {
		if status := <-submits; status != 503 {
			t.Errorf("HTTP %d while no witness answers", status)
		}
	}
	lookup := "/v1/installs/" + r.installs[0].id().String()
	if got := r.request("GET", lookup, nil).status; got != 200 {
		t.Errorf("a flood of statements starves a lookup: HTTP %d", got)
	}
	held.Unlock()
	for status := range submits {
		if status != 200 {
			t.Errorf("a statement that got in gets HTTP %d", status)
		}
	}

	// Lookups that cannot read storage fill their own gate, and no other.
	for range cap(r.log.gates.reading) {
		r.log.gates.reading <- struct{}{}
	}
	lookups := r.flood(10*room, func(int) *http.Request { return httptest.NewRequest("GET", "/v1/receipts/0", nil) })
	for range 9 * room {
		if status := <-lookups; status != 503 {
			t.Errorf("HTTP %d while storage cannot be read", status)
		}
	}
	r.newInstall().anchor(1)
	for range cap(r.log.gates.reading) {
		<-r.log.gates.reading
	}
	for status := range lookups {
		if status != 200 {
			t.Errorf("a query that got in gets HTTP %d", status)
		}
	}
	r.audit()
}

// A sender that hangs up frees its place in the gate, but its statement still counts against the backlog.
func TestBacklogIsBoundedWhenSendersLeave(t *testing.T) {
	r := newRig(t)
	r.tamper = func(l *Log) { l.gates.statements = make(limit.Gate, 8) }
	r.start()
	r.settled()
	for _, w := range r.witnesses {
		w.set(down)
	}
	gone, leave := context.WithCancel(t.Context())
	leave()
	for i := range 80 {
		in := r.newInstall()
		s, tree := in.next(1, fmt.Sprint(i))
		in.pending, in.pendingTree = must(s.Sign(in.key)), tree
		r.log.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, "POST", "/v1/statements", bytes.NewReader(in.pending)))
	}
	r.log.state.mu.Lock()
	backlog := len(r.log.state.writes)
	r.log.state.mu.Unlock()
	if backlog > 8 {
		t.Errorf("%d statements are under way, with room for 8", backlog)
	}
	for _, w := range r.witnesses {
		w.heal()
	}
	r.audit()
}

func TestSlowSendersHoldNoPlace(t *testing.T) {
	r := newRig(t)
	r.tamper = func(l *Log) { l.gates.statements = make(limit.Gate, 1) }
	r.start()
	body, sender := io.Pipe()
	slow := r.flood(1, func(int) *http.Request { return httptest.NewRequest("POST", "/v1/statements", body) })
	must(sender.Write([]byte("anchorlog/")))
	r.newInstall().anchor(1)
	sender.CloseWithError(io.ErrUnexpectedEOF)
	if status := <-slow; status != 400 {
		t.Errorf("half a statement gets HTTP %d", status)
	}
}
