package a2a

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const resolveTimeout = 10 * time.Second

// A Resolver fetches the DID documents of did:web parties. A DID in a record is
// a stranger's text, so it fetches only for the parties that it was made with,
// over HTTPS, with no proxy and no redirect, and never from a link-local or
// cloud metadata address.
type Resolver struct {
	parties   []string
	transport http.RoundTripper
}

// NewResolver returns a resolver for the parties on a roster. config may be nil.
func NewResolver(parties []string, config *tls.Config) *Resolver {
	return &Resolver{parties: parties, transport: &http.Transport{
		// The address is judged after DNS, so a name cannot hide it.
		DialContext:            (&net.Dialer{Control: checkAddress}).DialContext,
		TLSClientConfig:        config.Clone(),
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 64 << 10,
	}}
}

// Resolve fetches the document that a party publishes now.
func (r *Resolver) Resolve(ctx context.Context, did string) (*Document, error) {
	url, err := documentURL(did)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(r.parties, did) {
		return nil, fmt.Errorf("%s is not on the roster, so its document is not fetched", did)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: HTTP %d; the document must be at that very URL, with no redirect", url, resp.StatusCode)
	}
	source, err := io.ReadAll(io.LimitReader(resp.Body, MaxDocumentSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	doc, err := ParseDocument(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	if doc.DID != did {
		return nil, fmt.Errorf("%s: the document is that of %s, not of %s", url, doc.DID, did)
	}
	return doc, nil
}

// webDID matches a did:web. Its groups are the host, the port, and the path with a colon before each segment.
var webDID = regexp.MustCompile(`^did:web:([a-zA-Z0-9][a-zA-Z0-9.-]*)(?:%3[aA](\d{1,5}))?((?::[\w-][\w.-]*)*)$`)

// documentURL returns where a did:web publishes its document:
//
//	did:web:example.com                https://example.com/.well-known/did.json
//	did:web:example.com%3A8443:escrow  https://example.com:8443/escrow/did.json
func documentURL(did string) (string, error) {
	match := webDID.FindStringSubmatch(did)
	if match == nil || len(did) > maxDIDSize {
		return "", fmt.Errorf("%.80q is not a did:web, "+
			"such as did:web:example.com or did:web:example.com%%3A8443:agents:escrow", did)
	}
	host, port, segments := match[1], match[2], match[3]
	if port != "" {
		host += ":" + port
	}
	path := strings.ReplaceAll(segments, ":", "/")
	if path == "" {
		path = "/.well-known"
	}
	return "https://" + host + path + "/did.json", nil
}

var (
	// nat64 holds the IPv6 addresses that a gateway turns into the IPv4 address in their last four bytes.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// metadata holds the clouds' metadata addresses that are not link-local.
	metadata = []string{
		"fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254",
		"100.100.100.200", "168.63.129.16", "192.0.0.192",
	}
)

// checkAddress is asked before each connection, and refuses the addresses from which no document is fetched.
// It allows private ones: parties often share a network, and the roster is the operator's.
func checkAddress(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	ip := to.Addr().WithZone("").Unmap()
	if nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	if ip.IsLinkLocalUnicast() || ip.IsMulticast() || ip.IsUnspecified() || slices.Contains(metadata, ip.String()) {
		return fmt.Errorf("%s is a link-local, multicast or cloud metadata address, from which no document is fetched", ip)
	}
	return nil
}
