package otlp

import (
	"cmp"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
)

// A logDetail is all of a log record, with what tells a reader most at its start.
type logDetail struct {
	Name           string     `json:"name,omitempty"`
	Body           any        `json:"body,omitempty"`
	Attributes     attributes `json:"attributes,omitempty"`
	SeverityText   string     `json:"severityText,omitempty"`
	SeverityNumber int32      `json:"severityNumber,omitempty"`
	Time           string     `json:"time,omitempty"`
	ObservedTime   string     `json:"observedTime,omitempty"`
	SessionID      string     `json:"sessionId,omitempty"`
	place
	DroppedAttributes uint32 `json:"droppedAttributesCount,omitempty"`
	origin
}

// recordLogs makes a record of each log record in a request.
func recordLogs(content []byte, e encoding, w *writer) error {
	var logs logspb.LogsData
	if err := e.decode(content, &logs); err != nil {
		return err
	}
	var groups []group[*logspb.LogRecord]
	for _, resource := range logs.GetResourceLogs() {
		program := newOrigin(resource.GetResource(), resource.GetSchemaUrl())
		for _, scope := range resource.GetScopeLogs() {
			if len(scope.GetLogRecords()) > 0 {
				from := program.withScope(scope.GetScope(), scope.GetSchemaUrl())
				groups = append(groups, group[*logspb.LogRecord]{from, scope.GetLogRecords()})
			}
		}
	}
	return writeGroups(groups, logRecord, w)
}

func logRecord(log *logspb.LogRecord, from origin) record {
	detail := &logDetail{
		Body:              plainValue("body", log.GetBody()),
		Attributes:        newAttributes(log.GetAttributes()),
		SeverityText:      log.GetSeverityText(),
		SeverityNumber:    int32(log.GetSeverityNumber()),
		Time:              timeText(log.GetTimeUnixNano()),
		ObservedTime:      timeText(log.GetObservedTimeUnixNano()),
		place:             newPlace(log.GetTraceId(), log.GetSpanId(), "", log.GetFlags()),
		DroppedAttributes: log.GetDroppedAttributesCount(),
		origin:            from,
	}
	// Older libraries name an event in an attribute.
	detail.Name = cmp.Or(log.GetEventName(), detail.Attributes.text("event.name"))
	detail.SessionID = from.sessionOf(detail.Attributes, detail.TraceID)
	return record{Event: "otlp.log", Detail: detail}
}
