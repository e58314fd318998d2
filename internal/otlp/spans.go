package otlp

import (
	"encoding/hex"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// A spanDetail is all of a span. It is an event's detail, or an action's context.
// What tells a reader most comes first, since listings cut long records short.
type spanDetail struct {
	Name          string            `json:"name"`
	Status        string            `json:"status,omitempty"`
	StatusMessage string            `json:"statusMessage,omitempty"`
	Attributes    attributes        `json:"attributes,omitempty"`
	Events        []spanEventDetail `json:"events,omitempty"`
	Links         []linkDetail      `json:"links,omitempty"`
	Kind          string            `json:"kind,omitempty"`
	Start         string            `json:"start,omitempty"`
	End           string            `json:"end,omitempty"`
	SessionID     string            `json:"sessionId,omitempty"`
	place
	ParentSpanID      string `json:"parentSpanId,omitempty"`
	DroppedAttributes uint32 `json:"droppedAttributesCount,omitempty"`
	DroppedEvents     uint32 `json:"droppedEventsCount,omitempty"`
	DroppedLinks      uint32 `json:"droppedLinksCount,omitempty"`
	origin
}

// A place names a span within a trace.
type place struct {
	TraceID    string `json:"traceId,omitempty"`
	SpanID     string `json:"spanId,omitempty"`
	TraceState string `json:"traceState,omitempty"`
	Flags      uint32 `json:"flags,omitempty"`
}

func newPlace(traceID, spanID []byte, traceState string, flags uint32) place {
	return place{hex.EncodeToString(traceID), hex.EncodeToString(spanID), traceState, flags}
}

type spanEventDetail struct {
	Name              string     `json:"name"`
	Time              string     `json:"time,omitempty"`
	Attributes        attributes `json:"attributes,omitempty"`
	DroppedAttributes uint32     `json:"droppedAttributesCount,omitempty"`
}

type linkDetail struct {
	place
	Attributes        attributes `json:"attributes,omitempty"`
	DroppedAttributes uint32     `json:"droppedAttributesCount,omitempty"`
}

// recordTraces makes a record of each span in a request.
func recordTraces(content []byte, e encoding, w *writer) error {
	var traces tracepb.TracesData
	if err := e.decode(content, &traces); err != nil {
		return err
	}
	var groups []group[*tracepb.Span]
	for _, resource := range traces.GetResourceSpans() {
		program := newOrigin(resource.GetResource(), resource.GetSchemaUrl())
		for _, scope := range resource.GetScopeSpans() {
			if len(scope.GetSpans()) > 0 {
				groups = append(groups, group[*tracepb.Span]{program.withScope(scope.GetScope(), scope.GetSchemaUrl()), scope.GetSpans()})
			}
		}
	}
	return writeGroups(groups, spanRecord, w)
}

func spanRecord(span *tracepb.Span, from origin) record {
	detail := newSpanDetail(span, from)
	if isToolCall(detail) {
		return record{Action: newAction(detail, span.GetStartTimeUnixNano()), Decision: newDecision(detail)}
	}
	return record{Event: "otlp.span", Detail: detail}
}

func newSpanDetail(span *tracepb.Span, from origin) *spanDetail {
	detail := &spanDetail{
		Name:              span.GetName(),
		Status:            enumText(span.GetStatus().GetCode(), "STATUS_CODE_"),
		StatusMessage:     span.GetStatus().GetMessage(),
		Attributes:        newAttributes(span.GetAttributes()),
		Kind:              enumText(span.GetKind(), "SPAN_KIND_"),
		Start:             timeText(span.GetStartTimeUnixNano()),
		End:               timeText(span.GetEndTimeUnixNano()),
		place:             newPlace(span.GetTraceId(), span.GetSpanId(), span.GetTraceState(), span.GetFlags()),
		ParentSpanID:      hex.EncodeToString(span.GetParentSpanId()),
		DroppedAttributes: span.GetDroppedAttributesCount(),
		DroppedEvents:     span.GetDroppedEventsCount(),
		DroppedLinks:      span.GetDroppedLinksCount(),
		origin:            from,
	}
	detail.SessionID = from.sessionOf(detail.Attributes, detail.TraceID)
	for _, event := range span.GetEvents() {
		detail.Events = append(detail.Events, spanEventDetail{
			Name:              event.GetName(),
			Time:              timeText(event.GetTimeUnixNano()),
			Attributes:        newAttributes(event.GetAttributes()),
			DroppedAttributes: event.GetDroppedAttributesCount(),
		})
	}
	for _, link := range span.GetLinks() {
		detail.Links = append(detail.Links, linkDetail{
			place:             newPlace(link.GetTraceId(), link.GetSpanId(), link.GetTraceState(), link.GetFlags()),
			Attributes:        newAttributes(link.GetAttributes()),
			DroppedAttributes: link.GetDroppedAttributesCount(),
		})
	}
	return detail
}
