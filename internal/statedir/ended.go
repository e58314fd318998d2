package statedir

import (
	"errors"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// Of a log that has ended, an install keeps two more files among that log's lookups. No prune removes them.
const (
	// finalFile has the log's final lookup, which never goes stale.
	finalFile = "final"
	// lastReceiptFile has the receipt that was the latest when the install moved. If a history ends the log too early, it proves that.
	lastReceiptFile = "last.tlog-proof"
)

var errNotFinal = errors.New("the kept lookup is not that log's final one")

// FinalLookup returns the kept final lookup of an id in a log that has ended, verified.
func (d Dir) FinalLookup(id anchor.ID, p *policy.Policy, log *policy.Log) (*anchor.Lookup, *anchor.Answer, error) {
	file, err := durable.ReadFile(d.File(filepath.Join(keptLookupsOf(id, log.Origin), finalFile)), anchor.MaxLookupSize)
	if err != nil {
		return nil, nil, err
	}
	lookup, err := anchor.ParseLookup(file)
	if err != nil {
		return nil, nil, err
	}
	answer, err := lookup.Verify(p, id)
	if err != nil {
		return nil, nil, err
	}
	if !answer.Final || answer.Checkpoint.Origin != log.Origin {
		return nil, nil, errNotFinal
	}
	return lookup, answer, nil
}

// KeepFinalLookup saves the final lookup from the log with that origin.
func (d Dir) KeepFinalLookup(lookup *anchor.Lookup, origin string) error {
	return d.writeAmongLookups(lookup.ID, origin, finalFile, lookup.Bytes())
}

// LastReceipt is [Dir.ReadReceipt] for the receipt that was kept from a log that has ended.
func (d Dir) LastReceipt(id anchor.ID, p *policy.Policy, log *policy.Log) (*Latest, error) {
	return readReceipt(d.File(filepath.Join(keptLookupsOf(id, log.Origin), lastReceiptFile)), id, p)
}

// KeepLastReceipt saves an install's last receipt in a log that has ended, before one from another log takes its place.
func (d Dir) KeepLastReceipt(last *Latest) error {
	return d.writeAmongLookups(last.ID, last.Log.Origin, lastReceiptFile, last.Receipt.Bytes())
}
