package otlp

import (
	"net/http"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func notProtobuf() error {
	return refuse(http.StatusBadRequest, "the request is not OTLP in protobuf; check its Content-Type and Content-Encoding")
}

// decodeProtobuf fills in a message, once it has seen that this stays within the limits. It may change wire.
func decodeProtobuf(wire []byte, message proto.Message) error {
	err := vet(wire, message.ProtoReflect().Descriptor(), &meter{}, 1)
	if err != nil {
		return err
	}
	err = proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, message)
	if err != nil {
		return notProtobuf()
	}
	return nil
}

// vet counts the parts of a message, and mends its strings in place.
func vet(wire []byte, message protoreflect.MessageDescriptor, m *meter, depth int) error {
	return eachField(wire, func(number protowire.Number, content []byte) error {
		field := message.Fields().ByNumber(number)
		if field == nil {
			return nil
		}
		if err := m.count(field, depth); err != nil {
			return err
		}
		switch field.Kind() {
		case protoreflect.MessageKind:
			return vet(content, field.Message(), m, depth+1)
		case protoreflect.StringKind:
			mendText(content)
			return m.countControls(content)
		}
		return nil
	})
}

// eachField visits those fields of a message that are messages, strings or bytes.
func eachField(wire []byte, visit func(number protowire.Number, content []byte) error) error {
	for len(wire) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(wire)
		if tagSize < 0 {
			return notProtobuf()
		}
		wire = wire[tagSize:]
		size := protowire.ConsumeFieldValue(number, wireType, wire)
		if size < 0 {
			return notProtobuf()
		}
		if wireType == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(wire)
			if err := visit(number, content); err != nil {
				return err
			}
		}
		wire = wire[size:]
	}
	return nil
}

// mendText puts a question mark for each byte that is not UTF-8. Otherwise one tool's
// binary output, or a string that was cut within a character, would keep a whole batch off the record.
func mendText(text []byte) {
	if utf8.Valid(text) {
		return
	}
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			text[0] = '?'
		}
		text = text[size:]
	}
}
