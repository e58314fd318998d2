package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/transparency-dev/merkle/proof"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A pack or a disclosure is judged by its own lookups. Online, this file also holds
// it against what the logs have accepted since.

// compareWithLogs asks the logs again, and returns their answers in the order of a.asked.
func (a *audit) compareWithLogs(ctx context.Context) []*question {
	r, today := a.report, a.askLogs(ctx)
	anchored, known := r.Anchored, true
	for i, live := range today {
		if live.err != nil {
			known = false
			r.add(live.failure(live.err))
			continue
		}
		now := live.answer.Statement
		if now != nil {
			anchored = max(anchored, now.Seq)
			a.withdrawNeverAnchored(live)
		}
		own := a.ownAnswer(i)
		if own == nil {
			known = false
			continue
		}
		if live.asOf.Before(a.now.Add(-DefaultMaxAge)) {
			known = false
			r.notef("The answer from %s is as of %s, so it cannot say what has been anchored since. "+
				"The log has stalled, or something replays old answers.", live.log.Origin, stamp(live.asOf))
		}
		if goesBack(own.answer, live.answer) {
			f := live.failure(fmt.Errorf("the log %s now contradicts the %s's lookup, which it also signed", live.log.Origin, a.evidence.kind))
			f.Advice = `Keep the evidence: it shows that the log misbehaved. Tell its witnesses, and run "anchorlog monitor".`
			r.add(f)
		}
	}
	if known {
		r.AnchoredSince = new(anchored - r.Anchored)
	}
	return today
}

// withdrawNeverAnchored is for evidence that was made before the first statement, which a log has now.
func (a *audit) withdrawNeverAnchored(live *question) {
	r := a.report
	isNeverAnchored := func(f Finding) bool { return f.Reason == NeverAnchored }
	if !slices.ContainsFunc(r.Findings, isNeverAnchored) {
		return
	}
	r.Findings = slices.DeleteFunc(r.Findings, isNeverAnchored)
	r.add(Finding{
		Reason: Stale, Install: live.id, Log: live.log.Origin, Advice: "Ask for newer evidence.",
		Detail: fmt.Sprintf("the %s was made before the install's first statement, which %s has now", a.evidence.kind, live.log.Origin),
	})
}

// doubtSequel is for a series that has grown over records of the evidence, with no hash by which to compare them.
// A move to another log looks like that, and so does another chain that was anchored there.
func (a *audit) doubtSequel(live *question, first, last uint64) {
	a.report.add(Finding{
		Reason: Untrusted, Install: live.id, Log: live.log.Origin, First: first, Last: last,
		Detail: fmt.Sprintf("the install has since anchored a chain in %s, and nothing shows whether that has the %s's %s",
			live.log.Origin, a.evidence.kind, span(first, last)),
		Advice: "Ask for newer evidence, which will be held against that log too.",
	})
}

// ownAnswer returns the evidence's answer to question i, or nil if it has none that verified.
func (a *audit) ownAnswer(i int) *question {
	if i >= len(a.asked) || a.asked[i].err != nil {
		return nil
	}
	return a.asked[i]
}

func goesBack(own, live *anchor.Answer) bool {
	then, now := own.Statement, live.Statement
	// Front ends may differ by an epoch, so an answer from before the evidence contradicts nothing.
	if then == nil || live.Checkpoint.Size < own.Checkpoint.Size {
		return false
	}
	return now == nil || now.Seq < then.Seq || now.Seq == then.Seq && now.Root != then.Root
}

// A run is the records after start, up to and including end.
type run struct{ start, end uint64 }

// A sequel is what one log has accepted of one install since the pack was made.
type sequel struct {
	*question
	// proved is how many records the pack's own lookup from that log covers.
	proved uint64
	// hashes has the root that the statements give for each run that the pack holds in full.
	hashes map[run]anchor.Hash
}

// holdAgainstSequels compares the chain with every statement that was accepted after the pack's lookups.
func (c *scan) holdAgainstSequels(ctx context.Context, today []*question) error {
	records := c.tree.Size()
	if c.mayGrow {
		records--
	}
	var sequels []*sequel
	actual := map[run]anchor.Hash{}
	for i, live := range today {
		if live.err != nil || live.answer.Statement == nil {
			continue
		}
		// The key may have gone on in another log.
		c.report.Closed = c.report.Closed && live.answer.Statement.Close
		s, err := readSequel(ctx, live, c.ownAnswer(i), records)
		if err != nil {
			c.report.add(live.failure(fmt.Errorf("the pack cannot be held against what was anchored since: %w", err)))
			continue
		}
		sequels = append(sequels, s)
		maps.Copy(actual, s.hashes)
	}
	if len(actual) > 0 {
		if err := c.hashRuns(ctx, actual); err != nil {
			return err
		}
	}
	proved, contradicted := c.report.Anchored, false
	for _, s := range sequels {
		holds := c.judgeSequel(s, actual)
		shared := min(s.answer.Statement.Seq, c.report.Anchored)
		if holds && s.proved < shared {
			c.doubtSequel(s.question, s.proved+1, shared)
		}
		proved, contradicted = max(proved, s.proved), contradicted || !holds
	}
	if !contradicted {
		c.report.MatchedSince = proved - c.report.Anchored
	}
	return nil
}

