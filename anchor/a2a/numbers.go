package a2a

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
)

const (
	numbersFile        = "a2a-numbers.json"
	numbersVersion     = 1
	maxNumbersFileSize = 4096
	// saveEvery is how many records a chain gains between two writes of numbersFile.
	saveEvery = 256
	// savedDocuments is as many hashes as surely fit in numbersFile.
	savedDocuments = 32
)

// numbers are the highest sequence numbers that a party has used in a chain, up to a position.
// The chain is the truth: numbersFile only saves reading all of it after a restart.
type numbers struct {
	Version int
	// Party is the DID whose records were counted.
	Party string
	// At is how far the chain has been read.
	At oatr.Position
	// Caller and Callee are the highest number in each role, or 0.
	Caller, Callee uint64
	// Documents are the hashes of the latest DID documents in the chain. One that is not listed may be there all the same.
	Documents []string `json:",omitempty"`
}

// noNumbers returns a party's numbers at the start of a chain.
func noNumbers(party string) numbers { return numbers{Version: numbersVersion, Party: party} }

// loadNumbers returns the saved numbers, or those at the start of the chain if the file is of no use.
func loadNumbers(home, party string) numbers {
	file, err := durable.ReadFile(filepath.Join(home, numbersFile), maxNumbersFileSize)
	if err != nil {
		return noNumbers(party)
	}
	var saved numbers
	err = json.Unmarshal(file, &saved)
	if err != nil || saved.Version != numbersVersion || saved.Party != party {
		return noNumbers(party)
	}
	return saved
}

func (n *numbers) next(role Role) uint64 {
	if role == Callee {
		return n.Callee + 1
	}
	return n.Caller + 1
}

// include counts a record of the party.
func (n *numbers) include(r *Record) {
	n.Caller = max(n.Caller, r.CallerSequence)
	n.Callee = max(n.Callee, r.CalleeSequence)
}

func (n *numbers) includeDocument(source []byte) {
	newest := n.Documents[max(0, len(n.Documents)-maxKnownDocuments):]
	n.Documents = append(slices.Clone(newest), hashBytes(source))
}

// saveNumbersIfDue writes numbersFile once in saveEvery records. The caller holds rec.mu and the home's lock.
func (rec *Recorder) saveNumbersIfDue() {
	if rec.numbers.At.Records-rec.savedAt < saveEvery {
		return
	}
	rec.savedAt = rec.numbers.At.Records
	saved := rec.numbers
	saved.Documents = saved.Documents[max(0, len(saved.Documents)-savedDocuments):]
	file, _ := json.Marshal(saved)
	_ = durable.WriteFile(filepath.Join(rec.home, numbersFile), file, 0o600) // only a cache
}

// catchUp brings rec.numbers up to the end of the chain, to which other processes may have appended.
// The caller holds rec.mu and the home's lock.
func (rec *Recorder) catchUp(end oatr.Position) error {
	if rec.numbers.At == end {
		return nil
	}
	chain, err := oatr.Open(filepath.Join(rec.home, oatr.ChainFile))
	if err != nil {
		return err
	}
	defer chain.Close()
	found, ok, err := readNumbers(chain, rec.numbers, end)
	if !ok {
		// The chain is not the one that was read before, so all of it has to be read.
		found, ok, err = readNumbers(chain, noNumbers(rec.DID()), end)
	}
	if !ok {
		return fmt.Errorf("finding the last number in %s: %w", rec.home, err)
	}
	rec.numbers = found
	return nil
}

// readNumbers adds the records between known.At and end to the known numbers. It reports
// false if reading fails, or if those records do not continue the ones that were read before.
func readNumbers(chain io.ReaderAt, known numbers, end oatr.Position) (found numbers, ok bool, err error) {
	from := known.At
	if from.Offset < 0 || from.Offset > end.Offset {
		return numbers{}, false, nil
	}
	found = known
	linked := true
	unread := io.NewSectionReader(chain, from.Offset, end.Offset-from.Offset)
	reached, err := oatr.Read(unread, oatr.ReadOptions{From: from}, func(line *oatr.Record) error {
		if line.Broken {
			linked = false
		}
		r, err := ParseLine(line.Line)
		if err == nil && r != nil && r.Signer() == known.Party {
			found.include(r)
		}
		if source := documentIn(line.Line); source != nil {
			found.includeDocument(source)
		}
		// The event of a prune or an erasure has the highest numbers among the records that went.
		dropped := gap.ParseEvent(line.Line)
		if dropped != nil {
			highest := dropped.CallNumbers[known.Party]
			found.include(&Record{CallerSequence: highest.Caller, CalleeSequence: highest.Callee})
		}
		return nil
	})
	if err != nil {
		return numbers{}, false, err
	}
	// A reading of the whole chain has nothing to continue, so a broken link does not spoil it.
	wholeChain := from.Records == 0
	continues := linked && reached.Position == end
	found.At = end
	return found, wholeChain || continues, nil
}
