package otlp

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/anchorlog/anchorlog/internal/textfile"
)

// An encoding is one of OTLP's two content types.
type encoding string

const (
	asProtobuf encoding = "application/x-protobuf"
	asJSON     encoding = "application/json"
)

// encodingOf returns a request's encoding. If it has neither, it is answered in JSON, which people can read.
func encodingOf(req *http.Request) (e encoding, isKnown bool) {
	mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	if encoding(mediaType) == asProtobuf {
		return asProtobuf, true
	}
	return asJSON, encoding(mediaType) == asJSON
}

// decode fills in a message. It may change body.
func (e encoding) decode(body []byte, message proto.Message) error {
	if e == asJSON {
		return decodeJSON(body, message)
	}
	return decodeProtobuf(body, message)
}

// isEmpty is true of a body without content, such as {} or {"resourceSpans":[]}.
func (e encoding) isEmpty(body []byte) bool {
	if e == asProtobuf {
		return len(body) == 0
	}
	const longestEmpty = 1 << 10
	if len(body) > longestEmpty {
		return false
	}
	text, _ := textfile.Decode(body) // decoding the request reports a fault
	var lists map[string][]any
	if json.Unmarshal(text, &lists) != nil {
		return false
	}
	for _, list := range lists {
		if len(list) > 0 {
			return false
		}
	}
	return true
}

// A refusal is an error with its HTTP status. Its text never quotes a body, which could hold secrets.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, text: fmt.Sprintf(format, args...)}
}

func tooLarge(format string, args ...any) error {
	return refuse(http.StatusRequestEntityTooLarge, format+"; have the exporter send smaller batches", args...)
}

// tryLater is a refusal after which exporters send the request again. OTLP allows 429 too, which not all of them retry.
func tryLater(format string, args ...any) error {
	return refuse(http.StatusServiceUnavailable, format, args...)
}

// A partial is what an accepted request's sender should know. The zero value is a full success.
type partial struct {
	// rejected counts the spans, log records or data points that are not in the chain.
	rejected int
	message  string
}

// accept sends an Export…ServiceResponse. rejectedName is the JSON name of its count.
func (e encoding) accept(w http.ResponseWriter, rejectedName string, p partial) {
	var wire []byte
	object := map[string]any{}
	if p != (partial{}) {
		const partialSuccessField, rejectedField, messageField = 1, 1, 2
		inner := protowire.AppendTag(nil, rejectedField, protowire.VarintType)
		inner = protowire.AppendVarint(inner, uint64(p.rejected))
		inner = appendField(inner, messageField, p.message)
		wire = appendField(nil, partialSuccessField, string(inner))
		object["partialSuccess"] = map[string]string{rejectedName: strconv.Itoa(p.rejected), "errorMessage": p.message}
	}
	e.send(w, http.StatusOK, wire, object)
}

// refuse sends a google.rpc.Status, of which OTLP uses only the message.
func (e encoding) refuse(w http.ResponseWriter, r *refusal) {
	switch r.status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	}
	const messageField = 2
	text := strings.ToValidUTF8(r.text, "?")
	e.send(w, r.status, appendField(nil, messageField, text), map[string]any{"message": text})
}

// send is given an answer in both encodings.
func (e encoding) send(w http.ResponseWriter, status int, wire []byte, object map[string]any) {
	body := wire
	if e == asJSON {
		body, _ = json.Marshal(object) // strings always encode
	}
	w.Header().Set("Content-Type", string(e))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the sender may have left
}

func appendField(wire []byte, number protowire.Number, content string) []byte {
	wire = protowire.AppendTag(wire, number, protowire.BytesType)
	return protowire.AppendString(wire, content)
}
