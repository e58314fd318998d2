package callwire

// The events of the chain records that go with call records. A released store ignores them.
const (
	// OpenEvent has an Open as its detail.
	OpenEvent = "a2a.open"
	// DocumentEvent has a Document as its detail.
	DocumentEvent = "a2a.document"
)

// An Open says that calls are still under way, so that a party is not taken to deny them before it can record them.
type Open struct {
	Calls []OpenCall `json:"calls"`
}

// An OpenCall names a call that is under way, and the side that the chain's party has in it.
type OpenCall struct {
	CallID    string `json:"callId"`
	CallerDID string `json:"callerDid"`
	CalleeDID string `json:"calleeDid"`
	Role      string `json:"role"`
}

// A Document is a did:web's document: the party's own, which it can then not disown, or the other side's as the party saw it.
type Document struct {
	DID string `json:"did"`
	// Source is the document as it was published.
	Source []byte `json:"sourceBase64"`
}
