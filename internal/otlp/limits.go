package otlp

import (
	"net/http"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// DefaultMaxSize is the usual limit on a request's body, in bytes, both as it is sent and once it is inflated.
const DefaultMaxSize = 32 << 20

// Limits on one request.
const (
	// maxItems limits the spans or log records. An empty one takes 2 bytes to send, and hundreds to hold.
	maxItems = 50_000
	// maxParts limits the messages and the strings in lists. A plain attribute is two messages.
	maxParts = 1_000_000
	// maxDepth limits how deep messages lie within each other. It keeps a record within the 10,000 levels that encoding/json reads.
	maxDepth = 9_000
	// maxControls limits the control characters in protobuf's strings. Each takes six bytes in a record, as it would in JSON.
	maxControls = 5_000_000
	// Each record repeats its resource and scope. Those copies may come to this many times the limit on a body.
	repeatedPerBody = 4
)

// Limits on all requests together.
const (
	// The bodies that are held at one time may come to this many times the limit on one.
	heldPerBody = 3
	// maxWaiting limits the requests that have been read, and are not yet answered.
	maxWaiting = 256
	// maxTurnWait is well under the 10 seconds after which exporters give up, so that they hear the advice to try again.
	maxTurnWait = 5 * time.Second
)

// A meter counts what decoding a request will have to hold.
type meter struct {
	items, parts, controls int
}

// count adds one value of a field, which lies depth messages deep.
func (m *meter) count(field protoreflect.FieldDescriptor, depth int) error {
	if field.Kind() == protoreflect.MessageKind || field.IsList() {
		m.parts++
	}
	if field.Name() == "spans" || field.Name() == "log_records" {
		m.items++
	}
	switch {
	case m.items > maxItems:
		return tooLarge("the request has more than %d spans or log records", maxItems)
	case m.parts > maxParts:
		return tooLarge("the request has more than %d attributes, values and other parts", maxParts)
	case depth > maxDepth:
		return refuse(http.StatusBadRequest, "a value in the request is nested more than %d messages deep", maxDepth)
	}
	return nil
}

// countControls adds a string's control characters, less the usual ones, which take only two bytes in a record.
func (m *meter) countControls(text []byte) error {
	for _, c := range text {
		if c < ' ' && c != '\n' && c != '\r' && c != '\t' {
			m.controls++
		}
	}
	if m.controls > maxControls {
		return tooLarge("the request's strings have more than %d control characters", maxControls)
	}
	return nil
}
