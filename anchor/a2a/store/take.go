package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/internal/hidden"
	"github.com/anchorlog/anchorlog/anchor/audit"
)

const (
	// A batch of lines is checked on one core, and several share a transaction.
	batchSize     = 500
	maxBatchBytes = 4 << 20
	// maxPerCommit is large because each commit writes again most pages of the indexes on random ids.
	maxPerCommit = 100
	// maxQueued keeps the cores busy while a commit waits for the disk.
	maxQueued    = 20
	maxValueSize = 512
)

// checkers has a place for each core. With more at work, the one writer would get too small a share, and finish alone.
var checkers = make(chan struct{}, runtime.GOMAXPROCS(0))

// A row is one call record, checked.
type row struct {
	a2a.Entry
	document sql.NullInt64
	values   []string
}

type batch struct {
	lines  [][]byte
	size   int
	last   uint64
	digest []byte
	rows   []row
	ready  chan struct{}
}

// takeRecords reads a pack that has passed its audit, checks signatures on all cores, and commits in the chain's order.
func (m *importer) takeRecords(ctx context.Context, pack string, total uint64) error {
	g, ctx := errgroup.WithContext(ctx)
	queue, from := make(chan *batch, maxQueued), m.lines
	g.Go(func() error {
		defer close(queue)
		b, digest := &batch{}, m.digest
		opts := audit.Options{Policy: m.policy, Offline: true, AsOf: anyAge}
		opts.Record = func(n uint64, line []byte) error {
			if n <= from {
				return nil
			}
			digest = extend(digest, line)
			b.lines, b.size = append(b.lines, bytes.Clone(line)), b.size+len(line)
			if len(b.lines) < batchSize && b.size < maxBatchBytes && n < total {
				return nil
			}
			full := b
			b, full.last, full.digest, full.ready = &batch{}, n, digest, make(chan struct{})
			select {
			case queue <- full:
			case <-ctx.Done():
				return ctx.Err()
			}
			checkers <- struct{}{}
			g.Go(func() error { m.check(full); <-checkers; return nil })
			return nil
		}
		_, err := audit.Audit(ctx, pack, []anchor.ID{m.result.Chain.Install}, opts)
		return err
	})
	g.Go(func() error {
		for first := range queue {
			if err := m.write(ctx, func(tx *sql.Tx) error { return m.commit(ctx, tx, first, queue) }); err != nil {
				return err
			}
			if m.Progress != nil {
				m.Progress(int64(m.lines), int64(total))
			}
		}
		return nil
	})
	if err := g.Wait(); err != nil {
		return err
	}
	if m.lines != total {
		return fmt.Errorf("%s changed while it was read; import again", pack)
	}
	return nil
}

func (m *importer) check(b *batch) {
	defer close(b.ready)
	for i, line := range b.lines {
		r, err := a2a.ParseLine(line)
		if r == nil && err == nil {
			continue
		}
		n := b.last - uint64(len(b.lines)-1-i)
		if err != nil {
			for _, callID := range seemingCallIDs(line) {
				b.rows = append(b.rows, row{Entry: m.malformed(n, callID, err)})
			}
			continue
		}
		found := row{Entry: a2a.Entry{Record: r, Party: m.result.Chain.Party, Install: m.result.Chain.Install, Line: n}}
		switch {
		case r.Signer() != found.Party:
			found.CallID, found.Fault = r.CallID, a2a.BadSignature
			found.FaultDetail = fmt.Sprintf("it is in the name of the %s %s, but the chain is that of %s", r.Role(), r.Signer(), found.Party)
		default:
			found.CallID, found.values = r.CallID, extensionValues(r)
			found.document, found.Fault, found.FaultDetail = verify(r, m.documents)
		}
		b.rows = append(b.rows, found)
	}
	b.lines = nil
}

// seemingCallIDs returns the calls that a malformed line is about, so that none of them passes. It gives "" if it cannot tell.
func seemingCallIDs(line []byte) []string {
	callIDs := hidden.InLine(line)
	if len(callIDs) > 0 {
		return callIDs
	}
	var outer struct{ Detail struct{ CallID string } }
	_ = json.Unmarshal(line, &outer)
	return []string{outer.Detail.CallID}
}