// readSequel takes a log's answer of today, and the pack's, which may be nil.
func readSequel(ctx context.Context, live, own *question, records uint64) (*sequel, error) {
	s := &sequel{question: live, hashes: map[run]anchor.Hash{}}
	latest := live.answer.Statement
	var from uint64
	var previous anchor.Hash
	if own != nil && own.answer.Statement != nil {
		s.proved, from = own.answer.Statement.Seq, own.answer.Index+1
		// The rules keep a later statement of a series from saying anything new about these records.
		if latest.Seq <= s.proved || records <= s.proved {
			return s, nil
		}
		previous = anchor.LeafHash(own.lookup.Statement)
	}
	if latest.Seq <= records {
		s.add(run{0, latest.Seq}, latest.Root, records)
		return s, nil
	}
	// Only the unbroken line up to the lookup shows that none of these statements is inert.
	seq := s.proved
	for l, err := range live.accepted(ctx, live.client, from, previous) {
		if err != nil {
			return nil, err
		}
		s.add(run{0, l.Statement.Seq}, l.Statement.Root, records)
		if l.Statement.Seq > records {
			s.addProof(seq, l.Statement, records)
		}
		seq = l.Statement.Seq
	}
	return s, nil
}

func (s *sequel) add(r run, hash anchor.Hash, records uint64) {
	if s.proved < r.end && r.end <= records {
		s.hashes[r] = hash
	}
}

// addProof takes the hashes of a statement's consistency proof, each of which is the root of a run.
func (s *sequel) addProof(previousSeq uint64, statement *anchor.Statement, records uint64) {
	nodes, err := proof.Consistency(previousSeq, statement.Seq)
	if err != nil {
		return
	}
	// The nodes at the tree's right edge share one hash. They end past the pack's last record.
	ids := nodes.IDs
	if _, begin, end := nodes.Ephem(); end > begin {
		ids = slices.Delete(ids, begin, end-1)
	}
	for i, id := range ids[:min(len(ids), len(statement.Proof))] {
		start, end := id.Coverage()
		if end < statement.Seq {
			s.add(run{start, end}, statement.Proof[i], records)
		}
	}
}

// hashRuns reads the chain again, and sets the root of each run.
func (c *scan) hashRuns(ctx context.Context, roots map[run]anchor.Hash) error {
	var whole anchor.Tree
	inner := map[run]*anchor.Tree{}
	for r := range roots {
		if r.start > 0 {
			inner[r] = &anchor.Tree{}
		}
	}
	return c.evidence.readChain(func(r io.Reader, _ int64) error {
		_, err := oatr.Read(r, oatr.ReadOptions{Plain: true}, func(record *oatr.Record) error {
			if whole.Size() == c.tree.Size() {
				return oatr.SkipRest
			}
			if whole.Size() >= c.report.Anchored && c.linked && len(bytes.TrimSpace(record.Line)) == 0 {
				return nil
			}
			whole.Append(record.Leaf)
			n := whole.Size()
			if _, wanted := roots[run{0, n}]; wanted {
				roots[run{0, n}] = whole.Root()
			}
			for r, tree := range inner {
				if r.start < n {
					tree.Append(record.Leaf)
				}
				if r.end == n {
					roots[r] = tree.Root()
					delete(inner, r)
				}
			}
			return ctx.Err()
		})
		if c.fault != nil && whole.Size() == c.tree.Size() {
			return nil // the scan has reported why reading stops here
		}
		return err
	})
}

// judgeSequel raises s.proved as far as the runs match, and reports whether all do.
func (c *scan) judgeSequel(s *sequel, actual map[run]anchor.Hash) bool {
	runs := slices.SortedFunc(maps.Keys(s.hashes), func(a, b run) int {
		return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(b.start, a.start))
	})
	for _, r := range runs {
		if s.hashes[r] == actual[r] {
			if r.start <= s.proved {
				s.proved = r.end
			}
			continue
		}
		first := min(max(s.proved, r.start)+1, r.end)
		c.report.Matched = min(c.report.Matched, s.proved)
		c.report.add(Finding{
			Reason: Rewritten, Install: s.id, Log: s.log.Origin, First: first, Last: r.end,
			Detail: fmt.Sprintf("the pack differs in %s from what the install has since anchored in %s", span(first, r.end), s.log.Origin),
			Advice: "Keep the pack as it is, and ask its owner for a new one and for the cause of the difference.",
		})
		return false
	}
	return true
}

// holdTreeAgainst compares a disclosure's tree with every latest statement of its size.
func (a *audit) holdTreeAgainst(today []*question, d *disclosure) {
	for i, live := range today {
		if live.err != nil || live.answer.Statement == nil {
			continue
		}
		own, now := a.ownAnswer(i), live.answer.Statement
		// A series that the disclosure knows cannot have forked, unless the log misbehaved.
		var known uint64
		if own != nil && own.answer.Statement != nil {
			known = own.answer.Statement.Seq
		}
		if known == d.size {
			continue
		}
		if known < d.number && d.number <= now.Seq && now.Seq != d.size {
			a.doubtSequel(live, d.number, d.number)
		}
		if now.Seq == d.size && now.Root != d.root {
			a.report.add(Finding{
				Reason: Rewritten, Install: live.id, Log: live.log.Origin, First: 1, Last: d.size,
				Detail: fmt.Sprintf("the install has since anchored another chain of the same length in %s", live.log.Origin),
				Advice: "Keep the disclosure, and ask its owner for a pack and for the cause of the difference.",
			})
		}
	}
}
