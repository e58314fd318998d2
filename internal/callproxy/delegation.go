package callproxy

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anchorlog/anchorlog/internal/callwire"
)

// An agent that serves one call and makes another does not copy our headers from the one to the other. So the callee's
// proxy notes what the agent may well pass on, here called clues, and the caller's proxy looks for those. A clue counts
// only while it points to one call. No parent is ever taken from timing, or from a context or trace that calls can share.

// An origin is the call that led to another, and their session. Either may be empty.
type origin struct {
	CallID    string `json:"call,omitempty"`
	SessionID string `json:"session,omitempty"`
}

const (
	// minClueSize keeps out ids such as "1" or "msg-1", which two agents may well both think of.
	minClueSize = 16
	// maxReferences bounds the tasks that are read from one message.
	maxReferences = 32
	// maxFirstMessage bounds the start of a response that is read for the id of a new task.
	maxFirstMessage = 256 << 10

	// The limits of W3C Trace Context.
	maxTraceStateMembers = 32
	maxTraceStateValue   = 256
)

var traceParentSyntax = regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}`)

func clue(kind, id string) string {
	if len(id) < minClueSize {
		return ""
	}
	return kind + " " + id
}

// leaveClues prepares the request with which the agent gets a call.
func (p *Proxy) leaveClues(header http.Header, c *call, served origin) {
	if !traceParentSyntax.MatchString(header.Get("Traceparent")) {
		// The flag says "sampled", which is what a tracer does by default with a request that has no trace.
		var ids [24]byte
		_, _ = rand.Read(ids[:])
		header.Set("Traceparent", "00-"+hex.EncodeToString(ids[:16])+"-"+hex.EncodeToString(ids[16:])+"-01")
		header.Del("Tracestate")
	}
	setTraceState(header, p.encodeOrigin(served))
	p.links.add(served, clue("span", header.Get("Traceparent")), clue("message", c.message.messageID))

	// A task that a second call names is no longer that of one call.
	if c.message.messageID != "" {
		named := []string{clue("task", c.message.taskID)}
		for _, task := range c.message.references[:min(len(c.message.references), maxReferences)] {
			named = append(named, clue("task", task))
		}
		p.links.add(origin{}, named...)
	}
}

// watchForTask makes a clue of the task that a message starts, as soon as the response names it.
func (p *Proxy) watchForTask(resp *http.Response, c *call, served origin) {
	if c.message.messageID == "" || c.message.taskID != "" {
		return
	}
	found := func(first []byte) { p.links.add(served, clue("task", readMessage(first).reported)) }
	resp.Body = &firstMessage{ReadCloser: resp.Body, isStream: mediaTypeOf(resp.Header) == "text/event-stream", found: found}
}

// originOf finds the parent and the session of a call that the agent makes.
func (p *Proxy) originOf(c *call) origin {
	header := c.req.Header
	// An agent that copies every header sends the id of the call that it serves, and that call's own parent.
	from := origin{CallID: cmp.Or(header.Get(callwire.HeaderCall), header.Get(callwire.HeaderParent))}
	if from.CallID == "" {
		from = p.decodeOrigin(traceState(header))
	}
	own := []string{clue("span", header.Get("Traceparent")), clue("message", c.message.messageID)}
	if from.CallID == "" {
		task := c.message.reported
		if len(c.message.references) == 1 {
			task = c.message.references[0]
		}
		from = p.links.find(append(own, clue("task", task))...)
	}
	if from.CallID == "" {
		// These began here. If they come back in a call to this agent, that call is not the parent of the next that has them.
		p.links.add(origin{}, own...)
	}

	sessions := []string{header.Get(callwire.HeaderSession), from.SessionID, c.message.contextID}
	if trace := traceParentSyntax.FindStringSubmatch(header.Get("Traceparent")); trace != nil {
		sessions = append(sessions, trace[1])
	}
	from.SessionID = ""
	if i := slices.IndexFunc(sessions, IsName); i >= 0 {
		from.SessionID = sessions[i]
	}
	if !IsName(from.CallID) {
		from.CallID = ""
	}
	return from
}

// IsName reports whether a record can hold text as an id, and a header can carry it unchanged.
func IsName(text string) bool {
	return text != "" && len(text) <= 256 && utf8.ValidString(text) && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// traceStateKey starts our member of the header tracestate, which tracers pass on unchanged.
const traceStateKey = "anchorlog="

// encodeOrigin returns PARTY.CALL.SESSION, or "" if that is too long. The party is named since
// another's member may reach the agent by a way without proxies, and would name the wrong call.
func (p *Proxy) encodeOrigin(o origin) string {
	encode := base64.RawURLEncoding.EncodeToString
	value := p.partyTag() + encode([]byte(o.CallID)) + "." + encode([]byte(o.SessionID))
	if len(value) > maxTraceStateValue {
		return ""
	}
	return value
}

func (p *Proxy) decodeOrigin(value string) origin {
	ids, isOwn := strings.CutPrefix(value, p.partyTag())
	encodedCall, encodedSession, _ := strings.Cut(ids, ".")
	callID, callErr := base64.RawURLEncoding.DecodeString(encodedCall)
	sessionID, sessionErr := base64.RawURLEncoding.DecodeString(encodedSession)
	if !isOwn || callErr != nil || sessionErr != nil {
		return origin{}
	}
	return origin{string(callID), string(sessionID)}
}

func (p *Proxy) partyTag() string { return shortHash(p.DID())[:8] + "." }

func traceStateMembers(header http.Header) []string {
	var members []string
	for member := range strings.SplitSeq(strings.Join(header.Values("Tracestate"), ","), ",") {
		if member = strings.TrimSpace(member); member != "" {
			members = append(members, member)
		}
	}
	return members
}

func isOurMember(member string) bool { return strings.HasPrefix(member, traceStateKey) }

// traceState returns the value of our member, or "".
func traceState(header http.Header) string {
	members := traceStateMembers(header)
	if i := slices.IndexFunc(members, isOurMember); i >= 0 {
		return strings.TrimPrefix(members[i], traceStateKey)
	}
	return ""
}

// setTraceState replaces our member, or takes it out if value is empty.
func setTraceState(header http.Header, value string) {
	members := slices.DeleteFunc(traceStateMembers(header), isOurMember)
	if value != "" {
		members = slices.Insert(members, 0, traceStateKey+value)
	}
	header.Del("Tracestate")
	if len(members) > 0 {
		header.Set("Tracestate", strings.Join(members[:min(len(members), maxTraceStateMembers)], ","))
	}
}

// A firstMessage passes a body on, and shows found the whole of it or, of a stream, the first line of data.
type firstMessage struct {
	io.ReadCloser
	isStream bool
	start    []byte
	// found is nil once it has been called, or the start is too long.
	found func([]byte)
}

var firstData = regexp.MustCompile(`(?m)^data:(.*)\n`)

func (f *firstMessage) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if f.found == nil {
		return n, err
	}
	f.start = append(f.start, p[:n]...)
	var data [][]byte
	if f.isStream && bytes.IndexByte(p[:n], '\n') >= 0 {
		data = firstData.FindSubmatch(f.start)
	}
	switch {
	case data != nil:
		f.found(data[1])
	case err != nil:
		f.found(f.start)
	case len(f.start) <= maxFirstMessage:
		return n, err
	}
	f.found, f.start = nil, nil
	return n, err
}