// verify tries the party's documents, newest first.
func verify(r *a2a.Record, documents []keptDocument) (used sql.NullInt64, fault a2a.Reason, detail string) {
	err := r.Verify(nil)
	for _, doc := range documents {
		if next := r.Verify(doc.Document); next == nil || errors.Is(err, a2a.ErrUnknownKey) && !errors.Is(next, a2a.ErrUnknownKey) {
			if used, err = (sql.NullInt64{Int64: doc.id, Valid: true}), next; err == nil {
				break
			}
		}
	}
	switch {
	case err == nil:
		return used, "", ""
	case errors.Is(err, a2a.ErrUnknownKey):
		return used, a2a.Unverified, fmt.Sprintf("no DID document that the store has lists %s as an assertionMethod; import again, with --did-document if the key has been rotated out", r.SigningKeyID)
	}
	return used, a2a.BadSignature, err.Error()
}

// extensionValues returns every string and number in a record's extensions, at any depth.
func extensionValues(r *a2a.Record) (values []string) {
	var walk func(any)
	walk = func(v any) {
		switch v := v.(type) {
		case string:
			if v != "" && len(v) <= maxValueSize {
				values = append(values, v)
			}
		case json.Number:
			values = append(values, v.String())
		case []any:
			for _, element := range v {
				walk(element)
			}
		case map[string]any:
			for _, member := range v {
				walk(member)
			}
		}
	}
	for _, content := range r.Extensions {
		var v any
		d := json.NewDecoder(bytes.NewReader(content))
		d.UseNumber()
		_ = d.Decode(&v) // the record has parsed
		walk(v)
	}
	return values
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

// commit writes a batch and some that follow it, with the position that they reach.
func (m *importer) commit(ctx context.Context, tx *sql.Tx, b *batch, queue <-chan *batch) error {
	// The transaction ends with ctx. A statement that watched it too would start a goroutine for each row.
	record, err := tx.Prepare(`INSERT INTO records VALUES (NULL` + strings.Repeat(", ?", 15) + `)`)
	if err != nil {
		return err
	}
	extension, err := tx.Prepare(`INSERT OR IGNORE INTO extensions VALUES (?, ?, ?)`)
	if err != nil {
		return err
	}
	parties := map[string]int64{}
	for n := 1; ; n++ {
		<-b.ready
		for _, row := range b.rows {
			args := []any{m.install, int64(row.Line), row.CallID, 11: orNull(string(row.Fault)), orNull(row.FaultDetail), row.document, nil}
			if r := row.Record; r != nil {
				args[14] = string(r.Bytes())
			}
			if r := row.Record; r != nil && r.Signer() == row.Party {
				for _, did := range []string{r.CallerDID, r.CalleeDID} {
					if parties[did] == 0 {
						if parties[did], err = partyID(ctx, tx, did); err != nil {
							return err
						}
					}
				}
				request, _ := r.Times()
				copy(args[3:], []any{parties[r.CallerDID], parties[r.CalleeDID], r.Role() == a2a.Callee, int64(r.Sequence()), request.UnixMicro(), r.Capability, orNull(r.SessionID), orNull(r.ParentCallID)})
			}
			inserted, err := record.Exec(args...)
			if err != nil {
				return err
			}
			id, _ := inserted.LastInsertId()
			for _, value := range row.values {
				if _, err := extension.Exec(value, args[7], id); err != nil {
					return err
				}
			}
			if m.result.Added++; row.Fault != "" {
				m.result.addFault(row.Entry)
			}
		}
		var next *batch
		if n < maxPerCommit {
			next = <-queue
		}
		if next == nil {
			m.lines = b.last
			_, err := tx.Exec(`UPDATE installs SET lines = ?, digest = ? WHERE id = ?`, b.last, b.digest, m.install)
			return err
		}
		b = next
	}
}

func (r *Imported) addFault(e a2a.Entry) {
	for f := range a2a.Pair(func(yield func([]a2a.Entry) bool) { yield([]a2a.Entry{e}) }, nil, a2a.Rules{}) {
		r.add(f, DefaultLimit)
	}
}
