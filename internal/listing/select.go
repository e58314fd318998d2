package listing

import (
	"context"
	"fmt"
	"math"

	"github.com/anchorlog/anchorlog/internal/evidence"
	"github.com/anchorlog/anchorlog/internal/recordset"
	"github.com/anchorlog/anchorlog/internal/source"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// A Selection is what a filter found in a chain.
type Selection struct {
	Totals
	// Numbers are those of the records that passed.
	Numbers recordset.Set
	// Missing has the records that might have passed, but are in gaps.
	Missing recordset.Set
}

// Select finds the records of a home or a chain file that pass a filter. It reads the chain
// as an audit does, so the numbers suit a disclosure. state is the install's folder, or "" to go by the path alone.
func Select(ctx context.Context, path, state string, filter Filter) (Selection, error) {
	e, err := openEvidence(path, state)
	if err != nil {
		return Selection{}, err
	}
	defer e.Close()
	if e.CarriesLookups() {
		return Selection{}, fmt.Errorf("%s is already a %s; name a home or a chain file", path, e.Kind)
	}
	// Every line is a candidate. Which of them are anchored is for the logs to say.
	chain := Chain{Path: e.Path, Plain: true, Anchored: math.MaxUint64}
	var found Selection
	err = e.ReadChain(func(content *source.Content) (err error) {
		found.Missing = content.Gaps.Records()
		found.Totals, err = chain.Read(ctx, content, filter, func(r Record) error {
			found.Numbers = found.Numbers.Append(recordset.Span{First: r.Number, Last: r.Number})
			return nil
		})
		return err
	})
	if filter.Records != nil {
		found.Missing, _ = filter.Records.Divide(found.Missing)
	}
	return found, err
}

func openEvidence(path, state string) (*evidence.Evidence, error) {
	if state == "" {
		return evidence.Open(path)
	}
	return evidence.OpenInstall(path, statedir.Of(path, state))
}
