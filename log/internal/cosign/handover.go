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

// Handover returns what to give Tessera in place of the witnesses.
func (ws *Witnesses) Handover() Handover { return Handover{ws} }

// Endpoints implements Tessera's witness group. The host in each URL is the witness's position.
func (h Handover) Endpoints() map[string]note.Verifier {
	endpoints := map[string]note.Verifier{}
	for i, w := range h.witnesses.remotes {
		endpoints["gathered://"+strconv.Itoa(i)] = w.Key
	}
	return endpoints
}

// Satisfied implements Tessera's witness group: it wants every gathered line.
func (h Handover) Satisfied(checkpoint []byte) bool {
	for _, line := range *h.witnesses.gathered.Load() {
		if !bytes.Contains(checkpoint, line) {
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
	lines := *h.witnesses.gathered.Load()
	line, ok := lines[h.witnesses.remotes[i].Witness]
	if !ok {
		return nil, errors.New("this witness did not cosign")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(line))}, nil
}
