package notary

import (
	"github.com/anchorlog/anchorlog/internal/stamp"
	"github.com/anchorlog/anchorlog/log/internal/derived"
	"github.com/anchorlog/anchorlog/log/internal/receipts"
	"github.com/anchorlog/anchorlog/log/internal/reply"
)

// Find proves the leaf at index under the earliest stamp that covers it, among the first logSize leaves. If upTo is the
// index of a later statement, the last one of that series, up to there, that the same stamp covers is proved instead.
func Find(files *derived.Files, leaves *receipts.Reader, logSize, index, upTo uint64) (*stamp.Proof, error) {
	stampIndex, found, err := files.EarliestStamp(index)
	if err != nil {
		return nil, err
	}
	if !found || stampIndex >= logSize {
		return nil, reply.NotFound("no time stamp covers leaf %d", index)
	}
	if upTo >= logSize {
		return nil, reply.NotFound("the log has %d leaves", logSize)
	}
	earliest, err := leaves.Stamp(stampIndex)
	if err != nil {
		return nil, err
	}
	last, err := files.Link(upTo)
	if err == nil && last.Index >= earliest.Head.Size {
		last, err = lastBelow(files, last, earliest.Head.Size)
	}
	if err != nil {
		return nil, err
	}
	return leaves.StampProof(max(index, last.Index), earliest)
}

// lastBelow goes back through a series to its last statement among the first size leaves. It returns the zero link if there is none.
func lastBelow(files *derived.Files, from derived.Link, size uint64) (derived.Link, error) {
	firstBeyond, _, err := files.Rewind(from, func(k derived.Link, _ uint64) bool { return k.Index >= size })
	if err != nil {
		return derived.Link{}, err
	}
	return files.Previous(firstBeyond)
}
