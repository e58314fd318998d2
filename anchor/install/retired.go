package install

import (
	"context"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/internal/source"
)

// RetiredIDs returns the ids of the series that came before this one in the state
// folder. Anybody who can write there can change the answer: an auditor needs a roster.
func (in *Install) RetiredIDs() ([]anchor.ID, error) { return in.state.RetiredIDs(in.ID()) }

// ChainIDs returns the ids that have anchored today's chain, with the present one last.
// A home's chain is the same under every key. A plain log is another file after each
// rotation, so retired ids that anchored other lines are returned as others.
// An id that anchored nothing is kept, as an auditor who knows it will want its lookup.
//
// Like [Install.RetiredIDs], it is only the word of whoever can write the state folder.
func (in *Install) ChainIDs(ctx context.Context, opts client.Options) (ids, others []anchor.ID, err error) {
	retired, err := in.RetiredIDs()
	if err != nil {
		return nil, nil, err
	}
	if !in.source().Rotates() || len(retired) == 0 {
		return append(retired, in.ID()), nil, nil
	}
	lastStatements := map[anchor.ID]*anchor.Statement{}
	counts := map[uint64]bool{}
	for _, id := range retired {
		last := in.state.RetiredStatement(id)
		if last == nil {
			last = in.lookUpRetired(ctx, id, opts)
		}
		if last != nil && last.Seq > 0 {
			lastStatements[id] = last
			counts[last.Seq] = true
		}
	}
	roots, err := source.Roots(ctx, in.source(), counts)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range retired {
		last := lastStatements[id]
		if last == nil || roots[last.Seq] == last.Root {
			ids = append(ids, id)
		} else {
			others = append(others, id)
		}
	}
	return append(ids, in.ID()), others, nil
}

// lookUpRetired returns the latest statement of a key that left no receipt, or nil if no log gives one.
// A log that does not answer is passed over, since the audit that follows asks it again and reports that.
func (in *Install) lookUpRetired(ctx context.Context, id anchor.ID, opts client.Options) *anchor.Statement {
	for _, log := range in.policy.Logs {
		answer, err := in.askLog(ctx, log, id, opts)
		if err == nil && answer.Statement != nil {
			return answer.Statement
		}
	}
	return nil
}
