// Package httpclient has what all of anchorlog's HTTP clients share.
package httpclient

import (
	"crypto/tls"
	"net/http"
)

// WithoutRedirects returns a copy of base that hands a redirect back as the answer.
// A nil base stands for the default client.
//
// Every URL that anchorlog asks comes from a policy or from its operator. A server
// that could redirect would send the request, and any token in it, somewhere else.
func WithoutRedirects(base *http.Client) *http.Client {
	var client http.Client
	if base != nil {
		client = *base
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}
	return &client
}

// An Explaining transport passes each failure through Explain, which may add a hint to it.
type Explaining struct {
	*http.Transport
	Explain func(error) error
}

// RoundTrip implements [http.RoundTripper].
func (t Explaining) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(r)
	if err != nil {
		return nil, t.Explain(err)
	}
	return resp, nil
}

// TLSConfig returns a client's TLS settings, such as a private CA, or nil if it has none that can be seen.
func TLSConfig(client *http.Client) *tls.Config {
	if client == nil {
		return nil
	}
	switch transport := client.Transport.(type) {
	case *http.Transport:
		return transport.TLSClientConfig
	case Explaining:
		return transport.TLSClientConfig
	}
	return nil
}
