package witness

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A record is overwritten in place, which takes one sync where a rename takes two:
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
	recordHeader  = "anchorlog/witness-log/v1\n"
	sectorSize    = 512
	maxRecordSize = sectorSize + 2*policy.MaxCheckpointSize
)

// A record is the latest head that the witness cosigned for a log.
type record struct {
	policy.Head
	// cosigned is that head with the log's signatures and ours. It is empty
	// before the first cosignature, and after a torn write.
	cosigned []byte
}

func (r record) encode() []byte {
	sum := sha256.Sum256(r.cosigned)
	return append(encodeSector(r.Head, len(r.cosigned), sum[:]), r.cosigned...)
}

func encodeSector(head policy.Head, length int, sum []byte) []byte {
	head.Origin = originHash(head.Origin) // an origin may be longer than a sector
	b := appendChecksum(fmt.Appendf(nil, "%s%scheckpoint %d %x\n", recordHeader, head.Text(), length, sum))
	return fmt.Appendf(nil, "%-*s\n", sectorSize-1, b)
}

func parseRecord(file []byte, origin string) (record, error) {
	rest, ok := bytes.CutPrefix(file, []byte(recordHeader))
	if !ok {
		return record{}, fmt.Errorf("line 1: expected %q; the file is damaged, or from a newer release", recordHeader[:len(recordHeader)-1])
	}
	errDamaged := errors.New("lines 2 to 6 do not match their checksum, or are about another log")
	head, err := policy.ParseHead(rest[:min(len(rest), sectorSize)])
	if err != nil {
		return record{}, errDamaged
	}
	var length int
	var sum []byte
	_, err = fmt.Fscanf(bytes.NewReader(rest[len(head.Text()):]), "checkpoint %d %64x\n", &length, &sum)
	head.Origin = origin
	if err != nil || length < 0 || !bytes.HasPrefix(file, encodeSector(head, length, sum)) {
		return record{}, errDamaged
	}
	cosigned := file[sectorSize:][:min(length, len(file)-sectorSize)]
	if got := sha256.Sum256(cosigned); !bytes.Equal(got[:], sum) {
		cosigned = nil
	}
	return record{head, cosigned}, nil
}

// writeInPlace never creates the file, so state that vanishes under a running
// witness stops it too. Tests replace it to make writes fail.
var writeInPlace = func(path string, data []byte, sync bool) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && sync {
		err = syncData(f)
	}
	return errors.Join(err, f.Close())
}
