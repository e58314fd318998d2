package limit

import (
	"crypto/sha256"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// A Sender is who a first statement is charged to: a token, or else a source address.
type Sender struct {
	// Admitted says that the sender may bring a new install at all.
	Admitted bool
	// Label says whose the token is, if the log knows.
	Label string
	key   string
}

// Identify says who sent a request. If admit is nil, anybody is admitted, and is
// known by their address. Otherwise admit judges their bearer token.
func Identify(r *http.Request, admit func(token string) bool, trustedProxies []netip.Prefix) Sender {
	if admit == nil {
		return Sender{Admitted: true, key: sourceOf(r, trustedProxies).String()}
	}
	token, isBearer := BearerToken(r)
	hash := sha256.Sum256([]byte(token))
	return Sender{Admitted: isBearer && admit(token), key: string(hash[:])}
}

// BearerToken returns a request's token, and reports whether it is a bearer token.
func BearerToken(r *http.Request) (token string, ok bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// sourceOf returns the nearest address that is not a trusted proxy. An IPv6
// host owns its whole /64, so that counts as one.
func sourceOf(r *http.Request, proxies []netip.Prefix) netip.Prefix {
	addr := parseHop(r.RemoteAddr)
	hops := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		next := parseHop(strings.TrimSpace(hop))
		trusted := slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(addr) })
		if !next.IsValid() || !trusted {
			break
		}
		addr = next
	}
	prefix, _ := addr.Prefix(min(64, addr.BitLen()))
	return prefix
}

// parseHop reads an address with or without a port.
func parseHop(s string) netip.Addr {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(s)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}
