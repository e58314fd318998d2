package otlp

import (
	"cmp"
	"encoding/json"

	"github.com/dustin/go-humanize"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	"github.com/anchorlog/anchorlog/internal/compose"
)

// sessionNames are the attributes that can name a session, best first.
var sessionNames = []string{"gen_ai.conversation.id", "session.id", "mcp.session.id"}

// An origin is where a span or log record comes from: the library, which OTLP calls its scope, and the program, its resource.
// Every record has its own copy, so that it can be disclosed or erased by itself.
type origin struct {
	Scope    json.RawMessage `json:"scope,omitempty"`
	Resource json.RawMessage `json:"resource,omitempty"`

	service string // the resource's service.name
	session string // the resource's session, if it names one
}

type resourceDetail struct {
	Attributes        attributes     `json:"attributes,omitempty"`
	DroppedAttributes uint32         `json:"droppedAttributesCount,omitempty"`
	Entities          []entityDetail `json:"entityRefs,omitempty"`
	SchemaURL         string         `json:"schemaUrl,omitempty"`
}

type entityDetail struct {
	Type            string   `json:"type,omitempty"`
	IDKeys          []string `json:"idKeys,omitempty"`
	DescriptionKeys []string `json:"descriptionKeys,omitempty"`
	SchemaURL       string   `json:"schemaUrl,omitempty"`
}

type scopeDetail struct {
	Name              string     `json:"name,omitempty"`
	Version           string     `json:"version,omitempty"`
	Attributes        attributes `json:"attributes,omitempty"`
	DroppedAttributes uint32     `json:"droppedAttributesCount,omitempty"`
	SchemaURL         string     `json:"schemaUrl,omitempty"`
}

// newOrigin returns an origin that has no scope yet.
func newOrigin(resource *resourcepb.Resource, schemaURL string) origin {
	detail := resourceDetail{
		Attributes:        newAttributes(resource.GetAttributes()),
		DroppedAttributes: resource.GetDroppedAttributesCount(),
		SchemaURL:         schemaURL,
	}
	for _, ref := range resource.GetEntityRefs() {
		detail.Entities = append(detail.Entities, entityDetail{ref.GetType(), ref.GetIdKeys(), ref.GetDescriptionKeys(), ref.GetSchemaUrl()})
	}
	return origin{
		Resource: encodeUnlessEmpty(detail),
		service:  detail.Attributes.text("service.name"),
		session:  detail.Attributes.text(sessionNames...),
	}
}

func (o origin) withScope(scope *commonpb.InstrumentationScope, schemaURL string) origin {
	o.Scope = encodeUnlessEmpty(scopeDetail{
		Name:              scope.GetName(),
		Version:           scope.GetVersion(),
		Attributes:        newAttributes(scope.GetAttributes()),
		DroppedAttributes: scope.GetDroppedAttributesCount(),
		SchemaURL:         schemaURL,
	})
	return o
}

// sessionOf returns the session of a span or log record. Failing any other it is the trace, which keeps one task's records together.
func (o origin) sessionOf(a attributes, traceID string) string {
	return cmp.Or(a.text(sessionNames...), o.session, traceID)
}

func encodeUnlessEmpty(detail any) json.RawMessage {
	raw := compose.Raw(detail) // plainValue returns only what encodes
	if string(raw) == "{}" {
		return nil
	}
	return raw
}

// A group is the spans or log records that have one origin.
type group[Item any] struct {
	origin origin
	items  []Item
}

// writeGroups makes a record of each item. It writes nothing if the copies of the origins would be too large.
func writeGroups[Item any](groups []group[Item], newRecord func(Item, origin) record, w *writer) error {
	var repeated int64
	for _, g := range groups {
		repeated += int64(len(g.items)) * int64(len(g.origin.Resource)+len(g.origin.Scope))
	}
	if repeated > w.maxRepeated {
		return tooLarge("each record repeats its resource and scope, which for this request comes to more than %s",
			humanize.IBytes(uint64(w.maxRepeated)))
	}
	for _, g := range groups {
		for _, item := range g.items {
			if err := w.add(newRecord(item, g.origin)); err != nil {
				return err
			}
		}
	}
	return nil
}
