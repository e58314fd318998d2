package store

import (
	"context"
	"database/sql"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/hidden"
)

// maxHidden bounds what a hiddenSearch keeps in memory. The first is a finding already.
const maxHidden = 1000

// A hiddenSearch finds the hidden records that the check of each new line does not: those that
// span lines, and those in lines which the first release took without looking for any.
type hiddenSearch struct {
	stream hidden.Stream
	// unsearched is the number of lines that the first release took.
	unsearched uint64
	found      []hiddenRecord
	// last is the number of the line before.
	last uint64
}

// A hiddenRecord is the line in which such a record ends, and the callId that it seems to have.
type hiddenRecord struct {
	line   uint64
	callID string
}

// take searches line n. It is called for each line in turn.
func (h *hiddenSearch) take(n uint64, line []byte) {
	// The lines on the two sides of a gap do not continue each other.
	if n != h.last+1 {
		h.stream = hidden.Stream{}
	}
	h.last = n
	callIDs := h.stream.Spanning(line)
	if n <= h.unsearched {
		callIDs = append(callIDs, hidden.InLine(line)...)
	}
	for _, callID := range callIDs {
		if len(h.found) < maxHidden {
			h.found = append(h.found, hiddenRecord{n, callID})
		}
	}
}

// keepHidden adds the hidden records that no earlier import has.
func (imp *importer) keepHidden(ctx context.Context, found []hiddenRecord) error {
	if len(found) == 0 {
		return nil
	}
	const insertIfNew = `
		INSERT INTO records (install, line, call_id, fault, fault_detail)
		SELECT ?1, ?2, ?3, ?4, ?5
		WHERE NOT EXISTS (
			SELECT 1 FROM records INDEXED BY records_call
			WHERE call_id = ?3 AND install = ?1 AND line = ?2 AND fault = ?4
		)`
	return imp.write(ctx, func(tx *sql.Tx) error {
		for _, record := range found {
			e := imp.malformed(record.line, record.callID, hidden.ErrRecord)
			inserted, err := tx.ExecContext(ctx, insertIfNew,
				imp.installRow, int64(e.Line), e.CallID, string(e.Fault), e.FaultDetail)
			if err != nil {
				return err
			}
			rows, _ := inserted.RowsAffected()
			if rows > 0 {
				imp.result.Added++
				imp.result.addFault(e)
			}
		}
		return nil
	})
}
