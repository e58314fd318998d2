package fleet

import (
	"io/fs"
	"os"
	"slices"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/evidence"
)

// spareLookups are the lookups of enrolled ids that the fleets' packs carry, unverified. A zip cannot be read
// from the middle, and memory must not grow by kilobytes a machine, so they wait in a temporary file.
// Once they are loaded, any goroutine may read them.
type spareLookups struct {
	file    *os.File
	size    int64
	extents map[installInLog]extent
}

type installInLog struct {
	id     anchor.ID
	origin string
}

// An extent says where in the file a lookup is.
type extent struct {
	offset, length int64
	// records is how many its statement claims.
	records uint64
}

// loadSpares keeps those of the roster's ids from the given logs. The caller must close the result.
func loadSpares(r *Roster, isKnownLog func(origin string) bool) (*spareLookups, error) {
	file, err := os.CreateTemp("", "anchorlog-fleet-")
	if err != nil {
		return nil, err
	}
	// Without a name it is gone even if the process is killed. Windows removes no open file, so close tries again.
	_ = os.Remove(file.Name())
	spares := &spareLookups{file: file, extents: map[installInLog]extent{}}
	wanted := func(of installInLog) bool { return r.Key(of.id) != nil && isKnownLog(of.origin) }
	for _, chain := range slices.Backward(r.Chains) {
		if err := spares.takeFrom(chain.Report.Evidence.Path, wanted); err != nil {
			spares.close()
			return nil, err
		}
	}
	return spares, nil
}

func (s *spareLookups) takeFrom(path string, wanted func(installInLog) bool) error {
	e, err := evidence.Open(path)
	if err != nil {
		return err
	}
	defer e.Close()
	if e.Pack() == nil {
		return nil
	}
	return e.Pack().EachFleetLookup(func(data []byte) error {
		lookup, err := anchor.ParseLookup(data)
		if err != nil {
			return nil // whoever needs it will find it missing
		}
		head, _ := policy.ParseHead(lookup.Epoch.Checkpoint) // ParseLookup has checked it
		of := installInLog{lookup.ID, head.Origin}
		if _, seen := s.extents[of]; seen || !wanted(of) {
			return nil
		}
		at := extent{offset: s.size, length: int64(len(data))}
		statement, err := anchor.ParseStatement(lookup.Statement)
		if err == nil {
			at.records = statement.Seq
		}
		s.extents[of] = at
		s.size += int64(len(data))
		_, err = s.file.Write(data)
		return err
	})
}

// claimedRecords returns how many records a lookup says are anchored, unverified, or 0 if there is no such lookup.
func (s *spareLookups) claimedRecords(id anchor.ID, origin string) uint64 {
	return s.extents[installInLog{id, origin}].records
}

// read is for [roster.Terms].
func (s *spareLookups) read(id anchor.ID, origin string) ([]byte, error) {
	at, ok := s.extents[installInLog{id, origin}]
	if !ok {
		return nil, fs.ErrNotExist
	}
	data := make([]byte, at.length)
	_, err := s.file.ReadAt(data, at.offset)
	return data, err
}

func (s *spareLookups) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
