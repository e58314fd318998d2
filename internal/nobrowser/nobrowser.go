// Package nobrowser keeps web pages away from a server that trusts whoever reaches it on loopback.
package nobrowser

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Check returns an error for a request that a web page may have sent. The error is a clause about the server, such as
// "it refuses browsers". ownNames are the host names under which the server is meant to be reached, apart from localhost.
//
// A browser names the page in one of three headers, unless the page has pointed its own host's name
// at this machine, and that shows in Host.
func Check(req *http.Request, ownNames ...string) error {
	for _, name := range []string{"Origin", "Referer", "Sec-Fetch-Site"} {
		if req.Header.Values(name) != nil {
			return fmt.Errorf("it refuses browsers; this request has the header %s", name)
		}
	}
	host := (&url.URL{Host: req.Host}).Hostname()
	address, err := netip.ParseAddr(host)
	isAddress := err == nil && !address.IsUnspecified()
	isHost := func(name string) bool { return strings.EqualFold(host, name) }
	if isAddress || isHost("localhost") || slices.ContainsFunc(ownNames, isHost) {
		return nil
	}
	return fmt.Errorf("it answers only to an IP address, localhost and a name that it was given as its own, and not to %.80q", host)
}
