package pages

import (
	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/registry"
	"github.com/anchorlog/anchorlog/log/internal/derived"
)

const recentStatements = 10

// A recentRow is a leaf that is neither an epoch nor a time stamp.
type recentRow struct {
	anchorRow
	// Statement is nil for a leaf of an unknown kind.
	Statement *anchor.Statement
	// Accepted says that the rules took the statement.
	Accepted bool
}

// recent returns the last of the leaves that are neither epochs nor stamps, of which there are count, newest first.
// An idle log adds epochs for ever, so they are passed over by bisection and not one by one.
func (r *reader) recent(count, leaves uint64, latestOf func(anchor.ID) *registry.Latest) ([]recentRow, error) {
	var rows []recentRow
	for back := range min(recentStatements, count) {
		index, err := bisect(leaves, func(index uint64) (bool, error) {
			statements, err := r.derived.Statements(index + 1)
			return statements >= count-back, err
		})
		if err != nil {
			return nil, err
		}
		row, err := r.recentRow(index, latestOf)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (r *reader) recentRow(index uint64, latestOf func(anchor.ID) *registry.Latest) (recentRow, error) {
	leaf, err := r.leaves.Leaf(index)
	if err != nil {
		return recentRow{}, err
	}
	var row recentRow
	row.Statement, _ = anchor.ParseStatement(leaf) // the page calls anything else unknown
	if row.Statement != nil {
		row.Accepted, err = r.inSeries(index, latestOf(row.Statement.ID))
		if err != nil {
			return recentRow{}, err
		}
	}
	link, err := r.derived.Link(index)
	if err != nil {
		return recentRow{}, err
	}
	row.anchorRow, err = r.anchorRow(link)
	return row, err
}

// inSeries reports whether the leaf at index is among the accepted statements of the install that has latest, which may be nil.
func (r *reader) inSeries(index uint64, latest *registry.Latest) (bool, error) {
	if latest == nil {
		return false, nil
	}
	last, err := r.derived.Link(latest.Index)
	if err != nil {
		return false, err
	}
	found, _, err := r.derived.Rewind(last, func(k derived.Link, _ uint64) bool { return k.Index >= index })
	return found.Index == index, err
}
