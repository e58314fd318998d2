package witness

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A log's file is overwritten in place, which takes one sync where a rename takes two:
//
//	anchorlog/witness-log/v1
//	<origin hash>
//	<size>
//	<root>
//	checkpoint <length> <hex SHA-256>
//	sha256 <hex>          of the lines above
//	                      spaces and a newline, up to byte 512
//	<cosigned checkpoint> and what is left of any longer one before it
//
// All that safety needs is in the first sector, which a disk writes whole or
// not at all. If one ever did not, the checksum would stop the witness; nothing
// falls back to an older state. A torn checkpoint is just not served.
const (
	logStateHeader  = "anchorlog/witness-log/v1\n"
	sectorSize      = 512
	maxLogStateSize = sectorSize + 2*policy.MaxCheckpointSize
)

// A logState is the latest head that the witness cosigned for a log.
type logState struct {
	policy.Head
	// cosigned is that head with the log's signatures and ours. It is empty
	// before the first cosignature, and after a torn write.
	cosigned []byte
}

func (s logState) encode() []byte {
	sum := sha256.Sum256(s.cosigned)
	return append(encodeSector(s.Head, len(s.cosigned), sum[:]), s.cosigned...)
}

// encodeSector returns the file's first sector. length and sum describe the checkpoint that follows it.
func encodeSector(head policy.Head, length int, sum []byte) []byte {
	head.Origin = originHash(head.Origin) // an origin may be longer than a sector
	lines := fmt.Appendf(nil, "%s%scheckpoint %d %x\n", logStateHeader, head.Text(), length, sum)
	lines = appendChecksum(lines)
	return fmt.Appendf(nil, "%-*s\n", sectorSize-1, lines)
}

func parseLogState(file []byte, origin string) (logState, error) {
	rest, ok := bytes.CutPrefix(file, []byte(logStateHeader))
	if !ok {
		return logState{}, fmt.Errorf("line 1: expected %q; the file is damaged, or from a newer release",
			strings.TrimSpace(logStateHeader))
	}
	errDamaged := errors.New("lines 2 to 6 do not match their checksum, or are about another log")
	head, err := policy.ParseHead(rest[:min(len(rest), sectorSize)])
	if err != nil {
		return logState{}, errDamaged
	}
	var length int
	var sum []byte
	afterHead := rest[len(head.Text()):]
	_, err = fmt.Fscanf(bytes.NewReader(afterHead), "checkpoint %d %64x\n", &length, &sum)
	if err != nil || length < 0 {
		return logState{}, errDamaged
	}
	// Encoding the sector again checks the origin's hash, the checksum and the padding at once.
	head.Origin = origin
	if !bytes.HasPrefix(file, encodeSector(head, length, sum)) {
		return logState{}, errDamaged
	}
	afterSector := file[sectorSize:]
	cosigned := afterSector[:min(length, len(afterSector))]
	actualSum := sha256.Sum256(cosigned)
	if !bytes.Equal(actualSum[:], sum) {
		cosigned = nil // the write was torn
	}
	return logState{head, cosigned}, nil
}

// LastCosigned returns the checkpoint that the witness in dir last cosigned for a log. The witness need not be running.
func LastCosigned(dir, origin string) ([]byte, error) {
	path := logStatePath(dir, origin)
	file, err := durable.ReadFile(path, maxLogStateSize)
	if err != nil {
		return nil, err
	}
	state, err := parseLogState(file, origin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(state.cosigned) == 0 {
		return nil, fmt.Errorf("%s holds no cosigned checkpoint", path)
	}
	return state.cosigned, nil
}

// writeInPlace never creates the file, so state that vanishes under a running
// witness stops it too. Tests replace it to make writes fail.
var writeInPlace = func(path string, data []byte, sync bool) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil && sync {
		err = syncData(f)
	}
	return errors.Join(err, f.Close())
}
