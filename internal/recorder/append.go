package recorder

import (
	"context"
	"errors"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// More than longInput bytes of records are redacted without the lock, since that can take longer than others wait.
const longInput = 256 << 10

// An Entry is a record that is still to be redacted and written.
type Entry struct {
	// Record is one JSON object.
	Record []byte
	Marks  oatr.Marks
}

// A Result is what the sender should know about a record.
type Result struct {
	// Err, if not nil, is why the record is not in the chain.
	Err error
	// Refused says that the fault behind Err is the record's own, so that sending it again cannot help.
	// Any other is the home's, such as a full disk.
	Refused bool
	// Unsealed, if not nil, is why the record, and those written together with it and before it, could not be sealed.
	// They must not be sent again: the next writer seals them.
	Unsealed error
	// Shortened says that the record's longest values were cut to make it fit.
	Shortened bool
	// Unmatched lists the pointers into the payload that named nothing.
	Unmatched []string
}

// Append redacts a record and adds it to the chain. It returns an error only if the record is not in the chain.
func (r *Recorder) Append(ctx context.Context, record []byte, marks oatr.Marks) (Result, error) {
	result := r.AppendAll(ctx, []Entry{{Record: record, Marks: marks}})[0]
	return result, result.Err
}

// AppendAll redacts records and adds them to the chain, in order and with as few syncs as it can. It skips one
// that it refuses. After a fault of the home it writes no more, and the remaining results have that error too.
func (r *Recorder) AppendAll(ctx context.Context, entries []Entry) []Result {
	return r.appendEntries(ctx, entries, func(result Result) bool { return result.Refused })
}

// AppendUntilRefusal is AppendAll that also writes no more after a record that it refuses.
func (r *Recorder) AppendUntilRefusal(ctx context.Context, entries []Entry) []Result {
	return r.appendEntries(ctx, entries, func(Result) bool { return false })
}

// appendEntries asks goesOn about each record that it cannot redact.
func (r *Recorder) appendEntries(ctx context.Context, entries []Entry, goesOn func(Result) bool) []Result {
	if len(entries) == 0 {
		return nil
	}
	results := make([]Result, len(entries))
	failFrom := func(first int, err error) {
		for i := first; i < len(results); i++ {
			results[i].Err = err
		}
	}
	// Redaction needs the home's key, which only a writer has, though it may be a closed one.
	if err := r.Acquire(ctx); err != nil {
		failFrom(0, err)
		return results
	}
	writer := r.writer
	if sizeOf(entries) > longInput {
		r.Release()
	}

	var drafts []*oatr.Draft
	var resultOfDraft []*Result
	for i, entry := range entries {
		draft, err := writer.Prepare(entry.Record, entry.Marks)
		if err == nil {
			results[i] = Result{Shortened: draft.Shortened, Unmatched: draft.Unmatched}
			drafts = append(drafts, draft)
			resultOfDraft = append(resultOfDraft, &results[i])
			continue
		}
		results[i] = Result{Err: err, Refused: !errors.Is(err, oatr.ErrPatterns)}
		if !goesOn(results[i]) {
			failFrom(i, err)
			break
		}
	}
	r.write(ctx, drafts, resultOfDraft)
	return results
}

// write appends drafts, and completes the result at each one's position.
func (r *Recorder) write(ctx context.Context, drafts []*oatr.Draft, results []*Result) {
	for len(drafts) > 0 {
		var appended int
		err := r.Acquire(ctx)
		if err == nil {
			appended, err = r.writer.AppendDrafts(drafts)
		}
		if err == nil {
			return
		}
		r.Release() // so that the next record opens a new writer, which repairs what it can
		if !errors.Is(err, oatr.ErrUnsealed) {
			for _, result := range results[appended:] {
				*result = Result{Err: err}
			}
			return
		}
		results[appended-1].Unsealed = err
		drafts = drafts[appended:]
		results = results[appended:]
	}
}

func sizeOf(entries []Entry) int {
	size := 0
	for _, entry := range entries {
		size += len(entry.Record)
	}
	return size
}
