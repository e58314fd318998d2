package limit

import (
	"net/http"
	"net/netip"
	"testing"
	"time"
)

func TestLimiter(t *testing.T) {
	l := limiter[int]{allowance: 3, period: time.Minute}
	now := time.Now()
	for i, want := range []time.Duration{0, 0, 0, 20 * time.Second, 20 * time.Second} {
		if got := l.take(0, now); got != want {
			t.Errorf("take %d waits %v, want %v", i, got, want)
		}
	}
	if l.take(1, now) != 0 || l.take(0, now.Add(20*time.Second)) != 0 || l.take(0, now.Add(20*time.Second)) == 0 {
		t.Error("allowances are not per key, or do not come back one at a time")
	}
	for key := range 100_000 {
		l.take(key, now.Add(time.Duration(key)*time.Second))
	}
	if len(l.full) > 2048 {
		t.Errorf("it remembers %d keys, of which 20 are in use", len(l.full))
	}
}

func TestSourceAddress(t *testing.T) {
	proxies := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	for _, c := range []struct{ peer, forwarded, want string }{
		{"198.51.100.1:1", "203.0.113.9", "198.51.100.1/32"},
		{"192.0.2.1:1", "", "192.0.2.1/32"},
		{"192.0.2.1:1", "203.0.113.9", "203.0.113.9/32"},
		{"192.0.2.1:1", "198.51.100.7, 203.0.113.9:443 ,192.0.2.2", "203.0.113.9/32"},
		{"192.0.2.1:1", "203.0.113.9, junk", "192.0.2.1/32"},
		{"[::ffff:192.0.2.1]:1", "2001:db8:1:2:3::4", "2001:db8:1:2::/64"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": {c.forwarded}}}
		if got := sourceOf(r, proxies).String(); got != c.want {
			t.Errorf("%s for %q is %s, want %s", c.peer, c.forwarded, got, c.want)
		}
	}
}
