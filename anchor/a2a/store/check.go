package store

import (
	"context"
	"errors"
	"slices"

	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/client"
)

// CheckOptions are the settings of a pairing pass.
type CheckOptions struct {
	// If Rules.Due is zero, the logs are not asked, so neither withheld records nor a second chain would show.
	Rules a2a.Rules `json:"rules"`
	// Limit is how many findings of each reason to list.
	Limit int `json:"limit,omitempty"`
	// Client reaches the logs. A server uses its own.
	Client client.Options `json:"-"`
}

// A Checked is the result of a pairing pass. Matched calls are counted, and not listed.
type Checked struct {
	Verdict
	Calls uint64 `json:"calls"`
	// Chains says how much of each install's chain the pass covered.
	Chains    []a2a.Chain `json:"chains"`
	LogsAsked bool        `json:"logsAsked"`
	// Notes are worth reading, and change no verdict.
	Notes []string `json:"notes,omitempty"`
}

// Check pairs every call, one at a time.
func (s *Store) Check(ctx context.Context, opts CheckOptions) (*Checked, error) {
	limit, err := checkLimit(opts.Limit)
	if err != nil {
		return nil, err
	}
	c := &Checked{Verdict: newVerdict(), LogsAsked: !opts.Rules.Due.IsZero()}
	err = s.read(ctx, func(v *snapshot) error {
		chains, err := v.chains("")
		if err != nil {
			return err
		}
		isHidden := func(chain a2a.Chain) bool { return s.party != "" && chain.Party != s.party }
		if c.LogsAsked {
			findings, err := s.askLogs(v, chains, isHidden, opts.Client)
			if err != nil {
				return err
			}
			for _, f := range findings {
				c.add(f, limit)
			}
		}
		query := allCalls
		if s.party != "" {
			query = ownCalls
		}
		calls := func(yield func([]a2a.Entry) bool) {
			stopped := errors.New("stopped")
			err = v.calls(query, nil, func(entries []a2a.Entry) error {
				if c.Calls++; !yield(entries) {
					return stopped
				}
				return nil
			})
		}
		for f := range a2a.Pair(calls, chains, opts.Rules) {
			if f.Reason == a2a.Matched {
				c.add(f, 0)
			} else {
				c.add(f, limit)
			}
		}
		c.Chains = slices.DeleteFunc(chains, isHidden)
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.Calls == 0 {
		c.Notes = append(c.Notes, "Nothing was checked, as no call record has been imported.")
	}
	return c, nil
}
