// Package batch has the formats of the log's route for many statements in one request (section 8.8 of the specification).
//
// This file has the request and the answer. proof.go has the one proof that all statements under a checkpoint share,
// and turns it into an ordinary receipt for each.
package batch

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

const (
	// Path is where a log takes batches.
	Path = "/v1/batches"
	// ContentType is that of a request.
	ContentType = "application/octet-stream"

	// MaxStatements is the most that a request has.
	MaxStatements = 256
	// MaxRequestSize is what common proxies let through.
	MaxRequestSize = 1 << 20
	// MaxCheckpointBytes bounds an answer's checkpoints together. With proofs and problems, it stays within MaxAnswerSize.
	MaxCheckpointBytes = 2 << 20
	// MaxAnswerSize is the most that a client reads.
	MaxAnswerSize = 8 << 20

	lengthSize = 2
)

// ErrTooMany means that a request has more than [MaxStatements].
var ErrTooMany = errors.New("the batch has too many statements")

// Append adds a statement to a request.
func Append(request, statement []byte) []byte {
	request = binary.BigEndian.AppendUint16(request, uint16(len(statement)))
	return append(request, statement...)
}

// HasRoom reports whether a request of so many statements and bytes can take any one more.
func HasRoom(statements, size int) bool {
	return statements < MaxStatements && size+(statements+1)*lengthSize+anchor.MaxStatementSize <= MaxRequestSize
}

// Split returns a request's statements, unchecked. They refer to request.
func Split(request []byte) ([][]byte, error) {
	var statements [][]byte
	for len(request) > 0 || statements == nil {
		if len(statements) == MaxStatements {
			return nil, ErrTooMany
		}
		end := lengthSize
		if len(request) >= lengthSize {
			end += int(binary.BigEndian.Uint16(request))
		}
		if len(request) < end {
			return nil, fmt.Errorf("statement %d of the batch is missing or cut short; put each after its length, in two bytes",
				len(statements)+1)
		}
		statements = append(statements, request[lengthSize:end:end])
		request = request[end:]
	}
	return statements, nil
}

// An Answer has a result for each statement of a request, in the same order.
type Answer struct {
	Results []Result `json:"results"`
	Proofs  []Proof  `json:"proofs"`
}

// A Result has either of its fields.
type Result struct {
	Logged  *Place   `json:"logged,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// A Place is a statement's index in the log, and the position in [Answer.Proofs] of the proof that covers it.
type Place struct {
	Index uint64 `json:"index"`
	Proof int    `json:"proof"`
}

// A Problem is the refusal that the statement would have got alone, with its Retry-After header in seconds.
type Problem struct {
	Title      string `json:"title"`
	Status     int    `json:"status"`
	Reason     string `json:"reason"`
	Detail     string `json:"detail"`
	RetryAfter uint32 `json:"retryAfter,omitempty"`
}

// A Proof shows that some leaves are under a checkpoint.
type Proof struct {
	Checkpoint string        `json:"checkpoint"`
	Hashes     []anchor.Hash `json:"hashes"`
}

// Open reads the answer to a request of these statements, and checks each proof against the root in its checkpoint.
// It returns a result for each statement, with a receipt or nil. The checkpoints' signatures are left for the caller to check.
func Open(body []byte, statements [][]byte) ([]Result, []*anchor.Receipt, error) {
	var answer Answer
	if err := json.Unmarshal(body, &answer); err != nil {
		return nil, nil, err
	}
	covered, err := answer.leavesByProof(statements)
	if err != nil {
		return nil, nil, err
	}
	receipts := make([]*anchor.Receipt, len(statements))
	for n, proof := range answer.Proofs {
		checkpoint := []byte(proof.Checkpoint)
		head, err := policy.ParseHead(checkpoint)
		if err != nil {
			return nil, nil, err
		}
		paths, err := verify(head, covered[n], proof.Hashes)
		if err != nil {
			return nil, nil, err
		}
		for i, result := range answer.Results {
			if result.Logged != nil && result.Logged.Proof == n {
				index := result.Logged.Index
				receipts[i] = &anchor.Receipt{Leaf: statements[i], Index: index, Proof: paths[index], Checkpoint: checkpoint}
			}
		}
	}
	return answer.Results, receipts, nil
}

// leavesByProof checks the form of the results, and returns the leaves that each proof has to cover.
func (a *Answer) leavesByProof(statements [][]byte) ([][]Leaf, error) {
	if len(a.Results) != len(statements) || len(a.Proofs) > len(statements) {
		return nil, fmt.Errorf("%d statements got %d results and %d proofs", len(statements), len(a.Results), len(a.Proofs))
	}
	covered := make([][]Leaf, len(a.Proofs))
	for i, result := range a.Results {
		place, problem := result.Logged, result.Problem
		switch {
		case place == nil && problem != nil && problem.Status >= http.StatusBadRequest:
		case problem == nil && place != nil && place.Proof >= 0 && place.Proof < len(a.Proofs):
			covered[place.Proof] = append(covered[place.Proof], Leaf{place.Index, anchor.LeafHash(statements[i])})
		default:
			return nil, fmt.Errorf("result %d has neither a place under a proof nor a refusal", i+1)
		}
	}
	return covered, nil
}
