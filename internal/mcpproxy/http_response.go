package mcpproxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"strings"
)

var errInflatesTooFar = fmt.Errorf("a compressed message inflates to more than %d MiB, the limit", maxMessageSize>>20)

// readResponse records the answers in a response, or arranges for that as they stream. An error fails the request.
func (x *exchange) readResponse(resp *http.Response) error {
	isSuccess := resp.StatusCode/100 == 2
	isOnlyAccepted := resp.StatusCode == http.StatusAccepted || (isSuccess && x.isForStream)
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		return errors.New("it switches to another protocol, which cannot be recorded")
	case isOnlyAccepted && x.hasSession:
		x.whyUnanswered = "" // the answers come on the session's stream
	case !isSuccess:
		x.whyUnanswered = fmt.Sprintf("the server sent HTTP status %d", resp.StatusCode)
	case x.req.Method == http.MethodDelete && x.hasSession:
		x.proxy.observer.giveUpScope(x.channel.scope, "the client ended the session")
	}
	if err := x.keepRedirectHere(resp); err != nil {
		return err
	}

	// We ask for no compression. If a server uses it anyway, the client gets the plain bytes.
	isCompressed := encodingOf(resp.Header) != "" && resp.Body != http.NoBody
	if isCompressed {
		inflated, err := inflate(encodingOf(resp.Header), resp.Body)
		if err != nil {
			return fmt.Errorf("its response cannot be read: %w", err)
		}
		resp.Header.Del("Content-Encoding")
		replaceBody(resp, inflated)
		forgetLength(resp)
	}

	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	if mediaType == "text/event-stream" {
		replaceBody(resp, &eventReader{in: resp.Body, exchange: x, isCompressed: isCompressed})
		forgetLength(resp)
		return nil
	}
	return x.readWholeResponse(resp, isSuccess && !isOnlyAccepted, isCompressed)
}

func (x *exchange) readWholeResponse(resp *http.Response, shouldBeMCP, isCompressed bool) error {
	observer := x.proxy.observer
	text, err := readBounded(resp.Body)
	switch {
	case errors.Is(err, errTooLong) && isCompressed:
		return errInflatesTooFar
	case errors.Is(err, errTooLong):
		x.whyUnanswered = "the response was too long to read"
		observer.fromServer(x.channel, oversizeFrame(text)).wait()
		replaceBody(resp, io.MultiReader(bytes.NewReader(text), resp.Body))
		return nil
	case err != nil:
		return err
	case shouldBeMCP:
		observer.fromServer(x.channel, readFrame(text)).wait()
	default:
		observer.takeAnswers(x.channel, readFrame(text)).wait()
	}
	replaceBody(resp, bytes.NewReader(text))
	return nil
}

// replaceBody keeps the way to close the old body.
func replaceBody(resp *http.Response, body io.Reader) {
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
}

func forgetLength(resp *http.Response) {
	resp.ContentLength = -1
	resp.Header.Del("Content-Length")
}

// keepRedirectHere keeps a redirect from leading the client round the proxy, to call unrecorded.
func (x *exchange) keepRedirectHere(resp *http.Response) error {
	location := resp.Header.Get("Location")
	if resp.StatusCode/100 != 3 || location == "" {
		return nil
	}
	to, err := x.target.Parse(location)
	if err != nil {
		return errors.New("it redirects to something that is not a URL")
	}
	if to.Scheme != x.target.Scheme || !strings.EqualFold(to.Host, x.target.Host) || !x.proxy.isEndpoint(to.Path) {
		return fmt.Errorf("it redirects to %s://%s%s; point the proxy at that URL if you trust it", to.Scheme, to.Host, to.EscapedPath())
	}
	resp.Header.Set("Location", to.RequestURI())
	return nil
}

// announceEndpoint takes the data of an endpoint event, which is where an HTTP+SSE client is to send its requests.
// It returns data that leads there through the proxy.
func (x *exchange) announceEndpoint(data string) (string, error) {
	to, err := x.target.Parse(strings.TrimSpace(data))
	// A path that starts with two slashes would name a host.
	if err != nil || !strings.HasPrefix(to.RequestURI(), "/") || strings.HasPrefix(to.RequestURI(), "//") {
		return "", errors.New("the server's endpoint event has no usable URL")
	}
	if !strings.EqualFold(to.Host, x.target.Host) {
		slog.Warn("the server's endpoint event names another host; requests go to that path on the proxy's own server", "host", to.Host)
	}
	x.forgetEndpoint()
	x.channel.session = x.channel.scope
	x.endpoint = endpointKey(to)
	x.proxy.endpoints.Store(x.endpoint, *x.channel)
	forClient, err := x.req.URL.Parse(data)
	if err == nil && forClient.Host == "" && forClient.RequestURI() == to.RequestURI() {
		return data, nil
	}
	return to.RequestURI(), nil
}

// forgetEndpoint leaves the entry alone if a newer stream has taken it over.
func (x *exchange) forgetEndpoint() { x.proxy.endpoints.CompareAndDelete(x.endpoint, *x.channel) }

// markResumable notes an event's id, with which the client may ask for the rest of the stream in another request.
func (x *exchange) markResumable(eventID string) {
	x.whyUnanswered = ""
	if !x.hasSession {
		x.proxy.scopes.Add(eventKey(eventID), x.channel.scope)
	}
}
