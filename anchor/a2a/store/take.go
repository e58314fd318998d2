package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/internal/hidden"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/recordset"
)

// Records are taken in three stages, which run at once:
//
//	readBatches   one goroutine reads the pack, and queues batches of lines in the chain's order
//	checkBatch    a goroutine for each batch parses its lines and verifies their signatures
//	writeBatches  one goroutine waits for each batch in turn, and commits several together
const (
	// A batch ends at batchSize lines or at maxBatchBytes, whichever comes first.
	batchSize     = 500
	maxBatchBytes = 4 << 20
	// maxPerCommit is how many batches share a transaction. It is large because
	// each commit writes again most pages of the database indexes on random ids.
	maxPerCommit = 100
	// maxQueued is how many batches may wait. They keep the cores busy while a commit waits for the disk.
	maxQueued = 20
	// maxValueSize is the size of the longest value from an extension, or callId of a
	// malformed record, by which a call can be found.
	maxValueSize = 512
)

// checkers has a place for each core, which all imports share. With more batches
// being checked, the one writer would get too small a share, and finish alone.
var checkers = make(chan struct{}, runtime.GOMAXPROCS(0))

var errCopyChanged = errors.New("the store's copy of the evidence changed while it was read; import again")

// A checkedRecord is a call record that is ready to be inserted.
type checkedRecord struct {
	a2a.Entry
	// document is the id of the DID document that the signature was checked against, if any.
	document sql.NullInt64
	// extensionValues are those by which the call can be found.
	extensionValues []string
}

// A batch is a run of a chain's lines.
type batch struct {
	// lines are dropped once they have been checked. size is the sum of their lengths.
	lines [][]byte
	size  int
	// numbers has each line's number in the chain.
	numbers []uint64
	// last is the number of the last line, and digest is the chain's running hash up to there.
	last   uint64
	digest []byte
	// records belongs to the batch's checker until that closes checked.
	records []checkedRecord
	checked chan struct{}
}

// takeRecords takes some of the records that a pack's audit found anchored.
func (imp *importer) takeRecords(ctx context.Context, pack *stagedPack, wanted recordset.Set) error {
	total := wanted.Last()
	group, ctx := errgroup.WithContext(ctx)
	queue := make(chan *batch, maxQueued)
	group.Go(func() error {
		defer close(queue)
		return imp.readBatches(ctx, pack, wanted, func(b *batch) error {
			select {
			case queue <- b:
			case <-ctx.Done():
				return ctx.Err()
			}
			checkers <- struct{}{}
			group.Go(func() error {
				imp.checkBatch(b)
				<-checkers
				return nil
			})
			return nil
		})
	})
	group.Go(func() error { return imp.writeBatches(ctx, queue, total) })
	if err := group.Wait(); err != nil {
		return err
	}
	if imp.reached != total {
		return errCopyChanged
	}
	return nil
}

// readBatches divides the wanted lines into batches, and hands each to emit.
func (imp *importer) readBatches(ctx context.Context, pack *stagedPack, wanted recordset.Set, emit func(*batch) error) error {
	filling := &batch{}
	digest := imp.digest
	opts := audit.Options{Policy: imp.policy, Offline: true, AsOf: anyAge, Fleet: pack.newTerms()}
	opts.Record = func(n uint64, line []byte) error {
		if !wanted.Contains(n) {
			return nil
		}
		digest = extendDigest(digest, line)
		filling.lines = append(filling.lines, bytes.Clone(line))
		filling.numbers = append(filling.numbers, n)
		filling.size += len(line)
		hasRoom := len(filling.lines) < batchSize && filling.size < maxBatchBytes
		if hasRoom && n < wanted.Last() {
			return nil
		}
		full := filling
		full.last = n
		full.digest = digest
		full.checked = make(chan struct{})
		filling = &batch{}
		return emit(full)
	}
	_, err := audit.Audit(ctx, pack.path, []anchor.ID{imp.result.Chain.Install}, opts)
	return err
}

