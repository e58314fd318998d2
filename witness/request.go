package witness

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	maxProofLines  = 63
	maxRequestSize = policy.MaxCheckpointSize + 4<<10
)

// A request is the body of add-checkpoint. Nothing in it is authenticated.
//
//	old <size>
//	<base64 hash>     one line per hash of the consistency proof
//
//	<signed checkpoint>
type request struct {
	oldSize    uint64        // the size that the sender takes the witness to hold
	proof      []anchor.Hash // from that size to head
	head       policy.Head   // what checkpoint says
	checkpoint []byte
}

func parseRequest(body []byte) (*request, error) {
	preamble, checkpoint, ok := bytes.Cut(body, []byte("\n\n"))
	if !ok {
		return nil, errors.New("expected an old size, proof lines, an empty line and a checkpoint, with LF line ends")
	}
	lines := strings.SplitN(string(preamble), "\n", maxProofLines+2)
	if len(lines) > maxProofLines+1 {
		return nil, fmt.Errorf("more than %d proof lines", maxProofLines)
	}
	oldSize, err := strconv.ParseUint(strings.TrimPrefix(lines[0], "old "), 10, 63)
	if err != nil || lines[0] != fmt.Sprintf("old %d", oldSize) {
		return nil, errors.New(`line 1: expected "old" and a size with no leading zeros`)
	}
	r := &request{oldSize: oldSize, checkpoint: checkpoint}
	for i, line := range lines[1:] {
		h, err := tlog.ParseHash(line)
		if err != nil || h.String() != line {
			return nil, fmt.Errorf("line %d: expected a SHA-256 hash in base64", i+2)
		}
		r.proof = append(r.proof, h)
	}
	r.head, err = policy.ParseHead(checkpoint)
	if err != nil {
		return nil, err
	}
	return r, nil
}
