package fleet

import (
	"io/fs"
	"os"
	"slices"
	"unique"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
)

// spares are the lookups and receipts of enrolled ids that the fleets' packs carry, unverified. A zip cannot be read
// from the middle, and memory must not grow by kilobytes a machine, so they wait in a temporary file.
// Once they are loaded, any goroutine may read them.
type spares struct {
	file              *os.File
	size              int64
	lookups, receipts map[installInLog]extent
}

type installInLog struct {
	id anchor.ID
	// origin is the same for thousands, which share one copy of it.
	origin unique.Handle[string]
}

// An extent says where in the file a lookup or a receipt is.
type extent struct {
	offset, length int64
	// records is how many its statement claims.
	records uint64
}

// loadSpares keeps those of the roster's ids from the given logs. The caller must close the result.
func loadSpares(r *Roster, isKnownLog func(origin string) bool) (*spares, error) {
	file, err := os.CreateTemp("", "anchorlog-fleet-")
	if err != nil {
		return nil, err
	}
	// Without a name it is gone even if the process is killed. Windows removes no open file, so close tries again.
	_ = os.Remove(file.Name())
	s := &spares{file: file, lookups: map[installInLog]extent{}, receipts: map[installInLog]extent{}}
	wanted := func(of installInLog) bool { return r.Key(of.id) != nil && isKnownLog(of.origin.Value()) }
	for _, chain := range slices.Backward(r.Chains) {
		if err := s.takeFrom(chain.Report.Evidence.Path, wanted); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// takeFrom passes over a malformed line. Whoever needs it will find it missing.
func (s *spares) takeFrom(path string, wanted func(installInLog) bool) error {
	e, err := evidence.Open(path)
	if err != nil {
		return err
	}
	defer e.Close()
	if e.Pack() == nil {
		return nil
	}
	keep := func(extents map[installInLog]extent, data []byte, id anchor.ID, checkpoint []byte, records uint64) error {
		head, _ := policy.ParseHead(checkpoint) // it was checked when data was parsed
		of := installInLog{id, unique.Make(head.Origin)}
		if _, seen := extents[of]; seen || !wanted(of) {
			return nil
		}
		extents[of] = extent{offset: s.size, length: int64(len(data)), records: records}
		s.size += int64(len(data))
		_, err := s.file.Write(data)
		return err
	}
	err = e.Pack().EachFleetLine(pack.FleetLookupsFile, func(data []byte) error {
		lookup, err := anchor.ParseLookup(data)
		if err != nil {
			return nil
		}
		var records uint64
		statement, err := anchor.ParseStatement(lookup.Statement)
		if err == nil {
			records = statement.Seq
		}
		return keep(s.lookups, data, lookup.ID, lookup.Epoch.Checkpoint, records)
	})
	if err != nil {
		return err
	}
	return e.Pack().EachFleetLine(pack.FleetReceiptsFile, func(data []byte) error {
		receipt, err := anchor.ParseReceipt(data)
		if err != nil {
			return nil
		}
		statement, err := anchor.ParseStatement(receipt.Leaf)
		if err != nil {
			return nil
		}
		return keep(s.receipts, data, statement.ID, receipt.Checkpoint, statement.Seq)
	})
}

// claimedRecords returns how many records a lookup says are anchored, unverified, or 0 if there is no such lookup.
func (s *spares) claimedRecords(id anchor.ID, origin string) uint64 {
	return s.lookups[installInLog{id, unique.Make(origin)}].records
}

// lookup and receipt are for [roster.Terms].
func (s *spares) lookup(id anchor.ID, origin string) ([]byte, error) {
	return s.read(s.lookups[installInLog{id, unique.Make(origin)}])
}

func (s *spares) receipt(id anchor.ID, origin string) ([]byte, error) {
	return s.read(s.receipts[installInLog{id, unique.Make(origin)}])
}

func (s *spares) read(at extent) ([]byte, error) {
	if at.length == 0 {
		return nil, fs.ErrNotExist
	}
	data := make([]byte, at.length)
	_, err := s.file.ReadAt(data, at.offset)
	return data, err
}

// forget frees the memory. Afterwards there seem to be no lookups or receipts.
func (s *spares) forget() {
	s.lookups = nil
	s.receipts = nil
}

func (s *spares) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