// checkBatch turns a batch's lines into records. Lines of other events give none.
func (imp *importer) checkBatch(b *batch) {
	defer close(b.checked)
	for i, line := range b.lines {
		n := b.numbers[i]
		r, err := a2a.ParseLine(line)
		switch {
		case err != nil:
			for _, callID := range seemingCallIDs(line) {
				b.records = append(b.records, checkedRecord{Entry: imp.malformed(n, callID, err)})
			}
		case r != nil:
			b.records = append(b.records, imp.checkRecord(n, r))
		}
	}
	b.lines = nil
}

// entryAt returns an entry that has only its place: a line of the chain that is being imported.
func (imp *importer) entryAt(line uint64) a2a.Entry {
	return a2a.Entry{Party: imp.result.Chain.Party, Install: imp.result.Chain.Install, Line: line}
}

// checkRecord checks that a record is in a chain of its signer, and is well signed.
func (imp *importer) checkRecord(line uint64, r *a2a.Record) checkedRecord {
	checked := checkedRecord{Entry: imp.entryAt(line)}
	checked.Record = r
	checked.CallID = r.CallID
	if r.Signer() != checked.Party {
		checked.Fault = a2a.BadSignature
		checked.FaultDetail = fmt.Sprintf("it is in the name of the %s %s, but the chain is that of %s",
			r.Role(), r.Signer(), checked.Party)
		return checked
	}
	checked.extensionValues = extensionValues(r)
	checked.verify(imp.documents)
	return checked
}

// verify checks the signature, and sets the record's document and fault. It tries the party's documents in
// order, until one makes it hold. If none does, the fault is the one from the first that lists the key.
func (c *checkedRecord) verify(documents []keptDocument) {
	err := c.Record.Verify(nil)
	for _, doc := range documents {
		withDoc := c.Record.Verify(doc.Document)
		firstToListKey := errors.Is(err, a2a.ErrUnknownKey) && !errors.Is(withDoc, a2a.ErrUnknownKey)
		if withDoc == nil || firstToListKey {
			c.document = sql.NullInt64{Int64: doc.id, Valid: true}
			err = withDoc
		}
		if withDoc == nil {
			break
		}
	}
	switch {
	case errors.Is(err, a2a.ErrUnknownKey):
		c.Fault = a2a.Unverified
		c.FaultDetail = fmt.Sprintf("no DID document that the store has lists %s as an assertionMethod; "+
			"import again, with --did-document if the key has been rotated out", c.Record.SigningKeyID)
	case err != nil:
		c.Fault = a2a.BadSignature
		c.FaultDetail = err.Error()
	}
}

// malformed is the entry for what does not parse in a line, under the callId that it seems to have.
func (imp *importer) malformed(line uint64, callID string, why error) a2a.Entry {
	e := imp.entryAt(line)
	e.Fault = a2a.Malformed
	e.FaultDetail = fmt.Sprintf("%.500s", why)
	if len(callID) <= maxValueSize {
		e.CallID = callID
	}
	return e
}

// seemingCallIDs returns the calls that a malformed line is about, so that none of them passes.
// It gives "" if it cannot tell.
func seemingCallIDs(line []byte) []string {
	callIDs := hidden.InLine(line)
	if len(callIDs) > 0 {
		return callIDs
	}
	var outer struct{ Detail struct{ CallID string } }
	_ = json.Unmarshal(line, &outer)
	return []string{outer.Detail.CallID}
}

// extensionValues returns every string and number in a record's extensions, at any depth.
func extensionValues(r *a2a.Record) []string {
	var values []string
	for namespace, content := range r.Extensions {
		// Every call has details, which would fill the index. Their ids of task and context have columns.
		if namespace == callwire.CallerNamespace || namespace == callwire.CalleeNamespace {
			continue
		}
		var decoded any
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded) // the record has parsed
		values = appendValues(values, decoded)
	}
	return values
}

func appendValues(values []string, decoded any) []string {
	switch value := decoded.(type) {
	case string:
		if value != "" && len(value) <= maxValueSize {
			values = append(values, value)
		}
	case json.Number:
		values = append(values, value.String())
	case []any:
		for _, element := range value {
			values = appendValues(values, element)
		}
	case map[string]any:
		for _, member := range value {
			values = appendValues(values, member)
		}
	}
	return values
}
