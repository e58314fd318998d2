package cosign

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/mod/sumdb/note"
)

// A Handover gets the cosignatures of the last [Witnesses.Gather] into the checkpoint
// that Tessera publishes. Tessera takes them only from its own witness client, so
// the handover poses as that client's witness group and as its transport. No request
// leaves the process, and no answer is ever the 409 that the client can crash on.
type Handover struct {
	witnesses *Witnesses
}

// A gatheredLine is one witness's cosignature.
type gatheredLine struct {
	key  note.Verifier
	line []byte
}

// Handover returns what to give Tessera in place of the witnesses.
func (ws *Witnesses) Handover() Handover { return Handover{ws} }

// Endpoints implements Tessera's witness group. The host in each URL is the position of a gathered line.
// Tessera asks anew for each checkpoint, after that has been signed.
func (h Handover) Endpoints() map[string]note.Verifier {
	endpoints := map[string]note.Verifier{}
	for i, gathered := range h.lines() {
		endpoints["gathered://"+strconv.Itoa(i)] = gathered.key
	}
	return endpoints
}

// Satisfied implements Tessera's witness group: it wants every gathered line.
func (h Handover) Satisfied(checkpoint []byte) bool {
	for _, gathered := range h.lines() {
		if !bytes.Contains(checkpoint, gathered.line) {
			return false
		}
	}
	h.witnesses.cfg.Publishing.Raise()
	return true
}

// RoundTrip answers for a witness with the line that it gave.
func (h Handover) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	i, err := strconv.Atoi(req.URL.Host)
	if err != nil {
		return nil, err
	}
	lines := h.lines()
	if i >= len(lines) {
		return nil, errors.New("a later checkpoint has been cosigned")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(lines[i].line))}, nil
}

func (h Handover) lines() []gatheredLine {
	lines := h.witnesses.gathered.Load()
	if lines == nil {
		return nil
	}
	return *lines
}
