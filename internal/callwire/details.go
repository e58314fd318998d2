package callwire

// The namespaces of a record's extensions that hold its Details. Each side has its own,
// because a released store demands that an extension is the same in both records if both have it.
const (
	CallerNamespace = "anchorlog.caller"
	CalleeNamespace = "anchorlog.callee"
)

// Namespace returns that of a record whose role is "caller" or "callee".
func Namespace(role string) string {
	if role == "caller" {
		return CallerNamespace
	}
	return CalleeNamespace
}

// Anonymous stands in a record for the other side of a call, if that has no DID.
const Anonymous = "did:anchorlog:anonymous"

// A Request says what was asked, beside the body.
type Request struct {
	Method string `json:"method"`
	// Path is escaped as it was sent, and has no query.
	Path string `json:"path"`
	// QueryHash is the SHA-256 of the query, if there is one. A query may hold a secret.
	QueryHash string `json:"queryHash,omitempty"`
}

// Details are what one side saw of an HTTP call, beyond the fields of a record. A released recorder writes none.
type Details struct {
	Request
	// ServedPath is the path at which the request reached the callee, if that is another than the one that the caller signed.
	ServedPath string `json:"servedPath,omitempty"`
	// Note is the id of the call's note in the recorder's journal. By it, a recorder sees after a crash what it has recorded.
	Note string `json:"note,omitempty"`
	// Proof is the other side's, in its compact form.
	Proof string `json:"proof,omitempty"`
	// OneSided says that the other side showed no sign of recording the call.
	OneSided bool `json:"oneSided,omitempty"`
	// Recovered says that the record was written after a crash, from a note that has no outcome.
	Recovered bool `json:"recovered,omitempty"`

	// HTTPStatus is the response's, if one began.
	HTTPStatus int `json:"httpStatus,omitempty"`
	// PlainStatus is the status that a released recorder would have given, if that is another than the record's.
	PlainStatus string `json:"plainStatus,omitempty"`
	// OutputSize is how many bytes of the response's body passed.
	OutputSize int64 `json:"outputSize,omitempty"`
	// Cut says that the body did not reach its end, so that the record's output is only the start of it.
	Cut bool `json:"cut,omitempty"`
	// ThroughFinal is the SHA-256 of an event stream up to the end of its final event, if that passed.
	ThroughFinal string `json:"throughFinal,omitempty"`

	// TaskID and ContextID link the calls that send, poll and cancel one task.
	TaskID    string `json:"taskId,omitempty"`
	ContextID string `json:"contextId,omitempty"`
}
