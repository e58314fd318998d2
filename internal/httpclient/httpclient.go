// Package httpclient holds the one rule that all of anchorlog's requests share.
package httpclient

import "net/http"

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
