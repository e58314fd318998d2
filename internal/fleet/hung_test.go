package fleet

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"
)

type timingOut struct{ requests int }

func (t *timingOut) RoundTrip(*http.Request) (*http.Response, error) {
	t.requests++
	return nil, context.DeadlineExceeded
}

func TestAFleetGivesUpOnALogThatHangs(t *testing.T) {
	hanging := &timingOut{}
	transport := givingUpOnHungLogs(&http.Client{Transport: hanging}).Transport
	for i := range 100 {
		_, _ = transport.RoundTrip(&http.Request{URL: &url.URL{Host: fmt.Sprint("log", i/99)}}) //nolint:bodyclose // there is no response
	}
	if hanging.requests != parallelRows+1 {
		t.Errorf("%d requests", hanging.requests)
	}
}
