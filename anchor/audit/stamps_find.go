package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/evidence/pack"
	"github.com/anchorlog/anchorlog/internal/logsearch"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/sigmemo"
	"github.com/anchorlog/anchorlog/internal/stamp"
)

// This file gets time stamps from a log, for an audit, a pack or a disclosure. stamps.go judges them.

const (
	// exactStamps is how many of a series' stamps are taken one after the other. As many again are spread over its other records.
	exactStamps = 128
	// maxStampSteps bounds the search against any log. An honest one needs a step more for each halving of the stride.
	maxStampSteps = 4 * exactStamps
)

// An openedStamp is a stamp proof that is not false.
type openedStamp struct {
	*stamp.Proof
	statement *anchor.Statement
	// token is nil if it uses an algorithm that is not known here, as unknown then says.
	token   *stamp.Token
	unknown error
}

func openStamp(proof *stamp.Proof, memo *sigmemo.Memo) (openedStamp, error) {
	statement, token, err := proof.Open(memo)
	if err != nil && !errors.Is(err, stamp.ErrNotVouched) {
		return openedStamp{}, err
	}
	return openedStamp{Proof: proof, statement: statement, token: token, unknown: err}, nil
}

// foundStamps is what a log has for some records of one series.
type foundStamps struct {
	stamps []openedStamp
	// waiting is the first record that the log's stamps do not cover yet, or 0. It is also 0 if the log has never had a stamp.
	waiting uint64
}

// findStamps asks the series' log for the earliest stamps of the wanted records. With an error, it returns what it has so far.
func (s *series) findStamps(ctx context.Context, wanted recordset.Set) (foundStamps, error) {
	if s.archiveErr != nil {
		return foundStamps{}, nil
	}
	// Any stamp covers the first leaf, so this spares a log without an authority all other requests.
	first, err := s.readStampProof(ctx, 0, 0)
	if first == nil || err != nil {
		return foundStamps{}, err
	}
	return searchStamps(wanted, s.latest.Seq, func(number uint64) (*openedStamp, error) { return s.earliestStamp(ctx, number) })
}

// searchStamps chooses which of a series' anchored records to ask about. earliest is [series.earliestStamp].
func searchStamps(wanted recordset.Set, anchored uint64, earliest func(number uint64) (*openedStamp, error)) (foundStamps, error) {
	var found foundStamps
	var covered uint64
	stride := uint64(1)
	for range maxStampSteps {
		if covered >= anchored {
			break
		}
		left, _ := wanted.Split(recordset.Span{First: covered + 1, Last: anchored})
		if len(left) == 0 {
			break
		}
		target := min(left[0].First+stride-1, left.Last())
		next, err := earliest(target)
		if err != nil {
			return found, err
		}
		if next == nil && target == left[0].First {
			found.waiting = target
			break
		}
		// The stamps end before the target, so the last of them is sought in smaller steps.
		if next == nil {
			stride = (stride + 1) / 2
			continue
		}
		found.stamps = append(found.stamps, *next)
		covered = next.statement.Seq
		if len(found.stamps) == exactStamps {
			stride = (left.Last()-left[0].First)/exactStamps + 1
		}
	}
	return found, nil
}

