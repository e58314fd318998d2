package a2a

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor/a2a/internal/journal"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/callwire"
)

const (
	// recordTimeout bounds the wait for the home's lock.
	recordTimeout = time.Minute
	// payloadWriters is how many payloads are written at once, so that the file system can share their syncs.
	payloadWriters = 16
	// openBatchSize is the most calls that one chain record says are open.
	openBatchSize = 100
)

// write keeps the payloads of calls that have ended, appends their records, and then ends their notes.
// A crash at any point leaves the notes, and the next recorder comes here with them.
func (rec *Recorder) write(calls []*notedCall) {
	payloadErrs := rec.keepPayloads(calls)
	recordErrs := rec.appendCalls(calls)

	var done, failed []*notedCall
	var notes []*journal.Note
	var lastErr error
	for i, c := range calls {
		payloadErr := errorOfPayloads(c, payloadErrs)
		err := errors.Join(recordErrs[i], payloadErr)
		_, isInvalid := errors.AsType[*schemaError](recordErrs[i])
		isRecorded := recordErrs[i] == nil || errors.Is(recordErrs[i], oatr.ErrUnsealed)
		if err != nil {
			rec.report(c, err)
		}
		if isInvalid || (isRecorded && payloadErr == nil) {
			done = append(done, c)
			notes = append(notes, c.note)
			continue
		}
		c.mayBeRecorded = true
		failed = append(failed, c)
		lastErr = err
	}
	if len(failed) > 0 {
		rec.retryLater(failed, lastErr)
	}
	if len(done) > 0 {
		_ = rec.journal.Done(notes) // at worst, a power cut within minutes lets a call be replayed
		rec.backlog.forget(done)
	}
}

// report tells OnError of a call's first failure. It hands over a copy, which OnError may change or append.
func (rec *Recorder) report(c *notedCall, err error) {
	if !c.isReported {
		c.isReported = true
		r := *c.record()
		rec.opts.OnError(&r, err)
	}
}

// keepPayloads writes each payload of some calls once, and returns the errors by hash.
func (rec *Recorder) keepPayloads(calls []*notedCall) map[string]error {
	payloads := map[string][]byte{}
	for _, c := range calls {
		for _, hash := range c.Payloads {
			if payload, isThere := c.blobs[hash]; isThere {
				payloads[hash] = payload
			}
		}
	}
	errs := map[string]error{}
	var mu sync.Mutex
	var writers sync.WaitGroup
	slots := make(chan struct{}, payloadWriters)
	for hash, payload := range payloads {
		slots <- struct{}{}
		writers.Go(func() {
			err := HomePayloads(rec.home).Put(hash, payload)
			<-slots
			mu.Lock()
			defer mu.Unlock()
			errs[hash] = err
		})
	}
	writers.Wait()
	return errs
}

func errorOfPayloads(c *notedCall, errs map[string]error) error {
	for _, hash := range c.Payloads {
		// A blob that is not what its hash says was damaged in the journal, and no later try would mend it.
		if errs[hash] != nil && !errors.Is(errs[hash], ErrWrongPayload) {
			return fmt.Errorf("keeping a payload: %w", errs[hash])
		}
	}
	return nil
}

// appendCalls appends the records that the chain lacks, and returns an error for each call.
func (rec *Recorder) appendCalls(calls []*notedCall) []error {
	errs := make([]error, len(calls))
	err := rec.withChainSoon(func(writer *oatr.Writer) error {
		recorded, err := rec.findRecorded(calls, writer.Position())
		if err != nil {
			return err
		}
		for i, c := range calls {
			if !recorded[c.id] {
				errs[i] = rec.appendCall(writer, c)
			}
		}
		return nil
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func (rec *Recorder) appendCall(writer *oatr.Writer, c *notedCall) error {
	if source, isThere := c.blobs[c.Document]; isThere {
		otherSide := c.Record.CallerDID
		if c.Role == Caller {
			otherSide = c.Record.CalleeDID
		}
		if err := rec.appendDocument(writer, otherSide, source); err != nil {
			return err
		}
	}
	return rec.appendRecord(writer, c.Role, c.record())
}

// findRecorded returns the ids of the notes that the chain has records of, among those that it may have.
func (rec *Recorder) findRecorded(calls []*notedCall, end oatr.Position) (map[string]bool, error) {
	recorded := map[string]bool{}
	from := end
	for _, c := range calls {
		if !c.mayBeRecorded {
			continue
		}
		recorded[c.id] = false
		isEarlier := c.After.Offset < from.Offset
		isOfAnotherChain := !isEarlier && c.After.Offset >= end.Offset && c.After != end
		if isOfAnotherChain {
			from = oatr.Position{}
		} else if isEarlier {
			from = c.After
		}
	}
	if from == end {
		return recorded, nil
	}
	chain, err := oatr.Open(filepath.Join(rec.home, oatr.ChainFile))
	if err != nil {
		return nil, err
	}
	defer chain.Close()
	continues, err := rec.markRecorded(chain, from, end, recorded)
	if !continues {
		// The chain was pruned or replaced since the note, so all of it has to be read.
		_, err = rec.markRecorded(chain, oatr.Position{}, end, recorded)
	}
	return recorded, err
}

// markRecorded sets the ids in recorded that it finds between two positions, and reports whether the one leads to the other.
func (rec *Recorder) markRecorded(chain io.ReaderAt, from, end oatr.Position, recorded map[string]bool) (continues bool, err error) {
	linked := true
	unread := io.NewSectionReader(chain, from.Offset, end.Offset-from.Offset)
	reached, err := oatr.Read(unread, oatr.ReadOptions{From: from}, func(line *oatr.Record) error {
		linked = linked && !line.Broken
		// Few lines are worth parsing.
		isCandidate := false
		for id := range recorded {
			isCandidate = isCandidate || bytes.Contains(line.Line, []byte(id))
		}
		if !isCandidate {
			return nil
		}
		r, _ := ParseLine(line.Line)
		var details callwire.Details
		if r != nil && r.Signer() == rec.DID() && json.Unmarshal(r.Extensions[callwire.Namespace(string(r.Role()))], &details) == nil {
			recorded[details.Note] = true
		}
		return nil
	})
	return err == nil && linked && reached.Position == end, err
}

// appendOpen says in the chain that calls are not recorded yet.
func (rec *Recorder) appendOpen(calls []callwire.OpenCall) error {
	return rec.withChainSoon(func(writer *oatr.Writer) error {
		for batch := range slices.Chunk(calls, openBatchSize) {
			if err := rec.appendEvent(writer, callwire.OpenEvent, callwire.Open{Calls: batch}); err != nil {
				return err
			}
		}
		return nil
	})
}

// withChainSoon is withChain for work that no request's context may cancel.
func (rec *Recorder) withChainSoon(use func(*oatr.Writer) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), recordTimeout)
	defer cancel()
	return rec.withChain(ctx, use)
}

// appendEvent appends a chain record that is not a call record.
func (rec *Recorder) appendEvent(writer *oatr.Writer, event string, detail any) error {
	line, err := json.Marshal(detail)
	if err == nil {
		err = writer.AppendVerbatim(event, line)
	}
	if err != nil {
		// The cause is only quoted: oatr.ErrUnsealed would say that a call's record is in the chain.
		return fmt.Errorf("appending %s: %s", event, err.Error())
	}
	rec.numbers.At = writer.Position()
	return nil
}
