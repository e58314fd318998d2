package store

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// writeBatches commits the queue's batches until it is closed.
func (imp *importer) writeBatches(ctx context.Context, queue <-chan *batch, total uint64) error {
	for first := range queue {
		err := imp.write(ctx, func(tx *sql.Tx) error { return imp.insertBatches(ctx, tx, first, queue) })
		if err != nil {
			return err
		}
		if imp.opts.Progress != nil {
			imp.opts.Progress(int64(imp.reached), int64(total))
		}
	}
	return nil
}

// insertBatches inserts a batch and some that follow it, with the position that they
// reach. That is in the same transaction, so an interrupted import knows where to resume.
func (imp *importer) insertBatches(ctx context.Context, tx *sql.Tx, current *batch, queue <-chan *batch) error {
	into, err := newInserter(tx, imp.installRow)
	if err != nil {
		return err
	}
	for count := 1; ; count++ {
		<-current.checked
		for _, record := range current.records {
			if err := into.insert(ctx, &record); err != nil {
				return err
			}
			imp.result.Added++
			if record.Fault != "" {
				imp.result.addFault(record.Entry)
			}
		}
		if count == maxPerCommit {
			break
		}
		next, more := <-queue
		if !more {
			break
		}
		current = next
	}
	imp.reached = current.last
	if imp.gaps != nil {
		taken, _ := imp.filling.Split(recordset.Span{First: 1, Last: current.last})
		imp.gaps.markTaken(taken)
		return imp.gaps.save(ctx, tx, imp.result.Chain.Install)
	}
	imp.lines = current.last
	_, err = tx.Exec(`UPDATE installs SET lines = ?, digest = ? WHERE id = ?`, current.last, current.digest, imp.installRow)
	return err
}

// An inserter adds one install's records within a transaction.
//
// Its statements take no context. The transaction ends with its own, and a
// statement that watched that too would start a goroutine for each row.
type inserter struct {
	tx              *sql.Tx
	installRow      int64
	insertRecord    *sql.Stmt
	insertExtension *sql.Stmt
	// partyRows has the ids of the DIDs that were met so far.
	partyRows map[string]int64
	// wantAgain is nil unless some payload has been pruned.
	wantAgain *sql.Stmt
}

func newInserter(tx *sql.Tx, installRow int64) (*inserter, error) {
	insertRecord, err := tx.Prepare(`
		INSERT INTO records (
			install, line, call_id,
			caller, callee, is_callee, number, time, capability, session, parent, task, context,
			fault, fault_detail, document, body
		) VALUES (
			?, ?, ?,
			?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
			?, ?, ?, ?
		)`)
	if err != nil {
		return nil, err
	}
	insertExtension, err := tx.Prepare(`INSERT OR IGNORE INTO extensions (value, time, record) VALUES (?, ?, ?)`)
	if err != nil {
		return nil, err
	}
	in := &inserter{tx, installRow, insertRecord, insertExtension, map[string]int64{}, nil}
	var anyPruned bool
	err = tx.QueryRow(`SELECT EXISTS (SELECT 1 FROM payloads WHERE removed IS NOT NULL)`).Scan(&anyPruned)
	if err == nil && anyPruned {
		in.wantAgain, err = tx.Prepare(`UPDATE payloads SET wanted = 1 WHERE hash IN (?, ?, ?, ?) AND removed IS NOT NULL`)
	}
	return in, err
}

// searchColumns are those by which a record is found and shown to the parties that it names.
// They stay NULL unless it is in a chain of its signer.
type searchColumns struct {
	caller, callee, isCallee, number, time, capability, session, parent, task, context any
}

func (in *inserter) insert(ctx context.Context, record *checkedRecord) error {
	var body any
	if record.Record != nil {
		body = string(record.Record.Bytes())
	}
	search, err := in.searchColumnsOf(ctx, record)
	if err != nil {
		return err
	}
	inserted, err := in.insertRecord.Exec(
		in.installRow, int64(record.Line), record.CallID,
		search.caller, search.callee, search.isCallee, search.number, search.time,
		search.capability, search.session, search.parent, search.task, search.context,
		orNull(string(record.Fault)), orNull(record.FaultDetail), record.document, body)
	if err != nil {
		return err
	}
	if r := record.Record; r != nil && in.wantAgain != nil {
		if _, err := in.wantAgain.Exec(r.InputHash, r.OutputHash, r.PactReference, r.AttestationFingerprint); err != nil {
			return err
		}
	}
	id, _ := inserted.LastInsertId()
	for _, value := range record.extensionValues {
		if _, err := in.insertExtension.Exec(value, search.time, id); err != nil {
			return err
		}
	}
	return nil
}

func (in *inserter) searchColumnsOf(ctx context.Context, record *checkedRecord) (searchColumns, error) {
	r := record.Record
	if r == nil || r.Signer() != record.Party {
		return searchColumns{}, nil
	}
	caller, err := in.partyRow(ctx, r.CallerDID)
	if err != nil {
		return searchColumns{}, err
	}
	callee, err := in.partyRow(ctx, r.CalleeDID)
	if err != nil {
		return searchColumns{}, err
	}
	request, _ := r.Times()
	details := cmp.Or(detailsOf(r), &callwire.Details{})
	return searchColumns{
		caller:     caller,
		callee:     callee,
		isCallee:   r.Role() == a2a.Callee,
		number:     int64(r.Sequence()),
		time:       request.UnixMicro(),
		capability: r.Capability,
		session:    orNull(r.SessionID),
		parent:     orNull(r.ParentCallID),
		task:       orNull(details.TaskID),
		context:    orNull(details.ContextID),
	}, nil
}

// partyRow is ensureParty with a memory.
func (in *inserter) partyRow(ctx context.Context, did string) (int64, error) {
	if id, ok := in.partyRows[did]; ok {
		return id, nil
	}
	id, err := ensureParty(ctx, in.tx, did)
	if err != nil {
		return 0, err
	}
	in.partyRows[did] = id
	return id, nil
}