// earliestStamp returns the earliest stamp that covers a record, or nil.
// It comes with the proof of the last statement that it covers, so that it serves as many records as it can.
func (s *series) earliestStamp(ctx context.Context, number uint64) (*openedStamp, error) {
	history := &logHistory{of: s.lookupResult, client: s.online}
	page, _, err := history.statements(ctx, client.Query{From: number, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(page) == 0 {
		return nil, fmt.Errorf("the log %s gives no statement for record %d", s.log.Origin, number)
	}
	answer, err := s.readStampProof(ctx, page[0].Receipt.Index, s.latest.index)
	if answer == nil || err != nil {
		return nil, err
	}
	opened, err := s.openAnswer(answer, number)
	if err != nil {
		return nil, fmt.Errorf("the log %s gives a false time stamp for record %d: %w", s.log.Origin, number, err)
	}
	return &opened, nil
}

func (s *series) readStampProof(ctx context.Context, index, upTo uint64) (answer []byte, err error) {
	err = logsearch.RetryWhileBusy(ctx, func() (err error) {
		answer, err = s.online.ReadStampProof(ctx, index, upTo)
		return err
	})
	return answer, err
}

// openAnswer checks all that an auditor will, but for the roots. So a log cannot make an honest owner's evidence false.
func (s *series) openAnswer(answer []byte, number uint64) (openedStamp, error) {
	proofs, err := stamp.ParseProofs(answer)
	if err != nil {
		return openedStamp{}, err
	}
	if len(proofs) != 1 {
		return openedStamp{}, errors.New("the answer is not one proof")
	}
	opened, err := s.openOwnStamp(proofs[0])
	if err == nil && (opened.statement.Seq < number || opened.statement.Seq > s.latest.Seq) {
		err = errors.New("its statement is not the one that was asked for")
	}
	return opened, err
}

// openOwnStamp is openStamp for a proof that has to be about this series, and not from a disclosure.
func (s *series) openOwnStamp(proof *stamp.Proof) (openedStamp, error) {
	opened, err := openStamp(proof, s.memo)
	if err == nil && (opened.statement.ID != s.id || proof.Head.Origin != s.log.Origin || len(proof.Extends) > 0) {
		err = errors.New("it is of another install, from another log, or out of a disclosure")
	}
	return opened, err
}

// stampsToCarry is findStamps for a maker of evidence, which is worth having even if the log fails to give them.
func (a *audit) stampsToCarry(ctx context.Context, s *series, wanted recordset.Set) []openedStamp {
	found, err := s.findStamps(ctx, wanted)
	if err != nil {
		a.report.notef("%ssome may be missing: %v", stamp.NotePrefix, err)
	} else if found.waiting > 0 {
		a.report.notef("%snone covers record %d or any later one yet; for a notary's time of those, try again after the log's next stamp",
			stamp.NotePrefix, found.waiting)
	}
	return found.stamps
}

// writeStamps packs the stamps of the records after the prefix, so that their size follows the pack's period.
func (a *audit) writeStamps(ctx context.Context, w *pack.Writer, s *series, prefix uint64) error {
	stamps := a.stampsToCarry(ctx, s, recordsAfter(prefix, s))
	if len(stamps) == 0 {
		return nil
	}
	var list []byte
	for _, opened := range stamps {
		if len(list)+stamp.MaxProofSize <= stamp.MaxListSize {
			list = append(list, opened.Bytes()...)
		}
	}
	return w.AddStamps(s.id, s.log.Origin, list)
}

func recordsAfter(prefix uint64, s *series) recordset.Set {
	if prefix >= s.latest.Seq {
		return nil
	}
	return recordset.Set{{First: prefix + 1, Last: s.latest.Seq}}
}

// findStamps gets the stamps of the wanted records from every series.
func (m *disclosureMaker) findStamps(ctx context.Context) []openedStamp {
	if m.NoStamps {
		return nil
	}
	var stamps []openedStamp
	for _, s := range m.series {
		stamps = append(stamps, m.stampsToCarry(ctx, s, m.wanted)...)
	}
	return stamps[:min(len(stamps), stamp.MaxProofs)]
}

// stampBlock ties each stamp's statement to the disclosure's tree. It returns nil if there is none.
func (m *disclosureMaker) stampBlock(size uint64, root anchor.Hash) []byte {
	var block []byte
	for _, opened := range m.stamps {
		statement := opened.statement
		// The statement may end inside a gap, or not be of this chain.
		hashes, err := m.hashesOf(m.consistency(statement.Seq))
		fits := len(block)+stamp.MaxProofSize <= stamp.MaxListSize
		if err == nil && fits && anchor.VerifyConsistency(statement.Seq, size, hashes, statement.Root, root) == nil {
			opened.Extends = hashes
			block = append(block, opened.Bytes()...)
		}
	}
	return block
}
